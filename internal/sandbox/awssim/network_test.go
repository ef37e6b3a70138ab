package awssim_test

import (
	"fmt"
	"net/netip"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/strake-k8s/strake/internal/sandbox"
)

func TestDeleteOrder(t *testing.T) {
	w := start(t, sandbox.Options{})
	id := w.run()
	eip := call(w, w.AllocateAddress, ec2.AllocateAddressInput{}).AllocationId
	nat := call(w, w.CreateNatGateway, ec2.CreateNatGatewayInput{SubnetId: &w.subnet, AllocationId: eip}).NatGateway.NatGatewayId
	other := w.plant("CreateSecurityGroup", "VpcId", w.vpc, "GroupName", "other", "GroupDescription", "other")
	w.plant("AuthorizeSecurityGroupIngress", "GroupId", w.group, "IpPermissions.1.IpProtocol", "-1", "IpPermissions.1.Groups.1.GroupId", other)
	detach := ec2.DetachInternetGatewayInput{InternetGatewayId: &w.gateway, VpcId: &w.vpc}

	const held = "DependencyViolation"
	refused(w, held, w.DeleteSecurityGroup, ec2.DeleteSecurityGroupInput{GroupId: &w.group})
	call(w, w.TerminateInstances, ec2.TerminateInstancesInput{InstanceIds: []string{id}})
	refused(w, held, w.DeleteSecurityGroup, ec2.DeleteSecurityGroupInput{GroupId: &other})
	call(w, w.DeleteSecurityGroup, ec2.DeleteSecurityGroupInput{GroupId: &w.group})
	call(w, w.DeleteSecurityGroup, ec2.DeleteSecurityGroupInput{GroupId: &other})
	refused(w, held, w.DeleteSubnet, ec2.DeleteSubnetInput{SubnetId: &w.subnet})
	refused(w, held, w.DetachInternetGateway, detach)
	refused(w, "AuthFailure", w.ReleaseAddress, ec2.ReleaseAddressInput{AllocationId: eip})
	call(w, w.DeleteNatGateway, ec2.DeleteNatGatewayInput{NatGatewayId: nat})
	equal(w, call(w, w.DescribeNatGateways, ec2.DescribeNatGatewaysInput{}).NatGateways[0].State, "deleted")
	call(w, w.ReleaseAddress, ec2.ReleaseAddressInput{AllocationId: eip})
	refused(w, held, w.DeleteRouteTable, ec2.DeleteRouteTableInput{RouteTableId: &w.table})
	call(w, w.DeleteSubnet, ec2.DeleteSubnetInput{SubnetId: &w.subnet})
	call(w, w.DeleteRouteTable, ec2.DeleteRouteTableInput{RouteTableId: &w.table})
	refused(w, held, w.DeleteInternetGateway, ec2.DeleteInternetGatewayInput{InternetGatewayId: &w.gateway})
	refused(w, held, w.DeleteVpc, ec2.DeleteVpcInput{VpcId: &w.vpc})
	call(w, w.DetachInternetGateway, detach)
	call(w, w.DeleteInternetGateway, ec2.DeleteInternetGatewayInput{InternetGatewayId: &w.gateway})
	call(w, w.DeleteVpc, ec2.DeleteVpcInput{VpcId: &w.vpc})
	equal(w, w.box.Resources(), []sandbox.Resource{})
}

func TestRangesAndRoutes(t *testing.T) {
	w := start(t, sandbox.Options{})
	refused(w, "InvalidVpc.Range", w.CreateVpc, ec2.CreateVpcInput{CidrBlock: new("10.0.0.0/8")})
	refused(w, "InvalidSubnet.Conflict", w.CreateSubnet, ec2.CreateSubnetInput{VpcId: &w.vpc, CidrBlock: new("10.0.1.0/24")})
	refused(w, "InvalidSubnet.Range", w.CreateSubnet, ec2.CreateSubnetInput{VpcId: &w.vpc, CidrBlock: new("10.1.0.0/24")})
	refused(w, "InvalidVpc.Range: restricted", w.AssociateVpcCidrBlock, ec2.AssociateVpcCidrBlockInput{VpcId: &w.vpc, CidrBlock: new("192.168.0.0/24")})
	call(w, w.AssociateVpcCidrBlock, ec2.AssociateVpcCidrBlockInput{VpcId: &w.vpc, AmazonProvidedIpv6CidrBlock: new(true)})
	block := netip.MustParsePrefix(*call(w, w.DescribeVpcs, ec2.DescribeVpcsInput{VpcIds: []string{w.vpc}}).Vpcs[0].Ipv6CidrBlockAssociationSet[0].Ipv6CidrBlock)
	w.subnet = *call(w, w.CreateSubnet, ec2.CreateSubnetInput{VpcId: &w.vpc, CidrBlock: new("10.0.32.0/28"), Ipv6CidrBlock: new(block.Addr().String() + "/64")}).Subnet.SubnetId
	refused(w, "InsufficientFreeAddressesInSubnet", w.RunInstances, w.launch(12))
	i := call(w, w.RunInstances, w.launch(11, func(l *launch) { l.NetworkInterfaces[0].Ipv6AddressCount = new(int32(1)) })).Instances[0]
	equal(w, block.Contains(netip.MustParseAddr(*i.Ipv6Address)), true)

	out := call(w, w.CreateEgressOnlyInternetGateway, ec2.CreateEgressOnlyInternetGatewayInput{VpcId: &w.vpc}).EgressOnlyInternetGateway.EgressOnlyInternetGatewayId
	call(w, w.CreateRoute, ec2.CreateRouteInput{RouteTableId: &w.table, DestinationIpv6CidrBlock: new("::/0"), EgressOnlyInternetGatewayId: out})
	refused(w, "RouteAlreadyExists", w.CreateRoute, ec2.CreateRouteInput{RouteTableId: &w.table, DestinationIpv6CidrBlock: new("::/0"), GatewayId: &w.gateway})
	call(w, w.DeleteEgressOnlyInternetGateway, ec2.DeleteEgressOnlyInternetGatewayInput{EgressOnlyInternetGatewayId: out})
	equal(w, call(w, w.DescribeRouteTables, ec2.DescribeRouteTablesInput{RouteTableIds: []string{w.table}}).RouteTables[0].Routes[3].State, "blackhole")
}

