package cluster

import (
	"context"

	"github.com/strake-k8s/strake/internal/engine"
)

// PlanRotation plans a new key for the Secrets.
func (c *Cluster) PlanRotation(ctx context.Context) (*Plan, error) {
	backend, err := c.selfManaged()
	if err != nil {
		return nil, err
	}
	// The control planes are compared with the file, and may mount a service's file.
	if err := c.Gather(ctx, engine.Hosts); err != nil {
		return nil, err
	}
	return c.newPlan(backend.PlanRotation(ctx))
}
