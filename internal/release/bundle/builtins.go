package bundle

import (
	"path"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/release"
)

// builtinImages returns those that an add-on runs on the file's provider. Its controllers run on the control planes.
func builtinImages(c *config.Cluster, r release.Release, builtin config.Builtin) []Image {
	central := func(repository, tag string) Image {
		return Image{Ref: repository + ":" + tag, ControlPlaneOnly: true, Builtin: builtin}
	}
	everywhere := func(repository, tag string) Image { return Image{Ref: repository + ":" + tag, Builtin: builtin} }
	tags := r.Addons
	withSidecars := func(driver Image) []Image {
		const sidecar = upstreamRegistry + "/sig-storage/csi-"
		return []Image{
			driver, central(sidecar+"provisioner", tags.Provisioner), central(sidecar+"attacher", tags.Attacher),
			central(sidecar+"resizer", tags.Resizer), everywhere(sidecar+"node-driver-registrar", tags.Registrar),
		}
	}
	switch ec2, upcloud := c.Provider.EC2 != nil, c.Provider.UpCloud != nil; {
	case builtin == config.Metrics:
		return []Image{central(upstreamRegistry+"/metrics-server/metrics-server", tags.MetricsServer)}
	case builtin == config.Storage && ec2:
		return withSidecars(everywhere(upstreamRegistry+"/provider-aws/aws-ebs-csi-driver", tags.EBSDriver))
	case builtin == config.Storage && upcloud:
		return withSidecars(everywhere("ghcr.io/upcloudltd/upcloud-csi", tags.UpCloudDriver))
	case builtin == config.Storage:
		return []Image{central("docker.io/rancher/local-path-provisioner", tags.LocalPath)}
	case ec2:
		return []Image{central(upstreamRegistry+"/provider-aws/cloud-controller-manager", r.AWSController)}
	case upcloud:
		return []Image{central("ghcr.io/upcloudltd/cloud-controller-manager", tags.UpCloudController)}
	}
	return []Image{central("quay.io/metallb/controller", tags.MetalLB), everywhere("quay.io/metallb/speaker", tags.MetalLB)}
}

func (i Image) repository() string {
	repository, _, _ := strings.Cut(i.Ref, ":")
	return repository
}

func (i Image) sameRepository(other Image) bool { return i.repository() == other.repository() }

// Holds reports whether the bundle has every image of an add-on for the file's provider. An archive may have other tags
// than this Strake's.
func (p Profile) Holds(c *config.Cluster, builtin config.Builtin) bool {
	return !slices.ContainsFunc(builtinImages(c, release.Newest(), builtin), func(needed Image) bool {
		return !slices.ContainsFunc(p.Images, needed.sameRepository)
	})
}

// ImagesByName returns the references by the last part of their repositories, such as speaker.
func (p Profile) ImagesByName() map[string]string {
	refs := map[string]string{}
	for _, image := range p.Images {
		refs[path.Base(image.repository())] = image.Ref
	}
	return refs
}

// keepBuiltins takes over the add-ons' images that an earlier bundle has and b lacks.
func (b *Bundle) keepBuiltins(earlier Bundle) {
	for _, image := range earlier.Profile.Images {
		if image.Builtin != "" && !slices.ContainsFunc(b.Profile.Images, image.sameRepository) {
			b.Profile.Images, b.Images[image.Ref] = append(slices.Clip(b.Profile.Images), image), earlier.Images[image.Ref]
		}
	}
}
