package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/provider"
)

// hasOurName reports whether a host that has been read is marked as this node of a cluster with this name.
func (w *world) hasOurName(s *site) bool {
	facts := s.get().facts
	return facts != nil && facts.Owner.Cluster == w.File.Name && facts.Owner.Node == s.node.Name
}

// claims reports whether a host that has been read is marked as this node of this very cluster.
func (w *world) claims(s *site) bool { return w.hasOurName(s) && w.hasOurID(s) }

func (w *world) hasOurID(s *site) bool {
	id := s.get().facts.Owner.ID
	// A machine that Strake made is known by its tags.
	return id == w.ownership.ID || id == "" && (!w.Provider.Adopts || w.claimedWithoutID(s))
}

// claimedWithoutID reports whether the state shows that it took in and entered an existing host before clusters had ids.
func (w *world) claimedWithoutID(s *site) bool {
	v := s.get()
	if !w.Provider.Adopts || v.machine.Token == "" || v.facts != nil && v.facts.Owner.ID != "" {
		return false
	}
	record, _ := nodeRecords.Get(w.Store, s.node.Name)
	return record.Unmarked || w.legacy != nil && slices.Contains(w.legacy.logins, v.machine.ID) && record.Address.IsValid()
}

// foreignHostError is that of a host which belongs to another cluster of the same name.
type foreignHostError struct{ error }

func (e foreignHostError) Unwrap() error { return e.error }

func (w *world) refuseForeignHost(s *site) error {
	owner, found := s.get().facts.Owner, "the host "+s.node.Name
	switch {
	case owner.Cluster != w.File.Name || w.hasOurID(s):
		return nil
	// The plan's check of hosts tells the user to keep the node's name.
	case w.known && owner.ID == "" && owner.Node != s.node.Name:
		return nil
	case !w.known:
		return foreignHostError{fmt.Errorf("%w: found %s. %s", errNoState, found, ifYours)}
	}
	return foreignHostError{w.outOfDate(found, owner.ID)}
}

// claim marks a host as its node's.
func (w *world) claim(ctx context.Context, s *site, protected bool) error {
	conn, err := w.connect(ctx, s)
	if err != nil {
		return err
	}
	// A machine that Strake made has the mark of protection among its tags.
	owner := host.Owner{Cluster: w.File.Name, Node: s.node.Name, ID: w.ownership.ID, Protect: protected && w.Provider.Adopts}
	return conn.Claim(ctx, owner)
}

// unmarkedHosts returns the hosts that stay and whose marks have no id yet.
func (w *world) unmarkedHosts() (objects []provider.Object) {
	for _, s := range w.staying() {
		if !w.claims(s) || s.get().facts.Owner.ID != "" {
			continue
		}
		objects = append(objects, provider.Object{Name: "the host " + s.node.Name, Mark: func(ctx context.Context) error {
			if err := w.claim(ctx, s, w.protects(w.member(s.node.Name))); err != nil {
				return err
			}
			return w.amend(s.node.Name, func(r *nodeRecord) { r.Unmarked = false })
		}})
	}
	return objects
}

// examineHosts reads the machines for a plan, and checks all that stay before anything changes.
func (w *world) examineHosts(ctx context.Context, how manner) error {
	if err := w.observeHosts(ctx, how); err != nil {
		return err
	}
	return w.check(w.staying()...)
}

// check raises every objection to the machines that have been read.
func (w *world) check(sites ...*site) error {
	var candidates []host.Candidate
	var errs []error
	for _, s := range sites {
		v := s.get()
		if v.facts == nil {
			continue
		}
		candidates = append(candidates, host.Candidate{Node: s.node, Facts: v.facts, Address: v.address})
		// A wrong clock, which may be this computer's, must not keep a running cluster from being repaired.
		if problem := v.facts.ClockProblem(); problem != "" && !w.founded && !w.claims(s) {
			errs = append(errs, fmt.Errorf("%s: %s", s.node.Name, problem))
		}
		if err := w.bundles.Covers(v.facts.System+"-"+v.facts.Release, v.facts.Arch); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", s.node.Name, err))
		}
	}
	return errors.Join(append(errs, host.Check(w.File, candidates))...)
}

func (p *planner) warnOfClocks() {
	wrong := filter(p.world.staying(), func(s *site) bool { facts := s.get().facts; return facts != nil && facts.ClockProblem() != "" })
	if len(wrong) == 0 {
		return
	}
	text := wrong[0].node.Name + ": " + wrong[0].get().facts.ClockProblem()
	if len(wrong) > 1 {
		text += fmt.Sprintf(". The clocks of %d nodes are off in all", len(wrong))
	}
	p.warnings = append(p.warnings, text)
}

func (p *planner) host(m *member) engine.Resource {
	r := engine.Resource{Address: hostAddress(m.Name), Layer: engine.Hosts, Needs: []engine.Address{machineAddress(m.Name)}}
	// A gate that is being replaced serves with its old machine, and may have its turn after this node.
	if gate := p.gateOf(m.Node); gate != nil && gate.site != nil && len(gate.outgoing) == 0 && gate.site.get().facts == nil {
		r.Needs = append(r.Needs, hostAddress(gate.Name))
	}
	r.Up = func(ctx context.Context, step *engine.Step) error { return p.enter(ctx, step, m) }
	switch v := m.site.get(); {
	case v.away != nil:
		r.Action, r.Reason = engine.Update, "it has to answer again"
	case v.facts == nil:
		r.Action, r.Reason = engine.Create, "the machine is new"
	case !p.claims(m.site):
		r.Action, r.Reason, r.Identity = engine.Create, "the host is new to this cluster", v.facts.MachineID
	default:
		r.Identity = v.facts.MachineID
	}
	return r
}

func (w *world) awaitBoot(ctx context.Context, step *engine.Step, s *site) error {
	waiting, done := step.Waiting(ctx)
	defer done()
	conn, err := w.machines.Await(waiting, step, s.node, s.get().machine)
	if err != nil {
		return err
	}
	return conn.AwaitBoot(waiting, step)
}

// enter waits for a machine, checks it, and marks it as this cluster's.
func (w *world) enter(ctx context.Context, step *engine.Step, m *member) error {
	s, machine := m.site, m.site.get().machine
	// cloud-init may still write host keys, so it ends first.
	if err := w.awaitBoot(ctx, step, s); err != nil {
		return err
	}
	if !w.machines.HostKeyRotated(machine) {
		if err := w.machines.RotateHostKey(ctx, m.Node, machine); err != nil {
			return err
		}
	}
	if err := w.read(ctx, s); err != nil {
		return err
	}
	if err := w.check(s); err != nil {
		return err
	}
	if err := w.amend(m.Name, func(r *nodeRecord) { r.Address = s.get().address }); err != nil {
		return err
	}
	return w.claim(ctx, s, w.protects(m))
}
