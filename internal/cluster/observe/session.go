package observe

import (
	"context"
	"slices"
	"sync"

	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/cluster/records"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/node"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/provider"
)

// Session is a snapshot with the connections to its cluster, and with what has been read through them since. It is
// safe for concurrent use. What it learns stays in the session; only this package, while it builds a snapshot, writes
// that back.
type Session struct {
	model.View

	// Settings are those that kubeadm is run with. They begin as the snapshot's.
	Settings *kubeadm.Settings

	env    *Env
	learnt *learnt

	// newKey is made at most once, so that all control planes get the same.
	newKey func() kubeadm.Key

	clientMu sync.Mutex
	client   connect.API
}

// NewSession contacts nothing. From now on, the session says which machines serve as bastions.
func NewSession(env *Env, snapshot *model.Snapshot) *Session {
	latest := &learnt{env: env, states: map[*model.Machine]*model.State{}}
	s := &Session{View: model.View{Snapshot: snapshot, Latest: latest}, Settings: snapshot.Settings, env: env, learnt: latest}
	s.newKey = sync.OnceValue(func() kubeadm.Key { return s.AllKeys().Next() })
	env.Access.UseBastions(s.bastion)
	return s
}

// learnt is a session's model.Latest.
type learnt struct {
	env *Env

	mu sync.RWMutex
	// states has only the machines of which something new is known.
	states map[*model.Machine]*model.State
}

func (l *learnt) State(m *model.Machine) model.State {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if known := l.states[m]; known != nil {
		return *known
	}
	return m.Observed
}

func (l *learnt) Record(node string) (model.NodeRecord, bool) {
	return records.Nodes.Get(l.env.Store, node)
}

func (l *learnt) LegacyLogin(id string) bool {
	return slices.Contains(l.env.Identity.LegacyLogins(), id)
}

// Update changes what the session knows of a machine. change must replace values, not write through them.
func (s *Session) Update(m *model.Machine, change func(*model.State)) {
	s.learnt.mu.Lock()
	defer s.learnt.mu.Unlock()
	if s.learnt.states[m] == nil {
		s.learnt.states[m] = new(m.Observed)
	}
	change(s.learnt.states[m])
}

// commit moves what has been read into the snapshot that is being built.
func (s *Session) commit() {
	s.learnt.mu.Lock()
	defer s.learnt.mu.Unlock()
	for m, known := range s.learnt.states {
		m.Observed = *known
	}
	clear(s.learnt.states)
}

// finish ends an observation, and returns its snapshot.
func (s *Session) finish() *model.Snapshot {
	s.commit()
	if s.client != nil {
		s.client.Close()
	}
	return s.Snapshot
}

// bastion returns the node that a bastion's address names, with the machine to jump through: while it has two, the new
// one as soon as its host key is replaced. The machine has no ID if there is none yet.
func (s *Session) bastion(address string) (node config.Node, machine provider.Machine, ok bool) {
	n := s.Node(address)
	if n == nil || s.ExistingHosts {
		return node, machine, false
	}
	for _, m := range n.Machines() {
		if v := s.State(m); v.Exists() && (machine.ID == "" || s.env.Machines.HostKeyRotated(v.Instance)) {
			machine = v.Instance
		}
	}
	return n.Node, machine, true
}

// Connect reaches a machine.
func (s *Session) Connect(ctx context.Context, m *model.Machine) (node.Node, error) {
	return s.env.Machines.Connect(ctx, m.Config, s.State(m).Instance)
}

// Kubeadm returns the means to run kubeadm on a machine.
func (s *Session) Kubeadm(ctx context.Context, m *model.Machine) (node.Kubeadm, error) {
	conn, err := s.Connect(ctx, m)
	if err != nil {
		return nil, err
	}
	described := s.KubeadmNode(m)
	if described.ControlPlane && s.Settings.Encrypts {
		described.FirstKeys = s.firstKeys()
	}
	return conn.Kubeadm(s.Settings, described), nil
}

// Refresh waits for any kubeadm that a killed apply left running, and reads what it did.
func (s *Session) Refresh(ctx context.Context, m *model.Machine) (kubeadm.Status, error) {
	k, err := s.Kubeadm(ctx, m)
	if err == nil {
		err = s.ReadStatus(ctx, m, k)
	}
	return s.State(m).Status, err
}

// ReadStatus learns what kubeadm has left on a machine.
func (s *Session) ReadStatus(ctx context.Context, m *model.Machine, k node.Kubeadm) error {
	status, err := k.Status(ctx)
	if err == nil {
		s.Update(m, func(v *model.State) { v.Status = status })
	}
	return err
}
