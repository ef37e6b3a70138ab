package vpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/aws"
	"github.com/strake-k8s/strake/internal/wait"
)

const (
	everywhere   = "0.0.0.0/0"
	everywhereV6 = "::/0"
)

func (n *Network) internetPart() part {
	client := n.session.EC2
	p := part{address: internetAddress, needs: needsOf(internetAddress)}
	p.create = func(ctx context.Context, step *engine.Step, tags aws.Tags) (string, error) {
		return n.session.Create(ctx, step.Token, func(ctx context.Context) (string, error) {
			out, err := client.CreateInternetGateway(ctx, &ec2.CreateInternetGatewayInput{
				TagSpecifications: tags.On(types.ResourceTypeInternetGateway),
			}, aws.Once)
			if err != nil {
				return "", err
			}
			return *out.InternetGateway.InternetGatewayId, nil
		})
	}
	if len(n.seen.gateways) == 0 || len(n.seen.gateways[0].Attachments) == 0 {
		p.fixes = []fix{{engine.Field{Path: "attachedTo", To: string(Address)}, func(ctx context.Context, _ *engine.Step, id string) error {
			_, err := client.AttachInternetGateway(ctx, &ec2.AttachInternetGatewayInput{InternetGatewayId: &id, VpcId: new(n.ID(Address))})
			return aws.Ignore(err, "Resource.AlreadyAssociated")
		}}}
	}
	return p
}

func (n *Network) egressPart() part {
	return part{address: egressAddress, needs: needsOf(egressAddress), create: func(ctx context.Context, step *engine.Step, tags aws.Tags) (id string, err error) {
		err = n.session.Retry(ctx, func(ctx context.Context) error {
			out, err := n.session.EC2.CreateEgressOnlyInternetGateway(ctx, &ec2.CreateEgressOnlyInternetGatewayInput{
				VpcId: new(n.ID(Address)), ClientToken: &step.Token, TagSpecifications: tags.On(types.ResourceTypeEgressOnlyInternetGateway),
			})
			if err == nil {
				id = *out.EgressOnlyInternetGateway.EgressOnlyInternetGatewayId
			}
			return err
		})
		return id, err
	}}
}

func (n *Network) routesPart(tier Tier, ipv6 bool) part {
	address := routesAddress(tier)
	p := part{address: address, needs: needsOf(address)}
	p.create = func(ctx context.Context, step *engine.Step, tags aws.Tags) (id string, err error) {
		err = n.session.Retry(ctx, func(ctx context.Context) error {
			out, err := n.session.EC2.CreateRouteTable(ctx, &ec2.CreateRouteTableInput{
				VpcId: new(n.ID(Address)), ClientToken: &step.Token, TagSpecifications: tags.On(types.ResourceTypeRouteTable),
			})
			if err == nil {
				id = *out.RouteTable.RouteTableId
			}
			return err
		})
		return id, err
	}
	switch {
	case tier == Public && ipv6:
		p.fixes = append(n.route(address, everywhere, internetAddress), n.route(address, everywhereV6, internetAddress)...)
	case tier == Public:
		p.fixes = n.route(address, everywhere, internetAddress)
	case ipv6:
		p.fixes = n.route(address, everywhereV6, egressAddress)
	}
	return p
}

// routeTo returns where a table sends a destination, or "".
func routeTo(table types.RouteTable, destination string) string {
	for _, route := range table.Routes {
		if sdk.ToString(cmp.Or(route.DestinationCidrBlock, route.DestinationIpv6CidrBlock)) == destination {
			return sdk.ToString(cmp.Or(route.NatGatewayId, route.EgressOnlyInternetGatewayId, route.GatewayId, route.TransitGatewayId, route.NetworkInterfaceId))
		}
	}
	return ""
}

