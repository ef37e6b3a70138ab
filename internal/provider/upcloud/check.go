package upcloud

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/provider/cloudinit"
)

// UpCloud's limits.
const (
	mostRules       = 1000
	mostMatchers    = 100
	mostDataDisks   = 15
	smallestRoot    = 10
	largestDisk     = 4096
	longestValue    = 255
	narrowestSubnet = 29
	// balancerAddresses is what a load balancer takes from the private network, at two nodes.
	balancerAddresses = 3
)

// mostClosedOutgoing is how many outgoing ports may be closed for services: about one in a thousand.
const mostClosedOutgoing = 32

const defaultCIDR = "172.16.0.0/24"

var (
	labelKey  = regexp.MustCompile(`^[ -^\x60-~][ -~]{1,31}$`)
	groupName = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)
)

func complete(c *config.Cluster) []config.Problem {
	if c.Provider.UpCloud == nil {
		c.Provider.UpCloud = &v1.UpCloud{}
	}
	settings := c.Provider.UpCloud
	settings.LoadBalancerPlan = cmp.Or(settings.LoadBalancerPlan, "development")
	settings.Firewall.Enabled = cmp.Or(settings.Firewall.Enabled, new(true))
	settings.Firewall.DenyInbound = cmp.Or(settings.Firewall.DenyInbound, new(true))
	k := checker{c, config.NewChecker()}
	if c.Network.CIDR == "" {
		k.defaultNetwork()
	}
	k.addFilters()
	return k.Problems()
}

func (k *checker) defaultNetwork() {
	k.Network.CIDR = defaultCIDR
	for _, inner := range [][2]string{{"podCIDR", k.Kubernetes.PodCIDR}, {"serviceCIDR", k.Kubernetes.ServiceCIDR}} {
		if prefix, err := netip.ParsePrefix(inner[1]); err == nil && prefix.Overlaps(netip.MustParsePrefix(defaultCIDR)) {
			k.At("kubernetes", inner[0]).Failf("%s overlaps the private network (%s by default): set network.cidr", inner[0], defaultCIDR)
		}
	}
}

type checker struct {
	*config.Cluster
	config.Checker
}

func (k *checker) inProvider(keys ...string) config.Checker {
	return k.At("provider", "upcloud").At(keys...)
}

func check(c *config.Cluster) []config.Problem {
	k := checker{c, config.NewChecker()}
	if c.Provider.UpCloud.Zone == "" {
		k.inProvider("zone").Failf("zone is required, such as fi-hel1")
	}
	k.network()
	k.balancers()
	k.groups()
	checkTags(k.At("defaults", "tags"), c.Defaults.Tags)
	for _, node := range c.Nodes {
		k.machine(node)
		k.disks(node)
		k.replies(node)
		checkTags(k.Node(node.Name).At("tags"), node.Tags)
		if n := len(rulesOf(c, node)); n > mostRules {
			k.Node(node.Name).At("firewall").Failf("access and firewall come to %d rules, and a server takes %d: join sources into ranges", n, mostRules)
		}
		if err := cloudinit.Check(node.UserData, node.SSH.User); err != nil {
			k.Node(node.Name).At("userData").Failf("%v", err)
		}
	}
	return k.Problems()
}

func (k *checker) network() {
	prefix, err := netip.ParsePrefix(k.Network.CIDR)
	if err != nil {
		return
	}
	// The network's own address, its gateway, its broadcast address, and one for a server that replaces another.
	needed := 4 + len(k.Nodes) + balancerAddresses*len(servicesOf(k.Cluster, k.Nodes))
	switch at := k.At("network", "cidr"); {
	case !prefix.Addr().Is4() || prefix.Bits() < 8 || prefix.Bits() > narrowestSubnet:
		at.Failf("a private network on UpCloud is IPv4, from a /8 to a /%d", narrowestSubnet)
	case 1<<(32-prefix.Bits()) < needed:
		at.Failf("the private network %s is too small: its servers and load balancers need %d addresses. Set a wider network.cidr", prefix, needed)
	}
}

