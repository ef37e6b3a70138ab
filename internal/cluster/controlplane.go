package cluster

import (
	"context"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kubeadm"
)

// updateControlPlane records the new settings only once they are seen to work. Until then the next apply starts with
// this node again and reaches no other, and if the file is put back, the old manifests count as drift and return.
func (w *world) updateControlPlane(ctx context.Context, step *engine.Step, s *site) error {
	client, err := w.readyForKubeadm(ctx, step, s)
	if err != nil {
		return err
	}
	if err := w.prepareEtcd(ctx, step, s); err != nil {
		return err
	}
	if err := w.spare(ctx, step, s); err != nil {
		return err
	}
	before := s.get().status
	return w.onMachine(ctx, s, func(m kubeadm.Machine) error {
		step.Note("swapping the control plane's pods")
		swapped, err := m.UpdateControlPlane(ctx, before)
		if err != nil {
			return err
		}
		err = w.awaitControlPlane(ctx, step, s)
		if err == nil {
			err = client.WaitControlPlanePods(ctx, step, s.node.Name, swapped, readyTimeout)
		}
		if err != nil {
			return w.rollBack(ctx, m, before, swapped, err)
		}
		return m.KeepControlPlane(ctx)
	})
}
