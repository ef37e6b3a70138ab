package main

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	oci "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/strake-k8s/strake/internal/release/bundle/rootfs"
)

const libraries = "/usr/lib/x86_64-linux-gnu"

// layer is a stored layer, with the digest that it has once it is unpacked.
type layer struct {
	oci.Descriptor
	unpacked oci.Hash
}

// putSimpleImage stores an image that has one layer of its own, on top of any others.
func (s store) putSimpleImage(root, ref string, config oci.Config, fill func(*rootfs.Tree), below ...layer) error {
	top, err := s.putLayer(root, fill)
	if err != nil {
		return fmt.Errorf("%s: %w", ref, err)
	}
	return s.putImage(ref, config, append(below, top)...)
}

// putLayer stores what fill adds to a tree. Programs get their libraries from the system at root.
func (s store) putLayer(root string, fill func(*rootfs.Tree)) (layer, error) {
	tree := rootfs.New(root, libraries)
	fill(tree)
	var plain, packed bytes.Buffer
	zipper, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed) // The level is valid.
	if err := errors.Join(tree.Write(io.MultiWriter(&plain, zipper)), zipper.Close()); err != nil {
		return layer{}, err
	}
	unpacked, _, err := oci.SHA256(&plain)
	if err != nil {
		return layer{}, err
	}
	blob, err := s.putBlob(types.DockerLayer, packed.Bytes())
	return layer{blob, unpacked}, err
}

// putImage stores an image as Kubernetes publishes its own: a Docker manifest list with one manifest for each
// architecture. The others are empty, and come first, so a client that picks the wrong one fails.
func (s store) putImage(ref string, config oci.Config, layers ...layer) error {
	config.Env = append(config.Env, "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
	// Two tags of one build would otherwise be one image to a node, which then reports either name.
	config.Labels = map[string]string{"org.opencontainers.image.ref.name": ref}
	index := oci.IndexManifest{SchemaVersion: 2, MediaType: types.DockerManifestList}
	for _, architecture := range []string{"ppc64le", arch, "s390x"} {
		file := oci.ConfigFile{OS: "linux", Architecture: architecture, Config: config, RootFS: oci.RootFS{Type: "layers"}}
		manifest := oci.Manifest{SchemaVersion: 2, MediaType: types.DockerManifestSchema2}
		for _, l := range layers {
			if architecture == arch {
				file.RootFS.DiffIDs, manifest.Layers = append(file.RootFS.DiffIDs, l.unpacked), append(manifest.Layers, l.Descriptor)
			}
		}
		var err error
		if manifest.Config, err = putJSON(s, types.DockerConfigJSON, file); err != nil {
			return err
		}
		entry, err := putJSON(s, manifest.MediaType, manifest)
		if err != nil {
			return err
		}
		entry.Platform = file.Platform()
		index.Manifests = append(index.Manifests, entry)
	}
	top, err := putJSON(s, index.MediaType, index)
	if err != nil {
		return err
	}
	name, tag, _ := strings.Cut(ref, ":")
	return create(s.served("tags", name, tag), writeText(top.Digest.String()))
}

func putJSON[T oci.ConfigFile | oci.Manifest | oci.IndexManifest](s store, kind types.MediaType, value T) (oci.Descriptor, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return oci.Descriptor{}, err
	}
	return s.putBlob(kind, data)
}

func (s store) putBlob(kind types.MediaType, data []byte) (oci.Descriptor, error) {
	hash, size, err := oci.SHA256(bytes.NewReader(data))
	if err != nil {
		return oci.Descriptor{}, err
	}
	return oci.Descriptor{MediaType: kind, Digest: hash, Size: size}, create(s.served("blobs", hash.String()), writeText(string(data)))
}
