package selfmanaged

import (
	"context"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/cluster/observe"
	"github.com/strake-k8s/strake/internal/cluster/ops"
	"github.com/strake-k8s/strake/internal/cluster/plan"
)

// EtcdStatus asks each member of etcd.
func (c *Cluster) EtcdStatus(ctx context.Context) (*model.EtcdReport, error) {
	snapshot, err := observe.Kubernetes(ctx, c.env)
	if err != nil {
		return nil, err
	}
	seen, err := observe.NewSession(c.env, snapshot).ObserveEtcd(ctx)
	if err != nil {
		return nil, err
	}
	status := model.NewStatus(c.env.File.Name)
	status.CheckEtcd(snapshot.View(), seen)
	status.Redact(c.options.Provider.Redactor.Redact)
	return status.EtcdReport(), nil
}

// PlanDefragment is plan.Defragment.
func (c *Cluster) PlanDefragment(ctx context.Context) (*model.Proposal, error) {
	snapshot, seen, err := observe.ForDefragment(ctx, c.env)
	if err != nil {
		return nil, err
	}
	planned, err := plan.Defragment(snapshot, seen)
	if err != nil {
		return nil, err
	}
	runner := ops.NewRunner(c.env, snapshot)
	return c.propose(runner, planned, c.unmarked(runner), nil)
}
