package upcloud

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/upcloud/client"
)

// The names of a cluster's two managed load balancers: one for the API, and one for all that the file lists.
const (
	apiService  = "api"
	fileService = "lb"
)

// The seconds that a connection may be idle. UpCloud's default of 10 would cut a watch, or a quiet WebSocket.
const (
	apiIdle   = 86400
	otherIdle = 3600
)

// allIPv4 is every source that a load balancer can be reached from.
var allIPv4 = netip.PrefixFrom(netip.IPv4Unspecified(), 0)

// service is what one managed load balancer forwards.
type service []route

// route is one port. It becomes a frontend and a backend of its name.
type route struct {
	name             string
	port, targetPort int
	proxyProtocol    bool
	// nodes has the names of its targets.
	nodes map[string]bool
	// sources are all who may use it.
	sources []netip.Prefix
}

func servicesOf(c *config.Cluster, nodes []config.Node) map[string]service {
	services := map[string]service{}
	if len(nodes) == 0 {
		return services
	}
	api := newRoute(apiService, config.APIPort, config.APIPort, only(nodes, config.Node.ControlPlane), c.Access.API)
	if c.InstallsKubernetes() && len(api.nodes) > 1 && len(c.Access.API) > 0 {
		services[apiService] = service{api}
	}
	for _, name := range slices.Sorted(maps.Keys(c.LoadBalancers)) {
		b := c.LoadBalancers[name]
		targets := only(nodes, func(n config.Node) bool { return selects(b.Pools, b.Nodes, n) })
		r := newRoute(name, b.Port, b.TargetPort, targets, admittedAt(c, targets, b.TargetPort))
		r.proxyProtocol = slices.Contains(c.Provider.UpCloud.ProxyProtocol, name)
		services[fileService] = append(services[fileService], r)
	}
	return services
}

func newRoute(name string, port, targetPort int, targets []config.Node, sources []string) route {
	r := route{name: name, port: port, targetPort: targetPort, nodes: map[string]bool{}}
	for _, node := range targets {
		r.nodes[node.Name] = true
	}
	r.sources = only(provider.SourceSet(sources).Prefixes(), allIPv4.Overlaps)
	return r
}

// admittedAt returns the sources that the targets' firewall admits at a TCP port. A load balancer has to keep the
// others out itself, since it comes over the private network, which that firewall does not see.
func admittedAt(c *config.Cluster, targets []config.Node, number int) (sources []string) {
	reaches := func(f flow) bool { return f.reaches(tcp, port(number)) }
	for _, node := range targets {
		for _, f := range only(opened(node), reaches) {
			sources = append(sources, f.peers...)
		}
	}
	if len(sources) == 0 && !filtersReplies(c.Provider.UpCloud) && !slices.ContainsFunc(guarded(c), reaches) {
		return []string{allIPv4.String()}
	}
	return sources
}

func (r route) idle() int {
	if r.targetPort == config.APIPort {
		return apiIdle
	}
	return otherIdle
}

func (r route) frontend() client.Frontend {
	f := client.Frontend{Name: r.name, Mode: tcp, Port: r.port, Backend: r.name, Networks: []client.BalancerNetwork{{Name: client.Public}}}
	f.Properties.Timeout = r.idle()
	if !slices.Contains(r.sources, allIPv4) {
		// It rejects whoever is in none of the sources, which with no source is everyone.
		rule := client.FrontendRule{Name: "sources", Priority: 100, Matchers: []client.Matcher{}, Actions: []client.Action{{Type: "tcp_reject"}}}
		for _, prefix := range r.sources {
			matcher := client.Matcher{Type: "src_ip", Inverse: true}
			matcher.Source.Value = prefix.String()
			rule.Matchers = append(rule.Matchers, matcher)
		}
		f.Rules = []client.FrontendRule{rule}
	}
	return f
}

