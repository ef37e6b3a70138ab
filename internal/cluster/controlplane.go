package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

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
		works := func() error {
			if err := w.awaitControlPlane(ctx, step, s); err != nil {
				return err
			}
			return client.WaitControlPlanePods(ctx, step, s.node.Name, swapped, readyTimeout)
		}
		if err := works(); err != nil {
			if failed := m.RollBack(ctx, slices.Sorted(maps.Keys(swapped))); failed != nil {
				return errors.Join(err, failed)
			}
			return fmt.Errorf("%w. The old pods are put back", err)
		}
		if err := m.UpdateEtcd(ctx, before); err != nil {
			return err
		}
		if err := works(); err != nil {
			return err
		}
		return m.KeepControlPlane(ctx)
	})
}
