package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/strake-k8s/strake/internal/engine"
)

// protects reports whether a node's machine and disks must stay. The file's word holds; where it has none, a mark on
// the machine or in the state does.
func (w *world) protects(m *member) bool {
	if m.Protect != nil {
		return *m.Protect
	}
	record, _ := nodeRecords.Get(w.Store, m.Name)
	return record.Protect || slices.ContainsFunc(m.sites(), func(s *site) bool { marked, _ := w.protectMark(s.get()); return marked })
}

// protectMark returns a machine's own mark, and whether that could be read. An existing host has it on its disk.
func (w *world) protectMark(v view) (marked, read bool) {
	if !w.Provider.Adopts {
		return v.machine.Protected, v.exists()
	}
	if v.facts == nil || v.facts.Owner.Cluster != w.File.Name {
		return false, false
	}
	return v.facts.Owner.Protect, true
}

// protection plans a change to a node's marks. The state takes it up as every apply begins.
func (p *planner) protection(m *member) {
	// A plan that leaves changes for later cannot tell whether they take something from the node.
	if m.site == nil || m.Protect == nil && (p.partial || p.File.Stopped) {
		return
	}
	wanted := m.Protected()
	record, known := nodeRecords.Get(p.Store, m.Name)
	marked, read := p.protectMark(m.site.get())
	// Every apply that marks a machine records that, so this state and file are from before the node was protected.
	if m.Protect == nil && marked && !record.Protect {
		p.warnf("%s is marked as protected, which neither the file nor the state says, so they may be older copies. It stays protected "+
			"unless the file says `protect: false`", m.Name)
		return
	}
	remark := read && marked != wanted && !m.Skipped()
	if !remark && (!known || record.Protect == wanted) {
		return
	}
	r := engine.Resource{
		Address: engine.At("protection", m.Name), Layer: engine.Infrastructure,
		After: []engine.Address{machineAddress(m.Name)},
		Diff: engine.Diff{
			Action: engine.Update, Reason: "it is marked, to hold if the node leaves the file or the state is lost",
			Fields: []engine.Field{{Path: "protect", From: strconv.FormatBool(!wanted), To: strconv.FormatBool(wanted)}},
		},
	}
	// Entering an existing host writes the same mark.
	if p.Provider.Adopts {
		r.After = append(r.After, hostAddress(m.Name))
	}
	if !wanted {
		r.Reason, r.Disruption = "the file no longer protects the node", "lets a later plan delete the node and its disks"
	}
	if remark {
		r.Up = func(ctx context.Context, _ *engine.Step) error {
			if !p.Provider.Adopts {
				return p.provider.Protect(ctx, m.site.get().machine, wanted)
			}
			return p.claim(ctx, m.site, wanted)
		}
	}
	p.add(r)
	p.protect[m.Name] = true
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
		if m := p.member(node); m != nil && p.protects(m) {
			errs = append(errs, fmt.Errorf("%s is protected, and would lose data: %s %s, since %s. To allow that, give it `protect: false`",
				node, r.Action, r.Address, r.Reason))
		}
	}
	return errors.Join(errs...)
}
