package kubeadm

import (
	"context"
	"time"

	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/node/kubeadm/agent"
	"github.com/strake-k8s/strake/internal/node/rpc"
)

// Upload puts the shared settings into the cluster, from this control plane, and the RBAC rules of this kubeadm.
func (m Machine) Upload(ctx context.Context) error {
	// The phase that makes the rules also makes a token. Nothing uses it, so it expires at once.
	token := object{"description": kube.TokenDescription(m.Node.Name), "ttl": "1s"}
	return do(ctx, m, agent.Upload, agent.UploadRequest{
		ConfigRequest: m.configuredWithJoin(),
		RBACConfig:    render(merge(m.initDocument(m.Node), object{"bootstrapTokens": []any{token}}), m.cluster),
	})
}

// UpdateControlPlane brings this node's certificates and static pods to the settings. It returns what SwappedPods would.
func (m Machine) UpdateControlPlane(ctx context.Context, status Status) (map[string]time.Time, error) {
	return m.updateControlPlane(ctx, status, false)
}

// UpdateAllButEtcd is UpdateControlPlane, but leaves etcd's pod for a later call of that.
func (m Machine) UpdateAllButEtcd(ctx context.Context, status Status) (map[string]time.Time, error) {
	return m.updateControlPlane(ctx, status, true)
}

func (m Machine) updateControlPlane(ctx context.Context, status Status, etcdLater bool) (map[string]time.Time, error) {
	changes := status.ControlPlane.Changes(m.ControlPlaneOf(m.Node))
	own := merge(m.initDocument(m.Node), object{"patches": m.nodeDocument(m.Node, status.RanInit)["patches"]})
	request := agent.ControlPlaneRequest{
		ConfigRequest: agent.ConfigRequest{Setup: m.setup(), Config: render(own, m.cluster)},
		Files:         m.serverFiles(),
		// An upgrade renews the certificates, so that those of a cluster which is upgraded each year never expire.
		Renew:         touches(changes, pathVersion),
		ReissueConfig: render(m.initDocument(m.Node), merge(m.cluster, object{"certificatesDir": agent.ScratchPKIDir})),
	}
	for _, certificate := range []struct{ names, phase, file string }{
		{pathSANs, "apiserver", "apiserver"},
		{pathEtcd + "local.serverCertSANs", "etcd-server", "etcd/server"},
		{pathEtcd + "local.peerCertSANs", "etcd-peer", "etcd/peer"},
	} {
		if touches(changes, certificate.names) {
			request.Reissue = append(request.Reissue, agent.Reissue{Phase: certificate.phase, Name: certificate.file})
		}
	}
	if RestartsPods(changes) {
		// A new kubeadm may give etcd other flags, whatever its version.
		request.Swap = &agent.Swap{Etcd: touches(changes, pathVersion, pathEtcd, "cluster.imageRepository"), EtcdLater: etcdLater}
		request.Swap.Restart = podsWithNewFiles(changes)
	}
	return agent.UpdateControlPlane.Call(ctx, m.Caller, request)
}

// SwappedPods returns the pods that differ from those last seen to work, with the times, by the node's clock, of their manifests.
func (m Machine) SwappedPods(ctx context.Context) (map[string]time.Time, error) {
	return agent.SwappedPods.Call(ctx, m.Caller, rpc.None{})
}

// RollBack puts back the manifests of pods, as they were last seen to work.
func (m Machine) RollBack(ctx context.Context, pods []string) error {
	var request agent.FilesRequest
	for _, pod := range pods {
		request.Paths = append(request.Paths, agent.ManifestPath(pod))
	}
	return do(ctx, m, agent.RollBack, request)
}

// RollBackEtcdIfNeverRan puts back etcd's manifest only if the new one provably never ran, and reports whether it did.
func (m Machine) RollBackEtcdIfNeverRan(ctx context.Context) (bool, error) {
	return agent.RollBackEtcd.Call(ctx, m.Caller, rpc.None{})
}

// CommitControlPlane records that the node runs with the settings, and keeps copies of its manifests to repair drift from.
func (m Machine) CommitControlPlane(ctx context.Context) error {
	return do(ctx, m, agent.CommitControlPlane, agent.KeepRequest{Values: m.ControlPlaneOf(m.Node).String()})
}

// UpdateKubelet brings this node's kubelet to the settings, which must have been uploaded, and restarts it.
func (m Machine) UpdateKubelet(ctx context.Context, status Status) error {
	return do(ctx, m, agent.UpdateKubelet, agent.KubeletRequest{
		Setup:      m.setup(),
		PatchesDir: lookup[string](m.nodeDocument(m.Node, status.RanInit), "patches", "directory"),
		Flags:      m.kubeletFlags(m.Node, status.RanInit),
		Values:     m.Kubelet(m.Node, status.RanInit).String(),
	})
}

// Repair puts back files that drifted from what kubeadm wrote, and restarts the kubelet. It needs no API.
func (m Machine) Repair(ctx context.Context, files []string) error {
	return do(ctx, m, agent.Repair, agent.FilesRequest{Paths: files})
}

// RenewControlPlane renews this node's certificates and restarts what reads them. It needs no API.
func (m Machine) RenewControlPlane(ctx context.Context) error {
	return do(ctx, m, agent.RenewControlPlane, m.configured())
}

// IssueKubeletCertificate has this control plane make a certificate and key, in PEM, for a node's kubelet.
func (m Machine) IssueKubeletCertificate(ctx context.Context, node string) ([]byte, error) {
	request := agent.IssueRequest{ConfigRequest: m.configured(), Node: node}
	identity, err := agent.IssueKubeletCertificate.Call(ctx, m.Caller, request, rpc.Step("issue a certificate for "+node))
	return identity.PEM, err
}

// InstallKubeletCertificate gives this node's kubelet a certificate and key, as its own rotation would.
func (m Machine) InstallKubeletCertificate(ctx context.Context, pem []byte) error {
	return do(ctx, m, agent.InstallKubeletCertificate, agent.KubeletIdentity{PEM: pem})
}
