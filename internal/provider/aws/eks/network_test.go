package eks

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks"

	"github.com/strake-k8s/strake/internal/provider/aws"
)

// sources returns the IPv4 and the IPv6 ranges that a security group lets in.
func (s *fixture) sources(group string) (v4, v6 string) {
	s.t.Helper()
	in := &ec2.DescribeSecurityGroupRulesInput{Filters: aws.Where("group-id", group)}
	var four, six []string
	for _, rule := range got(s.ec2.DescribeSecurityGroupRules(s.t.Context(), in))(s).SecurityGroupRules {
		switch {
		case *rule.IsEgress:
		case rule.CidrIpv4 != nil:
			four = append(four, *rule.CidrIpv4)
		case rule.CidrIpv6 != nil:
			six = append(six, *rule.CidrIpv6)
		}
	}
	return strings.Join(set(four), " "), strings.Join(set(six), " ")
}

func TestEachSourceGoesWhereAWSTakesIt(t *testing.T) {
	s := start(t, with(small, "nodeSecurityGroup: {rules: {ping: {protocol: icmp, from: ['2001:db8:1::/48']}}}"))
	s.edit("198.51.100.0/24]", "198.51.100.0/24, 100.64.0.0/10, 'fd00::/8'], ssh: [10.8.0.0/16, '2001:db8::1']")
	s.apply(infra, "198.51.100.0/24, from a range for examples")
	out := s.outputs()
	v4, v6 := s.sources(out.ClusterSecurityGroup)
	equal(t, "the private endpoint's sources", v4+", "+v6, "100.64.0.0/10, fd00::/8")
	v4, v6 = s.sources(out.NodeSecurityGroup)
	equal(t, "the nodes' sources", v4+", "+v6, "10.8.0.0/16, 2001:db8:1::/48 2001:db8::1/128")

	s.edit(", '2001:db8::1'", "")
	s.apply(infra)
	_, v6 = s.sources(out.NodeSecurityGroup)
	equal(t, "the nodes' IPv6 sources", v6, "2001:db8:1::/48")
}

func TestAnIPv6Cluster(t *testing.T) {
	s := start(t, with(small, "vpc: {id: default}", "vpcCNI: {ipv6: true}")+"  own: {count: 1, eks: {managed: false}}\n")
	s.edit("198.51.100.0/24", "198.51.100.0/24, '2001:db8::/32'")
	s.Strake(1, "plan"+infra, "has no IPv6 range")

	subnets := got(s.ec2.DescribeSubnets(t.Context(), &ec2.DescribeSubnetsInput{}))(s).Subnets
	s.plant("ec2", "AssociateVpcCidrBlock", "VpcId", *subnets[0].VpcId, "AmazonProvidedIpv6CidrBlock", "true")
	block := got(s.ec2.DescribeVpcs(t.Context(), &ec2.DescribeVpcsInput{}))(s).Vpcs[0].Ipv6CidrBlockAssociationSet[0].Ipv6CidrBlock
	for i, subnet := range subnets {
		first := netip.MustParsePrefix(*block).Addr().As16()
		first[7] = byte(i)
		s.plant("ec2", "AssociateSubnetCidrBlock", "SubnetId", *subnet.SubnetId, "Ipv6CidrBlock", fmt.Sprint(netip.AddrFrom16(first), "/64"))
	}
	s.apply(infra)
	k := got(s.eks.DescribeCluster(t.Context(), &eks.DescribeClusterInput{Name: new("demo")}))(s).Cluster
	equal(t, "the sources", strings.Join(k.ResourcesVpcConfig.PublicAccessCidrs, " "), "198.51.100.0/24 2001:db8::/32")
	_, userData := s.launched("own")
	holds(t, userData, "cidr: "+*k.KubernetesNetworkConfig.ServiceIpv6Cidr)
}
