package agent

import (
	"bytes"
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"
)

// A packet for another node's pod takes three steps, each with a table of the kernel's. A route leads to the first
// address of that node's pod CIDR, a neighbour entry gives that address the node's tunnelMAC, and an entry in the
// forwarding database (FDB) sends frames for that MAC address to the node.

// tables are the link's entries in those three.
type tables struct {
	routes map[netip.Prefix]netlink.Route
	// neighbours are by IP address, and fdb by MAC address.
	neighbours, fdb map[string]netlink.Neigh
	// hasDefaultRoute is about the whole host.
	hasDefaultRoute bool
}

func newTables() tables {
	return tables{routes: map[netip.Prefix]netlink.Route{}, neighbours: map[string]netlink.Neigh{}, fdb: map[string]netlink.Neigh{}}
}

func readTables(index int) (tables, error) {
	t := newTables()
	routes, routesErr := dump(func() ([]netlink.Route, error) { return netlink.RouteList(nil, netlink.FAMILY_V4) })
	for _, route := range routes {
		destination, _ := netipx.FromStdIPNet(route.Dst)
		if destination.Bits() <= 0 {
			t.hasDefaultRoute = true
		} else if route.LinkIndex == index {
			t.routes[destination] = route
		}
	}
	neighbours, neighboursErr := dump(func() ([]netlink.Neigh, error) { return netlink.NeighList(index, netlink.FAMILY_V4) })
	for _, entry := range neighbours {
		if entry.State&netlink.NUD_PERMANENT != 0 {
			t.neighbours[entry.IP.String()] = entry
		}
	}
	fdb, fdbErr := dump(func() ([]netlink.Neigh, error) { return netlink.NeighList(index, unix.AF_BRIDGE) })
	for _, entry := range fdb {
		if entry.IP != nil {
			t.fdb[entry.HardwareAddr.String()] = entry
		}
	}
	if err := cmp.Or(routesErr, neighboursErr, fdbErr); err != nil {
		return t, fmt.Errorf("read the routes of %s: %w", linkName, err)
	}
	return t, nil
}

// routedPeers returns the nodes to which the kernel has routes.
func routedPeers() (map[netip.Prefix]netip.Addr, error) {
	link, err := findLink(linkName)
	if link == nil {
		return nil, err
	}
	have, err := readTables(link.Attrs().Index)
	peers := map[netip.Prefix]netip.Addr{}
	for cidr, route := range have.routes {
		if route.Gw != nil {
			peers[cidr], _ = netipx.FromStdIP(have.fdb[tunnelMAC(cidr).String()].IP)
		}
	}
	return peers, err
}

func (a *agent) wantedTables(index int, have tables) tables {
	want := newTables()
	for cidr, address := range a.peers {
		gateway, mac := cidr.Addr(), tunnelMAC(cidr)
		if _, routed := have.routes[cidr]; !routed && !address.IsValid() {
			continue
		}
		want.routes[cidr] = netlink.Route{LinkIndex: index, Dst: netipx.PrefixIPNet(cidr), Gw: gateway.AsSlice(), Flags: int(netlink.FLAG_ONLINK)}
		want.neighbours[gateway.String()] = netlink.Neigh{LinkIndex: index, State: netlink.NUD_PERMANENT, IP: gateway.AsSlice(), HardwareAddr: mac}
		if address.IsValid() {
			want.fdb[mac.String()] = netlink.Neigh{
				LinkIndex: index, Family: unix.AF_BRIDGE, State: netlink.NUD_PERMANENT, Flags: netlink.NTF_SELF, IP: address.AsSlice(), HardwareAddr: mac,
			}
		}
	}
	// kube-proxy rewrites a Service's address only after the kernel has found some route for it. Once made, this route
	// stays, so that Services do not fail whenever the default route comes and goes.
	if _, routed := have.routes[a.ServiceCIDR]; routed || !have.hasDefaultRoute {
		want.routes[a.ServiceCIDR] = netlink.Route{LinkIndex: index, Dst: netipx.PrefixIPNet(a.ServiceCIDR), Src: a.Address.AsSlice(), Scope: netlink.SCOPE_LINK}
	}
	return want
}

func (a *agent) syncRoutes(link netlink.Link) error {
	have, err := readTables(link.Attrs().Index)
	if err != nil {
		return err
	}
	want := a.wantedTables(link.Attrs().Index, have)
	sameRoute := func(a, b netlink.Route) bool { return a.Gw.Equal(b.Gw) && a.Src.Equal(b.Src) }
	sameEntry := func(a, b netlink.Neigh) bool { return a.IP.Equal(b.IP) && bytes.Equal(a.HardwareAddr, b.HardwareAddr) }
	// A new route comes last, so that no packet takes it before it leads anywhere.
	return cmp.Or(slices.Concat(
		syncTable("FDB entry", have.fdb, want.fdb, sameEntry, netlink.NeighSet, netlink.NeighDel),
		syncTable("neighbour", have.neighbours, want.neighbours, sameEntry, netlink.NeighSet, netlink.NeighDel),
		syncTable("route to", have.routes, want.routes, sameRoute, netlink.RouteReplace, deleteRoute),
	)...)
}

// deleteRoute leaves out the flags that a listing shows, some of which the kernel refuses in a request.
func deleteRoute(route *netlink.Route) error {
	route.Flags = 0
	return netlink.RouteDel(route)
}

// syncTable touches only the entries that differ.
func syncTable[K comparable, V any](kind string, have, want map[K]V, same func(V, V) bool, set, remove func(*V) error) (errs []error) {
	for key, entry := range want {
		if old, exists := have[key]; exists && same(old, entry) {
			continue
		}
		if err := set(&entry); err != nil {
			errs = append(errs, fmt.Errorf("add the %s %v: %w", kind, key, err))
		}
	}
	for key, entry := range have {
		if _, wanted := want[key]; wanted {
			continue
		}
		if err := remove(&entry); err != nil {
			errs = append(errs, fmt.Errorf("delete the %s %v: %w", kind, key, err))
		}
	}
	return errs
}
