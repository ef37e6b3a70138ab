package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube/etcd"
	"github.com/strake-k8s/strake/internal/node"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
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
	return w.onMachine(ctx, s, func(m node.Kubeadm) error {
		step.Note("swapping the control plane's pods")
		err := w.swapPods(ctx, s, m, before, func(swapped map[string]time.Time) error {
			if err := w.awaitControlPlane(ctx, step, s); err != nil {
				return err
			}
			return client.WaitControlPlanePods(ctx, step, s.node.Name, swapped, readyTimeout)
		})
		if err != nil {
			return err
		}
		return m.KeepControlPlane(ctx)
	})
}

// swapPods gives a control plane its new pods, and rolls back unless await sees them work.
func (w *world) swapPods(ctx context.Context, s *site, m node.Kubeadm, before kubeadm.Status, await func(map[string]time.Time) error) error {
	updates := []func(context.Context, kubeadm.Status) (map[string]time.Time, error){m.UpdateControlPlane}
	// A lone member converts its data at once, so the other pods have to prove themselves while there is a way back.
	if len(w.etcdSites()) == 1 && !etcd.SameMinor(before.EtcdTag(), w.wantedEtcd()) {
		updates = slices.Insert(updates, 0, m.UpdateAllButEtcd)
	}
	for _, update := range updates {
		swapped, err := update(ctx, before)
		if err == nil {
			err = await(swapped)
		}
		if err != nil {
			return w.rollBack(ctx, s, m, before, err)
		}
	}
	return nil
}
