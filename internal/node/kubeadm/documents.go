package kubeadm

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/node/kubeadm/agent"
)

// Node is what kubeadm is told of one node.
type Node struct {
	Name         string
	Address      netip.Addr
	ControlPlane bool
	// Taints are set as the node registers, so that no pod lands on it first.
	Taints []corev1.Taint
	// CgroupV1 marks a machine that does not have cgroup v2 alone.
	CgroupV1 bool
	// Kubelet has the fields of KubeletConfiguration that are this node's own.
	Kubelet v1.Object
	// KubeletArgs are more flags, by name.
	KubeletArgs map[string]string
	// Services may have files that a control plane's pods mount.
	Services map[string]v1.Service
	// FirstKeys are for a control plane that is to encrypt, has no keys yet and is sent none.
	FirstKeys Keyring
}

// PeerURL is where the other members find a control plane's etcd.
func (n Node) PeerURL() string {
	return "https://" + netip.AddrPortFrom(n.Address, etcdPeerPort).String()
}

func (s *Settings) registration(node Node) object {
	args := []any{arg("node-ip", node.Address.String())}
	for _, name := range slices.Sorted(maps.Keys(node.KubeletArgs)) {
		args = append(args, arg(name, node.KubeletArgs[name]))
	}
	// Strake checks for etcd's data itself; a disk mounted there has a lost+found.
	ignored := []string{"DirAvailable--var-lib-etcd"}
	if s.Containers {
		// A container has neither its kernel's modules nor, on most hosts, its configuration.
		ignored = append(ignored, "SystemVerification")
	}
	return object{
		"name": node.Name, "criSocket": CRISocket, "kubeletExtraArgs": args,
		"taints": list(node.Taints), "ignorePreflightErrors": list(ignored),
	}
}

func localEndpoint(node Node) object {
	return object{"advertiseAddress": node.Address.String(), "bindPort": APIPort}
}

func (s *Settings) initDocument(node Node) v1.Object {
	return s.withCgroup(node, merge(object{
		"apiVersion":       kubeadmAPI,
		"kind":             "InitConfiguration",
		"localAPIEndpoint": localEndpoint(node),
		"nodeRegistration": s.registration(node),
		"patches":          object{"directory": agent.PatchesDir},
		"timeouts":         s.initTimeouts(),
		// strake-node does its work, without restarting the kubelet.
		"skipPhases": []any{"kubelet-finalize"},
		// kubeadm insists on making a token. Nothing uses it.
		"bootstrapTokens": []any{object{"description": kube.TokenDescription(node.Name), "ttl": "5m"}},
	}, s.file.Kubernetes.Kubeadm.Init))
}

// initTimeouts gives the first request to a new API server as long as its pod has to start. From 1.37 that request is
// how init waits for it, and would get only a minute.
func (s *Settings) initTimeouts() object {
	return object{"kubernetesAPICall": s.startTimeout().String()}
}

func (s *Settings) joinDocument(node Node) v1.Object {
	join := object{
		"apiVersion":       kubeadmAPI,
		"kind":             "JoinConfiguration",
		"nodeRegistration": s.registration(node),
		"discovery":        object{"file": object{"kubeConfigPath": agent.DiscoveryPath}},
		"patches":          object{"directory": agent.PatchesDir},
	}
	if node.ControlPlane {
		join["controlPlane"] = object{"localAPIEndpoint": localEndpoint(node)}
	}
	return s.withCgroup(node, merge(join, s.file.Kubernetes.Kubeadm.Join))
}

// nodeDocument returns the document that a node came in by: init for the first control plane, join for every other.
func (s *Settings) nodeDocument(node Node, first bool) v1.Object {
	if first {
		return s.initDocument(node)
	}
	return s.joinDocument(node)
}

func (s *Settings) kubeletArgs(node Node, first bool) []any {
	return lookup[[]any](s.nodeDocument(node, first), "nodeRegistration", "kubeletExtraArgs")
}

// InitConfig returns the configuration for `kubeadm init`, and for its phases, on a control plane.
func (s *Settings) InitConfig(node Node) string {
	return render(s.initDocument(node), s.cluster, s.kubelet, s.kubeProxy)
}

// JoinConfig returns the configuration for `kubeadm join`.
func (s *Settings) JoinConfig(node Node) string {
	return render(s.joinDocument(node))
}

// discoveryConfig holds the CA and the kubelet's identity, so a join needs no token.
func discoveryConfig(ca []byte, identity kube.Identity) string {
	const name = "kubelet"
	named := func(key string, value object) []any { return []any{object{"name": name, key: value}} }
	return render(object{
		"apiVersion": "v1", "kind": "Config", "current-context": name,
		"clusters": named("cluster", object{"server": "https://" + Endpoint, "certificate-authority-data": ca}),
		"users":    named("user", object{"client-certificate-data": identity.Certificate, "client-key-data": identity.Key}),
		"contexts": named("context", object{"cluster": name, "user": name}),
	})
}

// kubeletFlags returns the file that kubeadm writes at init and join, and has no command to write again.
func (s *Settings) kubeletFlags(node Node, first bool) string {
	// kubeadm 1.34 to 1.36 read the socket from here when they first write the kubelet's instance-config.yaml.
	flags := []string{"--container-runtime-endpoint=" + CRISocket, "--hostname-override=" + node.Name}
	var registered []corev1.Taint
	// The file's join section may have replaced them, and kubeadm has checked it.
	_ = yaml.Unmarshal([]byte(encode(lookup[[]any](s.nodeDocument(node, first), "nodeRegistration", "taints"))), &registered)
	// A worker whose Node is deleted registers it again, and no pod may land there before its taints are back.
	if !node.ControlPlane && len(registered) > 0 {
		taints := make([]string, len(registered))
		for i, taint := range registered {
			taints[i] = taint.ToString()
		}
		flags = append(flags, "--register-with-taints="+strings.Join(taints, ","))
	}
	for _, item := range s.kubeletArgs(node, first) {
		mapping, _ := item.(object)
		flags = append(flags, fmt.Sprintf("--%s=%v", nameOf(item), mapping["value"]))
	}
	return fmt.Sprintf("KUBELET_KUBEADM_ARGS=%q\n", strings.Join(flags, " "))
}

func render(documents ...v1.Object) string {
	texts := make([]string, len(documents))
	for i, document := range documents {
		// All values came out of YAML or JSON, so they go back into it.
		data, _ := yaml.Marshal(document)
		texts[i] = string(data)
	}
	return strings.Join(texts, "---\n")
}
