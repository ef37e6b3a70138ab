package addon

import (
	"fmt"
	"strings"

	releasecommon "helm.sh/helm/v4/pkg/release/common"

	v1 "github.com/strake-k8s/strake/api/v1"
	kuberelease "github.com/strake-k8s/strake/internal/release"
)

// pin picks one pod network's version from a row of the table of releases.
type pin func(kuberelease.Charts) string

var pins = map[v1.CNI]pin{
	v1.CNICilium:  func(c kuberelease.Charts) string { return c.Cilium },
	v1.CNICalico:  func(c kuberelease.Charts) string { return c.Calico },
	v1.CNIFlannel: func(c kuberelease.Charts) string { return c.Flannel },
}

// minor is a chart's version without its patch release.
type minor struct{ major, minor int }

func minorOf(version string) (m minor) {
	// Helm loads no chart whose version has another form.
	_, _ = fmt.Sscanf(strings.TrimPrefix(version, "v"), "%d.%d", &m.major, &m.minor)
	return m
}

func (m minor) String() string { return fmt.Sprintf("%d.%d", m.major, m.minor) }

// since counts the steps from other to m. A new major version is one step.
func (m minor) since(other minor) int {
	if m.major != other.major {
		return m.major - other.major
	}
	return m.minor - other.minor
}

// rowsWith names the Kubernetes versions that have this minor version of the chart.
func (p pin) rowsWith(m minor) string {
	var names []string
	for _, row := range kuberelease.All() {
		if minorOf(p(row.Charts)) == m {
			names = append(names, row.Minor)
		}
	}
	return strings.Join(names, " or ")
}

// refuseChartJump refuses a version change of the pod network that its project does not support.
func (v *view) refuseChartJump() error {
	if v.addon.pin == nil || !v.upgrades() {
		return nil
	}
	finished := v.release.Info.Status == releasecommon.StatusDeployed
	return v.addon.pin.refuseJump(v.addon.release, v.release.Chart.Metadata.Version, v.addon.chart.Version, finished)
}

func (p pin) refuseJump(name, installed, pinned string, finished bool) error {
	from := minorOf(installed)
	var problem string
	var next minor
	switch steps := minorOf(pinned).since(from); {
	case steps < 0:
		remedy := "use a newer Strake"
		if rows := p.rowsWith(from); rows != "" {
			remedy = "raise kubernetes.version to " + rows
		}
		return fmt.Errorf("%s would go from %s down to %s, which is pinned for this Kubernetes version: %s, or undo its upgrade with `helm rollback`",
			name, installed, pinned, remedy)
	case steps > 1:
		next = minor{from.major, from.minor + 1}
		problem = fmt.Sprintf("%s would go from %s to %s, which is pinned for this Kubernetes version, and so skip %s", name, installed, pinned, next)
	case steps == 1 && !finished:
		next = from
		problem = fmt.Sprintf("%s would go to %s, but its upgrade to %s did not finish", name, pinned, installed)
	default:
		return nil
	}
	remedy := fmt.Sprintf("upgrade the release to %s with `helm upgrade`", next)
	if rows := p.rowsWith(next); rows != "" {
		remedy = fmt.Sprintf("apply with kubernetes.version at %s, or, if the cluster is past that, %s", rows, remedy)
	}
	return fmt.Errorf("%s. First %s", problem, remedy)
}
