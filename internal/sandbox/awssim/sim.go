// Package awssim simulates one AWS account: EC2, network and classic load balancers, IAM, STS, S3, SSM's public parameters
// and the price list.
// Other services join the same endpoint through Sim.Add.
//
// One lock guards everything. Handlers and After's functions run under it, and other code takes it with Sim.Do.
// The methods in controls.go, which are for tests, take it themselves.
package awssim

import (
	"crypto/rand"
	"encoding/hex"
	"slices"
	"sort"
	"strings"
	"sync"
	"time"

	"github.com/strake-k8s/strake/internal/sandbox"
)

// The account, and the user whose keys Env hands out.
const (
	Account   = "123456789012"
	UserARN   = "arn:aws:iam::" + Account + ":user/sandbox"
	AccessKey = "sandbox-access-key"
	SecretKey = "sandbox-secret-key"
)

// Sim is the account.
type Sim struct {
	Sandbox *sandbox.Sandbox

	mu          sync.Mutex
	services    map[string]*Service
	regions     map[string]*Region
	credentials map[string]credential
	events      []event
	hooks       []func()
	iam         iam
	buckets     map[string]*bucket

	policy     []Policy            // the user's; nil allows everything
	others     map[string][]Policy // those of the users from AddUser, by ARN
	used       map[string]bool
	quotas     map[Quota]int
	capacity   map[[2]string]int
	brokenKeys map[string]bool
}

// New returns an account that holds only what AWS puts into a new one.
func New(sb *sandbox.Sandbox) *Sim {
	sim := &Sim{
		Sandbox: sb, services: map[string]*Service{}, regions: map[string]*Region{},
		credentials: map[string]credential{AccessKey: {Caller: Caller{ARN: UserARN, ID: "AIDASANDBOX"}, secret: SecretKey}},
		iam:         newIAM(), buckets: map[string]*bucket{}, others: map[string][]Policy{},
		used: map[string]bool{}, quotas: defaultQuotas(), capacity: map[[2]string]int{}, brokenKeys: map[string]bool{},
	}
	for _, service := range []Service{sim.ec2Service(), sim.elbService(), sim.iamService(), stsService(), ssmService(), pricingService(), sim.s3Service()} {
		sim.Add(service)
	}
	if machines, ok := sb.Machines.(gateways); ok {
		machines.Serve(guestHost, guestPort, sim.FromVPC)
	}
	return sim
}

// Prefixes takes every path that no other simulator wants.
func (*Sim) Prefixes() []string { return []string{"/"} }

// Env points the AWS SDKs at the simulator, and away from the user's own profiles.
func (sim *Sim) Env() []string {
	return []string{
		"AWS_ENDPOINT_URL=" + sim.Sandbox.URL, "AWS_ACCESS_KEY_ID=" + AccessKey, "AWS_SECRET_ACCESS_KEY=" + SecretKey,
		"AWS_REGION=us-east-1", "AWS_CONFIG_FILE=/dev/null", "AWS_SHARED_CREDENTIALS_FILE=/dev/null",
	}
}

// Resources returns what clients made and have not deleted.
func (sim *Sim) Resources() (all []sandbox.Resource) {
	sim.Do(func() {
		for _, service := range sim.services {
			if service.Resources != nil {
				all = append(all, service.Resources()...)
			}
		}
	})
	return all
}

// Do runs f under the lock, after everything that has come due.
func (sim *Sim) Do(f func()) {
	sim.mu.Lock()
	defer sim.mu.Unlock()
	sim.advance()
	for _, hook := range sim.hooks {
		hook()
		sim.advance()
	}
	f()
	if sim.Sandbox.Machines.Real() {
		for _, region := range sim.regions {
			region.describeMachines()
		}
	}
}

// BeforeCalls has f run under the lock before every call of any service, and before every Do.
func (sim *Sim) BeforeCalls(f func()) { sim.Do(func() { sim.hooks = append(sim.hooks, f) }) }

type event struct {
	due time.Time
	run func()
}

// After runs f under the lock, once the sandbox's share of a real delay has passed. Without delays that is
// before the next request.
func (sim *Sim) After(delay time.Duration, f func()) { sim.schedule(sim.Sandbox.Delay(delay), f) }

func (sim *Sim) schedule(wait time.Duration, f func()) {
	due := time.Now().Add(wait)
	at := sort.Search(len(sim.events), func(i int) bool { return sim.events[i].due.After(due) })
	sim.events = slices.Insert(sim.events, at, event{due, f})
	if wait > 0 {
		time.AfterFunc(wait, func() { sim.Do(func() {}) })
	}
}

func (sim *Sim) advance() {
	for len(sim.events) > 0 && !sim.events[0].due.After(time.Now()) {
		next := sim.events[0]
		sim.events = sim.events[1:]
		next.run()
	}
}

// Hex returns n random hexadecimal digits.
func Hex(n int) string {
	raw := make([]byte, (n+1)/2)
	_, _ = rand.Read(raw) // It never fails.
	return hex.EncodeToString(raw)[:n]
}

// UUID returns a random id in the form of a UUID.
func UUID() string { return strings.Join([]string{Hex(8), Hex(4), Hex(4), Hex(4), Hex(12)}, "-") }

func newID(prefix string) string { return prefix + "-0" + Hex(16) }

func now() string { return Timestamp(time.Now()) }
