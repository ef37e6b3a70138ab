package config

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
)

// MaxNodes is the most nodes that a file may have.
const MaxNodes = 5000

// NodeName returns the name of the nth node, from 1, of a pool that has a count.
func NodeName(cluster, pool string, n int) string {
	return fmt.Sprintf("%s-%s-%d", cluster, pool, n)
}

func count(pool v1.Pool) int {
	if pool.Count == nil {
		return 0
	}
	return max(*pool.Count, 0)
}

// withinNodeLimit needs nothing decoded, so that a file is refused before memory is spent on its nodes.
func (l *loader) withinNodeLimit() bool {
	total := 0
	for _, pool := range l.root.at("pools").each() {
		where := pool.at("count")
		n, _ := wholeNumber(where.text())
		if named := pool.at("nodes"); named.ok() && len(named.value.Entries) > n {
			where, n = named, len(named.value.Entries)
		}
		if total += min(max(n, 0), MaxNodes+1); total > MaxNodes {
			where.fail("with this pool the cluster has more than the limit of 5,000 nodes")
			return false
		}
	}
	return true
}

func (l *loader) pools() {
	all := l.root.at("pools")
	switch {
	case l.Managed:
	case !all.written():
		all.fail("pools is required")
	case len(l.Pools) == 0:
		all.fail("pools needs at least one pool")
	}
	for _, at := range all.each() {
		pool := l.Pools[at.name]
		at.mustKey("the pool name", nameRule)
		switch counted, named := at.at("count"), at.at("nodes"); {
		case counted.ok() && named.ok():
			counted.forbid("a pool has count or nodes, not both")
		case !counted.written() && !named.written() && l.rules != nil && !l.honours(FeatureCount):
			at.failKey("the pool needs nodes")
		case !counted.written() && !named.written() && l.Managed:
			at.failKey("the pool needs a count")
		case !counted.written() && !named.written():
			at.failKey("the pool needs count or nodes")
		case pool.Count != nil && *pool.Count < 0:
			counted.reject("count cannot be negative")
		}
		pool.Role = cmp.Or(pool.Role, v1.RoleWorker)
		if limit := at.at("maxUnavailable"); limit.ok() && pool.MaxUnavailable < 1 {
			limit.fail("maxUnavailable must be at least 1")
		} else if pool.MaxUnavailable > 1 && pool.Role == v1.RoleControlPlane {
			limit.fail("maxUnavailable is for workers: control planes are always disrupted one at a time")
		}
		pool.MaxUnavailable = cmp.Or(pool.MaxUnavailable, 1)
		if pool.Role != v1.RoleControlPlane && !at.at("role").broken {
			at.at("schedulable").forbid("schedulable is for control planes: to keep pods off workers, use taints")
		}
		checkScale(at, pool)
		l.settings(at, &pool.Settings)

		for _, nodeAt := range at.at("nodes").each() {
			node := pool.Nodes[nodeAt.name]
			nodeAt.mustKey("the node name", nodeNameRule)
			nodeAt.at("address").must(hostRule)
			nodeAt.at("privateAddress").must(ipRule)
			nodeAt.at("hostname").must(nodeNameRule)
			nodeAt.at("extraHostnames").mustEach(func(text string) string {
				return cmp.Or(domainRule(text), notLocalhost(text))
			})
			l.settings(nodeAt, &node.Settings)
			pool.Nodes[nodeAt.name] = node
		}
		l.Pools[at.name] = pool
	}
}

