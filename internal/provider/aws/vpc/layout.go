package vpc

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"net/netip"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/strake-k8s/strake/internal/engine"
)

// smallest is the longest prefix of a subnet.
const smallest = 28

// layOut gives each subnet its range. One that exists keeps its own, so adding a zone moves nothing. A new one takes
// the part that holds its fixed addresses, or else the first free part.
func (n *Network) layOut(spec Spec) ([]Subnet, error) {
	subnets := make([]Subnet, len(spec.Subnets))
	var taken []netip.Prefix
	counts := map[Tier]int{}
	for _, have := range n.seen.usable {
		taken = append(taken, have.CIDR)
	}
	for i, want := range spec.Subnets {
		subnets[i] = Subnet{Address: SubnetAddress(want.Tier, want.Zone), Zone: want.Zone, Tier: want.Tier, IPv6: spec.IPv6 && want.Tier != Second}
		if at := slices.IndexFunc(n.seen.usable, func(s Subnet) bool { return s.Address == subnets[i].Address }); at >= 0 {
			subnets[i].CIDR = n.seen.usable[at].CIDR
		}
		counts[want.Tier]++
	}
	for _, fixed := range []bool{true, false} {
		for i, want := range spec.Subnets {
			if subnets[i].CIDR.IsValid() || fixed != (len(want.Holds) > 0) {
				continue
			}
			whole, parts := spec.share(want, counts)
			free := slices.DeleteFunc(split(whole, parts), func(part netip.Prefix) bool {
				return slices.ContainsFunc(taken, part.Overlaps) || fixed && !part.Contains(want.Holds[0])
			})
			if len(free) == 0 {
				return nil, noRoom(subnets[i].Address, whole, want.Holds)
			}
			subnets[i].CIDR, taken = free[0], append(taken, free[0])
		}
	}
	return subnets, nil
}

// share returns the range that a new subnet is cut from, and into how many parts. counts has the subnets of each tier.
func (spec Spec) share(want SubnetSpec, counts map[Tier]int) (whole netip.Prefix, parts int) {
	switch {
	case want.Tier != Second:
		// Eighths leave room for zones and tiers that are added later.
		return spec.CIDR, max(8, counts[Public]+counts[Private])
	case len(want.Holds) > 0:
		return spec.Second, counts[Second]
	}
	// A pool grows into the zones that have no node yet.
	return spec.Second, max(counts[Second], counts[Public])
}

func noRoom(address engine.Address, whole netip.Prefix, holds []netip.Addr) error {
	if len(holds) > 0 {
		return fmt.Errorf("%s cannot hold %s: that part of %s belongs to another subnet. Choose an address further from the others", address, holds[0], whole)
	}
	return fmt.Errorf("%s has no room left for %s: use fewer zones, or a new cluster with a larger range", whole, address)
}

// split cuts a range into at least that many equal parts, or into as many subnets as it can hold.
func split(whole netip.Prefix, parts int) []netip.Prefix {
	length := min(smallest, whole.Bits()+bits.Len(uint(parts-1)))
	first := binary.BigEndian.Uint32(whole.Addr().AsSlice())
	var all []netip.Prefix
	for i := range uint32(1) << (length - whole.Bits()) {
		start, _ := netip.AddrFromSlice(binary.BigEndian.AppendUint32(nil, first+i<<(32-length)))
		all = append(all, netip.PrefixFrom(start, length))
	}
	return all
}

// Usable reports whether a subnet can give an address to a machine. AWS keeps the first four and the last.
func (s Subnet) Usable(address netip.Addr) bool {
	return s.CIDR.Contains(address) && s.CIDR.Contains(address.Prev().Prev().Prev().Prev()) && s.CIDR.Contains(address.Next())
}

// ipv6Of returns a subnet's /64 of the VPC's /56. It is numbered by where its IPv4 range lies, which no other shares.
func ipv6Of(block, whole, subnet netip.Prefix) netip.Prefix {
	offset := binary.BigEndian.Uint32(subnet.Addr().AsSlice()) << whole.Bits()
	address := block.Addr().As16()
	address[7] = byte(offset >> 24)
	return netip.PrefixFrom(netip.AddrFrom16(address), 64)
}

func ipv6Block(vpc types.Vpc) netip.Prefix {
	for _, block := range vpc.Ipv6CidrBlockAssociationSet {
		if state := block.Ipv6CidrBlockState; state != nil &&
			(state.State == types.VpcCidrBlockStateCodeAssociated || state.State == types.VpcCidrBlockStateCodeAssociating) {
			return prefix(block.Ipv6CidrBlock)
		}
	}
	return netip.Prefix{}
}

func subnetBlock(subnet types.Subnet) netip.Prefix {
	for _, block := range subnet.Ipv6CidrBlockAssociationSet {
		if state := block.Ipv6CidrBlockState; state == nil || state.State != types.SubnetCidrBlockStateCodeDisassociated {
			return prefix(block.Ipv6CidrBlock)
		}
	}
	return netip.Prefix{}
}
