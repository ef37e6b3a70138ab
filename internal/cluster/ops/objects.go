package ops

import (
	"context"
	"fmt"

	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/kube/drift"
	"github.com/strake-k8s/strake/internal/node"
	"github.com/strake-k8s/strake/internal/wait"
)

func (r *Runner) repairObjects(ctx context.Context, step *engine.Step, op model.RepairObjects) error {
	client, err := r.AwaitAPI(ctx, step)
	if err != nil {
		return err
	}
	switch op := op.(type) {
	case model.RepairObject:
		return client.RepairDrift(ctx, r.API.Objects.Wanted, func(ref model.ObjectRef) bool { return ref == op.Ref })
	case model.AwaitParts:
		return client.AwaitParts(ctx, step, op.Parts)
	default:
		return r.restoreRights(ctx, client)
	}
}

// rewrite brings some of kubeadm's objects to the settings, and keeps what users own in them.
func (r *Runner) rewrite(ctx context.Context, step *engine.Step, which func(model.ObjectRef) bool) error {
	client, err := r.AwaitAPI(ctx, step)
	if err != nil {
		return err
	}
	// The API has answered, so there is a control plane.
	wanted, err := r.WantedObjects(ctx, r.ControlPlanes()[0], r.Settings)
	if err != nil {
		return err
	}
	return client.RepairDrift(ctx, wanted, which)
}

func (r *Runner) restoreRights(ctx context.Context, admin connect.API) error {
	var kubeconfig []byte
	if err := r.onControlPlane(ctx, func(k node.Kubeadm) (err error) { kubeconfig, err = k.IssueSuperuser(ctx); return err }); err != nil {
		return err
	}
	superuser, err := r.ClientWith(kubeconfig)
	if err != nil {
		return err
	}
	defer superuser.Close()
	if err := superuser.RepairDrift(ctx, drift.Wanted{Own: kube.Rights(nil, false)}, func(model.ObjectRef) bool { return true }); err != nil {
		return err
	}
	err = wait.Until(ctx, connect.AnswerTimeout, connect.ReadyInterval, func(ctx context.Context) error { _, err := admin.Marks(ctx); return err })
	if err != nil {
		return fmt.Errorf("the ClusterRoleBinding %s is in place, and admin.conf still has no rights. "+
			"If the ClusterRole cluster-admin was changed, restart an API server, which puts it back: %w", kube.AdminBinding, err)
	}
	return nil
}
