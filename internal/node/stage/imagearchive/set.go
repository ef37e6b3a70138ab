// Package imagearchive reads the archives that `docker save` and OCI's tools write, so that their blobs can be sent one
// by one.
package imagearchive

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/strake-k8s/strake/internal/release/bundle"
)

// Set is the images of some archives. Once they have been added, it is safe for concurrent use.
type Set struct {
	// TempDir takes the copy of an archive that is compressed or comes from a pipe.
	TempDir string

	// images are by name, and then by OS/ARCHITECTURE.
	images map[string]map[string]bundle.ImageFiles
	blobs  map[string]*io.SectionReader
	copies []*os.File
}

// Add reads an archive, and checks each blob of its images. A regular file is read again later, and must stay open.
func (s *Set) Add(ctx context.Context, input *os.File) error {
	if s.images == nil {
		s.images, s.blobs = map[string]map[string]bundle.ImageFiles{}, map[string]*io.SectionReader{}
	}
	plain, err := s.seekable(ctx, input)
	if err != nil {
		return err
	}
	a, err := readTar(plain, s.blobs)
	if err != nil {
		return err
	}
	found, err := a.images()
	if err != nil {
		return err
	}
	if len(found) == 0 {
		return errors.New("it holds no image")
	}
	for _, image := range found {
		if err := s.add(image); err != nil {
			return err
		}
	}
	return nil
}

// found is an image as an archive names it.
type found struct {
	name, platform string
	files          bundle.ImageFiles
}

func (s *Set) add(image found) error {
	ref, err := FullName(image.name)
	if err != nil {
		return err
	}
	if s.images[ref] == nil {
		s.images[ref] = map[string]bundle.ImageFiles{}
	}
	if earlier, ok := s.images[ref][image.platform]; ok && earlier.Config != image.files.Config {
		return fmt.Errorf("two different images are named %s: load only one", ref)
	}
	s.images[ref][image.platform] = image.files
	return nil
}

// FullName returns the name that the kubelet asks containerd for, given the one in a pod.
func FullName(short string) (string, error) {
	ref, err := name.ParseReference(short)
	if err != nil || strings.HasPrefix(short, "-") {
		return "", fmt.Errorf("%q is not the name of an image", short)
	}
	full := ref.Name()
	if rest, onHub := strings.CutPrefix(full, name.DefaultRegistry+"/"); onHub {
		full = "docker.io/" + rest
	}
	return full, nil
}

// Names returns the images' full names.
func (s *Set) Names() []string { return slices.Sorted(maps.Keys(s.images)) }

// Checksums returns those of all blobs.
func (s *Set) Checksums() []string { return slices.Sorted(maps.Keys(s.blobs)) }

// For returns each image as a node of an architecture runs it.
func (s *Set) For(arch string) ([]bundle.NamedImage, error) {
	var images []bundle.NamedImage
	for _, ref := range s.Names() {
		files, ok := s.images[ref]["linux/"+arch]
		if !ok {
			return nil, fmt.Errorf("%s is for %s, and the node is linux/%s: build it with --platform linux/%[3]s",
				ref, strings.Join(slices.Sorted(maps.Keys(s.images[ref])), " and "), arch)
		}
		images = append(images, bundle.NamedImage{Ref: ref, ImageFiles: files})
	}
	return images, nil
}

// Copy writes one of the images' blobs.
func (s *Set) Copy(w io.Writer, blob bundle.Blob) error {
	_, err := io.CopyBuffer(w, io.NewSectionReader(s.blobs[blob.SHA256], 0, blob.Size), make([]byte, bufferSize))
	return err
}

// Close frees the temporary copies.
func (s *Set) Close() {
	for _, file := range s.copies {
		file.Close()
	}
}
