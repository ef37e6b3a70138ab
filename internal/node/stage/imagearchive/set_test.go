package imagearchive_test

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	oci "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/strake-k8s/strake/internal/node/stage/imagearchive"
	"github.com/strake-k8s/strake/internal/node/stage/imagearchive/archivetest"
	"github.com/strake-k8s/strake/internal/release/bundle/bundletest"
	"github.com/strake-k8s/strake/internal/testenv"
)

func read(t *testing.T, archives ...[]byte) (*imagearchive.Set, error) {
	t.Helper()
	set := &imagearchive.Set{TempDir: t.TempDir()}
	t.Cleanup(set.Close)
	for _, archive := range archives {
		path := filepath.Join(t.TempDir(), "image.tar")
		testenv.Must(t, os.WriteFile(path, archive, 0o600))
		file := bundletest.Must(os.Open(path))
		t.Cleanup(func() { file.Close() })
		if err := set.Add(t.Context(), file); err != nil {
			return nil, err
		}
	}
	return set, nil
}

// wantImages also checks that each blob comes out with its checksum.
func wantImages(t *testing.T, set *imagearchive.Set, arch string, layers int, names ...string) {
	t.Helper()
	images, err := set.For(arch)
	testenv.Must(t, err)
	if !slices.Equal(set.Names(), names) {
		t.Errorf("the names are %q, want %q", set.Names(), names)
	}
	for _, image := range images {
		if len(image.Layers) != layers {
			t.Errorf("%s has %d layers, want %d", image.Ref, len(image.Layers), layers)
		}
		for _, blob := range image.Blobs() {
			hash := sha256.New()
			testenv.Must(t, set.Copy(hash, blob))
			if fmt.Sprintf("%x", hash.Sum(nil)) != blob.SHA256 {
				t.Errorf("%s has another content than %s", image.Ref, blob.SHA256)
			}
		}
	}
}

func zipped(content []byte) []byte {
	var out bytes.Buffer
	writer := gzip.NewWriter(&out)
	_, _ = writer.Write(content)
	_ = writer.Close()
	return out.Bytes()
}

func TestDockerArchiveFromAFileOrAPipe(t *testing.T) {
	archive := archivetest.Docker("app:v1", "amd64", []byte("base"), []byte("code"))
	for _, content := range [][]byte{archive, zipped(archive)} {
		set, err := read(t, content)
		testenv.Must(t, err)
		wantImages(t, set, "amd64", 2, "docker.io/library/app:v1")

		reader, writer, err := os.Pipe()
		testenv.Must(t, err)
		go func() { _, _ = writer.Write(content); writer.Close() }()
		piped := &imagearchive.Set{TempDir: t.TempDir()}
		testenv.Must(t, errors.Join(piped.Add(t.Context(), reader), reader.Close()))
		wantImages(t, piped, "amd64", 2, "docker.io/library/app:v1")
		if left, _ := os.ReadDir(piped.TempDir); len(left) > 0 {
			t.Errorf("a kill would leave %v", left)
		}
		piped.Close()
	}
}

func TestDockerArchiveWithACompressedLayer(t *testing.T) {
	plain := archivetest.Tar(archivetest.File{Name: "file"})
	layer := zipped(plain)
	file := fmt.Sprintf("%x.tar.gz", sha256.Sum256(layer))
	set, err := read(t, archivetest.Tar(
		archivetest.File{Name: file, Content: layer},
		archivetest.File{Name: "config", Content: fmt.Appendf(nil, `{"os":"linux","architecture":"arm64","rootfs":{"diff_ids":["sha256:%x"]}}`, sha256.Sum256(plain))},
		archivetest.File{Name: "manifest.json", Content: fmt.Appendf(nil, `[{"Config":"config","RepoTags":["a/b:1","a/b:2"],"Layers":[%q]}]`, file)}))
	testenv.Must(t, err)
	wantImages(t, set, "arm64", 1, "docker.io/a/b:1", "docker.io/a/b:2")
	var manifest bytes.Buffer
	testenv.Must(t, set.Copy(&manifest, bundletest.Must(set.For("arm64"))[0].Manifest))
	if got := bundletest.Must(oci.ParseManifest(&manifest)).Layers[0].MediaType; got != types.OCILayer {
		t.Errorf("the layer is a %s", got)
	}
}

