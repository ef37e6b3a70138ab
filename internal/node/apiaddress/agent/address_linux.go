package agent

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"
)

// link returns the interface that has the node's address, if the shared one is on the same network.
func (c Config) link() (netlink.Link, error) {
	all, err := netlink.AddrList(nil, netlink.FAMILY_V4)
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
		return nil, fmt.Errorf("list addresses: %w", err)
	}
	if slices.ContainsFunc(all, func(a netlink.Addr) bool { return a.IP.Equal(c.Address.AsSlice()) && a.Flags&unix.IFA_F_PERMANENT != 0 }) {
		return nil, fmt.Errorf("kubernetes.apiServer.address %s is set up on this host already: choose an address that nothing uses", c.Address)
	}
	i := slices.IndexFunc(all, func(a netlink.Addr) bool { return a.IP.Equal(c.NodeAddress.AsSlice()) })
	if i < 0 {
		return nil, fmt.Errorf("no interface has the address %s", c.NodeAddress)
	}
	if !slices.ContainsFunc(all, func(a netlink.Addr) bool { return a.LinkIndex == all[i].LinkIndex && a.Contains(c.Address.AsSlice()) }) {
		network, _ := netipx.FromStdIPNet(all[i].IPNet)
		return nil, fmt.Errorf("kubernetes.apiServer.address %s is outside this control plane's network, %s, so ARP cannot move it here", c.Address, network.Masked())
	}
	return netlink.LinkByIndex(all[i].LinkIndex)
}

// hold has the kernel keep the address for that long.
func (c Config) hold(life time.Duration, announce bool) error {
	link, err := c.link()
	if err != nil {
		return err
	}
	// As a /32 it brings no route, so the node's own connections do not start from it.
	seconds := int(life.Round(time.Second).Seconds())
	if err := netlink.AddrReplace(link, &netlink.Addr{IPNet: netipx.AddrIPNet(c.Address), ValidLft: seconds, PreferedLft: seconds}); err != nil {
		return fmt.Errorf("add %s to %s: %w", c.Address, link.Attrs().Name, err)
	}
	if !announce {
		return nil
	}
	return c.announce(link.Attrs())
}

func (c Config) drop() error {
	link, err := c.link()
	if err == nil {
		err = netlink.AddrDel(link, &netlink.Addr{IPNet: netipx.AddrIPNet(c.Address)})
	}
	if errors.Is(err, unix.EADDRNOTAVAIL) {
		return nil
	}
	return err
}

// announce sends a gratuitous ARP request, which has the neighbours forget the last holder.
func (c Config) announce(link *netlink.LinkAttrs) error {
	socket, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	// Ethernet, IPv4, the lengths of their addresses, and the code of a request.
	header := []byte{0, 1, 8, 0, 6, 4, 0, 1}
	packet := slices.Concat(header, link.HardwareAddr, c.Address.AsSlice(), make([]byte, 6), c.Address.AsSlice())
	return unix.Sendto(socket, packet, 0, &unix.SockaddrLinklayer{
		Protocol: binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ARP)),
		Ifindex:  link.Index, Halen: 6, Addr: [8]byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff},
	})
}
