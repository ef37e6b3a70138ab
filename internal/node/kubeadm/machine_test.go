package kubeadm_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/node/host"
	hostagent "github.com/strake-k8s/strake/internal/node/host/agent"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/node/kubeadm/agent"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/sandboxed"
	"github.com/strake-k8s/strake/internal/wait"
)

// No kubelet runs here, so init is the real kubeadm's phases that write files, and what needs a cluster is recorded.
const filesOnly = `#!/bin/bash
set -e
echo "$*" >>/run/kubeadm-calls
[ ! -e /run/kubeadm-hook ] || . /run/kubeadm-hook
case "$1 $2" in
"init --config")
  ! grep -qx -- '- certs' "$3" || exit 0
  for phase in "certs all" "kubeconfig all" "etcd local" "control-plane all" kubelet-start; do
    /run/kubeadm init phase $phase --config "$3"
  done ;;
"join --config" | "upgrade node") ;;
"reset --force") rm -rf /etc/kubernetes /var/lib/kubelet ;;
*) exec /run/kubeadm "$@" ;;
esac
`

func TestMain(m *testing.M) { sandboxed.Main(m, hostagent.Handlers, agent.Handlers) }

func machine(t *testing.T, extra string) (kubeadm.Machine, *sandboxed.Host) {
	t.Helper()
	return machineOf(t, "kubeadm", "1.34.3", extra)
}

func machineOf(t *testing.T, program, version, extra string) (kubeadm.Machine, *sandboxed.Host) {
	t.Helper()
	h, bin := sandboxed.New(t), "/opt/strake/kubernetes/"+version
	h.Bring(program, "/run/kubeadm")
	h.Write(bin+"/kubeadm", filesOnly)
	h.Stub("ctr", "")
	unit := kubeadm.KubeletPart("c1").Files[0]
	h.Write(unit.Path, string(unit.Content))
	h.Sh("chmod +x " + bin + "/kubeadm; touch " + bin + "/{kubelet,kubectl}")
	return kubeadm.Machine{Settings: settingsOf(t, version, extra, true), Node: plane(), Caller: h, Bin: bin}, h
}

func status(t *testing.T, m kubeadm.Machine) kubeadm.Status {
	t.Helper()
	got, err := m.Status(t.Context())
	testenv.Must(t, err)
	return got
}

func served(t *testing.T, h *sandboxed.Host) *x509.Certificate {
	t.Helper()
	pair, err := tls.X509KeyPair([]byte(h.Read("/etc/kubernetes/pki/apiserver.crt")), []byte(h.Read("/etc/kubernetes/pki/apiserver.key")))
	testenv.Must(t, err)
	return pair.Leaf
}

func authority(status kubeadm.Status) *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(status.Credentials.CA)
	return pool
}

func TestInitLeavesARecordThatMatchesTheFile(t *testing.T) {
	m, h := machine(t, "apiServer: {"+oidc(t)+"}, kubeadm: {kubelet: {maxPods: 150}}")
	if got := status(t, m); got.Began || got.Joined() {
		t.Fatalf("a blank node is %+v", got)
	}
	testenv.Must(t, m.Init(t.Context()))
	h.Sh("systemctl start kubelet")

	facts, err := host.Observe(t.Context(), h, kubeadm.Section())
	testenv.Must(t, err)
	got, err := kubeadm.TakeStatus(facts)
	testenv.Must(t, err)
	if !got.Joined() || !got.RanInit || !got.KubeletActive || got.KubeletVersion != "1.34.3" || got.APIServerVersion != "1.34.3" {
		t.Errorf("got %+v", got)
	}
	if changes := append(got.ControlPlane.Changes(m.ControlPlane()), got.Kubelet.Changes(m.Kubelet(m.Node, true))...); len(changes)+len(got.Drifted) > 0 {
		t.Errorf("changes: %v, drifted: %v", changes, got.Drifted)
	}
	if len(got.Certificates) != 14 || !strings.Contains(string(got.Credentials.Admin), "https://"+kubeadm.Endpoint) {
		t.Errorf("certificates: %v", got.Certificates)
	}
	_, err = tls.X509KeyPair(got.Credentials.EtcdCert, got.Credentials.EtcdKey)
	testenv.Must(t, err)
	_, err = served(t, h).Verify(x509.VerifyOptions{Roots: authority(got), DNSName: "127.0.0.1"})
	testenv.Must(t, err)

	manifest := h.Read("/etc/kubernetes/manifests/kube-apiserver.yaml")
	for _, flag := range []string{"--oidc-client-id=it's $(me)", "--oidc-required-claim=a=b", "--oidc-required-claim=c=d"} {
		if !strings.Contains(manifest, flag) {
			t.Errorf("the API server lacks %s", flag)
		}
	}
	_, rest, _ := strings.Cut(manifest, "--oidc-ca-file=")
	if !strings.Contains(h.Read(strings.Fields(rest)[0]), "CERTIFICATE") || !strings.Contains(h.Read("/var/lib/kubelet/config.yaml"), "maxPods: 150") {
		t.Error("the issuer's CA or the kubelet's setting did not arrive")
	}
}

