package kubeadm_test

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/testenv"
)

func TestOnlyACgroupV1NodeFrom135OverridesTheChecks(t *testing.T) {
	const ownArgs = `kubeadm: {init: {nodeRegistration: {kubeletExtraArgs: []}}, join: {patches: {directory: /own}}}`
	for _, c := range []struct {
		version, extra string
		cgroupV1, want bool
	}{
		{"1.34.3", "", true, false}, {"1.35.4", "", true, true}, {"1.37.2", ownArgs, true, true}, {"1.37.2", "", false, false},
	} {
		s, node := settingsOf(t, c.version, c.extra, false), plane()
		node.CgroupV1 = c.cgroupV1
		for _, text := range []string{s.InitConfig(node), s.JoinConfig(node)} {
			type arg struct{ Name, Value string }
			var document struct {
				NodeRegistration struct {
					KubeletExtraArgs      []arg
					IgnorePreflightErrors []string
				}
			}
			first, shared, _ := strings.Cut(text, "---\n")
			testenv.Must(t, yaml.Unmarshal([]byte(first), &document))
			if got := document.NodeRegistration; slices.Contains(got.KubeletExtraArgs, arg{"fail-cgroupv1", "false"}) != c.want ||
				slices.Contains(got.IgnorePreflightErrors, "SystemVerification") != c.want || strings.Contains(shared, "failCgroupV1") {
				t.Errorf("%+v gives\n%s", c, text)
			}
		}
	}
}

func TestAnUpdateOfTheKubeletDropsFlagsThatAnOlderKubeadmWrote(t *testing.T) {
	const flags = "/var/lib/kubelet/kubeadm-flags.env"
	m, h := machine(t, "")
	testenv.Must(t, m.Init(t.Context()))
	if !strings.Contains(h.Read(flags), "--pod-infra-container-image") {
		t.Fatalf("kubeadm 1.34 wrote %s", h.Read(flags))
	}
	before := status(t, m)
	m.Settings = settingsOf(t, "1.36.3", "", true)
	m.Node.ControlPlane, m.Node.CgroupV1 = false, true
	m.Node.Taints = []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}
	testenv.Must(t, m.UpdateKubelet(t.Context(), before))
	want := `KUBELET_KUBEADM_ARGS="--container-runtime-endpoint=` + kubeadm.CRISocket +
		` --hostname-override=c1 --register-with-taints=gpu:NoSchedule --node-ip=10.77.0.11 --fail-cgroupv1=false"`
	if got := strings.TrimSpace(h.Read(flags)); got != want {
		t.Errorf("got %s", got)
	}
}

// The stand-in has one container for each pod. The API server's ends when it is told to, and notes whether etcd's
// manifest was changed before that.
const containers = `case "$3 $4" in
"containers ls") [ "$5" = -q ] || { printf 'CONTAINER IMAGE\netcd registry.k8s.io/etcd:3.6.99-0\n'; exit; }
  name=${6#*==}; echo "${name%%,*}" ;;
"tasks kill") echo "$7 $(grep -c 3.6.99 /etc/kubernetes/manifests/etcd.yaml)" >>/run/killed ;;
"tasks ls") [ -e /run/killed ] || echo "kube-apiserver 1 RUNNING" ;;
esac`

func TestEtcdIsSwappedOnlyOnceItsAPIServerHasStopped(t *testing.T) {
	m, h := machine(t, "")
	testenv.Must(t, m.Init(t.Context()))
	before := status(t, m)
	h.Stub("ctr", containers)
	m.Settings = settings(t, "kubeadm: {cluster: {etcd: {local: {imageTag: 3.6.99-0}}}}")
	swapped, err := m.UpdateControlPlane(t.Context(), before)
	testenv.Must(t, err)
	if _, ok := swapped["etcd"]; !ok || len(swapped) != 1 || h.Read("/run/killed") != "kube-apiserver 0\n" {
		t.Fatalf("swapped %v, and killed %q", swapped, h.Read("/run/killed"))
	}
	// This is what the next apply finds if Strake is killed here.
	after := status(t, m)
	if !after.PodsDrifted() || len(after.Repairable()) > 0 || after.Running().EtcdTag() != "3.6.99-0" || after.ControlPlane.EtcdTag() == "3.6.99-0" {
		t.Errorf("drifted: %q, to be repaired: %q, running: %v", after.Drifted, after.Repairable(), after.Running())
	}
	again, err := m.UpdateControlPlane(t.Context(), after)
	if testenv.Must(t, err); !again["etcd"].Equal(swapped["etcd"]) || strings.Count(h.Read("/run/killed"), "\n") != 1 {
		t.Errorf("a second run restarted something: %v", again)
	}
}

func TestAnEtcdThatLacksItsFlagsIsRefused(t *testing.T) {
	const experimental = "kubeadm: {cluster: {etcd: {local: {extraArgs: [{name: experimental-compact-hash-check-enabled, value: 'true'}]}}}}"
	testenv.Must(t, settingsOf(t, "1.36.3", experimental, false).CheckEtcd())
	testenv.WantError(t, settingsOf(t, "1.37.2", experimental, false).CheckEtcd(), "no longer has the flag experimental-compact-hash-check-enabled")
	const old = "kubeadm: {cluster: {etcd: {local: {imageTag: 3.5.32-0}}}}"
	testenv.Must(t, settingsOf(t, "1.35.4", old, false).CheckEtcd())
	testenv.WantError(t, settingsOf(t, "1.36.3", old, false).CheckEtcd(), "only etcd 3.6 and later")
}
