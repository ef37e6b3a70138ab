package eks

import (
	"maps"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/provider/aws"
)

// with returns a condition that has both's demands.
func (c condition) with(other condition) condition {
	both := condition{}
	for _, from := range []condition{c, other} {
		for operator, demands := range from {
			if both[operator] == nil {
				both[operator] = map[string][]string{}
			}
			maps.Copy(both[operator], demands)
		}
	}
	return both
}

// each returns the words of names, each between a prefix and a suffix.
func each(prefix, names, suffix string) []string {
	list := strings.Fields(names)
	for i := range list {
		list[i] = prefix + list[i] + suffix
	}
	return list
}

func equals(key string, values ...string) condition { return condition{"StringEquals": {key: values}} }

func allow(actions, resources []string, when condition) statement {
	return statement{Action: actions, Resource: resources, Condition: when}
}

// controllerPolicy lets Karpenter make and remove only what carries this cluster's tags.
func (c *cloud) controllerPolicy() string {
	region, partition := c.eks.Region, aws.Partition(c.eks.Region)
	inEC2 := func(kinds string) []string { return each("arn:"+partition+":ec2:"+region+":*:", kinds, "/*") }
	tagged := func(side, tag string) condition {
		return equals(side+c.ownedTag(), "owned").with(condition{"StringLike": {side + tag: {"*"}}})
	}
	const resource, request, regionTag = "aws:ResourceTag/", "aws:RequestTag/", "topology.kubernetes.io/region"
	named := equals(request+"eks:eks-cluster-name", c.Name)
	ownNode, newNode := tagged(resource, nodePoolTag), tagged(request, nodePoolTag).with(named)
	ownProfile := tagged(resource, nodeClassTag).with(equals(resource+regionTag, region))
	newProfile := tagged(request, nodeClassTag).with(named).with(equals(request+regionTag, region))
	launch, launched := each("ec2:", "RunInstances CreateFleet", ""), inEC2("fleet instance volume network-interface launch-template spot-instances-request")
	profiles, all, cluster := []string{c.iamARN("instance-profile/*")}, []string{"*"}, c.arn("eks", "cluster/"+c.Name)
	passed := []string{c.roleARN(karpenterRole)}
	for arn, p := range c.eks.Principals {
		if p.Node {
			passed = append(passed, arn)
		}
	}
	return document(
		allow(launch, slices.Concat(each("arn:"+partition+":ec2:"+region+"::", "image snapshot", "/*"),
			inEC2("security-group subnet capacity-reservation placement-group")), nil),
		allow(launch, inEC2("launch-template"), ownNode),
		allow(append(slices.Clone(launch), "ec2:CreateLaunchTemplate"), launched, newNode),
		allow([]string{"ec2:CreateTags"}, launched, newNode.with(equals("ec2:CreateAction", "RunInstances", "CreateFleet", "CreateLaunchTemplate"))),
		allow([]string{"ec2:CreateTags"}, inEC2("instance"), ownNode.with(condition{
			"StringEqualsIfExists":      named["StringEquals"],
			"ForAllValues:StringEquals": {"aws:TagKeys": {"eks:eks-cluster-name", "karpenter.sh/nodeclaim", "Name"}},
		})),
		allow(each("ec2:", "TerminateInstances DeleteLaunchTemplate", ""), inEC2("instance launch-template"), ownNode),
		allow(each("ec2:Describe", "CapacityReservations Images Instances InstanceStatus InstanceTypeOfferings InstanceTypes "+
			"LaunchTemplates PlacementGroups SecurityGroups SpotPriceHistory Subnets", ""), all, equals("aws:RequestedRegion", region)),
		allow([]string{"iam:PassRole"}, set(passed), equals("iam:PassedToService", c.ec2Service())),
		allow([]string{"iam:CreateInstanceProfile"}, profiles, newProfile),
		allow([]string{"iam:TagInstanceProfile"}, profiles, newProfile.with(ownProfile)),
		allow(each("iam:", "AddRoleTo RemoveRoleFrom Delete", "InstanceProfile"), profiles, ownProfile),
		allow([]string{"iam:GetInstanceProfile"}, profiles, nil),
		allow([]string{"iam:ListInstanceProfiles", "pricing:GetProducts"}, all, nil),
		allow([]string{"ssm:GetParameter"}, []string{"arn:" + partition + ":ssm:" + region + "::parameter/aws/service/*"}, nil),
		allow([]string{"eks:DescribeCluster"}, []string{cluster}, nil),
		allow(each("sqs:", "ReceiveMessage DeleteMessage GetQueueUrl", ""), []string{c.queueARN()}, nil),
		allow([]string{"arc-zonal-shift:GetManagedResource"}, all, equals("arc-zonal-shift:ResourceIdentifier", cluster)),
	)
}
