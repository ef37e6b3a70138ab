package main

import (
	"archive/tar"
	"io"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	oci "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/strake-k8s/strake/internal/release"
	"github.com/strake-k8s/strake/internal/release/bundle/rootfs"
	"github.com/strake-k8s/strake/internal/testenv"
)

// A row that has moved on from its modules would otherwise show only after a long build.
func TestModulesPinWhatTheTableNames(t *testing.T) {
	b := builder{modules: "modules"}
	pins := func(module, requirement string) {
		t.Helper()
		text, err := os.ReadFile(filepath.Join(b.modules, module, "go.mod"))
		if err != nil || !strings.Contains(string(text), " "+requirement+"\n") {
			t.Errorf("modules/%s does not require %s: %v", module, requirement, err)
		}
	}
	if b.patch(release.Newest()) != release.Newest().Patch {
		t.Errorf("the mirror lacks %s", release.Newest().Patch)
	}
	pins("coredns", "github.com/coredns/coredns "+release.Newest().CoreDNS)
	for _, image := range append(addonImages(release.Newest().Addons), awsControllerImage()) {
		pins(image.module, image.modulePath+" "+image.tag)
	}
	for _, r := range release.All() {
		if b.patch(r) == "" {
			continue
		}
		if condaReleases[r.Minor] == "" {
			pins("kubernetes-"+r.Minor, "k8s.io/kubernetes v"+r.Patch)
		}
		pins("etcd-"+etcdVersion(r), "go.etcd.io/etcd/server/v3 v"+etcdVersion(r))
		pins("containerd", "github.com/containerd/containerd/v2 v"+r.Runtime.Containerd)
		pins("runc", "github.com/opencontainers/runc v"+r.Runtime.Runc)
		pins("crictl", "sigs.k8s.io/cri-tools v"+r.Crictl)
		pins("cni", "github.com/containernetworking/plugins v"+r.Runtime.CNIPlugins)
	}
}

func TestAClientPullsItsArchitectureFromAnIndex(t *testing.T) {
	s := store(t.TempDir())
	testenv.Must(t, s.putSimpleImage("", "folder/image:1", oci.Config{}, func(tree *rootfs.Tree) { tree.Text("/word", "here", 0o644) }))
	server := httptest.NewServer(s.handler())
	defer server.Close()
	pull := func(tag string) (oci.Image, error) {
		ref, err := name.NewTag(strings.TrimPrefix(server.URL, "http://") + "/folder/image:" + tag)
		testenv.Must(t, err)
		return remote.Image(ref, remote.WithPlatform(oci.Platform{OS: "linux", Architecture: arch}))
	}
	image, err := pull("1")
	testenv.Must(t, err)
	testenv.Must(t, validate.Image(image))
	var word []byte
	for files := tar.NewReader(mutate.Extract(image)); word == nil; {
		header, err := files.Next()
		testenv.Must(t, err)
		if header.Name == "word" {
			word, _ = io.ReadAll(files)
		}
	}
	if string(word) != "here" {
		t.Errorf("the image's file holds %q", word)
	}
	_, err = pull("2")
	testenv.WantError(t, err, "MANIFEST_UNKNOWN")
}
