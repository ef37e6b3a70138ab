package vpc

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/aws"
	"github.com/strake-k8s/strake/internal/wait"
)

// needsOf returns what an object depends on, except the NAT gateway's subnet.
func needsOf(address engine.Address) []engine.Address {
	tier, _, _ := strings.Cut(address.Name(), "/")
	switch {
	case address == Address, address == elasticAddress:
		return nil
	case address == NATAddress:
		return []engine.Address{elasticAddress, routesAddress(Private)}
	case address == routesAddress(Public):
		return []engine.Address{Address, internetAddress}
	case address == routesAddress(Private):
		return []engine.Address{Address, egressAddress}
	case address.Kind() == "subnet":
		return []engine.Address{Address, routesAddress(Tier(tier))}
	}
	return []engine.Address{Address}
}

// Addresses returns those of all that Strake made of the network. What needs them is deleted before them.
func (n *Network) Addresses() []engine.Address { return slices.Sorted(maps.Keys(n.seen.own)) }

// Destroy deletes all that Strake made of the network, security groups too. It takes the place of Plan and Groups.
func (n *Network) Destroy() []engine.Resource {
	return append(n.surplus(nil, true), n.surplus(nil, false)...)
}

// surplus deletes the groups, or else the other objects, that are not among wanted.
func (n *Network) surplus(wanted []engine.Resource, groups bool) []engine.Resource {
	var resources []engine.Resource
	for _, address := range n.Addresses() {
		if groups != (address.Kind() == groupKind) || slices.ContainsFunc(wanted, func(r engine.Resource) bool { return r.Address == address }) {
			continue
		}
		id := n.seen.own[address].id
		r := engine.Resource{
			Address: address, Layer: engine.Infrastructure, Needs: needsOf(address), Identity: id,
			Diff: engine.Diff{Action: engine.Delete, Reason: "the cluster no longer needs it"},
			Down: func(ctx context.Context, step *engine.Step) error { return n.remove(ctx, step, address, id) },
		}
		if address == NATAddress {
			r.Needs = append(r.Needs, SubnetAddress(Public, n.NATZone()))
		}
		resources = append(resources, r)
	}
	return resources
}

func (n *Network) remove(ctx context.Context, step *engine.Step, address engine.Address, id string) error {
	client := n.session.EC2
	switch {
	case address == Address:
		return n.unblock(ctx, step, "vpc-id", id, func(ctx context.Context) error {
			return aws.Failed(client.DeleteVpc(ctx, &ec2.DeleteVpcInput{VpcId: &id}))
		})
	case address == internetAddress:
		return n.removeInternet(ctx, step, id)
	case address == egressAddress:
		return aws.Gone(aws.Failed(client.DeleteEgressOnlyInternetGateway(ctx, &ec2.DeleteEgressOnlyInternetGatewayInput{EgressOnlyInternetGatewayId: &id})))
	case address == NATAddress:
		if _, err := client.DeleteNatGateway(ctx, &ec2.DeleteNatGatewayInput{NatGatewayId: &id}); err != nil {
			return aws.Gone(err)
		}
		return n.awaitNAT(ctx, id, types.NatGatewayStateDeleted)
	case address == elasticAddress:
		// For an address that a NAT gateway still holds, EC2 answers AuthFailure, or that its interface is not found.
		return n.session.Retry(ctx, func(ctx context.Context) error {
			return aws.Ignore(aws.Failed(client.ReleaseAddress(ctx, &ec2.ReleaseAddressInput{AllocationId: &id})), "InvalidAllocationID.NotFound")
		}, "InvalidIPAddress.InUse", "AuthFailure")
	case address.Kind() == "routes":
		return n.removeRoutes(ctx, id)
	case address.Kind() == "subnet":
		return n.unblock(ctx, step, "subnet-id", id, func(ctx context.Context) error {
			return aws.Failed(client.DeleteSubnet(ctx, &ec2.DeleteSubnetInput{SubnetId: &id}))
		})
	case address.Kind() == groupKind:
		return n.RemoveGroup(ctx, step, id)
	}
	return fmt.Errorf("%s has the cluster's tags, but is not an object that Strake makes: delete it, or take them off", id)
}

