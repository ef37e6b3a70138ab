package policy

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"sync"
	"time"

	"github.com/strake-k8s/strake/internal/node/apiclient"
	"github.com/strake-k8s/strake/internal/node/system"
)

const (
	checkInterval = 5 * time.Second
	// pause follows each round, so that a burst of changes takes few.
	pause = 20 * time.Millisecond
	// podPatience is how long a new pod's start waits for the watch to show that pod.
	podPatience = 3 * time.Second
	// forgetAfter is how long an address is held for a pod that the API does not show.
	forgetAfter = 5 * time.Minute
)

// Enforcer keeps a node's table in step with the cluster. Until it has read the cluster, the table stays as it is.
type Enforcer struct {
	Node    string
	Address netip.Addr
	Table   Table
	Connect apiclient.Connect
	// Done gets a value, unless it is full, when Status has changed.
	Done chan<- struct{}

	once    sync.Once
	changed chan struct{}

	mu       sync.Mutex
	own      netip.Prefix
	starting map[netip.Addr]*startingPod
	current  bool
	err      error
}

// startingPod is a pod that has just been given an address.
type startingPod struct {
	uid   string
	since time.Time
	// covered is closed by the first round whose rules know of the pod, or shut its address off.
	covered chan struct{}
}

// workloads are followed only while there is a policy. Most clusters have none, and their nodes need not see every pod.
type workloads struct {
	pods       *apiclient.Cache[*Pod]
	namespaces *apiclient.Cache[Labels]
	stop       context.CancelFunc
}

func (e *Enforcer) init() {
	e.once.Do(func() { e.changed, e.starting = make(chan struct{}, 1), map[netip.Addr]*startingPod{} })
}

func (e *Enforcer) wake() {
	select {
	case e.changed <- struct{}{}:
	default:
	}
}

// SetCIDR tells the node's pod CIDR.
func (e *Enforcer) SetCIDR(own netip.Prefix) {
	e.init()
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.own != own {
		e.own = own
		e.wake()
	}
}

// Status reports whether any round has brought the kernel to the cluster's policies, and why the last one failed.
func (e *Enforcer) Status() (current bool, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.current, e.err
}

// Admit returns once the kernel has the rules for a pod that has just been given an address. Its containers start
// only after that, so not even a first packet passes that should not, or is lost that should.
func (e *Enforcer) Admit(ctx context.Context, uid string, address netip.Addr) error {
	e.init()
	pod := &startingPod{uid: uid, since: time.Now(), covered: make(chan struct{})}
	e.mu.Lock()
	maps.DeleteFunc(e.starting, func(_ netip.Addr, earlier *startingPod) bool { return earlier.uid == uid })
	e.starting[address] = pod
	e.mu.Unlock()
	e.wake()
	defer time.AfterFunc(podPatience, e.wake).Stop()
	select {
	case <-pod.covered:
		return nil
	case <-ctx.Done():
		if _, err := e.Status(); err != nil {
			return err
		}
		return errors.New("the agent has not been able to read the NetworkPolicies")
	}
}

// Run ends with ctx, and leaves the table as it is.
func (e *Enforcer) Run(ctx context.Context) {
	e.init()
	source := func(path string) apiclient.Source {
		return apiclient.Source{Connect: e.Connect, Path: path, Changed: e.changed}
	}
	policies := apiclient.Follow[policyObject](ctx, source("/apis/networking.k8s.io/v1/networkpolicies"))
	var following *workloads
	for checks := time.Tick(checkInterval); system.Sleep(ctx, pause) == nil; {
		select {
		case <-ctx.Done():
		case <-e.changed:
		case <-checks:
			e.Table.Check()
		}
		cluster := Cluster{Policies: policies.Items()}
		switch {
		case len(cluster.Policies) > 0 && following == nil:
			ctx, stop := context.WithCancel(ctx)
			following = &workloads{
				apiclient.Follow[podObject](ctx, source("/api/v1/pods")), apiclient.Follow[namespaceObject](ctx, source("/api/v1/namespaces")), stop,
			}
		case len(cluster.Policies) > 0:
			if cluster.Pods, cluster.Namespaces = following.pods.Items(), following.namespaces.Items(); cluster.Pods != nil && cluster.Namespaces != nil {
				e.round(cluster)
			}
		case cluster.Policies != nil:
			if following != nil {
				following.stop()
				following = nil
			}
			e.round(cluster)
		}
	}
}

func (e *Enforcer) round(cluster Cluster) {
	e.mu.Lock()
	own, starting := e.own, maps.Clone(e.starting)
	e.mu.Unlock()
	if !own.IsValid() {
		return
	}
	cluster.Starting = map[netip.Addr]string{}
	for address, pod := range starting {
		cluster.Starting[address] = pod.uid
	}
	var err error
	if len(cluster.Policies) == 0 {
		err = e.Table.Delete()
	} else {
		err = e.Table.Write(Compile(cluster, e.Node, e.Address, own))
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	if err == nil {
		e.release(cluster, starting)
	}
	if first := err == nil && !e.current; first || (err == nil) != (e.err == nil) {
		select {
		case e.Done <- struct{}{}:
		default:
		}
	}
	e.current, e.err = e.current || err == nil, err
}

// release lets the pods start that a round has covered, and forgets those that are gone. An address stays with its pod
// until then, since the API may go on showing an earlier one.
func (e *Enforcer) release(cluster Cluster, starting map[netip.Addr]*startingPod) {
	known := map[string]bool{}
	for _, pod := range cluster.Pods {
		if pod.Node == e.Node {
			known[pod.UID] = true
		}
	}
	for address, pod := range starting {
		select {
		case <-pod.covered:
			if !known[pod.uid] && time.Since(pod.since) > forgetAfter && e.starting[address] == pod {
				delete(e.starting, address)
			}
		default:
			// A pod that is not known yet starts with its address shut off.
			if known[pod.uid] || len(cluster.Policies) == 0 || time.Since(pod.since) >= podPatience {
				close(pod.covered)
			}
		}
	}
}
