package cluster

import (
	"context"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/node/stage/imagearchive"
)

// NodeLoad is what Load did on one node.
type NodeLoad = model.NodeLoad

// Load is selfmanaged.Cluster.Load.
func (c *Cluster) Load(ctx context.Context, images *imagearchive.Set, nodes []string, done func(NodeLoad)) error {
	backend, err := c.selfManaged()
	if err != nil {
		return err
	}
	return backend.Load(ctx, images, nodes, func(result NodeLoad) {
		result.Problem = c.Redactor.Redact(result.Problem)
		done(result)
	})
}
