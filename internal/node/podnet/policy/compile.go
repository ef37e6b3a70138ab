package policy

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"go4.org/netipx"
)

// Cluster is what a node's rules are made from. The maps are by the objects' keys.
type Cluster struct {
	Policies   map[string]Policy
	Namespaces map[string]Labels
	Pods       map[string]*Pod
	// Starting has the UIDs of the node's newest pods by their addresses, which the API shows only once they run.
	Starting map[netip.Addr]string
}

// Rules say which new connections a node's pods may make and take. All others are dropped, and so are those of an
// address that belongs to no known pod.
type Rules struct {
	// Own is the node's pod CIDR, and Hosts are the node's own addresses, from which everything is allowed.
	Own   netip.Prefix
	Hosts [3]netip.Addr
	// Sets have sorted addresses. A set keeps its name while its pods come and go, so that mostly only its members change.
	Sets            map[string][]netip.Addr
	Egress, Ingress []Rule
}

// Rule allows the connections that match all of its fields. A zero field matches everything.
type Rule struct {
	From, To Addresses
	Protocol string
	// First and Last are destination ports.
	First, Last uint16
}

// Addresses are those of a set, or else of a range.
type Addresses struct {
	Set   string
	Range netipx.IPRange
}

// group is some pods, and the name of their set.
type group struct {
	name string
	pods []*Pod
}

type compiler struct {
	Cluster
	sets map[string][]netip.Addr
	// all and local have the pods with an address, by namespace.
	all, local map[string][]*Pod
	// groups saves selecting again what several policies select.
	groups map[string]group
}

// Compile returns the rules for the node with that name, address and pod CIDR.
func Compile(cluster Cluster, node string, address netip.Addr, own netip.Prefix) Rules {
	c := compiler{Cluster: cluster, sets: map[string][]netip.Addr{}, all: map[string][]*Pod{}, local: map[string][]*Pod{}, groups: map[string]group{}}
	for _, pod := range cluster.byAddress() {
		c.all[pod.Namespace] = append(c.all[pod.Namespace], pod)
		if pod.Node == node {
			c.local[pod.Namespace] = append(c.local[pod.Namespace], pod)
		}
	}
	// The tunnel has the CIDR's first address, and the bridge its second.
	return Rules{
		Own: own, Hosts: [3]netip.Addr{address, own.Addr(), own.Addr().Next()},
		Egress: c.direction(false), Ingress: c.direction(true), Sets: c.sets,
	}
}

// byAddress gives an address that two pods show to the one that got it last. The other is about to be deleted.
func (c Cluster) byAddress() map[netip.Addr]*Pod {
	starting := map[string]netip.Addr{}
	for address, uid := range c.Starting {
		starting[uid] = address
	}
	pods := make(map[netip.Addr]*Pod, len(c.Pods))
	for _, pod := range c.Pods {
		if address, ok := starting[pod.UID]; ok {
			pod = new(*pod)
			pod.Address = address
		} else if _, taken := c.Starting[pod.Address]; taken || !pod.Address.IsValid() {
			continue
		}
		if other := pods[pod.Address]; other == nil || other.Created.Before(pod.Created) {
			pods[pod.Address] = pod
		}
	}
	return pods
}

func (c *compiler) direction(ingress bool) []Rule {
	kind := map[bool]string{true: "Ingress", false: "Egress"}[ingress]
	var rules []Rule
	isolated := map[*Pod]bool{}
	for _, key := range slices.Sorted(maps.Keys(c.Policies)) {
		p := c.Policies[key]
		if len(c.local[p.Namespace]) == 0 || !slices.Contains(p.PolicyTypes, kind) {
			continue
		}
		selected := c.group(fmt.Sprintf("selected %q %q", p.Namespace, p.PodSelector), func() []*Pod { return matching(c.local[p.Namespace], p.PodSelector) })
		if len(selected.pods) == 0 {
			continue
		}
		for _, pod := range selected.pods {
			isolated[pod] = true
		}
		if ingress {
			rules = append(rules, c.ingress(p, selected)...)
		} else {
			rules = append(rules, c.egress(p, selected)...)
		}
	}
	open := c.set(c.group("open "+kind, func() []*Pod {
		return slices.DeleteFunc(everyPod(c.local), func(pod *Pod) bool { return isolated[pod] })
	}))
	if ingress {
		return append([]Rule{{To: open}}, rules...)
	}
	return append([]Rule{{From: open}}, rules...)
}

func (c *compiler) ingress(p Policy, selected group) (rules []Rule) {
	for _, allowance := range p.Ingress {
		for _, rule := range c.destinations(c.set(selected), func() group { return selected }, allowance.Ports) {
			for _, peer := range c.peers(p.Namespace, allowance.From) {
				rule.From = peer.Addresses
				rules = append(rules, rule)
			}
		}
	}
	return rules
}

