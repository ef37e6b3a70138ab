package kubeadm

import (
	"context"
	_ "embed"
	"encoding/base64"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/node/remote"
)

//go:embed scripts/reset.sh
var resetScript string

const etcdData = "/var/lib/etcd/member"

// PKI holds the files that all control planes share, by their paths below /etc/kubernetes/pki.
type PKI map[string][]byte

func sharedPKI() []string {
	return []string{
		"ca.crt", "ca.key", "sa.key", "sa.pub", "front-proxy-ca.crt", "front-proxy-ca.key", "etcd/ca.crt", "etcd/ca.key",
	}
}

// ReadPKI reads the shared files from a control plane.
func ReadPKI(ctx context.Context, run remote.Runner) (PKI, error) {
	output, err := run.Run(ctx, remote.Command{Step: "read the cluster's keys", Script: printPKI()})
	if err != nil {
		return nil, err
	}
	return parsePKI(output)
}

func printPKI() string {
	return fmt.Sprintf(`cd %s; for f in %s; do base64 -w0 "$f"; echo; done`, pkiDir, remote.Quote(sharedPKI()...))
}

func parsePKI(output []byte) (_ PKI, err error) {
	names, lines := sharedPKI(), strings.Fields(string(output))
	if len(lines) != len(names) {
		return nil, fmt.Errorf("read the cluster's keys: one of %s in %s is empty", strings.Join(names, ", "), pkiDir)
	}
	pki := PKI{}
	for i, name := range names {
		if pki[name], err = base64.StdEncoding.DecodeString(lines[i]); err != nil {
			return nil, fmt.Errorf("read %s: %w", name, err)
		}
	}
	return pki, nil
}

// Check returns an error if a shared file is missing.
func (p PKI) Check() error {
	if i := slices.IndexFunc(sharedPKI(), func(name string) bool { return len(p[name]) == 0 }); i >= 0 {
		return fmt.Errorf("%s is missing from the cluster's keys", sharedPKI()[i])
	}
	return nil
}

func (p PKI) put(s *script) {
	for _, name := range sharedPKI() {
		mode := "644"
		if strings.HasSuffix(name, ".key") {
			mode = "600"
		}
		s.put(pkiDir+"/"+name, mode, string(p[name]))
	}
}

// configuredForAll is configured, and checks the join configuration too: a mistake in either
// then shows before the cluster exists.
func (m Machine) configuredForAll() *script {
	s := m.configured()
	s.put(discoveryPath, "600", discoveryConfig(nil, kube.Identity{}))
	s.checked("join.yaml", m.JoinConfig(m.Node))
	return s
}

// Init makes a new cluster on this node.
func (m Machine) Init(ctx context.Context) error {
	s := m.configuredForAll()
	m.begin(s, "init")
	m.initAroundRestart(s, true)
	m.finishInit(s, true)
	return m.do(ctx, "kubeadm init", s)
}

// Restore makes this node the one control plane of a cluster from a backup. data is a gzipped tar of etcd's data folder.
func (m Machine) Restore(ctx context.Context, pki PKI, data io.Reader) error {
	s := m.configuredForAll()
	m.begin(s, "init")
	s.line("mkdir -p /var/lib/etcd; tar -xz --no-same-owner -C /var/lib/etcd; sync -f /var/lib/etcd")
	pki.put(s)
	m.init(s)
	m.finishInit(s, true)
	_, err := m.run(ctx, "kubeadm init from a backup", s, data)
	return err
}

// begin marks the node as Strake's to reset. So a control plane must have no etcd data before.
func (m Machine) begin(s *script, how string) {
	if m.Node.ControlPlane {
		s.line(`[ ! -d %s ] || { echo "%[1]s holds the data of another etcd: move it away" >&2; exit 1; }`, etcdData)
	}
	s.put("$own/began", "600", how)
}

// finalizeKubelet points the kubelet's kubeconfig at the certificate that it rotates, and already uses. kubeadm's own
// phase also restarts it, after which the control plane's pods may count as not Ready for ten seconds.
const finalizeKubelet = `pem=/var/lib/kubelet/pki/kubelet-client-current.pem
[ ! -e $pem ] || sed -E "s#(client-(certificate|key))-data: .*#\1: $pem#" /etc/kubernetes/kubelet.conf | put /etc/kubernetes/kubelet.conf 600`

func (m Machine) init(s *script) {
	m.putOIDCCA(s)
	s.line("use_binaries")
	s.line("kubeadm init --config $work/config.yaml --skip-token-print")
}

func (m Machine) finishInit(s *script, founder bool) {
	s.line("%s", finalizeKubelet)
	m.finish(s, founder)
}

// Join adds this node to the cluster. A worker needs only ca.crt of pki.
func (m Machine) Join(ctx context.Context, identity kube.Identity, pki PKI) error {
	s := &script{}
	s.put(discoveryPath, "600", discoveryConfig(pki["ca.crt"], identity))
	s.checked("join.yaml", m.JoinConfig(m.Node))
	m.begin(s, "join")
	putKubeletCertificate(s, slices.Concat(identity.Certificate, identity.Key))
	m.putPatches(s)
	if m.Node.ControlPlane {
		pki.put(s)
		m.putOIDCCA(s)
	}
	s.line("use_binaries")
	s.line("kubeadm join --config $work/join.yaml")
	m.finish(s, false)
	return m.do(ctx, "kubeadm join", s)
}

func (m Machine) finish(s *script, founder bool) {
	m.recordKubelet(s, founder)
	if m.Node.ControlPlane {
		m.recordControlPlane(s)
	}
	s.put("$own/done", "600", "")
}

// Reset takes Kubernetes and etcd's data off this node. then is a script that clears what the pod network left.
func (m Machine) Reset(ctx context.Context, then string) error {
	var s script
	s.line("%s\n%s", resetScript, then)
	if m.Node.ControlPlane {
		s.line("rm -rf --one-file-system %s", etcdData)
	}
	s.line("rm -rf $own")
	return m.do(ctx, "kubeadm reset", &s)
}
