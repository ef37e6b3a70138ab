package ops

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/cluster/records"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube/etcd"
	"github.com/strake-k8s/strake/internal/node"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
)

// updateControlPlane records the new settings only once they are seen to work. Until then the next apply starts with
// this node again and reaches no other, and if the file is put back, the old manifests count as drift and return.
func (r *Runner) updateControlPlane(ctx context.Context, step *engine.Step, m *model.Machine) error {
	client, err := r.readyForKubeadm(ctx, step, m)
	if err != nil {
		return err
	}
	if err := r.prepareEtcd(ctx, step, m); err != nil {
		return err
	}
	if err := r.prepareToStop(ctx, step, m); err != nil {
		return err
	}
	before := r.State(m).Status
	return r.runKubeadm(ctx, m, func(k node.Kubeadm) error {
		step.Note("swapping the control plane's pods")
		err := r.swapPods(ctx, m, k, before, func(swapped map[string]time.Time) error {
			if err := r.awaitControlPlane(ctx, step, m); err != nil {
				return err
			}
			return client.WaitControlPlanePods(ctx, step, m.Config.Name, swapped, connect.ReadyTimeout)
		})
		if err != nil {
			return err
		}
		return k.CommitControlPlane(ctx)
	})
}

// raiseEtcdQuota ends when the member is part of the quorum again.
func (r *Runner) raiseEtcdQuota(ctx context.Context, step *engine.Step, m *model.Machine) error {
	status, err := r.Refresh(ctx, m)
	if err != nil {
		return err
	}
	if err := r.prepareToStop(ctx, step, m); err != nil {
		return err
	}
	step.Note("restarting etcd")
	if err := r.runKubeadm(ctx, m, func(k node.Kubeadm) error { return k.SetEtcdQuota(ctx, status) }); err != nil {
		return err
	}
	_, err = r.awaitEtcd(ctx, step, func(e model.Etcd) error {
		if member, _ := e.At(r.State(m).Address); !e.Healthy[member.ID] {
			return fmt.Errorf("the member on %s has not come back", m.Config.Name)
		}
		return nil
	})
	if err != nil {
		return err
	}
	// Its API server may need a write to start, which only the rest of the plan allows.
	limited, cancel := context.WithTimeout(ctx, otherServersTimeout)
	defer cancel()
	_ = r.awaitControlPlane(limited, step, m)
	return ctx.Err()
}

// swapPods gives a control plane its new pods, and rolls back unless await sees them work.
func (r *Runner) swapPods(ctx context.Context, m *model.Machine, k node.Kubeadm, before kubeadm.Status, await func(map[string]time.Time) error) error {
	updates := []func(context.Context, kubeadm.Status) (map[string]time.Time, error){k.UpdateControlPlane}
	// A lone member converts its data at once, so the other pods have to prove themselves while there is a way back.
	if len(r.EtcdMachines()) == 1 && !etcd.SameMinor(before.EtcdTag(), r.WantedEtcd()) {
		updates = slices.Insert(updates, 0, k.UpdateAllButEtcd)
	}
	for _, update := range updates {
		swapped, err := update(ctx, before)
		if err == nil {
			err = await(swapped)
		}
		if err != nil {
			return r.rollBack(ctx, m, k, before, err)
		}
	}
	return nil
}

// prepareEtcd readies etcd for a member's next minor version. It waits until etcd has finished its last upgrade, which it
// does some seconds after the last member has restarted: a member two minor versions ahead of the data does not start.
func (r *Runner) prepareEtcd(ctx context.Context, step *engine.Step, m *model.Machine) error {
	wanted, running := r.WantedEtcd(), r.State(m).Status.EtcdTag()
	if etcd.Older(wanted, running) {
		return fmt.Errorf("etcd %s has started on %s since the plan, and %w", running, m.Config.Name, etcd.ErrDowngrade)
	}
	if etcd.SameMinor(running, wanted) {
		return nil
	}
	_, err := r.awaitEtcd(ctx, step, func(e model.Etcd) error {
		for _, member := range e.Members {
			if err := e.Versions[member.PeerAddress].ReadyFor(wanted); err != nil {
				return fmt.Errorf("%s: %w", member, err)
			}
		}
		return nil
	})
	// Once a member has the new version, this has been done for all.
	if err != nil || !etcd.NeedsFreshLog(wanted) || !r.UpgradingEtcd() {
		return err
	}
	step.Note("having etcd take a snapshot of its log")
	count := 0
	for _, plane := range r.ControlPlanes() {
		count = max(count, r.State(plane).Status.ControlPlane.EtcdSnapshotCount())
	}
	return r.WithEtcd(ctx, m, func(client connect.Etcd) error { return client.FlushLog(ctx, count) })
}

// rollBack puts back the pods of a control plane whose change failed, and says so after the cause.
func (r *Runner) rollBack(ctx context.Context, m *model.Machine, k node.Kubeadm, before kubeadm.Status, cause error) error {
	if ctx.Err() != nil {
		return cause
	}
	// A script that failed, or whose connection did, has not told how far it got.
	swapped, err := k.SwappedPods(ctx)
	if err != nil || len(swapped) == 0 {
		return errors.Join(cause, err)
	}
	pods, outcome := slices.Sorted(maps.Keys(swapped)), "The old pods are put back"
	if old := before.ControlPlane.EtcdTag(); slices.Contains(pods, "etcd") && !etcd.SameMinor(old, r.WantedEtcd()) {
		if seen, silence := r.ObserveEtcd(ctx); !seen.CanGoBack(r.State(m).Address, old) {
			pods = slices.DeleteFunc(pods, func(pod string) bool { return pod == "etcd" })
			back := false
			if silence != nil {
				back, err = k.RollBackEtcdIfNeverRan(ctx)
			}
			if !back {
				outcome += ", but for etcd, which stays at its new minor version since it may have converted its data. " +
					"If it does not work, the way back is `strake restore` with " + r.lastBackupBeforeAChange()
			}
		}
	}
	if err := errors.Join(err, k.RollBack(ctx, pods)); err != nil {
		return errors.Join(cause, err)
	}
	return fmt.Errorf("%w. %s", cause, outcome)
}

// lastBackupBeforeAChange names it for a message. An earlier apply may have taken it, also on another computer.
func (r *Runner) lastBackupBeforeAChange() string {
	// The names begin with the time.
	entries, _ := os.ReadDir(records.BackupFolder(r.env.Folder))
	for _, entry := range slices.Backward(entries) {
		if name := entry.Name(); strings.Contains(name, "Z-before-") && !strings.Contains(name, "restore") && filepath.Ext(name) == ".backup" {
			return filepath.Join(records.BackupFolder(r.env.Folder), name)
		}
	}
	return "the backup that was taken as the change began"
}
