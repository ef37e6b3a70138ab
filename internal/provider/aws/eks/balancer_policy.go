package eks

import (
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
)

// balancerTag has the cluster's name on all that the load balancer controller makes.
const balancerTag = "elbv2.k8s.aws/cluster"

// balancerPolicy allows the calls that the controller's own documentation lists. Where that asks only for the tag to be
// there, this asks for the cluster's name in it.
func (c *cloud) balancerPolicy() string {
	const elb = "elasticloadbalancing"
	inELB := func(names string) []string { return each(elb+":", names, "") }
	inEC2 := func(names string) []string { return each("ec2:", names, "") }
	arns := func(kinds string) []string { return each(c.arn(elb, ""), kinds, "/*") }
	made, making := equals("aws:ResourceTag/"+balancerTag, c.Name), equals("aws:RequestTag/"+balancerTag, c.Name)
	retagging := made.with(condition{"Null": {"aws:RequestTag/" + balancerTag: {"true"}}})
	all, here := []string{"*"}, equals("aws:RequestedRegion", c.eks.Region)
	groups, tagged := []string{c.arn("ec2", "security-group/*")}, arns("loadbalancer/app loadbalancer/net targetgroup")
	// It opens its targets' group to its load balancers. For nodes that is EKS's group, but a pod may have any.
	targets := equals("aws:ResourceTag/"+c.ownedTag(), "owned", "shared")
	if sdk.ToBool(c.eks.VPCCNI.PodENI) {
		targets = here
	}
	rules := inEC2("AuthorizeSecurityGroupIngress RevokeSecurityGroupIngress")
	return document(
		allow(slices.Concat(
			each("ec2:Describe", "AccountAttributes Addresses AvailabilityZones CoipPools Instances InternetGateways IpamPools NetworkInterfaces "+
				"RouteTables SecurityGroups Subnets Tags VpcPeeringConnections Vpcs", ""),
			inEC2("GetCoipPoolUsage GetSecurityGroupsForVpc"),
			each(elb+":Describe", "CapacityReservation ListenerAttributes ListenerCertificates Listeners LoadBalancerAttributes LoadBalancers "+
				"Rules SSLPolicies Tags TargetGroupAttributes TargetGroups TargetHealth TrustStores", ""),
		), all, here),
		allow([]string{"iam:CreateServiceLinkedRole"}, all, equals("iam:AWSServiceName", elb+".amazonaws.com")),

		allow(inEC2("CreateSecurityGroup"), all, here),
		allow(inEC2("CreateTags"), groups, making.with(equals("ec2:CreateAction", "CreateSecurityGroup"))),
		allow(inEC2("CreateTags DeleteTags"), groups, retagging),
		allow(slices.Concat(rules, inEC2("DeleteSecurityGroup")), all, made),
		allow(rules, all, targets),

		allow(inELB("CreateLoadBalancer CreateTargetGroup"), all, making),
		allow(inELB("AddTags"), tagged, making.with(equals(elb+":CreateAction", "CreateLoadBalancer", "CreateTargetGroup"))),
		allow(inELB("AddTags RemoveTags"), tagged, retagging),
		allow(inELB("DeleteLoadBalancer DeleteTargetGroup ModifyCapacityReservation ModifyIpPools ModifyListenerAttributes "+
			"ModifyLoadBalancerAttributes ModifyTargetGroup ModifyTargetGroupAttributes SetIpAddressType SetSecurityGroups SetSubnets"), all, made),
		// A TargetGroupBinding may name a group that the controller did not make.
		allow(inELB("RegisterTargets DeregisterTargets"), arns("targetgroup"), nil),
		allow(inELB("AddTags RemoveTags"), arns("listener/app listener/net listener-rule/app listener-rule/net"), nil),
		allow(inELB("AddListenerCertificates CreateListener CreateRule DeleteListener DeleteRule ModifyListener ModifyRule "+
			"RemoveListenerCertificates SetRulePriorities SetWebAcl"), all, here),

		// These serve an Ingress's annotations. IAM and Shield have no regions.
		allow(slices.Concat(
			[]string{"acm:DescribeCertificate", "acm:ListCertificates", "cognito-idp:DescribeUserPoolClient", "iam:GetServerCertificate", "iam:ListServerCertificates"},
			each("shield:", "CreateProtection DeleteProtection DescribeProtection GetSubscriptionState", ""),
			each("waf-regional:", "AssociateWebACL DisassociateWebACL GetWebACL GetWebACLForResource", ""),
			each("wafv2:", "AssociateWebACL DisassociateWebACL GetWebACL GetWebACLForResource", ""),
		), all, nil),
	)
}
