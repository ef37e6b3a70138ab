package cluster

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube/etcd"
)

// rollout gives the changes to a running cluster's hosts and nodes their turns, repairs first. It plays each change to
// etcd through as it goes, and refuses one that would cost the quorum.
type rollout struct {
	*turns

	tasks map[*member]task
	etcd  etcdView
}

// nodes plans and orders every node of a running cluster.
func (p *planner) nodes() error {
	r := &rollout{turns: p.newTurns(), tasks: map[*member]task{}}
	r.etcd = etcdView{members: slices.Clone(p.api.etcd.members), healthy: maps.Clone(p.api.etcd.healthy)}
	var planes, workers []*member
	for _, m := range p.members {
		if p.frozen(m) {
			continue
		}
		resource, what := p.node(m)
		p.add(resource)
		r.tasks[m] = what
		// A successor's host stands on its machine, and so is changed within the turn of the replacement.
		r.hadHostTurn[m] = p.replacesMachine(m)
		if m.ControlPlane() || m.hasOutgoingControlPlane() {
			planes = append(planes, m)
		} else {
			workers = append(workers, m)
		}
		if m.ControlPlane() && m.site != nil && p.whole(m.site) {
			p.add(p.controlPlane(m))
		}
	}
	if p.held {
		r.repairs(r.with(r.members, taskMend))
		r.hostTurns(r.members)
		return nil
	}
	if p.needsNewKubeadm() {
		r.hostTurns(planes)
	}
	r.turn(p.clusterAddress())
	r.repairs(r.with(r.members, taskMend))
	r.countRestoredEtcd()
	if err := r.controlPlanes(planes); err != nil {
		return err
	}
	r.workers(workers)
	return nil
}

func (r *rollout) with(members []*member, tasks ...task) []*member {
	return filter(members, func(m *member) bool { return slices.Contains(tasks, r.tasks[m]) })
}

// repairs has all that drifted put right before anything else is taken down. A repair that restarts something takes a turn.
func (r *rollout) repairs(members []*member) {
	var quiet []engine.Address
	var disruptive []*member
	for _, m := range members {
		switch address := nodeAddress(m.Name); {
		case r.byAddress[address].Disruption != "" || r.needsHostTurn(m) && r.isDown(m):
			disruptive = append(disruptive, m)
		case !r.needsHostTurn(m):
			quiet = append(quiet, address)
		}
	}
	// A node that is unreachable may never answer, and the others' repairs must not depend on that.
	if !r.held {
		r.await(quiet...)
	}
	r.inLanes(filter(disruptive, r.isDown), r.nodeTurn)
	r.inLanes(filter(disruptive, func(m *member) bool { return !r.isDown(m) }), r.nodeTurn)
}

// replacesMachine reports whether a node's old machine goes with a change to the node. If its successor has joined in an
// earlier apply, the old machine has left the cluster by then.
func (p *planner) replacesMachine(m *member) bool {
	return len(m.outgoing) > 0 && (m.site == nil || !p.whole(m.site))
}

// nodeTurn gives a node its turn, after that of its host. A new machine is no part of it, and so boots at once.
func (r *rollout) nodeTurn(m *member) {
	r.hostTurn(m)
	if r.replacesMachine(m) {
		r.turn(nodeAddress(m.Name), machineAddress(m.Name))
	} else {
		r.turn(nodeAddress(m.Name))
	}
}

func (r *rollout) controlPlanes(planes []*member) error {
	if err := r.staleMembers(); err != nil {
		return err
	}
	// What is broken goes first, since it holds the quorum down; what leaves goes last, when its successors are in.
	broken := r.with(planes, taskRejoin)
	slices.SortStableFunc(broken, func(a, b *member) int { return r.support(a) - r.support(b) })
	for _, m := range slices.Concat(broken, r.with(planes, taskJoin)) {
		if err := r.change(m); err != nil {
			return err
		}
	}
	r.hostTurns(planes)
	// Every API server is upgraded before any kubelet.
	for _, m := range planes {
		update := r.byAddress[controlPlaneAddress(m.Name)]
		if update == nil || update.Action == engine.None {
			continue
		}
		if err := r.etcd.canStop(m.site.get().address); err != nil && update.Disruption != "" && m.site.get().status.KubeletActive {
			return fmt.Errorf("%s cannot be restarted: %w", m.Name, err)
		}
		r.turn(update.Address)
	}
	for _, m := range slices.Concat(r.with(planes, taskUpdate), r.with(planes, taskReplace), r.with(planes, taskLeave)) {
		if err := r.change(m); err != nil {
			return err
		}
	}
	return r.leftovers(planes)
}

