package vpc

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/aws"
)

// Group describes a security group. It lets everything out.
type Group struct {
	Name  string
	Rules []Rule
	Tags  map[string]string
}

const groupKind = "security-group"

// GroupAddress is that of one of the cluster's groups.
func GroupAddress(name string) engine.Address { return engine.At(groupKind, name) }

// GroupID returns the id of one of the cluster's groups, or "" until it exists. An id stands for itself.
func (n *Network) GroupID(name string) string {
	if aws.IsID(name, "sg") {
		return name
	}
	return n.ID(GroupAddress(name))
}

// Granted returns the rules of any group in the VPC.
func (n *Network) Granted(id string) ([]Rule, error) {
	at := slices.IndexFunc(n.seen.allGroups, func(g types.SecurityGroup) bool { return *g.GroupId == id })
	if at < 0 {
		return nil, fmt.Errorf("%s has no security group %s", cmp.Or(n.ID(Address), "a new VPC"), id)
	}
	var rules []Rule
	for _, rule := range flatten(n.seen.allGroups[at].IpPermissions) {
		rules = append(rules, rule.Rule)
	}
	return rules, nil
}

// TagsOf returns the tags of any group in the VPC, or nil.
func (n *Network) TagsOf(group string) aws.Tags {
	if at := slices.IndexFunc(n.seen.allGroups, func(g types.SecurityGroup) bool { return *g.GroupId == group }); at >= 0 {
		return aws.FromEC2(n.seen.allGroups[at].Tags)
	}
	return nil
}

// Groups compares the cluster's security groups with those that are wanted, and deletes the others. Groups may refer
// to one another: a rule that names a new group later in the list is added by that group's step.
func (n *Network) Groups(groups []Group) (resources []engine.Resource, warnings []string) {
	parts := make([]part, len(groups))
	position := map[string]int{}
	for i, group := range groups {
		parts[i], position[group.Name] = n.groupPart(group), i
	}
	for i, group := range groups {
		var have types.SecurityGroup
		if at := slices.IndexFunc(n.seen.groups, func(g types.SecurityGroup) bool { return *g.GroupId == n.GroupID(group.Name) }); at >= 0 {
			have = n.seen.groups[at]
			parts[i].fixes = append(parts[i].fixes, n.egressFixes(have)...)
		}
		missing, surplus := n.compareRules(group, have)
		warnings = append(warnings, quotaWarnings(group.Name, flatten(have.IpPermissions), missing, surplus)...)
		var now []Rule
		for _, rule := range missing {
			j, own := position[rule.From]
			switch {
			case own && j > i && n.GroupID(rule.From) == "":
				parts[j].needs = append(parts[j].needs, parts[i].address)
				parts[j].fixes = append(parts[j].fixes, n.ruleFixes(group.Name, group.Name+".rule", []Rule{rule}, nil)...)
				continue
			case own && j < i:
				parts[i].needs = append(parts[i].needs, parts[j].address)
			}
			now = append(now, rule)
		}
		parts[i].fixes = append(parts[i].fixes, n.ruleFixes(group.Name, "rule", now, surplus)...)
	}
	for _, p := range parts {
		resources = append(resources, n.resource(p))
	}
	return append(resources, n.surplus(resources, true)...), warnings
}

func (n *Network) groupPart(group Group) part {
	address := GroupAddress(group.Name)
	return part{address: address, needs: needsOf(address), tags: group.Tags, create: func(ctx context.Context, step *engine.Step, tags aws.Tags) (string, error) {
		return n.session.Create(ctx, step.Token, func(ctx context.Context) (string, error) {
			out, err := n.session.EC2.CreateSecurityGroup(ctx, &ec2.CreateSecurityGroupInput{
				VpcId: new(n.ID(Address)), GroupName: new("strake/" + n.owner.Cluster + "/" + group.Name),
				Description:       new("Kept by Strake, which removes any rule that is added by hand"),
				TagSpecifications: tags.On(types.ResourceTypeSecurityGroup),
			}, aws.Once)
			if err != nil {
				return "", err
			}
			return *out.GroupId, nil
		})
	}}
}

