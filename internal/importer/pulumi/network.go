package pulumi

import (
	"slices"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/importer"
	"github.com/strake-k8s/strake/internal/importer/toeks"
)

// network is what the pools need to know of the VPC.
type network struct {
	// vpc is the resource that Strake's own VPC stands for, if the program makes one.
	vpc *resource
	tiers
	// closed is the setting that keeps private subnets off the internet, if there is one.
	closed *importer.Field
}

// tiers says which kinds of subnet a list is known to have.
type tiers struct{ public, private bool }

func (p *program) network() {
	id := p.inputs.Lookup("vpcId")
	if p.net.vpc = p.target(id, vpcKind, plainVPCKind); p.net.vpc != nil {
		id.Reclaim()
		p.ownVPC(p.take(p.net.vpc))
	} else {
		p.existingVPC(id)
	}
	for _, key := range []string{"subnetIds", "publicSubnetIds", "privateSubnetIds"} {
		list := p.inputs.Lookup(key)
		ids, found := p.subnets(list)
		// Pulumi goes by the name of the list, and Strake by the routes.
		if given := len(ids) > 0 || list.Incomplete(); given && key != "subnetIds" {
			found = tiers{public: key == "publicSubnetIds", private: key == "privateSubnetIds"}
		}
		p.net.public, p.net.private = p.net.public || found.public, p.net.private || found.private
		if p.EKS.VPC != nil {
			p.EKS.VPC.Subnets = append(p.EKS.VPC.Subnets, ids...)
		}
		if p.EKS.VPC != nil && list.Incomplete() {
			p.Comment(toeks.At("vpc"), "Not all of %s can be worked out offline. List them under subnets, or Strake takes all of the VPC's.", key)
		}
	}
	if vpc := p.EKS.VPC; vpc != nil && len(vpc.Subnets) == 1 && p.inputs.Incomplete() {
		p.Comment(toeks.At("vpc"), "One of them is %s.", vpc.Subnets[0])
		vpc.Subnets = nil
	}
	p.IPv6(p.inputs.Get("ipFamily"))
	if services := p.inputs.Get("kubernetesServiceIpAddressRange"); p.EKS.VPCCNI.IPv6 {
		services.Skip("EKS chooses the service range of an IPv6 cluster")
	} else {
		p.Cluster.Kubernetes.ServiceCIDR = services.Text()
	}
	// What is not known must not open the endpoint.
	public := p.inputs.Get("endpointPublicAccess").BoolOr(!p.inputs.Skipped("endpointPublicAccess"))
	private := p.inputs.Get("endpointPrivateAccess").Bool() || p.inputs.Skipped("endpointPublicAccess") || !public && p.inputs.Skipped("endpointPrivateAccess")
	p.Endpoint(public, private, p.inputs.Lookup("publicAccessCidrs"))
}

func (p *program) existingVPC(id *importer.Field) {
	p.EKS.VPC = &v1.EKSVPC{ID: "default"}
	switch made := p.target(id, "awsx:ec2:DefaultVpc", "aws:ec2:DefaultVpc"); {
	case made != nil, p.references[id.Origin()].target == defaultVPC:
		id.Reclaim()
		p.take(made).SkipRest("Strake changes nothing of a VPC that exists")
	case id.Incomplete():
		p.EKS.VPC.ID = toeks.NoVPC
		id.Guess(toeks.At("vpc", "id"), "the VPC's id cannot be worked out offline: put it here")
	case id.Text() != "":
		p.EKS.VPC.ID = id.Text()
	}
}

