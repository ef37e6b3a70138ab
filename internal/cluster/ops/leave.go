package ops

import (
	"context"

	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
)

// leave takes a node's outgoing machines out of the cluster.
func (r *Runner) leave(ctx context.Context, step *engine.Step, n *model.Node) error {
	client, err := r.AwaitAPI(ctx, step)
	if err != nil {
		return err
	}
	planes := model.Filter(n.Outgoing, func(m *model.Machine) bool { return m.Config.ControlPlane() })
	if len(planes) > 0 {
		if err := r.updateAddressBooks(ctx, step); err != nil {
			return err
		}
	}
	var evicted []kube.Workload
	// A Node whose machine is gone has no pod to evict.
	if len(n.Outgoing) > 0 {
		if evicted, err = r.drain(ctx, step, client, n); err != nil {
			return err
		}
	}
	for _, m := range planes {
		r.moveLeaderAway(ctx, m)
		if err := r.removeMemberOf(ctx, step, m); err != nil {
			return err
		}
	}
	// A kubelet that still ran would register its Node again.
	for _, m := range model.Filter(n.Outgoing, func(m *model.Machine) bool { return r.State(m).Status.Began }) {
		if err := r.reset(ctx, step, m); err != nil {
			return err
		}
	}
	if err := r.deleteNode(ctx, client, n); err != nil {
		return err
	}
	return client.WaitEvictedReady(ctx, step, evicted, connect.ReadyTimeout)
}

// drain empties a node, unless it has no Node of ours.
func (r *Runner) drain(ctx context.Context, step *engine.Step, client connect.API, n *model.Node) ([]kube.Workload, error) {
	if _, found, err := r.ourNode(ctx, client, n); err != nil || !found {
		return nil, err
	}
	settings := r.File.Kubernetes.Drain
	return client.Drain(ctx, step, n.Name, kube.DrainOptions{Timeout: settings.Timeout.Value(), Force: settings.Force})
}