func TestGroupRules(t *testing.T) {
	w := start(t, sandbox.Options{})
	rules := func(p []types.IpPermission) ec2.AuthorizeSecurityGroupIngressInput {
		return ec2.AuthorizeSecurityGroupIngressInput{GroupId: &w.group, IpPermissions: p}
	}
	call(w, w.AuthorizeSecurityGroupIngress, rules(ssh("192.0.2.9/24")))
	refused(w, "InvalidPermission.Duplicate", w.AuthorizeSecurityGroupIngress, rules(ssh("10.0.0.0/8", "192.0.2.0/24")))
	refused(w, "InvalidPermission.NotFound", w.RevokeSecurityGroupIngress, ec2.RevokeSecurityGroupIngressInput{GroupId: &w.group, IpPermissions: ssh("10.0.0.0/8")})
	refused(w, "InvalidGroup.Duplicate", w.CreateSecurityGroup, ec2.CreateSecurityGroupInput{VpcId: &w.vpc, GroupName: new("nodes"), Description: new("again")})
	refused(w, "InvalidParameterValue", w.CreateSecurityGroup, ec2.CreateSecurityGroupInput{VpcId: &w.vpc, GroupName: new("new"), Description: new("it's new")})
	var cidrs []string
	for i := range 60 {
		cidrs = append(cidrs, fmt.Sprintf("10.0.0.%d/32", i))
	}
	refused(w, "RulesPerSecurityGroupLimitExceeded", w.AuthorizeSecurityGroupIngress, rules(ssh(cidrs...)))
	call(w, w.AuthorizeSecurityGroupIngress, rules(ssh(cidrs[1:]...)))
	g := call(w, w.DescribeSecurityGroups, ec2.DescribeSecurityGroupsInput{GroupIds: []string{w.group}}).SecurityGroups[0]
	equal(w, []int{len(g.IpPermissions), len(g.IpPermissions[0].IpRanges), len(g.IpPermissionsEgress)}, []int{1, 60, 1})
}

// balance puts an instance behind a load balancer, and returns the balancer's ARN and the target group's.
func (w *fixture) balance(client *elb.Client, instance string) (balancer, group *string) {
	w.t.Helper()
	balancer = call(w, client.CreateLoadBalancer, elb.CreateLoadBalancerInput{Name: new("api"), Type: "network", Subnets: []string{w.subnet}}).LoadBalancers[0].LoadBalancerArn
	group = call(w, client.CreateTargetGroup, elb.CreateTargetGroupInput{Name: new("api"), Protocol: "TCP", Port: new(int32(6443)), VpcId: &w.vpc}).TargetGroups[0].TargetGroupArn
	call(w, client.CreateListener, elb.CreateListenerInput{
		LoadBalancerArn: balancer, Protocol: "TCP", Port: new(int32(443)), DefaultActions: []elbtypes.Action{{Type: "forward", TargetGroupArn: group}},
	})
	call(w, client.RegisterTargets, elb.RegisterTargetsInput{TargetGroupArn: group, Targets: []elbtypes.TargetDescription{{Id: &instance}}})
	return balancer, group
}

