package kubeadm_test

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/sandboxed"
)

func TestControlPlanesStartAsOneEtcd(t *testing.T) {
	const extra = `kubeadm: {init: {nodeRegistration: {kubeletExtraArgs: [{name: v, value: "1"}]}}, ` +
		`join: {nodeRegistration: {kubeletExtraArgs: [{name: v, value: "2"}]}}}`
	first, firstHost := machine(t, extra)
	second, secondHost := machine(t, extra)
	second.Node.Name, second.Node.Address = "c2", netip.MustParseAddr("10.77.0.12")
	planes := []kubeadm.Node{first.Node, second.Node}
	pki, err := first.MakePKI(t.Context())
	testenv.Must(t, err)
	testenv.Must(t, first.StartControlPlane(t.Context(), true, pki, planes))
	testenv.Must(t, second.StartControlPlane(t.Context(), false, pki, planes))

	const members = "--initial-cluster=c1=https://10.77.0.11:2380,c2=https://10.77.0.12:2380\n"
	for flag, h := range map[string]*sandboxed.Host{"--v=1": firstHost, "--v=2": secondHost} {
		if manifest := h.Read("/etc/kubernetes/manifests/etcd.yaml"); !strings.Contains(manifest, members) || strings.Count(manifest, "--initial-cluster=") != 1 {
			t.Errorf("etcd's manifest is\n%s", manifest)
		}
		if flags := h.Read("/var/lib/kubelet/kubeadm-flags.env"); !strings.Contains(flags, flag) {
			t.Errorf("the kubelet lacks %s: %s", flag, flags)
		}
		if h.Read("/etc/kubernetes/pki/sa.key") != string(pki["sa.key"]) {
			t.Error("a control plane has keys of its own")
		}
	}
	if got := status(t, second); !got.Began || got.Done || got.RanInit {
		t.Fatalf("before it is complete: %+v", got)
	}

	// The second half uploads its configuration, from which later members would take a wrong list.
	firstHost.Write("/run/kubeadm-hook", `[ "$1" != init ] || exec sh -c '! grep initial-cluster "$0"' "$3"`)
	testenv.Must(t, first.FinishInit(t.Context(), true))
	testenv.Must(t, second.FinishInit(t.Context(), false))
	if got := status(t, second); !got.Joined() || got.RanInit || len(got.Kubelet.Changes(second.Kubelet(second.Node, false))) > 0 {
		t.Errorf("the second is %+v", got)
	}
	if got := status(t, first); !got.Joined() || !got.RanInit {
		t.Errorf("the first is %+v", got)
	}
}
