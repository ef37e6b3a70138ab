package policy

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"github.com/mdlayher/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"
)

const (
	// Offsets in the IPv4 header, and of the destination port in those of TCP, UDP and SCTP.
	sourceOffset, destinationOffset, portOffset = 12, 16, 2
	// elementsAtOnce keeps a list of a set's elements within the 64 KiB of one netlink attribute.
	elementsAtOnce = 2000
	// socketBuffer has room for a whole transaction and its replies. The kernel allocates only what is used.
	socketBuffer = 256 << 20
)

var table = &nftables.Table{Family: nftables.TableFamilyINet, Name: "strake-policy"}

// The filter is on the last hook that a packet passes. By then a Service's address has been replaced with a pod's, also by
// IPVS, whose packets skip the forward hook. It comes before the source is masqueraded.
var (
	filterChain = &nftables.Chain{
		Table: table, Name: "filter", Type: nftables.ChainTypeFilter, Hooknum: nftables.ChainHookPostrouting,
		Priority: nftables.ChainPriorityRef(*nftables.ChainPriorityNATSource - 5),
	}
	sourcesChain = &nftables.Chain{
		Table: table, Name: "sources", Type: nftables.ChainTypeFilter, Hooknum: nftables.ChainHookForward, Priority: nftables.ChainPriorityFilter,
	}
	egressChain  = &nftables.Chain{Table: table, Name: "egress"}
	ingressChain = &nftables.Chain{Table: table, Name: "ingress"}
	chains       = []*nftables.Chain{egressChain, ingressChain, filterChain, sourcesChain}
)

// Table is the nftables table that holds a node's rules. It outlives the agent.
type Table struct {
	// Bridge is the device that the node's pods are on.
	Bridge string
	// written is nil if it is not known what the kernel has.
	written *Rules
}

// Write changes, in one transaction, what differs from the last rules that were written.
func (t *Table) Write(want Rules) error {
	conn, err := nftables.New(nftables.WithSockOptions(func(c *netlink.Conn) error {
		return errors.Join(c.SetReadBuffer(socketBuffer), c.SetWriteBuffer(socketBuffer))
	}))
	if err != nil {
		return err
	}
	have := t.written
	if t.written = nil; have == nil {
		have = &Rules{}
		conn.DelTable(conn.AddTable(table))
		conn.AddTable(table)
		for _, chain := range chains {
			conn.AddChain(chain)
		}
	}
	for name, addresses := range want.Sets {
		old, exists := have.Sets[name]
		if !exists {
			err = errors.Join(err, conn.AddSet(setNamed(name), nil))
		}
		err = errors.Join(err, sendElements(conn.SetAddElements, name, lacking(addresses, old)), sendElements(conn.SetDeleteElements, name, lacking(old, addresses)))
	}
	if have.Own != want.Own || have.Hosts != want.Hosts || !slices.Equal(have.Egress, want.Egress) || !slices.Equal(have.Ingress, want.Ingress) {
		for chain, rules := range t.expressions(want) {
			conn.FlushChain(chain)
			for _, rule := range rules {
				conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: rule})
			}
		}
	}
	for name := range have.Sets {
		if _, wanted := want.Sets[name]; !wanted {
			conn.DelSet(setNamed(name))
		}
	}
	if err == nil {
		err = conn.Flush()
	}
	if err != nil {
		return fmt.Errorf("write the nftables table %s: %w", table.Name, err)
	}
	t.written = &want
	return nil
}

// Check has the next Write replace the table if someone has deleted it, or has added or deleted rules in it.
func (t *Table) Check() {
	if t.written == nil {
		return
	}
	var conn nftables.Conn
	for chain, want := range t.expressions(*t.written) {
		if have, err := conn.GetRules(table, chain); err != nil || len(have) != len(want) {
			t.written = nil
		}
	}
}

// Delete removes the table, if there is one.
func (t *Table) Delete() error {
	var conn nftables.Conn
	t.written = nil
	if tables, err := conn.ListTablesOfFamily(table.Family); err != nil ||
		!slices.ContainsFunc(tables, func(other *nftables.Table) bool { return other.Name == table.Name }) {
		return err
	}
	conn.DelTable(table)
	return conn.Flush()
}

func setNamed(name string) *nftables.Set {
	return &nftables.Set{Table: table, Name: name, KeyType: nftables.TypeIPAddr}
}

