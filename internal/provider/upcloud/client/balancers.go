package client

import (
	"context"
	"net/http"
	"net/url"
	"strings"
)

// Balancer is a managed load balancer, or what is to change of one.
type Balancer struct {
	UUID      string            `json:"uuid,omitempty"`
	Name      string            `json:"name,omitempty"`
	Plan      string            `json:"plan,omitempty"`
	Zone      string            `json:"zone,omitempty"`
	Status    string            `json:"configured_status,omitempty"`
	State     string            `json:"operational_state,omitempty"`
	Labels    Labels            `json:"labels,omitzero"`
	Networks  []BalancerNetwork `json:"networks,omitzero"`
	Frontends []Frontend        `json:"frontends,omitzero"`
	Backends  []Backend         `json:"backends,omitzero"`
	Resolvers []struct{}        `json:"resolvers,omitzero"`
}

// Running reports whether it forwards.
func (b Balancer) Running() bool { return b.State == "running" }

// Deleting reports whether its deletion has begun.
func (b Balancer) Deleting() bool { return strings.HasPrefix(b.State, "delete-") }

// BalancerNetwork is a network that a load balancer is on. A frontend gives only its name.
type BalancerNetwork struct {
	Name    string `json:"name"`
	Type    string `json:"type,omitempty"`
	Family  string `json:"family,omitempty"`
	UUID    string `json:"uuid,omitempty"`
	DNSName string `json:"dns_name,omitempty"`
}

// Frontend is a port that a load balancer listens on.
type Frontend struct {
	Name       string            `json:"name"`
	Mode       string            `json:"mode"`
	Port       int               `json:"port"`
	Backend    string            `json:"default_backend"`
	Networks   []BalancerNetwork `json:"networks,omitempty"`
	Rules      []FrontendRule    `json:"rules,omitempty"`
	Properties struct {
		Timeout int `json:"timeout_client"`
	} `json:"properties,omitzero"`
}

// FrontendRule acts on the connections that meet its matchers. With no matcher, it acts on all.
type FrontendRule struct {
	// Condition is "or" if one matcher is enough. The default is "and".
	Condition string    `json:"matching_condition,omitempty"`
	Name      string    `json:"name"`
	Priority  int       `json:"priority"`
	Matchers  []Matcher `json:"matchers"`
	Actions   []Action  `json:"actions"`
}

// Matcher tests a connection's source.
type Matcher struct {
	Type    string `json:"type"`
	Inverse bool   `json:"inverse"`
	Source  struct {
		Value string `json:"value"`
	} `json:"match_src_ip"`
}

// Action refuses a connection.
type Action struct {
	Type   string   `json:"type"`
	Reject struct{} `json:"action_tcp_reject"`
}

// Backend is where a frontend forwards to.
type Backend struct {
	Name       string            `json:"name"`
	Members    []Member          `json:"members"`
	Properties BackendProperties `json:"properties,omitzero"`
}

// BackendProperties has its times in seconds.
type BackendProperties struct {
	Timeout       int    `json:"timeout_server"`
	TunnelTimeout int    `json:"timeout_tunnel,omitempty"`
	ProxyProtocol string `json:"outbound_proxy_protocol,omitempty"`
}

// Member is one address of a backend, or what is to change of one.
type Member struct {
	Name        string `json:"name,omitempty"`
	Type        string `json:"type,omitempty"`
	IP          string `json:"ip,omitempty"`
	Port        int    `json:"port,omitempty"`
	Weight      int    `json:"weight,omitempty"`
	MaxSessions int    `json:"max_sessions,omitempty"`
	Enabled     bool   `json:"enabled,omitempty"`
}

// BalancerPlan is a size of load balancer.
type BalancerPlan struct {
	Name string `json:"name"`
}

func plainPages[T any](ctx context.Context, c *Client, path string, labels []Label) ([]T, error) {
	return paged(path, labels, func(path string) ([]T, error) { return plain[[]T](ctx, c, http.MethodGet, path, nil) })
}

