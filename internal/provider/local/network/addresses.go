// Package network joins a cluster's machines to one another and to this computer.
//
// The bridge lives in a namespace of its own, where the host's firewall and network manager never see it. One veth
// leads from it to the host, and one to each machine.
package network

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"
)

// firstOffset is where the addresses that Strake gives out begin.
const firstOffset = 11

// MaxMachines is what fits the 1,023 ports of a Linux bridge, with room for replacements.
const MaxMachines = 1000

func number(address netip.Addr) uint32 { return binary.BigEndian.Uint32(address.AsSlice()) }

func offset(address netip.Addr, by uint32) netip.Addr {
	var sum [4]byte
	binary.BigEndian.PutUint32(sum[:], number(address)+by)
	return netip.AddrFrom4(sum)
}

func size(subnet netip.Prefix) uint32 { return 1 << (32 - subnet.Bits()) }

// Gateway returns the host's address in a subnet.
func Gateway(subnet netip.Prefix) netip.Addr { return subnet.Addr().Next() }

// Usable reports whether a machine may have an address.
func Usable(subnet netip.Prefix, address netip.Addr) bool {
	return subnet.Contains(address) && subnet.Contains(address.Next()) && Gateway(subnet).Less(address)
}

// Spare returns the addresses between the host's and the first that is given out, from the highest down.
func Spare(subnet netip.Prefix) (spare []netip.Addr) {
	for by := uint32(firstOffset - 1); by > 0; by-- {
		if address := offset(subnet.Addr(), by); Usable(subnet, address) {
			spare = append(spare, address)
		}
	}
	return spare
}

// Capacity returns how many addresses Strake can give out in a subnet.
func Capacity(subnet netip.Prefix) int { return max(0, int(size(subnet))-firstOffset-1) }

// FreeAddress returns the lowest address that is not taken.
func FreeAddress(subnet netip.Prefix, taken []netip.Addr) (netip.Addr, error) {
	for address := offset(subnet.Addr(), firstOffset); Usable(subnet, address); address = address.Next() {
		if !slices.Contains(taken, address) {
			return address, nil
		}
	}
	return netip.Addr{}, fmt.Errorf("%s has no free address: remove a node, or make the cluster again with a larger network.cidr", subnet)
}

// Claim is a range that is in use.
type Claim struct {
	Range netip.Prefix
	// By is a noun phrase: "the cluster demo".
	By string
}

// Conflict returns an error if a subnet overlaps a claim.
func Conflict(subnet netip.Prefix, claims []Claim) error {
	for _, claim := range claims {
		if claim.Range.Overlaps(subnet) {
			return fmt.Errorf("%s overlaps %s, which belongs to %s", subnet, claim.Range, claim.By)
		}
	}
	return nil
}

// FreeSubnet returns the first unclaimed subnet from 10.77.0.0 upward that holds each node twice, as replacing them
// all at once takes.
func FreeSubnet(nodes int, claims []Claim) (netip.Prefix, error) {
	subnet := netip.MustParsePrefix("10.77.0.0/24")
	for Capacity(subnet) < 2*nodes {
		subnet = netip.PrefixFrom(subnet.Addr(), subnet.Bits()-1)
	}
	first := Conflict(subnet, claims)
	for private := netip.MustParsePrefix("10.0.0.0/8"); private.Contains(subnet.Addr()); {
		if Conflict(subnet, claims) == nil {
			return subnet, nil
		}
		subnet = netip.PrefixFrom(offset(subnet.Addr(), size(subnet)), subnet.Bits())
	}
	return netip.Prefix{}, fmt.Errorf("no range from 10.77.0.0 upward is free (%w): name one in network.cidr", first)
}
