package stage_test

import (
	"net/url"
	"strings"
	"testing"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/node/stage"
	"github.com/strake-k8s/strake/internal/release/bundle"
	"github.com/strake-k8s/strake/internal/release/bundle/bundletest"
	"github.com/strake-k8s/strake/internal/testenv"
)

// convergeRuntime checks the plan for the runtime's programs, applies it, and checks what was sent and what is there.
func (n *node) convergeRuntime(spec stage.Spec, reason, sent string) {
	n.t.Helper()
	item := stage.RuntimeItem(spec, n.facts())
	if item.Action == engine.None || !strings.Contains(item.Reason, reason) {
		n.t.Fatalf("the plan is %+v, want %s", item.Diff, reason)
	}
	n.sent = nil
	testenv.Must(n.t, item.Change.Apply(n.t.Context(), nil, n))
	if got := strings.Join(n.sent, "; "); got != sent {
		n.t.Errorf("sent %q, want %q", got, sent)
	}
	if item := stage.RuntimeItem(spec, n.facts()); item.Action != engine.None {
		n.t.Fatalf("the second plan is %+v", item.Diff)
	}
	var got []string
	for _, c := range spec.Profile.Runtime.Components() {
		got = append(got, strings.Fields(n.Sh("for f in "+host.RuntimesDir+"/"+c.Folder()+"/*; do $f | grep -F "+c.Version+" | cut -d' ' -f1; done"))...)
	}
	if want := "containerd containerd-shim-runc-v2 ctr runc bridge loopback"; strings.Join(got, " ") != want {
		n.t.Errorf("the node has %q, want %s", got, want)
	}
}

func TestRuntimeIsPushedRepairedAndPruned(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	spec := specOf(bundletest.NewUpstream(t, version).Cluster(version), t.TempDir())
	r := spec.Profile.Runtime
	containerd, runc, plugins := r.Components()[0], r.Components()[1], r.Components()[2]
	n.Sh("mkdir -p " + host.RuntimesDir + "/runc-{1.0.1,1.0.2,1.0.9,1.0.10}")
	n.Write(host.RuntimeMark, "2.0.0 1.0.2 1.0.0\n")
	n.convergeRuntime(spec, "the node lacks "+containerd.String(), "send "+containerd.String()+", "+runc.String()+", "+plugins.String())
	if got, want := n.Sh("cd "+host.RuntimesDir+"; echo runc-*"), "runc-1.0.10 runc-1.0.2 "+runc.Folder()+"\n"; got != want {
		t.Errorf("after pruning: %s", got)
	}

	n.Write(host.RuntimeMark, r.Containerd+" "+r.Runc+" "+r.CNIPlugins+"\n")
	n.Sh("chmod 600 " + host.RuntimesDir + "/" + runc.Folder() + "/runc")
	n.convergeRuntime(spec, "the files of "+runc.String()+" were changed", "")
	n.Sh("rm " + host.RuntimesDir + "/" + plugins.Folder() + "/loopback; echo >>" + host.RuntimesDir + "/" + containerd.Folder() + "/ctr")
	n.Stub("systemctl", "")
	n.convergeRuntime(spec, "were changed", "send "+containerd.String()+", "+plugins.String())
	if !strings.Contains(n.Calls(), "systemctl try-restart -- containerd") {
		t.Error("the repaired containerd was not restarted")
	}
}

func TestNodeDownloadsEverythingFromTheMirrorVariable(t *testing.T) {
	n, u := newNode(t).withContainerd(), bundletest.NewUpstream(t)
	u.Login = `reader:s3cr3t"`
	address := n.serve(u)
	t.Setenv(bundle.MirrorVariable, "http://"+url.UserPassword("reader", `s3cr3t"`).String()+"@"+address+"/k8s")
	c := u.Cluster(version)
	c.Bundle = v1.Bundle{From: v1.FromUpstream, Transfer: v1.TransferDownload}
	spec := specOf(c, t.TempDir())

	for _, arch := range []string{"amd64", "arm64"} {
		u.Break("runc."+arch, bundletest.Altered)
	}
	testenv.WantError(t, stage.RuntimeItem(spec, nil).Change.Apply(t.Context(), nil, n), "runc-"+spec.Profile.Runtime.Runc+" has a wrong checksum")
	for _, arch := range []string{"amd64", "arm64"} {
		u.Break("runc."+arch, bundletest.NoFault)
	}
	n.convergeRuntime(spec, "the node lacks runc", "")
	n.converge(spec, engine.Create, version)
	if calls := n.Calls(); !strings.Contains(calls, "--plain-http "+address+"/k8s/pause:") || strings.Contains(calls, "s3cr3t") {
		t.Errorf("the calls are:\n%s", calls)
	}
	if got := n.Read("/run/pull-hosts") + n.Sh("find /run -name 'strake-hosts.*'"); !strings.HasSuffix(got, `"Basic cmVhZGVyOnMzY3IzdCI="`+"\n") {
		t.Errorf("ctr's login, and what is left of it: %s", got)
	}
}

func TestSurveyTellsTheRuntime(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.Sh("rm -f " + host.RuntimeMark)
	n.Write("/var/lib/dpkg/status", "Package: a\nVersion: 9.9\n\nPackage: containerd\nVersion: 1.6.20~ds1-1+deb12u2\n\nPackage: z\nVersion: 8.8\n\n"+
		"Package: containerd.io\nStatus: deinstall ok config-files\nVersion: 2.4.3-1\n\n")
	if got := stage.InstalledRuntime(n.facts()); got != (stage.Installed{Packaged: "1.6.20"}) {
		t.Errorf("got %+v", got)
	}
	n.Write(host.RuntimeMark, "2.3.7 1.4.5 1.9.1 switching\n")
	want := stage.Installed{Runtime: host.Runtime{Containerd: "2.3.7", Runc: "1.4.5", CNIPlugins: "1.9.1"}, Switching: true}
	if got := stage.InstalledRuntime(n.facts()); got != want {
		t.Errorf("got %+v", got)
	}
}

// Earlier releases wrote these records with stat and sha256sum, and running clusters have them.
func TestRecordsOfEarlierReleasesShowNoDrift(t *testing.T) {
	t.Parallel()
	n := newNode(t).withContainerd()
	spec := specOf(bundletest.NewUpstream(t, version).Cluster(version), t.TempDir())
	testenv.Must(t, n.apply(spec))
	testenv.Must(t, stage.RuntimeItem(spec, nil).Change.Apply(t.Context(), nil, n))
	n.Sh(`cd ` + stage.Dir(version) + `; for f in *; do
  [ "$(cat .$f)" = "upstream $(sha256sum <$f | cut -d' ' -f1) $(stat -c %s,%.9Y,%a $f)" ]
done
for dir in ` + host.RuntimesDir + `/*; do
  stat -c '%n %s,%.9Y,%a' -- $dir/* | cmp - $dir/.stamps
  (cd $dir && sha256sum -- * | cmp - .sums)
done`)
}
