package network

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"github.com/google/nftables/userdata"
	"golang.org/x/sys/unix"
)

const (
	publishedSuffix  = "-ports"
	publishedChain   = "forward"
	publishedComment = "port %d of %s to %s"
)

// Published says where ports of this computer's loopback lead.
type Published map[uint16]netip.AddrPort

// publishedTable forwards ports with no process and no sysctl. The kernel routes nothing from 127.0.0.1 to a link
// without route_localnet, which would also let machines reach all that listens on loopback. So a packet gets the
// gateway's address before conntrack sees it, and a reply gets 127.0.0.1 back after conntrack is done with it.
func (n Network) publishedTable() *table {
	t := newTable(n.Link() + publishedSuffix)
	if len(n.Published) == 0 {
		return t
	}
	loopback, gateway, ports := netip.AddrFrom4([4]byte{127, 0, 0, 1}), Gateway(n.Subnet), slices.Sorted(maps.Keys(n.Published))
	from := func(address netip.Addr) []expr.Any {
		return matchHeader(expr.PayloadBaseNetworkHeader, sourceOffset, address.AsSlice())
	}
	request := t.chain("request", nftables.ChainTypeFilter, nftables.ChainHookOutput, nftables.ChainPriorityRaw)
	for _, port := range ports {
		t.rule(request, fmt.Sprintf("port %d from %s", port, gateway),
			from(loopback), matchDestination(unix.IPPROTO_TCP, loopback, port), setAddress(sourceOffset, gateway))
	}
	forward := t.chain(publishedChain, nftables.ChainTypeNAT, nftables.ChainHookOutput, nftables.ChainPriorityNATDest)
	for _, port := range ports {
		to := n.Published[port]
		t.rule(forward, fmt.Sprintf(publishedComment, port, filepath.Base(n.Folder), to),
			from(gateway), matchDestination(unix.IPPROTO_TCP, loopback, port), []expr.Any{
				&expr.Immediate{Register: 1, Data: to.Addr().AsSlice()},
				&expr.Immediate{Register: 2, Data: binaryutil.BigEndian.PutUint16(to.Port())},
				&expr.NAT{Type: expr.NATTypeDestNAT, Family: unix.NFPROTO_IPV4, RegAddrMin: 1, RegProtoMin: 2},
			})
	}
	reply := t.chain("reply", nftables.ChainTypeFilter, nftables.ChainHookInput, nftables.ChainPriorityRef(*nftables.ChainPriorityNATSource+1))
	// An ICMP error quotes the request. Unless that is put back too, a client waits where it should be refused.
	const icmpChecksum, quoted = 2, 8
	t.rule(reply, "errors to loopback",
		matchMeta(expr.MetaKeyL4PROTO, expr.CmpOpEq, unix.IPPROTO_ICMP),
		matchHeader(expr.PayloadBaseTransportHeader, quoted+sourceOffset, slices.Concat(gateway.AsSlice(), loopback.AsSlice())),
		[]expr.Any{&expr.Immediate{Register: 1, Data: loopback.AsSlice()}, &expr.Payload{
			OperationType: expr.PayloadWrite, SourceRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: quoted + sourceOffset, Len: 4,
			CsumType: expr.CsumTypeInet, CsumOffset: icmpChecksum,
		}})
	t.rule(reply, "replies to loopback", n.matchLink(expr.MetaKeyIIFNAME, expr.CmpOpEq), from(loopback), setAddress(destinationOffset, loopback))
	return t
}

func setAddress(offset uint32, to netip.Addr) []expr.Any {
	return []expr.Any{&expr.Immediate{Register: 1, Data: to.AsSlice()}, &expr.Payload{
		OperationType: expr.PayloadWrite, SourceRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: offset, Len: 4,
		CsumType: expr.CsumTypeInet, CsumOffset: checksumOffset, CsumFlags: unix.NFT_PAYLOAD_L4CSUM_PSEUDOHDR,
	}}
}

// Publish makes n.Published the cluster's ports on this computer.
func (n Network) Publish() error { return n.publishedTable().set() }

// Loopback is who has which ports of this computer.
type Loopback struct {
	// Own are this cluster's.
	Own Published
	// Others has the name of the cluster for each port of another.
	Others map[uint16]string
}

// ReadLoopback asks the kernel, so it also finds clusters that are kept in another folder.
func (n Network) ReadLoopback() (Loopback, error) {
	found := Loopback{Own: Published{}, Others: map[uint16]string{}}
	tables, err := listTables()
	for _, t := range tables {
		if !strings.HasPrefix(t.Name, LinkPrefix) || !strings.HasSuffix(t.Name, publishedSuffix) {
			continue
		}
		// A chain that cannot be read forwards nothing.
		rules, _ := new(nftables.Conn).GetRules(t, &nftables.Chain{Name: publishedChain})
		for _, rule := range rules {
			var port uint16
			var cluster, to string
			comment, _ := userdata.GetString(rule.UserData, userdata.TypeComment)
			if _, err := fmt.Sscanf(comment, publishedComment, &port, &cluster, &to); err != nil {
				continue
			}
			if t.Name == n.Link()+publishedSuffix {
				found.Own[port], _ = netip.ParseAddrPort(to)
			} else {
				found.Others[port] = cluster
			}
		}
	}
	return found, err
}

// Listens reports whether a program of this computer listens on a port of localhost.
func Listens(port uint16) bool {
	return inUse(unix.AF_INET, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: int(port)}) ||
		inUse(unix.AF_INET6, &unix.SockaddrInet6{Addr: netip.IPv6Loopback().As16(), Port: int(port)})
}

// inUse binds and does not listen, so it is in nobody's way, not even in that of another Strake that asks.
func inUse(family int, address unix.Sockaddr) bool {
	socket, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(socket)
	return unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1) == nil && errors.Is(unix.Bind(socket, address), unix.EADDRINUSE)
}

// Holds reports whether the machine has an address at this moment.
func (p Port) Holds(address netip.Addr) bool {
	var addresses []net.Addr
	// A machine whose addresses cannot be read has none.
	_ = p.Namespace.Do(func() (err error) {
		addresses, err = net.InterfaceAddrs()
		return err
	})
	return slices.ContainsFunc(addresses, func(held net.Addr) bool { return strings.HasPrefix(held.String(), address.String()+"/") })
}
