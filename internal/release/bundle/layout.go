package bundle

import (
	"archive/tar"
	"encoding/json"
	"fmt"
	"io"

	oci "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// NameAnnotation holds an image's full name in the index of a layout.
const NameAnnotation = "io.containerd.image.name"

// WriteImages writes some of a bundle's images with WriteLayout. A layer that several share is in it once.
func (s *Store) WriteImages(w io.Writer, b *Bundle, refs []string) error {
	var images []NamedImage
	for _, ref := range refs {
		files, ok := b.Images[ref]
		if !ok {
			return fmt.Errorf("the bundle has no image %s", ref)
		}
		images = append(images, NamedImage{ref, files})
	}
	return WriteLayout(w, images, b.ImageBlobs(refs), s.Copy)
}

// NamedImage is an image with its full name.
type NamedImage struct {
	Ref string
	ImageFiles
}

// WriteLayout writes one tar in the OCI layout, which `ctr images import` reads. Blobs that containerd has may be left out.
func WriteLayout(w io.Writer, images []NamedImage, blobs []Blob, copyBlob func(io.Writer, Blob) error) error {
	index := oci.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex}
	for _, image := range images {
		entry := Descriptor(image.MediaType, image.Manifest)
		entry.Annotations = map[string]string{NameAnnotation: image.Ref}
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
	for _, blob := range blobs {
		if err := addHeader(out, "blobs/sha256/"+blob.SHA256, blob.Size); err != nil {
			return err
		}
		if err := copyBlob(out, blob); err != nil {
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

// Descriptor returns the entry that stands for a blob in a manifest or an index.
func Descriptor(mediaType types.MediaType, blob Blob) oci.Descriptor {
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
