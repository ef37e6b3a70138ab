package ec2

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
)

// route returns the kind of gateway through which a subnet gets out.
func (w fixture) route(subnet string) (kind string) {
	w.sim.Do(func() {
		r := w.sim.Region(region)
		kind, _, _ = strings.Cut(r.DefaultRoute(r.Subnet(subnet)), "-")
	})
	return kind
}

func TestPrivateNodesGetOutThroughANATGateway(t *testing.T) {
	w := start(t, head+`    zones: [eu-west-1a, eu-west-1b]
ssh: {bastion: {address: gate}}
pools:
  gates: {nodes: {gate: {privateAddress: 10.0.200.9}}}
  n: {count: 2, ec2: {publicIPv4: false}}
`)
	w.SetDelayScale(0.002)
	w.apply()
	bastion, inner := w.instance("gate"), w.instance("t-n-2")
	equal(t, fmt.Sprintln(*bastion.PrivateIpAddress, w.route(*bastion.SubnetId), w.route(*inner.SubnetId), inner.PublicIpAddress == nil), "10.0.200.9 igw nat true\n")
	w.Strake(0, "inventory", "ansible_host="+*inner.PrivateIpAddress, "-- "+*bastion.PublicIpAddress)

	w.edit("publicIPv4: false", "publicIPv4: false, ipv6: true")
	w.apply()
	equal(t, len(w.instance("t-n-2").NetworkInterfaces[0].Ipv6Addresses), 1)
	equal(t, len(w.find("ec2:egress-only-internet-gateway", "")), 1)

	w.edit("eu-west-1a, eu-west-1b", "eu-west-1c, eu-west-1a, eu-west-1b")
	w.plans("create subnet/public/eu-west-1c")
	w.edit("eu-west-1c, eu-west-1a, eu-west-1b", "eu-west-1a", "count: 2, ec2: {publicIPv4: false, ipv6: true}", "count: 1")
	w.apply()
	equal(t, len(w.find("ec2:natgateway", ""))+len(w.find("ec2:elastic-ip", "")), 0)
	equal(t, len(w.find("ec2:subnet", "")), 1)

	w.edit("10.0.200.9", "10.0.192.1")
	w.refuses("cannot give out 10.0.192.1")
	w.edit("privateAddress: 10.0.192.1", "", "pools:", "network: {cidr: 10.9.0.0/16}\npools:")
	w.refuses("network.cidr cannot change")
	w.destroy()
}

func TestAddressesPassToAReplacement(t *testing.T) {
	w := start(t, "")
	w.SetDelayScale(0.002)
	elastic := w.plant("ec2", "AllocateAddress", "Domain", "vpc")
	address := *must(w.ec2.DescribeAddresses(t.Context(), &ec2.DescribeAddressesInput{})).Addresses[0].PublicIp
	w.Write("cluster.yaml", oneZone+`    privateNetwork: {cidr: 10.1.0.0/24, firewall: {db: {ports: 5432, from: [10.1.0.0/24]}}}
pools: {n: {machine: {type: t3.small}, nodes: {a: {ec2: {elasticIP: `+elastic+`, privateNetworkAddress: 10.1.0.11}}, b: {}}}}`)
	holds := func() {
		t.Helper()
		a := w.instance("a")
		equal(t, *a.PublicIpAddress+" "+*a.NetworkInterfaces[1].PrivateIpAddress, address+" 10.1.0.11")
	}
	w.apply()
	holds()
	equal(t, w.rules("private-network"), []string{"-1 0 group", "tcp 5432 10.1.0.0/24"})
	w.Strake(0, "apply --yes --replace a"+until)
	holds()

	second := *w.instance("b").NetworkInterfaces[1].PrivateIpAddress
	w.edit("t3.small", "t3.medium")
	w.apply()
	holds()
	if b := w.instance("b"); b.PublicIpAddress == nil || *b.NetworkInterfaces[1].PrivateIpAddress != second {
		t.Error("b lost an address in its restart")
	}

	w.edit("elasticIP: "+elastic+", privateNetworkAddress: 10.1.0.11", "", "    privateNetwork:", "    # ")
	w.apply()
	if a := w.instance("a"); *a.PublicIpAddress == address || len(a.NetworkInterfaces) != 1 {
		t.Error("a kept an address")
	}
	w.destroy("ec2:elastic-ip")
}

