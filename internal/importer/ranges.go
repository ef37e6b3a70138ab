package importer

import (
	"cmp"
	"encoding/binary"
	"math/bits"
	"net/netip"
	"slices"

	v1 "github.com/strake-k8s/strake/api/v1"
)

// chooseRanges gives pods and Services other ranges where Strake's defaults would not do: each node takes a /24 of
// the pods' range, and neither may hold the nodes' addresses.
func (im *Import) chooseRanges() {
	c, k := &im.Cluster, &im.Cluster.Kubernetes
	if c.Provider.EKS != nil || c.Provider.DECORT != nil || k.Install != nil && !*k.Install || len(im.roots) == 0 {
		return
	}
	nodes, taken := nodeRanges(c)
	givenPods, _ := netip.ParsePrefix(k.PodCIDR)
	services, _ := netip.ParsePrefix(cmp.Or(k.ServiceCIDR, kubeadmDefaults["kubernetes.serviceCIDR"]))
	if free := freeRange(services, append(taken, givenPods)); k.ServiceCIDR == "" && free != services {
		im.roots[0].Note(At{"kubernetes", "serviceCIDR"}, "Services get %s, since the input uses addresses of the default, %s", free, services)
		k.ServiceCIDR, services = free.String(), free
	}

	pods, err := netip.ParsePrefix(cmp.Or(k.PodCIDR, kubeadmDefaults["kubernetes.podCIDR"]))
	needed := max(24-bits.Len(uint(max(nodes, 1)-1)), 8)
	narrow := pods.Bits() > needed
	if err != nil || !pods.Addr().Is4() || k.PodCIDR != "" && !narrow {
		return
	}
	free := freeRange(netip.PrefixFrom(pods.Addr(), min(pods.Bits(), needed)).Masked(), append(taken, services))
	const wider = "each of the %d nodes takes a /24, so pods get %s in place of %s"
	switch at := (At{"kubernetes", "podCIDR"}); {
	case free == pods:
		return
	case k.PodCIDR != "":
		im.source(k.PodCIDR).Alter(wider, nodes, free, pods)
		im.Comment(at, "Chosen here: "+wider+".", nodes, free, pods)
	case narrow:
		im.roots[0].Note(at, wider, nodes, free, pods)
	default:
		im.roots[0].Note(at, "pods get %s, since the input uses addresses of the default, %s", free, pods)
	}
	k.PodCIDR = free.String()
}

// source returns the field that a text was read from, or else the first file.
func (im *Import) source(text string) (found *Field) {
	for _, root := range im.roots {
		root.walk(func(f *Field) {
			if f.used && f.text == text {
				found = f
			}
		})
	}
	return cmp.Or(found, im.roots[0])
}

// nodeRanges counts the nodes, and returns the ranges and addresses that they use.
func nodeRanges(c *v1.Cluster) (nodes int, taken []netip.Prefix) {
	ranges := []string{c.Network.CIDR}
	if ec2 := c.Provider.EC2; ec2 != nil && ec2.PrivateNetwork != nil {
		ranges = append(ranges, ec2.PrivateNetwork.CIDR)
	}
	for _, pool := range c.Pools {
		if nodes += len(pool.Nodes); pool.Count != nil {
			nodes += *pool.Count
		}
		for _, node := range pool.Nodes {
			ranges = append(ranges, node.Address+"/32", node.PrivateAddress+"/32")
		}
	}
	for _, text := range ranges {
		if prefix, err := netip.ParsePrefix(text); err == nil {
			taken = append(taken, prefix)
		}
	}
	return nodes, slices.Clip(taken)
}

// freeRange returns want, or if that is taken a private range of its size that is not. With none free, it returns want.
func freeRange(want netip.Prefix, taken []netip.Prefix) netip.Prefix {
	if !slices.ContainsFunc(taken, want.Overlaps) {
		return want
	}
	for _, block := range []string{"10.128.0.0/9", "100.64.0.0/10", "172.24.0.0/13"} {
		private := netip.MustParsePrefix(block)
		if want.Bits() < private.Bits() {
			continue
		}
		for next := netip.PrefixFrom(private.Addr(), want.Bits()); private.Contains(next.Addr()); next = following(next) {
			if !slices.ContainsFunc(taken, next.Overlaps) {
				return next
			}
		}
	}
	return want
}

// following returns the next range of the same size that starts at least a /16 further on.
func following(p netip.Prefix) netip.Prefix {
	address := p.Addr().As4()
	binary.BigEndian.PutUint32(address[:], binary.BigEndian.Uint32(address[:])+1<<(32-min(p.Bits(), 16)))
	return netip.PrefixFrom(netip.AddrFrom4(address), p.Bits())
}