func (p *program) ownVPC(f *importer.Field) {
	p.Range(f.Get("cidrBlock"), toeks.DefaultCIDR)
	p.EKS.Zones = f.Get("availabilityZoneNames").Texts()
	if zones := f.Get("numberOfAvailabilityZones"); zones.Int() != 3 {
		zones.Skip("Strake takes three zones, unless provider.eks.zones names them")
	}
	for _, key := range []string{"enableDnsHostnames", "enableDnsSupport"} {
		if !f.Get(key).Bool() {
			f.Get(key).Skip("nodes cannot join without it, so Strake's VPC has it")
		}
	}
	if tenancy := f.Get("instanceTenancy"); tenancy.Text() != "default" {
		tenancy.Skip("the VPC that Strake makes has the default tenancy")
	}
	if p.net.vpc.kind == plainVPCKind && len(p.all("aws:ec2:InternetGateway", "aws:ec2:NatGateway")) == 0 {
		p.net.closed = p.net.vpc.Field
	}
	const oneGateway = "the VPC that Strake makes has one NAT gateway"
	strategy := f.Get("natGateways", "strategy")
	if name := strings.ToLower(strategy.Text()); name == "none" {
		p.net.closed = strategy
		strategy.Skip(oneGateway + ", which no pool of this file uses")
	} else if name != "single" && p.net.vpc.kind == vpcKind {
		strategy.Skip(oneGateway)
		p.Comment(toeks.At(), "The VPC has one NAT gateway, where the input has one in each zone.")
	}
	f.Get("natGateways").SkipRest(oneGateway + ", with an address of its own")
	toeks.Retire(f, "subnetSpecs subnetStrategy availabilityZoneCidrMask subnetNaming", "Strake lays out the subnets of the VPC that it makes")
	toeks.Retire(f, "tags", "the VPC takes the tags under defaults")
	f.SkipRest("the VPC that Strake makes has no such setting")
}

// subnets returns the ids in a list, and the kinds of the subnets in it that the program makes or looks up.
func (p *program) subnets(list *importer.Field) (ids []string, found tiers) {
	for _, f := range slices.Concat([]*importer.Field{list}, list.Children()) {
		r := p.references[f.Origin()]
		switch subnet, tier := p.target(f, subnetKind), strings.Split(r.property, ".")[0]; {
		case r.target == allSubnets && r.property == "ids", p.target(f, "awsx:ec2:DefaultVpc") != nil && f == list:
			f.Reclaim()
		case p.target(f, clusterKind) == p.cluster && strings.HasSuffix(r.property, "ubnetIds"):
			f.Reclaim()
			found.public, found.private = r.property == "core.publicSubnetIds", r.property == "core.privateSubnetIds"
		case p.net.vpc == nil:
		case subnet != nil:
			f.Reclaim()
			found.add(subnet.Lookup("properties").Lookup("mapPublicIpOnLaunch").Peek() == "true")
			subnet.Skip("Strake lays out the subnets and routes of the VPC that it makes, and its private ones have a NAT gateway")
		case r.target != p.net.vpc.Key:
		case tier == "isolatedSubnetIds":
			f.Reject("keeps the cluster off the internet, and the VPC that Strake makes has a NAT gateway: name a VPC that exists")
		case tier == "publicSubnetIds", tier == "privateSubnetIds":
			f.Reclaim()
			if found.add(tier == "publicSubnetIds"); tier != r.property {
				f.Alter("in a VPC that Strake makes, the cluster and its pools span all zones")
			}
		}
	}
	if p.net.vpc != nil && slices.ContainsFunc(list.Children(), func(f *importer.Field) bool { return f.Peek() != "" }) {
		list.Skip("Strake makes the VPC, so it cannot have these subnets")
		return nil, found
	}
	return list.Texts(), found
}

func (t *tiers) add(public bool) { t.public, t.private = t.public || public, t.private || !public }

// place chooses a pool's subnets, and reports whether they may be public ones.
func (p *program) place(pool *toeks.Pool, list *importer.Field) (public bool) {
	ids, found := p.subnets(list)
	if pool.EKS.Subnets = ids; len(ids) > 0 {
		private := p.inputs.Get("privateSubnetIds").Texts()
		return slices.ContainsFunc(ids, func(id string) bool { return !slices.Contains(private, id) })
	}
	if found == (tiers{}) {
		found = p.net.tiers
	}
	if pool.Managed && found.public && found.private {
		p.Comment(pool.At(), "Its nodes are in the private subnets, where Pulumi also uses the public ones.")
	}
	// In a VPC that exists, Strake takes the public subnets by itself if the cluster has no others.
	pool.EKS.Public = found.public && !found.private && (p.net.vpc != nil || p.net.private)
	if !pool.EKS.Public {
		p.needWayOut()
	}
	return !found.private && (p.net.vpc == nil || pool.EKS.Public)
}

// needWayOut refuses private subnets that the input keeps off the internet.
func (p *program) needWayOut() {
	p.net.closed.Reject("keeps nodes off the internet, and the VPC that Strake makes has a NAT gateway: name a VPC that exists, or use public subnets")
}
