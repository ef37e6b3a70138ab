package agent

import (
	"bytes"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/google/nftables/userdata"
	"golang.org/x/sys/unix"
)

// nftRule is a rule in the agent's own table. Rules that refuse packets belong there: a refusal in any table is final,
// whatever the host's own rules accept.
type nftRule struct {
	// comment identifies the rule, so it has to differ whenever the expressions do.
	comment     string
	expressions []expr.Any
}

// Offsets in the IPv4 and TCP headers, and TCP's flags.
const (
	sourceOffset, destinationOffset, tcpFlagsOffset = 12, 16, 13
	flagFIN, flagSYN, flagRST, flagACK              = 0x01, 0x02, 0x04, 0x10
)

func (c Config) forwardRules() []nftRule {
	// A pod that calls a Service before kube-proxy has its rule would otherwise wait for a connection that never opens.
	return []nftRule{{
		comment: fmt.Sprintf("refuse connections from %s to a Service in %s that has no rule", c.PodCIDR, c.ServiceCIDR),
		expressions: slices.Concat(
			matchCIDR(sourceOffset, c.PodCIDR), matchCIDR(destinationOffset, c.ServiceCIDR),
			[]expr.Any{&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1}, &expr.Cmp{Register: 1, Data: []byte{unix.IPPROTO_TCP}}},
			matchBits(expr.PayloadBaseTransportHeader, tcpFlagsOffset, []byte{flagFIN | flagSYN | flagRST | flagACK}, []byte{flagSYN}),
			[]expr.Any{&expr.Reject{Type: unix.NFT_REJECT_TCP_RST}},
		),
	}}
}

func matchCIDR(offset uint32, cidr netip.Prefix) []expr.Any {
	return matchBits(expr.PayloadBaseNetworkHeader, offset, net.CIDRMask(cidr.Bits(), 32), cidr.Addr().AsSlice())
}

func matchBits(header expr.PayloadBase, offset uint32, mask, value []byte) []expr.Any {
	size := uint32(len(mask))
	return []expr.Any{
		&expr.Payload{DestRegister: 1, Base: header, Offset: offset, Len: size},
		&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: size, Mask: mask, Xor: make([]byte, size)},
		&expr.Cmp{Register: 1, Data: value},
	}
}

func (r nftRule) userData() []byte {
	return userdata.AppendString(nil, userdata.TypeComment, r.comment)
}

func nftTable() *nftables.Table {
	return &nftables.Table{Family: nftables.TableFamilyIPv4, Name: "strake-pod-network"}
}

// syncNFTables replaces the whole table in one transaction, unless it has just these rules.
func syncNFTables(rules []nftRule) error {
	var conn nftables.Conn
	table := nftTable()
	chain := &nftables.Chain{
		Table: table, Name: "forward", Type: nftables.ChainTypeFilter, Hooknum: nftables.ChainHookForward,
		// It comes after iptables' chain, where kube-proxy has its own answer for a Service with no endpoints.
		Priority: nftables.ChainPriorityRef(*nftables.ChainPriorityFilter + 10),
	}
	have, err := conn.GetRules(table, chain)
	if err == nil && slices.EqualFunc(have, rules, func(a *nftables.Rule, b nftRule) bool { return bytes.Equal(a.UserData, b.userData()) }) {
		return nil
	}
	deleteNFTable(&conn)
	conn.AddTable(table)
	conn.AddChain(chain)
	for _, rule := range rules {
		conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: rule.expressions, UserData: rule.userData()})
	}
	if err := conn.Flush(); err != nil {
		return fmt.Errorf("write the nftables table %s: %w", table.Name, err)
	}
	return nil
}

// deleteNFTable adds the table first, because deleting one that does not exist fails the transaction.
func deleteNFTable(conn *nftables.Conn) { conn.DelTable(conn.AddTable(nftTable())) }
