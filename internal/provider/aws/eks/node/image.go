// Package node knows EKS's node images: where AWS publishes them, and the user data that joins one to a cluster.
package node

import (
	"regexp"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
)

// Image is a kind of node image, by EKS's name.
type Image v1.EKSAMIType

// graviton matches the instance types whose processor is arm64: a1.large, m7g.large, c7gn.large.
var graviton = regexp.MustCompile(`^(a1|[a-z]+[0-9]+g[a-z]*(-flex)?)\.`)

// ArchOf returns the architecture of an instance type.
func ArchOf(instanceType string) v1.Arch {
	if graviton.MatchString(instanceType) {
		return v1.ARM64
	}
	return v1.X8664
}

// Standard returns the default image for an architecture.
func Standard(arch v1.Arch) Image {
	if arch == v1.ARM64 {
		return "AL2023_ARM_64_STANDARD"
	}
	return "AL2023_x86_64_STANDARD"
}

// Bottlerocket reports whether it is that, and not AL2023.
func (i Image) Bottlerocket() bool { return strings.HasPrefix(string(i), "BOTTLEROCKET_") }

// Arch returns the architecture that it runs on.
func (i Image) Arch() v1.Arch {
	if strings.Contains(string(i), "_ARM_64") {
		return v1.ARM64
	}
	return v1.X8664
}

// Device returns the volume that holds images and containers.
func (i Image) Device() string {
	if i.Bottlerocket() {
		return "/dev/xvdb"
	}
	return RootDevice
}

// RootDevice is the one that every kind of image boots from.
const RootDevice = "/dev/xvda"

// Parameter returns the SSM parameter that names the recommended AMI for a Kubernetes version.
func (i Image) Parameter(version string) string {
	_, variant, _ := strings.Cut(strings.ToLower(string(i)), "_64")
	if i.Bottlerocket() {
		return "/aws/service/bottlerocket/aws-k8s-" + version + strings.ReplaceAll(variant, "_", "-") +
			"/" + string(i.Arch()) + "/latest/image_id"
	}
	return "/aws/service/eks/optimized-ami/" + version + "/amazon-linux-2023/" + string(i.Arch()) +
		strings.ReplaceAll(variant, "_", "/") + "/recommended/image_id"
}
