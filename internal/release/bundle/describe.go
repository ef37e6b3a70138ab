package bundle

import (
	"cmp"
	"fmt"
	"slices"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/release"
)

const (
	upstreamRegistry = "registry.k8s.io"

	// No registry has this name, so an assembled image can never be mistaken for a pulled one.
	packagesRegistry = "strake.invalid"
	// These are the versions in Debian 13 and conda-forge. kubeadm picks etcd's flags by its tag.
	packagesEtcd = "3.5.16"
	packagesDNS  = "1.8.4"
)

// UpstreamBusybox is the image that `strake verify` runs in a cluster that has no bundle.
var UpstreamBusybox = upstreamBusybox(release.Newest())

func upstreamBusybox(r release.Release) string {
	return upstreamRegistry + "/e2e-test-images/busybox:" + r.Busybox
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
	p, err := archive.profile(c.Kubernetes.Version)
	p.Images = slices.DeleteFunc(p.Images, func(image Image) bool {
		return image.Builtin != "" && (!c.Wants(image.Builtin) || !slices.ContainsFunc(builtinImages(c, release.Newest(), image.Builtin), image.sameRepository))
	})
	return p, err
}

// describeSource describes the bundle that bundle.from yields, whatever bundle.path says.
func describeSource(c *config.Cluster) (Profile, error) {
	if !c.InstallsKubernetes() {
		return Profile{}, nil
	}
	pinned, err := release.For(c.Kubernetes.Version)
	if err != nil {
		return Profile{}, err
	}
	p := Profile{From: cmp.Or(c.Bundle.From, v1.FromUpstream), Version: c.Kubernetes.Version}
	var dns string
	switch p.From {
	case v1.FromUpstream:
		// A mistake in a mirror stops the plan, not an apply that is under way.
		if _, err := chooseServers(c.Bundle.Mirrors); err != nil {
			return Profile{}, err
		}
		p.Repository, p.EtcdTag, p.DNSTag, p.Busybox = upstreamRegistry, pinned.Etcd, pinned.CoreDNS, upstreamBusybox(pinned)
		p.Runtime, p.Crictl = host.Runtime(pinned.Runtime), pinned.Crictl
		// kubeadm adds this folder under its default repository only.
		dns = "coredns/coredns"
	case v1.FromPackages:
		if err := config.CheckPackages(p.Version); err != nil {
			return Profile{}, err
		}
		p.Repository, p.EtcdTag, p.DNSTag = packagesRegistry, packagesEtcd+"-0", "v"+packagesDNS
		p.Busybox = packagesRegistry + "/busybox:1"
		dns = "coredns"
	default:
		return Profile{}, fmt.Errorf("%q is not a source of bundles: use upstream or packages", p.From)
	}
	ref := func(name, tag string) string { return p.Repository + "/" + name + ":" + tag }
	p.Pause = ref("pause", pinned.Pause)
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
	for _, builtin := range config.Builtins() {
		if p.From == v1.FromUpstream && c.Wants(builtin) {
			p.Images = append(p.Images, builtinImages(c, pinned, builtin)...)
		}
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

// serves reports whether a bundle made for p has all that other needs. The references hold every tag.
func (p Profile) serves(other Profile) bool {
	return p.From == other.From && p.Version == other.Version && p.Runtime == other.Runtime && p.Crictl == other.Crictl &&
		!slices.ContainsFunc(other.Images, func(image Image) bool { return !slices.Contains(p.Images, image) })
}