func TestAnExistingVPCIsNeverChanged(t *testing.T) {
	w := start(t, "")
	named := func(kind, name string) []string {
		return []string{"TagSpecification.1.ResourceType", kind, "TagSpecification.1.Tag.1.Key", "Name", "TagSpecification.1.Tag.1.Value", name}
	}
	network := w.plant("ec2", "CreateVpc", append(named("vpc", "main"), "CidrBlock", "172.20.0.0/16")...)
	subnet := func(name, cidr, zone string) string {
		return w.plant("ec2", "CreateSubnet", append(named("subnet", name), "VpcId", network, "CidrBlock", cidr, "AvailabilityZone", region+zone)...)
	}
	front, back := subnet("front", "172.20.1.0/24", "a"), subnet("back", "172.20.2.0/24", "b")
	gateway, table := w.plant("ec2", "CreateInternetGateway"), w.plant("ec2", "CreateRouteTable", "VpcId", network)
	w.plant("ec2", "AttachInternetGateway", "InternetGatewayId", gateway, "VpcId", network)
	w.plant("ec2", "CreateRoute", "RouteTableId", table, "DestinationCidrBlock", "0.0.0.0/0", "GatewayId", gateway)
	w.plant("ec2", "AssociateRouteTable", "RouteTableId", table, "SubnetId", front)
	group := w.plant("ec2", "CreateSecurityGroup", "VpcId", network, "GroupName", "theirs", "GroupDescription", "theirs")
	before := w.Resources()

	w.Write("cluster.yaml", head+`    vpc: {name: main}
pools:
  front: {count: 1, ec2: {securityGroups: [`+group+`]}}
  back: {count: 1, ec2: {subnet: back}, firewall: {web: {ports: 80, from: [172.20.0.0/16]}}}
loadBalancers: {web: {port: 80, pools: [back]}}
`)
	w.apply("has no ssh.bastion")
	equal(t, *w.instance("t-front-1").SubnetId+" "+*w.instance("t-back-1").SubnetId, front+" "+back)
	equal(t, len(w.instance("t-front-1").SecurityGroups), 2)
	equal(t, string(must(w.elb.DescribeLoadBalancers(t.Context(), &elb.DescribeLoadBalancersInput{})).LoadBalancers[0].Scheme), "internal")

	w.edit("subnet: back", "subnet: back, publicIPv4: true")
	w.refuses("no subnet of " + network + " that has a route to an internet gateway")
	w.edit(", publicIPv4: true", "", "{name: main}", "{id: default}")
	w.refuses("cannot move")
	w.edit("{id: default}", "{id: "+network+", subnets: [front, "+back+"]}\n    securityGroup: "+group)
	w.apply(group + " does not admit tcp 22 from 198.51.100.7/32")
	equal(t, len(w.find("ec2:security-group", "t/")), 1)
	w.edit("loadBalancers:", "# ")
	w.apply()
	w.edit("{id: "+network+", subnets: [front, "+back+"]}\n    securityGroup: "+group, "{id: default}", "securityGroups: ["+group+"]", "", "subnet: back", "")
	w.refuses("the cluster is in " + network + ", and cannot move")
	w.Strake(0, "destroy --yes")
	equal(t, w.Resources(), before)
}

func TestTheSecondNetworkComesLaterAndGrows(t *testing.T) {
	w := start(t, head+"pools: {n: {count: 1}}")
	w.apply()
	w.edit("pools:", "    privateNetwork: {cidr: 10.1.0.0/24}\npools:")
	w.apply("t-n-1 was made without the second network")
	w.edit("count: 1", "count: 3")
	w.apply()
	equal(t, len(w.find("ec2:subnet", "t/second")), 3)

	for _, action := range []string{"StopInstances", "StartInstances"} {
		w.plant("ec2", action, "InstanceId.1", w.id("ec2:instance", "t-n-2"))
	}
	w.plans("update machine/t-n-2!")
	w.apply()
	if node := w.instance("t-n-2"); node.PublicIpAddress == nil || len(node.NetworkInterfaces) != 2 {
		t.Error("a machine that was started by hand did not get its public address back")
	}
}

