package connect

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/kube/etcd"
)

// Health is what a status asks of the API beside the Nodes.
type Health interface {
	SystemWorkloads(ctx context.Context) ([]kube.SystemWorkload, error)
}

// ReadHealth reads the Nodes and the workloads of kube-system side by side. It returns both or neither.
func ReadHealth(ctx context.Context, api API) (nodes map[string]kube.Node, workloads []kube.SystemWorkload, _ error) {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) { nodes, err = api.Nodes(ctx); return err })
	group.Go(func() (err error) { workloads, err = api.SystemWorkloads(ctx); return err })
	if err := group.Wait(); err != nil {
		return nil, nil, err
	}
	return nodes, workloads, nil
}

// EtcdSpace looks after the size of a member's database. etcd.Client describes each method.
type EtcdSpace interface {
	Status(ctx context.Context) (etcd.Status, error)
	Compact(ctx context.Context) error
	Defragment(ctx context.Context) error
	AllowWrites(ctx context.Context) error
}
