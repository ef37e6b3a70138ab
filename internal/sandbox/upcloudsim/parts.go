package upcloudsim

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"time"
)

// parts are a load balancer's frontends and backends.
type parts struct {
	frontends []*frontend
	backends  []*backend
}

var partName = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,64}$`)

// part is what a frontend, a backend and a member share.
type part struct {
	Name    string    `json:"name"`
	Created time.Time `json:"created_at"`
	Updated time.Time `json:"updated_at"`
}

func (p *part) head() *part { return p }

type named interface {
	comparable
	head() *part
}

type reference struct {
	Name string `json:"name"`
}

type frontend struct {
	part

	Mode       string          `json:"mode"`
	Port       int             `json:"port"`
	Backend    string          `json:"default_backend"`
	Networks   []reference     `json:"networks"`
	Rules      []*frontendRule `json:"rules"`
	TLS        [0]struct{}     `json:"tls_configs"`
	Properties struct {
		Timeout int   `json:"timeout_client"`
		Proxy   *bool `json:"inbound_proxy_protocol,omitempty"`
		HTTP2   *bool `json:"http2_enabled,omitempty"`
	} `json:"properties"`
}

// frontendRule is the one kind that is simulated: it rejects the sources that are in none of its matchers, or with no matcher all.
type frontendRule struct {
	part

	Condition string    `json:"matching_condition"`
	Priority  int       `json:"priority"`
	Matchers  []matcher `json:"matchers"`
	Actions   []struct {
		Type   string    `json:"type"`
		Reject *struct{} `json:"action_tcp_reject"`
	} `json:"actions"`
}

type matcher struct {
	Type    string `json:"type"`
	Inverse bool   `json:"inverse"`
	Source  struct {
		Value string `json:"value"`
	} `json:"match_src_ip"`
}

func (m matcher) prefix() netip.Prefix {
	if address := parseAddress(m.Source.Value); address.IsValid() {
		return netip.PrefixFrom(address, address.BitLen())
	}
	prefix, _ := netip.ParsePrefix(m.Source.Value)
	return prefix
}

type backend struct {
	part

	Resolver   string      `json:"resolver"`
	Members    []*member   `json:"members"`
	TLS        [0]struct{} `json:"tls_configs"`
	Properties struct {
		Timeout       int    `json:"timeout_server"`
		TunnelTimeout int    `json:"timeout_tunnel"`
		Proxy         string `json:"outbound_proxy_protocol"`
		Check         string `json:"health_check_type"`
		Interval      int    `json:"health_check_interval"`
		Fall          int    `json:"health_check_fall"`
		Rise          int    `json:"health_check_rise"`
		URL           string `json:"health_check_url"`
		Status        int    `json:"health_check_expected_status"`
		CheckVerifies bool   `json:"health_check_tls_verify"`
		OnDown        string `json:"health_check_on_down"`
		Cookie        string `json:"sticky_session_cookie_name"`
		HTTP2         bool   `json:"http2_enabled"`
		TLS           bool   `json:"tls_enabled"`
		Verifies      bool   `json:"tls_verify"`
		SystemCA      bool   `json:"tls_use_system_ca"`
	} `json:"properties"`
}

type member struct {
	part

	Type        string `json:"type"`
	IP          string `json:"ip"`
	Port        int    `json:"port"`
	Weight      int    `json:"weight"`
	MaxSessions int    `json:"max_sessions"`
	Enabled     bool   `json:"enabled"`
}

func index[T named](all []T, name string) int {
	return slices.IndexFunc(all, func(one T) bool { return one.head().Name == name })
}

func within(n, least, most int) bool { return n >= least && n <= most }

// completeAll checks that names are valid and unique, and then has each part completed.
func completeAll[T named](all []T, complete func(T) reply) reply {
	var none T
	if slices.Contains(all, none) {
		return invalid(false, "name")
	}
	for i, one := range all {
		p := one.head()
		if index(all, p.Name) != i {
			return refuse(409, "RESOURCE_ALREADY_EXISTS", "The name %s is in use.", p.Name)
		}
		if p.Created.IsZero() {
			p.Created, p.Updated = time.Now().UTC(), time.Now().UTC()
		}
		if bad := first(invalid(partName.MatchString(p.Name), "name"), complete(one)); bad.refused() {
			return bad
		}
	}
	return reply{}
}

// complete fills in the defaults, and checks the whole.
func (p *parts) complete(networks []balancerNetwork) reply {
	if bad := completeAll(p.backends, (*backend).complete); bad.refused() {
		return bad
	}
	ports := map[int]bool{}
	return completeAll(p.frontends, func(f *frontend) reply {
		taken := ports[f.Port]
		ports[f.Port] = true
		return first(invalid(!taken, "port"), invalid(index(p.backends, f.Backend) >= 0, "default_backend"), f.complete(networks))
	})
}

func (f *frontend) complete(networks []balancerNetwork) reply {
	if len(f.Networks) == 0 && len(networks) > 0 {
		f.Networks = []reference{{networks[0].Name}}
	}
	f.Rules, f.Properties.Timeout = some(f.Rules), cmp.Or(f.Properties.Timeout, 10)
	unknown := func(r reference) bool {
		return !slices.ContainsFunc(networks, func(n balancerNetwork) bool { return n.Name == r.Name })
	}
	return first(invalid(oneOf(f.Mode, "tcp", "http"), "mode"), invalid(within(f.Port, 1, 65535), "port"),
		invalid(!slices.ContainsFunc(f.Networks, unknown), "networks"), invalid(within(f.Properties.Timeout, 1, 86400), "timeout_client"),
		completeAll(f.Rules, (*frontendRule).complete))
}

func (r *frontendRule) complete() reply {
	r.Condition, r.Matchers = cmp.Or(r.Condition, "and"), some(r.Matchers)
	odd := func(m matcher) bool { return m.Type != "src_ip" || !m.Inverse || !m.prefix().IsValid() }
	return first(invalid(within(r.Priority, 0, 100), "priority"), invalid(oneOf(r.Condition, "and", "or"), "matching_condition"),
		invalid(len(r.Actions) == 1 && r.Actions[0].Type == "tcp_reject" && r.Actions[0].Reject != nil, "actions"),
		invalid(len(r.Matchers) <= 100 && !slices.ContainsFunc(r.Matchers, odd), "matchers"))
}

func (f *frontend) listensOn(network string) bool {
	return slices.Contains(f.Networks, reference{network})
}

func (b *backend) complete() reply {
	p := &b.Properties
	b.Members, p.Timeout, p.TunnelTimeout = some(b.Members), cmp.Or(p.Timeout, 10), cmp.Or(p.TunnelTimeout, 3600)
	p.Check, p.URL, p.Status = cmp.Or(p.Check, "tcp"), cmp.Or(p.URL, "/"), cmp.Or(p.Status, 200)
	p.Interval, p.Fall, p.Rise = cmp.Or(p.Interval, 10), cmp.Or(p.Fall, 3), cmp.Or(p.Rise, 3)
	return first(invalid(within(p.Timeout, 1, 86400), "timeout_server"), invalid(oneOf(p.Proxy, "", "v1", "v2"), "outbound_proxy_protocol"),
		completeAll(b.Members, func(m *member) reply {
			return first(invalid(oneOf(m.Type, "static", "dynamic"), "type"), invalid(parseAddress(m.IP).Is4(), "ip"), invalid(within(m.Port, 1, 65535), "port"),
				invalid(within(m.Weight, 0, 100), "weight"), invalid(within(m.MaxSessions, 0, 500000), "max_sessions"))
		}))
}

// clone returns a copy that shares nothing.
func clone[T any](original []T) (copied []T) {
	data, _ := json.Marshal(original) // Parts are plain data.
	_ = json.Unmarshal(data, &copied)
	return copied
}

func (s *Sim) partRoutes() {
	const base = "/load-balancer/{uuid}"
	collection(s, "Frontend", base+"/frontends", func(_ *request, p *parts) *[]*frontend { return &p.frontends })
	collection(s, "FrontendRule", base+"/frontends/{frontend}/rules", func(r *request, p *parts) *[]*frontendRule {
		if i := index(p.frontends, r.PathValue("frontend")); i >= 0 {
			return &p.frontends[i].Rules
		}
		return nil
	})
	collection(s, "Backend", base+"/backends", func(_ *request, p *parts) *[]*backend { return &p.backends })
	collection(s, "Member", base+"/backends/{backend}/members", func(r *request, p *parts) *[]*member {
		if i := index(p.backends, r.PathValue("backend")); i >= 0 {
			return &p.backends[i].Members
		}
		return nil
	})
}

// collection serves the calls on one kind of part. Each works on a copy, which is kept if the whole is valid.
func collection[T named](s *Sim, kind, path string, in func(*request, *parts) *[]T) {
	route := func(action, pattern string, handle func(r *request, all *[]T, i int) reply) {
		s.route(action, pattern, s.onBalancer(func(r *request, b *balancer) reply {
			draft := parts{clone(b.frontends), clone(b.backends)}
			all, name := in(r, &draft), r.PathValue("name")
			if all == nil || name != "" && index(*all, name) < 0 {
				return refuse(404, "RESOURCE_NOT_FOUND", "%s not found.", kind)
			}
			result := handle(r, all, index(*all, name))
			if bad := first(result, draft.complete(b.networks)); bad.refused() {
				return bad
			}
			b.parts = draft
			if r.Method != http.MethodGet {
				s.publishBalancer(b)
			}
			return result
		}))
	}
	route("List"+kind+"s", "GET "+path, func(_ *request, all *[]T, _ int) reply { return answer(200, some(*all)) })
	route("Get"+kind, "GET "+path+"/{name}", func(_ *request, all *[]T, i int) reply { return answer(200, (*all)[i]) })
	route("Create"+kind, "POST "+path, func(r *request, all *[]T, _ int) reply {
		var one T
		if bad := r.decode(&one); bad.refused() {
			return bad
		}
		*all = append(*all, one)
		return answer(201, one)
	})
	route("Modify"+kind, "PATCH "+path+"/{name}", func(r *request, all *[]T, i int) reply {
		if bad := r.decode((*all)[i]); bad.refused() {
			return bad
		}
		return answer(200, (*all)[i])
	})
	route("Replace"+kind, "PUT "+path+"/{name}", func(r *request, all *[]T, i int) reply {
		var one T
		if bad := r.decode(&one); bad.refused() {
			return bad
		}
		(*all)[i] = one
		return answer(200, one)
	})
	route("Delete"+kind, "DELETE "+path+"/{name}", func(_ *request, all *[]T, i int) reply {
		*all = slices.Delete(*all, i, i+1)
		return done()
	})
}
