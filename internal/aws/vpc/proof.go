package vpc

import (
	"context"
	"net/netip"
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"

	"github.com/strake-k8s/strake/internal/aws"
)

// Kubernetes tags what it makes with the cluster's name alone, and in a VPC that is not Strake's another cluster may have
// that name. This file decides which of those objects are shown to be this cluster's.

// tagAlone is on a security group that was made while nothing of Kubernetes' in the VPC had the cluster's name. So all
// that has the name now is younger than the cluster.
const tagAlone = aws.TagPrefix + "alone"

// verdict says whose an object is.
type verdict int

const (
	unknown verdict = iota
	ours
	theirs
)

// madeByKubernetes reports whether tags are those that Kubernetes or EKS gives an object for a cluster of this name.
func (n *Network) madeByKubernetes(tags aws.Tags) bool {
	name := n.owner.Cluster
	return tags["kubernetes.io/cluster/"+name] == "owned" || tags["elbv2.k8s.aws/cluster"] == name ||
		tags["cluster.k8s.amazonaws.com/name"] == name || tags["eks:cluster-name"] == name
}

func (n *Network) beganAlone() bool {
	return slices.ContainsFunc(n.seen.groups, func(g types.SecurityGroup) bool { return aws.FromEC2(g.Tags)[tagAlone] == "true" })
}

// alone reports whether a new group is to have tagAlone.
func (n *Network) alone() bool {
	named := func(tags aws.Tags) bool { return n.madeByKubernetes(tags) && !n.owner.Owned(tags) }
	return n.existing != nil && (n.beganAlone() ||
		!slices.ContainsFunc(n.seen.balancers, func(b Balancer) bool { return named(b.Tags) }) &&
			!slices.ContainsFunc(n.seen.targets, func(g TargetGroup) bool { return named(g.Tags) }) &&
			!slices.ContainsFunc(n.seen.allGroups, func(g types.SecurityGroup) bool { return named(aws.FromEC2(g.Tags)) }))
}

// observeTargets finds out whose machines each of Kubernetes' target groups forwards to.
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
		if slices.ContainsFunc(interfaces, n.onOurMachine) {
			n.seen.forwardsTo[*group.TargetGroupArn] = ours
		} else if len(interfaces) > 0 {
			n.seen.forwardsTo[*group.TargetGroupArn] = theirs
		}
	}
	return nil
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

// proof returns the test of whether an object that Kubernetes made, by its id or ARN, is this cluster's.
//
// In Strake's own VPC each is. In another, a load balancer shares the verdict of the machines that it forwards to, and
// passes it on to its security groups and target groups; a group that one of the cluster's admits is the cluster's too.
// What is left is the cluster's if it is younger than the cluster, unless another cluster has shown itself since.
func (n *Network) proof() func(id string) bool {
	if n.existing == nil {
		return func(string) bool { return true }
	}
	verdicts := map[string]verdict{}
	// A doubt prevails: theirs is never overruled.
	judge := func(id string, v verdict) { verdicts[id] = max(verdicts[id], v) }
	for _, group := range n.seen.groups {
		for _, rule := range flatten(group.IpPermissions) {
			if fromKubernetes(rule) {
				judge(rule.From, ours)
			}
		}
	}
	rival := slices.ContainsFunc(n.seen.allGroups, func(g types.SecurityGroup) bool {
		tags := aws.FromEC2(g.Tags)
		return n.owner.Names(tags) && !n.owner.Owned(tags)
	})
	for arn, v := range n.seen.forwardsTo {
		judge(arn, v)
		rival = rival || v == theirs
	}
	for _, balancer := range n.seen.balancers {
		if !n.left(balancer.Tags) {
			continue
		}
		parts := append(n.targetGroupsOf(balancer), balancer.SecurityGroups...)
		for _, part := range parts {
			judge(*balancer.LoadBalancerArn, verdicts[part])
		}
		for _, part := range parts {
			judge(part, verdicts[*balancer.LoadBalancerArn])
		}
	}
	younger := n.beganAlone() && !rival
	return func(id string) bool { return verdicts[id] == ours || younger }
}

func (n *Network) targetGroupsOf(balancer Balancer) (arns []string) {
	for _, group := range n.seen.targets {
		if slices.Contains(group.LoadBalancerArns, *balancer.LoadBalancerArn) {
			arns = append(arns, *group.TargetGroupArn)
		}
	}
	return arns
}
