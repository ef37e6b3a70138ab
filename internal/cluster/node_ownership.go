package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/kube/etcd"
)

func nodeMarkAddress(node string) engine.Address { return engine.At("node-mark", node) }

// ownsNode reports whether the Node with a node's name is one that Strake joined. The name proves nothing.
func (w *world) ownsNode(m *member, node kube.Node) bool {
	for _, s := range m.sites() {
		v := s.get()
		sameAddress := v.address.IsValid() && v.address == node.InternalIP
		if v.exists() && sameAddress || v.facts != nil && node.MachineID != "" && v.facts.MachineID == node.MachineID {
			// A kubelet that works on a machine where Strake has run no kubeadm was joined by hand.
			byHand := len(m.outgoing) == 0 && v.facts != nil && !v.status.Began && node.Ready
			return !byHand || node.Claimed()
		}
	}
	if node.Claimed() || node.TakenOver() {
		return node.Claimed()
	}
	// What is left is an unmarked Node, whose machine is gone if it was ours.
	record, recorded := nodeRecords.Get(w.Store, m.Name)
	switch {
	case node.InternalIP.IsValid() && record.Address == node.InternalIP:
		return true
	case recorded && record == nodeRecord{}:
		// Only a restore makes an empty record, for a node that the backup lists as Strake's.
		return true
	}
	// A kubelet that works on another machine may have taken over a Node that was ours.
	return node.HasMetadata() && (!node.Ready || !node.InternalIP.IsValid())
}

// hasOurNode reports whether the plan saw a Node of ours with a node's name.
func (w *world) hasOurNode(m *member) bool {
	return w.api.has(m.Name) && w.ownsNode(m, w.api.nodes[m.Name])
}

func foreignNodeError(node kube.Node) error {
	where := "no known machine"
	if node.InternalIP.IsValid() {
		where = node.InternalIP.String()
	}
	return fmt.Errorf("the cluster has a Node %s that Strake did not join, on %s. Give the file's node another name, "+
		"or, if that Node is not needed, remove it with `kubectl drain %[1]s` and `kubectl delete node %[1]s`", node.Name, where)
}

// planOwnership refuses to work under the name of someone else's Node, and marks those of ours that have no mark.
func (p *planner) planOwnership() error {
	errs := []error{p.refuseUnknownHosts()}
	for _, m := range p.members {
		node, registered := p.api.nodes[m.Name]
		if !registered || p.frozen(m) {
			continue
		}
		switch ours := p.ownsNode(m, node); {
		case !ours && m.site != nil:
			errs = append(errs, foreignNodeError(node))
		case !ours:
			p.warnf("the Node %s is not the one that Strake joined, so it stays", m.Name)
			if len(m.outgoing) == 0 {
				p.before = append(p.before, func() error { return nodeRecords.Delete(p.Store, m.Name) })
			}
		case m.site != nil && node.MachineID != "" && !node.Claimed():
			address := nodeMarkAddress(m.Name)
			p.add(engine.Resource{
				Address: address, Layer: engine.Kubernetes,
				Diff: engine.Diff{Action: engine.Update, Reason: "its Node is not marked as Strake's yet"},
				Up:   func(ctx context.Context, step *engine.Step) error { return p.claimNode(ctx, step, node) },
			})
			// Entering a new machine overwrites the recorded address, which may be all that shows whose the Node is.
			p.after(hostAddress(m.Name), address)
		}
	}
	return errors.Join(errs...)
}

func (w *world) claimNode(ctx context.Context, step *engine.Step, node kube.Node) error {
	client, err := w.awaitAPI(ctx, step)
	if err != nil {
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
	return each(ctx, names, func(ctx context.Context, name string) error {
		if node, registered := nodes[name]; registered && !node.Claimed() && !node.TakenOver() {
			return client.Claim(ctx, node)
		}
		return nil
	})
}

// ourNode reads a node's Node as it is now, if it is ours. Someone else's is an error for a node that needs the name.
func (w *world) ourNode(ctx context.Context, client connect.API, m *member) (node kube.Node, found bool, err error) {
	if node, found, err = client.Node(ctx, m.Name); err != nil || !found || w.ownsNode(m, node) {
		return node, found, err
	}
	if m.site != nil {
		err = foreignNodeError(node)
	}
	return kube.Node{}, false, err
}

func (w *world) deleteNode(ctx context.Context, client connect.API, m *member) error {
	node, found, err := w.ourNode(ctx, client, m)
	if err != nil || !found {
		return err
	}
	return client.DeleteNode(ctx, node)
}

// ownsEtcdMember reports whether a member that is on none of the cluster's machines is one that Strake may remove.
func (w *world) ownsEtcdMember(stale etcd.Member) bool {
	// One that never started holds no data, and is what a join that failed leaves.
	if !stale.Started {
		return true
	}
	if node, registered := w.api.nodes[stale.Name]; registered {
		m := w.member(stale.Name)
		return m == nil && node.Claimed() || m != nil && w.ownsNode(m, node)
	}
	return slices.ContainsFunc(w.members, func(m *member) bool {
		record, recorded := nodeRecords.Get(w.Store, m.Name)
		return recorded && (m.Name == stale.Name || stale.PeerAddress.IsValid() && record.Address == stale.PeerAddress)
	})
}