func (n *Network) removeInternet(ctx context.Context, step *engine.Step, id string) error {
	for _, attachment := range n.seen.gateways[0].Attachments {
		err := n.unblock(ctx, step, "vpc-id", *attachment.VpcId, func(ctx context.Context) error {
			_, err := n.session.EC2.DetachInternetGateway(ctx, &ec2.DetachInternetGatewayInput{InternetGatewayId: &id, VpcId: attachment.VpcId})
			return aws.Ignore(err, "Gateway.NotAttached")
		})
		if err != nil {
			return err
		}
	}
	return n.session.Retry(ctx, func(ctx context.Context) error {
		return aws.Gone(aws.Failed(n.session.EC2.DeleteInternetGateway(ctx, &ec2.DeleteInternetGatewayInput{InternetGatewayId: &id})))
	}, "DependencyViolation")
}

// removeRoutes deletes a table whose own subnets are gone.
func (n *Network) removeRoutes(ctx context.Context, id string) error {
	return n.session.Retry(ctx, func(ctx context.Context) error {
		_, refusal := n.session.EC2.DeleteRouteTable(ctx, &ec2.DeleteRouteTableInput{RouteTableId: &id})
		if !aws.Is(refusal, "DependencyViolation") {
			return aws.Gone(refusal)
		}
		tables, err := n.tables(ctx, aws.Where("route-table-id", id))
		for _, table := range tables {
			for _, association := range table.Associations {
				if subnet := sdk.ToString(association.SubnetId); !n.made(subnet) {
					return fmt.Errorf("the subnet %s, which is not the cluster's, follows it: delete that, and try again", subnet)
				}
				if err == nil {
					err = aws.Gone(aws.Failed(n.session.EC2.DisassociateRouteTable(ctx, &ec2.DisassociateRouteTableInput{AssociationId: association.RouteTableAssociationId})))
				}
			}
		}
		if err != nil {
			return err
		}
		return refusal
	}, "DependencyViolation")
}

func (n *Network) made(id string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(n.seen.own)), func(o object) bool { return o.id == id })
}

// RemoveGroup deletes a group, after the rules that refer to it in the cluster's other groups.
func (n *Network) RemoveGroup(ctx context.Context, step *engine.Step, id string) error {
	return n.unblock(ctx, step, "group-id", id, func(ctx context.Context) error {
		_, refusal := n.session.EC2.DeleteSecurityGroup(ctx, &ec2.DeleteSecurityGroupInput{GroupId: &id})
		if !aws.Is(refusal, "DependencyViolation") {
			return refusal
		}
		groups, err := n.groups(ctx, aws.Where("vpc-id", n.ID(Address)))
		if err != nil {
			return err
		}
		for _, group := range groups {
			if err := n.dropReferences(ctx, group, id); err != nil {
				return err
			}
		}
		return refusal
	})
}

func (n *Network) dropReferences(ctx context.Context, group types.SecurityGroup, to string) error {
	inward := flatten(group.IpPermissions)
	for i, rule := range slices.Concat(inward, flatten(group.IpPermissionsEgress)) {
		if rule.From != to || *group.GroupId == to {
			continue
		}
		if !n.belongs(aws.FromEC2(group.Tags)) && !n.fromKubernetes(rule) {
			return fmt.Errorf("the security group %s (%s), which is not the cluster's, has a rule that refers to it: "+
				"remove that, and try again", *group.GroupId, sdk.ToString(group.GroupName))
		}
		revoke := n.revoke
		if i >= len(inward) {
			revoke = n.revokeEgress
		}
		if err := revoke(ctx, *group.GroupId, rule); err != nil {
			return err
		}
	}
	return nil
}

// unblock repeats a deletion while the cluster's own things are on their way out of a VPC, subnet or group. It stops
// at once for something that is not the cluster's, and names it.
func (n *Network) unblock(ctx context.Context, step *engine.Step, filter, id string, remove func(context.Context) error) error {
	return wait.Until(ctx, n.session.Patience, n.session.Poll, func(ctx context.Context) error {
		refusal := aws.Gone(remove(ctx))
		if refusal == nil {
			return nil
		}
		if !aws.Is(refusal, "DependencyViolation") {
			return wait.Final(refusal)
		}
		foreign, leaving, err := n.blockers(ctx, filter, id)
		switch {
		case err != nil:
			return wait.Final(err)
		case len(foreign) > 0:
			return wait.Final(fmt.Errorf("%s is in use by something that is not the cluster's, so it is left alone: %s. Remove that, and try again", id, some(foreign)))
		case len(leaving) > 0:
			step.Note("waiting for " + some(leaving))
			return fmt.Errorf("%s is still in use by %s", id, some(leaving))
		}
		return refusal
	})
}

