package upcloud

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/upcloud/client"
)

const (
	in, out      = "in", "out"
	accept, drop = "accept", "drop"
	tcp, udp     = "tcp", "udp"
	icmp         = "icmp"

	sshComment       = "access.ssh"
	downloadsComment = "downloads"
	sshPort          = 22
)

// ports is a range. The zero value is any port.
type ports struct{ first, last int }

func port(n int) ports { return ports{n, n} }

func (p ports) covers(other ports) bool {
	return p == ports{} || p.first <= other.first && other.last <= p.last
}

// within returns the part of a range that lies in another.
func (p ports) within(other ports) (ports, bool) {
	part := ports{max(p.first, other.first), min(p.last, other.last)}
	return part, part.first <= part.last
}

// flow is traffic between a server and others, in both directions.
type flow struct {
	comment, protocol, icmpType string
	local, remote               ports
	// peers are written as under access. With none, it is everyone in family, or in both families.
	peers  []string
	family string
}

// reaches reports whether the flow includes all of some local ports.
func (f flow) reaches(protocol string, local ports) bool {
	return (f.protocol == "" || f.protocol == protocol) && f.local.covers(local)
}

// rules returns those that match one direction of the flow.
func (f flow) rules(direction, action string) []client.Rule {
	rule := func(family, first, last string) client.Rule {
		r := client.Rule{Direction: direction, Action: action, Family: family, Protocol: f.protocol, ICMPType: f.icmpType, Comment: f.comment}
		from, to := f.remote, f.local
		if direction == in {
			r.SourceFirst, r.SourceLast = first, last
		} else {
			r.DestinationFirst, r.DestinationLast, from, to = first, last, to, from
		}
		r.SourcePortFirst, r.SourcePortLast = client.Number(from.first), client.Number(from.last)
		r.DestinationPortFirst, r.DestinationPortLast = client.Number(to.first), client.Number(to.last)
		return r
	}
	switch {
	case f.family != "":
		return []client.Rule{rule(f.family, "", "")}
	case len(f.peers) == 0:
		return []client.Rule{rule(client.IPv4, "", ""), rule(client.IPv6, "", "")}
	}
	var rules []client.Rule
	for _, peer := range f.peers {
		if first, last, err := v1.ParseSource(peer); err == nil {
			family := client.IPv4
			if first.Is6() {
				family = client.IPv6
			}
			rules = append(rules, rule(family, first.String(), last.String()))
		}
	}
	return rules
}

// rulesOf returns a server's firewall. UpCloud's keeps no state, so a default that drops needs a rule for each reply.
// Such a rule admits whoever picks its source port, and so the drops for what listens come before it.
func rulesOf(c *config.Cluster, node config.Node) []client.Rule {
	settings := c.Provider.UpCloud.Firewall
	var rules []client.Rule
	add := func(flows []flow, direction, action string) {
		for _, f := range flows {
			rules = append(rules, f.rules(direction, action)...)
		}
	}
	defaults := []client.Rule{{Direction: in, Action: accept}, {Direction: out, Action: accept}}
	add(served(c, node), in, accept)
	add(guarded(c), in, drop)
	if *settings.DenyInbound {
		add(listening(c, node), in, drop)
		add(replies(c, node), in, accept)
		defaults[0].Action = drop
	}
	if settings.DenyOutbound {
		add(append(served(c, node), replies(c, node)...), out, accept)
		defaults[1].Action = drop
	}
	// The API may refuse a rule that it has already, as when a source is listed twice.
	seen := map[client.Rule]bool{}
	return append(slices.DeleteFunc(rules, func(r client.Rule) bool {
		r.Comment = ""
		twice := seen[r]
		seen[r] = true
		return twice
	}), defaults...)
}

// served is what the file lets in.
func served(c *config.Cluster, node config.Node) []flow {
	flows := []flow{{comment: sshComment, protocol: tcp, local: port(sshPort), peers: c.Access.SSH}}
	if node.ControlPlane() {
		flows = append(flows, flow{comment: "access.api", protocol: tcp, local: port(config.APIPort), peers: c.Access.API})
	}
	return slices.DeleteFunc(append(flows, opened(node)...), func(f flow) bool { return len(f.peers) == 0 })
}

