package bundle_test

import (
	"os"
	"path/filepath"
	"testing"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/release/bundle"
	"github.com/strake-k8s/strake/internal/release/bundle/bundletest"
	"github.com/strake-k8s/strake/internal/testenv"
)

func TestPackagesSaysWhyItCannotAssemble(t *testing.T) {
	others := []string{"iptables", "nftables", "conntrack", "ipset", "busybox-static"}
	current := bundletest.AptSources(t, append(others, "etcd-server\nVersion: 3.5.16-4")...)
	newer := bundletest.AptSources(t, append(others, "etcd-server\nVersion: 3.5.160-1")...)
	bin := t.TempDir()
	for _, name := range []string{"apt-get", "dpkg", "dpkg-deb", "tar"} {
		if err := os.Symlink(testenv.Program(t, name), filepath.Join(bin, name)); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", bin)
	store := bundle.NewStore(t.TempDir(), cluster(v1.FromPackages, version))
	store.AptSources = current

	_, err := store.Ensure(t.Context(), "amd64", nil)
	testenv.WantError(t, err, "micromamba is not on PATH", "bundle.from to upstream")

	bundletest.WriteFile(t, filepath.Join(bin, "micromamba"), "#!/bin/sh\necho \"no $* at https://me:s3cr3t@conda.invalid\" >&2; exit 1\n")
	_, err = store.Ensure(t.Context(), "arm64", nil)
	testenv.WantError(t, err, "--platform linux-aarch64", "--override-channels --channel conda-forge",
		"kubernetes-server==1.34.3", "me:[redacted]@", "only some releases")

	bundletest.WriteFile(t, filepath.Join(bin, "micromamba"), "#!/bin/sh\n")
	store.AptSources = newer
	_, err = store.Ensure(t.Context(), "amd64", nil)
	testenv.WantError(t, err, "is now 3.5.160-1", "would tag it 3.5.16")
}
