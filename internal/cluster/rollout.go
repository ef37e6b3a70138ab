package cluster

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/etcd"
)

// rollout orders the changes to a running cluster's nodes, so that one thing is down at a time and a failure stops
// all that would follow. It plays each change to etcd through as it goes, and refuses one that would cost the quorum.
type rollout struct {
	*planner

	tasks map[*member]task
	// last are the changes that the next turn waits for.
	last []engine.Address
	etcd etcdView
}

// nodes plans and orders every node of a running cluster.
func (p *planner) nodes() error {
	r := &rollout{planner: p, tasks: map[*member]task{}, last: append([]engine.Address{p.clusterAddress()}, p.restarted...)}
	r.etcd = etcdView{members: slices.Clone(p.api.etcd.members), healthy: maps.Clone(p.api.etcd.healthy)}
	var planes, workers []*member
	for _, m := range p.members {
		if p.frozen(m) {
			continue
		}
		resource, what := p.node(m)
		p.add(resource)
		r.tasks[m] = what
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
		return nil
	}
	r.mendFirst()
	if err := r.controlPlanes(planes); err != nil {
		return err
	}
	r.workers(workers)
	return nil
}

func (r *rollout) with(members []*member, tasks ...task) []*member {
	return filter(members, func(m *member) bool { return slices.Contains(tasks, r.tasks[m]) })
}

// mendFirst has all that drifted put right before anything is taken down. A mend that restarts pods takes a turn.
func (r *rollout) mendFirst() {
	mended := r.with(r.members, taskMend)
	var quiet []engine.Address
	for _, m := range mended {
		if address := nodeAddress(m.Name); r.byAddress[address].Disruption == "" {
			quiet = append(quiet, address)
		}
	}
	r.last = append(r.last, quiet...)
	r.narrow()
	for _, m := range mended {
		if address := nodeAddress(m.Name); r.byAddress[address].Disruption != "" {
			r.turn(address)
		}
	}
}

// turn makes the changes at addresses the next turn.
func (r *rollout) turn(addresses ...engine.Address) {
	if addresses = filter(addresses, r.changes); len(addresses) > 0 {
		for _, address := range addresses {
			r.after(address, r.last...)
		}
		r.last = addresses
		r.narrow()
	}
}

// narrow puts a barrier in the place of many last changes, since each change of the next turn waits for all of them.
func (r *rollout) narrow() {
	if len(r.last) > 2 {
		barrier := engine.At("turn", strconv.Itoa(len(r.resources)))
		r.add(engine.Resource{Address: barrier, Layer: engine.Kubernetes, Barrier: true, After: r.last})
		r.last = []engine.Address{barrier}
	}
}

// steps returns the changes of one node's turn. A new machine is not among them, and so boots at once.
func steps(m *member) []engine.Address {
	if len(m.outgoing) > 0 {
		return []engine.Address{nodeAddress(m.Name), machineAddress(m.Name)}
	}
	return []engine.Address{nodeAddress(m.Name)}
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
	r.turn(steps(m)...)
	if r.tasks[m] == taskUpdate {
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

// staleMembers plans the removal of etcd members that belong to no machine. Each would block every later join.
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
	for _, m := range r.with(planes, taskNone, taskMend) {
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
	var joins []engine.Address
	for _, m := range r.with(workers, taskJoin) {
		joins = append(joins, nodeAddress(m.Name))
	}
	r.turn(joins...)
	// Those that do not work go first, and those that leave go last, when their pods have the most room.
	for _, what := range []task{taskRejoin, taskUpdate, taskReplace, taskLeave} {
		pools := map[string][]*member{}
		for _, m := range r.with(workers, what) {
			pools[m.Pool] = append(pools[m.Pool], m)
		}
		for _, pool := range slices.Sorted(maps.Keys(pools)) {
			r.lanes(pools[pool], max(1, r.File.Pools[pool].MaxUnavailable))
		}
	}
}

func (r *rollout) lanes(members []*member, width int) {
	lanes := slices.Repeat([][]engine.Address{r.last}, min(width, len(members)))
	for i, m := range members {
		r.last = lanes[i%width]
		r.turn(steps(m)...)
		lanes[i%width] = r.last
	}
	r.last = slices.Concat(lanes...)
	r.narrow()
}