// route returns the fix, if one is needed, that sends a destination to a gateway.
func (n *Network) route(table engine.Address, destination string, gateway engine.Address) []fix {
	have := ""
	if at := slices.IndexFunc(n.seen.tables, func(t types.RouteTable) bool { return *t.RouteTableId == n.ID(table) }); at >= 0 {
		have = routeTo(n.seen.tables[at], destination)
	}
	if have != "" && have == n.ID(gateway) {
		return nil
	}
	return []fix{{engine.Field{Path: "route " + destination, From: have, To: string(gateway)}, func(ctx context.Context, _ *engine.Step, _ string) error {
		in := &ec2.CreateRouteInput{RouteTableId: new(n.ID(table)), DestinationCidrBlock: &destination}
		if strings.Contains(destination, ":") {
			in.DestinationCidrBlock, in.DestinationIpv6CidrBlock = nil, &destination
		}
		switch id := new(n.ID(gateway)); gateway {
		case NATAddress:
			in.NatGatewayId = id
		case egressAddress:
			in.EgressOnlyInternetGatewayId = id
		default:
			in.GatewayId = id
		}
		if _, err := n.session.EC2.CreateRoute(ctx, in); !aws.Is(err, "RouteAlreadyExists") {
			return err
		}
		return aws.Failed(n.session.EC2.ReplaceRoute(ctx, &ec2.ReplaceRouteInput{
			RouteTableId: in.RouteTableId, DestinationCidrBlock: in.DestinationCidrBlock, DestinationIpv6CidrBlock: in.DestinationIpv6CidrBlock,
			GatewayId: in.GatewayId, NatGatewayId: in.NatGatewayId, EgressOnlyInternetGatewayId: in.EgressOnlyInternetGatewayId,
		}))
	}}}
}

func (n *Network) elasticPart() part {
	return part{address: elasticAddress, create: func(ctx context.Context, step *engine.Step, tags aws.Tags) (string, error) {
		return n.session.Create(ctx, step.Token, func(ctx context.Context) (string, error) {
			out, err := n.session.EC2.AllocateAddress(ctx, &ec2.AllocateAddressInput{
				Domain: types.DomainTypeVpc, TagSpecifications: tags.On(types.ResourceTypeElasticIp),
			}, aws.Once)
			if err != nil {
				return "", err
			}
			return *out.AllocationId, nil
		})
	}}
}

// NATZone returns the zone of the NAT gateway, whose public subnet has to stay while it does, or "".
func (n *Network) NATZone() string {
	for _, nat := range n.seen.nats {
		for _, subnet := range n.seen.usable {
			if *nat.NatGatewayId == n.ID(NATAddress) && sdk.ToString(nat.SubnetId) == n.ID(subnet.Address) {
				return subnet.Zone
			}
		}
	}
	return ""
}

func (n *Network) natPart(subnets []Subnet) part {
	home := subnets[slices.IndexFunc(subnets, func(s Subnet) bool { return s.Tier == Public })].Address
	p := part{address: NATAddress, needs: []engine.Address{home, elasticAddress, routesAddress(Private)}}
	p.create = func(ctx context.Context, step *engine.Step, tags aws.Tags) (id string, err error) {
		err = n.session.Retry(ctx, func(ctx context.Context) error {
			out, err := n.session.EC2.CreateNatGateway(ctx, &ec2.CreateNatGatewayInput{
				SubnetId: new(n.ID(home)), AllocationId: new(n.ID(elasticAddress)), ClientToken: &step.Token,
				TagSpecifications: tags.On(types.ResourceTypeNatgateway),
			})
			if err == nil {
				id = *out.NatGateway.NatGatewayId
			}
			return err
		})
		return id, err
	}
	// The route is made last, so its presence also shows that the wait for the gateway ended.
	for _, route := range n.route(routesAddress(Private), everywhere, NATAddress) {
		p.fixes = append(p.fixes, fix{route.field, func(ctx context.Context, step *engine.Step, id string) error {
			step.Note("waiting for the gateway")
			if err := n.awaitNAT(ctx, id, types.NatGatewayStateAvailable); err != nil {
				return err
			}
			return route.do(ctx, step, id)
		}})
	}
	return p
}

func (n *Network) awaitNAT(ctx context.Context, id string, want types.NatGatewayState) error {
	return n.session.Await(ctx, func(ctx context.Context) error {
		found, err := n.nats(ctx, &ec2.DescribeNatGatewaysInput{NatGatewayIds: []string{id}})
		switch {
		case want == types.NatGatewayStateDeleted && aws.Gone(err) == nil && len(found) == 0:
			return nil
		case err != nil || len(found) == 0:
			return cmp.Or(err, errors.New(id+" is not listed"))
		case found[0].State == want:
			return nil
		case found[0].State == types.NatGatewayStateFailed:
			return wait.Final(fmt.Errorf("%s failed: %s", id, sdk.ToString(found[0].FailureMessage)))
		}
		return fmt.Errorf("%s is %s", id, found[0].State)
	})
}
