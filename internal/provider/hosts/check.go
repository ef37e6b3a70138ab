package hosts

import (
	"cmp"
	"fmt"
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
	var problems []config.Problem
	type route struct{ machine, bastion endpoint }
	taken := map[route]string{}
	for _, node := range c.Nodes {
		problems = append(problems, checkDisks(node)...)
		if node.Address == "" {
			// A pool with a count is refused already, and its nodes have no place for an address.
			if c.Pools[node.Pool].Count == nil {
				problems = append(problems, config.Problem{Node: node.Name, Path: []string{"address"},
					Message: fmt.Sprintf("node %s needs an address: the name or IP address at which SSH reaches it", node.Name)})
			}
			continue
		}
		way := route{machine: endpointOf(node.Address, node.SSH.Port)}
		if bastion := node.SSH.Bastion; bastion != nil {
			way.bastion = endpointOf(bastion.Address, bastion.Port)
		}
		if other, ok := taken[way]; ok {
			problems = append(problems, config.Problem{Node: node.Name, Path: []string{"address"}, Message: fmt.Sprintf(
				"node %s has the same address and port as node %s: one host can be only one node", node.Name, other)})
			continue
		}
		taken[way] = node.Name
	}
	return problems
}

// kernelName matches the names that the kernel hands out in the order in which it meets devices.
var kernelName = regexp.MustCompile(`^/dev/((sd|vd|xvd|hd)[a-z]+\d*|(nvme|mmcblk|loop|nbd|md|dm-|pmem|rbd)\d\w*)$`)

func checkDisks(node config.Node) []config.Problem {
	const advice = "use the disk's path under /dev/disk/by-id, which `ls -l /dev/disk/by-id` on the host shows"
	var problems []config.Problem
	for _, name := range slices.Sorted(maps.Keys(node.Disks)) {
		given := node.Disks[name].Device
		device := path.Clean(given)
		var message string
		switch {
		case given == "":
			message = fmt.Sprintf("disk %s needs a device: %s", name, advice)
		case kernelName.MatchString(device), strings.HasPrefix(device, "/dev/disk/by-diskseq/"):
			message = fmt.Sprintf("%s may be another disk after a restart: %s", device, advice)
		default:
			continue
		}
		problems = append(problems, config.Problem{Node: node.Name, Path: []string{"disks", name, "device"}, Message: message})
	}
	return problems
}