func (c *compiler) egress(p Policy, selected group) (rules []Rule) {
	for _, allowance := range p.Egress {
		for _, peer := range c.peers(p.Namespace, allowance.To) {
			for _, rule := range c.destinations(peer.Addresses, peer.pods, allowance.Ports) {
				rule.From = c.set(selected)
				rules = append(rules, rule)
			}
		}
	}
	return rules
}

// destinations returns a rule for each port. A named one may have another number in each of the pods.
func (c *compiler) destinations(to Addresses, pods func() group, ports []Port) (rules []Rule) {
	if len(ports) == 0 {
		return []Rule{{To: to}}
	}
	for _, port := range ports {
		if port.Port.Name == "" {
			rules = append(rules, Rule{To: to, Protocol: port.Protocol, First: port.Port.Number, Last: max(port.Port.Number, port.EndPort)})
			continue
		}
		among, byNumber := pods(), map[uint16][]*Pod{}
		for _, pod := range among.pods {
			for _, named := range pod.Ports {
				if named.Name == port.Port.Name && named.Protocol == port.Protocol {
					byNumber[named.ContainerPort] = append(byNumber[named.ContainerPort], pod)
				}
			}
		}
		for _, number := range slices.Sorted(maps.Keys(byNumber)) {
			serving := c.group(fmt.Sprint(among.name, port, number), func() []*Pod { return byNumber[number] })
			rules = append(rules, Rule{To: c.set(serving), Protocol: port.Protocol, First: number, Last: number})
		}
	}
	return rules
}

// peer is some addresses, with a way to find the pods among them.
type peer struct {
	Addresses
	pods func() group
}

func (c *compiler) peers(namespace string, listed []Peer) (peers []peer) {
	if len(listed) == 0 {
		return []peer{{pods: func() group { return c.group("all", func() []*Pod { return everyPod(c.all) }) }}}
	}
	for _, p := range listed {
		if p.IPBlock == nil {
			selected := c.selected(namespace, p)
			peers = append(peers, peer{c.set(selected), func() group { return selected }})
			continue
		}
		for _, r := range p.IPBlock.ranges() {
			peers = append(peers, peer{Addresses{Range: r}, func() group {
				return c.group(r.String(), func() []*Pod {
					return slices.DeleteFunc(everyPod(c.all), func(pod *Pod) bool { return !r.Contains(pod.Address) })
				})
			}})
		}
	}
	return peers
}

func (c *compiler) selected(namespace string, p Peer) group {
	var pods Selector
	if p.PodSelector != nil {
		pods = *p.PodSelector
	}
	if p.NamespaceSelector == nil {
		return c.group(fmt.Sprintf("peers in %q %q", namespace, pods), func() []*Pod { return matching(c.all[namespace], pods) })
	}
	return c.group(fmt.Sprintf("peers %q %q", *p.NamespaceSelector, pods), func() (found []*Pod) {
		for name, labels := range c.Namespaces {
			if p.NamespaceSelector.matches(labels) {
				found = append(found, matching(c.all[name], pods)...)
			}
		}
		return found
	})
}

// ranges returns the block's IPv4 addresses. A block that cannot be read has none, so it allows nothing.
func (b Block) ranges() []netipx.IPRange {
	var builder netipx.IPSetBuilder
	whole, _ := netip.ParsePrefix(b.CIDR)
	builder.AddPrefix(whole)
	for _, text := range b.Except {
		part, _ := netip.ParsePrefix(text)
		builder.RemovePrefix(part)
	}
	set, err := builder.IPSet()
	if err != nil || !whole.Addr().Is4() {
		return nil
	}
	return set.Ranges()
}

// group returns the pods that find returns. key has to say all that the choice depends on.
func (c *compiler) group(key string, find func() []*Pod) group {
	g, known := c.groups[key]
	if !known {
		g = group{name: fmt.Sprintf("pods-%.12x", sha256.Sum256([]byte(key))), pods: find()}
		c.groups[key] = g
	}
	return g
}

// set returns the addresses of a group, and has the rules hold its set.
func (c *compiler) set(g group) Addresses {
	if _, held := c.sets[g.name]; !held {
		addresses := make([]netip.Addr, len(g.pods))
		for i, pod := range g.pods {
			addresses[i] = pod.Address
		}
		slices.SortFunc(addresses, netip.Addr.Compare)
		c.sets[g.name] = slices.Compact(addresses)
	}
	return Addresses{Set: g.name}
}

func matching(pods []*Pod, selector Selector) (found []*Pod) {
	for _, pod := range pods {
		if selector.matches(pod.Labels) {
			found = append(found, pod)
		}
	}
	return found
}

func everyPod(byNamespace map[string][]*Pod) []*Pod {
	return slices.Concat(slices.Collect(maps.Values(byNamespace))...)
}