// backend has the servers that exist so far. The others are added as they are made, so that servers and load balancer do not
// wait for each other.
func (u *upcloud) backend(r route) client.Backend {
	b := client.Backend{Name: r.name, Members: []client.Member{}, Properties: client.BackendProperties{Timeout: r.idle(), TunnelTimeout: r.idle()}}
	if r.proxyProtocol {
		b.Properties.ProxyProtocol = "v2"
	}
	sessions := 50000
	if u.settings.LoadBalancerPlan == "development" {
		sessions = 1000
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, s := range u.sortedServers() {
		if node := s.label(nodeLabel); r.nodes[node] {
			b.Members = append(b.Members, client.Member{
				// A node has two servers while it is being replaced.
				Name: fmt.Sprintf("%.55s-%.8s", strings.ReplaceAll(node, ".", "-"), s.UUID),
				Type: "static", IP: s.address(client.Private), Port: r.targetPort, Weight: 100, MaxSessions: sessions, Enabled: true,
			})
		}
	}
	return b
}

// edit is one call that brings a load balancer nearer to the file, as the plan shows it.
type edit struct {
	engine.Field

	// disruption says what clients lose by it, if anything.
	disruption string
	do         func(context.Context) error
}

const closesConnections = "closes the connections on a port that changes"

// edits lists what a load balancer needs, in order. A frontend or backend that differs is made anew.
func (u *upcloud) edits(have client.Balancer, want service) []edit {
	frontends, backends := map[string]client.Frontend{}, map[string]client.Backend{}
	for _, r := range want {
		frontends[r.name], backends[r.name] = r.frontend(), u.backend(r)
	}
	var edits, later []edit
	stale := map[string]bool{}
	for _, b := range have.Backends {
		if wanted, ok := backends[b.Name]; ok && wanted.Properties == b.Properties {
			delete(backends, b.Name)
			continue
		}
		stale[b.Name] = true
		later = append(later, edit{field("backends."+b.Name, showBackend(b), ""), closesConnections, func(ctx context.Context) error {
			return u.api.DeleteBackend(ctx, have.UUID, b.Name)
		}})
	}
	for _, f := range have.Frontends {
		if wanted, ok := frontends[f.Name]; ok && showFrontend(wanted) == showFrontend(f) && !stale[f.Backend] {
			delete(frontends, f.Name)
			edits = append(edits, u.sourceEdits(have.UUID, f, wanted.Rules)...)
			continue
		}
		edits = append(edits, edit{field("frontends."+f.Name, showFrontend(f), ""), closesConnections, func(ctx context.Context) error {
			return u.api.DeleteFrontend(ctx, have.UUID, f.Name)
		}})
	}
	edits = append(edits, later...)
	for _, r := range want {
		if b, missing := backends[r.name]; missing {
			edits = append(edits, edit{field("backends."+b.Name, "", showBackend(b)), "", func(ctx context.Context) error {
				return u.api.CreateBackend(ctx, have.UUID, b)
			}})
		} else {
			edits = append(edits, u.memberEdits(have, r)...)
		}
		if f, missing := frontends[r.name]; missing {
			edits = append(edits, edit{field("frontends."+f.Name, "", showNewFrontend(f)), "", func(ctx context.Context) error {
				return u.api.CreateFrontend(ctx, have.UUID, f)
			}})
		}
	}
	return edits
}

// sourceEdits changes who may use a frontend while it keeps serving. A list is swapped in one call, so the old and
// the new never have to fit at once, and there is no moment without either.
func (u *upcloud) sourceEdits(balancer string, have client.Frontend, want []client.FrontendRule) []edit {
	changed := field("frontends."+have.Name+".admits", showRules(have.Rules), showRules(want))
	if changed.From == changed.To {
		return nil
	}
	e := edit{Field: changed, do: func(ctx context.Context) error {
		var err error
		extra := have.Rules
		switch {
		case len(want) == 0:
		case len(extra) == 0:
			err = u.api.CreateFrontendRule(ctx, balancer, have.Name, want[0])
		default:
			rule := want[0]
			rule.Name, extra = extra[0].Name, extra[1:]
			err = u.api.ReplaceFrontendRule(ctx, balancer, have.Name, rule)
		}
		for ; err == nil && len(extra) > 0; extra = extra[1:] {
			err = u.api.DeleteFrontendRule(ctx, balancer, have.Name, extra[0].Name)
		}
		return err
	}}
	if len(have.Rules) == 0 {
		e.disruption = "refuses sources that it admits now"
	}
	return []edit{e}
}

// memberEdits never leaves a backend empty on the way. It lists none while the route's backend is missing.
func (u *upcloud) memberEdits(have client.Balancer, r route) []edit {
	i := slices.IndexFunc(have.Backends, func(b client.Backend) bool { return b.Name == r.name })
	if i < 0 {
		return nil
	}
	var edits []edit
	present, wanted := have.Backends[i].Members, u.backend(r).Members
	for _, m := range wanted {
		at := "backends." + r.name + "." + m.Name
		switch i := indexMember(present, m.Name); {
		case i < 0:
			edits = append(edits, edit{field(at, "", showMember(m)), "", func(ctx context.Context) error {
				return u.api.CreateMember(ctx, have.UUID, r.name, m)
			}})
		case present[i] != m:
			edits = append(edits, edit{field(at, showMember(present[i]), showMember(m)), "", func(ctx context.Context) error {
				return u.api.ChangeMember(ctx, have.UUID, r.name, m.Name, m)
			}})
		}
	}
	for _, m := range present {
		if indexMember(wanted, m.Name) < 0 {
			edits = append(edits, edit{field("backends."+r.name+"."+m.Name, showMember(m), ""), "", func(ctx context.Context) error {
				return u.api.DeleteMember(ctx, have.UUID, r.name, m.Name)
			}})
		}
	}
	return edits
}

func indexMember(members []client.Member, name string) int {
	return slices.IndexFunc(members, func(m client.Member) bool { return m.Name == name })
}

// showFrontend has all that Strake sets but for its rules, since frontends are compared by it.
func showFrontend(f client.Frontend) string {
	var networks []string
	for _, n := range f.Networks {
		networks = append(networks, n.Name)
	}
	return fmt.Sprintf("%s port %d on %s to %s, idle %ds", f.Mode, f.Port, phrase(slices.Sorted(slices.Values(networks))), f.Backend, f.Properties.Timeout)
}

func showNewFrontend(f client.Frontend) string {
	return showFrontend(f) + ", admits " + showRules(f.Rules)
}

// showRules says whom a frontend admits. Two lists of rules read the same only if they do the same.
func showRules(rules []client.FrontendRule) string {
	if len(rules) == 0 {
		return "everyone"
	}
	var texts []string
	for _, rule := range rules {
		usual := rule.Condition != "or" && len(rule.Actions) == 1 && rule.Actions[0].Type == "tcp_reject"
		var sources []string
		for _, m := range rule.Matchers {
			usual = usual && m.Type == "src_ip" && m.Inverse
			sources = append(sources, m.Source.Value)
		}
		text := cmp.Or(phrase(slices.Sorted(slices.Values(sources))), "nobody")
		if !usual {
			text = "as the rule " + rule.Name + " says"
		}
		texts = append(texts, text)
	}
	return strings.Join(texts, "; ")
}

func showBackend(b client.Backend) string {
	text := fmt.Sprintf("idle %ds", min(b.Properties.Timeout, b.Properties.TunnelTimeout))
	if b.Properties.ProxyProtocol != "" {
		text += ", PROXY " + b.Properties.ProxyProtocol
	}
	return text
}

func showMember(m client.Member) string {
	text := m.IP + ":" + strconv.Itoa(m.Port) + fmt.Sprintf(", weight %d, %d sessions", m.Weight, m.MaxSessions)
	if !m.Enabled {
		text += ", disabled"
	}
	return text
}
