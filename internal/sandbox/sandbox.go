// Package sandbox is what the simulated clouds plug into: one loopback server, a record of calls, faults on demand,
// and machines and API servers to stand behind what they simulate.
package sandbox

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"
)

// Simulator is one cloud's API.
type Simulator interface {
	http.Handler

	// Prefixes are the beginnings of its paths. The longest match gets a request, and "/" takes what is left.
	Prefixes() []string
	// Env returns NAME=value for each variable that points a client at it. NAME= takes a variable away.
	Env() []string
	// Resources returns the live objects that clients made, whether or not listings show them yet.
	Resources() []Resource
}

// Resource is a live object.
type Resource struct {
	// Kind has its service in front: "ec2:instance", "upcloud:storage".
	Kind string `json:"kind"`
	ID   string `json:"id"`
	// Name is the same each time that one file is applied. An object whose name has a random part leaves it out.
	Name string            `json:"name,omitempty"`
	Tags map[string]string `json:"tags,omitempty"`
}

// Options say what stands behind the simulators. With none, nothing boots and every delay is zero.
type Options struct {
	Machines Machines
	Clusters Clusters
	// DelayScale is what simulated delays are multiplied by.
	DelayScale float64
}

// Sandbox serves simulators.
type Sandbox struct {
	// URL has no path.
	URL string
	// Machines and Clusters are never nil.
	Machines Machines
	Clusters Clusters

	server *http.Server

	mu         sync.Mutex
	simulators []Simulator
	calls      []Call
	faults     []*armed
	scale      float64
	lag        time.Duration
	addresses  int
	active     int
}

// Start listens on a free loopback port.
func Start(ctx context.Context, options Options) (*Sandbox, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &Sandbox{
		URL:      "http://" + listener.Addr().String(),
		Machines: cmp.Or[Machines](options.Machines, noMachines{}),
		Clusters: cmp.Or[Clusters](options.Clusters, noClusters{}),
		scale:    options.DelayScale,
	}
	s.server = &http.Server{Handler: s.route(s.control()), ReadHeaderTimeout: time.Minute}
	go func() { _ = s.server.Serve(listener) }() // It ends with Close.
	return s, nil
}

// Close stops serving. Machines and Clusters are closed by whoever made them.
func (s *Sandbox) Close() error { return s.server.Close() }

// Add plugs a simulator in.
func (s *Sandbox) Add(simulator Simulator) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.simulators = append(s.simulators, simulator)
}

func (s *Sandbox) plugged() []Simulator {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.simulators)
}

// route is no ServeMux, which would clean the path of an S3 key.
func (s *Sandbox) route(control http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/_sandbox/") {
			control.ServeHTTP(w, r)
			return
		}
		handler, longest := http.NotFoundHandler(), 0
		for _, simulator := range s.plugged() {
			for _, prefix := range simulator.Prefixes() {
				if len(prefix) > longest && strings.HasPrefix(r.URL.Path, prefix) {
					handler, longest = simulator, len(prefix)
				}
			}
		}
		handler.ServeHTTP(w, r)
	}
}

// Environ returns an environment, such as os.Environ(), with every client in it pointed at the sandbox.
func (s *Sandbox) Environ(base []string) []string {
	settings := []string{"STRAKE_SANDBOX_URL=" + s.URL, "AWS_EC2_METADATA_DISABLED=true"}
	for _, simulator := range s.plugged() {
		settings = append(settings, simulator.Env()...)
	}
	// One that is left over, such as AWS_ENDPOINT_URL_EC2 or AWS_PROFILE, could lead to a real account.
	env := slices.DeleteFunc(slices.Clone(base), func(v string) bool {
		return slices.ContainsFunc([]string{"AWS_", "UPCLOUD_", "DECORT_", "STRAKE_BACKUP_"}, func(prefix string) bool { return strings.HasPrefix(v, prefix) })
	})
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		env = slices.DeleteFunc(env, func(v string) bool { return strings.HasPrefix(v, name+"=") })
		if value != "" {
			env = append(env, setting)
		}
	}
	return env
}

// Resources returns the live objects of all simulators, by kind, name and id.
func (s *Sandbox) Resources() []Resource {
	all := []Resource{}
	for _, simulator := range s.plugged() {
		all = append(all, simulator.Resources()...)
	}
	slices.SortFunc(all, func(a, b Resource) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
	})
	return all
}

// Delay returns how long the sandbox takes over what takes the real cloud so long.
func (s *Sandbox) Delay(cloud time.Duration) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Duration(float64(cloud) * s.scale)
}

// SetDelayScale sets what Delay multiplies by.
func (s *Sandbox) SetDelayScale(scale float64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.scale = scale
}

// Listed reports whether listings show an object that was made at a time.
func (s *Sandbox) Listed(made time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(made) >= s.lag
}

// SetListingLag sets how long a new object stays out of listings. It is not scaled.
func (s *Sandbox) SetListingLag(lag time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lag = lag
}

// PublicAddress returns an address that it has not returned before, and that the internet does not route: from two of
// the ranges for documentation, and when those run out, from the one for benchmarks.
func (s *Sandbox) PublicAddress() netip.Addr {
	s.mu.Lock()
	defer s.mu.Unlock()
	const first, each = 10, 240
	n := s.addresses
	s.addresses++
	host := byte(first + n%each)
	switch block := n / each; block {
	case 0:
		return netip.AddrFrom4([4]byte{203, 0, 113, host})
	case 1:
		return netip.AddrFrom4([4]byte{192, 0, 2, host})
	default:
		return netip.AddrFrom4([4]byte{198, 18 + byte(block>>8&1), byte(block), host})
	}
}
