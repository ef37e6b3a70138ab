package vpc

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"golang.org/x/sync/errgroup"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/aws"
)

// object is one that carries the cluster's tags.
type object struct {
	id   string
	tags aws.Tags
}

// observed is one reading of the network.
type observed struct {
	zones     []Zone
	vpc       *types.Vpc
	hostnames bool
	subnets   []types.Subnet
	tables    []types.RouteTable
	gateways  []types.InternetGateway
	egress    []types.EgressOnlyInternetGateway
	nats      []types.NatGateway
	addresses []types.Address
	groups    []types.SecurityGroup
	// The rest is read for the whole VPC, whoever made it.
	allGroups []types.SecurityGroup
	balancers []Balancer
	classics  []classicBalancer
	targets   []TargetGroup
	volumes   []types.Volume
	// forwardsTo says, by ARN, whose machines are in each of the target groups and classic load balancers that Kubernetes made.
	forwardsTo map[string]verdict

	own    map[engine.Address]object
	usable []Subnet
	// conflict says that two objects have one address.
	conflict error
}

// Observe reads the network, with one listing for each kind of object.
func (n *Network) Observe(ctx context.Context) error {
	seen := &observed{own: map[engine.Address]object{}}
	made, err := n.vpcs(ctx, n.owner.Filter())
	if err != nil {
		return err
	}
	made = claim(n, seen, "VPC", made, func(vpc types.Vpc) (*string, []types.Tag) { return vpc.VpcId, vpc.Tags })
	switch {
	case n.existing != nil && len(made) > 0:
		return fmt.Errorf("the cluster is in %s, which Strake made, and cannot move: take vpc out of the file, or destroy it first", *made[0].VpcId)
	case n.existing != nil:
		if seen.vpc, err = n.find(ctx); err != nil {
			return err
		}
	case len(made) > 0:
		seen.vpc = &made[0]
	}
	group, inner := errgroup.WithContext(ctx)
	for _, read := range n.readers(seen) {
		group.Go(func() error { return read(inner) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if err := n.index(seen); err != nil {
		return err
	}
	if seen.admitsForeignGroup() {
		if seen.classics, err = n.classicBalancers(ctx, *seen.vpc.VpcId); err != nil {
			return err
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.seen, n.ids = seen, map[engine.Address]string{}
	for address, own := range seen.own {
		n.ids[address] = own.id
	}
	if seen.vpc != nil {
		n.ids[Address], n.block = *seen.vpc.VpcId, ipv6Block(*seen.vpc)
	}
	for _, subnet := range seen.subnets {
		address := aws.FromEC2(subnet.Tags).Address()
		if n.existing != nil {
			address = engine.At("subnet", *subnet.SubnetId)
		}
		n.ids[address] = *subnet.SubnetId
		seen.usable = append(seen.usable, seen.describe(address, subnet))
	}
	slices.SortFunc(seen.usable, func(a, b Subnet) int { return cmp.Or(cmp.Compare(a.Zone, b.Zone), cmp.Compare(a.Address, b.Address)) })
	return nil
}

func (n *Network) vpcs(ctx context.Context, filters []types.Filter) ([]types.Vpc, error) {
	return aws.All(ctx, ec2.NewDescribeVpcsPaginator(n.session.EC2, &ec2.DescribeVpcsInput{Filters: filters}),
		func(page *ec2.DescribeVpcsOutput) []types.Vpc { return page.Vpcs })
}

func (n *Network) find(ctx context.Context) (*types.Vpc, error) {
	filters, what := aws.Where("vpc-id", n.existing.ID), "VPC "+n.existing.ID
	switch n.existing.ID {
	case "default":
		filters, what = aws.Where("is-default", "true"), "default VPC"
	case "":
		filters, what = aws.Where("tag:Name", n.existing.Name), "VPC named "+n.existing.Name
	}
	found, err := n.vpcs(ctx, filters)
	switch {
	case err != nil:
		return nil, err
	case len(found) == 0:
		return nil, fmt.Errorf("%s has no %s", n.session.Region(), what)
	case len(found) > 1:
		return nil, fmt.Errorf("%s has more than one %s, such as %s and %s: give its id", n.session.Region(), what, *found[0].VpcId, *found[1].VpcId)
	}
	return &found[0], nil
}

func (n *Network) subnets(ctx context.Context, filters []types.Filter) ([]types.Subnet, error) {
	return aws.All(ctx, ec2.NewDescribeSubnetsPaginator(n.session.EC2, &ec2.DescribeSubnetsInput{Filters: filters}),
		func(page *ec2.DescribeSubnetsOutput) []types.Subnet { return page.Subnets })
}

func (n *Network) tables(ctx context.Context, filters []types.Filter) ([]types.RouteTable, error) {
	return aws.All(ctx, ec2.NewDescribeRouteTablesPaginator(n.session.EC2, &ec2.DescribeRouteTablesInput{Filters: filters}),
		func(page *ec2.DescribeRouteTablesOutput) []types.RouteTable { return page.RouteTables })
}

func (n *Network) groups(ctx context.Context, filters []types.Filter) ([]types.SecurityGroup, error) {
	return aws.All(ctx, ec2.NewDescribeSecurityGroupsPaginator(n.session.EC2, &ec2.DescribeSecurityGroupsInput{Filters: filters}),
		func(page *ec2.DescribeSecurityGroupsOutput) []types.SecurityGroup { return page.SecurityGroups })
}

func (n *Network) nats(ctx context.Context, input *ec2.DescribeNatGatewaysInput) ([]types.NatGateway, error) {
	return aws.All(ctx, ec2.NewDescribeNatGatewaysPaginator(n.session.EC2, input),
		func(page *ec2.DescribeNatGatewaysOutput) []types.NatGateway { return page.NatGateways })
}

type reader func(context.Context) error

func (n *Network) readers(seen *observed) []reader {
	scope := n.owner.Filter()
	if n.existing != nil {
		scope = aws.Where("vpc-id", *seen.vpc.VpcId)
	}
	readers := []reader{
		func(ctx context.Context) (err error) { seen.zones, err = n.zones(ctx); return err },
		func(ctx context.Context) (err error) { seen.subnets, err = n.subnets(ctx, scope); return err },
		func(ctx context.Context) (err error) { seen.tables, err = n.tables(ctx, scope); return err },
		func(ctx context.Context) (err error) { seen.groups, err = n.groups(ctx, n.owner.Filter()); return err },
	}
	if seen.vpc != nil {
		readers = append(readers, n.leftoverReaders(seen)...)
	}
	if n.existing == nil {
		readers = append(readers, n.gatewayReaders(seen)...)
	}
	return readers
}

func (n *Network) gatewayReaders(seen *observed) []reader {
	client, own := n.session.EC2, n.owner.Filter()
	return []reader{
		func(ctx context.Context) (err error) {
			seen.gateways, err = aws.All(ctx, ec2.NewDescribeInternetGatewaysPaginator(client, &ec2.DescribeInternetGatewaysInput{Filters: own}),
				func(page *ec2.DescribeInternetGatewaysOutput) []types.InternetGateway { return page.InternetGateways })
			return err
		},
		func(ctx context.Context) (err error) {
			seen.nats, err = n.nats(ctx, &ec2.DescribeNatGatewaysInput{Filter: own})
			return err
		},
		func(ctx context.Context) error {
			out, err := client.DescribeAddresses(ctx, &ec2.DescribeAddressesInput{Filters: own})
			if err == nil {
				seen.addresses = out.Addresses
			}
			return err
		},
		func(ctx context.Context) (err error) {
			if seen.vpc == nil || !ipv6Block(*seen.vpc).IsValid() {
				return nil
			}
			pager := ec2.NewDescribeEgressOnlyInternetGatewaysPaginator(client, &ec2.DescribeEgressOnlyInternetGatewaysInput{Filters: own})
			seen.egress, err = aws.All(ctx, pager, func(page *ec2.DescribeEgressOnlyInternetGatewaysOutput) []types.EgressOnlyInternetGateway {
				return page.EgressOnlyInternetGateways
			})
			return err
		},
		func(ctx context.Context) error {
			if seen.vpc == nil {
				return nil
			}
			out, err := client.DescribeVpcAttribute(ctx, &ec2.DescribeVpcAttributeInput{
				VpcId: seen.vpc.VpcId, Attribute: types.VpcAttributeNameEnableDnsHostnames,
			})
			seen.hostnames = err == nil && out.EnableDnsHostnames != nil && sdk.ToBool(out.EnableDnsHostnames.Value)
			return aws.Gone(err)
		},
	}
}

func (n *Network) zones(ctx context.Context) ([]Zone, error) {
	out, err := n.session.EC2.DescribeAvailabilityZones(ctx, &ec2.DescribeAvailabilityZonesInput{})
	if err != nil {
		return nil, err
	}
	var zones []Zone
	for _, zone := range out.AvailabilityZones {
		// Local zones have no NAT gateways and few types.
		if kind := sdk.ToString(zone.ZoneType); kind == "" || kind == "availability-zone" {
			zones = append(zones, Zone{Name: sdk.ToString(zone.ZoneName), ID: sdk.ToString(zone.ZoneId)})
		}
	}
	slices.SortFunc(zones, func(a, b Zone) int { return cmp.Compare(a.Name, b.Name) })
	return zones, nil
}

// claim returns those of a listing that are the cluster's, and files them by address.
func claim[T any](n *Network, seen *observed, kind string, listed []T, read func(T) (*string, []types.Tag)) (own []T) {
	for _, one := range listed {
		id, list := read(one)
		tags := aws.FromEC2(list)
		if !n.owner.Claim(n.session.EC2Object(kind, *id, tags)) {
			continue
		}
		if other, twice := seen.own[tags.Address()]; twice {
			seen.conflict = fmt.Errorf("%s and %s are both tagged as %s: delete the one that is not in use", other.id, *id, tags.Address())
		}
		seen.own[tags.Address()], own = object{*id, tags}, append(own, one)
	}
	return own
}

// index drops what is another cluster's from the listings by name, and refuses two objects with one address.
func (n *Network) index(seen *observed) error {
	subnets := claim(n, seen, "subnet", seen.subnets, func(s types.Subnet) (*string, []types.Tag) { return s.SubnetId, s.Tags })
	tables := claim(n, seen, "route table", seen.tables, func(t types.RouteTable) (*string, []types.Tag) { return t.RouteTableId, t.Tags })
	// Those of a VPC that exists are used whoever made them.
	if n.existing == nil {
		seen.subnets, seen.tables = subnets, tables
	}
	seen.gateways = claim(n, seen, "internet gateway", seen.gateways, func(g types.InternetGateway) (*string, []types.Tag) {
		return g.InternetGatewayId, g.Tags
	})
	seen.egress = claim(n, seen, "egress-only gateway", seen.egress, func(g types.EgressOnlyInternetGateway) (*string, []types.Tag) {
		return g.EgressOnlyInternetGatewayId, g.Tags
	})
	seen.addresses = claim(n, seen, "Elastic IP", seen.addresses, func(a types.Address) (*string, []types.Tag) { return a.AllocationId, a.Tags })
	seen.groups = claim(n, seen, "security group", seen.groups, func(g types.SecurityGroup) (*string, []types.Tag) { return g.GroupId, g.Tags })

	// A gateway that failed or is being deleted is not claimed, but its token is used up and its interface remains for a
	// while.
	var live, ended []types.NatGateway
	for _, nat := range seen.nats {
		if nat.State == types.NatGatewayStatePending || nat.State == types.NatGatewayStateAvailable {
			live = append(live, nat)
		} else if n.owner.Owned(aws.FromEC2(nat.Tags)) {
			ended = append(ended, nat)
		}
	}
	seen.nats = slices.Concat(ended, claim(n, seen, "NAT gateway", live, func(g types.NatGateway) (*string, []types.Tag) { return g.NatGatewayId, g.Tags }))

	for _, group := range seen.groups {
		if in := sdk.ToString(group.VpcId); seen.vpc != nil && in != *seen.vpc.VpcId {
			return fmt.Errorf("the cluster is in %s, and cannot move to %s: put that back in the file, or destroy it first", in, *seen.vpc.VpcId)
		}
	}
	return seen.conflict
}

func (o *observed) describe(address engine.Address, subnet types.Subnet) Subnet {
	described := Subnet{
		Address: address, Name: aws.FromEC2(subnet.Tags)["Name"], Zone: sdk.ToString(subnet.AvailabilityZone), Tier: Private,
		CIDR: prefix(subnet.CidrBlock), IPv6: subnetBlock(subnet).IsValid(),
	}
	if tier, _, made := strings.Cut(address.Name(), "/"); made {
		described.Tier = Tier(tier)
		return described
	}
	table, _ := o.tableOf(*subnet.SubnetId)
	if strings.HasPrefix(routeTo(table, everywhere), "igw-") {
		described.Tier = Public
	}
	return described
}

// tableOf returns the table that a subnet follows, and the association that says so, which the main table has not.
func (o *observed) tableOf(subnet string) (found types.RouteTable, association string) {
	for _, table := range o.tables {
		for _, a := range table.Associations {
			if sdk.ToString(a.SubnetId) == subnet && subnet != "" {
				return table, sdk.ToString(a.RouteTableAssociationId)
			}
			if sdk.ToBool(a.Main) {
				found = table
			}
		}
	}
	return found, ""
}

// Select returns the subnets of an existing VPC that are named, by id or Name tag, or with no names all of them.
func (n *Network) Select(names []string) ([]Subnet, error) {
	if len(names) == 0 {
		return n.seen.usable, nil
	}
	var selected []Subnet
	for _, name := range names {
		found := slices.DeleteFunc(slices.Clone(n.seen.usable), func(s Subnet) bool { return s.Address.Name() != name && s.Name != name })
		switch {
		case len(found) == 0:
			return nil, fmt.Errorf("%s has no subnet %s", n.ID(Address), name)
		case len(found) > 1:
			return nil, fmt.Errorf("%s and %s are both named %s: give the id", found[0].Address.Name(), found[1].Address.Name(), name)
		}
		selected = append(selected, found[0])
	}
	return selected, nil
}
