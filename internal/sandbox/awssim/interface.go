package awssim

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Interface is a network interface.
type Interface struct {
	object

	ID              string         `xml:"networkInterfaceId"`
	VPC             string         `xml:"vpcId"`
	Subnet          string         `xml:"subnetId"`
	Zone            string         `xml:"availabilityZone"`
	Description     string         `xml:"description"`
	Type            string         `xml:"interfaceType"`
	Status          string         `xml:"status"`
	MAC             string         `xml:"macAddress"`
	Address         netip.Addr     `xml:"privateIpAddress"`
	Addresses       []privateIP    `xml:"privateIpAddressesSet>item"`
	IPv6            []ipv6Address  `xml:"ipv6AddressesSet>item"`
	Public          *publicAddress `xml:"association"`
	Groups          []groupRef     `xml:"groupSet>item"`
	SourceDestCheck bool           `xml:"sourceDestCheck"`
	Managed         bool           `xml:"requesterManaged"`
	Attachment      *plug          `xml:"attachment"`

	instance *Instance
	// wantsPublic gives it an address of AWS's whenever its instance starts.
	wantsPublic bool
}

type privateIP struct {
	Address netip.Addr `xml:"privateIpAddress"`
	Primary bool       `xml:"primary"`
}

type ipv6Address struct {
	Address netip.Addr `xml:"ipv6Address"`
}

type publicAddress struct {
	Address     netip.Addr `xml:"publicIp"`
	Owner       string     `xml:"ipOwnerId"`
	Allocation  string     `xml:"allocationId,omitempty"`
	Association string     `xml:"associationId,omitempty"`
}

// plug is an interface's attachment.
type plug struct {
	ID       string `xml:"attachmentId"`
	Instance string `xml:"instanceId,omitempty"`
	Index    int    `xml:"deviceIndex"`
	Status   string `xml:"status"`
	Delete   bool   `xml:"deleteOnTermination"`
}

func (n *Interface) fields() fields {
	a := cmp.Or(n.Attachment, &plug{})
	f := fields{
		"network-interface-id": {n.ID}, "vpc-id": {n.VPC}, "subnet-id": {n.Subnet}, "availability-zone": {n.Zone},
		"description": {n.Description}, "interface-type": {n.Type}, "status": {n.Status}, "requester-managed": {strconv.FormatBool(n.Managed)},
		"private-ip-address": {n.Address.String()}, "addresses.private-ip-address": {n.Address.String()},
		"attachment.instance-id": {a.Instance}, "attachment.attachment-id": {a.ID}, "attachment.status": {a.Status},
	}.with("group-id group-name")
	for _, g := range n.Groups {
		f.add("group-id", g.ID)
		f.add("group-name", g.Name)
	}
	return f
}

func (n *Interface) in(group string) bool {
	return slices.ContainsFunc(n.Groups, func(g groupRef) bool { return g.ID == group })
}

// primary reports whether the instance shows this interface's settings as its own.
func (n *Interface) primary() bool { return n.instance != nil && n.Attachment.Index == 0 }

func (n *Interface) setPublic(p *publicAddress) {
	if n.Public = p; n.primary() {
		n.instance.mirror()
	}
}

// givePublic gives nothing to an instance that has several interfaces.
func (r *Region) givePublic(n *Interface) {
	if n.wantsPublic && n.Public == nil && len(n.instance.Interfaces) == 1 {
		n.setPublic(&publicAddress{Address: r.Sandbox.PublicAddress(), Owner: "amazon"})
	}
}

// Interface looks an interface up.
func (r *Region) Interface(id string) *Interface { return r.interfaces.byID[id] }

func interfaceActions() map[string]Action {
	return map[string]Action{
		"CreateNetworkInterface":          {Do: (*Call).createInterface, Needs: "SubnetId", makes: "network-interface"},
		"DescribeNetworkInterfaces":       {Do: func(c *Call) (any, error) { return describe(c, c.interfaces, &Interface{}, nil) }},
		"AttachNetworkInterface":          {Do: (*Call).attachInterface, Needs: "NetworkInterfaceId InstanceId DeviceIndex"},
		"DetachNetworkInterface":          {Do: (*Call).detachInterface, Needs: "AttachmentId"},
		"ModifyNetworkInterfaceAttribute": {Do: (*Call).modifyInterface, Needs: "NetworkInterfaceId"},
		"AssignIpv6Addresses":             {Do: (*Call).changeIPv6, Needs: "NetworkInterfaceId Ipv6AddressCount"},
		"UnassignIpv6Addresses":           {Do: (*Call).changeIPv6, Needs: "NetworkInterfaceId Ipv6Addresses"},
		"DeleteNetworkInterface":          {Do: (*Call).deleteInterface, Needs: "NetworkInterfaceId"},
	}
}

// interfaceSpec is an interface that has been checked, and is yet to be made.
type interfaceSpec struct {
	subnet               *Subnet
	groups               []groupRef
	address, description string
	ipv6                 int
}

