package plan

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
)

// protection plans a change to a node's marks. The state takes it up as every apply begins.
func (p *planner) protection(n *model.Node) {
	// A plan that leaves changes for later cannot tell whether they take something from the node.
	if n.Current == nil || n.Protect == nil && (p.partial || p.File.Stopped) {
		return
	}
	wanted := n.Protected()
	record, known := p.Record(n.Name)
	marked, read := p.ProtectMark(n.Current.Observed)
	// Every apply that marks a machine records that, so this state and file are from before the node was protected.
	if n.Protect == nil && marked && !record.Protect {
		p.warnf("%s is marked as protected, which neither the file nor the state says, so they may be older copies. It stays protected "+
			"unless the file says `protect: false`", n.Name)
		return
	}
	remark := read && marked != wanted && !n.Skipped()
	if !remark && (!known || record.Protect == wanted) {
		return
	}
	r := model.Change{
		Address: engine.At("protection", n.Name), Layer: engine.Infrastructure,
		After: []engine.Address{model.MachineAddress(n.Name)},
		Diff: engine.Diff{
			Action: engine.Update, Reason: "it is marked, to hold if the node leaves the file or the state is lost",
			Fields: []engine.Field{{Path: "protect", From: strconv.FormatBool(!wanted), To: strconv.FormatBool(wanted)}},
		},
	}
	// Preparing an existing host writes the same mark.
	if p.ExistingHosts {
		r.After = append(r.After, model.HostAddress(n.Name))
	}
	if !wanted {
		r.Reason, r.Disruption = "the file no longer protects the node", "lets a later plan delete the node and its disks"
	}
	if remark {
		r.Up = model.Protect{Machine: n.Current, Protected: wanted}
	}
	p.add(r)
	p.state.Protection[n.Name] = true
}

// refuseProtectedDisks stops a plan that would delete or erase a disk of a protected node.
func (p *planner) refuseProtectedDisks() error {
	var errs []error
	for _, r := range p.resources {
		// A disk that is set up for the first time holds nothing of the node's yet.
		if !r.Destructive || r.Action == engine.Create || !slices.Contains([]string{"machine", "volume", "disk"}, r.Address.Kind()) {
			continue
		}
		node, _, _ := strings.Cut(r.Address.Name(), "/")
		if n := p.Node(node); n != nil && p.Protects(n) {
			errs = append(errs, fmt.Errorf("%s is protected, and would lose data: %s %s, since %s. To allow that, give it `protect: false`",
				node, r.Action, r.Address, r.Reason))
		}
	}
	return errors.Join(errs...)
}