func TestKubeadmChecksPassThroughBeforeAnythingIsMade(t *testing.T) {
	for _, section := range []string{"init", "cluster", "join", "kubelet", "kubeProxy"} {
		m, _ := machine(t, "kubeadm: {"+section+": {noSuchField: 1}}")
		if err := m.Init(t.Context()); err == nil || !strings.Contains(err.Error(), "noSuchField") {
			t.Errorf("%s: got %v", section, err)
		}
		if status(t, m).Began {
			t.Errorf("%s: init began", section)
		}
	}
}

func TestAnotherEtcdsDataIsNeverUsedOrDeleted(t *testing.T) {
	m, h := machine(t, "")
	h.Write("/var/lib/etcd/member/snap/db", "data")
	for _, err := range []error{
		m.Init(t.Context()), m.Join(t.Context(), kube.Identity{}, nil), m.Restore(t.Context(), nil, strings.NewReader("")),
	} {
		if err == nil || !strings.Contains(err.Error(), "another etcd") || status(t, m).Began {
			t.Errorf("got %v", err)
		}
	}
	m.Node.ControlPlane = false
	testenv.Must(t, m.Reset(t.Context()))
	if h.Read("/var/lib/etcd/member/snap/db") != "data" {
		t.Fatal("the data changed")
	}
}

// pausedInit starts an init, and returns once its kubeadm has stopped halfway. That goes on after a line in /run/go-on.
func pausedInit(t *testing.T, m kubeadm.Machine, h *sandboxed.Host) <-chan error {
	t.Helper()
	h.Sh("mkfifo /run/go-on")
	h.Write("/run/kubeadm-hook", `[ "$1" != init ] || [ -e /run/paused ] || { echo $PPID >/run/paused; read -r </run/go-on; }`)
	ended := make(chan error, 1)
	go func() { ended <- m.Init(t.Context()) }()
	until(t, h, "test -s /run/paused")
	return ended
}

func until(t *testing.T, h *sandboxed.Host, script string) {
	t.Helper()
	testenv.Must(t, wait.Until(t.Context(), time.Minute, wait.Interval, func(ctx context.Context) error {
		_, err := h.Run(ctx, remote.Command{Script: script})
		return err
	}))
}

// waitingStatus asks for the status, and returns once that call waits for the lock.
func waitingStatus(t *testing.T, m kubeadm.Machine, h *sandboxed.Host) <-chan kubeadm.Status {
	t.Helper()
	// A process that waits has the file open, and no lock on it.
	const waiting = `for fd in $(find /proc/[0-9]*/fd -lname /run/strake-kubeadm.lock); do grep -q ^lock: "${fd/fd/fdinfo}" || exit 0; done; exit 1`
	read := make(chan kubeadm.Status, 1)
	go func() { got, _ := m.Status(t.Context()); read <- got }()
	until(t, h, waiting)
	return read
}

func TestStatusWaitsForAnInitThatIsStillRunning(t *testing.T) {
	m, h := machine(t, "")
	ended := pausedInit(t, m, h)
	read := waitingStatus(t, m, h)
	h.Sh("echo >/run/go-on")
	testenv.Must(t, <-ended)
	if got := <-read; !got.Done {
		t.Fatalf("got %+v", got)
	}
}

func TestKubeadmKeepsTheLockWhenStrakeNodeIsKilled(t *testing.T) {
	m, h := machine(t, "")
	ended := pausedInit(t, m, h)
	h.Sh("kill -KILL $(cat /run/paused)")
	if err := <-ended; err == nil {
		t.Fatal("the init succeeded")
	}
	read := waitingStatus(t, m, h)
	h.Sh("echo >/run/go-on")
	if got := <-read; !got.Began || got.Done || !got.HasKubeconfig {
		t.Fatalf("once kubeadm has ended: %+v", got)
	}
	if h.Exists(agent.WorkDir) {
		t.Error("the killed call's secrets are still there")
	}
	testenv.Must(t, m.Reset(t.Context()))
	testenv.Must(t, m.Init(t.Context()))
	if got := status(t, m); !got.Joined() {
		t.Fatalf("after the next init: %+v", got)
	}
}

