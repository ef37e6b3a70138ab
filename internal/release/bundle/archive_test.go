package bundle_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/release/bundle"
	"github.com/strake-k8s/strake/internal/release/bundle/bundletest"
	"github.com/strake-k8s/strake/internal/testenv"
)

func export(t *testing.T, c *config.Cluster, archs []string, packages ...string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "bundle.tar")
	// A file that names the archive can be used to make it.
	c.Bundle.Path = file
	store := bundle.NewStore(t.TempDir(), c)
	store.AptSources = bundletest.AptSources(t, packages...)
	if err := store.Export(t.Context(), file, archs, []string{"debian-12"}, nil); err != nil {
		t.Fatal(err)
	}
	return file
}

func reading(file, version string) *config.Cluster {
	c := cluster(v1.FromPackages, version)
	c.Bundle.Path = file
	return c
}

// rewrite returns an archive whose manifest went through edit, with a checksum to match.
func rewrite(t *testing.T, archive []byte, edit func(string) string, extra ...string) []byte {
	t.Helper()
	var result bytes.Buffer
	in, out := tar.NewReader(bytes.NewReader(archive)), tar.NewWriter(&result)
	add := func(name string, data []byte) {
		if err := out.WriteHeader(&tar.Header{Name: name, Size: int64(len(data))}); err != nil {
			t.Fatal(err)
		}
		bundletest.Must(out.Write(data))
	}
	var manifest []byte
	for header, err := in.Next(); err == nil; header, err = in.Next() {
		data := bundletest.Must(io.ReadAll(in))
		switch header.Name {
		case "strake-bundle.json":
			manifest = []byte(edit(string(data)))
			data = manifest
		case "strake-bundle.json.sha256":
			data = fmt.Appendf(nil, "%x  strake-bundle.json\n", sha256.Sum256(manifest))
		}
		add(header.Name, data)
	}
	for _, name := range extra {
		add(name, []byte("x"))
	}
	out.Close()
	return result.Bytes()
}

func TestArchive(t *testing.T) {
	t.Parallel()
	u := bundletest.NewUpstream(t, version)
	c := u.Cluster(version)
	file := export(t, c, []string{"arm64", "amd64", "amd64"}, host.RequiredPackages(c)...)
	whole := bundletest.Must(os.ReadFile(file))
	u.Requests.Store(0)

	t.Run("stands in for every server", func(t *testing.T) {
		got := bundletest.Must(bundle.Describe(reading(file, version)))
		if want := bundletest.Must(bundle.Describe(u.Cluster(version))); fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("got %v, want %v", got, want)
		}
		store := bundle.NewStore(t.TempDir(), reading(file, version))
		wantUpstream(t, store, "amd64")
		wantUpstream(t, store, "arm64")
		bundletest.Must(store.Ensure(t.Context(), "amd64", func(note string) { t.Errorf("a warm cache is %s", note) }))
		if err := store.Covers("debian-12", "arm64"); err != nil || u.Requests.Load() != 0 {
			t.Errorf("%d requests: %v", u.Requests.Load(), err)
		}
	})

	t.Run("is refused for what it lacks", func(t *testing.T) {
		_, err := bundle.Describe(reading(file, "1.33.4"))
		testenv.WantError(t, err, file, "holds Kubernetes 1.34.3", "asks for 1.33.4", "bundle create")
		_, err = bundle.Describe(reading(file+".gone", version))
		testenv.WantError(t, err, "bundle.path", "no such file")
		store := bundle.NewStore(t.TempDir(), reading(file, version))
		_, err = store.Ensure(t.Context(), "s390x", nil)
		testenv.WantError(t, err, "for amd64 and arm64, not for s390x")
		_, err = store.Packages(t.Context(), "ubuntu-24.04", "amd64", nil)
		testenv.WantError(t, err, "debian-12 on amd64", "not for ubuntu-24.04 on amd64")
		testenv.WantError(t, store.Covers("debian-13", "amd64"), "not for debian-13")
	})

	t.Run("is refused when damaged", func(t *testing.T) {
		replace := func(pattern, with string) []byte {
			return rewrite(t, whole, func(text string) string { return regexp.MustCompile(pattern).ReplaceAllString(text, with) })
		}
		// The cache is warm, which must not hide the damage.
		root := t.TempDir()
		cache, copied := filepath.Join(root, "a/b/cache"), filepath.Join(t.TempDir(), "copy.tar")
		ensure(t, bundle.NewStore(cache, reading(file, version)), "amd64")
		for _, c := range []struct {
			data []byte
			want string
		}{
			{nil, "is not a bundle archive"},
			{[]byte("apiVersion: strake/v1\n"), "is not a bundle archive"},
			{whole[:len(whole)/2], "is truncated"},
			{bytes.Replace(whole, []byte("echo kubelet"), []byte("echo altered"), 1), "a file in it has a wrong checksum"},
			{bytes.Replace(whole, []byte("kube-proxy:"), []byte("kube-prexy:"), 1), "manifest has a wrong checksum"},
			{replace(`"format": 3`, `"format": 4`), "has format 4, and this Strake reads formats up to 3: upgrade Strake"},
			{replace(`"runc": "[^"]*"`, `"runc": "../x"`), "is not a version of runc"},
			{replace(`[0-9a-f]{64}`, "../../../../escaped"), "is not a SHA-256 checksum"},
			{replace(`registry.k8s.io/pause:3.10.1`, "--all"), "is not an image reference"},
			{rewrite(t, whole, strings.Clone, "../../../../escaped"), "does not match the entry"},
		} {
			bundletest.WriteFile(t, copied, string(c.data))
			_, err := bundle.NewStore(cache, reading(copied, version)).Ensure(t.Context(), "amd64", nil)
			testenv.WantError(t, err, copied, c.want)
		}
		if outside, inside := files(t, root), files(t, cache); !slices.Equal(outside, inside) {
			t.Errorf("something left the cache: %q", outside)
		}
	})

	t.Run("shows any truncation to a plan", func(t *testing.T) {
		copied := filepath.Join(t.TempDir(), "copy.tar")
		bundletest.WriteFile(t, copied, string(whole))
		// The end is two empty blocks and some padding, which hold nothing. A prime step hits headers and contents.
		for length := len(bytes.TrimRight(whole, "\x00")) - 1; length > 512; length -= 4099 {
			if err := os.Truncate(copied, int64(length)); err != nil {
				t.Fatal(err)
			}
			_, err := bundle.Describe(reading(copied, version))
			testenv.WantError(t, err, "is truncated")
		}
	})
}

