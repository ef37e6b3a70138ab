package bundle

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	oci "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/strake-k8s/strake/internal/release/bundle/rootfs"
)

//go:embed pause.sh
var pauseScript string

// image assembles what kubeadm expects under a reference. Paths and entry points are those of the upstream images.
func (from ingredients) image(w *workspace, ref, arch string) (ImageFiles, error) {
	name, _, _ := strings.Cut(path.Base(ref), ":")
	tree := rootfs.New(from.debian, from.libraries)
	config := oci.Config{Env: []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}}
	busybox := filepath.Join(from.debian, "usr/bin/busybox")
	switch name {
	case "etcd":
		tree.Program("/usr/local/bin/etcd", filepath.Join(from.debian, "usr/bin/etcd"))
	case "coredns":
		tree.Program("/coredns", filepath.Join(from.conda, name))
		config.Entrypoint = []string{"/coredns"}
	case "pause":
		tree.Program("/bin/sh", busybox)
		tree.Link("/bin/sleep", "sh")
		tree.Text("/pause", pauseScript, 0o755)
		config.Entrypoint, config.User = []string{"/pause"}, "65535:65535"
	case "busybox":
		if err := addBusybox(tree, busybox); err != nil {
			return ImageFiles{}, err
		}
		config.Cmd = []string{"sh"}
	case "kube-proxy":
		tree.Netfilter()
		fallthrough
	default:
		tree.Program("/usr/local/bin/"+name, filepath.Join(from.conda, name))
	}
	return putImage(w, tree, config, arch)
}

func addBusybox(tree *rootfs.Tree, busybox string) error {
	program, err := os.ReadFile(busybox)
	if err != nil {
		return err
	}
	// The program may be for another architecture, so its table of applets is read, not asked for. The table is sorted.
	_, table, found := bytes.Cut(program, []byte("[\x00[[\x00"))
	if !found {
		return errors.New("busybox has no table of applets")
	}
	applets := []string{"[", "[["}
	for name := range bytes.SplitSeq(table, []byte{0}) {
		if string(name) <= applets[len(applets)-1] {
			break
		}
		applets = append(applets, string(name))
	}
	for _, applet := range applets {
		if applet != "busybox" {
			tree.Link("/bin/"+applet, "busybox")
		}
	}
	tree.Program("/bin/busybox", busybox)
	tree.Text("/etc/passwd", "root:x:0:0:root:/:/bin/sh\nnobody:x:65534:65534:nobody:/:/bin/false\n", 0o644)
	tree.Text("/etc/group", "root:x:0:\nnogroup:x:65534:\n", 0o644)
	return nil
}

// putImage stores an image of one layer. It stays uncompressed: on the way to a local machine, CPU is the limit.
func putImage(w *workspace, tree *rootfs.Tree, config oci.Config, arch string) (ImageFiles, error) {
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() { writer.CloseWithError(tree.Write(writer)) }()
	layer, err := w.put(reader, "")
	if err != nil {
		return ImageFiles{}, err
	}
	layerEntry := Descriptor(types.OCIUncompressedLayer, layer)
	files := ImageFiles{MediaType: types.OCIManifestSchema1, Layers: []Blob{layer}}
	files.Config, err = putRaw(w, func() ([]byte, error) {
		return json.Marshal(oci.ConfigFile{
			OS: "linux", Architecture: arch, Config: config,
			RootFS: oci.RootFS{Type: "layers", DiffIDs: []oci.Hash{layerEntry.Digest}},
		})
	})
	if err != nil {
		return ImageFiles{}, err
	}
	files.Manifest, err = putRaw(w, func() ([]byte, error) {
		return json.Marshal(oci.Manifest{
			SchemaVersion: 2, MediaType: files.MediaType,
			Config: Descriptor(types.OCIConfigJSON, files.Config), Layers: []oci.Descriptor{layerEntry},
		})
	})
	return files, err
}
