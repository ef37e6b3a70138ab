package vpc

import (
	"context"
	"maps"
	"net/netip"
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"

	"github.com/strake-k8s/strake/internal/provider/aws"
)

// Kubernetes tags what it makes with the cluster's name alone, and in a VPC that is not Strake's another cluster may have
// that name. This file decides which of those objects are shown to be this cluster's.

// verdict says whose an object is. Of two that differ, the later one prevails.
type verdict int

const (
	unknown verdict = iota
	ours
	theirs
)

// madeByKubernetes reports whether tags are those that Kubernetes or EKS gives an object for a cluster of this name.
func (n *Network) madeByKubernetes(tags aws.Tags) bool {
	name := n.owner.Cluster
	return tags[aws.KubernetesTag(name)] == "owned" || tags["elbv2.k8s.aws/cluster"] == name ||
		tags["cluster.k8s.amazonaws.com/name"] == name || tags["eks:cluster-name"] == name
}

// observeTargets finds out whose machines each of Kubernetes' target groups and classic load balancers forwards to.
func (n *Network) observeTargets(ctx context.Context) error {
	n.seen.forwardsTo = map[string]verdict{}
	for _, group := range n.seen.targets {
		if n.existing == nil || !n.left(group.Tags) {
			continue
		}
		interfaces, err := n.targetInterfaces(ctx, group.TargetGroupArn)
		if err != nil {
			return err
		}
		n.seen.forwardsTo[*group.TargetGroupArn] = n.whose(interfaces)
	}
	for _, balancer := range n.seen.classics {
		if n.existing == nil || !n.left(balancer.tags) || len(balancer.instances) == 0 {
			continue
		}
		interfaces, err := n.session.Interfaces(ctx, aws.Where("attachment.instance-id", balancer.instances[:min(len(balancer.instances), 100)]...))
		if err != nil {
			return err
		}
		n.seen.forwardsTo[balancer.name] = n.whose(interfaces)
	}
	return nil
}

func (n *Network) whose(targets []types.NetworkInterface) verdict {
	switch {
	case slices.ContainsFunc(targets, n.onOurMachine):
		return ours
	case len(targets) > 0:
		return theirs
	}
	return unknown
}

// targetInterfaces returns the interfaces of as many of a group's targets as one filter takes.
func (n *Network) targetInterfaces(ctx context.Context, arn *string) ([]types.NetworkInterface, error) {
	out, err := n.session.ELB.DescribeTargetHealth(ctx, &elb.DescribeTargetHealthInput{TargetGroupArn: arn})
	if err != nil || len(out.TargetHealthDescriptions) == 0 {
		return nil, aws.Gone(err)
	}
	var targets []string
	for _, target := range out.TargetHealthDescriptions[:min(len(out.TargetHealthDescriptions), 100)] {
		targets = append(targets, sdk.ToString(target.Target.Id))
	}
	filter := "attachment.instance-id"
	if address, err := netip.ParseAddr(targets[0]); err == nil && address.Is4() {
		filter = "addresses.private-ip-address"
	}
	return n.session.Interfaces(ctx, append(aws.Where("vpc-id", n.ID(Address)), aws.Where(filter, targets...)...))
}

func (n *Network) onOurMachine(nic types.NetworkInterface) bool {
	return n.owner.Owned(aws.FromEC2(nic.TagSet)) ||
		slices.ContainsFunc(nic.Groups, func(g types.GroupIdentifier) bool { return n.made(sdk.ToString(g.GroupId)) })
}

// proof returns the test of whether an object that Kubernetes made, by its id or ARN, is this cluster's to delete.
//
// In Strake's own VPC each is. In another, a target group or a classic load balancer is if it forwards to the cluster's
// machines, and a security group if one of the cluster's admits it. The parts of a load balancer go with it, and stay if
// it stays.
func (n *Network) proof() func(id string) bool {
	if n.existing == nil {
		return func(string) bool { return true }
	}
	verdicts, users := map[string]verdict{}, map[string]int{}
	maps.Copy(verdicts, n.seen.forwardsTo)
	for _, group := range n.seen.groups {
		for _, rule := range flatten(group.IpPermissions) {
			if n.fromKubernetes(rule) {
				verdicts[rule.From] = ours
			}
		}
	}
	balancers := n.assemblies()
	for _, balancer := range balancers {
		for _, group := range balancer.parts {
			users[group]++
		}
	}
	proved := maps.Clone(verdicts)
	for _, balancer := range balancers {
		whose := verdicts[balancer.id]
		for _, part := range balancer.parts {
			if n.made(part) {
				whose = max(whose, ours)
			} else if users[part] <= 1 {
				// A shared group proves nothing: the controller finds its backend group by the cluster's name.
				whose = max(whose, verdicts[part])
			}
		}
		if whose == unknown || !n.left(balancer.tags) && !n.owner.Owned(balancer.tags) {
			whose = theirs
		}
		for _, id := range append(balancer.parts, balancer.id) {
			proved[id] = max(proved[id], whose)
		}
	}
	return func(id string) bool { return proved[id] == ours }
}

// assembly is a load balancer of any kind, with the ids of its target groups and security groups.
type assembly struct {
	id    string
	tags  aws.Tags
	parts []string
}

func (n *Network) assemblies() (all []assembly) {
	for _, balancer := range n.seen.balancers {
		all = append(all, assembly{*balancer.LoadBalancerArn, balancer.Tags, append(n.targetGroupsOf(balancer), balancer.SecurityGroups...)})
	}
	for _, balancer := range n.seen.classics {
		all = append(all, assembly{balancer.name, balancer.tags, slices.Clone(balancer.groups)})
	}
	return all
}

func (n *Network) targetGroupsOf(balancer Balancer) (arns []string) {
	for _, group := range n.seen.targets {
		if slices.Contains(group.LoadBalancerArns, *balancer.LoadBalancerArn) {
			arns = append(arns, *group.TargetGroupArn)
		}
	}
	return arns
}
