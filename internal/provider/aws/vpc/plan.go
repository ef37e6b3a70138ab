package vpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/aws"
)

// Spec describes a VPC for Strake to make.
type Spec struct {
	// CIDR is from /16 to /28. Second is the range of that tier, if there is one.
	CIDR, Second netip.Prefix
	// Subnets has a public one wherever it has a private one, for the NAT gateway.
	Subnets []SubnetSpec
	IPv6    bool
}

// SubnetSpec describes a subnet. A tier has at most one in a zone.
type SubnetSpec struct {
	Tier Tier
	Zone string
	Tags map[string]string
	// MapPublicIP gives machines a public address unless their launch says otherwise.
	MapPublicIP bool
	// Holds are fixed addresses, which decide the range of a new subnet.
	Holds []netip.Addr
}

// Plan compares a VPC of Strake's own with a spec, and also returns the subnets that it is to have. For an existing VPC it is not called.
func (n *Network) Plan(spec Spec) ([]engine.Resource, []Subnet, error) {
	if err := n.refuseMoves(spec); err != nil {
		return nil, nil, err
	}
	subnets, err := n.layOut(spec)
	if err != nil {
		return nil, nil, err
	}
	parts := []part{n.vpcPart(spec), n.internetPart(), n.routesPart(Public, spec.IPv6)}
	if slices.ContainsFunc(subnets, func(s Subnet) bool { return s.Tier == Private }) {
		parts = append(parts, n.routesPart(Private, spec.IPv6), n.elasticPart(), n.natPart(subnets))
		if spec.IPv6 {
			parts = append(parts, n.egressPart())
		}
	}
	for i, subnet := range subnets {
		parts = append(parts, n.subnetPart(spec, spec.Subnets[i], subnet))
	}
	var resources []engine.Resource
	for _, p := range parts {
		resources = append(resources, n.resource(p))
	}
	return append(resources, n.surplus(resources, false)...), subnets, nil
}

func (n *Network) refuseMoves(spec Spec) error {
	if vpc := n.seen.vpc; vpc != nil && prefix(vpc.CidrBlock) != spec.CIDR {
		return fmt.Errorf("network.cidr cannot change from %s to %s: put it back, or destroy the cluster first", *vpc.CidrBlock, spec.CIDR)
	}
	if n.seen.vpc == nil && len(n.seen.groups) > 0 {
		return fmt.Errorf("the cluster is in %s, and cannot move to a new VPC: put that back in the file, or destroy it first", sdk.ToString(n.seen.groups[0].VpcId))
	}
	for _, have := range n.seen.usable {
		if have.Tier == Second && spec.Second.IsValid() && !spec.Second.Contains(have.CIDR.Addr()) {
			return fmt.Errorf("the second network cannot move from %s to %s: take it out of the file and apply that first", have.CIDR, spec.Second)
		}
	}
	var names []string
	for _, zone := range n.seen.zones {
		names = append(names, zone.Name)
	}
	for _, want := range spec.Subnets {
		if !slices.Contains(names, want.Zone) {
			return fmt.Errorf("%s has no zone %s; it has %v", n.session.Region(), want.Zone, names)
		}
	}
	return nil
}

func (n *Network) vpcPart(spec Spec) part {
	client := n.session.EC2
	p := part{address: Address, fields: []engine.Field{{Path: "cidr", To: spec.CIDR.String()}}}
	p.create = func(ctx context.Context, step *engine.Step, tags aws.Tags) (string, error) {
		return n.session.Create(ctx, step.Token, func(ctx context.Context) (string, error) {
			out, err := client.CreateVpc(ctx, &ec2.CreateVpcInput{
				CidrBlock: new(spec.CIDR.String()), TagSpecifications: tags.On(types.ResourceTypeVpc),
			}, aws.Once)
			if err != nil {
				return "", err
			}
			return *out.Vpc.VpcId, nil
		})
	}
	if !n.seen.hostnames {
		p.fixes = append(p.fixes, fix{engine.Field{Path: "dnsHostnames", To: "true"}, func(ctx context.Context, _ *engine.Step, id string) error {
			return aws.Failed(client.ModifyVpcAttribute(ctx, &ec2.ModifyVpcAttributeInput{
				VpcId: &id, EnableDnsHostnames: &types.AttributeBooleanValue{Value: new(true)},
			}))
		}})
	}
	if spec.Second.IsValid() && !slices.Contains(n.CIDRs(), spec.Second) {
		p.fixes = append(p.fixes, fix{engine.Field{Path: "secondCIDR", To: spec.Second.String()}, func(ctx context.Context, _ *engine.Step, id string) error {
			return n.addRange(ctx, &ec2.AssociateVpcCidrBlockInput{VpcId: &id, CidrBlock: new(spec.Second.String())})
		}})
	}
	if spec.IPv6 && !n.block.IsValid() {
		p.fixes = append(p.fixes, fix{engine.Field{Path: "ipv6", To: engine.Unknown}, func(ctx context.Context, _ *engine.Step, id string) error {
			return n.addRange(ctx, &ec2.AssociateVpcCidrBlockInput{VpcId: &id, AmazonProvidedIpv6CidrBlock: new(true)})
		}})
	}
	return p
}