// lacking returns those of the sorted addresses that others, which are sorted too, do not have.
func lacking(addresses, others []netip.Addr) (elements []nftables.SetElement) {
	for _, address := range addresses {
		for len(others) > 0 && others[0].Less(address) {
			others = others[1:]
		}
		if len(others) == 0 || others[0] != address {
			elements = append(elements, nftables.SetElement{Key: address.AsSlice()})
		}
	}
	return elements
}

func sendElements(send func(*nftables.Set, []nftables.SetElement) error, set string, elements []nftables.SetElement) error {
	for chunk := range slices.Chunk(elements, elementsAtOnce) {
		if err := send(setNamed(set), chunk); err != nil {
			return err
		}
	}
	return nil
}

// expressions returns each chain's rules.
func (t *Table) expressions(r Rules) map[*nftables.Chain][][]expr.Any {
	verdict := func(kind expr.VerdictKind) []expr.Any { return []expr.Any{&expr.Verdict{Kind: kind}} }
	accept, drop := verdict(expr.VerdictAccept), verdict(expr.VerdictDrop)
	ipv4 := []expr.Any{&expr.Meta{Key: expr.MetaKeyNFPROTO, Register: 1}, &expr.Cmp{Register: 1, Data: []byte{unix.NFPROTO_IPV4}}}
	fromBridge := []expr.Any{&expr.Meta{Key: expr.MetaKeyIIFNAME, Register: 1}, &expr.Cmp{Register: 1, Data: append([]byte(t.Bridge), 0)}}
	known := binaryutil.NativeEndian.PutUint32(expr.CtStateBitESTABLISHED | expr.CtStateBitRELATED)
	filter := [][]expr.Any{{
		&expr.Ct{Key: expr.CtKeySTATE, Register: 1},
		&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: 4, Mask: known, Xor: make([]byte, 4)},
		&expr.Cmp{Op: expr.CmpOpNeq, Register: 1, Data: make([]byte, 4)}, accept[0],
	}}
	for _, host := range r.Hosts {
		filter = append(filter, slices.Concat(ipv4, Addresses{Range: netipx.IPRangeFrom(host, host)}.match(sourceOffset), accept))
	}
	own := Addresses{Range: netipx.RangeOfPrefix(r.Own)}
	pods := Addresses{Range: netipx.IPRangeFrom(r.Own.Addr().Next().Next(), own.Range.To())}
	rules := map[*nftables.Chain][][]expr.Any{
		filterChain: append(filter,
			slices.Concat(ipv4, own.match(sourceOffset), []expr.Any{&expr.Verdict{Kind: expr.VerdictJump, Chain: egressChain.Name}}),
			slices.Concat(ipv4, own.match(destinationOffset), []expr.Any{&expr.Verdict{Kind: expr.VerdictJump, Chain: ingressChain.Name}})),
		// A pod could otherwise get round every policy with its IPv6 address, the node's, or one from elsewhere.
		sourcesChain: {slices.Concat(ipv4, pods.match(sourceOffset), accept), slices.Concat(fromBridge, drop)},
	}
	for chain, allowed := range map[*nftables.Chain][]Rule{egressChain: r.Egress, ingressChain: r.Ingress} {
		for _, rule := range allowed {
			rules[chain] = append(rules[chain], slices.Concat(ipv4, rule.match(), verdict(expr.VerdictReturn)))
		}
		rules[chain] = append(rules[chain], []expr.Any{&expr.Counter{}, drop[0]})
	}
	return rules
}

func (r Rule) match() []expr.Any {
	match := slices.Concat(r.From.match(sourceOffset), r.To.match(destinationOffset))
	if r.Protocol != "" {
		number := map[string]byte{"TCP": unix.IPPROTO_TCP, "UDP": unix.IPPROTO_UDP, "SCTP": unix.IPPROTO_SCTP}[r.Protocol]
		match = append(match, &expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1}, &expr.Cmp{Register: 1, Data: []byte{number}})
	}
	if r.First != 0 {
		match = append(match,
			&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: portOffset, Len: 2},
			&expr.Range{Register: 1, FromData: binary.BigEndian.AppendUint16(nil, r.First), ToData: binary.BigEndian.AppendUint16(nil, r.Last)})
	}
	return match
}

func (a Addresses) match(offset uint32) []expr.Any {
	load := &expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: offset, Len: 4}
	switch {
	case a.Set != "":
		return []expr.Any{load, &expr.Lookup{SourceRegister: 1, SetName: a.Set}}
	case a.Range.IsValid():
		return []expr.Any{load, &expr.Range{Register: 1, FromData: a.Range.From().AsSlice(), ToData: a.Range.To().AsSlice()}}
	}
	return nil
}
