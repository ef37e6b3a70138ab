package stage_test

import (
	"bytes"
	"io"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/node/stage"
	"github.com/strake-k8s/strake/internal/release/bundle/bundletest"
	"github.com/strake-k8s/strake/internal/testenv"
)

const (
	allBinaries = "send kubeadm, kubelet, kubectl, crictl"
	someImages  = "send images to containerd"
)

func TestOnlyWhatANodeLacksIsSent(t *testing.T) {
	t.Parallel()
	n, u := newNode(t), bundletest.NewUpstream(t, version)
	spec := specOf(u.Cluster(version), t.TempDir())
	spec.Node.Role = v1.RoleWorker
	for _, item := range []engine.Diff{stage.Item(spec, nil).Diff, n.plan(spec).Diff} {
		if item.Action != engine.Create || item.Fields[0].To != version || n.Exists("/opt/strake") || u.Requests.Load() > 0 {
			t.Fatalf("on a bare host: %+v, after %d requests", item, u.Requests.Load())
		}
	}
	// The root is this computer's, which may have containerd.
	n.Sh("rm -f /usr/bin/ctr /usr/local/bin/ctr")
	testenv.WantError(t, n.apply(spec), "look for the bundle", `"ctr": executable file not found`)

	n.withContainerd().converge(spec, engine.Create, version, allBinaries, someImages)
	n.wantImages("images", spec.Profile.Refs(false)...)
	n.wantImages("pinned", spec.Profile.Refs(false)...)

	if item := stage.Item(spec, bundletest.Must(host.Observe(t.Context(), n.Host, stage.Section()))); item.Action != engine.None {
		t.Errorf("among the host's other facts: %+v", item.Diff)
	}

	// A changed stamp is drift, but an intact file is not sent again.
	n.Sh("cd " + stage.Dir(version) + "; chmod -x kubeadm; printf '#' | dd of=kubelet bs=1 seek=10 conv=notrunc status=none")
	n.converge(spec, engine.Update, "kubeadm, kubelet", "send kubelet")

	n.Sh("touch /run/ctr2; rm -r /var/lib/containerd/blobs/* /var/lib/containerd/images/*")
	n.converge(spec, engine.Update, "containerd lacks kube-proxy:v1.34.3", someImages)

	spec.Node.Role = v1.RoleControlPlane
	n.tamper = func(_ string, in io.Reader) io.Reader {
		data := bundletest.Must(io.ReadAll(in))
		if bytes.Contains(data, []byte("kube-proxy")) || bytes.Count(data, []byte("base for")) != 1000 {
			t.Error("an image or a layer was sent twice")
		}
		return bytes.NewReader(data)
	}
	n.converge(spec, engine.Update, "etcd:3.6.16-0", someImages)
	n.wantImages("pinned", spec.Profile.Refs(true)...)

	// With containerd back, nothing is missing, so even an empty cache stays empty.
	n.Sh("mv /run/containerd /run/stopped")
	if item := n.plan(spec); item.Action != engine.Update || !strings.Contains(item.Reason, "containerd does not answer") {
		t.Errorf("with containerd stopped: %+v", item.Diff)
	}
	n.Sh("mv /run/stopped /run/containerd")
	u.Requests.Store(0)
	n.converge(specOf(u.Cluster(version), t.TempDir()), engine.None, "")
	if u.Requests.Load() > 0 {
		t.Error("a bundle was downloaded for a node that has it")
	}

	spec.Profile.From = v1.FromPackages
	if item := n.plan(spec); !strings.Contains(item.Reason, "the packages bundle's kubeadm, kubelet, kubectl") {
		t.Errorf("with another source: %+v", item.Diff)
	}
}

func TestUpgradesKeepThePreviousVersionAndTheOneInUse(t *testing.T) {
	t.Parallel()
	versions := []string{"1.32.3", "1.33.9", "1.33.10", "1.34.3"}
	n, u, cache := newNode(t).withContainerd(), bundletest.NewUpstream(t, versions...), t.TempDir()
	var kept []string
	action := engine.Create
	for _, v := range versions {
		spec := specOf(u.Cluster(v), cache)
		spec.Node.Role = v1.RoleWorker
		n.converge(spec, action, v, allBinaries, someImages)
		n.Sh("ln -sf " + stage.Dir("1.32.3") + "/kubelet /usr/local/bin/kubelet")
		action = engine.Update
		if v != "1.33.9" {
			kept = append(kept, spec.Profile.Refs(false)...)
		}
	}
	if got := strings.Fields(n.Sh("ls " + stage.Dir(""))); !slices.Equal(got, []string{"1.32.3", "1.33.10", "1.34.3"}) {
		t.Errorf("kept %q", got)
	}
	n.wantImages("pinned", kept...)
}

