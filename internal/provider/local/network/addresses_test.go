package network

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
)

func TestFreeSubnet(t *testing.T) {
	for _, c := range []struct {
		nodes         int
		claimed, want string
	}{
		{3, "", "10.77.0.0/24"},
		{122, "10.77.0.53/32 10.77.1.0/24", "10.77.2.0/24"},
		{123, "10.77.1.0/24", "10.77.2.0/23"},
		{MaxMachines, "", "10.77.0.0/21"},
		{3, "10.64.0.0/11 10.96.0.0/16", "10.97.0.0/24"},
		{3, "10.0.0.0/8", "belongs to a VPN): name one in network.cidr"},
	} {
		var claims []Claim
		for text := range strings.FieldsSeq(c.claimed) {
			claims = append(claims, Claim{netip.MustParsePrefix(text), "a VPN"})
		}
		subnet, err := FreeSubnet(c.nodes, claims)
		got := subnet.String()
		if err != nil {
			got = err.Error()
		}
		if !strings.HasSuffix(got, c.want) {
			t.Errorf("%d nodes beside %q: got %s, want %s", c.nodes, c.claimed, got, c.want)
		}
	}
}

func TestFreeAddressFillsTheSubnet(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for bits := 23; bits <= 32; bits++ {
		subnet := netip.PrefixFrom(netip.MustParseAddr("10.77.0.0"), bits)
		var taken []netip.Addr
		for {
			address, err := FreeAddress(subnet, taken)
			if err != nil {
				break
			}
			if !Usable(subnet, address) || address.Less(netip.MustParseAddr("10.77.0.11")) || slices.Contains(taken, address) {
				t.Fatalf("%s gave out %s", subnet, address)
			}
			if taken = append(taken, address); random.IntN(4) == 0 {
				i := random.IntN(len(taken))
				taken = slices.Delete(taken, i, i+1)
			}
		}
		if len(taken) != Capacity(subnet) {
			t.Errorf("%s gave out %d addresses, and its capacity is %d", subnet, len(taken), Capacity(subnet))
		}
	}
}
