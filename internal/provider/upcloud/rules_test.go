package upcloud

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/upcloud/client"
	"github.com/strake-k8s/strake/internal/testenv"
)

func parse(t *testing.T, edits ...string) (*config.Cluster, error) {
	t.Helper()
	return config.Parse("cluster.yaml", []byte(replaced(t, base, edits...)), []config.Rules{Definition().Rules})
}

func load(t *testing.T, edits ...string) *config.Cluster {
	t.Helper()
	c, err := parse(t, edits...)
	testenv.Must(t, err)
	return c
}

// exchange is a connection between a server and a peer, whoever begins it.
type exchange struct {
	protocol, peer string
	local, remote  client.Number
}

// passes plays one direction of an exchange through rules, as UpCloud describes its firewall.
func (e exchange) passes(rules []client.Rule, direction string) bool {
	peer, family := netip.MustParseAddr(e.peer), client.IPv4
	if peer.Is6() {
		family = client.IPv6
	}
	for _, r := range rules {
		first, last, from, to := r.SourceFirst, r.SourceLast, e.remote, e.local
		if direction == out {
			first, last, from, to = r.DestinationFirst, r.DestinationLast, to, from
		}
		if r.Direction == direction && (r.Family == "" || r.Family == family) && (r.Protocol == "" || r.Protocol == e.protocol) &&
			(first == "" || !peer.Less(netip.MustParseAddr(first)) && !netip.MustParseAddr(last).Less(peer)) &&
			(r.SourcePortLast == 0 || r.SourcePortFirst <= from && from <= r.SourcePortLast) &&
			(r.DestinationPortLast == 0 || r.DestinationPortFirst <= to && to <= r.DestinationPortLast) {
			return r.Action == accept
		}
	}
	return true
}

func nodePortRange(text string) string {
	return "{cluster: {apiServer: {extraArgs: [{name: service-node-port-range, value: " + text + "}]}}}"
}

func TestFirewall(t *testing.T) {
	const outsider, outsider6 = "192.0.2.5", "2001:db8:f::5"
	cases := []struct {
		exchange
		// works says for which of denyInbound and denyOutbound both directions pass: neither, in, out, both.
		works string
	}{
		{exchange{tcp, "198.51.100.7", 22, 50000}, "yyyy"},
		{exchange{tcp, "2001:db8::9", 22, 50000}, "yyyy"},
		{exchange{tcp, "198.51.100.8", 22, 50000}, "nnnn"},
		{exchange{tcp, "198.51.100.15", 6443, 50000}, "yyyy"},
		{exchange{tcp, "198.51.100.16", 6443, 50000}, "nnnn"},
		{exchange{udp, "203.0.113.9", 5001, 50000}, "yyyy"},
		{exchange{udp, outsider, 5001, 50000}, "ynnn"},
		{exchange{udp, "94.237.127.9", 2000, 53}, "yyyy"},
		{exchange{tcp, "2a04:3544:53::1", 40000, 53}, "yyyy"},
		{exchange{udp, "192.0.2.53", 40000, 53}, "yyyy"},
		{exchange{udp, outsider, 40000, 53}, "yynn"},
		{exchange{udp, outsider, 123, 123}, "yyyy"},
		{exchange{udp, outsider6, 40000, 123}, "yyyy"},
		{exchange{tcp, outsider, 40000, 80}, "yyyy"},
		{exchange{tcp, outsider6, 60999, 443}, "yyyy"},
		{exchange{tcp, outsider, 40000, 3128}, "yyyy"},
		{exchange{tcp, outsider, 32768, 587}, "yynn"},
		{exchange{tcp, outsider6, 65535, 22}, "yynn"},
		// A source port that looks like a reply opens nothing that listens.
		{exchange{tcp, outsider, 6443, 443}, "nnnn"},
		{exchange{tcp, outsider6, 10250, 80}, "nnnn"},
		{exchange{tcp, outsider, 2379, 443}, "nnnn"},
		{exchange{udp, outsider, 8472, 123}, "nnnn"},
		{exchange{tcp, outsider, 30080, 443}, "ynnn"},
		{exchange{tcp, outsider, 9100, 443}, "ynnn"},
		{exchange{tcp, outsider, 5432, 80}, "ynnn"},
		{exchange{udp, outsider, 5353, 123}, "ynnn"},
		// Nor where the file has something listen among the ports for replies.
		{exchange{udp, "203.0.113.9", 51820, 50000}, "yyyy"},
		{exchange{udp, outsider, 51820, 123}, "ynyn"},
		{exchange{tcp, outsider, 51820, 443}, "yyyy"},
		{exchange{tcp, outsider, 62000, 443}, "ynyn"},
		{exchange{tcp, outsider6, 64000, 443}, "ynyn"},
	}
	for i, switches := range []string{"denyInbound: false", "denyInbound: true", "denyInbound: false, denyOutbound: true", "denyOutbound: true"} {
		c := load(t, "zone: fi-hel1", "zone: fi-hel1\n    firewall: {"+switches+"}", "[198.51.100.7]", "[198.51.100.7, 2001:db8::/64, 198.51.100.7/32]",
			"defaults:", `defaults:
  dns: {servers: [192.0.2.53]}
  proxy: {https: "http://proxy.example:3128"}
  firewall:
    game: {protocol: udp, ports: 5000-5010, from: [203.0.113.1-203.0.113.9]}
    tunnel: {protocol: udp, ports: 51820, from: [203.0.113.9]}
    office: {ports: 1024-65535, from: [203.0.113.200]}`,
			"{version: 1.34.3}", "{version: 1.34.3, cni: calico, kubeadm: "+nodePortRange("61000-63000")+"}",
			"  http:", "  high: {port: 81, targetPort: 64000, pools: [control]}\n  http:")
		control, worker := rulesOf(c, c.Nodes[2]), rulesOf(c, c.Nodes[0])
		for _, e := range cases {
			if got := e.passes(control, in) && e.passes(control, out); got != (e.works[i] == 'y') {
				t.Errorf("with %s, %+v works: %t", switches, e.exchange, got)
			}
		}
		if (exchange{tcp, "198.51.100.1", 6443, 50000}).passes(worker, in) {
			t.Errorf("with %s, a worker lets access.api in", switches)
		}
	}
}

