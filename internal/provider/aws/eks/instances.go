package eks

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/aws"
)

func (c *cloud) readInstances(ctx context.Context, w *observed) (err error) {
	w.instances, err = c.session.Instances(ctx, append(aws.Where("tag:"+c.ownedTag(), "owned"), aws.Where("instance-state-name", "running")...))
	slices.SortFunc(w.instances, func(a, b ec2types.Instance) int { return cmp.Compare(*a.InstanceId, *b.InstanceId) })
	return err
}

// launchedFrom returns a group's instances that come from a template's latest version. The others are yet to be replaced.
func (p *planner) launchedFrom(t *template, g group) []ec2types.Instance {
	version := strconv.FormatInt(t.version, 10)
	return slices.DeleteFunc(slices.Clone(p.seen.instances), func(instance ec2types.Instance) bool {
		tags := aws.FromEC2(instance.Tags)
		if m := g.managed; m != nil {
			return tags[nodegroupTag] != g.name || sdk.ToString(m.LaunchTemplate.Version) != version || !p.ownsInstance(p.seen, instance)
		}
		return tags[scalingGroupTag] != g.name || tags["aws:ec2launchtemplate:version"] != version
	})
}

// instances finds a pool's nodes that someone has opened further than their launch template does.
func (p *planner) instances(pool pool, g group) {
	t := p.seen.templates[pool.name]
	if t == nil || pool.LaunchTemplate != nil {
		return
	}
	want := launchTemplate{pool: pool, seen: t}.metadataOptions()
	for _, instance := range p.launchedFrom(t, g) {
		id, groups := *instance.InstanceId, templateGroups(t.data)
		if extra := slices.DeleteFunc(groupsOf(instance), func(id string) bool { return slices.Contains(groups, id) }); len(extra) > 0 {
			p.warn("the node %s of pool %s has security groups that the file does not give it: %s. Take them off, or run `strake apply --replace %s`",
				id, pool.name, strings.Join(extra, ", "), pool.name)
		}
		have := instance.MetadataOptions
		if have == nil {
			continue
		}
		in := &ec2.ModifyInstanceMetadataOptionsInput{InstanceId: &id}
		var fields []engine.Field
		if hops := sdk.ToInt32(have.HttpPutResponseHopLimit); hops > *want.HttpPutResponseHopLimit {
			in.HttpPutResponseHopLimit, fields = want.HttpPutResponseHopLimit, engine.Differ("eks.metadata.hopLimit", hops, *want.HttpPutResponseHopLimit)
		}
		if have.HttpTokens == ec2types.HttpTokensStateOptional && !pool.Metadata.AllowV1 {
			in.HttpTokens, fields = ec2types.HttpTokensStateRequired, append(fields, engine.Differ("eks.metadata.allowV1", true, false)...)
		}
		if len(fields) > 0 {
			p.add(engine.Resource{
				Address: engine.At("instance", pool.name, id), Identity: id,
				Diff: engine.Diff{Action: engine.Update, Reason: "its metadata service is more open than the file says", Fields: fields},
				Up: func(ctx context.Context, _ *engine.Step) error {
					return aws.Gone(aws.Failed(p.session.EC2.ModifyInstanceMetadataOptions(ctx, in)))
				},
			})
		}
	}
}

// templateGroups returns the security groups that a template gives its instances.
func templateGroups(data *ec2types.ResponseLaunchTemplateData) []string {
	groups := slices.Clone(data.SecurityGroupIds)
	for _, nic := range data.NetworkInterfaces {
		groups = append(groups, nic.Groups...)
	}
	return groups
}

// warnOfEKSGroup names the addresses that EKS's own group lets reach every node. Strake removes no rule there, since the
// cluster's controllers keep theirs in it, which they tell by their descriptions.
func (p *planner) warnOfEKSGroup() {
	var open []string
	note := func(rule ec2types.IpPermission, source, description *string) {
		if text := sdk.ToString(description); !strings.HasPrefix(text, "kubernetes.io/") && !strings.HasPrefix(text, "elbv2.k8s.aws/") {
			ports := "every port"
			if rule.FromPort != nil {
				ports = fmt.Sprintf("%s %d-%d", sdk.ToString(rule.IpProtocol), *rule.FromPort, sdk.ToInt32(rule.ToPort))
			}
			open = append(open, ports+" from "+sdk.ToString(source))
		}
	}
	for _, g := range p.seen.namedGroups {
		if *g.GroupId != eksGroupOf(p.seen.cluster) {
			continue
		}
		for _, rule := range g.IpPermissions {
			for _, source := range rule.IpRanges {
				note(rule, source.CidrIp, source.Description)
			}
			for _, source := range rule.Ipv6Ranges {
				note(rule, source.CidrIpv6, source.Description)
			}
		}
	}
	if len(open) > 0 {
		p.warn("EKS's own security group %s, which every node has, opens what the file does not: %s. Revoke these rules, or move them to "+
			"provider.eks.nodeSecurityGroup.rules", eksGroupOf(p.seen.cluster), strings.Join(set(open), ", "))
	}
}
