package ec2

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/provider/aws/vpc"
)

// The security groups that a cluster has one of. The others are those of pools, nodes and load balancers.
const (
	nodesGroup   = "nodes"
	controlGroup = "control-plane"
	secondGroup  = "private-network"
)

func balancerGroup(name string) string { return "load-balancer/" + name }

// memberships gives a node its groups, role and load balancers. It shares its pool's unless its own settings differ.
func (k *chooser) memberships(w *want) {
	pool := k.pools[w.Pool]
	scope := func(asPool bool) string {
		if asPool {
			return "pool/" + w.Pool
		}
		return "node/" + w.Name
	}
	w.groups = []string{cmp.Or(k.settings.SecurityGroup, nodesGroup)}
	if k.settings.SecurityGroup == "" && w.ControlPlane() && len(k.file.Access.API) > 0 {
		w.groups = append(w.groups, controlGroup)
	}
	if k.settings.SecurityGroup == "" && len(w.Firewall) > 0 {
		w.groups = append(w.groups, scope(maps.EqualFunc(w.Firewall, pool.Firewall, func(a, b v1.Rule) bool {
			return a.Protocol == b.Protocol && a.Ports == b.Ports && slices.Equal(a.From, b.From)
		})))
	}
	for _, id := range w.EC2.SecurityGroups {
		if !slices.Contains(w.groups, id) {
			w.groups = append(w.groups, id)
		}
	}
	if len(w.EC2.Policies) > 0 {
		w.role = scope(slices.Equal(w.EC2.Policies, pool.EC2.Policies))
	} else if k.hasRole(w.Node) {
		w.role = string(w.Role)
	}
	if w.ControlPlane() {
		w.balancers = append(w.balancers, apiBalancer)
	}
	for _, name := range sorted(k.file.LoadBalancers) {
		if b := k.file.LoadBalancers[name]; slices.Contains(b.Pools, w.Pool) || slices.Contains(b.Nodes, w.Name) {
			w.balancers = append(w.balancers, name)
		}
	}
}

// groups returns the security groups that the nodes and the load balancers need.
func (c *cloud) groups(wants []*want, balancers []forward) []vpc.Group {
	var groups []vpc.Group
	rules := map[string][]vpc.Rule{nodesGroup: {{Protocol: v1.AnyProtocol, From: nodesGroup}}}
	for _, b := range balancers {
		groups = append(groups, vpc.Group{Name: balancerGroup(b.name), Rules: b.admits})
		holder := nodesGroup
		if b.name == apiBalancer {
			holder = controlGroup
		}
		rules[holder] = append(rules[holder], vpc.Rule{Protocol: v1.TCP, First: b.targetPort, Last: b.targetPort, From: balancerGroup(b.name)})
	}
	if second := c.settings.PrivateNetwork; second != nil && second.SecurityGroup == "" {
		groups = append(groups, vpc.Group{Name: secondGroup, Rules: append(vpc.Rules(second.Firewall), vpc.Rule{Protocol: v1.AnyProtocol, From: secondGroup})})
	}
	if c.settings.SecurityGroup != "" {
		return groups
	}
	ports := map[int]bool{}
	for _, w := range wants {
		if !ports[w.SSH.Port] {
			ports[w.SSH.Port], rules[nodesGroup] = true, append(rules[nodesGroup], vpc.Port(w.SSH.Port, c.file.Access.SSH)...)
		}
		if w.Liveness.Address == "" && !ports[w.Liveness.Port] && w.Liveness.Port != w.SSH.Port {
			ports[w.Liveness.Port], rules[nodesGroup] = true, append(rules[nodesGroup], vpc.Port(w.Liveness.Port, c.file.Access.SSH)...)
		}
	}
	rules[controlGroup] = append(rules[controlGroup], vpc.Port(config.APIPort, c.file.Access.API)...)
	listed := map[string]bool{}
	for _, w := range wants {
		for _, name := range w.groups {
			if listed[name] || slices.Contains(w.EC2.SecurityGroups, name) {
				continue
			}
			if listed[name] = true; rules[name] == nil {
				rules[name] = vpc.Rules(w.Firewall)
			}
			groups = append(groups, vpc.Group{Name: name, Rules: rules[name], Tags: c.groupTags(name)})
		}
	}
	return groups
}

// checkGivenGroups refuses a group that does not exist, and warns of what the one in place of Strake's own lacks.
func (p *planner) checkGivenGroups(wants []*want, balancers []forward) error {
	ids := map[string]bool{p.settings.SecurityGroup: true}
	if second := p.settings.PrivateNetwork; second != nil {
		ids[second.SecurityGroup] = true
	}
	needed := map[vpc.Rule]bool{{Protocol: v1.AnyProtocol, From: p.settings.SecurityGroup}: true}
	for _, w := range wants {
		rules := append(vpc.Port(w.SSH.Port, p.file.Access.SSH), vpc.Rules(w.Firewall)...)
		if w.ControlPlane() {
			rules = append(rules, vpc.Port(config.APIPort, p.file.Access.API)...)
		}
		for _, rule := range rules {
			needed[rule] = true
		}
		for _, id := range w.EC2.SecurityGroups {
			ids[id] = true
		}
	}
	for _, b := range balancers {
		for _, subnet := range b.subnets {
			needed[vpc.Rule{Protocol: v1.TCP, First: b.targetPort, Last: b.targetPort, From: subnet.CIDR.String()}] = true
		}
	}
	delete(ids, "")
	for _, id := range sorted(ids) {
		granted, err := p.network.Granted(id)
		if err != nil {
			return err
		}
		if id == p.settings.SecurityGroup {
			p.warnOfMissing(id, granted, needed)
		}
	}
	return nil
}

func (p *planner) warnOfMissing(id string, granted []vpc.Rule, needed map[vpc.Rule]bool) {
	var missing []string
	for rule := range needed {
		if !slices.ContainsFunc(granted, func(g vpc.Rule) bool { return g.Covers(rule) }) {
			missing = append(missing, fmt.Sprintf("%s does not admit %s, and Strake never changes it", id, rule))
		}
	}
	slices.Sort(missing)
	p.Warnings = append(p.Warnings, missing...)
}
