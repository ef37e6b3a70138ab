package kubeadm

import (
	"context"
	_ "embed"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/node/remote"
)

var (
	//go:embed scripts/restart.sh
	restartScript string
	//go:embed scripts/swap.sh
	swapScript string
)

// throughProxy returns the flag that has a phase of init use any API server that is ready. From 1.37 it would use only
// this node's, unless the kubeconfig has another path than usual.
func throughProxy(s *script) string {
	s.line("ln -sf /etc/kubernetes/admin.conf $work/admin.conf")
	return "--kubeconfig $work/admin.conf"
}

// Upload puts the shared settings into the cluster, from this control plane, and the RBAC rules of this kubeadm.
func (m Machine) Upload(ctx context.Context) error {
	s := m.configuredForAll()
	kubeconfig := throughProxy(s)
	s.line("kubeadm init phase upload-config all --config $work/config.yaml %s", kubeconfig)
	// The phase also makes a token. Nothing uses it, so it expires at once.
	token := object{"description": kube.TokenDescription(m.Node.Name), "ttl": "1s"}
	s.put("$work/rbac.yaml", "600", render(merge(m.initDocument(m.Node), object{"bootstrapTokens": []any{token}}), m.cluster))
	s.line("kubeadm init phase bootstrap-token --skip-token-print --config $work/rbac.yaml %s", kubeconfig)
	return m.do(ctx, "upload kubeadm's configuration", s)
}

// UpdateSystem brings kube-proxy and CoreDNS to the settings, from this control plane.
func (m Machine) UpdateSystem(ctx context.Context) error {
	s := m.configured()
	s.line("kubeadm init phase addon all --config $work/config.yaml %s", throughProxy(s))
	return m.do(ctx, "update kube-proxy and CoreDNS", s)
}

// patches returns the flag that applies the patches which the node came in with, if it had any.
func (m Machine) patches(founder bool) string {
	if dir := lookup[string](m.nodeDocument(m.Node, founder), "patches", "directory"); dir != "" {
		return " --patches " + remote.Quote(dir)
	}
	return ""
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
	changes := status.ControlPlane.Changes(m.ControlPlane())
	var s script
	m.putPatches(&s)
	m.putOIDCCA(&s)
	own := merge(m.initDocument(m.Node), object{"patches": m.nodeDocument(m.Node, status.RanInit)["patches"]})
	s.checked("config.yaml", render(own, m.cluster))
	// An upgrade renews them, and so keeps a cluster that is upgraded each year from expiring.
	if touches(changes, pathVersion) {
		s.line("kubeadm certs renew all --config $work/config.yaml")
	}
	if touches(changes, pathSANs) {
		m.reissue(&s, "apiserver", "apiserver")
	}
	if touches(changes, pathEtcd+"local.serverCertSANs") {
		m.reissue(&s, "etcd-server", "etcd/server")
	}
	if touches(changes, pathEtcd+"local.peerCertSANs") {
		m.reissue(&s, "etcd-peer", "etcd/peer")
	}
	if RestartsPods(changes) {
		// A new kubeadm may give etcd other flags, whatever its version.
		s.line("with_etcd=%t etcd_later=%t", touches(changes, pathVersion, pathEtcd, "cluster.imageRepository"), etcdLater)
		s.line("%s", imagesScript+swapScript)
	}
	return m.listSwapped(ctx, "update the control plane", &s)
}

// SwappedPods returns the pods that differ from those last seen to work, with the times, by the node's clock, of their manifests.
func (m Machine) SwappedPods(ctx context.Context) (map[string]time.Time, error) {
	return m.listSwapped(ctx, "list the control plane's new pods", &script{})
}

func (m Machine) listSwapped(ctx context.Context, step string, s *script) (map[string]time.Time, error) {
	s.line(`cd %s; for f in etcd.yaml kube-*.yaml; do [ ! -e "$own/copy$PWD/$f" ] || cmp -s "$f" "$own/copy$PWD/$f" || stat -c '%%n %%.3Y' "$f"; done`, manifestDir)
	output, err := m.run(ctx, step, s, nil)
	swapped := map[string]time.Time{}
	for line := range strings.Lines(string(output)) {
		name, stamp, _ := strings.Cut(strings.TrimSpace(line), ".yaml ")
		if milliseconds, err := strconv.ParseInt(strings.Replace(stamp, ".", "", 1), 10, 64); err == nil {
			swapped[name] = time.UnixMilli(milliseconds)
		}
	}
	return swapped, err
}

// RollBack puts back the manifests of pods, as they were last seen to work.
func (m Machine) RollBack(ctx context.Context, pods []string) error {
	var s script
	for _, pod := range pods {
		s.line(`put %[1]s 600 <"$own/copy"%[1]s`, remote.Quote(manifestDir+"/"+pod+".yaml"))
	}
	return m.do(ctx, "put back the control plane's pods", &s)
}