func TestRestoreUnpacksOnlyCompleteData(t *testing.T) {
	first, firstHost := machine(t, "")
	pki, err := first.MakePKI(t.Context())
	testenv.Must(t, err)
	firstHost.Write("/run/backup/member/snap/db", "the data")
	data := firstHost.Sh("tar -cz -C /run/backup member")

	m, h := machine(t, "")
	testenv.WantError(t, m.Restore(t.Context(), pki, strings.NewReader(data[:len(data)-4])), "unpack etcd's data")
	if got := status(t, m); !got.Began || got.HasKubeconfig {
		t.Fatalf("after a cut stream: %+v", got)
	}
	testenv.Must(t, m.Reset(t.Context()))
	testenv.Must(t, m.Restore(t.Context(), pki, strings.NewReader(data)))
	if !status(t, m).Joined() || h.Read("/var/lib/etcd/member/snap/db") != "the data" || h.Read("/etc/kubernetes/pki/sa.key") != string(pki["sa.key"]) {
		t.Error("the node has not joined, or lacks the backup's data or keys")
	}
}

func TestDriftIsSeenAndRepaired(t *testing.T) {
	m, h := machine(t, "")
	testenv.Must(t, m.Init(t.Context()))
	want := h.Read("/etc/kubernetes/manifests/etcd.yaml")
	h.Sh("rm /etc/kubernetes/manifests/etcd.yaml; echo 'maxPods: 1' >>/var/lib/kubelet/config.yaml")
	drifted := status(t, m).Repairable()
	if !slices.Equal(drifted, []string{"/etc/kubernetes/manifests/etcd.yaml", "/var/lib/kubelet/config.yaml"}) {
		t.Fatalf("got %q", drifted)
	}
	testenv.Must(t, m.Repair(t.Context(), drifted))
	if got := status(t, m); len(got.Drifted) > 0 || !got.KubeletActive || h.Read("/etc/kubernetes/manifests/etcd.yaml") != want {
		t.Fatalf("got %+v", got)
	}

	h.Sh("sed -i s/v1.34.3/v1.34.4/ /etc/kubernetes/manifests/kube-apiserver.yaml")
	if got := status(t, m); got.APIServerVersion != "1.34.4" || got.Repairable() != nil {
		t.Fatalf("an upgrade by hand would be undone: %+v", got)
	}
}

func TestNamesReachTheCertificate(t *testing.T) {
	m, h := machine(t, "apiServer: {extraSANs: [old.invalid]}")
	testenv.Must(t, m.Init(t.Context()))
	before := status(t, m)
	m.Settings = settings(t, "apiServer: {extraSANs: [new.invalid, 192.0.2.7]}")
	swapped, err := m.UpdateControlPlane(t.Context(), before)
	testenv.Must(t, err)
	if len(status(t, m).ControlPlane.Changes(m.ControlPlane())) == 0 {
		t.Error("the settings were recorded before they were seen to work")
	}
	testenv.Must(t, m.CommitControlPlane(t.Context()))
	for name, valid := range map[string]bool{"new.invalid": true, "192.0.2.7": true, "10.77.0.11": true, "old.invalid": false} {
		if _, err := served(t, h).Verify(x509.VerifyOptions{Roots: authority(before), DNSName: name}); (err == nil) != valid {
			t.Errorf("%s: %v", name, err)
		}
	}
	if len(swapped) > 0 || len(status(t, m).ControlPlane.Changes(m.ControlPlane())) > 0 {
		t.Error("pods were restarted, or the record is behind")
	}
}

func TestOnlyChangedPodsAreSwappedAndCanBePutBack(t *testing.T) {
	const manifest = "/etc/kubernetes/manifests/kube-scheduler.yaml"
	m, h := machine(t, "")
	testenv.Must(t, m.Init(t.Context()))
	before, old := status(t, m), h.Read(manifest)
	h.Stub("ctr", `[ "$3" != containers ] || echo id`)
	m.Settings = settings(t, `kubeadm: {cluster: {scheduler: {extraArgs: [{name: v, value: "4"}]}}}`)
	swapped, err := m.UpdateControlPlane(t.Context(), before)
	testenv.Must(t, err)
	if got := h.Read(manifest); len(swapped) != 1 || time.Since(swapped["kube-scheduler"]).Abs() > time.Hour ||
		!strings.Contains(got, "--v=4") || !strings.Contains(got, "failureThreshold: 250") {
		t.Fatalf("swapped %v, and the manifest is\n%s", swapped, got)
	}
	// A run that takes up a killed one waits for the same pods.
	if again, err := m.UpdateControlPlane(t.Context(), before); err != nil || !maps.Equal(again, swapped) {
		t.Errorf("got %v, %v", again, err)
	}
	testenv.Must(t, m.RollBack(t.Context(), []string{"kube-scheduler"}))
	if h.Read(manifest) != old {
		t.Error("the old manifest is not back")
	}
}

