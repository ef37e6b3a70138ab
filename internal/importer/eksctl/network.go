package eksctl

import (
	"cmp"
	"slices"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/importer"
	"github.com/strake-k8s/strake/internal/importer/toeks"
)

const wayOut = "keeps nodes off the internet, and the VPC that Strake makes has a NAT gateway: name a VPC that exists under vpc.id, or remove this setting"

// subnet is an entry of vpc.subnets, whose key is a zone or a name.
type subnet struct {
	*importer.Field

	id, zone string
	private  bool
}

func (c *config) network(vpc *importer.Field) {
	for _, tier := range []string{"private", "public"} {
		for _, f := range vpc.Get("subnets", tier).Entries() {
			c.subnets = append(c.subnets, subnet{f, f.Get("id").Text(), cmp.Or(f.Get("az").Text(), f.Key), tier == "private"})
		}
	}
	if vpc.Get("id").Text() != "" || slices.ContainsFunc(c.subnets, func(s subnet) bool { return s.id != "" }) {
		c.existingVPC(vpc)
	} else {
		c.ownVPC(vpc)
	}
	c.endpoint(vpc)

	services := c.root.Get("kubernetesNetworkConfig")
	c.IPv6(services.Get("ipFamily"))
	c.Cluster.Kubernetes.ServiceCIDR = services.Get("serviceIPv4CIDR").Text()
	toeks.Retire(services, "serviceIPv6CIDR", "EKS chooses this range")
	toeks.Retire(c.root, "localZones", "Strake makes no subnets in Local Zones")
	toeks.Retire(vpc, "autoAllocateIPv6 ipv6Cidr ipv6Pool", "Strake gives a VPC no IPv6 range")
	toeks.Retire(vpc, "hostnameType", "Strake leaves the subnets' kind of host name alone")
	toeks.Retire(vpc, "controlPlaneEgressMode", "Strake does not set this feature of EKS")
}

func (c *config) ownVPC(vpc *importer.Field) {
	c.cidr = c.Range(vpc.Get("cidr"), "192.168.0.0/16")
	c.EKS.Zones = c.root.Get("availabilityZones").Texts()
	c.Subnets(vpc.Get("controlPlaneSubnetIDs"))
	toeks.Retire(vpc, "subnets", "Strake lays out the subnets of the VPC that it makes")
	toeks.Retire(vpc, "securityGroup sharedNodeSecurityGroup controlPlaneSecurityGroupIDs", "Strake makes the VPC, so it cannot have this group")
	if gateway := vpc.Get("nat", "gateway"); gateway.Text() != "Single" && gateway.Text() != "Disable" {
		gateway.Skip("the VPC that Strake makes has one NAT gateway")
	} else if gateway.Text() == "Disable" {
		if c.hasPrivateNodes() {
			gateway.Reject(wayOut)
		}
		gateway.Skip("the VPC that Strake makes has one NAT gateway, which no pool of this file uses")
	}
	if enabled := c.root.Get("privateCluster", "enabled"); enabled.Bool() {
		enabled.Reject(wayOut)
	}
}

func (c *config) hasPrivateNodes() bool {
	groups := slices.Concat(c.root.Get("nodeGroups").Items(), c.root.Get("managedNodeGroups").Items())
	return len(c.root.Get("fargateProfiles").Items()) > 0 ||
		slices.ContainsFunc(groups, func(group *importer.Field) bool { return group.Get("privateNetworking").Bool() })
}

