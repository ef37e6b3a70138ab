package network

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"syscall"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/strake-k8s/strake/internal/provider/local/mounts"
)

const (
	// LinkPrefix begins the name of each cluster's link on the host, and of its nftables table.
	LinkPrefix = "strake-"

	// PortsDrift is what Drift says if only the published ports differ.
	PortsDrift = "the rules for its ports have changed"

	bridgeName = "br0"
	hostPort   = "host"
	// With this on, each bridged packet would also pass through the firewall and conntrack.
	bridgeFilter = "/proc/sys/net/bridge/bridge-nf-call-iptables"
)

// Network is one cluster's network as it should be.
type Network struct {
	// Folder is the cluster's. It alone is enough to delete the network.
	Folder string
	Subnet netip.Prefix
	Egress bool
	// Services is the range of Kubernetes' Services, if there is one.
	Services netip.Prefix
	// Resolver, if valid, gets the DNS queries that machines with egress send to the gateway.
	Resolver  netip.Addr
	Published Published
}

// Link returns the name of the host's end. A link's name has 15 bytes, too few for the cluster's.
func (n Network) Link() string {
	digest := sha256.Sum256([]byte(n.Folder))
	return fmt.Sprintf("%s%x", LinkPrefix, digest[:4])
}

func (n Network) hub() mounts.Namespace { return mounts.Namespace(filepath.Join(n.Folder, "netns")) }

// Drift says how the network and the ports of its running machines differ from what they should be, or returns "".
func (n Network) Drift(ports []Port) (string, error) {
	if !n.hub().Exists() {
		return "its bridge is gone, as after a restart of this computer", nil
	}
	var links map[string]netlink.Link
	err := n.hub().Do(func() (err error) {
		links, err = linksByName()
		return err
	})
	if err != nil {
		return "", err
	}
	bridge := links[bridgeName]
	if !isUp(bridge) {
		return "its bridge is down", nil
	}
	if !isPortOf(links[hostPort], bridge) || !hasAddress(n.Link(), n.at(Gateway(n.Subnet))) {
		return "its link to this computer is down", nil
	}
	if drift, err := n.egressDrift(); drift != "" || err != nil {
		return drift, err
	}
	for _, port := range ports {
		if !isPortOf(links[port.name()], bridge) || !n.isConfigured(port) {
			return fmt.Sprintf("the link or the routes of %s have changed", port.Address), nil
		}
	}
	if _, same, err := n.publishedTable().compare(); !same || err != nil {
		return PortsDrift, err
	}
	return "", nil
}

// Ensure creates or repairs everything except the machines' ports, and what Publish sets.
func (n Network) Ensure() error {
	if err := n.hub().Ensure(); err != nil {
		return err
	}
	if err := n.hub().Do(ensureBridge); err != nil {
		return fmt.Errorf("make the bridge: %w", err)
	}
	if err := n.connect(hostPort, mounts.Here, n.Link(), Gateway(n.Subnet)); err != nil {
		return fmt.Errorf("make the link %s: %w", n.Link(), err)
	}
	if err := raise(n.Link(), n.at(Gateway(n.Subnet))); err != nil {
		return fmt.Errorf("bring up the link %s: %w", n.Link(), err)
	}
	return n.setEgress()
}

func ensureBridge() error {
	if err := os.WriteFile(bridgeFilter, []byte("0"), 0); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	bridge := &netlink.Bridge{LinkAttrs: netlink.NewLinkAttrs()}
	bridge.Name = bridgeName
	if err := netlink.LinkAdd(bridge); err != nil && !errors.Is(err, unix.EEXIST) {
		return err
	}
	return netlink.LinkSetUp(bridge)
}

// Delete removes whatever there is of the network. The machines' ports are gone by then.
func (n Network) Delete() error {
	n.Egress, n.Published = false, nil
	if err := errors.Join(n.setEgress(), n.Publish()); err != nil {
		return err
	}
	// The links go first and one by one: left to the namespace's end, they would go later and all at once.
	if err := deleteLink(n.Link()); err != nil {
		return err
	}
	if n.hub().Exists() {
		if err := n.hub().Do(func() error { return deleteLink(bridgeName) }); err != nil {
			return err
		}
	}
	return n.hub().Remove()
}

// Dial connects through the cluster's own link, so that it fails, and takes no other route, when the link is gone.
func (n Network) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	// Looking up a name would leave by another link.
	if _, err := netip.ParseAddrPort(address); err != nil {
		return nil, fmt.Errorf("%s is not the IP address and port of a local machine", address)
	}
	dialer := net.Dialer{Control: func(_, _ string, socket syscall.RawConn) error {
		var bound error
		if err := socket.Control(func(fd uintptr) { bound = unix.BindToDevice(int(fd), n.Link()) }); err != nil {
			return err
		}
		if errors.Is(bound, unix.ENODEV) {
			return fmt.Errorf("the cluster's link %s is gone, and `strake apply` brings it back: %w", n.Link(), bound)
		}
		return bound
	}}
	return dialer.DialContext(ctx, network, address)
}

// HostClaims returns the ranges that this computer routes elsewhere than to this network.
func (n Network) HostClaims() ([]Claim, error) {
	links, err := linksByName()
	if err != nil {
		return nil, err
	}
	names := map[int]string{}
	for name, link := range links {
		names[link.Attrs().Index] = name
	}
	routes, err := dump(func() ([]netlink.Route, error) {
		return netlink.RouteListFiltered(unix.AF_INET, &netlink.Route{Table: unix.RT_TABLE_UNSPEC}, netlink.RT_FILTER_TABLE)
	})
	if err != nil {
		return nil, fmt.Errorf("list this computer's routes: %w", err)
	}
	var claims []Claim
	for _, route := range routes {
		// A shorter prefix is a default route, or one of the halves that a VPN overrides it with.
		if to, link := toPrefix(route.Dst), names[route.LinkIndex]; to.Bits() >= 8 && link != n.Link() {
			by := "a route of this computer"
			if link != "" {
				by += " through " + link
			}
			claims = append(claims, Claim{to, by})
		}
	}
	return claims, nil
}

func (n Network) at(address netip.Addr) netip.Prefix {
	return netip.PrefixFrom(address, n.Subnet.Bits())
}
