package kubeadm

import (
	"context"
	"slices"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/node/kubeadm/agent"
)

// The control planes of a new cluster start together, as members of one new etcd. Joining them one by one would take
// a start of etcd and of an API server for each, and five seconds between them in which etcd accepts no member.
// Each runs the phases of `kubeadm init` in two halves: StartControlPlane, and then FinishInit, which the first control plane runs before the others.

// localPhases need no cluster, and leave a node's pods starting.
func localPhases() []string {
	return []string{"preflight", "certs", "kubeconfig", "etcd", "control-plane", "kubelet-start"}
}

// clusterPhases need the API.
func clusterPhases() []string { return append(oncePhases(), "upload-config", "mark-control-plane") }

// oncePhases make what the cluster has only once.
func oncePhases() []string {
	return []string{"upload-config/kubeadm", "upload-certs", "bootstrap-token", "addon", "show-join-command"}
}

// CanStartTogether reports whether the file leaves etcd's start and the phases of a join to Strake.
func (s *Settings) CanStartTogether() bool {
	own := s.file.Kubernetes.Kubeadm
	return own.Join["skipPhases"] == nil && !slices.ContainsFunc(lookup[[]any](own.Cluster, "etcd", "local", "extraArgs"),
		func(item any) bool { return strings.HasPrefix(nameOf(item), "initial-") || nameOf(item) == "name" })
}

// halfDocument returns a node's InitConfiguration without some phases. Only the first control plane's has the file's init section.
func (s *Settings) halfDocument(node Node, first bool, skipped ...string) v1.Object {
	document := s.initDocument(node)
	if !first {
		join := s.joinDocument(node)
		document = merge(object{"apiVersion": kubeadmAPI, "kind": "InitConfiguration"}, object{
			"localAPIEndpoint": lookup[any](join, "controlPlane", "localAPIEndpoint"),
			"nodeRegistration": join["nodeRegistration"], "patches": join["patches"], "timeouts": join["timeouts"],
			"skipPhases": list(append(oncePhases(), "kubeconfig/super-admin", "kubelet-finalize")),
		})
	}
	return merge(document, object{"skipPhases": list(skipped)})
}

// MakePKI begins a new cluster on its first control plane, and returns the files that the other control planes need.
func (m Machine) MakePKI(ctx context.Context) (PKI, error) {
	return agent.MakePKI.Call(ctx, m.Caller, m.configuredWithJoin())
}

// StartControlPlane starts this control plane's pods, with an etcd whose members are those of planes. It waits for none of them.
func (m Machine) StartControlPlane(ctx context.Context, first bool, pki PKI, planes []Node) error {
	members := make([]string, len(planes))
	for i, plane := range planes {
		members[i] = plane.Name + "=" + plane.PeerURL()
	}
	// This configuration is not uploaded, so later members learn their peers from etcd, as usual.
	cluster := merge(m.cluster, object{"etcd": object{"local": object{"extraArgs": []any{arg("initial-cluster", strings.Join(members, ","))}}}})
	document := m.halfDocument(m.Node, first, append(clusterPhases(), "wait-control-plane")...)
	return do(ctx, m, agent.StartControlPlane, agent.StartRequest{
		Setup: m.setup(), Config: render(document, cluster, m.kubelet, m.kubeProxy), Files: m.serverFiles(), First: first, PKI: pki.Shared(),
	})
}

// FinishInit waits for the pods that StartControlPlane started, and finishes this node's join.
func (m Machine) FinishInit(ctx context.Context, first bool) error {
	return do(ctx, m, agent.FinishInit, agent.FinishInitRequest{Setup: m.setup(), Completion: m.completion(first, localPhases()...)})
}

// completion splits the phases of init that are not done at the point where the API is up.
func (m Machine) completion(first bool, done ...string) agent.Completion {
	without := func(phases ...string) string {
		return render(m.halfDocument(m.Node, first, phases...), m.cluster, m.kubelet, m.kubeProxy)
	}
	return agent.Completion{
		UntilAPI: without(append(clusterPhases(), done...)...),
		AfterAPI: without(append(localPhases(), "wait-control-plane")...),
		Files:    m.serverFiles(), Record: m.record(first),
	}
}
