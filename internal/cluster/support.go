package cluster

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/release"
)

func (c *Cluster) platformVersion() string {
	if c.backend == nil {
		return ""
	}
	return withoutBuild(c.backend.KubernetesVersion())
}

func calendarOf(file *config.Cluster) release.Calendar {
	switch {
	case file.Provider.EKS != nil:
		return release.OnEKS
	case file.Managed:
		return release.OnPlatform
	}
	return release.Kubeadm
}

func supportWarnings(file *config.Cluster, version string, now time.Time) []string {
	if warning := calendarOf(file).Warning(version, now); warning != "" {
		return []string{warning}
	}
	return nil
}

// FileWarnings says what is unwise in a valid file, offline: a version whose support ends, and settings that do harm.
func FileWarnings(file *config.Cluster, now time.Time) []string {
	if !file.InstallsKubernetes() {
		return file.Warnings()
	}
	k := file.Kubernetes
	warnings := append(file.Warnings(), supportWarnings(file, k.Version, now)...)
	r, _ := release.ForMinor(k.Version)
	if eks := file.Provider.EKS; eks != nil && eks.Karpenter != nil && release.Compare(k.Version, release.NewestOnEKS().Minor) > 0 {
		warnings = append(warnings, "the Karpenter that Strake installs supports Kubernetes up to "+release.NewestOnEKS().Minor+
			", and kubernetes.version is "+k.Version+". Use that version, or get a newer Strake")
	}
	if since, found := r.Since(release.DeprecatesIPVS); found && k.Kubeadm.KubeProxy["mode"] == "ipvs" {
		warnings = append(warnings, "kube-proxy's ipvs mode is deprecated since Kubernetes "+since.Minor+", and is to be removed. "+
			"Set kubernetes.kubeadm.kubeProxy.mode to nftables or iptables")
	}
	return warnings
}

// PlanWarnings is FileWarnings for a cluster that has been planned, whose platform may have told what the file leaves out.
func (c *Cluster) PlanWarnings(now time.Time) []string {
	warnings := FileWarnings(c.File, now)
	if c.File.Kubernetes.Version == "" {
		warnings = append(warnings, supportWarnings(c.File, c.platformVersion(), now)...)
	}
	return warnings
}

// AddSupport adds the end of support to a status. It is that of the version which runs, since the file may be ahead:
// the platform's, or else that of the oldest kubelet.
func (c *Cluster) AddSupport(status *Status, now time.Time) {
	if !c.File.InstallsKubernetes() {
		return
	}
	var kubelets []string
	for _, node := range status.Nodes {
		if node.Version != "" {
			kubelets = append(kubelets, withoutBuild(node.Version))
		}
	}
	version := c.File.Kubernetes.Version
	if len(kubelets) > 0 {
		version = slices.MinFunc(kubelets, release.Compare)
	}
	version = cmp.Or(c.platformVersion(), version)
	if end := calendarOf(c.File).End(version); !end.IsZero() {
		status.EndOfSupport = end.Format(time.DateOnly)
	}
	status.Warnings = append(status.Warnings, supportWarnings(c.File, version, now)...)
}

// withoutBuild returns v1.2.3 for v1.2.3-eks-abc and v1.2.3+dirty.
func withoutBuild(version string) string {
	if i := strings.IndexAny(version, "-+"); i >= 0 {
		return version[:i]
	}
	return version
}
