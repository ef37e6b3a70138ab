package network

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/strake-k8s/strake/internal/provider/local/mounts"
)

const (
	machineLink = "eth0"
	// routeMetric tells Strake's routes from those that are added inside a machine, and lets those win.
	routeMetric = 7700
)

// Port is a machine's connection to the network.
type Port struct {
	// ID is the machine's, of at most 14 bytes.
	ID        string
	Namespace mounts.Namespace
	Address   netip.Addr
}

func (p Port) name() string { return "m" + p.ID }

// Plug creates or repairs a port, with the machine's address and routes.
func (n Network) Plug(port Port) error {
	if !n.hub().Exists() {
		return errors.New("the cluster's network is gone: apply again")
	}
	if err := n.connect(port.name(), port.Namespace, machineLink, port.Address); err != nil {
		return fmt.Errorf("connect %s to the bridge: %w", port.Address, err)
	}
	err := port.Namespace.Do(func() error {
		if err := raise("lo", netip.MustParsePrefix("127.0.0.1/8")); err != nil {
			return err
		}
		if err := raise(machineLink, n.at(port.Address)); err != nil {
			return err
		}
		missing, extra, err := n.compareRoutes()
		for _, route := range extra {
			err = errors.Join(err, netlink.RouteDel(&route))
		}
		for _, route := range missing {
			err = errors.Join(err, netlink.RouteReplace(&route))
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("give the machine its address %s and routes: %w", port.Address, err)
	}
	return nil
}

// Cut ends all traffic through a port.
func (n Network) Cut(port Port) error {
	if !n.hub().Exists() {
		return nil
	}
	return n.hub().Do(func() error { return lower(port.name()) })
}

// Unplug removes a port.
func (n Network) Unplug(port Port) error {
	if !n.hub().Exists() {
		return nil
	}
	return n.hub().Do(func() error { return deleteLink(port.name()) })
}

func (n Network) isConfigured(port Port) bool {
	var configured bool
	err := port.Namespace.Do(func() error {
		missing, extra, err := n.compareRoutes()
		configured = len(missing)+len(extra) == 0 && hasAddress(machineLink, n.at(port.Address))
		return err
	})
	return configured && err == nil
}

// compareRoutes runs in a machine's namespace.
func (n Network) compareRoutes() (missing, extra []netlink.Route, err error) {
	link, err := netlink.LinkByName(machineLink)
	if err != nil {
		return nil, nil, err
	}
	route := func(to netip.Prefix) netlink.Route {
		return netlink.Route{LinkIndex: link.Attrs().Index, Priority: routeMetric, Dst: toIPNet(to)}
	}
	// A packet to a Service needs a route before kube-proxy can redirect it, and there may be no default one.
	if n.Services.Addr().Is4() {
		services := route(n.Services.Masked())
		services.Scope = netlink.SCOPE_LINK
		missing = append(missing, services)
	}
	if n.Egress {
		out := route(netip.PrefixFrom(netip.IPv4Unspecified(), 0))
		out.Gw = Gateway(n.Subnet).AsSlice()
		missing = append(missing, out)
	}
	present, err := dump(func() ([]netlink.Route, error) { return netlink.RouteList(link, unix.AF_INET) })
	if err != nil {
		return nil, nil, err
	}
	for _, have := range present {
		if have.Priority != routeMetric {
			continue
		}
		i := slices.IndexFunc(missing, func(want netlink.Route) bool { return toPrefix(want.Dst) == toPrefix(have.Dst) })
		if i >= 0 {
			missing = slices.Delete(missing, i, i+1)
		} else {
			have.Flags = 0 // The kernel reports flags, such as linkdown, that it refuses in a request.
			extra = append(extra, have)
		}
	}
	return missing, extra, nil
}
