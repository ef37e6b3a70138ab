// Package upcloudsim simulates the parts of UpCloud's API 1.3 that a cluster needs.
package upcloudsim

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/strake-k8s/strake/internal/sandbox"
)

// The credentials that the simulator takes.
const (
	Username = "sandbox"
	Password = "dummy-upcloud-password"
	Token    = "ucat_dummy_sandbox_token"
)

// Sim is one account.
type Sim struct {
	sb  *sandbox.Sandbox
	mux *http.ServeMux

	mu sync.Mutex
	// Each is in the order of creation.
	servers   []*server
	storages  []*storage
	networks  []*network
	groups    []*group
	balancers []*balancer
	boots     []Boot
	coreQuota int
	user      string
	// prices is nil unless SetPrices has replaced the simulator's own.
	prices json.RawMessage
}

// New returns an empty account.
func New(sb *sandbox.Sandbox) *Sim {
	s := &Sim{sb: sb, mux: http.NewServeMux(), coreQuota: 1000, user: Username}
	s.catalogRoutes()
	s.priceRoutes()
	s.serverRoutes()
	s.firewallRoutes()
	s.storageRoutes()
	s.networkRoutes()
	s.groupRoutes()
	s.balancerRoutes()
	s.route("Unknown", "/", func(*request) reply { return refuse(404, "NOT_FOUND", "The simulator has no such call.") })
	return s
}

// Prefixes is part of sandbox.Simulator.
func (*Sim) Prefixes() []string { return []string{"/1.3/"} }

// Env is part of sandbox.Simulator.
func (s *Sim) Env() []string {
	return []string{"UPCLOUD_API_URL=" + s.sb.URL, "UPCLOUD_USERNAME=" + Username, "UPCLOUD_PASSWORD=" + Password}
}

func (s *Sim) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	r.URL.Path = "/" + strings.Trim(strings.TrimPrefix(r.URL.Path, "/1.3"), "/")
	s.mux.ServeHTTP(w, r)
}

// Resources is part of sandbox.Simulator.
func (s *Sim) Resources() (all []sandbox.Resource) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.advance()
	add := func(kind string, e *entity) {
		tags := map[string]string{}
		for _, l := range e.labels {
			tags[l.Key] = l.Value
		}
		all = append(all, sandbox.Resource{Kind: "upcloud:" + kind, ID: e.uuid, Name: e.name, Tags: tags})
	}
	for _, one := range s.servers {
		add("server", &one.entity)
	}
	for _, one := range s.storages {
		add("storage", &one.entity)
	}
	for _, one := range s.networks {
		add("network", &one.entity)
	}
	for _, one := range s.groups {
		add("server-group", &one.entity)
	}
	for _, one := range s.balancers {
		add("load-balancer", &one.entity)
	}
	return all
}

// Boot is a start of a server's system.
type Boot struct {
	Hostname string
	// Public says that it had a public interface then, and Filtered that its firewall was on and had rules.
	Public, Filtered bool
}

// Boots returns all so far, in order.
func (s *Sim) Boots() []Boot {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.boots)
}

// SetCoreQuota sets how many cores the account's servers may have together.
func (s *Sim) SetCoreQuota(cores int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.coreQuota = cores
}

// SetUser sets whose the credentials are said to be.
func (s *Sim) SetUser(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.user = name
}

// Hold puts a server in the state maintenance or error, as UpCloud may at any time. An empty state ends that.
func (s *Sim) Hold(uuid, state string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if one, ok := byUUID(s.servers, uuid); ok {
		one.held = state
	}
}

// entity is what all objects have.
type entity struct {
	uuid, name, zone string
	labels           labels
	made             time.Time
}

func (e *entity) base() *entity { return e }

type based interface{ base() *entity }

// newEntity gives it a UUID whose first byte tells its kind.
func newEntity(kind byte, name, zone string, labels labels) entity {
	var b [16]byte
	rand.Read(b[:])
	b[0], b[6], b[8] = kind, 0x40|b[6]&0xf, 0x80|b[8]&0x3f
	uuid := fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
	return entity{uuid: uuid, name: name, zone: zone, labels: labels, made: time.Now()}
}

func byUUID[T based](all []T, uuid string) (found T, ok bool) {
	if i := slices.IndexFunc(all, func(one T) bool { return one.base().uuid == uuid }); i >= 0 {
		return all[i], true
	}
	return found, false
}

func remove[T comparable](all []T, one T) []T {
	return slices.DeleteFunc(all, func(other T) bool { return other == one })
}

// phase is something that takes time. Even with no delay a client has to ask twice, or wait a moment.
type phase struct {
	ends  time.Time
	looks int
}

func (s *Sim) begin(cloud time.Duration) *phase {
	return &phase{ends: time.Now().Add(s.sb.Delay(cloud))}
}

func (p *phase) look() {
	if p != nil {
		p.looks++
	}
}

func (p *phase) over() bool {
	late := time.Since(p.ends)
	return late >= 0 && p.looks > 0 || late > 250*time.Millisecond
}

// advance ends the phases whose time has come.
func (s *Sim) advance() {
	for _, one := range s.servers {
		s.advanceServer(one)
	}
	for _, one := range slices.Clone(s.balancers) {
		s.advanceBalancer(one)
	}
}

func parseAddress(text string) netip.Addr {
	address, _ := netip.ParseAddr(text)
	return address
}
