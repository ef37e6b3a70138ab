package cluster

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/strake-k8s/strake/internal/kubeadm"
)

// refuseImpossibleChanges stops a plan that asks of a running cluster what it cannot do.
func (p *planner) refuseImpossibleChanges() error {
	for _, s := range p.controlPlanes() {
		if err := kubeadm.CheckImmutable(s.get().status.ControlPlane.Changes(p.settings.ControlPlane())); err != nil {
			return err
		}
	}
	for _, s := range p.sites() {
		if status := s.get().status; status.Done {
			if err := checkSkew(s.node.Name, status, p.settings.Version()); err != nil {
				return err
			}
		}
	}
	if !p.upgrading() {
		return nil
	}
	// A control plane that joined halfway would have a kubelet newer than the other API servers.
	for _, m := range p.members {
		switch {
		case !m.ControlPlane() && !m.hasOutgoingControlPlane():
		case m.Skipped():
			return fmt.Errorf("the control plane %s is skipped, so the cluster cannot be upgraded", m.Name)
		case len(m.outgoing) > 0 || m.site != nil && m.site.get().away == nil && !m.site.get().status.Joined():
			return fmt.Errorf("this would upgrade the cluster and also add, remove or replace the control plane %s. "+
				"Change the control planes first, and then the version", m.Name)
		}
	}
	return nil
}

// upgrading reports whether no API server has the file's version yet. Once one has, the only way is forward, and a
// control plane that died meanwhile must be replaceable.
func (p *planner) upgrading() bool {
	planes := p.controlPlanes()
	behind := filter(planes, func(s *site) bool {
		status := s.get().status
		return status.ControlPlane.Version() != p.settings.Version() && status.APIServerVersion != p.settings.Version()
	})
	return len(planes) > 0 && len(behind) == len(planes)
}

func (m *member) hasOutgoingControlPlane() bool {
	return len(filter(m.outgoing, func(s *site) bool { return s.node.ControlPlane() })) > 0
}

// checkSkew judges the step from what a node runs to the wanted version.
func checkSkew(node string, status kubeadm.Status, wanted string) error {
	want, err := version.ParseSemantic(wanted)
	if err != nil {
		return err
	}
	for _, running := range []string{status.APIServerVersion, status.KubeletVersion} {
		have, err := version.ParseSemantic(running)
		if err != nil {
			continue
		}
		if want.LessThan(have) {
			return fmt.Errorf("%s runs Kubernetes %s, and a cluster cannot be downgraded to %s. "+
				"Keep %[2]s, or restore a backup of the older version", node, running, wanted)
		}
		if running == status.APIServerVersion && want.Minor() > have.Minor()+1 {
			return fmt.Errorf("%s runs Kubernetes %s, and an upgrade cannot skip a minor version. "+
				"Apply a 1.%d release first, and go on one minor version at a time to %s", node, running, have.Minor()+1, wanted)
		}
	}
	return nil
}
