package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube/etcd"
	"github.com/strake-k8s/strake/internal/node"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/wait"
)

// restartTimeout bounds a plan's wait for a control plane that a killed apply left restarting.
const restartTimeout = 90 * time.Second

// awaitInterruptedSwaps lets the pods that a killed apply was swapping come up. A plan made meanwhile would take their
// etcd member for broken, and refuse to go on with the others.
func (w *world) awaitInterruptedSwaps(ctx context.Context) error {
	for _, s := range w.controlPlanes() {
		status := s.get().status
		if !status.Busy && !status.PodsDrifted() || len(status.ControlPlane.Changes(w.settings.ControlPlane())) == 0 {
			continue
		}
		status, err := w.refresh(ctx, s)
		if err != nil {
			return err
		}
		if !status.PodsDrifted() || !status.KubeletActive {
			continue
		}
		w.note(fmt.Sprintf("waiting up to %s for the control plane on %s, which an earlier apply was changing", restartTimeout, s.node.Name))
		// If it stays down, the plan shows that.
		_ = wait.Until(ctx, restartTimeout, readyInterval, func(ctx context.Context) error { return w.askServer(ctx, s) })
		// Its new etcd may have started meanwhile.
		if _, err := w.refresh(ctx, s); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// prepareEtcd readies etcd for a member's next minor version. It waits until etcd has finished its last upgrade, which it
// does some seconds after the last member has restarted: a member two minor versions ahead of the data does not start.
func (w *world) prepareEtcd(ctx context.Context, step *engine.Step, s *site) error {
	wanted, running := w.wantedEtcd(), s.get().status.EtcdTag()
	if etcd.Older(wanted, running) {
		return fmt.Errorf("etcd %s has started on %s since the plan, and %w", running, s.node.Name, etcd.ErrDowngrade)
	}
	if etcd.SameMinor(running, wanted) {
		return nil
	}
	_, err := w.awaitEtcd(ctx, step, func(e etcdView) error {
		for _, member := range e.members {
			if err := e.versions[member.PeerAddress].ReadyFor(wanted); err != nil {
				return fmt.Errorf("%s: %w", member, err)
			}
		}
		return nil
	})
	// Once a member has the new version, this has been done for all.
	if err != nil || !etcd.NeedsFreshLog(wanted) || !w.upgradingEtcd() {
		return err
	}
	step.Note("having etcd take a snapshot of its log")
	count := 0
	for _, plane := range w.controlPlanes() {
		count = max(count, plane.get().status.ControlPlane.EtcdSnapshotCount())
	}
	return w.withEtcd(ctx, s, func(client connect.Etcd) error { return client.FlushLog(ctx, count) })
}

// rollBack puts back the pods of a control plane whose change failed, and says so after the cause.
func (w *world) rollBack(ctx context.Context, s *site, m node.Kubeadm, before kubeadm.Status, cause error) error {
	if ctx.Err() != nil {
		return cause
	}
	// A script that failed, or whose connection did, has not told how far it got.
	swapped, err := m.SwappedPods(ctx)
	if err != nil || len(swapped) == 0 {
		return errors.Join(cause, err)
	}
	pods, outcome := slices.Sorted(maps.Keys(swapped)), "The old pods are put back"
	if old := before.ControlPlane.EtcdTag(); slices.Contains(pods, "etcd") && !etcd.SameMinor(old, w.wantedEtcd()) {
		if seen, silence := w.observeEtcd(ctx); !seen.canGoBack(s.get().address, old) {
			pods = slices.DeleteFunc(pods, func(pod string) bool { return pod == "etcd" })
			back := false
			if silence != nil {
				back, err = m.RollBackEtcdIfNeverRan(ctx)
			}
			if !back {
				outcome += ", but for etcd, which stays at its new minor version since it may have converted its data. " +
					"If it does not work, the way back is `strake restore` with " + w.lastBackupBeforeAChange()
			}
		}
	}
	if err := errors.Join(err, m.RollBack(ctx, pods)); err != nil {
		return errors.Join(cause, err)
	}
	return fmt.Errorf("%w. %s", cause, outcome)
}

// lastBackupBeforeAChange names it for a message. An earlier apply may have taken it, also on another computer.
func (w *world) lastBackupBeforeAChange() string {
	// The names begin with the time.
	entries, _ := os.ReadDir(w.backupFolder())
	for _, entry := range slices.Backward(entries) {
		if name := entry.Name(); strings.Contains(name, "Z-before-") && !strings.Contains(name, "restore") && filepath.Ext(name) == ".backup" {
			return filepath.Join(w.backupFolder(), name)
		}
	}
	return "the backup that was taken as the change began"
}

// canGoBack reports whether the members' answers show that one can get its old minor version again.
func (e etcdView) canGoBack(address netip.Addr, oldTag string) bool {
	if len(e.versions) == 0 || oldTag == "" {
		return false
	}
	allNew := true
	for _, versions := range e.versions {
		if etcd.Older(oldTag, versions.Storage) {
			return false
		}
		allNew = allNew && !etcd.SameMinor(oldTag, versions.Server)
	}
	// Once all members work with the new version, they convert their data at any moment.
	member, _ := e.at(address)
	return !allNew || !e.healthy[member.ID]
}

// countRestoredEtcd takes a member whose new etcd never ran for healthy, since it gets its old one back before
// another is stopped. Each step that stops one checks that.
func (r *rollout) countRestoredEtcd() {
	for _, s := range r.planner.controlPlanes() {
		v := s.get()
		if voter, ok := r.etcd.at(v.address); ok && v.status.EtcdNeverRan && len(v.status.Repairable()) > 0 {
			r.etcd.healthy[voter.ID] = true
		}
	}
}
