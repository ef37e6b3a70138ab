package kubeadm

import (
	"context"
	"slices"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
)

// The control planes of a new cluster start together, as members of one new etcd. Joining them one by one would take
// a start of etcd and of an API server for each, and five seconds between them in which etcd accepts no member.
// Each runs the phases of `kubeadm init` in two halves: StartControlPlane, and then Complete, the founder before the others.

// localPhases need no cluster, and leave a node's pods starting.
func localPhases() []string {
	return []string{"preflight", "certs", "kubeconfig", "etcd", "control-plane", "kubelet-start"}
}

// clusterPhases need the API.
func clusterPhases() []string { return append(founderPhases(), "upload-config", "mark-control-plane") }

// founderPhases make what the cluster has only once.
func founderPhases() []string {
	return []string{"upload-config/kubeadm", "upload-certs", "bootstrap-token", "addon", "show-join-command"}
}

// CanStartTogether reports whether the file leaves etcd's start and the phases of a join to Strake.
func (s *Settings) CanStartTogether() bool {
	own := s.file.Kubernetes.Kubeadm
	return own.Join["skipPhases"] == nil && !slices.ContainsFunc(lookup[[]any](own.Cluster, "etcd", "local", "extraArgs"),
		func(item any) bool { return strings.HasPrefix(nameOf(item), "initial-") || nameOf(item) == "name" })
}

// halfDocument returns a node's InitConfiguration without some phases. Only the founder's has the file's init section.
func (s *Settings) halfDocument(node Node, founder bool, skipped ...string) v1.Object {
	document := s.initDocument(node)
	if !founder {
		join := s.joinDocument(node)
		document = merge(object{"apiVersion": kubeadmAPI, "kind": "InitConfiguration"}, object{
			"localAPIEndpoint": lookup[any](join, "controlPlane", "localAPIEndpoint"),
			"nodeRegistration": join["nodeRegistration"], "patches": join["patches"], "timeouts": join["timeouts"],
			"skipPhases": list(append(founderPhases(), "kubeconfig/super-admin", "kubelet-finalize")),
		})
	}
	return merge(document, object{"skipPhases": list(skipped)})
}

// MakePKI begins a new cluster on its founder, and returns the files that the other control planes need.
func (m Machine) MakePKI(ctx context.Context) (PKI, error) {
	s := m.configuredForAll()
	m.begin(s, "init")
	s.line("kubeadm init phase certs all --config $work/config.yaml")
	s.line("%s", printPKI())
	output, err := m.run(ctx, "make the cluster's keys", s, nil)
	if err != nil {
		return nil, err
	}
	return parsePKI(output)
}

// StartControlPlane starts this control plane's pods, with an etcd whose members are those of planes. It waits for none of them.
func (m Machine) StartControlPlane(ctx context.Context, founder bool, pki PKI, planes []Node) error {
	members := make([]string, len(planes))
	for i, plane := range planes {
		members[i] = plane.Name + "=" + plane.PeerURL()
	}
	// This configuration is not uploaded, so later members learn their peers from etcd, as usual.
	cluster := merge(m.cluster, object{"etcd": object{"local": object{"extraArgs": []any{arg("initial-cluster", strings.Join(members, ","))}}}})
	document := m.halfDocument(m.Node, founder, append(clusterPhases(), "wait-control-plane")...)
	var s script
	m.putPatches(&s)
	s.put("$work/config.yaml", "600", render(document, cluster, m.kubelet, m.kubeProxy))
	if !founder {
		m.begin(&s, "join")
		pki.put(&s)
	}
	m.init(&s)
	return m.do(ctx, "kubeadm init", &s)
}

// Complete waits for the pods that StartControlPlane started, and makes this node a whole member.
func (m Machine) Complete(ctx context.Context, founder bool) error {
	var s script
	m.putPatches(&s)
	m.initAroundRestart(&s, founder, localPhases()...)
	m.finishInit(&s, founder)
	return m.do(ctx, "kubeadm init", &s)
}

// initAroundRestart runs the phases of init that are not done, and restarts the kubelet as soon as the API is up. It has
// been refused since it started, and would wait up to seven seconds to register its Node, and a minute to show its pods.
func (m Machine) initAroundRestart(s *script, founder bool, done ...string) {
	initWithout := func(phases ...string) {
		s.put("$work/config.yaml", "600", render(m.halfDocument(m.Node, founder, phases...), m.cluster, m.kubelet, m.kubeProxy))
		m.init(s)
	}
	initWithout(append(clusterPhases(), done...)...)
	s.line("systemctl restart kubelet")
	initWithout(append(localPhases(), "wait-control-plane")...)
}
