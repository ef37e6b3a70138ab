package config

import (
	"regexp"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/release"
)

// The settings that Strake carries out itself, on a host or with kubeadm: those of the file, and those of any level
// below it.
var (
	selfManagedFileFields = []string{
		"network.cidr", "ssh", "bundle", "inventory", "backup",
		"kubernetes.install", "kubernetes.vxlan", "kubernetes.apiServer", "kubernetes.drain", "kubernetes.kubeadm",
		"kubernetes.storage", "kubernetes.metrics", "kubernetes.loadBalancer", "kubernetes.secretsEncryption",
	}
	selfManagedNodeFields = []string{
		"nodes", "maxUnavailable", "hostname", "extraHostnames", "ssh", "liveness", "protect", "skip", "annotations", "timeZone",
		"dns", "users", "swap", "modules", "sysctls", "registryMirrors", "proxy", "disks", "services", "schedulable", "kubelet", "registries",
	}
)

func (l *loader) forbidUnmanaged() {
	if !l.Managed {
		return
	}
	for i, level := range l.levels() {
		paths := selfManagedNodeFields
		if i == 0 {
			paths = selfManagedFileFields
		}
		for _, path := range paths {
			for _, at := range level.find(path) {
				l.forbidUnlessAllowed(at, path)
			}
		}
	}
}

func (l *loader) forbidUnlessAllowed(at location, path string) {
	under := func(key string) bool {
		return slices.ContainsFunc(l.rules.Allows, func(allowed string) bool { return strings.HasPrefix(allowed, path+"."+key) })
	}
	switch {
	case slices.Contains(l.rules.Allows, path):
	case under("*"):
		for _, inner := range at.each() {
			l.forbidUnlessAllowed(inner, path+".*")
		}
	case under(""):
		for _, inner := range at.each() {
			if !at.report.unknown[at.value.Entry(inner.name)] {
				l.forbidUnlessAllowed(inner, path+"."+inner.name)
			}
		}
	case path == "nodes":
		at.forbid("the %s provider names its nodes itself: give the pool a count", l.ProviderName)
	default:
		at.forbid("the %s provider cannot honour %s, since the platform runs the cluster: remove it", l.ProviderName, path)
	}
}

var versionPattern = regexp.MustCompile(`^v?(0|[1-9][0-9]{0,3})(\.(0|[1-9][0-9]{0,3})){1,2}$`)

// managedVersionRule leaves it to the platform which versions there are.
func managedVersionRule(text string) string {
	return unless(versionPattern.MatchString(text), "is not a version, such as "+release.Newest().Minor)
}
