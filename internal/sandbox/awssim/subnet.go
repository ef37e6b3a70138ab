package awssim

import (
	"cmp"
	"encoding/binary"
	"net/netip"
	"slices"
	"strconv"
	"time"
)

// Subnet is a part of a VPC in one zone.
type Subnet struct {
	object

	ID          string       `xml:"subnetId"`
	ARN         string       `xml:"subnetArn"`
	VPC         string       `xml:"vpcId"`
	State       string       `xml:"state"`
	CIDR        netip.Prefix `xml:"cidrBlock"`
	IPv6        []ipv6Block  `xml:"ipv6CidrBlockAssociationSet>item"`
	Zone        string       `xml:"availabilityZone"`
	ZoneID      string       `xml:"availabilityZoneId"`
	Free        int          `xml:"availableIpAddressCount"`
	Default     bool         `xml:"defaultForAz"`
	MapPublicIP bool         `xml:"mapPublicIpOnLaunch"`
	AssignIPv6  bool         `xml:"assignIpv6AddressOnCreation"`
	DNS64       bool         `xml:"enableDns64"`

	used map[netip.Addr]bool
	next int
}

func (s *Subnet) fields() fields {
	return fields{
		"subnet-id": {s.ID}, "vpc-id": {s.VPC}, "state": {s.State}, "cidr-block": {s.CIDR.String()}, "cidr": {s.CIDR.String()},
		"availability-zone": {s.Zone}, "availability-zone-id": {s.ZoneID}, "owner-id": {Account},
		"default-for-az": {strconv.FormatBool(s.Default)}, "map-public-ip-on-launch": {strconv.FormatBool(s.MapPublicIP)},
	}
}

// Subnet looks a subnet up.
func (r *Region) Subnet(id string) *Subnet { return r.subnets.byID[id] }

func subnetActions() map[string]Action {
	return map[string]Action{
		"CreateSubnet":             {Do: (*Call).createSubnet, Needs: "VpcId CidrBlock", makes: "subnet"},
		"DescribeSubnets":          {Do: func(c *Call) (any, error) { return describe(c, c.subnets, &Subnet{}, nil) }},
		"ModifySubnetAttribute":    {Do: (*Call).modifySubnetAttribute, Needs: "SubnetId"},
		"AssociateSubnetCidrBlock": {Do: (*Call).associateSubnetBlock, Needs: "SubnetId Ipv6CidrBlock"},
		"DeleteSubnet":             {Do: (*Call).deleteSubnet, Needs: "SubnetId"},
	}
}

func holds(outer, inner netip.Prefix) bool {
	return outer.Contains(inner.Addr()) && outer.Bits() <= inner.Bits()
}

func (c *Call) createSubnet() (any, error) {
	p := c.Params
	v, err := c.vpcs.from(c, "VpcId")
	cidr, err2 := parseRange(p.Str("CidrBlock"), "InvalidSubnet.Range")
	zone, err3 := c.zone(cmp.Or(p.Str("AvailabilityZone"), p.Str("AvailabilityZoneId"), c.Zones[0].Name))
	if err = firstError(err, err2, err3); err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(v.Blocks, func(b block) bool { return holds(b.CIDR, cidr) }) {
		return nil, refuse("InvalidSubnet.Range", "The CIDR '%s' is invalid.", cidr)
	}
	if c.subnets.first(func(s *Subnet) bool { return s.VPC == v.ID && s.CIDR.Overlaps(cidr) }) != nil {
		return nil, refuse("InvalidSubnet.Conflict", "The CIDR '%s' conflicts with another subnet", cidr)
	}
	ipv6, err := c.subnetIPv6(v)
	if err != nil {
		return nil, err
	}
	s := c.newSubnet(v, cidr, zone, c.tags("subnet"))
	s.IPv6 = ipv6
	return XML{"subnet": s}, nil
}

func (r *Region) newSubnet(v *VPC, cidr netip.Prefix, zone Zone, tags Tags) *Subnet {
	s := &Subnet{VPC: v.ID, State: "available", CIDR: cidr, Zone: zone.Name, ZoneID: zone.ID, used: map[netip.Addr]bool{}}
	// AWS picks addresses at random, so it seldom takes the low ones that people fix.
	s.Free, s.next = s.size()-5, s.size()*5/8
	s.ID = r.subnets.add(s, tags)
	s.ARN = r.arn("subnet", s.ID)
	return s
}

