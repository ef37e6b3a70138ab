package vpc

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	v1 "github.com/strake-k8s/strake/api/v1"
)

// Rule lets traffic in from one source.
type Rule struct {
	Protocol v1.Protocol
	// First and Last are the ports of tcp and udp.
	First, Last int
	// From is a CIDR, the name of one of the cluster's groups, or the id of another group or of a prefix list.
	From string
}

// Rules returns what the file's rules come to, in the order of their names.
func Rules(named map[string]v1.Rule) []Rule {
	var rules []Rule
	for _, name := range slices.Sorted(maps.Keys(named)) {
		rules = append(rules, expand(named[name])...)
	}
	return rules
}

func expand(rule v1.Rule) []Rule {
	first, last, _ := rule.Ports.Range()
	var rules []Rule
	for _, source := range rule.From {
		for _, cidr := range v1.SourcePrefixes(source) {
			rules = append(rules, Rule{Protocol: cmp.Or(rule.Protocol, v1.TCP), First: first, Last: last, From: cidr.String()})
		}
	}
	return rules
}

// Port returns the rules that open a TCP port to sources as the file writes them.
func Port(port int, sources []string) []Rule {
	return expand(v1.Rule{Ports: v1.Ports(fmt.Sprint(port)), From: sources})
}

func (r Rule) String() string {
	switch {
	case r.First == 0 && r.Last == 0:
		return fmt.Sprintf("%s from %s", r.Protocol, r.From)
	case r.First == r.Last:
		return fmt.Sprintf("%s %d from %s", r.Protocol, r.First, r.From)
	}
	return fmt.Sprintf("%s %d-%d from %s", r.Protocol, r.First, r.Last, r.From)
}

// Covers reports whether r lets in all that other does.
func (r Rule) Covers(other Rule) bool {
	wide, _ := netip.ParsePrefix(r.From)
	narrow, _ := netip.ParsePrefix(other.From)
	return (r.From == other.From || wide.Overlaps(narrow) && wide.Bits() <= narrow.Bits()) &&
		(r.Protocol == v1.AnyProtocol || r.Protocol == other.Protocol && r.First <= other.First && other.Last <= r.Last)
}

func sortRules(rules []Rule) []Rule {
	slices.SortFunc(rules, func(a, b Rule) int {
		return cmp.Or(cmp.Compare(a.Protocol, b.Protocol), a.First-b.First, a.Last-b.Last, cmp.Compare(a.From, b.From))
	})
	return slices.Compact(rules)
}

// granted is a rule that a group has, with the form in which AWS takes it back.
type granted struct {
	Rule
	permission types.IpPermission
}

// flatten returns one rule for each source of each permission. Groups go by their ids.
func flatten(permissions []types.IpPermission) []granted {
	var all []granted
	for _, p := range permissions {
		rule := Rule{Protocol: v1.Protocol(sdk.ToString(p.IpProtocol)), First: int(sdk.ToInt32(p.FromPort)), Last: int(sdk.ToInt32(p.ToPort))}
		switch rule.Protocol {
		case "-1":
			rule = Rule{Protocol: v1.AnyProtocol}
		case v1.ICMP, "icmpv6", "58":
			if rule.Protocol = v1.ICMP; rule.First == -1 {
				rule = Rule{Protocol: v1.ICMP}
			} else {
				rule.Protocol = "icmp type"
			}
		}
		add := func(from *string, one types.IpPermission) {
			rule.From, one.IpProtocol, one.FromPort, one.ToPort = sdk.ToString(from), p.IpProtocol, p.FromPort, p.ToPort
			all = append(all, granted{rule, one})
		}
		for _, source := range p.IpRanges {
			add(source.CidrIp, types.IpPermission{IpRanges: []types.IpRange{source}})
		}
		for _, source := range p.Ipv6Ranges {
			add(source.CidrIpv6, types.IpPermission{Ipv6Ranges: []types.Ipv6Range{source}})
		}
		for _, source := range p.PrefixListIds {
			add(source.PrefixListId, types.IpPermission{PrefixListIds: []types.PrefixListId{source}})
		}
		for _, source := range p.UserIdGroupPairs {
			add(source.GroupId, types.IpPermission{UserIdGroupPairs: []types.UserIdGroupPair{{GroupId: source.GroupId, Description: source.Description}}})
		}
	}
	return all
}

// permission returns AWS's form of a rule whose group, if it has one, goes by its id.
func (r Rule) permission() types.IpPermission {
	p := types.IpPermission{IpProtocol: new(string(r.Protocol)), FromPort: new(int32(r.First)), ToPort: new(int32(r.Last))}
	ipv6 := strings.Contains(r.From, ":")
	switch r.Protocol {
	case v1.AnyProtocol:
		p = types.IpPermission{IpProtocol: new("-1")}
	case v1.ICMP:
		if p.FromPort, p.ToPort = new(int32(-1)), new(int32(-1)); ipv6 {
			p.IpProtocol = new("icmpv6")
		}
	}
	switch {
	case ipv6:
		p.Ipv6Ranges = []types.Ipv6Range{{CidrIpv6: &r.From}}
	case strings.HasPrefix(r.From, "sg-"):
		p.UserIdGroupPairs = []types.UserIdGroupPair{{GroupId: &r.From}}
	case strings.HasPrefix(r.From, "pl-"):
		p.PrefixListIds = []types.PrefixListId{{PrefixListId: &r.From}}
	default:
		p.IpRanges = []types.IpRange{{CidrIp: &r.From}}
	}
	return p
}
