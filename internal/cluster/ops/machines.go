package ops

import (
	"context"
	"errors"

	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/cluster/records"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/provider"
)

func (r *Runner) ensureMachine(ctx context.Context, step *engine.Step, n *model.Node) error {
	if err := r.createOrUpdate(ctx, step, n); err != nil {
		return err
	}
	machine := r.State(n.Current).Instance
	return errors.Join(records.AmendNode(r.env.Store, n.Name, func(record *model.NodeRecord) { record.Machine = machine.ID }), r.rememberNewVolumes(machine))
}

func (r *Runner) createOrUpdate(ctx context.Context, step *engine.Step, n *model.Node) error {
	if before := r.State(n.Current); before.Exists() {
		return r.recordInstance(n.Current)(r.env.Provider.Update(ctx, step, n.Node, before.Instance))
	}
	for _, m := range n.Outgoing {
		if err := records.AmendNode(r.env.Store, n.Name, func(record *model.NodeRecord) { record.Outgoing = r.State(m).Instance.ID }); err != nil {
			return err
		}
	}
	var boot provider.Boot
	if !r.ExistingHosts {
		var err error
		if boot, err = r.env.Access.Boot(n.Node); err != nil {
			return err
		}
	}
	return r.recordInstance(n.Current)(r.env.Provider.Create(ctx, step, n.Node, boot))
}

// startOutgoing starts an outgoing machine, and reads it.
func (r *Runner) startOutgoing(ctx context.Context, step *engine.Step, m *model.Machine) error {
	if err := r.recordInstance(m)(r.env.Provider.Start(ctx, step, r.State(m).Instance)); err != nil {
		return err
	}
	if err := r.awaitBoot(ctx, step, m); err != nil {
		return err
	}
	return r.Read(ctx, m)
}

// recordInstance returns a function that takes a provider's answer for a machine, and passes on its error.
func (r *Runner) recordInstance(m *model.Machine) func(provider.Machine, error) error {
	return func(instance provider.Machine, err error) error {
		if err == nil {
			r.Update(m, func(v *model.State) { *v = v.WithInstance(instance) })
		}
		return err
	}
}

// restart updates a machine, and ends when its node works again.
func (r *Runner) restart(ctx context.Context, step *engine.Step, n *model.Node) error {
	m := n.Current
	evicted, err := r.vacate(ctx, step, n)
	if err != nil {
		return err
	}
	r.env.Machines.Disconnect(r.State(m).Instance)
	if err := r.ensureMachine(ctx, step, n); err != nil {
		return err
	}
	if err := r.prepareHost(ctx, step, n); err != nil {
		return err
	}
	if r.API == nil {
		return nil
	}
	if err := r.repairNode(ctx, step, m, true); err != nil || len(evicted) == 0 {
		return err
	}
	client, err := r.AwaitAPI(ctx, step)
	if err != nil {
		return err
	}
	return client.WaitEvictedReady(ctx, step, evicted, connect.ReadyTimeout)
}

// vacate readies a node to go down: it drains it, and waits until etcd can do without it.
func (r *Runner) vacate(ctx context.Context, step *engine.Step, n *model.Node) (evicted []kube.Workload, err error) {
	// If its own API server is down already, going down may be its repair.
	if n.ControlPlane() && r.API != nil && r.InService(n.Current) && r.AskServer(ctx, n.Current) == nil {
		if err := r.requireOtherServers(ctx, step, n.Current, r.InService); err != nil {
			return nil, err
		}
	}
	var client connect.API
	if r.DrainsFirst(n) {
		if client, err = r.AwaitAPI(ctx, step); err != nil {
			return nil, err
		}
		if evicted, err = r.drain(ctx, step, client, n); err != nil {
			return nil, err
		}
	}
	if n.ControlPlane() && r.State(n.Current).Status.Joined() {
		if err = r.prepareToStop(ctx, step, n.Current); err != nil && client != nil {
			err = errors.Join(err, client.Uncordon(ctx, n.Name))
		}
	}
	return evicted, err
}

func (r *Runner) deleteMachines(ctx context.Context, step *engine.Step, n *model.Node) error {
	wellKnown := false
	for _, m := range n.Outgoing {
		wellKnown = wellKnown || model.InAddressBook(m.Config)
		if err := r.deleteMachine(ctx, step, m); err != nil {
			return err
		}
	}
	if n.Current == nil {
		if err := records.Nodes.Delete(r.env.Store, n.Name); err != nil {
			return err
		}
	}
	if !wellKnown {
		return nil
	}
	return r.updateAddressBooks(ctx, step)
}

func (r *Runner) deleteMachine(ctx context.Context, step *engine.Step, m *model.Machine) error {
	v := r.State(m)
	// A host that was never claimed holds nothing of ours, and may be someone else's.
	if r.ExistingHosts && r.IsOurs(m) {
		if err := r.clean(ctx, step, m); err != nil {
			return err
		}
	}
	r.Update(m, func(v *model.State) { *v = model.State{} })
	if err := r.env.Provider.Delete(ctx, step, v.Instance, r.Infrastructure.Request); err != nil {
		return err
	}
	return r.env.Machines.Forget(v.Instance)
}

// clean takes Kubernetes and all else of ours off an existing host.
func (r *Runner) clean(ctx context.Context, step *engine.Step, m *model.Machine) error {
	conn, err := r.Connect(ctx, m)
	if err != nil {
		return err
	}
	if r.State(m).Status.Began {
		if err := r.reset(ctx, step, m); err != nil {
			return err
		}
	}
	return conn.Clean(ctx, step)
}

func (r *Runner) protect(ctx context.Context, m *model.Machine, protected bool) error {
	if r.ExistingHosts {
		return r.claim(ctx, m, protected)
	}
	return r.env.Provider.Protect(ctx, r.State(m).Instance, protected)
}