func (l *loader) resolveNodes() {
	if l.rules != nil {
		own := l.rules.Defaults
		l.SSH, own.SSH = merge(l.SSH, own.SSH), v1.SSH{}
		l.Defaults = inherit(l.Defaults, own)
	}
	defaults := inherit(l.Defaults, v1.Settings{SSH: l.SSH})
	for _, at := range l.root.at("pools").each() {
		pool := l.Pools[at.name]
		shared := inherit(pool.Settings, defaults)
		add := func(name string, node v1.Node, from origin) {
			if first, taken := l.origins[name]; taken {
				from.locate().failKey("there is already a node %s, from pool %s on %s",
					quoted(name), quoted(first.pool.name), l.report.line(first.node.key))
				return
			}
			node.Settings = inherit(node.Settings, shared)
			l.origins[name] = from
			l.Nodes = append(l.Nodes, l.complete(Node{Node: node, Name: name, Pool: at.name, Role: pool.Role}))
		}
		for _, nodeAt := range at.at("nodes").each() {
			add(nodeAt.name, pool.Nodes[nodeAt.name], origin{node: nodeAt, pool: at, root: l.root, named: true})
		}
		if !at.at("count").ok() {
			continue
		}
		// The names are cut so that a very long one, which is refused anyway, is not copied for each node.
		clusterName, poolName := l.Name[:min(len(l.Name), longestName+1)], at.name[:min(len(at.name), longestName+1)]
		for n := range count(pool) {
			add(NodeName(clusterName, poolName, n+1), v1.Node{}, origin{node: at, pool: at, root: l.root})
		}
		last := NodeName(clusterName, poolName, count(pool))
		if len(last) > longestName && !l.Managed && nameRule(l.Name) == "" && nameRule(at.name) == "" {
			at.failKey("the node name %s would be longer than %d characters: shorten the name of the cluster or of the pool",
				quoted(last), longestName)
		}
	}
	slices.SortFunc(l.Nodes, func(a, b Node) int { return strings.Compare(a.Name, b.Name) })
}

func (l *loader) checkControlPlanes() {
	if l.Managed || !l.InstallsKubernetes() || len(l.Pools) == 0 {
		return
	}
	total, where := 0, l.root.at("pools")
	for _, at := range where.each() {
		pool, counted, named := l.Pools[at.name], at.at("count"), at.at("nodes")
		if at.at("role").broken {
			return
		}
		if pool.Role != v1.RoleControlPlane {
			continue
		}
		switch {
		case counted.broken || named.broken || counted.ok() == named.ok():
			return
		case counted.ok():
			where = counted
		default:
			where = named
		}
		total += count(pool) + len(pool.Nodes)
	}
	if total == 0 {
		where.fail("the cluster has no control plane: it needs a pool with role: control-plane and at least one node")
	} else if total%2 == 0 {
		where.fail("%d control planes is an even number, with which etcd survives no more failures than with %d: use %d or %d",
			total, total-1, total-1, total+1)
	}
}

// claim is a node's use of something that only one may have.
type claim struct {
	node string
	at   location
}

type claims map[string]claim

// take reports a value that is already taken, at the later of the two places.
func (c claims) take(what, value, node string, at location) {
	first, taken := c[value]
	if !taken {
		c[value] = claim{node, at}
		return
	}
	if first.at.follows(at) {
		first, at = claim{node, at}, first.at
	}
	at.fail("%s %s is already used by node %s on %s", what, quoted(value), quoted(first.node), first.at.line())
}

// checkNodes checks what shows only once the nodes have their settings.
func (l *loader) checkNodes() {
	names, private := claims{}, claims{}
	checked := map[string]bool{}
	for _, n := range l.Nodes {
		from := l.origins[n.Name]
		if from.node.at("hostname").ok() {
			names.take("the host name", n.Hostname, n.Name, from.node.at("hostname"))
		} else {
			names.take("the host name", n.Name, n.Name, from.locate())
		}
		if from.named {
			for _, at := range from.node.at("extraHostnames").each() {
				if at.ok() && at.text() != n.Hostname {
					names.take("the host name", strings.ToLower(at.text()), n.Name, at)
				}
			}
			if ip, err := netip.ParseAddr(n.PrivateAddress); err == nil {
				private.take("privateAddress", ip.String(), n.Name, from.node.at("privateAddress"))
			}
		}

		own := from.named && (from.node.at("disks").written() || from.node.at("services").written())
		if own || !checked[n.Pool] {
			checkDisksTogether(n, from)
			checkServicesTogether(n, from)
			checked[n.Pool] = checked[n.Pool] || !own
		}
	}
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
