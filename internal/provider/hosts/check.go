package hosts

import (
	"cmp"
	"maps"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/config"
)

// endpoint is one sshd, however its address is spelt.
type endpoint struct {
	host string
	port int
}

func endpointOf(address string, port int) endpoint {
	host := strings.TrimSuffix(strings.ToLower(address), ".")
	if ip, err := netip.ParseAddr(address); err == nil {
		host = ip.Unmap().String()
	}
	return endpoint{host, cmp.Or(port, 22)}
}

func check(c *config.Cluster) []config.Problem {
	root := config.NewChecker()
	root.At("kubernetes", "loadBalancer").FailIf(c.Asks(config.LoadBalancer) != nil && *c.Asks(config.LoadBalancer) && len(c.Kubernetes.LoadBalancer.Addresses) == 0,
		"on existing hosts loadBalancer needs unused addresses of the nodes' network: write {addresses: [FIRST-LAST]}")
	type route struct{ machine, bastion endpoint }
	taken := map[route]string{}
	for _, node := range c.Nodes {
		at := root.Node(node.Name)
		checkDisks(at, node)
		if node.Address == "" {
			// A pool with a count is refused already, and its nodes have no place for an address.
			at.At("address").FailIf(c.Pools[node.Pool].Count == nil, "node %s needs an address: the name or IP address at which SSH reaches it", node.Name)
			continue
		}
		way := route{machine: endpointOf(node.Address, node.SSH.Port)}
		if bastion := node.SSH.Bastion; bastion != nil {
			way.bastion = endpointOf(bastion.Address, bastion.Port)
		}
		if other, ok := taken[way]; ok {
			at.At("address").Failf("node %s has the same address and port as node %s: one host can be only one node", node.Name, other)
			continue
		}
		taken[way] = node.Name
	}
	return root.Problems()
}

// kernelName matches the names that the kernel hands out in the order in which it meets devices.
var kernelName = regexp.MustCompile(`^/dev/((sd|vd|xvd|hd)[a-z]+\d*|(nvme|mmcblk|loop|nbd|md|dm-|pmem|rbd)\d\w*)$`)

func checkDisks(at config.Checker, node config.Node) {
	const advice = "use the disk's path under /dev/disk/by-id, which `ls -l /dev/disk/by-id` on the host shows"
	for _, name := range slices.Sorted(maps.Keys(node.Disks)) {
		given := node.Disks[name].Device
		switch device, at := path.Clean(given), at.At("disks", name, "device"); {
		case given == "":
			at.Failf("disk %s needs a device: %s", name, advice)
		case kernelName.MatchString(device), strings.HasPrefix(device, "/dev/disk/by-diskseq/"):
			at.Failf("%s may be another disk after a restart: %s", device, advice)
		}
	}
}