func TestFailedPushLeavesNoHalfAndTheNextFinishes(t *testing.T) {
	t.Parallel()
	u := bundletest.NewUpstream(t, version)
	edit := func(step string, change func([]byte) []byte) func(*node) {
		return func(n *node) {
			n.tamper = func(current string, in io.Reader) io.Reader {
				if current != step {
					return in
				}
				return bytes.NewReader(change(bundletest.Must(io.ReadAll(in))))
			}
		}
	}
	cut := func(data []byte) []byte { return data[:len(data)/2] }
	alter := func(text string) func([]byte) []byte {
		return func(data []byte) []byte { return bytes.Replace(data, []byte(text), []byte(strings.ToUpper(text)), 1) }
	}
	small := func(dir, size string) func(*node) {
		return func(n *node) { n.Sh("mkdir -p " + dir + "; mount -t tmpfs -o size=" + size + " small " + dir) }
	}
	const all = "crictl kubeadm kubectl kubelet"
	for name, c := range map[string]struct {
		harm       func(*node)
		want       []string
		files      string
		images     int
		thenIsSent []string
	}{
		"cut binary":     {edit(allBinaries, cut), []string{allBinaries, "kubelet has a wrong checksum"}, "kubeadm", 0, []string{"send kubelet, kubectl, crictl", someImages}},
		"altered binary": {edit(allBinaries, alter("echo kubectl")), []string{allBinaries, "kubectl has a wrong checksum"}, "kubeadm kubelet", 0, []string{"send kubectl, crictl", someImages}},
		"full /opt":      {small("/opt/strake", "300k"), []string{allBinaries, "no space left on device", "kubelet"}, "kubeadm", 0, []string{"send kubelet, kubectl, crictl", someImages}},
		"cut images":     {edit(someImages, cut), []string{someImages, "does not have all of"}, all, 0, []string{someImages}},
		"altered image":  {edit(someImages, alter("etcd:3.6.16-0 for")), []string{someImages, "all of registry.k8s.io/etcd:3.6.16-0"}, all, 11, []string{someImages}},
		"full /var":      {small("/var/lib/containerd", "100k"), []string{someImages, "No space left on device"}, all, 0, []string{someImages}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n, spec := newNode(t).withContainerd(), specOf(u.Cluster(version), t.TempDir())
			c.harm(n)
			testenv.WantError(t, n.apply(spec), c.want...)
			n.wantFiles(c.files)
			if images := strings.Fields(n.Sh("ctr -n k8s.io images ls -q")); len(images) != c.images {
				t.Errorf("containerd has %q", images)
			}
			n.tamper = nil
			n.Sh("for d in /opt/strake /var/lib/containerd; do if mountpoint -q $d; then mount -o remount,size=9m $d; fi; done")
			n.converge(spec, engine.Create, version, c.thenIsSent...)
			n.wantImages("pinned", spec.Profile.Refs(true)...)
		})
	}
}

func TestDamagedCacheFailsOneApplyOnly(t *testing.T) {
	t.Parallel()
	n, cache := newNode(t).withContainerd(), t.TempDir()
	spec := specOf(bundletest.NewUpstream(t, version).Cluster(version), cache)
	kubeadm := bundletest.Must(spec.Store.Ensure(t.Context(), runtime.GOARCH, nil)).Binaries["kubeadm"]
	bundletest.WriteFile(t, filepath.Join(cache, "bundles/blobs", kubeadm.SHA256), strings.Repeat("x", int(kubeadm.Size)))
	testenv.WantError(t, n.apply(spec), allBinaries, "kubeadm has a wrong checksum", "leaves the cache")
	n.wantFiles("")
	n.converge(spec, engine.Create, version, allBinaries, someImages)
}
