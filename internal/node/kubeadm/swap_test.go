package kubeadm_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/testenv"
)

const (
	etcdManifest = "/etc/kubernetes/manifests/etcd.yaml"
	// imageStore has the images in /run/images, pulls those in /run/registry, and has an etcd container for each in /run/used.
	imageStore = `[ ! -e /run/no-containerd ] || exit 1
touch /run/{images,registry,used}
case "$3 $4" in
"images ls") cat /run/images ;;
"images pull") grep -xF "${!#}" /run/registry >>/run/images ;;
"containers ls") [ "$5" = -q ] || { echo CONTAINER IMAGE RUNTIME; sed 's/.*/id & runc/' /run/used; } ;;
esac`
)

func TestNoPodStopsUntilEveryNewImageIsOnTheNode(t *testing.T) {
	const image = "docker.io/mine/etcd:3.7.9-0"
	m, h := machine(t, "")
	testenv.Must(t, m.Init(t.Context()))
	before := status(t, m)
	h.Stub("ctr", imageStore)
	h.Write("/run/images", "registry.k8s.io/kube-scheduler:v1.34.3\n")
	m.Settings = settings(t, `kubeadm: {cluster: {etcd: {local: {imageRepository: mine, imageTag: 3.7.9-0}}, scheduler: {extraArgs: [{name: v, value: "4"}]}}}`)
	_, err := m.UpdateAllButEtcd(t.Context(), before)
	testenv.WantError(t, err, image, "cannot be pulled")
	if swapped, err := m.SwappedPods(t.Context()); err != nil || len(swapped) > 0 || strings.Contains(h.Calls(), "tasks kill") {
		t.Fatalf("swapped %v: %v", swapped, err)
	}

	h.Write("/run/registry", image+"\n")
	swapped, err := m.UpdateAllButEtcd(t.Context(), before)
	if testenv.Must(t, err); len(swapped) != 1 || swapped["kube-scheduler"].IsZero() || !strings.Contains(h.Calls(), "--hosts-dir /etc/containerd/certs.d "+image) {
		t.Fatalf("swapped %v, or did not pull through the mirrors", swapped)
	}
	swapped, err = m.UpdateControlPlane(t.Context(), before)
	if testenv.Must(t, err); len(swapped) != 2 || strings.Contains(h.Calls(), "images pull") {
		t.Errorf("swapped %v, or pulled an image that is there", swapped)
	}
}

func TestOnlyAnEtcdThatProvablyNeverRanIsPutBack(t *testing.T) {
	const newer = "registry.k8s.io/etcd:3.7.9-0"
	m, h := machine(t, "")
	testenv.Must(t, m.Init(t.Context()))
	tag, manifest := status(t, m).EtcdTag(), h.Read(etcdManifest)
	h.Stub("ctr", imageStore)
	older := "echo registry.k8s.io/etcd:" + tag + " >/run/used; "
	for script, want := range map[string]bool{
		"": true,
		older + "echo " + newer + " >/run/images": true,
		older + "echo " + newer + " >>/run/used":  false,
		"echo " + newer + " >/run/images":         false,
		"touch /run/no-containerd":                false,
	} {
		h.Write(etcdManifest, strings.Replace(manifest, "etcd:"+tag, "etcd:3.7.9-0", 1))
		h.Sh("rm -f /run/{images,used,no-containerd}; " + script)
		got := status(t, m)
		if (got.EtcdTag() == tag) != want || slices.Contains(got.Repairable(), etcdManifest) != want {
			t.Errorf("%q: etcd is taken for %s, and %q are put back", script, got.EtcdTag(), got.Repairable())
		}
		if got.APIServerVersion = "1.35.4"; slices.Contains(got.Repairable(), etcdManifest) != want {
			t.Errorf("%q: in an upgrade, %q are put back", script, got.Repairable())
		}
		back, err := m.RollBackEtcdIfNeverRan(t.Context())
		if testenv.Must(t, err); back != want || (h.Read(etcdManifest) == manifest) != want || !status(t, m).KubeletActive {
			t.Errorf("%q: it went back: %t, or the kubelet is stopped", script, back)
		}
	}
}

func TestResetRemovesTheClustersRulesAndKeepsTheUsers(t *testing.T) {
	m, h := machine(t, "")
	h.Sh(`iptables -N cali-INPUT; iptables -A cali-INPUT -p udp --dport 4789 -j DROP; iptables -A INPUT -j cali-INPUT
iptables -A FORWARD -m comment --comment cali:S93hcgKJrXEqnTfs -j ACCEPT
iptables -A INPUT -m comment --comment cali-office -j ACCEPT
nft add table ip kube-proxy; nft add table ip6 kube-proxy; nft add table ip office`)
	testenv.Must(t, m.Reset(t.Context()))
	if rules := h.Sh("iptables -S"); strings.Count(rules, "cali") != 1 || !strings.Contains(rules, "cali-office") {
		t.Errorf("left:\n%s", rules)
	}
	if tables := h.Sh("nft list tables"); strings.Contains(tables, "kube-proxy") || !strings.Contains(tables, "office") {
		t.Errorf("left:\n%s", tables)
	}
}
