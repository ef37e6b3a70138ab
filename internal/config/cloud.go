package config

import (
	"cmp"
	"net/netip"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
)

func sourceRule(text string) string {
	if _, _, err := v1.ParseSource(text); err != nil {
		return "is not an address, a CIDR or a range such as 192.0.2.1-192.0.2.20"
	}
	// A prefix with host bits set, such as 192.0.2.7/24, admits far more than it seems to.
	if _, err := netip.ParsePrefix(text); err == nil {
		return cidrRule(text)
	}
	return ""
}

func portsRule(text string) string {
	_, last, err := v1.Ports(text).Range()
	return unless(err == nil && last > 0, "is not a port or a range such as 443 or 30000-32767")
}

func (l *loader) access() {
	at := l.root.at("access")
	at.at("api").mustEach(sourceRule)
	at.at("ssh").mustEach(sourceRule)
	// Strake itself connects over SSH.
	feature, what := FeatureAccessSSH, "sshd"
	if l.Managed {
		feature, what = FeatureAccessAPI, "the API"
	}
	if list := l.root.at(strings.Split(string(feature), ".")...); l.honours(feature) && !list.written() {
		list.fail("%s is required on a cloud: list the addresses that may reach %s, this computer's among them", feature, what)
	}
}

// machine checks one level's machine, and gives its architecture one spelling.
func machine(at location, m *v1.Machine) {
	at.at("cpu").must(cpuRule)
	at.at("memory").must(sizeRule)
	at.at("rootDisk").must(sizeRule)
	if at.at("cpu").ok() || at.at("memory").ok() {
		at.at("type").forbid("a machine has a type, or cpu and memory, not both")
	}
	m.Arch = m.Arch.Canonical()
}

func checkTags(all location) {
	for _, tag := range all.each() {
		tag.mustKey("the tag", func(key string) string {
			return unless(key != "" && !hasControl(key), "must be one line of text")
		})
	}
}

func firewall(all location, rules map[string]v1.Rule) {
	for _, at := range all.each() {
		rule := rules[at.name]
		at.mustKey("the rule name", nameRule)
		rule.Protocol = cmp.Or(rule.Protocol, v1.TCP)
		switch ports := at.at("ports"); {
		case rule.Protocol == v1.ICMP || rule.Protocol == v1.AnyProtocol:
			ports.forbid("ports are for tcp and udp, not for %s", rule.Protocol)
		case ports.written():
			ports.must(portsRule)
		case !at.at("protocol").broken:
			at.failKey("the rule needs ports, such as 443 or 30000-32767")
		}
		from := at.at("from")
		if from.ok() && len(rule.From) == 0 {
			from.fail("from needs at least one source; 0.0.0.0/0 is everyone")
		}
		from.mustEach(sourceRule)
		rules[at.name] = rule
	}
}

func checkScale(at location, pool v1.Pool) {
	least, most := at.at("scale", "min"), at.at("scale", "max")
	if !least.ok() || !most.ok() {
		return
	}
	switch scale, counted := pool.Scale, at.at("count"); {
	case scale.Min < 0:
		least.fail("min cannot be negative")
	case scale.Max < max(scale.Min, 1):
		most.fail("max must be at least %d", max(scale.Min, 1))
	case scale.Max > MaxNodes:
		most.fail("max is more than the limit of 5,000 nodes")
	case counted.ok() && (count(pool) < scale.Min || count(pool) > scale.Max):
		counted.fail("count must be within scale, from %d to %d", scale.Min, scale.Max)
	}
}

func (l *loader) loadBalancers() {
	all := l.root.at("loadBalancers").each()
	if len(all) == 0 {
		return
	}
	pools, nodes := sortedKeys(l.Pools), sortedKeys(l.origins)
	for _, at := range all {
		balancer := l.LoadBalancers[at.name]
		at.mustKey("the load balancer name", nameRule)
		at.at("port").must(portRule)
		at.at("targetPort").must(portRule)
		balancer.TargetPort = cmp.Or(balancer.TargetPort, balancer.Port)
		if len(balancer.Pools)+len(balancer.Nodes) == 0 && !at.at("pools").broken && !at.at("nodes").broken {
			at.failKey("the load balancer needs pools or nodes to forward to")
		}
		for _, pool := range at.at("pools").each() {
			if _, ok := l.Pools[pool.text()]; !ok && pool.ok() {
				pool.fail("there is no pool %s%s", quoted(pool.text()), didYouMean{pool.text(), pools})
			}
		}
		for _, node := range at.at("nodes").each() {
			if _, ok := l.origins[node.text()]; !ok && node.ok() {
				node.fail("there is no node %s%s", quoted(node.text()), didYouMean{node.text(), nodes})
			}
		}
		l.LoadBalancers[at.name] = balancer
	}
}
