package bundle_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/gofrs/flock"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/release/bundle"
	"github.com/strake-k8s/strake/internal/release/bundle/bundletest"
	"github.com/strake-k8s/strake/internal/testenv"
)

const version = "1.34.3"

func ensure(t *testing.T, store *bundle.Store, arch string) *bundle.Bundle {
	t.Helper()
	b, err := store.Ensure(t.Context(), arch, nil)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func content(t *testing.T, store *bundle.Store, blob bundle.Blob) string {
	t.Helper()
	var out bytes.Buffer
	if err := store.Copy(&out, blob); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

// wantUpstream checks that a store yields just what the mirror has.
func wantUpstream(t *testing.T, store *bundle.Store, arch string) {
	t.Helper()
	b := ensure(t, store, arch)
	for _, name := range b.Profile.Binaries() {
		want := bundletest.Binary(name, version, arch)
		if name == bundle.Crictl {
			want = string(bundletest.Release(host.Component{Name: name, Version: b.Profile.Crictl}, arch))
		}
		if content(t, store, b.Binaries[name]) != want {
			t.Errorf("%s for %s is not the mirror's", name, arch)
		}
	}
	for _, component := range b.Profile.Runtime.Components() {
		if content(t, store, b.Runtime[component.Name]) != string(bundletest.Release(component, arch)) {
			t.Errorf("%s for %s is not the mirror's", component, arch)
		}
	}
	refs := b.Profile.Refs(true)
	for _, ref := range refs {
		want, got := bundletest.Image(ref, arch), b.Images[ref]
		if content(t, store, got.Manifest) != string(bundletest.Must(want.RawManifest())) || len(got.Layers) != 2 {
			t.Errorf("%s for %s is not the mirror's", ref, arch)
		}
	}
	// A bundle of format 1 has none of the built-in add-ons' four.
	want := map[bool]int{true: 12, false: 8}[b.Profile.Runtime.Bundled()]
	if err := store.Verify(b.ImageBlobs(refs)); err != nil || len(refs) != want {
		t.Errorf("%d images: %v", len(refs), err)
	}
}

// files lists all but folders and locks.
func files(t *testing.T, dir string) []string {
	t.Helper()
	var found []string
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && filepath.Ext(path) != ".lock" {
			found = append(found, path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func TestUpstreamIsDownloadedOnceForEachArchitecture(t *testing.T) {
	t.Parallel()
	u, dir := bundletest.NewUpstream(t, version), t.TempDir()
	for _, arch := range []string{"amd64", "arm64"} {
		wantUpstream(t, bundle.NewStore(dir, u.Cluster(version)), arch)
		u.Requests.Store(0)
		wantUpstream(t, bundle.NewStore(dir, u.Cluster(version)), arch)
		if n := u.Requests.Load(); n != 0 {
			t.Errorf("a warm cache made %d requests", n)
		}
	}
	_, err := bundle.NewStore(dir, u.Cluster(version)).Ensure(t.Context(), "riscv64", nil)
	testenv.WantError(t, err, "riscv64", "amd64 or arm64")
}

func TestCallersAndStoresShareOneDownload(t *testing.T) {
	t.Parallel()
	u, dir := bundletest.NewUpstream(t, version), t.TempDir()
	var downloads atomic.Int64
	var callers sync.WaitGroup
	for range 3 {
		store := bundle.NewStore(dir, u.Cluster(version))
		for range 4 {
			callers.Go(func() {
				_, err := store.Ensure(t.Context(), "amd64", func(note string) {
					if note == "downloading kubeadm" {
						downloads.Add(1)
					}
				})
				if err != nil {
					t.Error(err)
				}
			})
		}
	}
	callers.Wait()
	if n := downloads.Load(); n != 1 {
		t.Errorf("%d downloads", n)
	}
}

func TestEnsureWaitsForAnotherRunAndClearsWhatItLeft(t *testing.T) {
	t.Parallel()
	u, dir := bundletest.NewUpstream(t, version), t.TempDir()
	ensure(t, bundle.NewStore(dir, u.Cluster(version)), "amd64")
	entry := files(t, filepath.Join(dir, "bundles/manifests"))[0]
	testenv.Must(t, os.Remove(entry))
	u.Requests.Store(0)
	work := filepath.Join(dir, "bundles/work", strings.TrimSuffix(filepath.Base(entry), ".v1.json"))
	bundletest.WriteFile(t, filepath.Join(work, "half"), "x")
	other := flock.New(work + ".lock")
	if err := other.Lock(); err != nil {
		t.Fatal(err)
	}
	store := bundle.NewStore(dir, u.Cluster(version))
	ctx, cancel := context.WithCancel(t.Context())
	if _, err := store.Ensure(ctx, "amd64", func(string) { cancel() }); !errors.Is(err, context.Canceled) || u.Requests.Load() != 0 {
		t.Fatalf("with the lock held: %v, after %d requests", err, u.Requests.Load())
	}
	other.Close()
	wantUpstream(t, store, "amd64")
	if left := files(t, filepath.Dir(work)); len(left) > 0 {
		t.Errorf("left behind: %q", left)
	}
}

func TestFailedDownloadIsNamedAndTheNextFinishes(t *testing.T) {
	t.Parallel()
	const pause = "registry.k8s.io/pause:3.10.1"
	layer := bundletest.Must(bundletest.Image(pause, "amd64").Manifest()).Layers[1].Digest.String()
	u := bundletest.NewUpstream(t, version)
	for _, c := range []struct {
		file  string
		fault bundletest.Fault
		want  []string
	}{
		{"kubelet", bundletest.Altered, []string{"/amd64/kubelet", "wrong checksum", "corrected on that server"}},
		{"kubelet", bundletest.Cut, []string{"/amd64/kubelet", "unexpected EOF"}},
		{"crictl-v1.37.0-linux-amd64.tar.gz", bundletest.Missing, []string{"/cri-tools/", "404", "bundle.mirrors.runtime"}},
		{"kubectl", bundletest.Missing, []string{"/amd64/kubectl", "404", "kubernetes.version", "bundle.mirrors.binaries"}},
		{"kubeadm.sha256", bundletest.Missing, []string{"kubeadm.sha256", "404"}},
		{"runc.amd64", bundletest.Altered, []string{"/runc.amd64", "wrong checksum"}},
		{"runc.sha256sum", bundletest.Missing, []string{"/runc.sha256sum", "404", "has it in bundle.mirrors.runtime"}},
		{layer, bundletest.Altered, []string{"pause:3.10.1", "checksum", "corrected on that server", "bundle.mirrors.images"}},
		{layer, bundletest.Cut, []string{"pause:3.10.1", "unexpected EOF"}},
	} {
		dir := t.TempDir()
		store := bundle.NewStore(dir, u.Cluster(version))
		u.Break(c.file, c.fault)
		_, err := store.Ensure(t.Context(), "amd64", nil)
		testenv.WantError(t, err, c.want...)
		for _, path := range files(t, dir) {
			blob := bundle.Blob{SHA256: filepath.Base(path), Size: bundletest.Must(os.Stat(path)).Size()}
			if err := store.Verify([]bundle.Blob{blob}); err != nil {
				t.Errorf("the failure left %s: %v", path, err)
			}
		}
		u.Break(c.file, bundletest.NoFault)
		wantUpstream(t, store, "amd64")
	}
}

func TestMirrorWithAnotherArchitectureIsRefused(t *testing.T) {
	t.Parallel()
	const pause = "registry.k8s.io/pause:3.10.1"
	u := bundletest.NewUpstream(t, version)
	if err := remote.Write(u.Tag(pause), bundletest.Image(pause, "amd64")); err != nil {
		t.Fatal(err)
	}
	_, err := bundle.NewStore(t.TempDir(), u.Cluster(version)).Ensure(t.Context(), "arm64", nil)
	testenv.WantError(t, err, "pause:3.10.1", "for amd64, not for arm64")
}

func TestDamagedCacheIsRepaired(t *testing.T) {
	t.Parallel()
	u, dir := bundletest.NewUpstream(t, version), t.TempDir()
	store := bundle.NewStore(dir, u.Cluster(version))
	kubelet := ensure(t, store, "amd64").Binaries["kubelet"]
	path := filepath.Join(dir, "bundles/blobs", kubelet.SHA256)

	bundletest.WriteFile(t, path, "short")
	wantUpstream(t, store, "amd64")

	bundletest.WriteFile(t, path, strings.Repeat("x", int(kubelet.Size)))
	testenv.WantError(t, store.Verify([]bundle.Blob{kubelet}), path, "wrong checksum")
	wantUpstream(t, store, "amd64")

	bundletest.WriteFile(t, files(t, filepath.Join(dir, "bundles/manifests"))[0], "{")
	wantUpstream(t, store, "amd64")
}

func TestMirrorPasswordIsInNoErrorNoteOrFile(t *testing.T) {
	t.Parallel()
	const password = "s3cr3t/pl@nted"
	u := bundletest.NewUpstream(t, version)
	u.Login = "reader:" + password
	with := func(login string) string { return strings.Replace(u.Mirrors.Binaries, "://", "://"+login+"@", 1) }
	good := with(url.UserPassword("reader", password).String())
	for _, c := range []struct {
		binaries, images string
		fault            bundletest.Fault
		want             string
	}{
		{binaries: good},
		{binaries: good, fault: bundletest.Altered, want: "wrong checksum"},
		{binaries: good, fault: bundletest.Cut, want: "unexpected EOF"},
		{binaries: with("other:s3cr3t"), want: "401 Unauthorized; check the user and password in bundle.mirrors.binaries"},
		{binaries: "http://reader:s3cr3t@127.0.0.1:0", want: "dial"},
		{binaries: with("reader:" + password), want: "percent-encode"},
		{binaries: with("127.0.0.1:0/s3cr3t"), want: "percent-encode"},
		{binaries: good, images: "reader:s3cr3t@" + u.Mirrors.Images, want: "docker login"},
	} {
		file, dir := u.Cluster(version), t.TempDir()
		file.Bundle.Mirrors.Binaries, file.Bundle.Mirrors.Runtime = c.binaries, good
		if c.images != "" {
			file.Bundle.Mirrors.Images = c.images
		}
		u.Break("kubelet", c.fault)
		var shown strings.Builder
		_, err := bundle.NewStore(dir, file).Ensure(t.Context(), "amd64", func(note string) { shown.WriteString(note) })
		if c.want != "" {
			testenv.WantError(t, err, c.want)
			shown.WriteString(err.Error())
		} else if err != nil {
			t.Fatal(err)
		}
		for _, path := range files(t, dir) {
			shown.Write(bundletest.Must(os.ReadFile(path)))
		}
		for _, form := range []string{"s3cr3t", base64.RawStdEncoding.EncodeToString([]byte(u.Login))} {
			if strings.Contains(shown.String(), form) {
				t.Errorf("%s leaks: %v", c.binaries, err)
			}
		}
	}
}