// RollBackEtcdIfNeverRan puts back etcd's manifest only if the new one provably never ran, and reports whether it did.
func (m Machine) RollBackEtcdIfNeverRan(ctx context.Context) (bool, error) {
	var s script
	s.line("%s", imagesScript)
	// The kubelet must not start the new etcd between the check and the change.
	s.line("trap 'rm -rf $work; systemctl start kubelet' EXIT; systemctl stop kubelet")
	s.line(`if etcd_never_ran; then put %[1]s 600 <"$own/copy"%[1]s; echo back; fi`, etcdManifest)
	output, err := m.run(ctx, "put back etcd's pod", &s, nil)
	return strings.TrimSpace(string(output)) == "back", err
}

// KeepControlPlane records that the node runs with the settings, and takes its manifests as those to mend drift by.
func (m Machine) KeepControlPlane(ctx context.Context) error {
	var s script
	m.recordControlPlane(&s)
	return m.do(ctx, "record the control plane's settings", &s)
}

// reissue makes a certificate anew beside the old one, and then swaps it in. Renewing would keep the old names.
func (m Machine) reissue(s *script, phase, file string) {
	elsewhere := merge(m.cluster, object{"certificatesDir": "/run/strake-kubeadm/pki"})
	s.put("$work/certs.yaml", "600", render(m.initDocument(m.Node), elsewhere))
	s.line("cp -aT %s $work/pki; rm -f $work/pki/%[2]s.crt $work/pki/%[2]s.key", pkiDir, file)
	s.line("kubeadm init phase certs %s --config $work/certs.yaml", phase)
	s.line("put %[1]s/%[2]s.key 600 <$work/pki/%[2]s.key; put %[1]s/%[2]s.crt 644 <$work/pki/%[2]s.crt", pkiDir, file)
}

// UpdateKubelet brings this node's kubelet to the settings, which must have been uploaded, and restarts it.
func (m Machine) UpdateKubelet(ctx context.Context, status Status) error {
	var s script
	m.putPatches(&s)
	s.line("kubeadm upgrade node --skip-phases preflight,control-plane,addon%s", m.patches(status.RanInit))
	// An older kubeadm may have written a flag that this kubelet rejects. Only the release that removed it takes it out.
	s.put("/var/lib/kubelet/kubeadm-flags.env", "644", m.kubeletFlags(m.Node, status.RanInit))
	s.line("use_binaries; systemctl restart kubelet")
	m.recordKubelet(&s, status.RanInit)
	return m.do(ctx, "update the kubelet", &s)
}

// Repair puts back files that drifted from what kubeadm wrote, and restarts the kubelet. It needs no API.
func (m Machine) Repair(ctx context.Context, files []string) error {
	var s script
	for _, file := range files {
		s.line(`put %[1]s 600 <"$own/copy"%[1]s`, remote.Quote(file))
	}
	s.line("systemctl restart kubelet")
	return m.do(ctx, "restart the kubelet", &s)
}

// RenewControlPlane renews this node's certificates and restarts what reads them. It needs no API.
func (m Machine) RenewControlPlane(ctx context.Context) error {
	s := m.configured()
	s.line("kubeadm certs renew all --config $work/config.yaml")
	// etcd reads its certificates at each handshake.
	s.line("%s", restartScript)
	return m.do(ctx, "renew certificates", s)
}

// IssueKubeletCertificate has this control plane make a certificate and key, in PEM, for a node's kubelet.
func (m Machine) IssueKubeletCertificate(ctx context.Context, node string) ([]byte, error) {
	s := m.configured()
	s.line(`"$bin/kubeadm" kubeconfig user --config $work/config.yaml --org system:nodes --client-name %s |`,
		remote.Quote("system:node:"+node))
	s.line(`  sed -n 's/^ *client-\(certificate\|key\)-data: //p' | while read -r data; do base64 -d <<<"$data"; done`)
	return m.run(ctx, fmt.Sprintf("issue a certificate for %s", node), s, nil)
}

// InstallKubeletCertificate gives this node's kubelet a certificate and key, as its own rotation would.
func (m Machine) InstallKubeletCertificate(ctx context.Context, pem []byte) error {
	var s script
	putKubeletCertificate(&s, pem)
	s.line("systemctl restart kubelet")
	return m.do(ctx, "renew the kubelet's certificate", &s)
}

func putKubeletCertificate(s *script, pem []byte) {
	const dir = "/var/lib/kubelet/pki"
	s.put(dir+"/kubelet-client-issued.pem", "600", string(pem))
	s.line("ln -sfn %[1]s/kubelet-client-issued.pem %[1]s/kubelet-client-current.pem", dir)
}
