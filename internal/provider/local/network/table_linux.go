package network

import (
	"fmt"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/google/nftables/userdata"
)

// Offsets in the headers of IPv4, and of TCP and UDP.
const (
	checksumOffset    = 10
	sourceOffset      = 12
	destinationOffset = 16
	portOffset        = 2
)

// table is an nftables table as it should be. Each rule's comment describes it fully, so rules are compared by comment.
type table struct {
	nftables.Table

	chains []*nftables.Chain
	rules  []*nftables.Rule
}

func newTable(name string) *table {
	return &table{Table: nftables.Table{Family: nftables.TableFamilyIPv4, Name: name}}
}

func (t *table) chain(name string, kind nftables.ChainType, hook *nftables.ChainHook, priority *nftables.ChainPriority) *nftables.Chain {
	made := &nftables.Chain{Table: &t.Table, Name: name, Type: kind, Hooknum: hook, Priority: priority}
	t.chains = append(t.chains, made)
	return made
}

// rule takes rules chain by chain.
func (t *table) rule(chain *nftables.Chain, comment string, steps ...[]expr.Any) {
	t.rules = append(t.rules, &nftables.Rule{
		Table: &t.Table, Chain: chain, Exprs: slices.Concat(steps...), UserData: userdata.AppendString(nil, userdata.TypeComment, comment),
	})
}

// set replaces the kernel's table in one transaction, or removes it if there are no rules.
func (t *table) set() error {
	var firewall nftables.Conn
	// Adding the table first lets the deletion succeed even if there was none.
	firewall.DelTable(firewall.AddTable(&t.Table))
	if len(t.rules) > 0 {
		firewall.AddTable(&t.Table)
		for _, chain := range t.chains {
			firewall.AddChain(chain)
		}
		for _, rule := range t.rules {
			firewall.AddRule(rule)
		}
	}
	if err := firewall.Flush(); err != nil {
		return fmt.Errorf("set the nftables table %s: %w", t.Name, err)
	}
	return nil
}

// compare reports whether the kernel has the table, and whether it has just these rules.
func (t *table) compare() (present, same bool, err error) {
	tables, err := listTables()
	if present = slices.ContainsFunc(tables, func(other *nftables.Table) bool { return other.Name == t.Name }); !present {
		return false, len(t.rules) == 0, err
	}
	var have []*nftables.Rule
	for _, chain := range t.chains {
		// A chain that cannot be read counts as empty.
		rules, _ := new(nftables.Conn).GetRules(&t.Table, chain)
		have = append(have, rules...)
	}
	return true, len(have) > 0 && slices.EqualFunc(have, t.rules, func(a, b *nftables.Rule) bool { return slices.Equal(a.UserData, b.UserData) }), nil
}

func listTables() ([]*nftables.Table, error) {
	tables, err := new(nftables.Conn).ListTablesOfFamily(nftables.TableFamilyIPv4)
	if err != nil {
		return nil, fmt.Errorf("list nftables tables: %w", err)
	}
	return tables, nil
}

func matchHeader(base expr.PayloadBase, offset uint32, value []byte) []expr.Any {
	return []expr.Any{
		&expr.Payload{DestRegister: 1, Base: base, Offset: offset, Len: uint32(len(value))},
		&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: value},
	}
}

func matchMeta(key expr.MetaKey, op expr.CmpOp, value ...byte) []expr.Any {
	return []expr.Any{&expr.Meta{Key: key, Register: 1}, &expr.Cmp{Op: op, Register: 1, Data: value}}
}

func (n Network) matchLink(key expr.MetaKey, op expr.CmpOp) []expr.Any {
	return matchMeta(key, op, append([]byte(n.Link()), 0)...)
}
