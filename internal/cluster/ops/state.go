package ops

import (
	"errors"
	"os"
	"slices"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/cluster/records"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/provider"
)

// Begin saves all that the steps rest on. The SSH key comes with the nodes' records, so that no copy of the state knows
// of a machine without having its key.
func (r *Runner) Begin(changes model.StateChanges) error {
	if err := r.remember(r.Bootstrapped, changes.Protection); err != nil {
		return err
	}
	for _, n := range r.Nodes {
		if n.Active() && !r.State(n.Current).Exists() {
			if err := r.env.Access.MakeSecrets(n.Node); err != nil {
				return err
			}
		}
	}
	if changes.BundleSource != "" {
		if err := records.BundleSources.Put(r.env.Store, r.File.Name, changes.BundleSource); err != nil {
			return err
		}
	}
	if changes.Builtins != nil {
		if err := records.Builtins.Put(r.env.Store, r.File.Name, changes.Builtins); err != nil {
			return err
		}
	}
	return records.Nodes.Delete(r.env.Store, changes.Forget...)
}

// remember brings the state up to what was observed and what the file says, before the first step. Protection
// changes only for the nodes in protect, since a plan has to show that.
func (r *Runner) remember(bootstrapped bool, protect map[string]bool) error {
	rows := map[string]model.NodeRecord{}
	var gone []string
	for _, n := range r.Nodes {
		record, known := records.Nodes.Get(r.env.Store, n.Name)
		record.Unmarked = slices.ContainsFunc(n.Machines(), r.ClaimedWithoutID)
		switch {
		case n.Current != nil:
			record.Pool, record.ControlPlane, record.Machine = n.Pool, n.ControlPlane(), r.State(n.Current).Instance.ID
			if protect[n.Name] || !known {
				record.Protect = n.Protected()
			}
			if address := r.State(n.Current).Address; address.IsValid() && len(n.Outgoing) == 0 {
				record.Address = address
			}
			rows[n.Name] = record
		case record.Unmarked:
			rows[n.Name] = record
		case len(n.Outgoing) == 0 && (!bootstrapped || r.API != nil && !r.API.Has(n.Name)):
			gone = append(gone, n.Name)
		}
	}
	// Once the state has an id, only these records tell which hosts without one are its own, so they go first.
	if r.env.Identity.Legacy() {
		if err := records.Nodes.PutAll(r.env.Store, rows); err != nil {
			return err
		}
	}
	if err := r.env.Identity.Begin(bootstrapped); err != nil {
		return err
	}
	return errors.Join(records.Nodes.PutAll(r.env.Store, rows), records.Nodes.Delete(r.env.Store, gone...), records.SaveVolumes(r.env.Store, r.View))
}

// rememberNewVolumes records the disks that a step has just given a machine.
func (r *Runner) rememberNewVolumes(machine provider.Machine) error {
	if r.ExistingHosts {
		return nil
	}
	rows := map[string]string{}
	for disk := range machine.Disks {
		if len(r.VolumesOf(machine.Node, disk)) == 0 {
			rows[model.VolumeKey(machine.Node, disk)] = ""
		}
	}
	return records.Volumes.PutAll(r.env.Store, rows)
}

// Forget ends a destroy. It drops the state, but for what accounts for skipped machines and kept volumes.
func (r *Runner) Forget(skipped []config.Node) error {
	if len(skipped) > 0 {
		bootstrapped := r.Bootstrapped && slices.ContainsFunc(skipped, config.Node.ControlPlane)
		return r.env.Identity.Save(bootstrapped)
	}
	if err := errors.Join(r.env.Access.Erase(), os.RemoveAll(records.SSHFolder(r.env.Folder))); err != nil {
		return err
	}
	if len(records.Volumes.Keys(r.env.Store)) == 0 {
		return r.env.Store.Erase()
	}
	if err := r.env.Identity.SaveDestroyed(); err != nil {
		return err
	}
	// The pools' aliases give the next cluster's nodes the names that the volumes know them by.
	return records.DropTablesBut(r.env.Store, string(records.Clusters), string(records.PoolAliases), string(records.Volumes))
}
