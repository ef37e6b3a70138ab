package selfmanaged

import (
	"context"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/cluster/observe"
	"github.com/strake-k8s/strake/internal/cluster/ops"
	"github.com/strake-k8s/strake/internal/cluster/plan"
)

// PlanReboot is plan.Reboots.
func (c *Cluster) PlanReboot(ctx context.Context, request model.RebootRequest) (*model.Proposal, error) {
	snapshot, err := observe.ForReboot(ctx, c.env)
	if err != nil {
		return nil, err
	}
	planned, err := plan.Reboots(snapshot, request)
	if err != nil {
		return nil, err
	}
	runner := ops.NewRunner(c.env, snapshot)
	return c.propose(runner, planned, c.unmarked(runner), nil)
}
