package stage_test

import (
	"io"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/node/stage"
	"github.com/strake-k8s/strake/internal/release/bundle"
	"github.com/strake-k8s/strake/internal/release/bundle/bundletest"
	"github.com/strake-k8s/strake/internal/testenv"
)

func archiveOf(t *testing.T, wanted []string, served ...string) host.Repository {
	t.Helper()
	c := &config.Cluster{Nodes: make([]config.Node, 1)}
	c.Kubernetes.Install = new(false)
	c.Bundle.Path = filepath.Join(t.TempDir(), "bundle.tar")
	c.Nodes[0].Services = map[string]v1.Service{"s": {Packages: wanted}}
	store := bundle.NewStore(t.TempDir(), c)
	store.AptSources = bundletest.AptSources(t, served...)
	if err := store.Export(t.Context(), c.Bundle.Path, []string{runtime.GOARCH}, []string{"debian-12"}, nil); err != nil {
		t.Fatal(err)
	}
	return stage.Repository(bundle.NewStore(t.TempDir(), c))
}

func TestArchiveInstallsPackagesWithRealApt(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	// An empty database is quick to read, and has no triggers.
	n.Sh("mount -t tmpfs dpkg /var/lib/dpkg; mkdir /var/lib/dpkg/{info,updates}; : >/var/lib/dpkg/status; mount -t tmpfs conf /etc/apt/apt.conf.d")
	n.Write("/etc/apt/apt.conf.d/release", `APT::Default-Release "stable";`)
	const ownFiles = "find /etc/apt /var/lib/apt/lists /var/cache/apt/*.bin -type f -printf '%p %s %T@\\n' 2>&1 || true"
	before := n.Sh(ownFiles)

	facts := &host.Facts{System: "debian", Release: "12", Arch: runtime.GOARCH}
	offer := func(repository host.Repository, name string) ([]string, error) {
		n.sent = nil
		return repository(t.Context(), nil, n, facts, []string{name})
	}
	install := func(repository host.Repository, name string, debs int, sent ...string) {
		t.Helper()
		options, err := offer(repository, name)
		if err != nil {
			t.Fatal(err)
		}
		aptGet := "apt-get -y " + remote.Quote(options...)
		n.Sh(aptGet + " --fix-broken install; " + aptGet + " install " + name + "; test -e /usr/share/" + name)
		if have := strings.Count(n.Sh("ls -A /opt/strake/packages"), ".deb"); have != debs || !slices.Equal(n.sent, sent) {
			t.Errorf("for %s: the node has %d files after %q, want %d after %q", name, have, n.sent, debs, sent)
		}
	}
	const index, packages = "send the index of packages", "send packages"
	first := archiveOf(t, []string{"app", "tool"}, "app\nDepends: base", "tool\nDepends: base", "base")

	n.tamper = func(step string, in io.Reader) io.Reader {
		if step == packages {
			return io.LimitReader(in, 100)
		}
		return in
	}
	_, err := offer(first, "app")
	testenv.WantError(t, err, packages, "wrong checksum")
	if left := n.Sh("ls -A /opt/strake/packages"); strings.Contains(left, "partial") || strings.Contains(left, ".deb") {
		t.Errorf("left behind: %s", left)
	}
	n.tamper = nil

	install(first, "app", 2, packages)
	install(first, "app", 2)
	install(first, "tool", 3, packages)
	// An install that was cut off leaves a package without what it depends on.
	n.Sh("dpkg --remove --force-depends base tool; rm /opt/strake/packages/*.deb")
	install(first, "tool", 2, packages)
	_, err = offer(first, "added")
	testenv.WantError(t, err, "Unable to locate package added", "bundle create")

	// The node has base, in a newer version than this archive.
	second := archiveOf(t, []string{"added", "rival"}, "added\nDepends: base", "base\nVersion: 0.9", "rival\nConflicts: app")
	install(second, "added", 1, index, packages)
	_, err = offer(second, "rival")
	testenv.WantError(t, err, "REMOVED", "cannot supply rival")

	facts.Release = "13"
	_, err = offer(second, "added")
	testenv.WantError(t, err, "not for debian-13")
	if after := n.Sh(ownFiles); after != before {
		t.Errorf("apt's own files were\n%s\nand are\n%s", before, after)
	}
}