func balancerPath(parts ...string) string {
	path := "/load-balancer"
	for _, part := range parts {
		path += "/" + url.PathEscape(part)
	}
	return path
}

// BalancerPlans lists the load balancers' plans.
func (c *Client) BalancerPlans(ctx context.Context) ([]BalancerPlan, error) {
	return plainPages[BalancerPlan](ctx, c, balancerPath("plans"), nil)
}

// Balancers lists those that have all of labels, in full.
func (c *Client) Balancers(ctx context.Context, labels ...Label) ([]Balancer, error) {
	return plainPages[Balancer](ctx, c, balancerPath(), labels)
}

// Balancer reads one.
func (c *Client) Balancer(ctx context.Context, uuid string) (Balancer, error) {
	return plain[Balancer](ctx, c, http.MethodGet, balancerPath(uuid), nil)
}

// CreateBalancer returns one that has its DNS names, and is minutes from running.
func (c *Client) CreateBalancer(ctx context.Context, balancer Balancer) (Balancer, error) {
	return plain[Balancer](ctx, c, http.MethodPost, balancerPath(), balancer)
}

// ChangeBalancer changes the fields that are set.
func (c *Client) ChangeBalancer(ctx context.Context, uuid string, change Balancer) error {
	return c.do(ctx, http.MethodPatch, balancerPath(uuid), change)
}

// DeleteBalancer returns before the load balancer is gone.
func (c *Client) DeleteBalancer(ctx context.Context, uuid string) error {
	return c.remove(ctx, balancerPath(uuid))
}

// CreateFrontend adds one whose backend exists.
func (c *Client) CreateFrontend(ctx context.Context, balancer string, frontend Frontend) error {
	return c.do(ctx, http.MethodPost, balancerPath(balancer, "frontends"), frontend)
}

// DeleteFrontend removes one.
func (c *Client) DeleteFrontend(ctx context.Context, balancer, name string) error {
	return c.remove(ctx, balancerPath(balancer, "frontends", name))
}

// CreateFrontendRule adds one to a frontend.
func (c *Client) CreateFrontendRule(ctx context.Context, balancer, frontend string, rule FrontendRule) error {
	return c.do(ctx, http.MethodPost, balancerPath(balancer, "frontends", frontend, "rules"), rule)
}

// ReplaceFrontendRule puts a rule in the place of the one that has its name.
func (c *Client) ReplaceFrontendRule(ctx context.Context, balancer, frontend string, rule FrontendRule) error {
	return c.do(ctx, http.MethodPut, balancerPath(balancer, "frontends", frontend, "rules", rule.Name), rule)
}

// DeleteFrontendRule removes one from a frontend.
func (c *Client) DeleteFrontendRule(ctx context.Context, balancer, frontend, name string) error {
	return c.remove(ctx, balancerPath(balancer, "frontends", frontend, "rules", name))
}

// CreateBackend adds one.
func (c *Client) CreateBackend(ctx context.Context, balancer string, backend Backend) error {
	return c.do(ctx, http.MethodPost, balancerPath(balancer, "backends"), backend)
}

// DeleteBackend removes one that no frontend uses.
func (c *Client) DeleteBackend(ctx context.Context, balancer, name string) error {
	return c.remove(ctx, balancerPath(balancer, "backends", name))
}

// CreateMember adds one to a backend.
func (c *Client) CreateMember(ctx context.Context, balancer, backend string, member Member) error {
	return c.do(ctx, http.MethodPost, balancerPath(balancer, "backends", backend, "members"), member)
}

// ChangeMember changes the fields that are set.
func (c *Client) ChangeMember(ctx context.Context, balancer, backend, name string, change Member) error {
	return c.do(ctx, http.MethodPatch, balancerPath(balancer, "backends", backend, "members", name), change)
}

// DeleteMember removes one from a backend.
func (c *Client) DeleteMember(ctx context.Context, balancer, backend, name string) error {
	return c.remove(ctx, balancerPath(balancer, "backends", backend, "members", name))
}