// support is what a node does for etcd's quorum: a member that is down counts against it. One that is up may belong to
// a node that is not whole, as after a joint start that was cut off.
func (r *rollout) support(m *member) (votes int) {
	for _, s := range m.sites() {
		switch voter, ok := r.etcd.at(s.get().address); {
		case !ok:
		case r.etcd.healthy[voter.ID]:
			votes++
		default:
			votes--
		}
	}
	return votes
}

// change gives a control plane its turn, and plays what that does to etcd.
func (r *rollout) change(m *member) error {
	r.nodeTurn(m)
	if r.tasks[m] == taskUpdate {
		if v := m.site.get(); r.runtimeOf(v).switches() {
			if err := r.etcd.canStop(v.address); err != nil {
				return fmt.Errorf("%s cannot be restarted for its new runtime: %w", m.Name, err)
			}
		}
		return nil
	}
	for _, s := range m.sites() {
		voter, ok := r.etcd.at(s.get().address)
		if !ok {
			continue
		}
		if err := r.remove(voter); err != nil {
			return fmt.Errorf("%s cannot leave etcd: %w", m.Name, err)
		}
	}
	if m.site != nil && m.ControlPlane() {
		// Real IDs are hashes, so a small one is free.
		id := uint64(len(r.etcd.healthy) + 1)
		r.etcd.members, r.etcd.healthy[id] = append(r.etcd.members, etcd.Member{ID: id, Name: m.Name, Started: true}), true
	}
	return nil
}

func (r *rollout) remove(voter etcd.Member) error {
	if err := etcd.CanRemove(r.etcd.members, r.etcd.healthy, voter.ID); err != nil {
		return err
	}
	r.etcd.members = slices.DeleteFunc(r.etcd.members, func(m etcd.Member) bool { return m.ID == voter.ID })
	return nil
}

// staleMembers plans the removal of etcd members of ours that belong to no machine. Each would block every later join.
func (r *rollout) staleMembers() error {
	var addresses []netip.Addr
	for _, m := range r.members {
		for _, s := range filter(m.sites(), func(s *site) bool { return s.node.ControlPlane() && s.get().exists() }) {
			// Any member may be that of a skipped machine whose address was never seen.
			if m.Skipped() && !s.get().address.IsValid() {
				return nil
			}
			addresses = append(addresses, s.get().address)
		}
	}
	for _, stale := range r.api.etcd.members {
		if slices.Contains(addresses, stale.PeerAddress) && stale.PeerAddress.IsValid() {
			continue
		}
		if !r.ownsEtcdMember(stale) {
			r.warnf("the etcd member %s, at %s, is not one that Strake added, so it stays and counts as down. "+
				"If it is gone, remove it with `etcdctl member remove %x`", stale, stale.PeerURL, stale.ID)
			continue
		}
		if err := r.remove(stale); err != nil {
			return fmt.Errorf("the etcd member %s belongs to no control plane, and cannot be removed: %w", stale, err)
		}
		address := engine.At("etcd-member", fmt.Sprintf("%x", stale.ID))
		r.add(engine.Resource{
			Address: address, Layer: engine.Kubernetes,
			Diff: engine.Diff{Action: engine.Delete, Reason: "no control plane has its address, " + stale.PeerURL},
			Down: func(ctx context.Context, step *engine.Step) error {
				return r.removeMember(ctx, step, func(e etcdView) (etcd.Member, bool) {
					return stale, slices.ContainsFunc(e.members, func(m etcd.Member) bool { return m.ID == stale.ID })
				})
			},
		})
		r.turn(address)
	}
	return nil
}

// leftovers covers the old machines whose successors joined in an earlier apply. They have left etcd by then.
func (r *rollout) leftovers(planes []*member) error {
	for _, m := range r.with(planes, taskNone, taskMend, taskUpdate) {
		for _, s := range m.outgoing {
			if voter, ok := r.etcd.at(s.get().address); ok {
				return fmt.Errorf("the old machine of %s is still the etcd member %s, although its successor has joined", m.Name, voter)
			}
		}
	}
	return nil
}

// workers come after the control planes: new ones all at once, the others pool by pool, maxUnavailable at a time.
func (r *rollout) workers(workers []*member) {
	joining := r.with(workers, taskJoin)
	r.hostTurns(joining)
	var joins []engine.Address
	for _, m := range joining {
		joins = append(joins, nodeAddress(m.Name))
	}
	r.turn(joins...)
	// Those that do not work go first, and those that leave go last, when their pods have the most room.
	r.inLanes(r.with(workers, taskRejoin), r.nodeTurn)
	updated := r.with(workers, taskUpdate)
	r.inLanes(filter(updated, r.isDown), r.nodeTurn)
	r.hostTurns(workers)
	r.inLanes(slices.DeleteFunc(updated, r.isDown), r.nodeTurn)
	for _, what := range []task{taskReplace, taskLeave} {
		r.inLanes(r.with(workers, what), r.nodeTurn)
	}
}