// opened is what a node's own firewall lets in.
func opened(node config.Node) (flows []flow) {
	for _, name := range slices.Sorted(maps.Keys(node.Firewall)) {
		rule := node.Firewall[name]
		f := flow{comment: "firewall." + name, peers: rule.From}
		if rule.Protocol != v1.AnyProtocol {
			f.protocol = string(rule.Protocol)
		}
		f.local.first, f.local.last, _ = rule.Ports.Range()
		// UpCloud's ports start at 1.
		if f.local.last > 0 {
			f.local.first = max(f.local.first, 1)
		}
		flows = append(flows, f)
	}
	return flows
}

// guarded is what stays closed to all others.
func guarded(c *config.Cluster) []flow {
	usualVXLAN := v1.VXLAN{}.UDPPort()
	flows := []flow{
		{comment: "SSH", protocol: tcp, local: port(sshPort)},
		{comment: "etcd", protocol: tcp, local: ports{config.EtcdClientPort, config.EtcdMetricsPort}},
		{comment: "the API", protocol: tcp, local: port(config.APIPort)},
		{comment: "Kubernetes", protocol: tcp, local: ports{config.KubeletHealthPort, config.SchedulerPort}},
		{comment: "VXLAN", protocol: udp, local: port(config.CalicoVXLANPort)},
		{comment: "VXLAN", protocol: udp, local: port(usualVXLAN)},
	}
	// The usual ports stay closed too, since nodes listen there until the change of port has reached them.
	if own := c.Kubernetes.VXLAN.UDPPort(); own != config.CalicoVXLANPort && own != usualVXLAN {
		flows = append(flows, flow{comment: "VXLAN", protocol: udp, local: port(own)})
	}
	return flows
}

func span(first, last string) string {
	if first == last {
		return first
	}
	return first + "-" + last
}

// describe puts a rule on one line, with its addresses in one spelling.
func describe(r client.Rule) string {
	address := func(text string) string {
		if parsed, err := netip.ParseAddr(text); err == nil {
			return parsed.String()
		}
		return text
	}
	end := func(word, first, last string, low, high client.Number) string {
		text := span(address(first), address(last))
		if high != 0 {
			text += " port " + span(fmt.Sprint(int(low)), fmt.Sprint(int(high)))
		}
		if text == "" {
			return ""
		}
		return word + " " + text
	}
	return strings.Join(strings.Fields(strings.Join([]string{
		r.Action, r.Direction, r.Family, cmp.Or(r.Protocol, "all"), r.ICMPType,
		end("from", r.SourceFirst, r.SourceLast, r.SourcePortFirst, r.SourcePortLast),
		end("to", r.DestinationFirst, r.DestinationLast, r.DestinationPortFirst, r.DestinationPortLast),
	}, " ")), " ")
}

// ruleFields compares two firewalls by what they do.
func ruleFields(have, want []client.Rule) []engine.Field {
	lines := func(rules []client.Rule) (all []string) {
		for _, rule := range rules {
			all = append(all, describe(rule))
		}
		return all
	}
	from, to := lines(have), lines(want)
	var fields []engine.Field
	for _, line := range from {
		if !slices.Contains(to, line) {
			fields = append(fields, engine.Field{Path: "firewall", From: line})
		}
	}
	for _, line := range to {
		if !slices.Contains(from, line) {
			fields = append(fields, engine.Field{Path: "firewall", To: line})
		}
	}
	if len(fields) == 0 && !slices.Equal(from, to) {
		fields = append(fields, engine.Field{Path: "firewall", From: "another order", To: "the file's order"})
	}
	return fields
}

func firewallSwitch(settings *v1.UpCloud) string {
	if *settings.Firewall.Enabled {
		return client.On
	}
	return client.Off
}
