package decortsim

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/strake-k8s/strake/internal/sandbox"
)

const (
	accountID   = 10
	vinsNetwork = "192.168.0.0/16"
)

// Cluster is a cluster with all that it was told, also what no call reads back.
type Cluster struct {
	ID                                                int
	Name, Description, Status, TechStatus, Plugin     string
	ResourceGroup, CatalogItem, ExternalNetwork, VINS int
	ExternalOnly, Balancer, HA                        bool
	// Sysctls are JSON objects. Documents are by the name of their parameter.
	Sysctls, SANs   []string
	Documents       map[string]string
	OIDCCertificate string
	Masters         *Group
	Workers         []*Group

	balancer, service         int
	frontends                 []string
	ownVINS                   bool
	addresses                 int
	created, updated, deleted time.Time
	work                      *work
}

// Group is the masters, or a group of workers.
type Group struct {
	ID                          int
	Name                        string
	CPU, RAM, Disk, SEP         int
	SEPPool, UserData           string
	Labels, Taints, Annotations []string
	Nodes                       []Node
}

// Node is a compute.
type Node struct {
	ID int
	// Public is set where the cluster has no load balancer.
	Name, Private, Public string
}

func (c *Cluster) groups() []*Group { return append([]*Group{c.Masters}, c.Workers...) }
func (c *Cluster) running() bool    { return c.Status == "ENABLED" && c.TechStatus == "STARTED" }
func (c *Cluster) key() string      { return fmt.Sprintf("decort-%d", c.ID) }

func (c *Cluster) workers() (n int) {
	for _, g := range c.Workers {
		n += len(g.Nodes)
	}
	return n
}

func (s *Sim) addNodes(c *Cluster, g *Group, n int) (ids []int) {
	for range n {
		id := s.newID()
		c.addresses++
		node := Node{ID: id, Name: fmt.Sprintf("s%d-g%d-c%d", c.service, g.ID, id),
			Private: fmt.Sprintf("192.168.%d.%d", c.addresses/200, 10+c.addresses%200)}
		if !c.Balancer {
			node.Public = s.sandbox.PublicAddress().String()
		}
		g.Nodes, ids = append(g.Nodes, node), append(ids, id)
	}
	return ids
}

// project tells the sandbox what should stand behind a cluster.
func (s *Sim) project(c *Cluster) {
	if c.Status == "DESTROYED" || c.Status == "MODELED" {
		s.sandbox.Clusters.Remove(c.key())
		return
	}
	behind := sandbox.Cluster{ID: c.key(), Stopped: c.TechStatus == "STOPPED" && c.Status != "CREATING"}
	for _, node := range c.Masters.Nodes {
		behind.ControlPlanes = append(behind.ControlPlanes, node.Name)
	}
	for _, g := range c.Workers {
		pool := sandbox.Pool{Labels: keyed(g.Labels), Taints: g.Taints}
		for _, node := range g.Nodes {
			pool.Nodes = append(pool.Nodes, node.Name)
		}
		behind.Workers = append(behind.Workers, pool)
	}
	s.sandbox.Clusters.Set(behind)
}

// work is a transition. It ends once its time and its number of calls have passed, and what is behind it is ready.
type work struct {
	ends  time.Time
	calls int
	// serves makes it wait for the cluster's API.
	serves bool
	// finish returns why the work failed, or "".
	finish func() string
	task   *task
}

type task struct {
	id, stage, failure string
	// result is JSON.
	result string
	ended  bool
}

// begin starts a transition that takes the platform so long.
func (s *Sim) begin(c *Cluster, takes time.Duration, w *work) {
	w.ends, w.calls = time.Now().Add(s.sandbox.Delay(takes)), w.calls+s.dialect.Lingering
	c.work, c.updated = w, time.Now()
	s.project(c)
	s.progress(c)
}

func (s *Sim) newTask(stage, result string) *task {
	id := make([]byte, 16)
	rand.Read(id)
	t := &task{id: fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:]), stage: stage, result: result}
	s.tasks[t.id] = t
	return t
}

// advance runs before each call.
func (s *Sim) advance() {
	for _, c := range s.clusters {
		if c.work != nil {
			c.work.calls--
			s.progress(c)
		}
	}
}

func (s *Sim) progress(c *Cluster) {
	w := c.work
	if w.calls > 0 || time.Now().Before(w.ends) {
		return
	}
	if w.serves {
		if _, err := s.sandbox.Clusters.Access(c.key()); errors.Is(err, sandbox.ErrPending) {
			return
		}
	}
	c.work = nil
	if failure := w.finish(); w.task != nil {
		w.task.ended, w.task.failure = true, failure
	}
	s.project(c)
}

// Clusters returns copies of those that are not destroyed.
func (s *Sim) Clusters() []Cluster {
	s.mu.Lock()
	defer s.mu.Unlock()
	clone := func(g *Group) *Group {
		copied := *g
		copied.Nodes = slices.Clone(g.Nodes)
		return &copied
	}
	var all []Cluster
	for _, c := range s.clusters {
		if c.Status == "DESTROYED" {
			continue
		}
		copied := *c
		copied.Masters, copied.Workers = clone(c.Masters), nil
		for _, g := range c.Workers {
			copied.Workers = append(copied.Workers, clone(g))
		}
		all = append(all, copied)
	}
	return all
}

// Requests returns the authorized calls since it was last called.
func (s *Sim) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	requests := s.requests
	s.requests = nil
	return requests
}

// FailNextTask makes the next task end with an error. A create then leaves a MODELED cluster.
func (s *Sim) FailNextTask(reason string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failure = reason
}

// State is a cluster's status and techStatus.
type State struct{ Status, TechStatus string }

// States returns each that a cluster can be in.
func States() []State {
	return []State{
		{"MODELED", "STOPPED"}, {"CREATING", "STOPPED"}, {"CREATED", "STOPPED"}, {"ENABLING", "STOPPED"},
		{"ENABLED", "STARTING"}, {"ENABLED", "STARTED"}, {"ENABLED", "STOPPING"}, {"ENABLED", "STOPPED"},
		{"DISABLING", "STARTED"}, {"DISABLED", "STOPPED"}, {"DELETING", "STOPPED"}, {"DELETED", "STOPPED"},
		{"RESTORING", "STOPPED"}, {"DESTROYING", "STOPPED"}, {"DESTROYED", "STOPPED"},
	}
}

// Force puts the newest cluster into a state, in which it stays until a call changes it.
func (s *Sim) Force(state State) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.clusters[len(s.clusters)-1]
	c.Status, c.TechStatus, c.work = state.Status, state.TechStatus, nil
	s.project(c)
}

// Describe sets the newest cluster's description, as its owner can in the platform's console.
func (s *Sim) Describe(description string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clusters[len(s.clusters)-1].Description = description
}
