package policy

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/testenv"
)

var (
	ownCIDR     = netip.MustParsePrefix("10.244.0.0/24")
	nodeAddress = netip.MustParseAddr("192.0.2.1")
)

type connection struct {
	from, to netip.Addr
	protocol string
	port     uint16
}

// passes follows a connection through the rules as the kernel would.
func (r Rules) passes(c connection) bool {
	has := func(a Addresses, address netip.Addr) bool {
		return a == Addresses{} || slices.Contains(r.Sets[a.Set], address) || a.Range.Contains(address)
	}
	matches := func(rule Rule) bool {
		return has(rule.From, c.from) && has(rule.To, c.to) && (rule.Protocol == "" || rule.Protocol == c.protocol) &&
			(rule.First == 0 || rule.First <= c.port && c.port <= rule.Last)
	}
	return slices.Contains(r.Hosts[:], c.from) ||
		(!r.Own.Contains(c.from) || slices.ContainsFunc(r.Egress, matches)) && (!r.Own.Contains(c.to) || slices.ContainsFunc(r.Ingress, matches))
}

// allows reads the policies one by one for one end of a connection, as Kubernetes' documentation states them.
func (c Cluster) allows(kind string, conn connection) bool {
	podAt := func(address netip.Addr) *Pod {
		for _, pod := range c.Pods {
			if pod.Address == address {
				return pod
			}
		}
		return nil
	}
	own, far := podAt(conn.from), conn.to
	if kind == "Ingress" {
		own, far = podAt(conn.to), conn.from
	}
	if own == nil || own.Node != "here" {
		return true
	}
	fitsPort := func(p Port) bool {
		if to := podAt(conn.to); p.Port.Name != "" {
			return p.Protocol == conn.protocol && to != nil && slices.Contains(to.Ports, NamedPort{p.Port.Name, conn.protocol, conn.port})
		}
		return p.Protocol == conn.protocol && (p.Port.Number == 0 || p.Port.Number == conn.port || p.Port.Number < conn.port && conn.port <= p.EndPort)
	}
	fitsPeer := func(p Peer) bool { return c.isPeer(p, own.Namespace, far, podAt(far)) }
	isolated := false
	for _, p := range c.Policies {
		if p.Namespace != own.Namespace || !p.PodSelector.matches(own.Labels) || !slices.Contains(p.PolicyTypes, kind) {
			continue
		}
		isolated = true
		for _, a := range map[string][]Allowance{"Ingress": p.Ingress, "Egress": p.Egress}[kind] {
			peers := slices.Concat(a.From, a.To)
			if (len(peers) == 0 || slices.ContainsFunc(peers, fitsPeer)) && (len(a.Ports) == 0 || slices.ContainsFunc(a.Ports, fitsPort)) {
				return true
			}
		}
	}
	return !isolated
}

func (c Cluster) isPeer(p Peer, namespace string, address netip.Addr, pod *Pod) bool {
	within := func(cidr string) bool { return netip.MustParsePrefix(cidr).Contains(address) }
	switch {
	case p.IPBlock != nil:
		return within(p.IPBlock.CIDR) && !slices.ContainsFunc(p.IPBlock.Except, within)
	case pod == nil || p.PodSelector != nil && !p.PodSelector.matches(pod.Labels):
		return false
	case p.NamespaceSelector == nil:
		return pod.Namespace == namespace
	}
	return p.NamespaceSelector.matches(c.Namespaces[pod.Namespace])
}