func (k *checker) balancers() {
	ports := map[int]string{}
	for _, name := range slices.Sorted(maps.Keys(k.LoadBalancers)) {
		balancer := k.LoadBalancers[name]
		if other, taken := ports[balancer.Port]; taken {
			k.At("loadBalancers", name, "port").Failf("%s has port %d too: on UpCloud they share one address", other, balancer.Port)
		}
		ports[balancer.Port] = name
	}
	for i, name := range k.Provider.UpCloud.ProxyProtocol {
		if _, ok := k.LoadBalancers[name]; !ok {
			k.inProvider("proxyProtocol", strconv.Itoa(i)).Failf("there is no load balancer %q%s", name, nearest(name, slices.Collect(maps.Keys(k.LoadBalancers))))
		}
	}
	services := servicesOf(k.Cluster, k.Nodes)
	tooMany := func(r route) bool { return len(r.sources) > mostMatchers }
	const limit = "more than %d CIDRs, which is all that a load balancer takes: use fewer, wider ones"
	if slices.ContainsFunc(services[apiService], tooMany) {
		k.At("access", "api").Failf("access.api comes to "+limit, mostMatchers)
	}
	for _, r := range only(services[fileService], tooMany) {
		k.At("loadBalancers", r.name).Failf("the sources that its nodes admit at port %d come to "+limit, r.targetPort, mostMatchers)
	}
}

// replies reports ports that a stateless firewall must either leave open, or close and so break outbound connections.
func (k *checker) replies(node config.Node) {
	if !filtersReplies(k.Provider.UpCloud) {
		return
	}
	closed := map[string]int{}
	for _, f := range closedOutgoing(k.Cluster, node) {
		if closed[f.protocol] += f.local.last - f.local.first + 1; closed[f.protocol] <= mostClosedOutgoing {
			continue
		}
		keys := strings.Split(f.comment, ".")
		at, what := k.At(keys...), f.comment
		if f.comment == nodePortsComment {
			at, what = k.At("kubernetes", "kubeadm", "cluster", "apiServer", "extraArgs"), "service-node-port-range"
		} else if keys[0] == "firewall" {
			at = k.Node(node.Name).At(keys...)
		}
		at.Failf("%s takes ports from %d to %d, where replies to outbound calls arrive, and UpCloud's firewall cannot tell the two apart: "+
			"use ports outside that range", what, outgoingPorts.first, outgoingPorts.last)
		break
	}
	const sysctl = "net.ipv4.ip_local_port_range"
	var first int
	if _, err := fmt.Sscan(node.Sysctls[sysctl], &first); err == nil && first < replyPorts.first {
		k.Node(node.Name).At("sysctls", sysctl).Failf("UpCloud's firewall admits replies only to ports from %d up, so calls from lower ones would hang: "+
			"start the range there", replyPorts.first)
	}
}

func (k *checker) groups() {
	groups := k.Provider.UpCloud.ServerGroups
	var nodes []string
	for _, node := range k.Nodes {
		nodes = append(nodes, node.Name)
	}
	first := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		group, at := groups[name], k.inProvider("serverGroups", name)
		if !groupName.MatchString(name) {
			at.Failf("a server group's name has up to 63 lower-case letters, digits and hyphens")
		}
		if len(group.Pools)+len(group.Nodes) == 0 && name != controlPlaneGroup {
			at.Failf("the server group needs pools or nodes")
		}
		checkExist(k.inProvider("serverGroups", name, "pools"), "pool", group.Pools, slices.Collect(maps.Keys(k.Pools)))
		checkExist(k.inProvider("serverGroups", name, "nodes"), "node", group.Nodes, nodes)
		for _, node := range k.Nodes {
			if !selects(group.Pools, group.Nodes, node) {
				continue
			}
			if other, taken := first[node.Name]; taken {
				at.Failf("%s is in the server group %s too, and a server can be in one", node.Name, other)
				break
			}
			first[node.Name] = name
		}
	}
}

