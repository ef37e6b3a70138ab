package ops

import (
	"context"
	"fmt"
	"slices"

	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube/etcd"
	"github.com/strake-k8s/strake/internal/wait"
)

// awaitEtcd is the health check before a step that touches a control plane: it waits until allowed accepts etcd.
func (r *Runner) awaitEtcd(ctx context.Context, step *engine.Step, allowed func(model.Etcd) error) (seen model.Etcd, err error) {
	err = wait.Until(ctx, connect.ReadyTimeout, connect.ReadyInterval, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, connect.AskTimeout)
		defer cancel()
		if seen, err = r.ObserveEtcd(ctx); err == nil {
			err = allowed(seen)
		}
		if err != nil {
			step.Notef("waiting for etcd: %v", err)
		}
		return err
	})
	return seen, err
}

// prepareToStop waits until etcd can do without a control plane for a while, and takes the lead off it.
func (r *Runner) prepareToStop(ctx context.Context, step *engine.Step, m *model.Machine) error {
	_, err := r.awaitEtcd(ctx, step, func(e model.Etcd) error { return e.CanStop(r.State(m).Address) })
	if err != nil {
		return err
	}
	r.moveLeaderAway(ctx, m)
	return nil
}

// moveLeaderAway saves an election. If it fails, there is one.
func (r *Runner) moveLeaderAway(ctx context.Context, m *model.Machine) {
	if !slices.Contains(r.EtcdMachines(), m) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, connect.AskTimeout)
	defer cancel()
	_ = r.WithEtcd(ctx, m, func(client connect.Etcd) error { return client.MoveLeaderAway(ctx) })
}

// removeMember takes the member that find picks out of etcd, if there is one, once that keeps the quorum.
func (r *Runner) removeMember(ctx context.Context, step *engine.Step, find func(model.Etcd) (etcd.Member, bool)) error {
	seen, err := r.awaitEtcd(ctx, step, func(e model.Etcd) error {
		if member, ok := find(e); ok {
			return e.CanRemove(member)
		}
		return nil
	})
	member, ok := find(seen)
	if err != nil || !ok {
		return err
	}
	for _, m := range r.ControlPlanes() {
		if through, ok := seen.At(r.State(m).Address); ok && through.ID != member.ID && seen.Healthy[through.ID] {
			step.Notef("removing the etcd member %s", member)
			return r.WithEtcd(ctx, m, func(client connect.Etcd) error { return client.Remove(ctx, member.ID) })
		}
	}
	return fmt.Errorf("remove the etcd member %s: %w", member, model.ErrNoControlPlane)
}

func (r *Runner) removeMemberOf(ctx context.Context, step *engine.Step, m *model.Machine) error {
	return r.removeMember(ctx, step, func(e model.Etcd) (etcd.Member, bool) { return e.At(r.State(m).Address) })
}

func (r *Runner) removeStaleMember(ctx context.Context, step *engine.Step, stale etcd.Member) error {
	return r.removeMember(ctx, step, func(e model.Etcd) (etcd.Member, bool) {
		return stale, slices.ContainsFunc(e.Members, func(m etcd.Member) bool { return m.ID == stale.ID })
	})
}
