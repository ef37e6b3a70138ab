package vpc

import (
	"context"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	classic "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing"
	classictypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancing/types"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/provider/aws"
)

// classicBalancer is a classic load balancer, which is what the cloud controller makes unless a Service asks for another.
type classicBalancer struct {
	name              string
	tags              aws.Tags
	groups, instances []string
	// addresses counts its public ones: at least one in each zone.
	addresses int
}

func (n *Network) classicBalancers(ctx context.Context, vpc string) (all []classicBalancer, err error) {
	listed, err := aws.All(ctx, classic.NewDescribeLoadBalancersPaginator(n.session.Classic, &classic.DescribeLoadBalancersInput{}),
		func(page *classic.DescribeLoadBalancersOutput) []classictypes.LoadBalancerDescription {
			return page.LoadBalancerDescriptions
		})
	if err != nil {
		return nil, err
	}
	for _, one := range listed {
		if sdk.ToString(one.VPCId) != vpc {
			continue
		}
		b := classicBalancer{name: *one.LoadBalancerName, tags: aws.Tags{}, groups: one.SecurityGroups}
		if sdk.ToString(one.Scheme) != "internal" {
			b.addresses = len(one.AvailabilityZones)
		}
		for _, instance := range one.Instances {
			b.instances = append(b.instances, sdk.ToString(instance.InstanceId))
		}
		// One at a time, since one that has gone since it was listed would fail the call for all.
		out, err := n.session.Classic.DescribeTags(ctx, &classic.DescribeTagsInput{LoadBalancerNames: []string{b.name}})
		if aws.NotFound(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		for _, description := range out.TagDescriptions {
			for _, tag := range description.Tags {
				b.tags[sdk.ToString(tag.Key)] = sdk.ToString(tag.Value)
			}
		}
		all = append(all, b)
	}
	return all, nil
}

// admitsGroup reports whether a rule has the form of the one that the cloud controller adds for a classic load
// balancer: everything from one group. It has no description to be known by.
func admitsGroup(rule granted) bool {
	return rule.Protocol == v1.AnyProtocol && aws.IsID(rule.From, "sg")
}

// admitsForeignGroup reports whether one of the cluster's groups has such a rule, and so whether a plan has to read the
// classic load balancers.
func (o *observed) admitsForeignGroup() bool {
	foreign := func(rule granted) bool {
		return admitsGroup(rule) && !slices.ContainsFunc(o.groups, func(own types.SecurityGroup) bool { return *own.GroupId == rule.From })
	}
	return o.vpc != nil && slices.ContainsFunc(o.groups, func(g types.SecurityGroup) bool { return slices.ContainsFunc(flatten(g.IpPermissions), foreign) })
}

// servesClassic reports whether a rule admits a group that Kubernetes made, or one that a Service has named for its
// classic load balancer.
func (n *Network) servesClassic(rule granted) bool {
	return admitsGroup(rule) && !n.made(rule.From) && (n.left(n.TagsOf(rule.From)) ||
		slices.ContainsFunc(n.seen.classics, func(b classicBalancer) bool { return n.left(b.tags) && slices.Contains(b.groups, rule.From) }))
}

func (n *Network) deleteClassic(ctx context.Context, name string) error {
	return aws.Gone(aws.Failed(n.session.Classic.DeleteLoadBalancer(ctx, &classic.DeleteLoadBalancerInput{LoadBalancerName: &name})))
}

// classicIsLeaving reports whether an interface's description is that of a classic load balancer which was deleted, or
// which a destroy deletes. Its interfaces outlast it for a while.
func (n *Network) classicIsLeaving(ctx context.Context, description string) bool {
	name, ok := strings.CutPrefix(description, "ELB ")
	if !ok {
		return false
	}
	if slices.ContainsFunc(n.seen.classics, func(b classicBalancer) bool { return b.name == name && n.left(b.tags) }) {
		return true
	}
	return aws.NotFound(aws.Failed(n.session.Classic.DescribeLoadBalancers(ctx, &classic.DescribeLoadBalancersInput{LoadBalancerNames: []string{name}})))
}
