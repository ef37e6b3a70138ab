package model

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

// Upgrading reports whether no API server has the file's version yet. Once one has, the only way is forward, and a
// control plane that died meanwhile must be replaceable.
func (v View) Upgrading() bool {
	planes := v.ControlPlanes()
	behind := Filter(planes, func(m *Machine) bool {
		status := v.State(m).Status
		return status.ControlPlane.Version() != v.Settings.Version() && status.APIServerVersion != v.Settings.Version()
	})
	return len(planes) > 0 && len(behind) == len(planes)
}

// CheckSkew returns an error if a node cannot go from what it runs to the wanted version.
func CheckSkew(node string, status kubeadm.Status, wanted string) error {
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

// IsLaterMinor reports whether the version to is of a later minor version than from.
func IsLaterMinor(from, to string) bool {
	have, errFrom := version.ParseGeneric(from)
	want, errTo := version.ParseGeneric(to)
	return errFrom == nil && errTo == nil && want.Minor() > have.Minor()
}

const etcdTagField = "kubernetes.kubeadm.cluster.etcd.local.imageTag"

// WantedEtcd returns the image tag that the file leads to, or "" if it leaves that to kubeadm.
func (v View) WantedEtcd() string { return v.Settings.Shared().EtcdTag() }

// noEtcd reports whether there are control planes, and the image tag of none of their etcd members fits.
func (v View) noEtcd(fits func(tag string) bool) bool {
	planes := v.ControlPlanes()
	return len(planes) > 0 && !slices.ContainsFunc(planes, func(m *Machine) bool { return fits(v.State(m).Status.EtcdTag()) })
}

// ChangingEtcd reports whether etcd is to get another image tag, and no member has it yet.
func (v View) ChangingEtcd() bool {
	wanted := v.WantedEtcd()
	return wanted != "" && v.noEtcd(func(tag string) bool { return tag == wanted })
}

// UpgradingEtcd reports whether etcd is to get another minor version, and no member has it yet.
func (v View) UpgradingEtcd() bool {
	wanted := v.WantedEtcd()
	return wanted != "" && v.noEtcd(func(tag string) bool { return etcd.SameMinor(tag, wanted) })
}

// CheckEtcd checks the step from each member's version to the wanted one, whatever in the file leads to that.
func (v View) CheckEtcd() error {
	wanted := v.WantedEtcd()
	for _, m := range v.ControlPlanes() {
		status := v.State(m).Status
		running := status.EtcdTag()
		if wanted == "" {
			if status.ControlPlane.EtcdTag() == "" && status.ControlPlane.Version() == v.Settings.Version() {
				continue
			}
			return fmt.Errorf("%s runs etcd %s, and the file leaves the next version to kubeadm, so it cannot be checked. "+
				"Name a tag in %s, or take that line out", m.Config.Name, running, etcdTagField)
		}
		if running == wanted {
			continue
		}
		// A tag may be a mirror's own, so the member's word counts more. A newer tag may have run, though.
		tag := running
		if v.API != nil && !etcd.Older(wanted, tag) {
			running = cmp.Or(v.API.Etcd.Versions[v.State(m).Address].Server, tag)
		}
		err := etcd.CheckStep(running, wanted)
		_, belowFloor := errors.AsType[*etcd.FloorError](err)
		// Once one member has the new minor version, the only way is forward.
		if err == nil || belowFloor && !v.UpgradingEtcd() {
			continue
		}
		remedy := "Go there in steps with " + etcdTagField
		switch {
		case errors.Is(err, etcd.ErrDowngrade):
			remedy = fmt.Sprintf("Put back the bundle that the cluster had, or set %s to %s", etcdTagField, tag)
		case belowFloor && v.Upgrading() && v.File.Bundle.Path == "" && v.Profile.From == v1.FromUpstream && etcd.CheckStep(tag, wanted) != nil:
			remedy = fmt.Sprintf("Apply with kubernetes.version %s first, which brings the etcd that Strake pins for it, "+
				"or name such a release in %s", status.ControlPlane.Version(), etcdTagField)
		case belowFloor:
			remedy = "First apply a bundle that has such a release, or name one in " + etcdTagField
		}
		return fmt.Errorf("%s runs etcd %s and the file leads to %s, but %w. %s", m.Config.Name, running, wanted, err, remedy)
	}
	return nil
}

// CheckRestoredEtcd checks the step from the etcd that a backup was taken of, by its settings, to the wanted one.
func (v View) CheckRestoredEtcd(backup kubeadm.Values) error {
	taken, wanted := backup.EtcdTag(), v.WantedEtcd()
	if err := etcd.CheckStep(taken, wanted); err != nil {
		return fmt.Errorf("the backup is of etcd %q and the file leads to %q, but %w. Restore with the bundle that the cluster had, "+
			"or with %s set as in the backup, and change it after", taken, wanted, err, etcdTagField)
	}
	return nil
}
