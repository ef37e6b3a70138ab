package network

import (
	"net"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

func (n Network) egressTable() *table {
	t := newTable(n.Link())
	if !n.Egress {
		return t
	}
	t.rule(t.chain("postrouting", nftables.ChainTypeNAT, nftables.ChainHookPostrouting, nftables.ChainPriorityNATSource),
		"egress of "+n.Subnet.String(),
		[]expr.Any{
			&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: sourceOffset, Len: 4},
			&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: 4, Mask: net.CIDRMask(n.Subnet.Bits(), 32), Xor: make([]byte, 4)},
			&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: n.Subnet.Addr().AsSlice()},
		},
		n.matchLink(expr.MetaKeyOIFNAME, expr.CmpOpNeq),
		[]expr.Any{&expr.Masq{}})

	// A machine that was made without egress has the gateway for its resolver, and keeps it.
	prerouting := t.chain("prerouting", nftables.ChainTypeNAT, nftables.ChainHookPrerouting, nftables.ChainPriorityNATDest)
	if !n.Resolver.IsValid() {
		return t
	}
	for _, protocol := range []byte{unix.IPPROTO_UDP, unix.IPPROTO_TCP} {
		t.rule(prerouting, "DNS to "+n.Resolver.String(),
			n.matchLink(expr.MetaKeyIIFNAME, expr.CmpOpEq),
			matchDestination(protocol, Gateway(n.Subnet), 53),
			[]expr.Any{
				&expr.Immediate{Register: 1, Data: n.Resolver.AsSlice()},
				&expr.NAT{Type: expr.NATTypeDestNAT, Family: unix.NFPROTO_IPV4, RegAddrMin: 1},
			})
	}
	return t
}

func matchDestination(protocol byte, address netip.Addr, port uint16) []expr.Any {
	return slices.Concat(
		matchHeader(expr.PayloadBaseNetworkHeader, destinationOffset, address.AsSlice()),
		matchMeta(expr.MetaKeyL4PROTO, expr.CmpOpEq, protocol),
		matchHeader(expr.PayloadBaseTransportHeader, portOffset, binaryutil.BigEndian.PutUint16(port)))
}

func (n Network) setEgress() error { return n.egressTable().set() }

func (n Network) egressDrift() (string, error) {
	switch present, same, err := n.egressTable().compare(); {
	case same || err != nil:
		return "", err
	case !n.Egress:
		return "egress is off, and its NAT rules are there", nil
	case !present:
		return "egress is on, and its NAT rules are missing", nil
	}
	return "its NAT rules or this computer's resolver have changed", nil
}