func some(names []string) string {
	const most = 5
	slices.Sort(names)
	if names = slices.Compact(names); len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

// blockers names what has an interface in a VPC, subnet or group. It deletes the interfaces that the cluster has left.
func (n *Network) blockers(ctx context.Context, filter, id string) (foreign, leaving []string, err error) {
	interfaces, err := n.session.Interfaces(ctx, aws.Where(filter, id))
	if err != nil {
		return nil, nil, err
	}
	var instances []string
	for _, nic := range interfaces {
		name, description := *nic.NetworkInterfaceId, sdk.ToString(nic.Description)
		loose := nic.Status == types.NetworkInterfaceStatusAvailable && !sdk.ToBool(nic.RequesterManaged)
		switch balancer, isForeign := n.foreignBalancer(description); {
		case isForeign:
			foreign = append(foreign, "the load balancer "+balancer)
		case nic.Attachment != nil && nic.Attachment.InstanceId != nil:
			instances = append(instances, *nic.Attachment.InstanceId)
		case loose && n.belongs(aws.FromEC2(nic.TagSet)):
			_, err := n.session.EC2.DeleteNetworkInterface(ctx, &ec2.DeleteNetworkInterfaceInput{NetworkInterfaceId: &name})
			if aws.Gone(err) != nil {
				return nil, nil, err
			}
		case n.lingers(nic) || n.classicIsLeaving(ctx, description):
			leaving = append(leaving, fmt.Sprintf("the interface %s (%s)", name, description))
		case strings.HasPrefix(description, "ELB "):
			foreign = append(foreign, fmt.Sprintf("the classic load balancer %s (delete its Service, or use `aws elb delete-load-balancer`)", description[4:]))
		default:
			foreign = append(foreign, fmt.Sprintf("the interface %s (%s)", name, description))
		}
	}
	if len(instances) > 0 {
		found, err := n.session.Instances(ctx, aws.Where("instance-id", instances[:min(len(instances), 200)]...))
		if err != nil {
			return nil, nil, err
		}
		for _, instance := range found {
			if state := instance.State.Name; n.belongs(aws.FromEC2(instance.Tags)) ||
				state == types.InstanceStateNameShuttingDown || state == types.InstanceStateNameTerminated {
				leaving = append(leaving, "the instance "+*instance.InstanceId)
			} else {
				foreign = append(foreign, "the instance "+*instance.InstanceId)
			}
		}
	}
	if filter == "vpc-id" && len(interfaces) == 0 {
		foreign, err = n.foreignObjects(ctx, id)
	}
	return foreign, leaving, err
}

// lingers reports whether an interface is one that AWS takes away by itself, a while after its owner.
func (n *Network) lingers(nic types.NetworkInterface) bool {
	description := sdk.ToString(nic.Description)
	owners := []string{"ELB net/", "ELB app/", "Amazon EKS"}
	for _, nat := range n.seen.nats {
		owners = append(owners, *nat.NatGatewayId)
	}
	return n.belongs(aws.FromEC2(nic.TagSet)) || slices.ContainsFunc(owners, func(owner string) bool { return strings.Contains(description, owner) })
}

// foreignObjects names the subnets and groups that someone else has put into the cluster's VPC.
func (n *Network) foreignObjects(ctx context.Context, vpc string) (names []string, err error) {
	subnets, err := n.subnets(ctx, aws.Where("vpc-id", vpc))
	if err != nil {
		return nil, err
	}
	for _, subnet := range subnets {
		if !n.made(*subnet.SubnetId) {
			names = append(names, "the subnet "+*subnet.SubnetId)
		}
	}
	groups, err := n.groups(ctx, aws.Where("vpc-id", vpc))
	for _, group := range groups {
		if name := sdk.ToString(group.GroupName); name != "default" && !n.belongs(aws.FromEC2(group.Tags)) {
			names = append(names, fmt.Sprintf("the security group %s (%s)", *group.GroupId, name))
		}
	}
	return names, err
}
