package cluster

import (
	"maps"
	"slices"
	"strconv"

	"github.com/strake-k8s/strake/internal/engine"
)

// turns is the one order of all that disrupts a node, in whatever layer. A turn waits for the one before it, so one
// node is down at a time, or maxUnavailable workers of a pool, and a failure stops all that would follow.
type turns struct {
	*planner

	// last are the changes that the next turn waits for.
	last []engine.Address
	// hadHostTurn has the nodes whose hosts' changes are in the order already.
	hadHostTurn map[*member]bool
}

// newTurns begins the order after the machines' restarts. A plan has only one.
func (p *planner) newTurns() *turns {
	return &turns{planner: p, last: slices.Clone(p.restarted), hadHostTurn: map[*member]bool{}}
}

// turn makes the changes at addresses the next turn.
func (t *turns) turn(addresses ...engine.Address) {
	if addresses = filter(addresses, t.changes); len(addresses) > 0 {
		for _, address := range addresses {
			t.after(address, t.last...)
		}
		t.last = addresses
		t.narrow()
	}
}

// await has the next turn wait for the changes at addresses too, which themselves wait for no turn.
func (t *turns) await(addresses ...engine.Address) {
	t.last = slices.Concat(t.last, filter(addresses, t.changes))
	t.narrow()
}

// narrow puts a barrier in the place of many last changes, since each change of the next turn waits for all of them.
func (t *turns) narrow() {
	if len(t.last) > 2 {
		barrier := engine.At("turn", strconv.Itoa(len(t.resources)))
		// In the lowest layer, so that --until never drops it.
		t.add(engine.Resource{Address: barrier, Layer: engine.Infrastructure, Barrier: true, After: t.last})
		t.last = []engine.Address{barrier}
	}
}

// inLanes has take give nodes their turns: control planes one by one, and then workers pool by pool, maxUnavailable at a time.
func (t *turns) inLanes(members []*member, take func(*member)) {
	pools := map[string][]*member{}
	for _, m := range members {
		if m.ControlPlane() || m.hasOutgoingControlPlane() {
			take(m)
		} else {
			pools[m.Pool] = append(pools[m.Pool], m)
		}
	}
	for _, pool := range slices.Sorted(maps.Keys(pools)) {
		width := max(1, t.File.Pools[pool].MaxUnavailable)
		lanes := slices.Repeat([][]engine.Address{t.last}, min(width, len(pools[pool])))
		for i, m := range pools[pool] {
			t.last = lanes[i%width]
			take(m)
			lanes[i%width] = t.last
		}
		t.last = slices.Concat(lanes...)
		t.narrow()
	}
}

// needsHostTurn reports whether a node's host has changes that disrupt and are not in the order yet.
func (t *turns) needsHostTurn(m *member) bool { return !t.hadHostTurn[m] && t.disruptsHost(m) }

// hostTurn gives a host's disruptive changes a turn, if they need one. It lasts until the host's other changes are done.
func (t *turns) hostTurn(m *member) {
	if t.needsHostTurn(m) {
		t.hadHostTurn[m] = true
		disruptions := t.hostDisruptions(m)
		t.turn(disruptions...)
		t.await(filter(t.items[m.Name], func(item engine.Address) bool { return !slices.Contains(disruptions, item) })...)
	}
}

func (t *turns) hostTurns(members []*member) { t.inLanes(filter(members, t.needsHostTurn), t.hostTurn) }

// hostDisruptions returns the changes to a node's host that running work will notice.
func (p *planner) hostDisruptions(m *member) []engine.Address {
	// A host that is new to the cluster runs nothing for it yet.
	if p.changes(hostAddress(m.Name)) {
		return nil
	}
	return filter(p.items[m.Name], func(item engine.Address) bool { return disrupts(p.byAddress[item].Diff) })
}

func (p *planner) disruptsHost(m *member) bool { return len(p.hostDisruptions(m)) > 0 }

func disrupts(diff engine.Diff) bool { return diff.Action != engine.None && diff.Disruption != "" }

// isDown reports whether a node is known to be out of service already, so that a change to it takes nothing down and may
// be its repair.
func (p *planner) isDown(m *member) bool {
	v := m.site.get()
	switch {
	case !p.founded:
		return false
	case !v.status.Joined() || !v.status.KubeletActive:
		return true
	case p.api == nil:
		return m.ControlPlane() && p.apiErr != nil
	}
	node, registered := p.api.nodes[m.Name]
	voter, _ := p.api.etcd.at(v.address)
	return !registered || !node.Ready && p.networked() || node.CordonedByStrake || m.ControlPlane() && !p.api.etcd.healthy[voter.ID]
}
