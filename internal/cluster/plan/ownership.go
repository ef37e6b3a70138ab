package plan

import (
	"errors"
	"fmt"
	"slices"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
)

// planOwnership refuses to work under the name of someone else's Node, and marks those of ours that have no mark.
func (p *planner) planOwnership() error {
	errs := []error{p.refuseUnknownHosts()}
	for _, n := range p.Nodes {
		node, registered := p.API.Nodes[n.Name]
		if !registered || p.excluded(n) {
			continue
		}
		switch ours := p.OwnsNode(n, node); {
		case !ours && n.Current != nil:
			errs = append(errs, model.ForeignNodeError(node))
		case !ours:
			p.warnf("the Node %s is not the one that Strake joined, so it stays", n.Name)
			if len(n.Outgoing) == 0 {
				p.state.Forget = append(p.state.Forget, n.Name)
			}
		case n.Current != nil && node.MachineID != "" && !node.Claimed():
			address := model.NodeMarkAddress(n.Name)
			p.add(model.Change{
				Address: address, Layer: engine.Kubernetes,
				Diff: engine.Diff{Action: engine.Update, Reason: "its Node is not marked as Strake's yet"},
				Up:   model.ClaimNode{Node: node},
			})
			// Preparing a new machine overwrites the recorded address, which may be all that shows whose the Node is.
			p.after(model.HostAddress(n.Name), address)
		}
	}
	return errors.Join(errs...)
}

// refuseUnknownHosts stops a run whose state is an older copy, on existing hosts. No listing shows those, but their Nodes do.
func (p *planner) refuseUnknownHosts() error {
	var unknown []string
	for name, node := range p.API.Nodes {
		if p.ExistingHosts && node.Claimed() && node.Ready && p.Node(name) == nil {
			unknown = append(unknown, name)
		}
	}
	if len(unknown) == 0 {
		return nil
	}
	slices.Sort(unknown)
	return fmt.Errorf("%w with those nodes in the file", model.OlderStateError(p.File.Name, "joined "+model.FirstFew(unknown)))
}
