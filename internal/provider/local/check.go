package local

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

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
	var problems []config.Problem
	if len(c.Nodes) > network.MaxMachines {
		problems = append(problems, config.Problem{Path: []string{"pools"}, Message: fmt.Sprintf(
			"the local provider has room for %d machines on a bridge, and this is %d", network.MaxMachines, len(c.Nodes))})
	}
	subnet, _ := netip.ParsePrefix(c.Network.CIDR)
	if objection := checkSubnet(subnet, c.Nodes); objection != "" {
		problems = append(problems, config.Problem{Path: []string{"network", "cidr"}, Message: objection})
	}
	for _, node := range c.Nodes {
		problems = append(problems, checkNode(node, c.Network.CIDR)...)
	}
	return problems
}

func checkSubnet(subnet netip.Prefix, nodes []config.Node) string {
	switch {
	case !subnet.IsValid():
		return ""
	case !subnet.Addr().Is4():
		return "network.cidr must be IPv4 for the local provider"
	case subnet.Bits() < 8 || !subnet.Addr().IsGlobalUnicast() || subnet.Addr().As4()[0] == 0:
		return "network.cidr must be a range that machines can have, such as 10.77.0.0/24"
	case !fits(subnet, nodes):
		return fmt.Sprintf("network.cidr is too small: %s has %d addresses for machines, from .11 upward, and there are %d nodes",
			subnet, network.Capacity(subnet), len(nodes))
	}
	return ""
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

func checkNode(node config.Node, cidr string) []config.Problem {
	var problems []config.Problem
	object := func(message string, path ...string) {
		problems = append(problems, config.Problem{Node: node.Name, Path: path, Message: message})
	}
	if node.Image != "" && !slices.Contains(image.Names(), node.Image) {
		object(fmt.Sprintf("the local provider has no image %q: use one of %s", node.Image, strings.Join(image.Names(), ", ")), "image")
	}
	if memory := node.Machine.Memory.Value(); memory > 0 && memory < leastMemory {
		object("memory must be at least 64Mi for a machine to boot", "machine", "memory")
	}
	if address := fixedAddress(node); address.IsValid() {
		subnet, _ := netip.ParsePrefix(cidr)
		if cidr == "" {
			object("privateAddress needs network.cidr, since the local provider would otherwise pick any free range", "privateAddress")
		} else if subnet.Contains(address) && !network.Usable(subnet, address) {
			object(fmt.Sprintf("privateAddress cannot be the first or last address of %s, or %s, which is this computer's",
				subnet, network.Gateway(subnet)), "privateAddress")
		}
	}
	const noSwap = "a local machine cannot have swap, which would become this computer's: remove it"
	for _, name := range slices.Sorted(maps.Keys(node.Disks)) {
		disk := node.Disks[name]
		if disk.Filesystem == v1.SwapFS {
			object(noSwap, "disks", name, "filesystem")
		}
		for _, part := range slices.Sorted(maps.Keys(disk.Partitions)) {
			if disk.Partitions[part].Filesystem == v1.SwapFS {
				object(noSwap, "disks", name, "partitions", part, "filesystem")
			}
		}
	}
	return problems
}