// readInterface checks what CreateNetworkInterface and a launch say alike, for n interfaces.
func (c *Call) readInterface(p *Params, n int) (spec interfaceSpec, err error) {
	if spec.subnet, err = c.subnets.find(c, p.Str("SubnetId")); err != nil {
		return spec, err
	}
	spec.description, spec.ipv6 = p.Str("Description"), p.Int("Ipv6AddressCount")
	spec.address = cmp.Or(p.Str("PrivateIpAddress"), p.Str("PrivateIpAddresses.1.PrivateIpAddress"))
	if !p.Has("Ipv6AddressCount") && spec.subnet.AssignIPv6 {
		spec.ipv6 = 1
	}
	switch {
	case spec.ipv6 > 0 && !spec.subnet.givesIPv6():
		return spec, invalid("The subnet '%s' has no IPv6 CIDR block associated", spec.subnet.ID)
	case spec.address != "" && n > 1:
		return spec, conflicting("Cannot launch more than one instance with a private IP address")
	}
	spec.groups, err = c.groupsFor(spec.subnet.VPC, p.Strings("SecurityGroupId"))
	return spec, firstError(err, spec.subnet.room(n, spec.address))
}

func (r *Region) newInterface(spec interfaceSpec, tags Tags) *Interface {
	s := spec.subnet
	n := &Interface{
		VPC: s.VPC, Subnet: s.ID, Zone: s.Zone, Description: spec.description, Type: "interface", Status: "available",
		Address: s.take(spec.address), Groups: spec.groups, SourceDestCheck: true,
	}
	n.ID = r.interfaces.add(n, tags)
	n.MAC = fmt.Sprintf("02:00:00:%02x:%02x:%02x", byte(n.seq>>16), byte(n.seq>>8), byte(n.seq))
	n.Addresses = []privateIP{{n.Address, true}}
	for range spec.ipv6 {
		r.addIPv6(n)
	}
	return n
}

func (r *Region) addIPv6(n *Interface) netip.Addr {
	r.seq++
	raw := r.Subnet(n.Subnet).IPv6[0].CIDR.Addr().As16()
	binary.BigEndian.PutUint64(raw[8:], uint64(r.seq))
	n.IPv6 = append(n.IPv6, ipv6Address{netip.AddrFrom16(raw)})
	return netip.AddrFrom16(raw)
}

// changeIPv6 assigns a count of addresses, or takes the named ones away.
func (c *Call) changeIPv6() (any, error) {
	n, err := c.interfaces.from(c, "NetworkInterfaceId")
	if err != nil {
		return nil, err
	}
	if !c.Subnet(n.Subnet).givesIPv6() {
		return nil, invalid("The subnet '%s' has no IPv6 CIDR block associated", n.Subnet)
	}
	var added []netip.Addr
	for range c.Params.Int("Ipv6AddressCount") {
		added = append(added, c.addIPv6(n))
	}
	n.IPv6 = slices.DeleteFunc(n.IPv6, func(a ipv6Address) bool {
		return slices.Contains(c.Params.Strings("Ipv6Addresses"), a.Address.String())
	})
	if n.primary() {
		n.instance.mirror()
	}
	return XML{"networkInterfaceId": n.ID, "assignedIpv6Addresses>item": added}, nil
}

func (r *Region) serviceInterface(s *Subnet, kind, description string, groups []groupRef) *Interface {
	n := r.newInterface(interfaceSpec{subnet: s, groups: groups, description: description}, nil)
	n.Type, n.Status, n.Managed = kind, "in-use", true
	n.Attachment = &plug{ID: newID("ela-attach"), Index: 1, Status: "attached"}
	return n
}

// ServiceInterface makes an interface that belongs to an AWS service. It holds its subnet and its groups, and
// no client can delete it.
func (r *Region) ServiceInterface(subnet, description string, groups ...string) (*Interface, error) {
	p := pairs("SubnetId", subnet)
	for i, group := range groups {
		p.Set("SecurityGroupId."+strconv.Itoa(i+1), group)
	}
	spec, err := (&Call{Region: r, internal: true}).readInterface(p, 1)
	if err != nil {
		return nil, err
	}
	return r.serviceInterface(spec.subnet, "interface", description, spec.groups), nil
}

// RemoveInterface deletes an interface for AWS itself.
func (r *Region) RemoveInterface(id string) {
	if n := r.Interface(id); n != nil {
		r.dropElastic(n)
		s := r.Subnet(n.Subnet)
		delete(s.used, n.Address)
		s.Free++
		r.interfaces.remove(n)
	}
}

func (c *Call) createInterface() (any, error) {
	spec, err := c.readInterface(c.Params, 1)
	if err != nil {
		return nil, err
	}
	return XML{"networkInterface": c.newInterface(spec, c.tags("network-interface"))}, nil
}