func TestLoadBalancers(t *testing.T) {
	w := start(t, sandbox.Options{})
	client, id := elb.NewFromConfig(w.config), w.run()
	balancer, group := w.balance(client, id)
	before := w.box.Resources()
	w.balance(client, id)
	equal(w, w.box.Resources(), before)
	equal(w, call(w, client.DescribeTargetHealth, elb.DescribeTargetHealthInput{TargetGroupArn: group}).TargetHealthDescriptions[0].TargetHealth.State, "healthy")
	refused(w, "DuplicateLoadBalancerName", client.CreateLoadBalancer, elb.CreateLoadBalancerInput{Name: new("api"), Type: "network", Scheme: "internal", Subnets: []string{w.subnet}})
	refused(w, "LoadBalancerNotFound", client.DescribeLoadBalancers, elb.DescribeLoadBalancersInput{Names: []string{"api", "web"}})
	refused(w, "InvalidConfigurationRequest", client.SetSecurityGroups, elb.SetSecurityGroupsInput{LoadBalancerArn: balancer, SecurityGroups: []string{w.group}})
	refused(w, "ValidationError", client.AddTags, elb.AddTagsInput{ResourceArns: []string{*group}, Tags: []elbtypes.Tag{{Key: new("a,b")}}})
	call(w, client.AddTags, elb.AddTagsInput{ResourceArns: []string{*group}, Tags: []elbtypes.Tag{{Key: new("a"), Value: &id}}})
	equal(w, *call(w, client.DescribeTags, elb.DescribeTagsInput{ResourceArns: []string{*balancer, *group}}).TagDescriptions[1].Tags[0].Value, id)
	refused(w, "ResourceInUse", client.DeleteTargetGroup, elb.DeleteTargetGroupInput{TargetGroupArn: group})

	w.slow()
	refused(w, "InvalidTarget: running", client.RegisterTargets, elb.RegisterTargetsInput{TargetGroupArn: group, Targets: []elbtypes.TargetDescription{{Id: new(w.run())}}})
	call(w, client.DeleteLoadBalancer, elb.DeleteLoadBalancerInput{LoadBalancerArn: balancer})
	call(w, client.DeleteTargetGroup, elb.DeleteTargetGroupInput{TargetGroupArn: group})
	left := call(w, w.DescribeNetworkInterfaces, ec2.DescribeNetworkInterfacesInput{Filters: []types.Filter{filter("description", "ELB net/api/*")}}).NetworkInterfaces[0]
	refused(w, "InvalidNetworkInterface.InUse", w.DeleteNetworkInterface, ec2.DeleteNetworkInterfaceInput{NetworkInterfaceId: left.NetworkInterfaceId})
}

// recorder keeps the last description of a server and of a balancer.
type recorder struct {
	sandbox.Machines

	mu       sync.Mutex
	server   sandbox.Server
	balancer sandbox.Balancer
}

func (*recorder) Real() bool             { return true }
func (*recorder) Converged(string) error { return nil }

func (r *recorder) SetServer(s sandbox.Server) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.server = s
}

func (r *recorder) SetBalancer(b sandbox.Balancer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.balancer = b
}

func TestMachinesFollowTheAPI(t *testing.T) {
	machines := &recorder{}
	w := start(t, sandbox.Options{Machines: machines})
	call(w, w.AuthorizeSecurityGroupIngress, ec2.AuthorizeSecurityGroupIngressInput{GroupId: &w.group, IpPermissions: ssh("198.51.100.0/24")})
	w.plant("AuthorizeSecurityGroupIngress", "GroupId", w.group, "IpPermissions.1.IpProtocol", "-1", "IpPermissions.1.Groups.1.GroupId", w.group)
	i := w.instance(w.run(fixed("10.0.0.10"), userData(3), disk("/dev/sdf", types.EbsBlockDevice{VolumeSize: new(int32(2))})))
	w.balance(elb.NewFromConfig(w.config), *i.InstanceId)

	machines.mu.Lock()
	defer machines.mu.Unlock()
	volume, own := *i.BlockDeviceMappings[1].Ebs.VolumeId, netip.MustParseAddr("10.0.0.10")
	within := func(cidr string) sandbox.Addresses { return sandbox.Within(netip.MustParsePrefix(cidr)) }
	equal(w, machines.server, sandbox.Server{
		ID: *i.InstanceId, Running: true, Hostname: "ip-10-0-0-10", User: "admin", UserData: make([]byte, 3),
		Disks: []sandbox.Disk{{ID: volume, Link: "nvme-Amazon_Elastic_Block_Store_vol" + volume[4:], Bytes: 2 << 30}},
		Interfaces: []sandbox.Interface{{
			Network: w.vpc, Address: netip.PrefixFrom(own, 16), Public: netip.MustParseAddr(*i.PublicIpAddress),
			Firewall: sandbox.Firewall{
				Stateful: true,
				In: []sandbox.Rule{
					{Protocol: 6, Source: within("198.51.100.0/24"), DestinationPorts: sandbox.Ports{First: 22, Last: 22}},
					{Source: within("10.0.0.10/32")}, {Drop: true},
				},
				Out: []sandbox.Rule{{Destination: within("0.0.0.0/0")}, {Drop: true}},
			},
		}},
	})
	equal(w, machines.balancer.Listeners, map[uint16][]netip.AddrPort{443: {netip.AddrPortFrom(own, 6443)}})
}
