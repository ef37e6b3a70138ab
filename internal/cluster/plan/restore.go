package plan

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
)

// Restore plans the machines and hosts that the file asks for, and the cluster of a backup on its first control plane.
// The plan is Partial: the other nodes join in the one after it.
func Restore(snapshot *model.Snapshot, archive *model.Backup) (*Plan, error) {
	p := newPlanner(snapshot, Request{Until: engine.Addons})
	if err := p.checkArchive(archive); err != nil {
		return nil, err
	}
	p.partial = true
	if err := errors.Join(p.refuseLosses(), p.infrastructure(), p.hosts()); err != nil {
		return nil, err
	}
	// The restore is on the first control plane, as Machines lists them.
	if planes := model.Filter(p.active(), func(n *model.Node) bool { return n.ControlPlane() }); len(planes) > 0 {
		if err := p.checkCgroups(planes[0].Current); err != nil {
			return nil, err
		}
	}
	var before []engine.Address
	for _, n := range p.Nodes {
		if n.Skipped() && n.ControlPlane() {
			return nil, fmt.Errorf("the control plane %s is skipped, and would go on with the old data", n.Name)
		}
		before = slices.Concat(before, p.prepared(n), []engine.Address{model.MachineAddress(n.Name)})
	}
	p.add(model.Change{
		Address: p.ClusterAddress(), Layer: engine.Kubernetes, After: before,
		Diff: engine.Diff{
			Action: engine.Replace, Reason: "from the backup of " + archive.Time.Local().Format(time.DateTime), Destructive: true,
			Disruption: "the API is down meanwhile, and every change since the backup is undone",
		},
		Up: model.Restore{Backup: archive},
	})
	return p.result()
}

func (p *planner) checkArchive(archive *model.Backup) error {
	if archive.Cluster != p.File.Name {
		return fmt.Errorf("the backup is of the cluster %s, and the file describes %s", archive.Cluster, p.File.Name)
	}
	taken, err := version.ParseSemantic(archive.KubernetesVersion)
	if err != nil {
		return fmt.Errorf("the backup's Kubernetes version: %w", err)
	}
	if wanted := version.MustParseSemantic(p.Settings.Version()); wanted.Minor() != taken.Minor() {
		return fmt.Errorf("the backup is of Kubernetes %s and the file says %s. Restore with %[1]s in the file, and upgrade after",
			taken, wanted)
	}
	settings := kubeadm.ParseValues(string(archive.Files[model.BackupSettingsFile]))
	return errors.Join(kubeadm.PKI(archive.Files).Check(), p.Settings.CheckEtcd(), kubeadm.CheckImmutable(settings.Changes(p.Settings.ControlPlane())),
		p.CheckRestoredEtcd(settings), p.CheckEncryption())
}