func checkExist(at config.Checker, what string, names, known []string) {
	for i, name := range names {
		if !slices.Contains(known, name) {
			at.At(strconv.Itoa(i)).Failf("there is no %s %q%s", what, name, nearest(name, known))
		}
	}
}

func (k *checker) machine(node config.Node) {
	m := node.Machine
	switch {
	case m.Type == "custom":
		k.Node(node.Name).At("machine", "type").Failf("for a custom size, give cpu and memory in place of type")
	case m.CPU != "" && m.Memory == "":
		k.Node(node.Name).At("machine", "cpu").Failf("cpu needs memory beside it; or give a type, such as 2xCPU-4GB")
	case m.CPU == "" && m.Memory != "":
		k.Node(node.Name).At("machine", "memory").Failf("memory needs cpu beside it; or give a type, such as 2xCPU-4GB")
	}
	if size := gibibytes(m.RootDisk); m.RootDisk != "" && (size < smallestRoot || size > largestDisk) {
		k.Node(node.Name).At("machine", "rootDisk").Failf("a root disk on UpCloud has from %dGi to %dGi", smallestRoot, largestDisk)
	}
	if len(node.Image) > longestValue {
		k.Node(node.Name).At("image").Failf("no template has so long a title")
	}
}

func (k *checker) disks(node config.Node) {
	if len(node.Disks) > mostDataDisks {
		k.Node(node.Name).At("disks").Failf("a server on UpCloud takes %d data disks", mostDataDisks)
	}
	for _, name := range slices.Sorted(maps.Keys(node.Disks)) {
		disk := node.Disks[name]
		if !slices.Contains([]string{"", "maxiops", "standard", "hdd"}, disk.Type) {
			k.Node(node.Name).At("disks", name, "type").Failf("%q is not a tier of UpCloud's: use maxiops, standard or hdd", disk.Type)
		}
		if gibibytes(disk.Size) > largestDisk {
			k.Node(node.Name).At("disks", name, "size").Failf("a disk on UpCloud has at most %dGi", largestDisk)
		}
	}
}

func checkTags(at config.Checker, tags map[string]string) {
	seen := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		folded, tag := strings.ToLower(key), at.At(key)
		switch {
		case !labelKey.MatchString(key) || strings.Contains(key, ","):
			tag.Failf("on UpCloud a tag's key has 2 to 32 printable ASCII characters, no comma, and no _ first")
		case strings.HasPrefix(folded, labelPrefix):
			tag.Failf("keys that start with %s are Strake's own: choose another", labelPrefix)
		case seen[folded] != "":
			tag.Failf("UpCloud does not tell %s from %s: keep one", key, seen[folded])
		case len([]rune(tags[key])) > longestValue:
			tag.Failf("on UpCloud a tag's value has at most %d characters", longestValue)
		}
		seen[folded] = key
	}
	if len(joinKeys(tags)) > longestValue {
		at.Failf("the tags' keys have to fit in one label of %d characters, with commas between: use fewer or shorter ones", longestValue)
	}
}

// nearest ends a message about an unknown name.
func nearest(name string, known []string) string {
	near := config.Nearest(name, slices.Sorted(slices.Values(known)), 3)
	if len(near) == 0 {
		return ""
	}
	quoted := make([]string, len(near))
	for i, option := range near {
		quoted[i] = strconv.Quote(option)
	}
	return "; the nearest: " + strings.Join(quoted, ", ")
}

// selects reports whether a node is named, itself or by its pool.
func selects(pools, nodes []string, node config.Node) bool {
	return slices.Contains(pools, node.Pool) || slices.Contains(nodes, node.Name)
}
