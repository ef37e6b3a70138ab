package upcloud

import (
	"fmt"
	"maps"
	"strings"
	"testing"
)

func TestLoadBalancerAdmitsWhatItsNodesAdmit(t *testing.T) {
	const everyone = "ports: 30080, from: [0.0.0.0/0]"
	lenient := []string{"zone: fi-hel1", "zone: fi-hel1\n    firewall: {denyInbound: false}"}
	for _, c := range []struct {
		want  string
		edits []string
	}{
		{"everyone", nil},
		{"192.0.2.0/27", []string{everyone, "ports: 30000-32767, from: [192.0.2.0/27, '2001:db8::/64']"}},
		{"192.0.2.1/32 and 192.0.2.2/31", []string{everyone, "protocol: all, from: [192.0.2.1-192.0.2.3]"}},
		{"192.0.2.1/32 and 192.0.2.9/32", []string{"0.0.0.0/0", "192.0.2.1", "b: {}", "b: {firewall: {own: {ports: 30080, from: [192.0.2.9]}}}"}},
		{"nobody", []string{"ports: 30080", "ports: 30081"}},
		{"nobody", []string{"ports: 30080", "protocol: udp, ports: 30080"}},
		{"nobody", []string{"0.0.0.0/0", "'::/0'"}},
		{"nobody", []string{"pools: [web]", "pools: [control]"}},
		{"nobody", []string{"30080, pools: [web]", "6443, pools: [control]"}},
		{"nobody", []string{"targetPort: 30080", "targetPort: 22"}},
		{"everyone", append([]string{"ports: 30080", "ports: 30081"}, lenient...)},
		{"192.0.2.1/32", append([]string{"0.0.0.0/0", "192.0.2.1"}, lenient...)},
		{"nobody", append([]string{"targetPort: 30080", "targetPort: 10250"}, lenient...)},
	} {
		file := load(t, c.edits...)
		if got := showRules(servicesOf(file, file.Nodes)[fileService][0].frontend().Rules); got != c.want {
			t.Errorf("with %q it admits %s, want %s", c.edits, got, c.want)
		}
	}
}

func TestLoadBalancerSourcesChangeWhileItServes(t *testing.T) {
	list := func(network string) string {
		var sources []string
		for i := range mostMatchers {
			sources = append(sources, fmt.Sprint(network, 2*i))
		}
		return strings.Join(sources, ", ")
	}
	a := start(t, "      b: {}\n", "")
	a.applies()
	for _, step := range []struct{ from, to, says, call, shows string }{
		{"0.0.0.0/0", list("192.0.2."), "refuses sources that it admits now", "CreateFrontendRule", `"value":"192.0.2.198/32"`},
		{list("192.0.2."), list("203.0.113."), "frontends.http.admits", "ReplaceFrontendRule", `"value":"203.0.113.198/32"`},
		{"30080, from: [" + list("203.0.113."), "30081, from: [0.0.0.0/0", "the load balancer http admits nobody", "ReplaceFrontendRule", `"matchers":[]`},
		{"ports: 30081", "ports: 30080", "everyone", "DeleteFrontendRule", `"rules":[]`},
	} {
		a.edit(step.from, step.to)
		if counts := a.applies(step.says).Calls.Mutating().Counts(); !maps.Equal(counts, map[string]int{"upcloud:" + step.call: 1, "upcloud:ReplaceFirewallRules": 1}) {
			t.Errorf("%s came with %v", step.call, counts)
		}
		a.shows("load-balancer", "demo-lb", step.shows)
	}
}

func TestLoadBalancerRuleDriftIsRepaired(t *testing.T) {
	a := start(t, "count: 1", "count: 3", "0.0.0.0/0", "192.0.2.0/27")
	a.applies()
	const reject = `"priority": 1, "actions": [{"type": "tcp_reject", "action_tcp_reject": {}}]`
	api, http := a.path("load-balancer", "demo-api")+"/frontends/api/rules", a.path("load-balancer", "demo-lb")+"/frontends/http/rules"
	for _, drift := range [][4]string{
		{"DELETE", api + "/sources", "", "demo-api"},
		{"PATCH", api + "/sources", `{"matching_condition": "or"}`, "demo-api"},
		{"POST", http, `{"name": "extra", ` + reject + `}`, "demo-lb"},
		{"PATCH", http + "/sources", `{"matchers": [{"type": "src_ip", "inverse": true, "match_src_ip": {"value": "0.0.0.0/0"}}]}`, "demo-lb"},
	} {
		a.byHand(drift[0], drift[1], drift[2])
		a.plans("update load-balancer/" + drift[3])
		a.applies()
	}
	a.byHand("GET", api, "", `"matching_condition":"and"`, "198.51.100.0/28")
	a.byHand("GET", http, "", "192.0.2.0/27")
}