// Users have archives in this format, so never regenerate this file.
func TestAnArchiveOfFormat1Opens(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "bundle.tar")
	zipped := bundletest.Must(gzip.NewReader(bytes.NewReader(bundletest.Must(os.ReadFile("testdata/format1.tar.gz")))))
	bundletest.WriteFile(t, file, string(bundletest.Must(io.ReadAll(zipped))))
	store := bundle.NewStore(t.TempDir(), reading(file, version))
	wantUpstream(t, store, "amd64")
	if p := bundletest.Must(bundle.Describe(reading(file, version))); p.Runtime != (host.Runtime{}) || len(p.Binaries()) != 3 {
		t.Errorf("it has the runtime %v and the programs %q", p.Runtime, p.Binaries())
	}
	testenv.Must(t, store.Covers("debian-12", "amd64"))
	bundletest.Must(store.Packages(t.Context(), "debian-12", "amd64", nil))
}

func machinesOnly(packages ...[]string) *config.Cluster {
	c := &config.Cluster{}
	c.Kubernetes.Install = new(false)
	for _, set := range packages {
		var node config.Node
		node.Services = map[string]v1.Service{"s": {Packages: set}}
		c.Nodes = append(c.Nodes, node)
	}
	return c
}

func TestArchiveHoldsEachNodesClosure(t *testing.T) {
	t.Parallel()
	c := machinesOnly([]string{"app"}, []string{"rival"}, nil)
	c.Nodes[1].Disks = map[string]v1.Disk{"data": {Volume: v1.Volume{Filesystem: v1.XFS}}}
	file := export(t, c, []string{"amd64"},
		"app\nDepends: lib\nRecommends: extra", "lib\nPre-Depends: deep", "deep", "extra", "rival\nConflicts: app", "xfsprogs")

	store := bundle.NewStore(t.TempDir(), c)
	r := bundletest.Must(store.Packages(t.Context(), "debian-12", "amd64", nil))
	got := regexp.MustCompile(`(?m)^Package: .*`).FindAllString(content(t, store, r.Index), -1)
	if want := "app deep lib rival xfsprogs"; strings.ReplaceAll(strings.Join(got, " "), "Package: ", "") != want || len(r.Debs) != 5 {
		t.Errorf("got %q and %d files, want %s", got, len(r.Debs), want)
	}
	if p, err := bundle.Describe(c); err != nil || len(p.Images) > 0 {
		t.Errorf("with no Kubernetes: %v, %v", p, err)
	}
	_, err := bundle.Describe(reading(file, version))
	testenv.WantError(t, err, "holds no Kubernetes")
}

func TestFailedExportKeepsTheOldArchive(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	file := filepath.Join(dir, "bundle.tar")
	bundletest.WriteFile(t, file, "old")
	store := bundle.NewStore(t.TempDir(), machinesOnly([]string{"misspelt"}))
	try := func(file, arch string, systems ...string) error {
		return store.Export(t.Context(), file, []string{arch}, systems, nil)
	}
	testenv.WantError(t, try(file, "amd64", "fedora-42"), `"fedora-42"`, "ubuntu-24.04")
	store.AptSources = bundletest.AptSources(t, "app")
	testenv.WantError(t, try(file, "x86", "debian-12"), `"x86"`)
	testenv.WantError(t, try(file, "amd64"), "one system")
	testenv.WantError(t, try(dir, "amd64", "debian-12"), "not a regular file")
	testenv.WantError(t, try(dir+"/no/b.tar", "amd64", "debian-12"), "no such file")
	testenv.WantError(t, try(file, "amd64", "debian-12"), "debian-12", "Unable to locate package misspelt")
	if left := files(t, dir); len(left) != 1 || string(bundletest.Must(os.ReadFile(file))) != "old" {
		t.Errorf("left %q", left)
	}
}
