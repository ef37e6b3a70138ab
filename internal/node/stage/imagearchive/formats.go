package imagearchive

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	oci "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/strake-k8s/strake/internal/release/bundle"
)

const (
	ociIndex       = "index.json"
	dockerManifest = "manifest.json"

	refAnnotation = "org.opencontainers.image.ref.name"
	// subjectAnnotation marks a signature or an attestation that Docker has saved beside its image.
	subjectAnnotation = "io.containerd.manifest.subject"
	// noPlatform is that of an attestation within an index.
	noPlatform = "unknown/unknown"
)

var errNameless = errors.New("an image in it has no name that a pod could ask for: save it as NAME:TAG, not by its id or a tag alone")

// images prefers the OCI layout, where an archive has both forms: only that keeps the manifests' digests.
func (a *archive) images() ([]found, error) {
	hasOCI, hasDocker := a.files[ociIndex] != nil, a.files[dockerManifest] != nil
	if hasOCI {
		if images, err := a.ociImages(); !hasDocker || len(images) > 0 || err != nil && !errors.Is(err, errNameless) {
			return images, err
		}
	}
	if hasDocker {
		return a.dockerImages()
	}
	return nil, fmt.Errorf("it has neither %s nor %s, so it is cut short or no archive of images: make one with `docker save`", ociIndex, dockerManifest)
}

// config is what is needed of an image's configuration.
type config struct {
	OS           string     `json:"os"`
	Architecture string     `json:"architecture"`
	RootFS       oci.RootFS `json:"rootfs"`
}

func (c config) platform() string { return c.OS + "/" + c.Architecture }

func (a *archive) ociImages() (images []found, err error) {
	var index oci.IndexManifest
	if err := a.decode(ociIndex, &index); err != nil {
		return nil, err
	}
	for _, entry := range index.Manifests {
		name := entry.Annotations[bundle.NameAnnotation]
		// Many tools put only the tag here.
		if ref := entry.Annotations[refAnnotation]; strings.ContainsAny(ref, "/:") {
			name = cmp.Or(name, ref)
		}
		if name == "" && entry.Annotations[subjectAnnotation] != "" {
			continue
		}
		if name == "" {
			return nil, errNameless
		}
		variants, err := a.variants(name, entry)
		if err != nil {
			return nil, err
		}
		images = append(images, variants...)
	}
	return images, nil
}

func blobPath(d oci.Descriptor) string { return path.Join("blobs", d.Digest.Algorithm, d.Digest.Hex) }

// document checks a blob and decodes it.
func (a *archive) document(d oci.Descriptor, into any) (bundle.Blob, error) {
	blob, err := a.blob(blobPath(d), d.Digest.Hex)
	if err != nil {
		return blob, err
	}
	return blob, a.decode(blobPath(d), into)
}

// variants returns an image for each platform.
func (a *archive) variants(name string, d oci.Descriptor) (images []found, err error) {
	if !d.MediaType.IsIndex() {
		image, err := a.ociImage(name, d)
		return []found{image}, err
	}
	var index oci.IndexManifest
	if _, err := a.document(d, &index); err != nil {
		return nil, err
	}
	lacks := fmt.Errorf("%s has no image for any platform", name)
	for _, entry := range index.Manifests {
		inner, err := a.variants(name, entry)
		// Docker saves the whole index, but only the platforms that it has pulled.
		if errors.Is(err, errMissing) {
			lacks = err
			continue
		}
		if err != nil {
			return nil, err
		}
		for _, image := range inner {
			if image.platform != noPlatform && !slices.ContainsFunc(images, func(other found) bool { return other.platform == image.platform }) {
				images = append(images, image)
			}
		}
	}
	if len(images) == 0 {
		return nil, lacks
	}
	return images, nil
}

func (a *archive) ociImage(name string, d oci.Descriptor) (image found, err error) {
	var manifest oci.Manifest
	var c config
	image.name, image.files.MediaType = name, d.MediaType
	if image.files.Manifest, err = a.document(d, &manifest); err != nil {
		return image, err
	}
	if image.files.Config, err = a.document(manifest.Config, &c); err != nil {
		return image, err
	}
	image.platform = cmp.Or(strings.Trim(c.platform(), "/"), noPlatform)
	for _, layer := range manifest.Layers {
		blob, err := a.blob(blobPath(layer), layer.Digest.Hex)
		if err != nil {
			return image, err
		}
		image.files.Layers = append(image.files.Layers, blob)
	}
	return image, nil
}

// dockerEntry is one image of Docker's manifest.json.
type dockerEntry struct {
	Config           string
	RepoTags, Layers []string
}

func (a *archive) dockerImages() (images []found, err error) {
	var entries []dockerEntry
	if err := a.decode(dockerManifest, &entries); err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if len(entry.RepoTags) == 0 {
			return nil, errNameless
		}
		image, err := a.dockerImage(entry)
		if err != nil {
			return nil, err
		}
		for _, image.name = range entry.RepoTags {
			images = append(images, image)
		}
	}
	return images, nil
}

var checksumPattern = regexp.MustCompile(`[0-9a-f]{64}`)

// checksumIn returns the checksum that a file is named after, if it is.
func checksumIn(name string) string { return checksumPattern.FindString(path.Base(name)) }

// dockerImage makes the manifest that this form lacks.
func (a *archive) dockerImage(entry dockerEntry) (image found, err error) {
	var c config
	if image.files.Config, err = a.blob(entry.Config, checksumIn(entry.Config)); err != nil {
		return image, err
	}
	if err := a.decode(entry.Config, &c); err != nil {
		return image, err
	}
	if len(c.RootFS.DiffIDs) != len(entry.Layers) {
		return image, damaged("%q names %d layers, and the image has %d", entry.Config, len(c.RootFS.DiffIDs), len(entry.Layers))
	}
	manifest := oci.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Config: bundle.Descriptor(types.OCIConfigJSON, image.files.Config)}
	for i, name := range entry.Layers {
		file, err := a.open(name)
		if err != nil {
			return image, err
		}
		// The configuration has the checksums of the layers without compression.
		mediaType, want := types.OCIUncompressedLayer, c.RootFS.DiffIDs[i].Hex
		if startsWith(file, gzipMagic) {
			mediaType, want = types.OCILayer, checksumIn(name)
		} else if startsWith(file, zstdMagic) {
			mediaType, want = types.OCILayerZStd, checksumIn(name)
		}
		blob, err := a.blob(name, want)
		if err != nil {
			return image, err
		}
		image.files.Layers, manifest.Layers = append(image.files.Layers, blob), append(manifest.Layers, bundle.Descriptor(mediaType, blob))
	}
	content, err := json.Marshal(manifest)
	image.platform, image.files.MediaType, image.files.Manifest = c.platform(), manifest.MediaType, a.put(content)
	return image, err
}
