package kubeadm

import (
	"context"
	"io"
	"slices"

	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/node/kubeadm/agent"
	"github.com/strake-k8s/strake/internal/node/rpc"
)

// PKI holds the files that all control planes share, by their paths below /etc/kubernetes/pki.
type PKI = agent.PKI

// ReadPKI reads the shared files from a control plane.
func ReadPKI(ctx context.Context, node rpc.Caller) (PKI, error) {
	return agent.ReadPKI.Call(ctx, node, rpc.None{})
}

// Init makes a new cluster on this node.
func (m Machine) Init(ctx context.Context) error {
	return do(ctx, m, agent.Init, agent.InitRequest{ConfigRequest: m.configuredWithJoin(), Completion: m.completion(true)})
}

// Restore makes this node the one control plane of a cluster from a backup. data is a gzipped tar of etcd's data folder.
func (m Machine) Restore(ctx context.Context, pki PKI, data io.Reader) error {
	request := m.configuredWithJoin()
	// The backup has CoreDNS and kube-proxy with what users added to them, and the next plan brings them to the settings.
	// kubeadm would upload them as disabled, so its ConfigMap is left to that plan too.
	request.Config = render(m.halfDocument(m.Node, true, "addon", "upload-config/kubeadm"), m.cluster, m.kubelet, m.kubeProxy)
	return do(ctx, m, agent.Restore, agent.RestoreRequest{
		ConfigRequest: request, PKI: pki.Shared(), Files: m.serverFiles(), Record: m.record(true),
	}, rpc.Stream(data))
}

// Join adds this node to the cluster. A worker needs only ca.crt of pki, and is sent no more.
func (m Machine) Join(ctx context.Context, identity kube.Identity, pki PKI) error {
	request := agent.JoinRequest{
		Setup:      m.setup(),
		JoinConfig: agent.JoinConfig{Config: m.JoinConfig(m.Node), Discovery: discoveryConfig(pki["ca.crt"], identity)},
		Identity:   agent.KubeletIdentity{PEM: slices.Concat(identity.Certificate, identity.Key)},
		Record:     m.record(false),
	}
	if m.Node.ControlPlane {
		request.ControlPlane, request.PKI, request.Files = true, pki.Shared(), m.serverFiles()
	}
	return do(ctx, m, agent.Join, request)
}

// Reset takes Kubernetes, etcd's data and what the pod network left off this node.
func (m Machine) Reset(ctx context.Context) error {
	return do(ctx, m, agent.Reset, agent.ResetRequest{Setup: agent.Setup{Bin: m.Bin}, ControlPlane: m.Node.ControlPlane})
}
