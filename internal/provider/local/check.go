package local

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/provider/local/image"
	"github.com/strake-k8s/strake/internal/provider/local/network"
)

const (
	mebibyte = 1 << 20
	// leastMemory is what systemd and sshd fit in.
	leastMemory = 64 * mebibyte
)

func check(c *config.Cluster) []config.Problem {
	root := config.NewChecker()
	root.At("pools").FailIf(len(c.Nodes) > network.MaxMachines,
		"the local provider has room for %d machines on a bridge, and this is %d", network.MaxMachines, len(c.Nodes))
	subnet, _ := netip.ParsePrefix(c.Network.CIDR)
	checkSubnet(root.At("network", "cidr"), subnet, c.Nodes)
	if api := c.APIAddress(); api.IsValid() {
		checkShared(root.At("kubernetes", "apiServer", "address"), subnet, api, api)
	}
	for _, r := range c.ServiceAddresses() {
		checkShared(root.At("kubernetes", "loadBalancer", "addresses"), subnet, r.From(), r.To())
	}
	if named := c.ServiceAddresses(); len(named) > 0 && subnet.Addr().Is4() {
		root.At("kubernetes", "loadBalancer", "addresses").FailIf(!leavesRoom(c, subnet), "this leaves too few addresses of %s for the machines", subnet)
	}
	checkPorts(root.At("provider", "local", "ports"), c)
	for _, node := range c.Nodes {
		checkMounts(root.Node(node.Name).At("mounts"), node)
		checkNode(root.Node(node.Name), node, c.Network.CIDR)
	}
	return root.Problems()
}

func checkSubnet(at config.Checker, subnet netip.Prefix, nodes []config.Node) {
	switch {
	case !subnet.IsValid():
	case !subnet.Addr().Is4():
		at.Failf("network.cidr must be IPv4 for the local provider")
	case subnet.Bits() < 8 || !subnet.Addr().IsGlobalUnicast() || subnet.Addr().As4()[0] == 0:
		at.Failf("network.cidr must be a range that machines can have, such as 10.77.0.0/24")
	case !fits(subnet, nodes):
		at.Failf("network.cidr is too small: %s has %d addresses for machines, from .11 upward, and there are %d nodes",
			subnet, network.Capacity(subnet), len(nodes))
	}
}

// checkShared checks a range of addresses that move between machines.
func checkShared(at config.Checker, subnet netip.Prefix, first, last netip.Addr) {
	if !subnet.IsValid() {
		at.Failf("this needs network.cidr, since the local provider would otherwise pick any free range")
	} else if !network.Usable(subnet, first) || !network.Usable(subnet, last) {
		at.Failf("this must be within %s, and after %s, which is this computer's", subnet, network.Gateway(subnet))
	}
}

// leavesRoom reports whether each machine can have an address that the file does not give to Services.
func leavesRoom(c *config.Cluster, subnet netip.Prefix) bool {
	free := 0
	address, err := network.FreeAddress(subnet.Masked(), nil)
	for ; err == nil && network.Usable(subnet, address) && free < len(c.Nodes); address = address.Next() {
		if !c.Shares(address) {
			free++
		}
	}
	return free == len(c.Nodes)
}

// spareAddresses returns those that no machine gets and the file does not name, from the highest down.
func spareAddresses(c *config.Cluster, subnet netip.Prefix) []netip.Addr {
	named := func(address netip.Addr) bool {
		return c.Shares(address) || slices.ContainsFunc(c.Nodes, func(node config.Node) bool { return fixedAddress(node) == address })
	}
	spare := slices.DeleteFunc(network.Spare(subnet), named)
	// The API and Services need one each. Where the file has taken those, the network's last ones are given out last.
	for address := netipx.PrefixLastIP(subnet).Prev(); len(spare) < 2 && network.Usable(subnet, address); address = address.Prev() {
		if !named(address) {
			spare = append(spare, address)
		}
	}
	return spare
}

// fits reports whether each node can have an address. A fixed one may lie below those that are given out.
func fits(subnet netip.Prefix, nodes []config.Node) bool {
	lowest, err := network.FreeAddress(subnet.Masked(), nil)
	needed := 0
	for _, node := range nodes {
		if fixed := fixedAddress(node); !fixed.IsValid() || (err == nil && !fixed.Less(lowest)) {
			needed++
		}
	}
	return needed <= network.Capacity(subnet)
}

func fixedAddress(node config.Node) netip.Addr {
	address, _ := netip.ParseAddr(node.PrivateAddress)
	return address
}

func checkNode(at config.Checker, node config.Node, cidr string) {
	at.At("image").FailIf(node.Image != "" && !slices.Contains(image.Names(), node.Image),
		"the local provider has no image %q: use one of %s", node.Image, strings.Join(image.Names(), ", "))
	memory := node.Machine.Memory.Value()
	at.At("machine", "memory").FailIf(memory > 0 && memory < leastMemory, "memory must be at least 64Mi for a machine to boot")
	if address := fixedAddress(node); address.IsValid() {
		subnet, _ := netip.ParsePrefix(cidr)
		if cidr == "" {
			at.At("privateAddress").Failf("privateAddress needs network.cidr, since the local provider would otherwise pick any free range")
		} else if subnet.Contains(address) && !network.Usable(subnet, address) {
			at.At("privateAddress").Failf("privateAddress cannot be the first or last address of %s, or %s, which is this computer's",
				subnet, network.Gateway(subnet))
		}
	}
	const noSwap = "a local machine cannot have swap, which would become this computer's: remove it"
	for _, name := range slices.Sorted(maps.Keys(node.Disks)) {
		disk, at := node.Disks[name], at.At("disks", name)
		at.At("filesystem").FailIf(disk.Filesystem == v1.SwapFS, noSwap)
		for _, part := range slices.Sorted(maps.Keys(disk.Partitions)) {
			at.At("partitions", part, "filesystem").FailIf(disk.Partitions[part].Filesystem == v1.SwapFS, noSwap)
		}
	}
}
