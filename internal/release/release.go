// Package release is the table of the Kubernetes versions that Strake installs, and of all that depends on the minor
// version.
package release

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"
)

// Release is one minor version of Kubernetes.
type Release struct {
	// Minor is such as 1.37, and Patch is the full version that Strake suggests for it.
	Minor, Patch string
	// EndOfLife is the first day, in UTC, without support from the Kubernetes project.
	EndOfLife time.Time
	// OldestContainerd is the oldest version that containerd's project lists for this one.
	OldestContainerd string
	// The tags of images. They are kubeadm's own, except that etcd's is high enough to upgrade to etcd's next minor
	// version. Never lower etcd's: a cluster that has the higher tag would be refused.
	Etcd, CoreDNS, Pause, Busybox string
	// EtcdFloor is set in the row that brings a new minor version of etcd. Every member must run at least this first.
	EtcdFloor string
	Runtime   Runtime
	// Crictl is the version of cri-tools, with no leading v.
	Crictl string
	Charts Charts
	Addons Addons
	// AWSController is the tag of the cloud controller for EC2, which follows Kubernetes' minor versions.
	AWSController string
	EKS           EKS
	// Changes are those that this minor version brought. They hold for all later ones too.
	Changes []Change
}

// Runtime holds the versions of the container runtime, with no leading v.
type Runtime struct{ Containerd, Runc, CNIPlugins string }

// Charts holds the versions of the pod networks' Helm charts, as their repositories write them.
type Charts struct{ Cilium, Calico, Flannel string }

// Addons holds the tags of the built-in add-ons' images.
type Addons struct {
	MetricsServer, LocalPath, MetalLB string
	// EBSDriver and UpCloudDriver are CSI drivers, which run with the four sidecars.
	EBSDriver, UpCloudDriver                  string
	Provisioner, Attacher, Resizer, Registrar string
	UpCloudController                         string
	// AWSLoadBalancerChart is the version of the chart for EKS.
	AWSLoadBalancerChart string
}

// EKS holds what is known of a minor version on Amazon EKS. It is zero until AWS has published its dates.
type EKS struct {
	// EndOfSupport is the first day, in UTC, of extended support, which lasts for a year.
	EndOfSupport time.Time
	// Karpenter says that the version of Karpenter that Strake installs supports it.
	Karpenter bool
}

// All returns the table, oldest first.
func All() []Release { return slices.Clone(table) }

// Oldest returns the first row.
func Oldest() Release { return table[0] }

// Newest returns the last row.
func Newest() Release { return table[len(table)-1] }

// Range names the supported versions for a message.
func Range() string { return Oldest().Minor + " to " + Newest().Minor }

var versionPattern = regexp.MustCompile(`^v?(0|[1-9][0-9]{0,3})\.(0|[1-9][0-9]{0,3})(\.(?:0|[1-9][0-9]{0,3}))?$`)

// VersionError says why a version has no row.
type VersionError struct {
	Version string
	// Reason continues a sentence whose subject is the version.
	Reason string
}

func (e *VersionError) Error() string { return fmt.Sprintf("Kubernetes %q %s", e.Version, e.Reason) }

// For returns the row of a full version, such as 1.37.2 or v1.37.2. Its error is a *VersionError.
func For(version string) (Release, error) {
	r, err := ForMinor(version)
	if err == nil && versionPattern.FindStringSubmatch(version)[3] == "" {
		return Release{}, &VersionError{version, "is not a full version: add the patch release, as in " + r.Patch}
	}
	return r, err
}

// ForMinor is For for a version that may lack its patch release.
func ForMinor(version string) (Release, error) {
	number := numbers(version)
	var reason string
	switch {
	case number == nil:
		reason = fmt.Sprintf("is not a full version, such as %s; the supported ones are %s", Newest().Patch, Range())
	case slices.Compare(number, numbers(Newest().Minor)) > 0:
		reason = fmt.Sprintf("is not supported: %d.%d is newer than this Strake, which installs %s; use %s, or get a newer Strake",
			number[0], number[1], Range(), Newest().Patch)
	default:
		for _, r := range table {
			if slices.Equal(number, numbers(r.Minor)) {
				return r, nil
			}
		}
		reason = fmt.Sprintf("is not supported: %d.%d is older than the versions that Strake installs, %s; use %s for a new cluster",
			number[0], number[1], Range(), Newest().Patch)
	}
	return Release{}, &VersionError{version, reason}
}

// numbers returns the major and the minor version, or nil for what is no version.
func numbers(version string) []int {
	parts := versionPattern.FindStringSubmatch(version)
	if parts == nil {
		return nil
	}
	major, _ := strconv.Atoi(parts[1])
	minor, _ := strconv.Atoi(parts[2])
	return []int{major, minor}
}

// Compare orders two rows: it is negative if r is the older.
func (r Release) Compare(other Release) int { return Compare(r.Minor, other.Minor) }

// Compare orders two versions by their minor versions, in the table or not. What is no version comes first.
func Compare(a, b string) int { return slices.Compare(numbers(a), numbers(b)) }
