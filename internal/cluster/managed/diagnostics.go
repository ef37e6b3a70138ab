package managed

import (
	"context"

	"github.com/strake-k8s/strake/internal/cluster/connect"
)

// DiagnosticAPI returns a client whether or not the API is ready: one that is not may still answer.
func (c *Cluster) DiagnosticAPI(ctx context.Context) (connect.API, error) {
	if err := c.observeExisting(ctx); err != nil {
		return nil, err
	}
	client, err := c.askAPI(ctx)
	if client == nil {
		return nil, err
	}
	return connect.Kubernetes(client), nil
}