func TestWhatIsChangedByHandIsDrift(t *testing.T) {
	w := start(t, oneZone+`pools:
  n:
    firewall:
      web: {ports: 80, from: [192.0.2.1-192.0.2.3, "2001:db8::/32"]}
      ping: {protocol: icmp, from: [192.0.2.0/24, "2001:db8::/32"]}
    nodes: {a: {}, b: {firewall: {dns: {protocol: udp, ports: 53, from: [192.0.2.9]}}}}
`)
	w.apply()
	pool := []string{"icmp 0 192.0.2.0/24", "icmpv6 0 2001:db8::/32", "tcp 80 192.0.2.1/32", "tcp 80 192.0.2.2/31", "tcp 80 2001:db8::/32"}
	equal(t, w.rules("pool/n"), pool)
	equal(t, w.rules("node/b"), append(slices.Clone(pool), "udp 53 192.0.2.9/32"))

	nodes := w.id("ec2:security-group", "t/nodes")
	rule := func(action, port, cidr string) {
		w.plant("ec2", action, "GroupId", nodes, "IpPermissions.1.IpProtocol", "tcp", "IpPermissions.1.FromPort", port, "IpPermissions.1.ToPort", port,
			"IpPermissions.1.IpRanges.1.CidrIp", cidr)
	}
	rule("AuthorizeSecurityGroupIngress", "23", "0.0.0.0/0")
	rule("AuthorizeSecurityGroupEgress", "25", "192.0.2.0/24")
	rule("RevokeSecurityGroupIngress", "22", "198.51.100.7/32")
	w.plant("ec2", "DeleteRoute", "RouteTableId", w.id("ec2:route-table", "t/public"), "DestinationCidrBlock", "0.0.0.0/0")
	w.plant("ec2", "ModifyInstanceMetadataOptions", "InstanceId", w.id("ec2:instance", "a"), "HttpTokens", "optional")
	w.plant("ec2", "StopInstances", "InstanceId.1", w.id("ec2:instance", "b"))
	w.plans("update security-group/nodes", "update routes/public", "update machine/a", "update machine/b")
	w.apply("tcp 23 from 0.0.0.0/0")
	equal(t, w.rules("nodes"), []string{"-1 0 group", "tcp 22 198.51.100.7/32"})

	w.edit("b: {firewall: {dns: {protocol: udp, ports: 53, from: [192.0.2.9]}}}", "b: {}")
	w.plans("delete security-group/node/b", "update machine/b")
	w.apply()
}

// forwarding returns each listener as "PORT>TARGETPORT NODES...".
func (w fixture) forwarding() (all []string) {
	ctx, names := w.t.Context(), map[string]string{}
	for _, resource := range w.Resources() {
		names[resource.ID] = resource.Name
	}
	for _, b := range must(w.elb.DescribeLoadBalancers(ctx, &elb.DescribeLoadBalancersInput{})).LoadBalancers {
		for _, l := range must(w.elb.DescribeListeners(ctx, &elb.DescribeListenersInput{LoadBalancerArn: b.LoadBalancerArn})).Listeners {
			var nodes []string
			var port int32
			for _, h := range must(w.elb.DescribeTargetHealth(ctx, &elb.DescribeTargetHealthInput{TargetGroupArn: l.DefaultActions[0].TargetGroupArn})).TargetHealthDescriptions {
				nodes, port = append(nodes, names[*h.Target.Id]), *h.Target.Port
			}
			all = append(all, fmt.Sprintf("%d>%d %s", *l.Port, port, joined(nodes)))
		}
	}
	slices.Sort(all)
	return all
}

const balanced = `apiVersion: strake/v1
kind: Cluster
name: t
access: {ssh: [198.51.100.7], api: [198.51.100.0/24]}
kubernetes: {version: 1.34.3}
provider: {ec2: {region: eu-west-1, zones: [eu-west-1a, eu-west-1b]}}
pools:
  c: {role: control-plane, count: 3}
  n: {count: 1, firewall: {web: {ports: 30000-30100, from: [192.0.2.0/24]}}}
loadBalancers: {web: {port: 443, targetPort: 30043, pools: [n]}}
`

func TestLoadBalancersFollowTheFile(t *testing.T) {
	w := start(t, balanced)
	w.apply()
	equal(t, w.forwarding(), []string{"443>30043 t-n-1", "6443>6443 t-c-1, t-c-2, t-c-3"})
	equal(t, w.rules("load-balancer/web"), []string{"tcp 443 192.0.2.0/24"})
	equal(t, w.rules("load-balancer/kubernetes-api"), []string{"tcp 6443 198.51.100.0/24"})
	equal(t, w.rules("control-plane"), []string{"tcp 6443 198.51.100.0/24", "tcp 6443 group"})

	w.edit("count: 1", "count: 2", "pools: [n]", "pools: [n], nodes: [t-c-1]", "eu-west-1b", "eu-west-1b, eu-west-1c")
	w.apply()
	equal(t, w.forwarding()[0], "443>30043 t-c-1, t-n-1, t-n-2")
	w.edit(", nodes: [t-c-1]", "", "count: 2", "count: 1", "port: 443", "port: 8443")
	w.apply()
	equal(t, w.forwarding()[1], "8443>30043 t-n-1")
	w.edit("30043", "31000", "count: 3", "count: 1", ", eu-west-1c", "")
	w.apply("admits nobody")
	equal(t, w.forwarding(), []string{"8443>31000 t-n-1"})
	w.destroy()
}

func TestASkippedNodeKeepsWhatItStandsOn(t *testing.T) {
	w := start(t, head+"pools: {n: {nodes: {a: {}, b: {}}}}")
	w.apply()
	w.edit("b: {}", "b: {skip: true}")
	w.Strake(0, "destroy --yes", "b, which is skipped")
	equal(t, len(w.find("ec2:instance", "")), 1)
	w.edit("b: {skip: true}", "b: {}")
	w.destroy()
}