func TestAFailedInitShowsNoSecret(t *testing.T) {
	m, h := machine(t, "")
	h.Write("/run/kubeadm-hook", `[ "$1 $2" != "init --config" ] || { /run/kubeadm init phase certs all --config "$3"; echo "$*"; exit 1; }`)
	err := m.Init(t.Context())
	testenv.WantError(t, err, "kubeadm init", "--skip-token-print")
	key := strings.Split(h.Read("/etc/kubernetes/pki/ca.key"), "\n")[1]
	if left := h.Sh("grep -rlF -- " + key + " /run/strake* /var/lib/strake || true"); strings.Contains(err.Error(), key) || left != "" {
		t.Errorf("the CA's key is in the error, or in %s", left)
	}
}

func TestExpiredCertificatesAreRenewed(t *testing.T) {
	m, h := machine(t, "kubeadm: {cluster: {certificateValidityPeriod: 1ms}}")
	testenv.Must(t, m.Init(t.Context()))
	expired := func() (names []string) {
		for _, certificate := range status(t, m).Certificates {
			if time.Until(certificate.NotAfter) < time.Minute {
				names = append(names, certificate.Name)
			}
		}
		return names
	}
	if len(expired()) != 11 {
		t.Fatalf("expired at first: %q", expired())
	}

	m.Settings = settings(t, "")
	h.Stub("ctr", `[ "$3" != containers ] || echo id`)
	testenv.Must(t, m.RenewControlPlane(t.Context()))
	issued, err := m.IssueKubeletCertificate(t.Context(), "c1")
	testenv.Must(t, err)
	testenv.Must(t, m.InstallKubeletCertificate(t.Context(), issued))
	if left := expired(); left != nil || strings.Count(h.Calls(), "tasks kill") != 3 {
		t.Fatalf("still expired: %q", left)
	}
	current := []byte(h.Sh("cat /var/lib/kubelet/pki/kubelet-client-current.pem"))
	pair, err := tls.X509KeyPair(current, current)
	if err != nil || pair.Leaf.Subject.String() != "CN=system:node:c1,O=system:nodes" {
		t.Fatalf("got %+v, %v", pair.Leaf, err)
	}
}

func TestAFailedJoinShowsAndKeepsNoSecret(t *testing.T) {
	identity := kube.Identity{Certificate: []byte("the certificate"), Key: []byte("the PRIVATE KEY")}
	secret := base64.StdEncoding.EncodeToString(identity.Key)
	first, _ := machine(t, "")
	testenv.Must(t, first.Init(t.Context()))
	pki, err := kubeadm.ReadPKI(t.Context(), first.Caller)
	testenv.Must(t, err)
	testenv.Must(t, pki.Check())

	m, h := machine(t, "")
	h.Write("/run/kubeadm-hook", `[ "$1" != join ] || { cat /proc/[0-9]*/cmdline >/run/arguments; cp /run/strake-kubeadm/discovery.conf /run/seen; echo "no route"; exit 1; }`)
	err = m.Join(t.Context(), identity, pki)
	if err == nil || !strings.Contains(err.Error(), "no route") || !strings.Contains(h.Read("/run/seen"), secret) {
		t.Fatalf("got %v", err)
	}
	key, _ := pem.Decode(pki["ca.key"])
	if arguments := h.Read("/run/arguments"); key == nil || strings.Contains(arguments, secret) || strings.Contains(arguments, "PRIVATE KEY") {
		t.Error("a secret was in a command line")
	}
	if left := h.Sh("grep -rlF " + secret + " /run/strake* /var/lib/strake /etc/kubernetes || true"); left != "" {
		t.Errorf("the kubelet's key is left in %s", left)
	}
	if mode := h.Sh("stat -c %a /etc/kubernetes/pki/ca.key"); strings.TrimSpace(mode) != "600" {
		t.Errorf("the CA's key has mode %s", mode)
	}
	if got := status(t, m); !got.Began || got.Done {
		t.Fatalf("got %+v", got)
	}

	h.Write("/var/lib/etcd/member/snap/db", "half")
	testenv.Must(t, m.Reset(t.Context()))
	if got := status(t, m); got.Began || h.Exists("/var/lib/etcd/member") || h.Exists("/usr/local/bin/kubelet") {
		t.Fatalf("after a reset: %+v", got)
	}
}
