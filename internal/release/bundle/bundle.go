package bundle

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/google/go-containerregistry/pkg/v1/types"
)

// The formats of manifests, in the cache and in archives. A manifest has the oldest format that can describe it.
const (
	firstFormat = 1
	// runtimeFormat adds the container runtime, which a Strake that reads only the first format would leave out.
	runtimeFormat = 2
	// crictlFormat adds crictl, for whose file an earlier Strake would call an archive damaged.
	crictlFormat = 3
)

var (
	digestPattern  = regexp.MustCompile(`^[0-9a-f]{64}$`)
	versionPattern = regexp.MustCompile(`^\d+\.\d+\.\d+$`)
	refPattern     = regexp.MustCompile(`^[a-z0-9][a-z0-9./_-]*:[\w.-]+$`)
)

// Crictl is the one program that a bundle may lack. Its blob is its release file, a gzipped tar.
const Crictl = "crictl"

// Binaries returns the names of all programs that a bundle can hold beside the runtime.
func Binaries() []string { return []string{"kubeadm", "kubelet", "kubectl", Crictl} }

// Binaries returns the names of the programs that every node gets from this bundle.
func (p Profile) Binaries() []string {
	return slices.DeleteFunc(Binaries(), func(name string) bool { return name == Crictl && p.Crictl == "" })
}

// Bundle is Kubernetes for one architecture. Its blobs are in the cache of the Store that returned it.
type Bundle struct {
	Profile Profile `json:"profile"`
	Arch    string  `json:"arch"`
	// Binaries are by name, and Images by reference.
	Binaries map[string]Blob       `json:"binaries"`
	Images   map[string]ImageFiles `json:"images"`
	// Runtime has the release file of each of the profile's components, by name.
	Runtime map[string]Blob `json:"runtime,omitempty"`
}

// ImageFiles are the blobs of one image.
type ImageFiles struct {
	MediaType types.MediaType `json:"mediaType"`
	Manifest  Blob            `json:"manifest"`
	Config    Blob            `json:"config"`
	Layers    []Blob          `json:"layers"`
}

// Blobs returns all of them.
func (f ImageFiles) Blobs() []Blob { return append([]Blob{f.Manifest, f.Config}, f.Layers...) }

// Repository is a flat apt repository for one system. Its index calls each package's file SHA256.deb.
type Repository struct {
	// System is such as debian-12.
	System string `json:"system"`
	Arch   string `json:"arch"`
	Index  Blob   `json:"index"`
	Debs   []Blob `json:"debs"`
}

// manifest lists what an entry of the cache, or an archive, holds.
type manifest struct {
	Format       int          `json:"format"`
	Bundles      []Bundle     `json:"bundles,omitempty"`
	Repositories []Repository `json:"repositories,omitempty"`
}

func newManifest(bundles []Bundle, repositories []Repository) manifest {
	m := manifest{Format: firstFormat, Bundles: bundles, Repositories: repositories}
	if slices.ContainsFunc(bundles, func(b Bundle) bool { return len(b.Runtime) > 0 }) {
		m.Format = runtimeFormat
	}
	if slices.ContainsFunc(bundles, func(b Bundle) bool { return b.Profile.Crictl != "" }) {
		m.Format = crictlFormat
	}
	return m
}

// blobs returns each blob once, in a fixed order.
func (m manifest) blobs() []Blob {
	var all []Blob
	for _, b := range m.Bundles {
		for _, name := range b.Profile.Binaries() {
			all = append(all, b.Binaries[name])
		}
		for _, image := range b.Profile.Images {
			all = append(all, b.Images[image.Ref].Blobs()...)
		}
		for _, component := range b.Profile.Runtime.Components() {
			all = append(all, b.Runtime[component.Name])
		}
	}
	for _, r := range m.Repositories {
		all = append(append(all, r.Index), r.Debs...)
	}
	return distinct(all)
}

// validate makes sure that nothing is missing, and that what becomes a path or an argument is harmless.
func (m manifest) validate() error {
	if m.Format < firstFormat || m.Format > crictlFormat {
		return errors.New("its manifest has no known format")
	}
	for _, b := range m.Bundles {
		for _, component := range b.Profile.Runtime.Components() {
			if !versionPattern.MatchString(component.Version) {
				return fmt.Errorf("%q is not a version of %s", component.Version, component.Name)
			}
		}
		if len(b.Profile.Images) == 0 {
			return errors.New("it lists no images")
		}
		for _, image := range b.Profile.Images {
			if !refPattern.MatchString(image.Ref) {
				return fmt.Errorf("%q is not an image reference", image.Ref)
			}
		}
	}
	for _, blob := range m.blobs() {
		if !digestPattern.MatchString(blob.SHA256) {
			return fmt.Errorf("%q is not a SHA-256 checksum", blob.SHA256)
		}
	}
	return nil
}

func distinct(blobs []Blob) []Blob {
	var once []Blob
	seen := map[Blob]bool{}
	for _, blob := range blobs {
		if !seen[blob] {
			seen[blob] = true
			once = append(once, blob)
		}
	}
	return once
}
