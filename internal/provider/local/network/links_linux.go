package network

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/strake-k8s/strake/internal/provider/local/mounts"
)

// connect makes sure of a veth from the bridge to another namespace.
func (n Network) connect(port string, far mounts.Namespace, peer string, address netip.Addr) error {
	var link netlink.Link
	err := n.hub().Do(func() (err error) {
		link, err = findLink(port)
		return err
	})
	if err == nil && link == nil {
		link, err = n.addVeth(port, far, peer, address)
	}
	if err != nil {
		return err
	}
	return n.hub().Do(func() error {
		bridge, err := netlink.LinkByName(bridgeName)
		if err != nil {
			return err
		}
		if err := netlink.LinkSetMaster(link, bridge); err != nil {
			return err
		}
		return netlink.LinkSetUp(link)
	})
}

func (n Network) addVeth(port string, far mounts.Namespace, peer string, address netip.Addr) (netlink.Link, error) {
	// The name may be taken by a link to an earlier bridge, whose namespace is lost and has not ended.
	if err := far.Do(func() error { return deleteLink(peer) }); err != nil {
		return nil, err
	}
	handle, err := os.Open(string(far))
	if err != nil {
		return nil, err
	}
	defer handle.Close()
	attrs := netlink.NewLinkAttrs()
	attrs.Name = port
	veth := netlink.NewVeth(attrs)
	veth.PeerName, veth.PeerNamespace = peer, netlink.NsFd(handle.Fd())
	// An address keeps its MAC, so no neighbour's ARP entry goes stale over a restart or a replacement.
	veth.PeerHardwareAddr = append(net.HardwareAddr{0x02, 0x77}, address.AsSlice()...)
	return veth, n.hub().Do(func() error { return netlink.LinkAdd(veth) })
}

// The functions below work in the calling thread's namespace.

// findLink returns nil for a link that is not there.
func findLink(name string) (netlink.Link, error) {
	link, err := netlink.LinkByName(name)
	if _, missing := errors.AsType[netlink.LinkNotFoundError](err); missing {
		return nil, nil
	}
	return link, err
}

func linksByName() (map[string]netlink.Link, error) {
	list, err := dump(netlink.LinkList)
	if err != nil {
		return nil, fmt.Errorf("list links: %w", err)
	}
	links := map[string]netlink.Link{}
	for _, link := range list {
		links[link.Attrs().Name] = link
	}
	return links, nil
}

// dump asks again for a list that changed while the kernel was sending it.
func dump[T any](list func() ([]T, error)) ([]T, error) {
	for {
		if items, err := list(); !errors.Is(err, netlink.ErrDumpInterrupted) {
			return items, err
		}
	}
}

func raise(name string, address netip.Prefix) error {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return err
	}
	if err := netlink.AddrReplace(link, &netlink.Addr{IPNet: toIPNet(address)}); err != nil {
		return err
	}
	return netlink.LinkSetUp(link)
}

func lower(name string) error {
	link, err := findLink(name)
	if link == nil {
		return err
	}
	return netlink.LinkSetDown(link)
}

func deleteLink(name string) error {
	link, err := findLink(name)
	if link == nil {
		return err
	}
	if err := netlink.LinkSetDown(link); err != nil && !errors.Is(err, unix.ENODEV) {
		return fmt.Errorf("bring down the link %s: %w", name, err)
	}
	if err := netlink.LinkDel(link); err != nil && !errors.Is(err, unix.ENODEV) {
		return fmt.Errorf("delete the link %s: %w", name, err)
	}
	return nil
}

func isUp(link netlink.Link) bool { return link != nil && link.Attrs().Flags&net.FlagUp != 0 }

func isPortOf(link, bridge netlink.Link) bool {
	return isUp(link) && link.Attrs().MasterIndex == bridge.Attrs().Index
}

// hasAddress reports whether a link is up with an address.
func hasAddress(name string, address netip.Prefix) bool {
	link, _ := findLink(name)
	if !isUp(link) {
		return false
	}
	addresses, _ := dump(func() ([]netlink.Addr, error) { return netlink.AddrList(link, unix.AF_INET) })
	return slices.ContainsFunc(addresses, func(a netlink.Addr) bool { return toPrefix(a.IPNet) == address })
}

func toIPNet(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), 32)}
}

func toPrefix(network *net.IPNet) netip.Prefix {
	prefix, _ := netip.ParsePrefix(network.String())
	return prefix
}
