// Package ekssim adds EKS, Auto Scaling, SQS and EventBridge to a simulated AWS account. All of its state is under
// that account's lock.
//
// Where the sandbox runs API servers, a cluster's endpoint is a real one. It takes EKS's tokens, and the simulator plays
// the kubelets and controllers that it lacks.
package ekssim

import (
	"context"
	"time"

	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/awssim"
)

// Delays are how long AWS takes, before the sandbox scales them.
type Delays struct {
	Cluster, DeleteCluster time.Duration
	// Upgrade is a cluster's change of version, and Update any other change of one.
	Upgrade, Update            time.Duration
	Nodegroup, DeleteNodegroup time.Duration
	// Roll is a managed group's change of version, and Resize any other change of one.
	Roll, Resize   time.Duration
	Addon, Fargate time.Duration
	// Join is from an instance's launch until it is in service, and Terminate until it has left its group.
	Join, Terminate time.Duration
}

// UsualDelays are a new simulator's.
func UsualDelays() Delays {
	return Delays{
		Cluster: 10 * time.Minute, DeleteCluster: 3 * time.Minute, Upgrade: 10 * time.Minute, Update: 2 * time.Minute,
		Nodegroup: 2 * time.Minute, DeleteNodegroup: 3 * time.Minute, Roll: 10 * time.Minute, Resize: 20 * time.Second,
		Addon: 30 * time.Second, Fargate: 2 * time.Minute, Join: time.Minute, Terminate: time.Minute,
	}
}

// Sim holds the four services.
type Sim struct {
	// ctx ends what runs in the background.
	ctx     context.Context
	cloud   *awssim.Sim
	sandbox *sandbox.Sandbox
	offers  map[string]offer
	regions map[string]*region

	delays   Delays
	pageSize int
	leaks    bool
	// patience is the least time that a new managed group waits for its nodes to join.
	patience time.Duration
	// failure is what the next update ends with.
	failure *issue
}

// region is the services' state in one.
type region struct {
	*Sim

	name string
	aws  *awssim.Region

	clusters    map[string]*cluster
	replays     map[string]replay
	groups      map[string]*group
	queues      map[string]*queue
	queueFreeAt map[string]time.Time
	rules       map[string]*rule
}

// New adds the services to an account. They work in the background until ctx ends.
func New(ctx context.Context, cloud *awssim.Sim) *Sim {
	s := &Sim{
		ctx: ctx, cloud: cloud, sandbox: cloud.Sandbox, offers: catalogue(), regions: map[string]*region{},
		delays: UsualDelays(), pageSize: 100, patience: 20 * time.Second,
	}
	for _, service := range s.services() {
		cloud.Add(service)
	}
	cloud.BeforeCalls(s.notice)
	return s
}

func (s *Sim) region(aws *awssim.Region) *region {
	if s.regions[aws.Name] == nil {
		s.regions[aws.Name] = &region{
			Sim: s, name: aws.Name, aws: aws, clusters: map[string]*cluster{}, replays: map[string]replay{}, groups: map[string]*group{},
			queues: map[string]*queue{}, queueFreeAt: map[string]time.Time{}, rules: map[string]*rule{},
		}
	}
	return s.regions[aws.Name]
}

// notice catches up with what happened outside the four services.
func (s *Sim) notice() {
	for _, r := range s.regions {
		for _, g := range values(r.groups) {
			r.scale(g)
		}
		for _, c := range r.clusters {
			r.updateAddonHealth(c)
		}
	}
}

// when runs do under the lock, once a delay has passed and ready holds.
func (s *Sim) when(delay time.Duration, ready func() bool, do func()) {
	var try func()
	try = func() {
		if ready() {
			do()
		} else if s.ctx.Err() == nil {
			time.AfterFunc(20*time.Millisecond, func() { s.cloud.Do(try) })
		}
	}
	s.cloud.After(delay, try)
}

// epoch is the time as the JSON services write it.
func epoch() float64 { return float64(time.Now().UnixMilli()) / 1000 }

// SetPageSize cuts every listing after so many items.
func (s *Sim) SetPageSize(items int) { s.cloud.Do(func() { s.pageSize = items }) }

// SetPatience sets how long, at least, a managed group whose nodes cannot join takes to fail.
func (s *Sim) SetPatience(patience time.Duration) { s.cloud.Do(func() { s.patience = patience }) }

// LeakInterfaces makes each node that goes from now on leave an interface behind, as the VPC CNI sometimes does.
func (s *Sim) LeakInterfaces() { s.cloud.Do(func() { s.leaks = true }) }

// FailNextUpdate makes the next update of a cluster, node group or add-on end as Failed, with nothing changed.
func (s *Sim) FailNextUpdate(code, message string) {
	s.cloud.Do(func() { s.failure = &issue{code, message} })
}

// Patch starts one of EKS's own updates, which blocks others while the cluster's status reads ACTIVE. It takes so
// long, unscaled. The cluster must exist.
func (s *Sim) Patch(region, cluster string, takes time.Duration) {
	s.cloud.Do(func() {
		c := s.regions[region].clusters[cluster]
		u := &update{ID: awssim.UUID(), Status: inProgress, Type: "VersionUpdate", CreatedAt: epoch()}
		c.updates = append(c.updates, u)
		time.AfterFunc(takes, func() { s.cloud.Do(func() { u.Status = "Successful" }) })
	})
}
