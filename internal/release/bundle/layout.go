package bundle

import (
	"archive/tar"
	"encoding/json"
	"fmt"
	"io"

	oci "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// WriteImages writes some of a bundle's images as one tar in the OCI layout, which `ctr images import` reads. A layer
// that several share is in it once.
func (s *Store) WriteImages(w io.Writer, b *Bundle, refs []string) error {
	index := oci.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex}
	for _, ref := range refs {
		files, ok := b.Images[ref]
		if !ok {
			return fmt.Errorf("the bundle has no image %s", ref)
		}
		entry := descriptor(files.MediaType, files.Manifest)
		entry.Annotations = map[string]string{"io.containerd.image.name": ref}
		index.Manifests = append(index.Manifests, entry)
	}
	indexJSON, err := json.Marshal(index)
	if err != nil {
		return err
	}
	out := tar.NewWriter(w)
	if err := addBytes(out, "oci-layout", []byte(`{"imageLayoutVersion":"1.0.0"}`)); err != nil {
		return err
	}
	for _, blob := range b.ImageBlobs(refs) {
		if err := addHeader(out, "blobs/sha256/"+blob.SHA256, blob.Size); err != nil {
			return err
		}
		if err := s.Copy(out, blob); err != nil {
			return err
		}
	}
	// The index comes last, so that a stream that is cut anywhere names no image.
	if err := addBytes(out, "index.json", indexJSON); err != nil {
		return err
	}
	return out.Close()
}

// ImageBlobs returns each blob of some images once.
func (b *Bundle) ImageBlobs(refs []string) []Blob {
	var blobs []Blob
	for _, ref := range refs {
		blobs = append(blobs, b.Images[ref].Blobs()...)
	}
	return distinct(blobs)
}

func descriptor(mediaType types.MediaType, blob Blob) oci.Descriptor {
	return oci.Descriptor{MediaType: mediaType, Size: blob.Size, Digest: oci.Hash{Algorithm: "sha256", Hex: blob.SHA256}}
}

func addHeader(out *tar.Writer, name string, size int64) error {
	return out.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: name, Size: size, Mode: 0o644})
}

func addBytes(out *tar.Writer, name string, data []byte) error {
	if err := addHeader(out, name, int64(len(data))); err != nil {
		return err
	}
	_, err := out.Write(data)
	return err
}