func (i *Instance) plugIn(n *Interface, index int, deleteWith bool) {
	n.instance, n.Status = i, "in-use"
	n.Attachment = &plug{ID: newID("eni-attach"), Instance: i.ID, Index: index, Status: "attached", Delete: deleteWith}
	i.Interfaces = append(i.Interfaces, n)
	slices.SortFunc(i.Interfaces, func(a, b *Interface) int { return cmp.Compare(a.Attachment.Index, b.Attachment.Index) })
}

func (n *Interface) unplug() {
	if i := n.instance; i != nil {
		i.Interfaces = slices.DeleteFunc(slices.Clone(i.Interfaces), func(o *Interface) bool { return o == n })
	}
	n.instance, n.Attachment, n.Status = nil, nil, "available"
}

func (c *Call) attachInterface() (any, error) {
	n, err := c.interfaces.from(c, "NetworkInterfaceId")
	i, err2 := c.instances.from(c, "InstanceId")
	index := c.Params.Int("DeviceIndex")
	switch err = firstError(err, err2); {
	case err != nil:
		return nil, err
	case !i.in(running, stopped):
		return nil, i.wrongState()
	case n.Attachment != nil:
		return nil, refuse("InvalidNetworkInterface.InUse", "Interface: [%s] in use.", n.ID)
	case n.Zone != i.Zone:
		return nil, conflicting("You may not attach a network interface to an instance if they are not in the same availability zone")
	case len(i.Interfaces) >= c.InstanceType(i.Type).Interfaces:
		return nil, refuse("AttachmentLimitExceeded", "Interface count %d exceeds the limit for %s", len(i.Interfaces)+1, i.Type)
	case slices.ContainsFunc(i.Interfaces, func(o *Interface) bool { return o.Attachment.Index == index }):
		return nil, invalid("Instance '%s' already has an interface attached at device index '%d'.", i.ID, index)
	}
	i.plugIn(n, index, false)
	return XML{"attachmentId": n.Attachment.ID}, nil
}

func (c *Call) detachInterface() (any, error) {
	id := c.Params.Str("AttachmentId")
	n := c.interfaces.first(func(n *Interface) bool { return n.Attachment != nil && n.Attachment.ID == id })
	switch {
	case n == nil:
		return nil, refuse("InvalidAttachmentID.NotFound", "The attachment ID '%s' does not exist", id)
	case strings.HasPrefix(id, "ela-attach"):
		return nil, refuse("OperationNotPermitted", "You are not allowed to manage 'ela-attach' attachments.")
	case n.primary():
		return nil, refuse("OperationNotPermitted", "The network interface at device index 0 cannot be detached.")
	}
	a := n.Attachment
	a.Status = "detaching"
	c.After(10*time.Second, func() {
		if n.Attachment == a {
			n.unplug()
		}
	})
	return nil, nil
}

func (c *Call) modifyInterface() (any, error) {
	p := c.Params
	n, err := c.interfaces.from(c, "NetworkInterfaceId")
	name, err2 := c.oneAttribute("Description", "SourceDestCheck", "SecurityGroupId", "Attachment", "AssociatePublicIpAddress")
	switch err = firstError(err2, err); {
	case err != nil:
		return nil, err
	case n.Managed && !c.internal:
		return nil, refuse("AuthFailure", "You do not have permission to access the specified resource.")
	case name == "Description":
		n.Description = p.Str("Description.Value")
	case name == "SourceDestCheck":
		n.SourceDestCheck = p.Bool("SourceDestCheck.Value")
	case name == "SecurityGroupId":
		groups, err := c.groupsFor(n.VPC, p.Strings(name))
		if err != nil {
			return nil, err
		}
		n.Groups = groups
	case name == "AssociatePublicIpAddress":
		if !n.primary() {
			return nil, invalid("Only the primary network interface of an instance takes this attribute")
		}
		if n.wantsPublic = p.Bool(name); n.Public != nil && n.Public.Allocation == "" && !n.wantsPublic {
			n.Public = nil
		} else if n.instance.in(running) {
			c.givePublic(n)
		}
	case n.Attachment == nil || n.Attachment.ID != p.Str("Attachment.AttachmentId"):
		return nil, refuse("InvalidAttachmentID.NotFound", "The attachment ID '%s' does not exist", p.Str("Attachment.AttachmentId"))
	default:
		n.Attachment.Delete = p.Bool("Attachment.DeleteOnTermination")
	}
	if n.primary() {
		n.instance.mirror()
	}
	return nil, nil
}

func (c *Call) deleteInterface() (any, error) {
	n, err := c.interfaces.from(c, "NetworkInterfaceId")
	if err != nil {
		return nil, err
	}
	if n.Attachment != nil {
		return nil, refuse("InvalidNetworkInterface.InUse", "Network interface '%s' is currently in use.", n.ID)
	}
	c.RemoveInterface(n.ID)
	return nil, nil
}
