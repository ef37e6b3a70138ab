package agent

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"unsafe"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"
)

const (
	linkName      = "strake.vx"
	vxlanID       = 1
	vxlanOverhead = 50
)

// tunnelMAC is the MAC address of the link on the node that has a pod CIDR. It is made from the CIDR, so nodes need not
// tell each other theirs.
func tunnelMAC(cidr netip.Prefix) net.HardwareAddr {
	mac := net.HardwareAddr{0x02, 0x53, 0, 0, 0, 0}
	copy(mac[2:], cidr.Addr().AsSlice())
	return mac
}

// dump repeats a netlink listing that a concurrent change has interrupted.
func dump[T any](list func() ([]T, error)) (items []T, err error) {
	for range 10 {
		if items, err = list(); !errors.Is(err, netlink.ErrDumpInterrupted) {
			break
		}
	}
	return items, err
}

// findLink returns nil if there is no such link.
func findLink(name string) (netlink.Link, error) {
	link, err := netlink.LinkByName(name)
	if _, missing := errors.AsType[netlink.LinkNotFoundError](err); missing {
		return nil, nil
	}
	return link, err
}

func deleteLink(name string) error {
	link, err := findLink(name)
	if link == nil {
		return err
	}
	return netlink.LinkDel(link)
}

func addressesOf(link netlink.Link) ([]netlink.Addr, error) {
	return dump(func() ([]netlink.Addr, error) { return netlink.AddrList(link, netlink.FAMILY_V4) })
}

func interfaceWith(address netip.Addr) (netlink.Link, error) {
	all, err := addressesOf(nil)
	if err != nil {
		return nil, fmt.Errorf("list addresses: %w", err)
	}
	for _, candidate := range all {
		if candidate.IP.Equal(address.AsSlice()) {
			return netlink.LinkByIndex(candidate.LinkIndex)
		}
	}
	return nil, fmt.Errorf("no interface has the address %s", address)
}

// podMTU returns an MTU that works even with an error, so that a wrong setting does not take the network down.
func (c Config) podMTU(uplink netlink.Link) (int, error) {
	room := uplink.Attrs().MTU - vxlanOverhead
	if c.MTU > room {
		return room, fmt.Errorf("kubernetes.vxlan.mtu is %d, and %s has room for only %d", c.MTU, uplink.Attrs().Name, room)
	}
	return cmp.Or(c.MTU, room), nil
}

func (a *agent) syncLink(uplink netlink.Link, mtu int) (netlink.Link, error) {
	link, err := a.ensureLink(uplink)
	if err != nil {
		return nil, err
	}
	if link.Attrs().MTU != mtu {
		if err := netlink.LinkSetMTU(link, mtu); err != nil {
			return nil, fmt.Errorf("set the MTU: %w", err)
		}
	}
	if link.Attrs().Flags&net.FlagUp == 0 {
		if err := netlink.LinkSetUp(link); err != nil {
			return nil, fmt.Errorf("open port %d/udp: %w", a.Port, err)
		}
	}
	if !a.own.IsValid() {
		return link, nil
	}
	if mac := tunnelMAC(a.own); !bytes.Equal(link.Attrs().HardwareAddr, mac) {
		if err := netlink.LinkSetHardwareAddr(link, mac); err != nil {
			return nil, fmt.Errorf("set the MAC address: %w", err)
		}
	}
	return link, syncAddress(link, a.own.Addr())
}

// ensureLink makes the link anew only if it differs in a setting that the kernel cannot change.
func (a *agent) ensureLink(uplink netlink.Link) (netlink.Link, error) {
	want := &netlink.Vxlan{
		LinkAttrs: netlink.NewLinkAttrs(), VxlanId: vxlanID, SrcAddr: a.Address.AsSlice(), VtepDevIndex: uplink.Attrs().Index, Port: a.Port,
	}
	// udev may replace the MAC address of a link that is created without one.
	want.Name, want.HardwareAddr = linkName, tunnelMAC(a.own)

	link, err := findLink(linkName)
	if err != nil {
		return nil, err
	}
	if have, ok := link.(*netlink.Vxlan); ok &&
		have.VxlanId == want.VxlanId && have.SrcAddr.Equal(want.SrcAddr) && have.VtepDevIndex == want.VtepDevIndex && have.Port == want.Port {
		return have, nil
	}
	if err := deleteLink(linkName); err != nil {
		return nil, err
	}
	if err := netlink.LinkAdd(want); err != nil {
		return nil, err
	}
	return netlink.LinkByName(linkName)
}

// syncAddress adds before it deletes, because a link that loses its last address loses its routes too.
func syncAddress(link netlink.Link, address netip.Addr) error {
	want := netlink.Addr{IPNet: netipx.AddrIPNet(address)}
	have, err := addressesOf(link)
	if err != nil || len(have) == 1 && have[0].Equal(want) {
		return err
	}
	err = netlink.AddrReplace(link, &want)
	for _, other := range have {
		if !other.Equal(want) {
			err = cmp.Or(err, netlink.AddrDel(link, &other))
		}
	}
	return err
}

// disableBrokenOffload has the kernel compute checksums on a host with VMware's network card, which gets those of
// VXLAN packets wrong.
func disableBrokenOffload() error {
	if cards, _ := filepath.Glob("/sys/bus/pci/drivers/vmxnet3/*:*"); len(cards) == 0 {
		return nil
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	// These are the kernel's ethtool_value, and its ifreq with a pointer in the union.
	value := struct{ command, on uint32 }{command: unix.ETHTOOL_STXCSUM}
	request := struct {
		name [unix.IFNAMSIZ]byte
		data unsafe.Pointer
		_    [16]byte
	}{data: unsafe.Pointer(&value)}
	copy(request.name[:], linkName)
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(socket), unix.SIOCETHTOOL, uintptr(unsafe.Pointer(&request))); errno != 0 {
		return fmt.Errorf("turn off checksum offload on %s: %w", linkName, errno)
	}
	return nil
}
