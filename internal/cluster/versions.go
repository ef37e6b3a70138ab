package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/version"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/kube/etcd"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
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
	if err := cmp.Or(p.checkEtcd(), p.settings.CheckEtcd(), p.refuseOldKubelets()); err != nil {
		return err
	}
	if !p.upgrading() && !p.upgradingEtcd() {
		return nil
	}
	// A control plane that joined halfway would have a kubelet or an etcd newer than the others.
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
func (w *world) upgrading() bool {
	planes := w.controlPlanes()
	behind := filter(planes, func(s *site) bool {
		status := s.get().status
		return status.ControlPlane.Version() != w.settings.Version() && status.APIServerVersion != w.settings.Version()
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

const etcdTagField = "kubernetes.kubeadm.cluster.etcd.local.imageTag"

func (w *world) wantedEtcd() string { return w.settings.Shared().EtcdTag() }

// noEtcd reports whether there are control planes, and the image tag of none of their etcd members fits.
func (w *world) noEtcd(fits func(tag string) bool) bool {
	planes := w.controlPlanes()
	return len(planes) > 0 && !slices.ContainsFunc(planes, func(s *site) bool { return fits(s.get().status.EtcdTag()) })
}

// changingEtcd reports whether etcd is to get another image tag, and no member has it yet.
func (w *world) changingEtcd() bool {
	wanted := w.wantedEtcd()
	return wanted != "" && w.noEtcd(func(tag string) bool { return tag == wanted })
}

// upgradingEtcd reports whether etcd is to get another minor version, and no member has it yet.
func (w *world) upgradingEtcd() bool {
	wanted := w.wantedEtcd()
	return wanted != "" && w.noEtcd(func(tag string) bool { return etcd.SameMinor(tag, wanted) })
}

// checkEtcd judges the step from each member's version to the wanted one, whatever in the file leads to that.
func (p *planner) checkEtcd() error {
	wanted := p.wantedEtcd()
	for _, s := range p.controlPlanes() {
		status := s.get().status
		running := status.EtcdTag()
		if wanted == "" {
			if status.ControlPlane.EtcdTag() == "" && status.ControlPlane.Version() == p.settings.Version() {
				continue
			}
			return fmt.Errorf("%s runs etcd %s, and the file leaves the next version to kubeadm, so it cannot be checked. "+
				"Name a tag in %s, or take that line out", s.node.Name, running, etcdTagField)
		}
		if running == wanted {
			continue
		}
		// A tag may be a mirror's own, so the member's word counts more. A newer tag may have run, though.
		tag := running
		if p.api != nil && !etcd.Older(wanted, tag) {
			running = cmp.Or(p.api.etcd.versions[s.get().address].Server, tag)
		}
		err := etcd.CheckStep(running, wanted)
		_, belowFloor := errors.AsType[*etcd.FloorError](err)
		// Once one member has the new minor version, the only way is forward.
		if err == nil || belowFloor && !p.upgradingEtcd() {
			continue
		}
		remedy := "Go there in steps with " + etcdTagField
		switch {
		case errors.Is(err, etcd.ErrDowngrade):
			remedy = fmt.Sprintf("Put back the bundle that the cluster had, or set %s to %s", etcdTagField, tag)
		case belowFloor && p.upgrading() && p.File.Bundle.Path == "" && p.profile.From == v1.FromUpstream && etcd.CheckStep(tag, wanted) != nil:
			remedy = fmt.Sprintf("Apply with kubernetes.version %s first, which brings the etcd that Strake pins for it, "+
				"or name such a release in %s", status.ControlPlane.Version(), etcdTagField)
		case belowFloor:
			remedy = "First apply a bundle that has such a release, or name one in " + etcdTagField
		}
		return fmt.Errorf("%s runs etcd %s and the file leads to %s, but %w. %s", s.node.Name, running, wanted, err, remedy)
	}
	return nil
}

// checkRestoredEtcd judges the step from the etcd that a backup was taken of, by its settings, to the wanted one.
func (w *world) checkRestoredEtcd(backup kubeadm.Values) error {
	taken, wanted := backup.EtcdTag(), w.wantedEtcd()
	if err := etcd.CheckStep(taken, wanted); err != nil {
		return fmt.Errorf("the backup is of etcd %q and the file leads to %q, but %w. Restore with the bundle that the cluster had, "+
			"or with %s set as in the backup, and change it after", taken, wanted, err, etcdTagField)
	}
	return nil
}
