package model

import (
	"net/netip"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/host"
)

// AddressBook is all that one node's preparation knows of other nodes. Ordinary workers are not in it, so adding or
// removing one touches no other.
type AddressBook struct {
	ControlPlanes []netip.Addr
	Peers         []host.Peer
	// Pending are the steps that will tell the addresses that are not valid yet.
	Pending []engine.Address
}

// InAddressBook reports whether a node is in the address book.
func InAddressBook(node config.Node) bool { return node.ControlPlane() || len(node.ExtraHostnames) > 0 }

// UsesAddressBook reports whether an item is made from the address book.
func UsesAddressBook(item engine.Address) bool {
	return item.Kind() == "apiproxy" || item.Kind() == "hostsfile"
}

// AddressBook lists the machines as they are now. The successor of a machine enters it when it has an address, and nothing
// waits for that: a rolling replacement would otherwise wait for its own end. Its join updates the other nodes.
func (v View) AddressBook() AddressBook {
	var r AddressBook
	for _, n := range v.AddressBookNodes {
		var addresses []netip.Addr
		for _, m := range n.Outgoing {
			if address := v.State(m).Address; address.IsValid() {
				addresses = append(addresses, address)
				if m.Config.ControlPlane() {
					r.ControlPlanes = append(r.ControlPlanes, address)
				}
			}
		}
		if n.Current == nil || !InAddressBook(n.Node) {
			continue
		}
		switch known := v.State(n.Current); {
		case known.Address.IsValid():
			addresses = append(addresses, known.Address)
		case len(n.Outgoing) == 0 && !n.Skipped() && known.Unreachable == nil:
			addresses, r.Pending = append(addresses, known.Address), append(r.Pending, HostAddress(n.Name))
		}
		if len(addresses) == 0 {
			continue
		}
		newest := addresses[len(addresses)-1]
		if n.ControlPlane() {
			r.ControlPlanes = append(r.ControlPlanes, newest)
		}
		if len(n.ExtraHostnames) > 0 {
			r.Peers = append(r.Peers, host.Peer{Node: n.Node, Address: newest})
		}
	}
	return r
}

// Known leaves out the addresses that are still pending.
func (r AddressBook) Known() AddressBook {
	return AddressBook{
		ControlPlanes: Filter(r.ControlPlanes, netip.Addr.IsValid),
		Peers:         Filter(r.Peers, func(peer host.Peer) bool { return peer.Address.IsValid() }),
	}
}
