package kubespray

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/importer"
)

const (
	sshPort, apiPort = 22, 6443
	everyone         = "0.0.0.0/0"
)

func (m *module) firewall() {
	root, access, switches := m.root, &m.Cluster.Access, &m.own.Firewall
	enabled, denyIn := root.Get("firewall_enabled").Bool(), root.Get("firewall_default_deny_in").Bool()
	if switches.DenyOutbound = root.Get("firewall_default_deny_out").Bool(); switches.DenyOutbound {
		root.Get("firewall_default_deny_out").Note(importer.At{"provider", "upcloud", "firewall", "denyOutbound"},
			"replies, DNS, NTP, HTTP and HTTPS may still go out, since no node can be set up without them")
	}
	if m.private {
		root.Get("use_public_ips").Skip("every server gets a public address, so the firewall closes it")
		for _, key := range []string{"master_allowed_remote_ips", "k8s_allowed_remote_ips", "master_allowed_ports", "worker_allowed_ports"} {
			root.Get(key).SkipRest("it would open servers that had no public address")
		}
		m.closeSSH()
		return
	}
	if !enabled {
		switches.Enabled = new(false)
		m.Comment(importer.At{"provider", "upcloud", "firewall"}, "As in the input, the firewall is off and every port is open. Remove this to turn it on.")
	}
	access.API, access.SSH = sources(root.Get("master_allowed_remote_ips")), sources(root.Get("k8s_allowed_remote_ips"))

	// The module drops all other sources to these ports before it looks at the allowed ones. Strake drops them after.
	var guarded []int
	if access.SSH != nil {
		guarded = append(guarded, sshPort)
	}
	if _, exists := m.Cluster.Pools[workers]; !exists {
		root.Get("worker_allowed_ports").SkipRest("no machine is a worker")
	}
	m.ports(workers, root.Get("worker_allowed_ports"), guarded)
	if access.API != nil {
		guarded = append(guarded, apiPort)
	}
	m.ports(control, root.Get("master_allowed_ports"), guarded)
	m.ports(spare, root.Get("master_allowed_ports"), guarded)

	if !denyIn {
		switches.DenyInbound = new(false)
	} else if enabled {
		root.Get("firewall_default_deny_in").Note(importer.At{"provider", "upcloud"},
			"the firewall keeps no state, so it also lets in replies, to ports from 32768 up, without which no node can be set up")
	}
	if !enabled || !denyIn {
		m.Comment(importer.At{"provider", "upcloud", "firewall"}, "What is open is open over IPv6 too, since each server gets such an address.")
	}
	for key, list := range map[string]*[]string{"api": &access.API, "ssh": &access.SSH} {
		if *list == nil && (!denyIn || !enabled) {
			*list = []string{everyone}
			m.Comment(importer.At{"access", key}, "The input lets everyone in. Narrow this to your own addresses.")
		}
	}
	if access.SSH == nil {
		m.closeSSH()
	}
}

func (m *module) closeSSH() {
	m.Cluster.Access.SSH = []string{cmp.Or(m.Cluster.Network.CIDR, defaultCIDR)}
	m.Comment(importer.At{"access", "ssh"}, "The input lists nobody outside, so this is the private network. Add the address that Strake runs from.")
}

func sources(list *importer.Field) []string {
	var all []string
	for _, f := range list.Items() {
		if f.Get("start_address").Text() == "" {
			f.Reject("needs a start_address")
		}
		all = append(all, source(f))
	}
	return all
}

// source returns a range in its shortest form.
func source(f *importer.Field) string {
	start, end := f.Get("start_address").Text(), f.Get("end_address").Text()
	if start == "" && end == "" {
		return everyone
	}
	text := start + "-" + cmp.Or(end, start)
	switch prefixes := v1.SourcePrefixes(text); {
	case len(prefixes) == 0:
		f.Reject("must go from one IP address up to another")
	case len(prefixes) > 1:
	case prefixes[0].IsSingleIP():
		return start
	default:
		return prefixes[0].String()
	}
	return text
}

func (m *module) ports(name string, list *importer.Field, guarded []int) {
	pool, exists := m.Cluster.Pools[name]
	if !exists {
		return
	}
	for _, f := range list.Items() {
		// A null means any, so a misspelt key must not pass for one.
		for _, key := range []string{"protocol", "port_range_min", "port_range_max", "start_address", "end_address"} {
			if f.Lookup(key) == nil {
				f.Reject("needs %s, as in the module", key)
			}
		}
		from, protocol := source(f), v1.Protocol(strings.ToLower(f.Get("protocol").Text()))
		first, last := f.Get("port_range_min").Int(), f.Get("port_range_max").Int()
		if f.Get("port_range_max").Text() == "" {
			last = cmp.Or(first, 65535)
		}
		switch first = max(first, 1); protocol {
		case v1.ICMP:
			allow(&pool, v1.ICMP, "", from)
		case v1.TCP, v1.UDP, "":
			if protocol != v1.TCP {
				allow(&pool, v1.UDP, portRanges(first, last, nil)[0], from)
			}
			if protocol == v1.UDP {
				break
			}
			ranges := portRanges(first, last, guarded)
			if len(ranges) == 0 && protocol == v1.TCP {
				f.Skip("it never acts: the list of remote addresses decides who reaches this port")
			}
			for _, ports := range ranges {
				allow(&pool, v1.TCP, ports, from)
			}
		default:
			f.Get("protocol").Reject("must be tcp, udp or icmp")
		}
	}
	m.Cluster.Pools[name] = pool
}

// portRanges returns a range without some ports, which are in order. A reversed one is left for validation.
func portRanges(first, last int, without []int) []v1.Ports {
	if first > last {
		return []v1.Ports{v1.Ports(fmt.Sprint(first, "-", last))}
	}
	var ranges []v1.Ports
	for _, gap := range append(slices.Clip(without), last+1) {
		if end := min(gap-1, last); end == first {
			ranges = append(ranges, v1.Ports(fmt.Sprint(first)))
		} else if end > first {
			ranges = append(ranges, v1.Ports(fmt.Sprint(first, "-", end)))
		}
		first = max(first, gap+1)
	}
	return ranges
}

func allow(pool *v1.Pool, protocol v1.Protocol, ports v1.Ports, from string) {
	name := importer.Name(string(protocol) + "-" + string(ports))
	importer.Set(&pool.Firewall, name, v1.Rule{Protocol: protocol, Ports: ports, From: append(pool.Firewall[name].From, from)})
}