// addRange gives the VPC one more range, and waits until subnets can use it.
func (n *Network) addRange(ctx context.Context, input *ec2.AssociateVpcCidrBlockInput) error {
	if _, err := n.session.EC2.AssociateVpcCidrBlock(ctx, input, aws.Once); err != nil {
		return err
	}
	return n.session.Await(ctx, func(ctx context.Context) error {
		found, err := n.vpcs(ctx, aws.Where("vpc-id", *input.VpcId))
		if err != nil {
			return err
		}
		for _, vpc := range found {
			for _, block := range vpc.Ipv6CidrBlockAssociationSet {
				if input.CidrBlock == nil && block.Ipv6CidrBlockState.State == types.VpcCidrBlockStateCodeAssociated {
					n.mu.Lock()
					n.block = ipv6Block(vpc)
					n.mu.Unlock()
					return nil
				}
			}
			for _, block := range vpc.CidrBlockAssociationSet {
				if prefix(block.CidrBlock) == prefix(input.CidrBlock) && block.CidrBlockState.State == types.VpcCidrBlockStateCodeAssociated {
					return nil
				}
			}
		}
		return errors.New("the VPC's new range is not associated yet")
	})
}

func (n *Network) subnetPart(spec Spec, want SubnetSpec, subnet Subnet) part {
	client := n.session.EC2
	p := part{
		address: subnet.Address, needs: needsOf(subnet.Address), tags: want.Tags,
		fields: []engine.Field{{Path: "cidr", To: subnet.CIDR.String()}},
	}
	p.create = func(ctx context.Context, step *engine.Step, tags aws.Tags) (string, error) {
		return n.session.Create(ctx, step.Token, func(ctx context.Context) (string, error) {
			out, err := client.CreateSubnet(ctx, &ec2.CreateSubnetInput{
				VpcId: new(n.ID(Address)), AvailabilityZone: &subnet.Zone, CidrBlock: new(subnet.CIDR.String()),
				TagSpecifications: tags.On(types.ResourceTypeSubnet),
			}, aws.Once)
			if err != nil {
				return "", err
			}
			return *out.Subnet.SubnetId, nil
		})
	}
	var have types.Subnet
	if at := slices.IndexFunc(n.seen.subnets, func(s types.Subnet) bool { return *s.SubnetId == n.ID(subnet.Address) }); at >= 0 {
		have = n.seen.subnets[at]
	}
	if subnet.Tier != Second {
		routes := routesAddress(subnet.Tier)
		if table, association := n.seen.tableOf(sdk.ToString(have.SubnetId)); association == "" || *table.RouteTableId != n.ID(routes) {
			p.fixes = append(p.fixes, fix{engine.Field{Path: "routes", To: string(routes)}, func(ctx context.Context, _ *engine.Step, id string) error {
				return n.associate(ctx, id, n.ID(routes))
			}})
		}
	}
	if sdk.ToBool(have.MapPublicIpOnLaunch) != want.MapPublicIP {
		p.fixes = append(p.fixes, fix{engine.Field{Path: "mapPublicIP", To: fmt.Sprint(want.MapPublicIP)}, func(ctx context.Context, _ *engine.Step, id string) error {
			return aws.Failed(client.ModifySubnetAttribute(ctx, &ec2.ModifySubnetAttributeInput{
				SubnetId: &id, MapPublicIpOnLaunch: &types.AttributeBooleanValue{Value: &want.MapPublicIP},
			}))
		}})
	}
	if subnet.IPv6 && !subnetBlock(have).IsValid() {
		p.fixes = append(p.fixes, fix{engine.Field{Path: "ipv6", To: engine.Unknown}, func(ctx context.Context, _ *engine.Step, id string) error {
			n.mu.Lock()
			block := ipv6Of(n.block, spec.CIDR, subnet.CIDR)
			n.mu.Unlock()
			return n.addSubnetRange(ctx, id, block)
		}})
	}
	return p
}

// addSubnetRange gives a subnet its IPv6 range, and waits until machines can use it.
func (n *Network) addSubnetRange(ctx context.Context, id string, block netip.Prefix) error {
	input := &ec2.AssociateSubnetCidrBlockInput{SubnetId: &id, Ipv6CidrBlock: new(block.String())}
	if _, err := n.session.EC2.AssociateSubnetCidrBlock(ctx, input, aws.Once); err != nil {
		return err
	}
	return n.session.Await(ctx, func(ctx context.Context) error {
		found, err := n.subnets(ctx, aws.Where("subnet-id", id))
		for _, subnet := range found {
			for _, association := range subnet.Ipv6CidrBlockAssociationSet {
				if state := association.Ipv6CidrBlockState; state != nil && state.State == types.SubnetCidrBlockStateCodeAssociated {
					return nil
				}
			}
		}
		return cmp.Or(err, errors.New("the subnet's IPv6 range is not associated yet"))
	})
}

// associate makes a subnet follow a table, also if it follows another.
func (n *Network) associate(ctx context.Context, subnet, table string) error {
	_, err := n.session.EC2.AssociateRouteTable(ctx, &ec2.AssociateRouteTableInput{SubnetId: &subnet, RouteTableId: &table})
	if !aws.Is(err, "Resource.AlreadyAssociated") {
		return err
	}
	var now observed
	if now.tables, err = n.tables(ctx, aws.Where("vpc-id", n.ID(Address))); err != nil {
		return err
	}
	other, association := now.tableOf(subnet)
	if association == "" || *other.RouteTableId == table {
		return nil
	}
	return aws.Failed(n.session.EC2.ReplaceRouteTableAssociation(ctx, &ec2.ReplaceRouteTableAssociationInput{
		AssociationId: &association, RouteTableId: &table,
	}))
}