// ociArchive has an index of one image for each architecture, and lacks the manifest of the one for s390x.
func ociArchive(t *testing.T, annotations map[string]string, archs ...string) []byte {
	t.Helper()
	var index oci.ImageIndex = empty.Index
	var absent oci.Hash
	for _, arch := range archs {
		image := bundletest.Must(mutate.ConfigFile(empty.Image, &oci.ConfigFile{OS: "linux", Architecture: arch}))
		image = bundletest.Must(mutate.AppendLayers(image, static.NewLayer([]byte(arch), types.OCIUncompressedLayer)))
		if index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image}); arch == "s390x" {
			absent = bundletest.Must(image.Digest())
		}
	}
	folder := bundletest.Must(layout.Write(t.TempDir(), empty.Index))
	testenv.Must(t, folder.AppendIndex(index, layout.WithAnnotations(annotations)))
	if absent.Hex != "" {
		testenv.Must(t, folder.RemoveBlob(absent))
	}
	return bundletest.Must(exec.CommandContext(t.Context(), "tar", "-C", string(folder), "-c", ".").Output())
}

func TestOCIArchiveForSeveralPlatforms(t *testing.T) {
	for _, key := range []string{"io.containerd.image.name", "org.opencontainers.image.ref.name"} {
		set, err := read(t, ociArchive(t, map[string]string{key: "registry.example.com/app:v1"}, "s390x", "amd64", "arm64"))
		testenv.Must(t, err)
		wantImages(t, set, "amd64", 1, "registry.example.com/app:v1")
		if got, want := bundletest.Must(set.For("arm64"))[0].Layers[0].SHA256, fmt.Sprintf("%x", sha256.Sum256([]byte("arm64"))); got != want {
			t.Errorf("arm64 gets the layer %s", got)
		}
		_, err = set.For("s390x")
		testenv.WantError(t, err, "registry.example.com/app:v1 is for linux/amd64 and linux/arm64", "the node is linux/s390x")
	}
}

func TestBadArchivesAreRefusedByName(t *testing.T) {
	good := archivetest.Docker("app:v1", "amd64", bytes.Repeat([]byte("content "), 1000))
	named := ociArchive(t, map[string]string{"io.containerd.image.name": "app:v1"}, "amd64")
	for _, c := range []struct {
		want     string
		archives [][]byte
	}{
		{"it is empty", [][]byte{nil}},
		{"not a tar archive", [][]byte{[]byte("FROM scratch\n")}},
		{"no archive of images", [][]byte{archivetest.Tar(archivetest.File{Name: "bin/sh"})}},
		{"it is cut short", [][]byte{good[:3000]}},
		{"it is damaged", [][]byte{zipped(good)[:100]}},
		{`"0/layer.tar" has a wrong checksum`, [][]byte{bytes.Replace(good, []byte("content"), []byte("contest"), 1)}},
		{".json\" has a wrong checksum", [][]byte{bytes.Replace(good, []byte("amd64"), []byte("arm64"), 1)}},
		{"has a wrong checksum", [][]byte{bytes.Replace(named, []byte("amd64\x00"), []byte("amd65\x00"), 1)}},
		{`it lacks "1/layer.tar"`, [][]byte{bytes.Replace(good, []byte(`["0/layer`), []byte(`["1/layer`), 1)}},
		{"it lacks", [][]byte{ociArchive(t, map[string]string{"io.containerd.image.name": "app:v1"}, "s390x")}},
		{"has no name", [][]byte{archivetest.Docker("", "amd64")}},
		{"has no name", [][]byte{ociArchive(t, map[string]string{"org.opencontainers.image.ref.name": "latest"}, "amd64")}},
		{`"App v1" is not the name of an image`, [][]byte{archivetest.Docker("App v1", "amd64")}},
		{"two different images are named docker.io/library/app:v1", [][]byte{good, named}},
	} {
		_, err := read(t, c.archives...)
		testenv.WantError(t, err, c.want)
	}
}

func TestFullName(t *testing.T) {
	digest := fmt.Sprintf("@sha256:%064d", 0)
	for short, want := range map[string]string{
		"app": "docker.io/library/app:latest", "me/app:v1": "docker.io/me/app:v1", "docker.io/app:v1": "docker.io/library/app:v1",
		name.DefaultRegistry + "/me/app:v1": "docker.io/me/app:v1", "localhost/app:v1": "localhost/app:v1",
		"localhost:5000/app": "localhost:5000/app:latest", "app:v1" + digest: "docker.io/library/app" + digest,
	} {
		if got, err := imagearchive.FullName(short); got != want {
			t.Errorf("%s: got %q, %v, want %s", short, got, err, want)
		}
	}
}
