package ec2

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/aws"
)

func (c *cloud) interfaceFixes(w *want, m *machine) []fix {
	client, nic := c.session.EC2, m.primary()
	fixes := c.groupFixes("securityGroups", nic.NetworkInterfaceId, nic.Groups, w.groups)
	switch has := len(nic.Ipv6Addresses) > 0; {
	case is(w.EC2.IPv6) && !has:
		fixes = append(fixes, online(field("ec2.ipv6", "false", "true"), func(ctx context.Context) error {
			return aws.Failed(client.AssignIpv6Addresses(ctx, &ec2.AssignIpv6AddressesInput{
				NetworkInterfaceId: nic.NetworkInterfaceId, Ipv6AddressCount: new(int32(1)),
			}, aws.Once))
		}))
	// A user's subnet may assign such addresses automatically.
	case has && (isNot(w.EC2.IPv6) || w.EC2.IPv6 == nil && c.settings.VPC == nil):
		input := &ec2.UnassignIpv6AddressesInput{NetworkInterfaceId: nic.NetworkInterfaceId}
		for _, address := range nic.Ipv6Addresses {
			input.Ipv6Addresses = append(input.Ipv6Addresses, *address.Ipv6Address)
		}
		fixes = append(fixes, online(field("ec2.ipv6", "true", "false"), func(ctx context.Context) error {
			return aws.Failed(client.UnassignIpv6Addresses(ctx, input))
		}))
	}
	return slices.Concat(fixes, c.elasticFixes(w, m), c.secondFixes(w, m))
}

func (c *cloud) groupFixes(path string, nic *string, have []types.GroupIdentifier, wanted []string) []fix {
	var ids []string
	for _, group := range have {
		ids = append(ids, *group.GroupId)
	}
	if joined(ids) == joined(c.groupIDs(wanted)) {
		return nil
	}
	shown := slices.Clone(ids)
	for _, address := range c.network.Addresses() {
		if i := slices.Index(shown, c.network.ID(address)); i >= 0 {
			shown[i] = address.Name()
		}
	}
	return []fix{online(field(path, joined(shown), joined(wanted)), func(ctx context.Context) error {
		return c.modifyInterface(ctx, &ec2.ModifyNetworkInterfaceAttributeInput{NetworkInterfaceId: nic, Groups: c.groupIDs(wanted)})
	})}
}

func (c *cloud) modifyInterface(ctx context.Context, input *ec2.ModifyNetworkInterfaceAttributeInput) error {
	return c.session.Retry(ctx, func(ctx context.Context) error {
		return aws.Failed(c.session.EC2.ModifyNetworkInterfaceAttribute(ctx, input))
	})
}

// elasticFor returns the Elastic IP that a node asks for, or nil.
func (c *cloud) elasticFor(w *want) (*types.Address, error) {
	given := w.EC2.ElasticIP
	if given == "" {
		return nil, nil
	}
	for _, address := range c.seen.addresses {
		if sdk.ToString(address.PublicIp) != given && sdk.ToString(address.AllocationId) != given {
			continue
		}
		if sdk.ToString(address.AssociationId) != "" && c.seen.byID[sdk.ToString(address.InstanceId)] == nil {
			return nil, fmt.Errorf("the Elastic IP %s is in use by %s, which is not one of the cluster's machines: disassociate it first",
				given, cmp.Or(sdk.ToString(address.InstanceId), sdk.ToString(address.NetworkInterfaceId)))
		}
		return &address, nil
	}
	return nil, fmt.Errorf("this account has no Elastic IP %s in %s", given, c.settings.Region)
}

func (c *cloud) elasticFixes(w *want, m *machine) []fix {
	client := c.session.EC2
	wanted, _ := c.elasticFor(w)
	switch {
	case wanted != nil && (m.elastic == nil || *m.elastic.AllocationId != *wanted.AllocationId):
		return []fix{online(field("ec2.elasticIP", m.tags[tagElastic], *wanted.PublicIp), func(ctx context.Context) error {
			m.PublicIpAddress, m.elastic = wanted.PublicIp, wanted
			return c.session.Retry(ctx, func(ctx context.Context) error {
				return aws.Failed(client.AssociateAddress(ctx, &ec2.AssociateAddressInput{
					AllocationId: wanted.AllocationId, NetworkInterfaceId: m.primary().NetworkInterfaceId, AllowReassociation: new(true),
				}))
			})
		})}
	// Starting gets it an address of EC2's again.
	case wanted == nil && m.elastic != nil && m.tags[tagElastic] != "":
		return []fix{offline(field("ec2.elasticIP", *m.elastic.PublicIp, ""), func(ctx context.Context) error {
			input := &ec2.DisassociateAddressInput{AssociationId: m.elastic.AssociationId}
			m.elastic = nil
			return aws.Gone(aws.Failed(client.DisassociateAddress(ctx, input)))
		})}
	case w.EC2.ElasticIP == "" && m.named() && m.unaddressed():
		return []fix{offline(field("publicAddress", "", engine.Unknown), func(context.Context) error { return nil })}
	}
	return nil
}

func holderOf(nic types.NetworkInterface) string { return aws.FromEC2(nic.TagSet).Address().Name() }

// suits reports whether an interface can be a node's second.
func (c *cloud) suits(w *want, nic *types.NetworkInterface) bool {
	address := sdk.ToString(nic.PrivateIpAddress)
	return sdk.ToString(nic.SubnetId) == c.network.ID(w.second.Address) && cmp.Or(w.EC2.PrivateNetworkAddress, address) == address
}

func (c *cloud) secondTags(w *want) aws.Tags { return c.partTags(w, aws.Tags{tagSecond: c.file.Name}) }