// resolved returns a rule with its group by id.
func (n *Network) resolved(rule Rule) Rule {
	rule.From = cmp.Or(n.GroupID(rule.From), rule.From)
	return rule
}

func (n *Network) compareRules(want Group, have types.SecurityGroup) (missing []Rule, surplus []granted) {
	surplus = flatten(have.IpPermissions)
	for _, rule := range sortRules(slices.Clone(want.Rules)) {
		before, resolved := len(surplus), n.resolved(rule)
		if surplus = slices.DeleteFunc(surplus, func(g granted) bool { return g.Rule == resolved }); len(surplus) == before {
			missing = append(missing, rule)
		}
	}
	return missing, slices.DeleteFunc(surplus, n.fromKubernetes)
}

// fromKubernetes reports whether a controller keeps the rule for a load balancer. Taking it away would cut that off.
func (n *Network) fromKubernetes(rule granted) bool {
	if n.servesClassic(rule) {
		return true
	}
	var description *string
	for _, source := range rule.permission.IpRanges {
		description = source.Description
	}
	for _, source := range rule.permission.Ipv6Ranges {
		description = source.Description
	}
	for _, source := range rule.permission.UserIdGroupPairs {
		description = source.Description
	}
	text := sdk.ToString(description)
	return strings.HasPrefix(text, "elbv2.k8s.aws/") || strings.HasPrefix(text, "kubernetes.io/rule/")
}

func (n *Network) authorize(ctx context.Context, id string, rules []Rule) error {
	if len(rules) == 0 {
		return nil
	}
	input := &ec2.AuthorizeSecurityGroupIngressInput{GroupId: &id}
	for _, rule := range rules {
		input.IpPermissions = append(input.IpPermissions, n.resolved(rule).permission())
	}
	_, err := n.session.EC2.AuthorizeSecurityGroupIngress(ctx, input)
	if !aws.Is(err, "InvalidPermission.Duplicate") {
		return err
	}
	// One rule that is there already fails the whole call.
	for i := 0; len(rules) > 1 && i < len(rules); i++ {
		if err := n.authorize(ctx, id, rules[i:i+1]); err != nil {
			return err
		}
	}
	return nil
}

func (n *Network) revoke(ctx context.Context, id string, rule granted) error {
	return aws.Gone(aws.Failed(n.session.EC2.RevokeSecurityGroupIngress(ctx, &ec2.RevokeSecurityGroupIngressInput{
		GroupId: &id, IpPermissions: []types.IpPermission{rule.permission},
	})))
}

func (n *Network) revokeEgress(ctx context.Context, id string, rule granted) error {
	return aws.Gone(aws.Failed(n.session.EC2.RevokeSecurityGroupEgress(ctx, &ec2.RevokeSecurityGroupEgressInput{
		GroupId: &id, IpPermissions: []types.IpPermission{rule.permission},
	})))
}

// egressFixes restore a group's default egress rules.
func (n *Network) egressFixes(have types.SecurityGroup) []fix {
	var fixes []fix
	out, open := Rule{Protocol: v1.AnyProtocol, From: everywhere}, false
	for _, rule := range flatten(have.IpPermissionsEgress) {
		if open = open || rule.Rule == out; rule.Rule == out || rule.Rule == (Rule{Protocol: v1.AnyProtocol, From: everywhereV6}) {
			continue
		}
		shown := strings.Replace(rule.String(), " from ", " to ", 1)
		fixes = append(fixes, fix{engine.Field{Path: "egress", From: shown}, func(ctx context.Context, _ *engine.Step, id string) error {
			return n.revokeEgress(ctx, id, rule)
		}})
	}
	if open {
		return fixes
	}
	return append([]fix{{engine.Field{Path: "egress", To: "all to " + everywhere}, func(ctx context.Context, _ *engine.Step, id string) error {
		_, err := n.session.EC2.AuthorizeSecurityGroupEgress(ctx, &ec2.AuthorizeSecurityGroupEgressInput{
			GroupId: &id, IpPermissions: []types.IpPermission{out.permission()},
		})
		return aws.Ignore(err, "InvalidPermission.Duplicate")
	}}}, fixes...)
}
