package eks

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/aws/vpc"
)

// The security groups that Strake makes, beside one for each pool that has rules.
const (
	clusterGroup = "control-plane"
	nodeGroup    = "nodes"
)

const (
	// eksClusterTag is on the security group that EKS makes.
	eksClusterTag = "aws:eks:cluster-name"
	discoveryTag  = "karpenter.sh/discovery"
)

// unsupportedZones are by id, since names differ from account to account.
var unsupportedZones = []string{"use1-az3", "usw1-az2", "cac1-az3"}

func poolGroup(pool string) string { return "pool/" + pool }

func (c *cloud) vpcID() string { return c.net.ID(vpc.Address) }

func (c *cloud) groupID(name string) string { return cmp.Or(c.net.GroupID(name), engine.Unknown) }

func (c *cloud) clusterGroupID() string {
	return c.groupID(cmp.Or(c.eks.ClusterSecurityGroup.ID, clusterGroup))
}

func (c *cloud) nodeGroupID() string { return c.groupID(cmp.Or(c.eks.NodeSecurityGroup.ID, nodeGroup)) }

func (p *planner) subnetIDs(tier vpc.Tier) []string {
	var ids []string
	for _, s := range p.subnets {
		if s.Tier == tier {
			ids = append(ids, cmp.Or(p.net.ID(s.Address), engine.Unknown))
		}
	}
	return ids
}

func (c *cloud) isPublic(id string) bool {
	return slices.ContainsFunc(c.net.Observed(), func(s vpc.Subnet) bool { return s.Tier == vpc.Public && c.net.ID(s.Address) == id })
}

func (p *planner) controlPlaneSubnets() []string {
	return slices.Concat(p.subnetIDs(vpc.Private), p.subnetIDs(vpc.Public))
}

// subnetAddresses are what the control plane needs of the network.
func (p *planner) subnetAddresses() []engine.Address { return p.addresses("subnet") }

// routeAddresses are what nodes need of it, which includes the way out.
func (p *planner) routeAddresses() []engine.Address {
	return append(p.subnetAddresses(), vpc.NATAddress)
}

func (c *cloud) supports(zone string) bool {
	return slices.ContainsFunc(c.net.Zones(), func(z vpc.Zone) bool { return z.Name == zone && !slices.Contains(unsupportedZones, z.ID) })
}

func zonesOf(subnets []vpc.Subnet) []string {
	var zones []string
	for _, s := range subnets {
		zones = append(zones, s.Zone)
	}
	return set(zones)
}

func (p *planner) network() (err error) {
	switch {
	case p.Destroy:
		p.add(p.net.Destroy()...)
		return nil
	case p.eks.VPC == nil:
		err = p.ownNetwork()
	default:
		err = p.existingNetwork()
	}
	if err != nil {
		return err
	}
	zones := zonesOf(p.subnets)
	for _, zone := range zones {
		if !p.supports(zone) {
			return fmt.Errorf("EKS does not support the zone %s of this account: choose others", zone)
		}
	}
	if len(zones) < 2 {
		return errors.New("EKS needs subnets in at least two zones that it supports")
	}
	p.securityGroups()
	return nil
}

func (p *planner) ownNetwork() error {
	zones := set(p.eks.Zones)
	if len(zones) == 0 && p.seen.cluster != nil {
		zones = zonesOf(p.net.Observed())
	}
	if len(zones) == 0 {
		for _, zone := range p.net.Zones() {
			if p.supports(zone.Name) && len(zones) < 3 {
				zones = append(zones, zone.Name)
			}
		}
	}
	spec := vpc.Spec{CIDR: netip.MustParsePrefix(cmp.Or(p.Network.CIDR, defaultCIDR))}
	for _, zone := range zones {
		private := p.discovery()
		private["kubernetes.io/role/internal-elb"] = "1"
		spec.Subnets = append(spec.Subnets,
			vpc.SubnetSpec{Tier: vpc.Public, Zone: zone, MapPublicIP: true, Tags: map[string]string{"kubernetes.io/role/elb": "1"}},
			vpc.SubnetSpec{Tier: vpc.Private, Zone: zone, Tags: private})
	}
	resources, subnets, err := p.net.Plan(spec)
	p.add(resources...)
	p.subnets = subnets
	return err
}