func randomCluster(t *testing.T, random *rand.Rand) Cluster {
	one := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	some := func(item func() string) string { return "[" + one("", item(), item()+","+item()) + "]" }
	selector := func() string {
		return one(`{}`, `{"matchLabels": {"k": "a"}}`, `{"matchExpressions": [{"key": "k", "operator": "NotIn", "values": ["b"]}]}`,
			`{"matchExpressions": [{"key": "k", "operator": "Exists"}]}`)
	}
	peer := func() string {
		return one(`{"podSelector": `+selector()+`}`, `{"namespaceSelector": `+selector()+`}`, `{"namespaceSelector": `+selector()+`, "podSelector": `+selector()+`}`,
			`{"ipBlock": {"cidr": "0.0.0.0/0", "except": ["10.244.1.0/24"]}}`, `{"ipBlock": {"cidr": "10.244.0.0/16", "except": ["10.244.0.2/32"]}}`, `{"ipBlock": {"cidr": "::/0"}}`)
	}
	port := func() string {
		return `{"protocol": "` + one("TCP", "UDP") + `"` + one("", `, "port": 80`, `, "port": 81, "endPort": 82`, `, "port": "web"`) + "}"
	}
	rules := func(side string) string {
		return some(func() string { return fmt.Sprintf(`{%q: %s, "ports": %s}`, side, some(peer), some(port)) })
	}
	labels := func() Labels { return []Labels{nil, {"k": "a"}, {"k": "b"}}[random.IntN(3)] }
	c := Cluster{Policies: map[string]Policy{}, Namespaces: map[string]Labels{"x": labels(), "y": labels()}, Pods: map[string]*Pod{}}
	for i := range 6 {
		c.Pods[fmt.Sprint(i)] = &Pod{
			Namespace: one("x", "y"), Node: []string{"here", "there"}[i%2], UID: fmt.Sprint(i), Labels: labels(),
			Address: netip.AddrFrom4([4]byte{10, 244, byte(i % 2), byte(2 + i)}), Ports: []NamedPort{{"web", one("TCP", "UDP"), uint16(80 + random.IntN(3))}},
		}
	}
	for i := range 1 + random.IntN(3) {
		p := Policy{Namespace: one("x", "y")}
		testenv.Must(t, json.Unmarshal(fmt.Appendf(nil, `{"podSelector": %s, "policyTypes": [%s], "ingress": %s, "egress": %s}`,
			selector(), one(`"Ingress"`, `"Egress"`, `"Ingress", "Egress"`), rules("from"), rules("to")), &p))
		c.Policies[fmt.Sprint(i)] = p
	}
	return c
}

func TestRulesPassWhatThePoliciesAllowAndNothingElse(t *testing.T) {
	verdicts := map[bool]int{}
	for seed := range uint64(400) {
		cluster := randomCluster(t, rand.New(rand.NewPCG(seed, 0)))
		rules, ends := Compile(cluster, "here", nodeAddress, ownCIDR), []netip.Addr{netip.MustParseAddr("198.51.100.1")}
		for _, pod := range cluster.Pods {
			ends = append(ends, pod.Address)
		}
		for i := range len(ends) * len(ends) * 8 {
			c := connection{ends[i/8%len(ends)], ends[i/8/len(ends)], []string{"TCP", "UDP"}[i%2], uint16(80 + i/2%4)}
			want := cluster.allows("Egress", c) && cluster.allows("Ingress", c)
			if verdicts[want]++; rules.passes(c) != want {
				t.Fatalf("seed %d: %v passes: %t", seed, c, !want)
			}
		}
	}
	if verdicts[false] < verdicts[true]/20 {
		t.Errorf("the policies deny too little to prove much: %v", verdicts)
	}
}

func TestAnAddressIsShutUntilItsPodIsKnownAndThenBelongsToTheNewestPod(t *testing.T) {
	address, outside := netip.MustParseAddr("10.244.0.9"), netip.MustParseAddr("198.51.100.1")
	cluster := Cluster{Policies: map[string]Policy{"locked/all": {Namespace: "locked", PolicyTypes: []string{"Egress"}}}, Pods: map[string]*Pod{}}
	check := func(when string, want bool) {
		t.Helper()
		if got := Compile(cluster, "here", nodeAddress, ownCIDR).passes(connection{address, outside, "TCP", 80}); got != want {
			t.Errorf("%s, the address gets out: %t", when, got)
		}
	}
	check("with no pod", false)
	cluster.Pods["old"] = &Pod{Namespace: "open", Node: "here", UID: "old", Address: address}
	check("with an open pod", true)
	cluster.Starting = map[netip.Addr]string{address: "new"}
	check("once a pod that is not known has been given it", false)
	cluster.Starting, cluster.Pods["new"] = nil, &Pod{Namespace: "locked", Node: "here", UID: "new", Address: address, Created: time.Unix(1, 0)}
	check("while both pods show it", false)
}
