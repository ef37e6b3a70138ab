package bundle

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
)

const (
	upstreamRegistry = "registry.k8s.io"
	// UpstreamBusybox is the image that `strake verify` runs, unless the cluster's bundle has another.
	UpstreamBusybox = upstreamRegistry + "/e2e-test-images/busybox:1.36.1-1"

	// No registry has this name, so an assembled image can never be mistaken for a pulled one.
	packagesRegistry = "strake.invalid"
	// These are the versions in Debian 13 and conda-forge. kubeadm picks etcd's flags by its tag.
	packagesEtcd = "3.5.16"
	packagesDNS  = "1.8.4"
)

var releasePattern = regexp.MustCompile(`^(\d+\.\d+)\.\d+$`)

// tags are those that kubeadm's recent patch releases of a minor version choose, but for etcd 3.5: kubeadm's own is
// too old to be upgraded to 3.6. A tag of etcd is never lowered. Only pause cannot be overridden.
type tags struct{ etcd, dns, pause string }

func pinnedTags(version string) (tags, error) {
	var minor string
	if match := releasePattern.FindStringSubmatch(version); match != nil {
		minor = match[1]
	}
	switch minor {
	case "1.32":
		return tags{"3.5.32-0", "v1.11.3", "3.10"}, nil
	case "1.33":
		return tags{"3.5.32-0", "v1.12.0", "3.10"}, nil
	case "1.34":
		return tags{"3.6.5-0", "v1.12.1", "3.10.1"}, nil
	}
	return tags{}, fmt.Errorf("there is no bundle for Kubernetes %q: use a release of 1.32, 1.33 or 1.34, such as 1.34.3", version)
}

// Describe says what the file's bundle holds, offline. The profile is zero if the file installs no Kubernetes.
func Describe(c *config.Cluster) (Profile, error) {
	if c.Bundle.Path == "" {
		return describeSource(c)
	}
	archive, err := openArchive(c.Bundle.Path)
	if err != nil {
		return Profile{}, err
	}
	defer archive.close()
	if !c.InstallsKubernetes() {
		return Profile{}, nil
	}
	return archive.profile(c.Kubernetes.Version)
}

// describeSource describes the bundle that bundle.from yields, whatever bundle.path says.
func describeSource(c *config.Cluster) (Profile, error) {
	if !c.InstallsKubernetes() {
		return Profile{}, nil
	}
	pinned, err := pinnedTags(c.Kubernetes.Version)
	if err != nil {
		return Profile{}, err
	}
	p := Profile{From: cmp.Or(c.Bundle.From, v1.FromUpstream), Version: c.Kubernetes.Version}
	var dns string
	switch p.From {
	case v1.FromUpstream:
		p.Repository, p.EtcdTag, p.DNSTag, p.Busybox = upstreamRegistry, pinned.etcd, pinned.dns, UpstreamBusybox
		// kubeadm adds this folder under its default repository only.
		dns = "coredns/coredns"
	case v1.FromPackages:
		p.Repository, p.EtcdTag, p.DNSTag = packagesRegistry, packagesEtcd+"-0", "v"+packagesDNS
		p.Busybox = packagesRegistry + "/busybox:1"
		dns = "coredns"
	default:
		return Profile{}, fmt.Errorf("%q is not a source of bundles: use upstream or packages", p.From)
	}
	ref := func(name, tag string) string { return p.Repository + "/" + name + ":" + tag }
	p.Pause = ref("pause", pinned.pause)
	p.Images = []Image{
		{Ref: ref("kube-apiserver", "v"+p.Version), ControlPlaneOnly: true},
		{Ref: ref("kube-controller-manager", "v"+p.Version), ControlPlaneOnly: true},
		{Ref: ref("kube-scheduler", "v"+p.Version), ControlPlaneOnly: true},
		{Ref: ref("etcd", p.EtcdTag), ControlPlaneOnly: true},
		{Ref: ref("kube-proxy", "v"+p.Version)},
		{Ref: ref(dns, p.DNSTag)},
		{Ref: p.Pause},
		{Ref: p.Busybox},
	}
	return p, nil
}

// SourceOf returns the source whose images are in a repository, or nothing for a repository of neither.
func SourceOf(repository string) v1.Source {
	return map[string]v1.Source{upstreamRegistry: v1.FromUpstream, packagesRegistry: v1.FromPackages}[repository]
}

// Refs returns the images that a control plane needs, or those that a worker does.
func (p Profile) Refs(controlPlane bool) []string {
	var refs []string
	for _, image := range p.Images {
		if controlPlane || !image.ControlPlaneOnly {
			refs = append(refs, image.Ref)
		}
	}
	return refs
}

// sameAs reports whether a bundle made for other serves p. The references hold every tag.
func (p Profile) sameAs(other Profile) bool {
	return p.From == other.From && p.Version == other.Version && slices.Equal(p.Images, other.Images)
}