func (c *Call) subnetIPv6(v *VPC) ([]ipv6Block, error) {
	text := c.Params.Str("Ipv6CidrBlock")
	if text == "" {
		return nil, nil
	}
	cidr, err := netip.ParsePrefix(text)
	if err != nil || v.IPv6 == nil || !holds(v.IPv6[0].CIDR, cidr) || cidr.Bits() > 64 || cidr.Bits()%4 != 0 {
		return nil, refuse("InvalidSubnet.Range", "The IPv6 CIDR '%s' is invalid.", text)
	}
	if c.subnets.first(func(s *Subnet) bool { return s.IPv6 != nil && s.IPv6[0].CIDR.Overlaps(cidr) }) != nil {
		return nil, refuse("InvalidSubnet.Conflict", "The IPv6 CIDR '%s' conflicts with another subnet", cidr)
	}
	return []ipv6Block{{newID("subnet-cidr-assoc"), cidr.Masked(), "associated"}}, nil
}

func (c *Call) associateSubnetBlock() (any, error) {
	s, err := c.subnets.from(c, "SubnetId")
	if err != nil {
		return nil, err
	}
	if s.IPv6 != nil {
		return nil, refuse("CidrLimitExceeded", "Subnet ID '%s' has met its maximum number of allowed CIDRs: 1", s.ID)
	}
	if s.IPv6, err = c.subnetIPv6(c.VPC(s.VPC)); err != nil {
		return nil, err
	}
	s.IPv6[0].State = "associating"
	c.After(2*time.Second, func() { s.IPv6[0].State = "associated" })
	return XML{"subnetId": s.ID, "ipv6CidrBlockAssociation": s.IPv6[0]}, nil
}

func (c *Call) modifySubnetAttribute() (any, error) {
	s, err := c.subnets.from(c, "SubnetId")
	name, err2 := c.oneAttribute("MapPublicIpOnLaunch", "AssignIpv6AddressOnCreation", "EnableDns64")
	if err = firstError(err2, err); err != nil {
		return nil, err
	}
	if name != "MapPublicIpOnLaunch" && c.Params.Bool(name+".Value") && s.IPv6 == nil {
		return nil, invalid("Invalid value 'true' for %s. The subnet has no IPv6 CIDR block.", name)
	}
	s.MapPublicIP = c.Params.BoolOr("MapPublicIpOnLaunch.Value", s.MapPublicIP)
	s.AssignIPv6 = c.Params.BoolOr("AssignIpv6AddressOnCreation.Value", s.AssignIPv6)
	s.DNS64 = c.Params.BoolOr("EnableDns64.Value", s.DNS64)
	return nil, nil
}

func (c *Call) deleteSubnet() (any, error) {
	s, err := c.subnets.from(c, "SubnetId")
	if err != nil {
		return nil, err
	}
	if len(s.used) > 0 {
		return nil, inUse("The subnet '%s' has dependencies and cannot be deleted.", s.ID)
	}
	t := c.tableOf(s)
	t.Associations = slices.DeleteFunc(t.Associations, func(a association) bool { return a.Subnet == s.ID })
	c.subnets.remove(s)
	return nil, nil
}

func (s *Subnet) givesIPv6() bool { return s.IPv6 != nil && s.IPv6[0].State == "associated" }

func (s *Subnet) size() int { return 1 << (32 - s.CIDR.Bits()) }

func (s *Subnet) at(offset int) netip.Addr {
	raw := s.CIDR.Addr().As4()
	binary.BigEndian.PutUint32(raw[:], binary.BigEndian.Uint32(raw[:])+uint32(offset))
	return netip.AddrFrom4(raw)
}

// reserved covers the first four addresses and the last.
func (s *Subnet) reserved(a netip.Addr) bool { return a.Less(s.at(4)) || a == s.at(s.size()-1) }

// room checks that the subnet has n addresses left, or the one that is wanted.
func (s *Subnet) room(n int, wanted string) error {
	a, err := netip.ParseAddr(wanted)
	switch {
	case s.Free < n:
		return refuse("InsufficientFreeAddressesInSubnet", "There are not enough free addresses in subnet '%s' to satisfy the requested number of instances.", s.ID)
	case wanted == "":
		return nil
	case err != nil || !s.CIDR.Contains(a):
		return invalid("Address %s does not fall within the subnet's address range", wanted)
	case s.reserved(a):
		return invalid("Address %s is in subnet's reserved address range", wanted)
	case s.used[a]:
		return refuse("InvalidIPAddress.InUse", "Address %s is in use.", wanted)
	}
	return nil
}

// take hands out an address, once room has agreed.
func (s *Subnet) take(wanted string) netip.Addr {
	a, _ := netip.ParseAddr(wanted)
	for !a.IsValid() || s.used[a] || s.reserved(a) {
		a, s.next = s.at(s.next), (s.next+1)%s.size()
	}
	s.used[a] = true
	s.Free--
	return a
}
