package selfmanaged

import (
	"context"
	"fmt"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/cluster/observe"
	"github.com/strake-k8s/strake/internal/cluster/ops"
	"github.com/strake-k8s/strake/internal/node"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/provider"
)

// Nodes reaches nodes one by one, for commands that must work while others are down.
type Nodes struct {
	env     *observe.Env
	session *observe.Session
}

// Nodes lists the machines. It contacts none.
func (c *Cluster) Nodes(ctx context.Context) (Nodes, error) {
	snapshot, err := observe.Machines(ctx, c.env)
	if err != nil {
		return Nodes{}, err
	}
	return Nodes{c.env, observe.NewSession(c.env, snapshot)}, nil
}

// All returns every node.
func (s Nodes) All() []*model.Node { return s.session.Nodes }

// Named returns the node of that name, or else those of the pool.
func (s Nodes) Named(name string) (nodes []*model.Node, pool bool, err error) {
	if n := s.session.Node(name); n != nil {
		return []*model.Node{n}, false, nil
	}
	if nodes = model.Filter(s.All(), func(n *model.Node) bool { return n.Pool == name }); len(nodes) > 0 {
		return nodes, true, nil
	}
	if _, pool = s.env.File.Pools[name]; pool {
		return nil, true, fmt.Errorf("the pool %s has no nodes", name)
	}
	return nil, false, fmt.Errorf("there is no node or pool %q; the nodes are %s", name, someNames(s.All()))
}

// running returns the machine of a node that runs.
func (s Nodes) running(node string) (*model.Machine, error) {
	n := s.session.Node(node)
	if n == nil {
		return nil, fmt.Errorf("there is no node %q; there are %s", node, someNames(s.All()))
	}
	for _, m := range n.Machines() {
		switch m.Observed.Instance.Status {
		case provider.Running:
			return m, nil
		case provider.Stopped:
			return nil, fmt.Errorf("%s is stopped", node)
		}
	}
	return nil, fmt.Errorf("%s has no machine yet: run `strake apply`", node)
}

// Running reports whether the provider has a machine running for a node.
func (s Nodes) Running(node string) bool {
	_, err := s.running(node)
	return err == nil
}

// Login connects to a node as its SSH user.
func (s Nodes) Login(ctx context.Context, node string) (*remote.Conn, error) {
	m, err := s.running(node)
	if err != nil {
		return nil, err
	}
	return s.env.Access.Login(ctx, m.Config, m.Observed.Instance)
}

// Diagnose connects to a node as Strake does for its own work.
func (s Nodes) Diagnose(ctx context.Context, name string) (node.Diagnostics, error) {
	m, err := s.running(name)
	if err != nil {
		return nil, err
	}
	return s.session.Connect(ctx, m)
}

// DiagnosticAPI returns a client whether or not the API is ready.
func (s Nodes) DiagnosticAPI(ctx context.Context) (connect.API, error) {
	return s.session.DiagnosticAPI(ctx)
}

func someNames(nodes []*model.Node) string {
	const most = 10
	var names []string
	for _, n := range nodes[:min(most, len(nodes))] {
		names = append(names, n.Name)
	}
	if len(nodes) > most {
		names = append(names, "…")
	}
	return strings.Join(names, ", ")
}

// Inventory returns an Ansible inventory of the nodes that have machines. It contacts none.
func (c *Cluster) Inventory(ctx context.Context, format v1.InventoryFormat) ([]byte, error) {
	snapshot, err := observe.Machines(ctx, c.env)
	if err != nil {
		return nil, err
	}
	return ops.NewRunner(c.env, snapshot).Inventory(format)
}
