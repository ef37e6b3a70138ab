package network

import (
	"fmt"
	"net"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"github.com/google/nftables/userdata"
	"golang.org/x/sys/unix"
)

// Offsets in the headers of IPv4, and of TCP and UDP.
const (
	sourceOffset      = 12
	destinationOffset = 16
	portOffset        = 2
)

func (n Network) table() *nftables.Table {
	return &nftables.Table{Family: nftables.TableFamilyIPv4, Name: n.Link()}
}

// rules returns what the table should hold. Each rule's comment describes it fully, so rules are compared by comment.
func (n Network) rules() (chains []*nftables.Chain, rules []*nftables.Rule) {
	table := n.table()
	chain := func(name string, hook *nftables.ChainHook, priority *nftables.ChainPriority) *nftables.Chain {
		made := &nftables.Chain{Table: table, Name: name, Type: nftables.ChainTypeNAT, Hooknum: hook, Priority: priority}
		chains = append(chains, made)
		return made
	}
	rule := func(chain *nftables.Chain, comment string, steps ...expr.Any) {
		rules = append(rules, &nftables.Rule{
			Table: table, Chain: chain, Exprs: steps, UserData: userdata.AppendString(nil, userdata.TypeComment, comment),
		})
	}
	link := append([]byte(n.Link()), 0)
	rule(chain("postrouting", nftables.ChainHookPostrouting, nftables.ChainPriorityNATSource),
		"egress of "+n.Subnet.String(),
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: sourceOffset, Len: 4},
		&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: 4, Mask: net.CIDRMask(n.Subnet.Bits(), 32), Xor: make([]byte, 4)},
		&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: n.Subnet.Addr().AsSlice()},
		&expr.Meta{Key: expr.MetaKeyOIFNAME, Register: 1},
		&expr.Cmp{Op: expr.CmpOpNeq, Register: 1, Data: link},
		&expr.Masq{})

	// A machine that was made without egress has the gateway for its resolver, and keeps it.
	prerouting := chain("prerouting", nftables.ChainHookPrerouting, nftables.ChainPriorityNATDest)
	if !n.Resolver.IsValid() {
		return chains, rules
	}
	for _, protocol := range []byte{unix.IPPROTO_UDP, unix.IPPROTO_TCP} {
		rule(prerouting, "DNS to "+n.Resolver.String(),
			&expr.Meta{Key: expr.MetaKeyIIFNAME, Register: 1},
			&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: link},
			&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: destinationOffset, Len: 4},
			&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: Gateway(n.Subnet).AsSlice()},
			&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1},
			&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: []byte{protocol}},
			&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: portOffset, Len: 2},
			&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: binaryutil.BigEndian.PutUint16(53)},
			&expr.Immediate{Register: 1, Data: n.Resolver.AsSlice()},
			&expr.NAT{Type: expr.NATTypeDestNAT, Family: unix.NFPROTO_IPV4, RegAddrMin: 1})
	}
	return chains, rules
}

// setEgress replaces or removes the cluster's table, in one transaction.
func (n Network) setEgress() error {
	var firewall nftables.Conn
	// Adding the table first lets the deletion succeed even if there was none.
	firewall.DelTable(firewall.AddTable(n.table()))
	if n.Egress {
		firewall.AddTable(n.table())
		chains, rules := n.rules()
		for _, chain := range chains {
			firewall.AddChain(chain)
		}
		for _, rule := range rules {
			firewall.AddRule(rule)
		}
	}
	if err := firewall.Flush(); err != nil {
		return fmt.Errorf("set the nftables table %s: %w", n.Link(), err)
	}
	return nil
}

func (n Network) egressDrift() (string, error) {
	var firewall nftables.Conn
	tables, err := firewall.ListTablesOfFamily(nftables.TableFamilyIPv4)
	if err != nil {
		return "", fmt.Errorf("list nftables tables: %w", err)
	}
	present := slices.ContainsFunc(tables, func(t *nftables.Table) bool { return t.Name == n.Link() })
	switch {
	case present && !n.Egress:
		return "egress is off, and its NAT rules are there", nil
	case !present && n.Egress:
		return "egress is on, and its NAT rules are missing", nil
	case !present:
		return "", nil
	}
	chains, want := n.rules()
	var have []*nftables.Rule
	for _, chain := range chains {
		// A chain that cannot be read counts as empty.
		rules, _ := firewall.GetRules(n.table(), chain)
		have = append(have, rules...)
	}
	if !slices.EqualFunc(have, want, func(a, b *nftables.Rule) bool { return slices.Equal(a.UserData, b.UserData) }) {
		return "its NAT rules or this computer's resolver have changed", nil
	}
	return "", nil
}