func TestAChosenVXLANPortIsClosedToOthers(t *testing.T) {
	c := load(t, "{version: 1.34.3}", "{version: 1.34.3, vxlan: {port: 40000}}", "zone: fi-hel1", "zone: fi-hel1\n    firewall: {denyInbound: false}")
	for number, open := range map[client.Number]bool{40000: false, 8472: false, 40001: true} {
		if got := (exchange{udp, "192.0.2.5", number, 50000}).passes(rulesOf(c, c.Nodes[0]), in); got != open {
			t.Errorf("port %d is open: %t", number, got)
		}
	}
}

func TestNodesThatDownloadHearFromTheMirrors(t *testing.T) {
	t.Setenv("STRAKE_MIRROR", "http://mirror.example.com:5000")
	c := load(t, "defaults:", "bundle: {transfer: download, mirrors: {runtime: 'https://runtime.example.com:8443', otherImages: 'r.example.com:5002/b'}}\ndefaults:")
	if got := downloadPorts(c, c.Nodes[0]); !slices.Contains(got, 5000) || !slices.Contains(got, 8443) || !slices.Contains(got, 5002) {
		t.Errorf("replies are let in from the ports %v", got)
	}
}

func TestLockout(t *testing.T) {
	for _, c := range []struct{ name, before, after, here, more, want string }{
		{name: "a new cluster behind NAT", after: "198.51.100.7"},
		{name: "a new cluster that has this computer", after: "198.51.100.0/24", here: "198.51.100.7"},
		{name: "the starter as it is", after: "192.0.2.1", want: "only the starter file's 192.0.2.1"},
		{name: "everyone", after: "0.0.0.0/0", here: "198.51.100.7"},
		{name: "no public source", after: "192.168.0.0/16, '2001:db8::1'", want: "no public IPv4 address"},
		{name: "a new cluster that lacks it", after: "192.0.2.1", here: "198.51.100.7", want: "lacks this computer's address, 198.51.100.7, so this plan locks Strake itself out"},
		{name: "a change that drops it", before: "198.51.100.7", after: "192.0.2.1", here: "198.51.100.7", want: "locks Strake itself out"},
		{name: "a change that drops another", before: "198.51.100.7, 192.0.2.1", after: "198.51.100.7", here: "198.51.100.7"},
		{name: "no change", before: "192.0.2.1", after: "192.0.2.1", here: "198.51.100.7"},
		{name: "a narrower range behind NAT", before: "192.0.2.0/24", after: "192.0.2.0/25", want: "no longer has 192.0.2.128-192.0.2.255"},
		{name: "a wider range behind NAT", before: "192.0.2.1", after: "192.0.2.0/25"},
		{name: "a bastion", after: "198.51.100.7", here: "198.51.100.7", more: "\nssh: {bastion: {address: 192.0.2.9}}", want: "the bastion's address, 192.0.2.9"},
	} {
		file := load(t, "[198.51.100.7]", "["+c.after+"]"+c.more)
		u := &upcloud{Env: provider.Env{Cluster: file}}
		if c.here != "" {
			u.here = []netip.Addr{netip.MustParseAddr(c.here)}
		}
		if c.before != "" {
			s := &server{rules: rulesOf(load(t, "[198.51.100.7]", "["+c.before+"]"), file.Nodes[0])}
			s.Labels.Labels = client.Labels{{Key: nodeLabel, Value: "a"}}
			u.servers = map[string]*server{"": s}
		}
		if got := u.lockout(file.Nodes[:1]); !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestPlanSaysThatItLocksOut(t *testing.T) {
	a := start(t, "[198.51.100.7]", "[10.0.0.0/8]")
	a.Strake(0, "plan"+until, "locks Strake itself out", "run `strake apply --until infrastructure`")
}

func TestRulesThatCostRepliesAreNamed(t *testing.T) {
	old := &server{rules: flow{comment: downloadsComment, protocol: tcp, local: ports{1024, 65535}, remote: port(443)}.rules(in, accept)}
	for _, c := range [][3]string{
		{"1.34.3", "1.34.3, cni: calico", "until addon/pod-network has been updated"},
		{"1.34.3", "1.34.3, cni: none", "Your pod network has to masquerade"},
		{"30080, from: [0.0.0.0/0]", "51820, from: [192.0.2.1]", "firewall.site is closed to others"},
	} {
		file := load(t, c[0], c[1])
		u := &upcloud{Env: provider.Env{Cluster: file}, settings: file.Provider.UpCloud, observed: observed{servers: map[string]*server{"": old}}}
		if got := u.replyWarnings(file.Nodes); len(got) != 1 || !strings.Contains(got[0], c[2]) {
			t.Errorf("with %s the warnings are %q", c[1], got)
		}
	}
}

func TestMistakes(t *testing.T) {
	var sources []string
	for i := range 101 {
		sources = append(sources, fmt.Sprint("198.51.100.", 2*i))
	}
	_, err := parse(t, "198.51.100.0/28", strings.Join(sources, ", "), "count: 1", "count: 3")
	testenv.WantError(t, err, "access.api comes to more than 100 CIDRs")
	_, err = parse(t, "0.0.0.0/0", strings.Join(sources, ", "))
	testenv.WantError(t, err, "admit at port 30080 come to more than 100 CIDRs")
	// Ports that are open to everyone keep no reply out.
	load(t, "ports: 30080", "ports: 30000-40000")

	for _, c := range [][3]string{
		{"  upcloud:\n    zone: fi-hel1", "  upcloud: {}", "zone"},
		{"  upcloud:\n    zone: fi-hel1", "  upcloud:", "zone"},
		{"{version: 1.34.3}", "{version: 1.34.3, kubeadm: " + nodePortRange("30000-40000") + "}", "service-node-port-range takes ports from 32768 to 60999"},
		{"30080, from: [0.0.0.0/0]", "40000-41000, from: [192.0.2.1]", "firewall.site takes ports from 32768 to 60999"},
		{"b: {}", "b: {sysctls: {net.ipv4.ip_local_port_range: 1024 65535}}", "calls from lower ones would hang"},
		{"b: {}", "b: {services: {upcloud-replies: {script: 'true'}}}", "a service that Strake adds"},
		{"cpu: 2, ", "", "memory needs cpu"},
		{"count: 1", "count: 1, machine: {type: custom}", "give cpu and memory"},
		{"rootDisk: 20Gi", "rootDisk: 5Gi", "cluster.yaml:16:46: a root disk on UpCloud has from 10Gi"},
		{"keep: false", "type: gp3", "use maxiops, standard or hdd"},
		{"size: 10Gi", "size: 5Ti", "at most 4096Gi"},
		{"b: {}", "b: {tags: {x: y}}", "2 to 32 printable"},
		{"b: {}", "b: {tags: {Strake-Node: y}}", "Strake's own"},
		{"b: {}", "b: {tags: {team: a, Team: b}}", "does not tell team from Team"},
		{"b: {}", "b: {privateAddress: 172.16.0.9}", "cannot honour privateAddress"},
		{"access:", "network: {cidr: 172.16.0.0/29}\naccess:", "too small"},
		{"{version: 1.34.3}", "{version: 1.34.3, podCIDR: 172.16.0.0/16}", "set network.cidr"},
		{"  http:", "  other: {port: 80, nodes: [a]}\n  http:", "http has port 80 too"},
		{"zone: fi-hel1", "zone: fi-hel1\n    proxyProtocol: [htp]", `cluster.yaml:7:21: there is no load balancer "htp"; the nearest: "http"`},
		{"zone: fi-hel1", "zone: fi-hel1\n    serverGroups: {g: {pools: [webs]}}", `there is no pool "webs"`},
		{"zone: fi-hel1", "zone: fi-hel1\n    serverGroups: {g: {pools: [web]}, h: {nodes: [a]}}", "a is in the server group g too"},
	} {
		if _, err := parse(t, c[0], c[1]); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("with %q: got %v, want %q", c[1], err, c[2])
		}
	}
}
