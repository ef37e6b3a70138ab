// Package ops executes the steps of a plan. Each may be killed at any point and run again.
package ops

import (
	"context"
	"fmt"
	"sync"

	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/cluster/observe"
	"github.com/strake-k8s/strake/internal/engine"
)

// Runner executes the ops of one plan. All that it learns stays in its session: it never writes into the snapshot.
type Runner struct {
	*observe.Session

	env    *observe.Env
	prober prober
	// startedTogether has each *model.Machine that Bootstrap has started beside the first, and that has yet to be completed.
	startedTogether sync.Map
	// cgroupChecked has each *model.Machine whose cgroup v1 a step has checked and reported.
	cgroupChecked sync.Map
	// addressBookLocks has a channel for each *model.Machine, which is full while its address book is being written.
	addressBookLocks sync.Map
}

// NewRunner contacts nothing.
func NewRunner(env *observe.Env, snapshot *model.Snapshot) *Runner {
	return &Runner{Session: observe.NewSession(env, snapshot), env: env}
}

// Resources returns changes in the engine's form, with their ops bound to this runner.
func (r *Runner) Resources(changes []*model.Change) []engine.Resource {
	resources := make([]engine.Resource, len(changes))
	for i, c := range changes {
		resources[i] = engine.Resource{
			Address: c.Address, Layer: c.Layer, Needs: c.Needs, After: c.After, Barrier: c.Barrier, Identity: c.Identity,
			Diff: c.Diff, Up: r.act(c.Up), Down: r.act(c.Down), UpFirst: c.UpFirst,
		}
	}
	return resources
}

func (r *Runner) act(op model.Op) engine.Act {
	if op == nil {
		return nil
	}
	return func(ctx context.Context, step *engine.Step) error { return r.Run(ctx, step, op) }
}

// Run executes one op. It may be called concurrently for ops that the plan does not order.
func (r *Runner) Run(ctx context.Context, step *engine.Step, op model.Op) error {
	switch op := op.(type) {
	case model.Delegate:
		return op.Act(ctx, step)
	case model.EnsureMachine:
		return r.ensureMachine(ctx, step, op.Node)
	case model.DrainAndUpdateMachine:
		return r.restart(ctx, step, op.Node)
	case model.StartMachine:
		return r.startOutgoing(ctx, step, op.Machine)
	case model.StopMachine:
		return r.env.Provider.Stop(ctx, step, r.State(op.Machine).Instance)
	case model.DeleteMachines:
		return r.deleteMachines(ctx, step, op.Node)
	case model.Protect:
		return r.protect(ctx, op.Machine, op.Protected)

	case model.PrepareHost:
		return r.prepareHost(ctx, step, op.Node)
	case model.ApplyItem:
		return r.applyItem(ctx, step, op)

	case model.Bootstrap:
		return r.bootstrap(ctx, step, op.ControlPlanes, op.Together)
	case model.Restore:
		return r.restore(ctx, step, op.Backup)
	case model.Configure:
		return r.configure(ctx, step, op.BackupLabel)
	case model.UpdateSystem:
		return r.updateSystem(ctx, step, op.RollOut, op.RestartProxy)
	case model.AwaitAPI:
		_, err := r.AwaitAPI(ctx, step)
		return err
	case model.AwaitControlPlanes:
		return connect.Each(ctx, r.ControlPlanes(), func(ctx context.Context, m *model.Machine) error { return r.awaitControlPlane(ctx, step, m) })
	case model.AwaitAPIAddress:
		return r.awaitAPIAddress(ctx, step)
	case model.RemoveEtcdMember:
		return r.removeStaleMember(ctx, step, op.Member)

	case model.Join:
		return r.join(ctx, step, op.Node)
	case model.Leave:
		return r.leave(ctx, step, op.Node)
	case model.ClaimNode:
		return r.claimNode(ctx, step, op.Node)
	case model.RepairNode:
		return r.repairNode(ctx, step, op.Machine, op.WasUnreachable)
	case model.StartKubelet:
		_, err := r.repair(ctx, step, op.Machine, false)
		return err
	case model.UpdateKubelet:
		return r.updateKubelet(ctx, step, op.Machine, op.Drain)
	case model.UpdateControlPlane:
		return r.updateControlPlane(ctx, step, op.Machine)
	case model.RepairObjects:
		return r.repairObjects(ctx, step, op)
	case model.DefragmentEtcd:
		return r.defragmentEtcd(ctx, step, op)
	case model.Reboot:
		return r.reboot(ctx, step, op)
	case model.Reencrypt:
		return r.reencrypt(ctx, step, op.Rotate)
	case model.RaiseEtcdQuota:
		return r.raiseEtcdQuota(ctx, step, op.Machine)
	case model.RenewKubelet:
		return r.renewKubelet(ctx, op.Machine)
	case model.RenewControlPlane:
		return r.renewControlPlane(ctx, step, op.Machine, op.Await)
	}
	return fmt.Errorf("no step is defined for %T", op)
}
