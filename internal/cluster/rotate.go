package cluster

import "context"

// PlanRotation plans a new key for the Secrets.
func (c *Cluster) PlanRotation(ctx context.Context) (*Plan, error) {
	backend, err := c.selfManaged()
	if err != nil {
		return nil, err
	}
	return c.newPlan(backend.PlanRotation(ctx))
}