func (p *planner) existingNetwork() (err error) {
	names := p.eks.VPC.Subnets
	// A subnet that is added to the VPC later must not replace the pools.
	if len(names) == 0 && p.seen.cluster != nil {
		names = p.seen.cluster.ResourcesVpcConfig.SubnetIds
	}
	if p.subnets, err = p.net.Select(set(names)); len(names) == 0 {
		p.subnets = slices.DeleteFunc(slices.Clone(p.subnets), func(s vpc.Subnet) bool { return !p.supports(s.Zone) })
	}
	for _, pool := range p.pools() {
		_, missing := p.net.Select(pool.Subnets)
		err = errors.Join(err, missing)
	}
	if p.seen.noDNS {
		p.refuse("no node could join, since %s lacks DNS support or DNS host names: turn both on", p.vpcID())
	}
	for _, s := range p.subnets {
		if p.eks.VPCCNI.IPv6 && !s.IPv6 {
			p.refuse("%s has no IPv6 range, which an IPv6 cluster needs", s.Address.Name())
		}
	}
	if services, bad := netip.ParsePrefix(p.Kubernetes.ServiceCIDR); bad == nil && slices.ContainsFunc(p.net.CIDRs(), services.Overlaps) {
		p.refuse("kubernetes.serviceCIDR %s overlaps the VPC: choose another range", services)
	}
	return err
}

// checkNetworkChange refuses to move a cluster to other zones. The network itself refuses another VPC.
func (p *planner) checkNetworkChange(seen *types.Cluster, fixed func(what, from, to string)) {
	used := slices.DeleteFunc(slices.Clone(p.net.Observed()), func(s vpc.Subnet) bool {
		return !slices.Contains(seen.ResourcesVpcConfig.SubnetIds, p.net.ID(s.Address))
	})
	fixed("the set of zones", strings.Join(zonesOf(used), ", "), strings.Join(zonesOf(p.subnets), ", "))
}

// discovery returns the tag by which Karpenter finds the nodes' subnets and security group, if it is installed.
func (f file) discovery() map[string]string {
	if f.eks.Karpenter == nil {
		return map[string]string{}
	}
	return map[string]string{discoveryTag: f.Name}
}

// rules are those of the pool's own group.
func (p pool) rules() []vpc.Rule {
	rules := vpc.Rules(p.settings.Firewall)
	for _, id := range p.RemoteAccess.SecurityGroups {
		rules = append(rules, vpc.Rule{Protocol: v1.TCP, First: sshPort, Last: sshPort, From: id})
	}
	return rules
}

// securityGroups plans Strake's own. Nodes and the control plane also share the group that EKS makes, which is the
// only one with the tag that load balancers look for.
func (p *planner) securityGroups() {
	control, nodes := p.eks.ClusterSecurityGroup, p.eks.NodeSecurityGroup
	controlName, nodesName := cmp.Or(control.ID, clusterGroup), cmp.Or(nodes.ID, nodeGroup)
	_, private := p.apiSources()
	var groups []vpc.Group
	if control.ID == "" {
		groups = append(groups, vpc.Group{Name: clusterGroup, Tags: control.Tags, Rules: slices.Concat(vpc.Rules(control.Rules), vpc.Port(443, private),
			[]vpc.Rule{{Protocol: v1.TCP, First: 443, Last: 443, From: nodesName}})})
	} else if len(private) > 0 {
		p.warn("Strake does not change %s: make sure that it lets %s reach port 443", control.ID, strings.Join(private, ", "))
	}
	if nodes.ID == "" {
		tags := p.discovery()
		for key, value := range nodes.Tags {
			tags[key] = value
		}
		groups = append(groups, vpc.Group{Name: nodeGroup, Tags: tags, Rules: slices.Concat(vpc.Rules(nodes.Rules), vpc.Port(sshPort, p.Access.SSH), []vpc.Rule{
			{Protocol: v1.AnyProtocol, From: nodeGroup},
			{Protocol: v1.TCP, First: 443, Last: 443, From: controlName},
			{Protocol: v1.TCP, First: 1025, Last: 65535, From: controlName},
		})})
	}
	for _, pool := range p.pools() {
		if rules := pool.rules(); len(rules) > 0 {
			groups = append(groups, vpc.Group{Name: poolGroup(pool.name), Rules: rules})
		}
	}
	p.warnOfExposure(groups)
	resources, warnings := p.net.Groups(groups)
	p.add(resources...)
	p.result.Warnings = append(p.result.Warnings, warnings...)
	if public, _ := p.apiSources(); !orTrue(p.eks.Endpoint.Private) && !slices.Contains(public, "0.0.0.0/0") {
		p.warn("with the private endpoint off, nodes can only join if access.api holds their public addresses, or their NAT gateway's")
	}
}

// warnOfExamples finds an address that was left as the starter file has it.
func (p *planner) warnOfExamples() {
	public, _ := p.apiSources()
	for _, source := range public {
		if provider.IsExample(source) {
			p.warn("access.api has %s, from a range for examples, which AWS itself refuses: put your own public address there", source)
		}
	}
}
