package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
)

// PlanDestroy plans the removal of all that Strake made. It also returns what will be kept.
func (c *Cluster) PlanDestroy(ctx context.Context) (plan *Plan, kept []string, err error) {
	if c.managed != nil {
		return c.planManagedDestroy(ctx)
	}
	w, err := c.observeFor(ctx, provider.Request{Destroy: true})
	if err != nil {
		return nil, nil, err
	}
	if err := cmp.Or(w.refuseStaleState(), w.refuseLostHosts(ctx)); err != nil {
		return nil, nil, err
	}
	skipped := w.condemn()
	// A machine that is deleted takes all on it along. An existing host has to be cleaned.
	if c.Provider.Adopts {
		if err := w.observeHosts(ctx, strict); err != nil {
			return nil, nil, err
		}
	}
	if err := w.refuseProtected(); err != nil {
		return nil, nil, err
	}
	p := w.newPlanner(engine.Addons)
	// Kept volumes need an id to be inherited by. Those that have an earlier one can keep it.
	p.unmarked = filter(c.census.Unmarked, func(o provider.Object) bool { return o.Kept && !slices.Contains(c.ownership.Inherits, o.ClusterID) })
	if err := p.askProvider(provider.Request{Destroy: true, Nodes: skipped}); err != nil {
		return nil, nil, err
	}
	p.add(filter(p.provided.Resources, func(r engine.Resource) bool { return r.Action == engine.Delete || r.Action == engine.None })...)
	p.warnings = slices.Concat(p.warnings, p.provided.Warnings, c.foreignWarnings())
	var silent []error
	for _, m := range w.members {
		for _, s := range m.outgoing {
			if away := s.get().away; away != nil {
				silent = append(silent, fmt.Errorf("%s cannot be cleaned: %w. To leave it as it is, give it `skip: true`", m.Name, away))
			}
		}
		if len(m.outgoing) > 0 {
			p.add(p.machine(m))
		}
	}
	if len(silent) > 0 {
		return nil, nil, errors.Join(silent...)
	}
	plan, err = p.result(func() error { return w.forget(skipped) })
	return plan, append(w.kept(skipped), p.provided.Kept...), err
}

// condemn makes every machine outgoing, but for those of skipped nodes, which it returns.
func (w *world) condemn() (skipped []config.Node) {
	for _, m := range w.members {
		// A host of the file that was never taken in is not Strake's to touch.
		ours := filter(m.sites(), func(s *site) bool { return s.get().machine.Token != "" })
		if m.Skipped() {
			if len(ours) > 0 {
				skipped = append(skipped, m.Node)
			}
			continue
		}
		m.site, m.outgoing = nil, ours
		m.diff = engine.Diff{Action: engine.Delete, Reason: "the cluster is destroyed"}
	}
	return skipped
}

func (w *world) refuseProtected() error {
	var errs []error
	for _, m := range w.members {
		if len(m.outgoing) > 0 && !m.Skipped() && w.protects(m) {
			errs = append(errs, fmt.Errorf("%s is protected. To destroy the cluster, give it `protect: false`", m.Name))
		}
	}
	return errors.Join(errs...)
}

func (w *world) kept(skipped []config.Node) []string {
	var kept []string
	for _, node := range skipped {
		kept = append(kept, node.Name+", which is skipped, and its state")
	}
	if w.Provider.Adopts {
		kept = append(kept, "the hosts, with their data disks and the packages that were installed")
	}
	if entries, _ := os.ReadDir(w.backupFolder()); len(entries) > 0 {
		kept = append(kept, "the backups in "+w.backupFolder())
	}
	return kept
}

// forget drops the state, but for what accounts for skipped machines and kept volumes.
func (w *world) forget(skipped []config.Node) error {
	if len(skipped) > 0 {
		founded := w.founded && slices.ContainsFunc(skipped, config.Node.ControlPlane)
		return w.putRecord(founded)
	}
	if err := errors.Join(w.access.Erase(), os.RemoveAll(w.sshFolder())); err != nil {
		return err
	}
	if len(volumeRecords.Keys(w.Store)) == 0 {
		return w.Store.Erase()
	}
	if err := w.putDestroyed(); err != nil {
		return err
	}
	// The pools' aliases give the next cluster's nodes the names that the volumes know them by.
	return w.dropTablesBut(string(clusterRecords), string(poolAliases), string(volumeRecords))
}
