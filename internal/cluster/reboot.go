package cluster

import (
	"context"

	"github.com/strake-k8s/strake/internal/cluster/model"
)

// RebootRequest says which nodes to reboot.
type RebootRequest = model.RebootRequest

// PlanReboot plans the reboot of nodes, each in its turn. A Partial plan only starts those of them that are stopped, and
// NextReboot returns the request for the rest.
func (c *Cluster) PlanReboot(ctx context.Context, request RebootRequest) (*Plan, error) {
	backend, err := c.selfManaged()
	if err != nil {
		return nil, err
	}
	return c.newPlan(backend.PlanReboot(ctx, request))
}

// NextReboot returns the request for the plan that follows a partial one of PlanReboot.
func (p *Plan) NextReboot(request RebootRequest) RebootRequest {
	for _, change := range p.Changes {
		request.Started = append(request.Started, change.Address)
	}
	return request
}
