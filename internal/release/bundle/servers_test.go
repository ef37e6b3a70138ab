package bundle_test

import (
	"strings"
	"testing"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/release/bundle"
	"github.com/strake-k8s/strake/internal/release/bundle/bundletest"
	"github.com/strake-k8s/strake/internal/testenv"
)

func TestMirrorVariableServesAWholeBundle(t *testing.T) {
	u := bundletest.NewUpstream(t, version)
	u.Login = "reader:s3/cr3t"
	t.Setenv(bundle.MirrorVariable, strings.Replace(u.Mirrors.Binaries, "://", "://reader:s3%2Fcr3t@", 1)+"/")
	store := bundle.NewStore(t.TempDir(), cluster(v1.FromUpstream, version))
	wantUpstream(t, store, "arm64")
	if got := ensure(t, store, "arm64").Runtime; len(got) != 3 {
		t.Errorf("the runtime is %v", got)
	}
}

func TestEachServerComesFromTheFileThenTheEnvironmentThenUpstream(t *testing.T) {
	for _, c := range []struct {
		variable              string
		mirrors               v1.Mirrors
		binaries, runc, pause string
		plain                 bool
	}{
		{"", v1.Mirrors{}, "https://dl.k8s.io", "https://github.com", "registry.k8s.io", false},
		{"http://m.invalid:5000", v1.Mirrors{}, "http://m.invalid:5000", "http://m.invalid:5000", "m.invalid:5000", true},
		{"https://m.invalid/a/", v1.Mirrors{Runtime: "http://r.invalid"}, "https://m.invalid/a", "http://r.invalid", "m.invalid/a", false},
		{"http://m.invalid", v1.Mirrors{Binaries: "https://b.invalid", Images: "i.invalid"}, "https://b.invalid", "http://m.invalid", "i.invalid", false},
	} {
		t.Setenv(bundle.MirrorVariable, c.variable)
		file := cluster(v1.FromUpstream, version)
		file.Bundle.Mirrors = c.mirrors
		s := bundletest.Must(bundle.NewStore("", file).Servers())
		if s.Binary("kubelet", bundle.Profile{Version: version}, "amd64").URL != c.binaries+"/release/v1.34.3/bin/linux/amd64/kubelet" ||
			s.Component(host.Component{Name: host.Runc, Version: "1.4.5"}, "amd64").URL != c.runc+"/opencontainers/runc/releases/download/v1.4.5/runc.amd64" ||
			s.Images.Ref("registry.k8s.io/pause:3") != c.pause+"/pause:3" || s.Images.PlainHTTP != c.plain {
			t.Errorf("%+v gives %+v", c, s)
		}
	}
}

func TestBadMirrorVariableStopsThePlanAndShowsNoPassword(t *testing.T) {
	for _, value := range []string{
		"m.invalid:5000", "ftp://u:s3cr3t@m.invalid", "http://u:s3cr3t/x@m.invalid", "http://u:1/s3cr3t@m.invalid", "http://u:s3cr3t@",
		"http://m.invalid?s3cr3t", "http://u:s3cr3t@word", "http://u:s3cr3t@m.invalid/Upper", " ",
	} {
		t.Setenv(bundle.MirrorVariable, value)
		_, err := bundle.Describe(cluster(v1.FromUpstream, version))
		if testenv.WantError(t, err, bundle.MirrorVariable); strings.Contains(err.Error(), "s3cr3t") {
			t.Errorf("the password is in %v", err)
		}
		bundletest.Must(bundle.Describe(cluster(v1.FromPackages, version)))
	}
}

func TestMirrorVariableWithNoSchemeSaysSo(t *testing.T) {
	t.Setenv(bundle.MirrorVariable, "m.invalid:5000")
	_, err := bundle.Describe(cluster(v1.FromUpstream, version))
	testenv.WantError(t, err, "has no scheme")
}

func TestOneMirrorsBundleDoesNotPassForAnothers(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	ensure(t, bundle.NewStore(dir, bundletest.NewUpstream(t, version).Cluster(version)), "amd64")
	_, err := bundle.NewStore(dir, bundletest.NewUpstream(t).Cluster(version)).Ensure(t.Context(), "amd64", nil)
	testenv.WantError(t, err, "pull ")
}
