package ops

import (
	"context"
	"fmt"
	"slices"

	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/cluster/records"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/provider"
)

// prepareHost waits for a machine, checks it, and marks it as this cluster's.
func (r *Runner) prepareHost(ctx context.Context, step *engine.Step, n *model.Node) error {
	m, machine := n.Current, r.State(n.Current).Instance
	// cloud-init may still write host keys, so it ends first.
	if err := r.awaitBoot(ctx, step, m); err != nil {
		return err
	}
	if !r.env.Machines.HostKeyRotated(machine) {
		if err := r.env.Machines.RotateHostKey(ctx, n.Node, machine); err != nil {
			return err
		}
	}
	if err := r.Read(ctx, m); err != nil {
		return err
	}
	if err := r.CheckHosts(m); err != nil {
		return err
	}
	if err := records.AmendNode(r.env.Store, n.Name, func(record *model.NodeRecord) { record.Address = r.State(m).Address }); err != nil {
		return err
	}
	return r.claim(ctx, m, r.Protects(n))
}

func (r *Runner) awaitBoot(ctx context.Context, step *engine.Step, m *model.Machine) error {
	waiting, done := step.Waiting(ctx)
	defer done()
	conn, err := r.env.Machines.Await(waiting, step, m.Config, r.State(m).Instance)
	if err != nil {
		return err
	}
	return conn.AwaitBoot(waiting, step)
}

// claim marks a host as its node's.
func (r *Runner) claim(ctx context.Context, m *model.Machine, protected bool) error {
	conn, err := r.Connect(ctx, m)
	if err != nil {
		return err
	}
	// A machine that Strake made has the mark of protection among its tags.
	owner := host.Owner{Cluster: r.File.Name, Node: m.Config.Name, ID: r.ID, Protect: protected && r.ExistingHosts}
	return conn.Claim(ctx, owner)
}

// UnmarkedHosts returns the hosts that stay and whose marks have no id yet.
func (r *Runner) UnmarkedHosts() (objects []provider.Object) {
	for _, m := range r.Staying() {
		if !r.IsOurs(m) || r.State(m).Facts.Owner.ID != "" {
			continue
		}
		objects = append(objects, provider.Object{Name: "the host " + m.Config.Name, Mark: func(ctx context.Context) error {
			if err := r.claim(ctx, m, r.Protects(r.Node(m.Config.Name))); err != nil {
				return err
			}
			return records.AmendNode(r.env.Store, m.Config.Name, func(record *model.NodeRecord) { record.Unmarked = false })
		}})
	}
	return objects
}

// applyItem makes a planned item again, with the addresses and facts that the apply has learnt, and applies that.
func (r *Runner) applyItem(ctx context.Context, step *engine.Step, op model.ApplyItem) error {
	m := op.Machine
	if op.Disruptive && r.API != nil {
		if _, err := r.AwaitAPI(ctx, step); err != nil {
			return err
		}
	}
	if r.ResumesSwitch(m, op.Address) {
		return r.resumeSwitch(ctx, step, m)
	}
	if model.UsesAddressBook(op.Address) {
		defer r.lockAddressBook(m)()
	}
	item, err := r.currentItem(m, op.Address)
	if err != nil || item.Action == engine.None {
		return err
	}
	switch {
	case op.Approved != nil:
		item = *op.Approved
	case item.Destructive:
		return fmt.Errorf("this would lose data, which the plan did not show: %s. Plan again", item.Reason)
	case item.RunsDisruptiveService(m.Config) && r.InService(m) && !op.Disruptive:
		return fmt.Errorf("this would drain the node, which the plan did not show: %s. Plan again", item.Reason)
	case item.RunsDisruptiveService(m.Config):
		return r.runDisruptive(ctx, step, m, item)
	}
	conn, err := r.Connect(ctx, m)
	if err != nil {
		return err
	}
	return conn.Apply(ctx, step, item)
}

// currentItem compares one item with what is known now. It is zero if the host has no such item.
func (r *Runner) currentItem(m *model.Machine, address engine.Address) (host.Item, error) {
	items, err := r.HostItems(m, r.AddressBook().Known(), address)
	i := slices.IndexFunc(items, func(item host.Item) bool { return item.Address == address })
	if err != nil || i < 0 {
		return host.Item{}, err
	}
	return items[i], nil
}

// lockAddressBook keeps a step with older addresses from writing after one with newer.
func (r *Runner) lockAddressBook(m *model.Machine) (unlock func()) {
	stored, _ := r.addressBookLocks.LoadOrStore(m, make(chan struct{}, 1))
	lock := stored.(chan struct{})
	lock <- struct{}{}
	return func() { <-lock }
}

// updateAddressBooks brings the items that use the address book up to date on every node that has them already.
func (r *Runner) updateAddressBooks(ctx context.Context, step *engine.Step) error {
	return connect.Each(ctx, model.Filter(r.Staying(), func(m *model.Machine) bool { return r.State(m).Facts != nil }), func(ctx context.Context, m *model.Machine) error {
		defer r.lockAddressBook(m)()
		step.Note("updating /etc/hosts and the API proxy on the other nodes")
		facts, _, err := r.ReadHost(ctx, m)
		if err != nil {
			return err
		}
		r.Update(m, func(v *model.State) { v.Facts = facts })
		conn, err := r.Connect(ctx, m)
		if err != nil {
			return err
		}
		items, err := r.HostItems(m, r.AddressBook().Known(), "")
		for _, item := range slices.DeleteFunc(items, func(item host.Item) bool { return !model.UsesAddressBook(item.Address) }) {
			if err == nil && item.Action == engine.Update {
				err = conn.Apply(ctx, nil, item)
			}
		}
		return err
	})
}
