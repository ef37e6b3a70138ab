package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
)

// infrastructure plans the provider's own resources and the machines.
func (p *planner) infrastructure() error {
	if err := p.askProvider(provider.Request{Nodes: p.File.Nodes}); err != nil {
		return err
	}
	p.add(p.provided.Resources...)
	p.warnings = append(p.warnings, p.provided.Warnings...)
	for _, m := range p.members {
		if !p.frozen(m) {
			p.add(p.machine(m))
		}
	}
	if len(p.waiting) > 0 {
		p.warnf("the file says stopped, so these edits wait until the machines run again: %s", firstFew(p.waiting))
	}
	p.warnOfRenamedPools()
	if !p.File.Stopped {
		p.warnOfRenamedDisks()
	}
	p.planSource()
	return p.planRestarts()
}

// askProvider gets the provider's part of the plan, for the request's nodes and for those that leave.
func (p *planner) askProvider(request provider.Request) (err error) {
	request.Until = p.until
	for _, m := range p.members {
		if m.site == nil {
			request.Leaving = append(request.Leaving, m.Node)
		}
	}
	p.asked = request
	p.provided, err = p.provider.Plan(request)
	return err
}

func (p *planner) machine(m *member) engine.Resource {
	provided := p.provided.Machines[m.Name]
	r := engine.Resource{
		Address: machineAddress(m.Name), Layer: engine.Infrastructure, Needs: provided.Needs, Diff: m.diff,
	}
	if r.Action == engine.Create {
		r.Fields = slices.Concat(r.Fields, provided.Fields)
	}
	var ids []string
	for _, s := range m.outgoing {
		ids = append(ids, s.get().machine.ID)
	}
	if len(m.outgoing) > 0 {
		if r.Destructive = !p.Provider.Adopts; !r.Destructive {
			r.Disruption = "takes all that Strake put there off the host; data disks and packages stay"
		}
		r.Down = func(ctx context.Context, step *engine.Step) error { return p.deleteMachines(ctx, step, m, p.asked) }
		// An existing host is one machine, and a fixed address or a kept disk is one machine's.
		r.UpFirst = !p.Provider.Adopts && m.PrivateAddress == "" && !p.inheritsDisk(m) && !provided.Exclusive
		r.Fields = slices.Concat(r.Fields, defaultImageFields(m), p.outgoingVolumeFields(m))
		p.warnOfLeftovers(m)
	}
	if m.site != nil {
		ids = append(ids, m.site.get().machine.ID)
		p.power(m, &r)
		if r.Action != engine.None && !p.File.Stopped {
			r.Fields = slices.Concat(r.Fields, p.volumeFields(m))
		}
	}
	r.Identity = strings.Join(ids, " ")
	return r
}

// power completes the resource of a machine that the file wants, running or stopped.
func (p *planner) power(m *member, r *engine.Resource) {
	v := m.site.get()
	stopped := v.machine.Status == provider.Stopped
	r.Up = func(ctx context.Context, step *engine.Step) error { return p.bringUp(ctx, step, m) }
	switch {
	case p.File.Stopped && len(m.outgoing) == 0:
		if r.Action != engine.None {
			p.waiting = append(p.waiting, fmt.Sprintf("%s %s (%s)", r.Action, r.Address, r.Reason))
		}
		r.Diff = engine.Diff{}
		if v.exists() && !stopped {
			r.Diff = engine.Diff{Action: engine.Update, Reason: "the file says stopped", Disruption: "stops the machine"}
			r.Fields = []engine.Field{{Path: "status", From: string(provider.Running), To: string(provider.Stopped)}}
			r.Up = func(ctx context.Context, step *engine.Step) error { return p.provider.Stop(ctx, step, v.machine) }
		}
	case stopped:
		if r.Action == engine.None {
			r.Action, r.Reason = engine.Update, "it is not running"
		}
		r.Fields = append(slices.Clone(r.Fields), engine.Field{Path: "status", From: string(provider.Stopped), To: string(provider.Running)})
	}
}

func (p *planner) warnOfLeftovers(m *member) {
	for _, s := range m.outgoing {
		if away := s.get().away; away != nil && p.Provider.Adopts {
			p.warnf("%s cannot be read, so whatever Strake put on it stays there, and its pinned host key is forgotten: %v", m.Name, away)
		}
	}
}

func (w *world) bringUp(ctx context.Context, step *engine.Step, m *member) error {
	if err := w.createOrUpdate(ctx, step, m); err != nil {
		return err
	}
	machine := m.site.get().machine
	return errors.Join(w.amend(m.Name, func(r *nodeRecord) { r.Machine = machine.ID }), w.rememberNewVolumes(machine))
}

func (w *world) createOrUpdate(ctx context.Context, step *engine.Step, m *member) error {
	if before := m.site.get(); before.exists() {
		return m.site.learn(w.provider.Update(ctx, step, m.Node, before.machine))
	}
	for _, s := range m.outgoing {
		if err := w.amend(m.Name, func(r *nodeRecord) { r.Outgoing = s.get().machine.ID }); err != nil {
			return err
		}
	}
	var boot provider.Boot
	if !w.Provider.Adopts {
		var err error
		if boot, err = w.access.Boot(m.Node); err != nil {
			return err
		}
	}
	return m.site.learn(w.provider.Create(ctx, step, m.Node, boot))
}

// wake starts an outgoing machine, and reads it.
func (w *world) wake(ctx context.Context, step *engine.Step, s *site) error {
	if err := s.learn(w.provider.Start(ctx, step, s.get().machine)); err != nil {
		return err
	}
	if err := w.awaitBoot(ctx, step, s); err != nil {
		return err
	}
	return w.read(ctx, s)
}

func (s *site) learn(machine provider.Machine, err error) error {
	if err == nil {
		s.setMachine(machine)
	}
	return err
}

func (w *world) deleteMachines(ctx context.Context, step *engine.Step, m *member, request provider.Request) error {
	followed := false
	for _, s := range m.outgoing {
		followed = followed || isFollowed(s.node)
		if err := w.deleteMachine(ctx, step, s, request); err != nil {
			return err
		}
	}
	if m.site == nil {
		if err := nodeRecords.Delete(w.Store, m.Name); err != nil {
			return err
		}
	}
	if !followed {
		return nil
	}
	return w.spreadAddresses(ctx, step)
}

func (w *world) deleteMachine(ctx context.Context, step *engine.Step, s *site, request provider.Request) error {
	v := s.get()
	// A host that was never claimed holds nothing of ours, and may be someone else's.
	if w.Provider.Adopts && w.claims(s) {
		if err := w.clean(ctx, step, s); err != nil {
			return err
		}
	}
	s.set(func(v *view) { *v = view{} })
	if err := w.provider.Delete(ctx, step, v.machine, request); err != nil {
		return err
	}
	return w.machines.Forget(v.machine)
}

// clean takes Kubernetes and all else of ours off an existing host.
func (w *world) clean(ctx context.Context, step *engine.Step, s *site) error {
	conn, err := w.connect(ctx, s)
	if err != nil {
		return err
	}
	if s.get().status.Began {
		if err := w.reset(ctx, step, s); err != nil {
			return err
		}
	}
	return conn.Clean(ctx, step)
}