func (c *config) existingVPC(vpc *importer.Field) {
	c.cidr = vpc.Get("cidr").Text()
	c.EKS.VPC = &v1.EKSVPC{ID: cmp.Or(vpc.Get("id").Text(), toeks.NoVPC)}
	if c.EKS.VPC.ID == toeks.NoVPC {
		vpc.Guess(toeks.At("vpc", "id"), "the input names only the subnets: put their VPC's id here")
	}
	for _, s := range c.subnets {
		if s.Get("cidr").Use(); s.id == "" {
			s.Skip("Strake finds a subnet by its id alone")
		} else {
			c.EKS.VPC.Subnets = append(c.EKS.VPC.Subnets, s.id)
		}
	}
	if own := vpc.Get("controlPlaneSubnetIDs").Texts(); len(own) > 0 {
		c.EKS.VPC.Subnets, c.apart = own, true
	}
	c.EKS.ClusterSecurityGroup.ID = vpc.Get("securityGroup").Text()
	for _, group := range vpc.Get("controlPlaneSecurityGroupIDs").Items() {
		if c.EKS.ClusterSecurityGroup.ID == "" {
			c.EKS.ClusterSecurityGroup.ID = group.Text()
		} else {
			group.Skip("Strake gives the control plane one group beside EKS's own")
		}
	}
	c.EKS.NodeSecurityGroup.ID = vpc.Get("sharedNodeSecurityGroup").Text()
	toeks.Retire(vpc, "nat", "Strake changes nothing of a VPC that exists")
	toeks.Retire(c.root, "availabilityZones", "the subnets decide the zones")
}

func (c *config) endpoint(vpc *importer.Field) {
	endpoints, private := vpc.Get("clusterEndpoints"), c.root.Get("privateCluster")
	closed := private.Get("enabled").Bool()
	c.Endpoint(endpoints.Get("publicAccess").BoolOr(true) && !closed, endpoints.Get("privateAccess").Bool() || closed, vpc.Get("publicAccessCIDRs"))
	if skip := private.Get("skipEndpointCreation"); closed && !skip.Bool() {
		private.Guess(toeks.At("vpc"), "the VPC has the endpoints that private nodes need, since Strake makes none")
	}
	private.Get("skipEndpointCreation").Use()
	toeks.Retire(private, "additionalEndpointServices", "Strake makes no VPC endpoints")
	if managed := vpc.Get("manageSharedNodeSecurityGroupRules"); managed.Bool() && c.EKS.NodeSecurityGroup.ID != "" {
		managed.Skip("Strake does not change a group that it is given")
	}
	if c.EKS.ClusterSecurityGroup.ID != "" {
		toeks.Retire(vpc, "extraCIDRs extraIPv6CIDRs", "Strake does not change a group that it is given")
	} else if extra := slices.Concat(vpc.Get("extraCIDRs").Texts(), vpc.Get("extraIPv6CIDRs").Texts()); len(extra) > 0 {
		c.EKS.ClusterSecurityGroup.Rules = map[string]v1.Rule{"api": {Ports: "443", From: extra}}
	}
}

// place chooses a pool's subnets. eksctl defaults to the public ones, and Strake to the private ones.
func (c *config) place(p *toeks.Pool, f *importer.Field) {
	private := f.Get("privateNetworking").Bool()
	if c.EKS.VPC == nil {
		p.EKS.Public = !private
		toeks.Retire(f, "subnets", "Strake lays out the subnets of the VPC that it makes")
		zones := f.Get("availabilityZones")
		if !slices.Equal(slices.Sorted(slices.Values(zones.Texts())), slices.Sorted(slices.Values(c.EKS.Zones))) {
			zones.Skip("in a VPC that Strake makes, a pool spans all zones")
		}
		return
	}
	pick := func(wanted func(subnet) bool) (ids []string) {
		for _, s := range c.subnets {
			if s.id != "" && wanted(s) {
				ids = append(ids, s.id)
			}
		}
		return ids
	}
	for _, item := range slices.Concat(f.Get("subnets").Items(), f.Get("availabilityZones").Items()) {
		name := item.Text()
		ids := pick(func(s subnet) bool { return s.private == private && (s.Key == name || s.zone == name) })
		if len(ids) == 0 && strings.HasPrefix(name, "subnet-") {
			ids = []string{name}
		}
		if p.EKS.Subnets = append(p.EKS.Subnets, ids...); len(ids) == 0 {
			item.Skip("vpc.subnets gives no id for it")
		}
	}
	tier := pick(func(s subnet) bool { return s.private == private })
	switch {
	case len(p.EKS.Subnets) > 0:
	case c.apart && len(tier) > 0:
		p.EKS.Subnets = tier
	case !private:
		p.EKS.Public = true
	case len(tier) == 0 && len(c.EKS.VPC.Subnets) > 0:
		// Strake would fall back to the public ones.
		f.Reject("is private, and vpc.subnets.private gives the id of no subnet: add their ids")
	}
}
