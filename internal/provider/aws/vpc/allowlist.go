package vpc

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/aws"
)

const (
	// ruleQuota is how many inbound rules AWS allows a group by default, for IPv4 and for IPv6 each.
	ruleQuota    = 60
	tooManyRules = "RulesPerSecurityGroupLimitExceeded"
)

// countRules counts as the quota does, in which a rule that names a group is of both families.
func countRules(rules []Rule) int {
	var ipv4, ipv6 int
	for _, rule := range rules {
		source, _ := netip.ParsePrefix(rule.From)
		if !source.Addr().Is6() {
			ipv4++
		}
		if !source.Addr().Is4() {
			ipv6++
		}
	}
	return max(ipv4, ipv6)
}

// quotaWarnings is silent about a group that does not grow, since that shows that the account allows its size.
func quotaWarnings(group string, have []granted, missing []Rule, surplus []granted) []string {
	var before []Rule
	after := slices.Clone(missing)
	for _, rule := range have {
		if before = append(before, rule.Rule); !slices.ContainsFunc(surplus, func(g granted) bool { return g.Rule == rule.Rule }) {
			after = append(after, rule.Rule)
		}
	}
	if count := countRules(after); count > max(ruleQuota, countRules(before)) {
		return []string{fmt.Sprintf("the security group %s needs %d rules, one for each port range and source, and AWS's "+
			"default quota is %d. Unless the account's is higher, apply fails there: join sources into ranges, or raise "+
			"\"Inbound or outbound rules per security group\" in Service Quotas", group, count, ruleQuota)}
	}
	return nil
}

// ruleFixes returns a fix for each rule that a group gains or loses, of which the first makes the whole change.
func (n *Network) ruleFixes(group, path string, missing []Rule, surplus []granted) (fixes []fix) {
	done := func(context.Context, *engine.Step, string) error { return nil }
	for _, rule := range missing {
		fixes = append(fixes, fix{engine.Field{Path: path, To: rule.String()}, done})
	}
	for _, rule := range surplus {
		fixes = append(fixes, fix{engine.Field{Path: path, From: rule.String()}, done})
	}
	if len(fixes) > 0 {
		fixes[0].do = func(ctx context.Context, _ *engine.Step, _ string) error {
			return n.swap(ctx, n.GroupID(group), missing, surplus)
		}
	}
	return fixes
}

// swap grants first, so that a source which both the old and the new rules admit is not shut out. Where the quota has
// no room for both, it revokes first, and last of all the rules of such sources.
func (n *Network) swap(ctx context.Context, id string, missing []Rule, surplus []granted) error {
	var ending, shared []granted
	for _, old := range surplus {
		if slices.ContainsFunc(missing, func(rule Rule) bool { return n.resolved(rule).overlaps(old.Rule) }) {
			shared = append(shared, old)
		} else {
			ending = append(ending, old)
		}
	}
	err := n.authorize(ctx, id, missing)
	if err != nil && !aws.Is(err, tooManyRules) {
		return err
	}
	for _, rules := range [][]granted{ending, shared} {
		for _, rule := range rules {
			if err := n.revoke(ctx, id, rule); err != nil {
				return err
			}
		}
		if aws.Is(err, tooManyRules) && len(rules) > 0 {
			err = n.authorize(ctx, id, missing)
		}
		if err != nil && !aws.Is(err, tooManyRules) {
			return err
		}
	}
	if err == nil || len(shared) == 0 {
		return err
	}
	// The new rules do not fit at all. Those whom the file still admits keep their way in.
	input := &ec2.AuthorizeSecurityGroupIngressInput{GroupId: &id}
	for _, rule := range shared {
		input.IpPermissions = append(input.IpPermissions, rule.permission)
	}
	return errors.Join(err, aws.Failed(n.session.EC2.AuthorizeSecurityGroupIngress(ctx, input)))
}

// overlaps reports whether some traffic is let in by both rules.
func (r Rule) overlaps(other Rule) bool {
	mine, _ := netip.ParsePrefix(r.From)
	theirs, _ := netip.ParsePrefix(other.From)
	return (r.From == other.From || mine.Overlaps(theirs)) && (r.Protocol == v1.AnyProtocol || other.Protocol == v1.AnyProtocol ||
		r.Protocol == other.Protocol && r.First <= other.Last && other.First <= r.Last)
}
