package connect

import (
	"context"

	"github.com/strake-k8s/strake/internal/kube/etcd"
)

// Health is what a status asks of the API beside the Nodes.
type Health interface{}

// EtcdSpace looks after the size of a member's database. etcd.Client describes each method.
type EtcdSpace interface {
	Status(ctx context.Context) (etcd.Status, error)
	Compact(ctx context.Context) error
	Defragment(ctx context.Context) error
	AllowWrites(ctx context.Context) error
}
