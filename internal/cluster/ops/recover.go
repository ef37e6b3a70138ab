package ops

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/cluster/records"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
)

// Recover gets back into the machines of a snapshot, and records them. adopted says that the listing has found objects
// which were not the state's.
func (r *Runner) Recover(ctx context.Context, adopted bool) ([]model.RecoveredMachine, error) {
	stale := r.RefuseStaleState() != nil
	var mu sync.Mutex
	var found []model.RecoveredMachine
	find := func(ctx context.Context, m *model.Machine) error {
		one, err := r.recoverMachine(ctx, m)
		mu.Lock()
		defer mu.Unlock()
		if one != nil {
			found = append(found, *one)
		}
		return err
	}
	// A node's key has to be pinned before it can be jumped through.
	for _, behindBastion := range []bool{false, true} {
		if err := connect.Each(ctx, model.Filter(r.Machines(), func(m *model.Machine) bool { return behindBastion == (r.BastionOf(m.Config) != nil) }), find); err != nil {
			return nil, err
		}
	}
	if len(found) == 0 && !adopted && !stale {
		return nil, r.env.Identity.NothingToRecover()
	}
	slices.SortFunc(found, func(a, b model.RecoveredMachine) int { return strings.Compare(a.Node, b.Node) })
	// A machine that cannot be read may hold the cluster.
	bootstrapped := r.Bootstrapped || slices.ContainsFunc(r.Machines(), func(m *model.Machine) bool { return r.State(m).Status.Done }) ||
		r.File.InstallsKubernetes() && slices.ContainsFunc(found, func(f model.RecoveredMachine) bool { return f.Fingerprint == "" })
	if err := errors.Join(r.recoverHostsID(), r.remember(bootstrapped, nil)); err != nil {
		return nil, err
	}
	return found, r.recoverRecords()
}

// recoverHostsID takes the id from existing hosts, which no listing shows.
func (r *Runner) recoverHostsID() error {
	var first *model.Machine
	for _, m := range model.Filter(r.Machines(), r.HasOurName) {
		switch id := r.State(m).Facts.Owner.ID; {
		case id == "" || !r.ExistingHosts:
		case first == nil:
			first = m
		case r.State(first).Facts.Owner.ID != id:
			return fmt.Errorf("%s and %s belong to two clusters that are both named %s: take one of them out of the file",
				first.Config.Name, m.Config.Name, r.File.Name)
		}
	}
	if first == nil {
		return nil
	}
	return r.env.Identity.TakeID(r.State(first).Facts.Owner.ID)
}

// recoverRecords records the nodes that have left the file and still have machines, and the hosts that have no id.
func (r *Runner) recoverRecords() error {
	for _, n := range r.Nodes {
		for _, m := range n.Machines() {
			unmarked := r.ExistingHosts && r.HasOurName(m) && r.State(m).Facts.Owner.ID == ""
			if !unmarked && n.Current != nil {
				continue
			}
			if err := records.AmendNode(r.env.Store, n.Name, func(record *model.NodeRecord) {
				record.Pool, record.ControlPlane, record.Unmarked = n.Pool, n.ControlPlane(), record.Unmarked || unmarked
				if n.Current == nil {
					record.Machine = ""
				}
			}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *Runner) recoverMachine(ctx context.Context, m *model.Machine) (*model.RecoveredMachine, error) {
	machine := r.State(m).Instance
	found := &model.RecoveredMachine{Node: m.Config.Name, Address: machine.Address}
	// A key that is pinned is never taken on trust again. An existing host is verified as always, and may have another id.
	if !r.ExistingHosts && r.env.Machines.HostKeyRotated(machine) {
		return nil, nil
	}
	if machine.Status == provider.Stopped {
		return found, nil
	}
	var err error
	if found.Fingerprint, err = r.env.Machines.Recover(ctx, m.Config, machine); err != nil {
		return nil, err
	}
	if err := r.ReadAnyHost(ctx, m); err != nil || !r.ExistingHosts {
		return found, err
	}
	// An existing host's tag is its owner mark.
	switch {
	case machine.Token != "" && (r.IsOurs(m) || !r.HasOurName(m)):
		return nil, nil
	case !r.HasOurName(m):
		return nil, r.env.Machines.Forget(machine)
	}
	step := &engine.Step{Address: model.MachineAddress(m.Config.Name), Action: engine.Create, Token: "recovered"}
	return found, r.recordInstance(m)(r.env.Provider.Create(ctx, step, m.Config, provider.Boot{}))
}
