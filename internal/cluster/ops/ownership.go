package ops

import (
	"context"

	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
)

func (r *Runner) claimNode(ctx context.Context, step *engine.Step, node kube.Node) error {
	client, err := r.AwaitAPI(ctx, step)
	if err != nil {
		return err
	}
	return client.Claim(ctx, node)
}

// claimNodeOf marks the Node of a machine that Strake has just reset, if its kubelet registered after the plan. With no
// record of a join left on the machine, that Node would pass for one that was joined by hand.
func (r *Runner) claimNodeOf(ctx context.Context, client connect.API, m *model.Machine) error {
	node, found, err := client.Node(ctx, m.Config.Name)
	facts := r.State(m).Facts
	if err != nil || !found || node.Claimed() || facts == nil || node.MachineID != facts.MachineID {
		return err
	}
	return client.Claim(ctx, node)
}

// claimRestoredNodes marks the Nodes that a backup lists as Strake's. Their machines may be gone, and the state new.
func claimRestoredNodes(ctx context.Context, client connect.API, names []string) error {
	nodes, err := client.Nodes(ctx)
	if err != nil {
		return err
	}
	return connect.Each(ctx, names, func(ctx context.Context, name string) error {
		if node, registered := nodes[name]; registered && !node.Claimed() && !node.TakenOver() {
			return client.Claim(ctx, node)
		}
		return nil
	})
}

// ourNode reads a node's Node as it is now, if it is ours. Someone else's is an error for a node that needs the name.
func (r *Runner) ourNode(ctx context.Context, client connect.API, n *model.Node) (node kube.Node, found bool, err error) {
	if node, found, err = client.Node(ctx, n.Name); err != nil || !found || r.OwnsNode(n, node) {
		return node, found, err
	}
	if n.Current != nil {
		err = model.ForeignNodeError(node)
	}
	return kube.Node{}, false, err
}

func (r *Runner) deleteNode(ctx context.Context, client connect.API, n *model.Node) error {
	node, found, err := r.ourNode(ctx, client, n)
	if err != nil || !found {
		return err
	}
	return client.DeleteNode(ctx, node)
}
