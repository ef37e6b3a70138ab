package connect

import (
	"context"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube/addon/object"
	"github.com/strake-k8s/strake/internal/kube/drift"
)

// Objects reads and repairs what Strake and kubeadm put into the cluster. Package drift describes each method.
type Objects interface {
	FindDrift(ctx context.Context, wanted drift.Wanted) ([]drift.Finding, error)
	RepairDrift(ctx context.Context, wanted drift.Wanted, which func(object.Ref) bool) error
	AwaitParts(ctx context.Context, step *engine.Step, parts []drift.Part) error
}

func (c apiClient) FindDrift(ctx context.Context, wanted drift.Wanted) ([]drift.Finding, error) {
	return drift.Find(ctx, c.Client, wanted)
}

func (c apiClient) RepairDrift(ctx context.Context, wanted drift.Wanted, which func(object.Ref) bool) error {
	return drift.Repair(ctx, c.Client, wanted, which)
}

func (c apiClient) AwaitParts(ctx context.Context, step *engine.Step, parts []drift.Part) error {
	return drift.Await(ctx, c.Client, step, parts, ReadyTimeout)
}
