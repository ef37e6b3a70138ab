package selfmanaged

import (
	"context"
	"fmt"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/cluster/observe"
	"github.com/strake-k8s/strake/internal/cluster/ops"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/provider"
)

// Login connects to a node as its SSH user, and to no other.
func (c *Cluster) Login(ctx context.Context, node string) (*remote.Conn, error) {
	snapshot, err := observe.Machines(ctx, c.env)
	if err != nil {
		return nil, err
	}
	n := snapshot.Node(node)
	if n == nil {
		return nil, fmt.Errorf("there is no node %q; there are %s", node, someNames(snapshot.Nodes))
	}
	for _, m := range n.Machines() {
		switch machine := m.Observed.Instance; machine.Status {
		case provider.Running:
			return c.env.Access.Login(ctx, m.Config, machine)
		case provider.Stopped:
			return nil, fmt.Errorf("%s is stopped", node)
		}
	}
	return nil, fmt.Errorf("%s has no machine yet: run `strake apply`", node)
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
