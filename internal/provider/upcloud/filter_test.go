package upcloud

import (
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/testenv"
)

func TestEachNodeFiltersNewConnectionsToTheReplyPorts(t *testing.T) {
	file := load(t, "b: {}", `b: {firewall: {
        tunnel: {protocol: udp, ports: 51820, from: [192.0.2.1, "2001:db8::/127"]},
        office: {protocol: all, from: [192.0.2.8/29]},
        ping: {protocol: icmp, from: [203.0.113.1]}}}`)
	rules := func(i int) string { return *file.Nodes[i].Services[filterService].Files[filterFile].Content }
	for _, want := range []string{
		"ip saddr 192.0.2.1 udp dport 51820 accept", "ip6 saddr 2001:db8::-2001:db8::1 udp dport 51820 accept", "ip saddr 192.0.2.8-192.0.2.15 accept",
	} {
		if !strings.Contains(rules(1), want) || strings.Contains(rules(0), want) {
			t.Errorf("only b should have %q. a has\n%s\nand b\n%s", want, rules(0), rules(1))
		}
	}
	for _, other := range []string{"203.0.113.1", "198.51.100.7", "saddr 0.0.0.0"} {
		if strings.Contains(rules(1), other) {
			t.Errorf("%s is allowed other ports only, and is in\n%s", other, rules(1))
		}
	}
	data, err := userData(file.Nodes[1], provider.Boot{HostKey: func(string) []byte { return nil }}, "")
	testenv.Must(t, err)
	if _, command, _ := strings.Cut(string(data), "bootcmd:"); !strings.Contains(command, "udp dport 51820 accept") {
		t.Errorf("the first boot has no filter:\n%s", data)
	}
}

func TestNoNodeFiltersWhatTheFirewallLetsIn(t *testing.T) {
	for _, switches := range []string{"enabled: false", "denyInbound: false"} {
		node := load(t, "zone: fi-hel1", "zone: fi-hel1\n    firewall: {"+switches+"}").Nodes[0]
		if len(node.Services) > 0 || filterCommands(node) != nil {
			t.Errorf("with %s a node has %v", switches, node.Services)
		}
	}
}
