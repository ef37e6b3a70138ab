package cluster

import (
	"context"
	"net/netip"
	"slices"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/host"
)

// roster is all that one node's preparation knows of other nodes. Ordinary workers are not in it, so adding or
// removing one touches no other.
type roster struct {
	controlPlanes []netip.Addr
	peers         []host.Peer
	// pending are the steps that will tell the addresses that are not valid yet.
	pending []engine.Address
}

// isFollowed reports whether a node is in the roster.
func isFollowed(node config.Node) bool { return node.ControlPlane() || len(node.ExtraHostnames) > 0 }

// follows reports whether an item is made from the roster.
func follows(item engine.Address) bool {
	return item.Kind() == "apiproxy" || item.Kind() == "hostsfile"
}

// roster lists the machines as they are now. The successor of a machine enters it when it has an address, and nothing
// waits for that: a rolling replacement would otherwise wait for its own end. spreadAddresses tells the nodes.
func (w *world) roster() roster {
	var r roster
	for _, m := range w.followed {
		var addresses []netip.Addr
		for _, s := range m.outgoing {
			if address := s.get().address; address.IsValid() {
				addresses = append(addresses, address)
				if s.node.ControlPlane() {
					r.controlPlanes = append(r.controlPlanes, address)
				}
			}
		}
		if m.site == nil || !isFollowed(m.Node) {
			continue
		}
		switch v := m.site.get(); {
		case v.address.IsValid():
			addresses = append(addresses, v.address)
		case len(m.outgoing) == 0 && !m.Skipped() && v.away == nil:
			addresses, r.pending = append(addresses, v.address), append(r.pending, hostAddress(m.Name))
		}
		if len(addresses) == 0 {
			continue
		}
		newest := addresses[len(addresses)-1]
		if m.ControlPlane() {
			r.controlPlanes = append(r.controlPlanes, newest)
		}
		if len(m.ExtraHostnames) > 0 {
			r.peers = append(r.peers, host.Peer{Node: m.Node, Address: newest})
		}
	}
	return r
}

// known leaves out the addresses that are still pending.
func (r roster) known() roster {
	return roster{
		controlPlanes: filter(r.controlPlanes, netip.Addr.IsValid),
		peers:         filter(r.peers, func(peer host.Peer) bool { return peer.Address.IsValid() }),
	}
}

// spreadAddresses brings the items that follow the roster up to date on every node that has them already.
func (w *world) spreadAddresses(ctx context.Context, step *engine.Step) error {
	return each(ctx, filter(w.staying(), func(s *site) bool { return s.get().facts != nil }), func(ctx context.Context, s *site) error {
		s.following.Lock()
		defer s.following.Unlock()
		step.Note("telling the other nodes")
		facts, _, err := w.gather(ctx, s)
		if err != nil {
			return err
		}
		s.set(func(v *view) { v.facts = facts })
		conn, err := w.connect(ctx, s)
		if err != nil {
			return err
		}
		items, err := w.hostItems(s, w.roster().known(), "")
		for _, item := range slices.DeleteFunc(items, func(item host.Item) bool { return !follows(item.Address) }) {
			if err == nil && item.Action == engine.Update {
				err = conn.Apply(ctx, nil, item)
			}
		}
		return err
	})
}