func (c *cloud) secondGroups() []string {
	return []string{cmp.Or(c.settings.PrivateNetwork.SecurityGroup, secondGroup)}
}

// secondFixes keep a machine's second interface. It cannot come with the launch, which then gives no public address.
func (c *cloud) secondFixes(w *want, m *machine) (fixes []fix) {
	if m.second != nil && c.suits(w, m.second) {
		return append(c.groupFixes("privateNetwork.securityGroup", m.second.NetworkInterfaceId, m.second.Groups, c.secondGroups()), c.secondLifeFixes(m)...)
	}
	if old := m.second; old != nil {
		fixes = append(fixes, online(field("privateNetwork", sdk.ToString(old.PrivateIpAddress), ""), func(ctx context.Context) error {
			if err := c.detachSecond(ctx, m); err != nil {
				return err
			}
			return c.deleteInterface(ctx, old.NetworkInterfaceId)
		}))
	}
	if w.second.Address != "" {
		fixes = append(fixes, online(field("privateNetwork", "", cmp.Or(w.EC2.PrivateNetworkAddress, w.second.Address.Name())), func(ctx context.Context) error {
			return c.attachSecond(ctx, w, m)
		}))
	}
	return fixes
}

func (c *cloud) secondLifeFixes(m *machine) []fix {
	if is(m.second.Attachment.DeleteOnTermination) {
		return nil
	}
	return []fix{c.tieInterface("privateNetwork", m.second.NetworkInterfaceId, m.second.Attachment.AttachmentId)}
}

// tieInterface sets delete-on-termination on an interface.
func (c *cloud) tieInterface(path string, id, attachment *string) fix {
	return online(field(path+".deleteOnTermination", "false", "true"), func(ctx context.Context) error {
		return c.modifyInterface(ctx, &ec2.ModifyNetworkInterfaceAttributeInput{
			NetworkInterfaceId: id, Attachment: &types.NetworkInterfaceAttachmentChanges{AttachmentId: attachment, DeleteOnTermination: new(true)},
		})
	})
}

// awaitInterface reads an interface until it is attached to holder, or with "" to nothing.
func (c *cloud) awaitInterface(ctx context.Context, id, holder string) (nic types.NetworkInterface, err error) {
	began := time.Now()
	err = c.session.Await(ctx, func(ctx context.Context) error {
		listed, err := c.session.Interfaces(ctx, aws.Where("network-interface-id", id))
		if err != nil || len(listed) == 0 {
			return cmp.Or(err, c.unlisted(id, began))
		}
		nic = listed[0]
		if holder == "" && nic.Status == types.NetworkInterfaceStatusAvailable ||
			holder != "" && nic.Attachment != nil && sdk.ToString(nic.Attachment.InstanceId) == holder {
			return nil
		}
		return fmt.Errorf("%s is %s", id, nic.Status)
	})
	return nic, err
}

func (c *cloud) detachSecond(ctx context.Context, m *machine) error {
	_, err := c.session.EC2.DetachNetworkInterface(ctx, &ec2.DetachNetworkInterfaceInput{AttachmentId: m.second.Attachment.AttachmentId})
	if aws.Gone(err) != nil {
		return err
	}
	nic, err := c.awaitInterface(ctx, *m.second.NetworkInterfaceId, "")
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	m.second, c.seen.spare = nil, append(c.seen.spare, nic)
	return nil
}

func (c *cloud) deleteInterface(ctx context.Context, id *string) error {
	return aws.Gone(aws.Failed(c.session.EC2.DeleteNetworkInterface(ctx, &ec2.DeleteNetworkInterfaceInput{NetworkInterfaceId: id})))
}

// secondFor returns the id of the interface that waits for a node, or of a new one.
func (c *cloud) secondFor(ctx context.Context, w *want) (id string, err error) {
	c.mu.Lock()
	for _, nic := range c.seen.spare {
		if holderOf(nic) == w.Name && c.suits(w, &nic) {
			id = *nic.NetworkInterfaceId
		}
	}
	c.mu.Unlock()
	if id != "" {
		return id, nil
	}
	err = c.withToken("interface/"+w.Name, "", func(token string) error {
		err := c.session.Retry(ctx, func(ctx context.Context) error {
			out, err := c.session.EC2.CreateNetworkInterface(ctx, &ec2.CreateNetworkInterfaceInput{
				ClientToken: &token, SubnetId: new(c.network.ID(w.second.Address)), Groups: c.groupIDs(c.secondGroups()),
				PrivateIpAddress:  optional(w.EC2.PrivateNetworkAddress),
				TagSpecifications: c.secondTags(w).With(aws.TagToken, token).On(types.ResourceTypeNetworkInterface),
			})
			if err == nil {
				id = *out.NetworkInterface.NetworkInterfaceId
			}
			return err
		})
		if err != nil {
			return err
		}
		return aws.Failed(c.awaitInterface(ctx, id, ""))
	})
	return id, err
}

func (c *cloud) attachSecond(ctx context.Context, w *want, m *machine) error {
	id, err := c.secondFor(ctx, w)
	if err != nil {
		return err
	}
	err = c.session.Retry(ctx, func(ctx context.Context) error {
		return aws.Failed(c.session.EC2.AttachNetworkInterface(ctx, &ec2.AttachNetworkInterfaceInput{
			NetworkInterfaceId: &id, InstanceId: m.InstanceId, DeviceIndex: new(int32(1)),
		}, aws.Once))
	})
	if err != nil {
		return err
	}
	nic, err := c.awaitInterface(ctx, id, m.id())
	if err != nil {
		return err
	}
	m.second = &nic
	return runFixes(ctx, c.secondFixes(w, m))
}
