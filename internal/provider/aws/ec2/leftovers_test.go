package ec2

import (
	"slices"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/strake-k8s/strake/internal/provider/aws"
)

const inDefaultVPC = oneZone + "    vpc: {id: default}\npools: {n: {count: 1}}"

func (w fixture) defaultVPC() (network, subnet string) {
	found := must(w.ec2.DescribeSubnets(w.t.Context(), &ec2.DescribeSubnetsInput{Filters: aws.Where("availability-zone", region+"a")})).Subnets[0]
	return *found.VpcId, *found.SubnetId
}

// plantService makes what Kubernetes would for a Service of a cluster named t. It returns the ids, with the balancer's first.
func (w fixture) plantService(name string, targets ...string) []string {
	network, subnet := w.defaultVPC()
	tag := []string{"Tags.member.1.Key", "elbv2.k8s.aws/cluster", "Tags.member.1.Value", "t"}
	group := w.plant("ec2", "CreateSecurityGroup", "VpcId", network, "GroupName", name, "GroupDescription", name)
	w.plant("ec2", "CreateTags", "ResourceId.1", group, "Tag.1.Key", "elbv2.k8s.aws/cluster", "Tag.1.Value", "t")
	balancer := w.plant(balancing, "CreateLoadBalancer", append(tag, "Name", name, "Type", "network", "Subnets.member.1", subnet, "SecurityGroups.member.1", group)...)
	targetGroup := w.plant(balancing, "CreateTargetGroup", append(tag, "Name", name, "VpcId", network, "Protocol", "TCP", "Port", "80")...)
	w.plant(balancing, "CreateListener", "LoadBalancerArn", balancer, "Protocol", "TCP", "Port", "80",
		"DefaultActions.member.1.Type", "forward", "DefaultActions.member.1.TargetGroupArn", targetGroup)
	for _, target := range targets {
		w.plant(balancing, "RegisterTargets", "TargetGroupArn", targetGroup, "Targets.member.1.Id", target)
	}
	return []string{balancer, targetGroup, group}
}

// admit lets a group reach the nodes, as the load balancer controller does.
func (w fixture) admit(group string) {
	w.plant("ec2", "AuthorizeSecurityGroupIngress", "GroupId", w.id("ec2:security-group", "t/nodes"), "IpPermissions.1.IpProtocol", "-1",
		"IpPermissions.1.Groups.1.GroupId", group, "IpPermissions.1.Groups.1.Description", "elbv2.k8s.aws/targetGroupBinding=shared")
}

// holds returns how many of the objects exist.
func (w fixture) holds(ids []string) (count int) {
	for _, resource := range w.Resources() {
		if slices.Contains(ids, resource.ID) {
			count++
		}
	}
	return count
}

func TestDestroySparesWhatKubernetesMadeForAnOlderClusterOfTheName(t *testing.T) {
	w := start(t, inDefaultVPC)
	older := w.plantService("older")
	w.apply()
	doubtful, serving, admitted := w.plantService("doubtful"), w.plantService("serving", w.id("ec2:instance", "t-n-1")), w.plantService("admitted")
	w.admit(admitted[2])
	w.Strake(0, "destroy --yes", "the load balancer older, which Kubernetes made for a cluster named t that may be another one", older[2])
	equal(t, []int{w.holds(older), w.holds(doubtful), w.holds(serving), w.holds(admitted)}, []int{3, 3, 0, 0})
}

func TestDestroySparesAnIdleBalancerAndTheGroupThatItShares(t *testing.T) {
	w := start(t, inDefaultVPC)
	w.apply()
	idle, serving := w.plantService("idle"), w.plantService("serving", w.id("ec2:instance", "t-n-1"))
	w.admit(serving[2])
	w.plant(balancing, "SetSecurityGroups", "LoadBalancerArn", idle[0], "SecurityGroups.member.1", idle[2], "SecurityGroups.member.2", serving[2])
	w.Strake(0, "destroy --yes", "kubernetes-load-balancer/serving  (Kubernetes made it)"+destructive,
		"the load balancer idle, which", "the security group "+serving[2]+", which")
	equal(t, []int{w.holds(idle), w.holds(serving[:2]), w.holds(serving[2:])}, []int{3, 0, 1})
}

func TestDestroySparesWhatServesAYoungerClusterOfTheName(t *testing.T) {
	w := start(t, inDefaultVPC)
	w.apply()
	node := w.instance("t-n-1")
	w.plant("ec2", "RunInstances", "ImageId", *node.ImageId, "InstanceType", "t3.small", "MinCount", "1", "MaxCount", "1", "SubnetId", *node.SubnetId)
	theirs := slices.DeleteFunc(w.find("ec2:instance", ""), func(id string) bool { return id == *node.InstanceId })[0]
	younger, idle, serving := w.plantService("younger", theirs), w.plantService("idle"), w.plantService("serving", *node.InstanceId)
	w.Strake(0, "destroy --yes", "the load balancer younger, which")
	equal(t, []int{w.holds(younger), w.holds(idle), w.holds(serving)}, []int{3, 3, 0})
}
