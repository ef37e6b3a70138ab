package bundle_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/kube/etcd"
	"github.com/strake-k8s/strake/internal/release/bundle"
	"github.com/strake-k8s/strake/internal/release/bundle/bundletest"
	"github.com/strake-k8s/strake/internal/testenv"
)

func cluster(from v1.Source, version string) *config.Cluster {
	c := &config.Cluster{}
	c.Kubernetes.Version, c.Bundle.From = version, from
	return c
}

func TestWorkersNeedNoControlPlaneImages(t *testing.T) {
	got := bundletest.Must(bundle.Describe(cluster(v1.FromPackages, "1.33.4"))).Refs(false)
	want := []string{"strake.invalid/kube-proxy:v1.33.4", "strake.invalid/coredns:v1.8.4", "strake.invalid/pause:3.10", "strake.invalid/busybox:1"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestDescribeRefusesWhatItHasNoTableFor(t *testing.T) {
	for _, version := range []string{"1.31.9", "1.99.0", "1.34", "1.34.3/../x", ""} {
		_, err := bundle.Describe(cluster(v1.FromUpstream, version))
		testenv.WantError(t, err, fmt.Sprintf("%q", version))
	}
	_, err := bundle.Describe(cluster(v1.FromPackages, "1.36.3"))
	testenv.WantError(t, err, "packages", "1.36", "upstream")
	_, err = bundle.Describe(cluster("conda", "1.34.3"))
	testenv.WantError(t, err, `"conda"`, "upstream or packages")
}

func TestTheEnvironmentDoesNotChooseTheSource(t *testing.T) {
	t.Setenv("STRAKE_BUNDLE_FROM", "packages")
	if got := bundletest.Must(bundle.Describe(cluster("", "1.34.3"))).From; got != v1.FromUpstream {
		t.Errorf("the source is %s", got)
	}
}

func TestEachPinnedEtcdCanBeUpgradedToTheNext(t *testing.T) {
	for _, from := range []v1.Source{v1.FromUpstream, v1.FromPackages} {
		tag := func(minor int) string {
			return bundletest.Must(bundle.Describe(cluster(from, fmt.Sprintf("1.%d.0", minor)))).EtcdTag
		}
		for minor := 32; config.Installs(fmt.Sprintf("1.%d.0", minor+1)); minor++ {
			if from == v1.FromPackages && config.CheckPackages(fmt.Sprintf("1.%d.0", minor+1)) != nil {
				break
			}
			if err := etcd.CheckStep(tag(minor), tag(minor+1)); err != nil {
				t.Errorf("%s, from 1.%d: %v", from, minor, err)
			}
		}
	}
}

func TestCacheDirFollowsTheEnvironment(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("XDG_CACHE_HOME", "")
	t.Setenv("STRAKE_CACHE_DIR", "")
	if got := bundletest.Must(bundle.CacheDir()); !strings.HasPrefix(got, home) || filepath.Base(got) != "strake" {
		t.Errorf("by default: %s", got)
	}
	t.Setenv("STRAKE_CACHE_DIR", "here")
	if got, want := bundletest.Must(bundle.CacheDir()), bundletest.Must(filepath.Abs("here")); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
