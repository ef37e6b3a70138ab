package cluster

import (
	"context"
	"fmt"
	"slices"

	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/provider"
)

// restarts reports whether the provider has to take a running machine down to update it, as for a new size.
func (p *planner) restarts(m *member) bool {
	return m.managed() && !p.File.Stopped && m.diff.Action == engine.Update && m.diff.Disruption != "" &&
		m.site.get().machine.Status == provider.Running
}

// planRestarts has such machines go one at a time, before all else that disrupts, since their hosts stand on them.
func (p *planner) planRestarts() error {
	for _, m := range filter(p.members, p.restarts) {
		r := p.byAddress[machineAddress(m.Name)]
		switch {
		case r == nil:
			continue
		case p.partial:
			r.Diff = engine.Diff{}
			continue
		case p.founded && !p.until.Reaches(engine.Kubernetes):
			return fmt.Errorf("the machine of %s would be disrupted, since %s, but this plan stops short of draining it. "+
				"Apply that change without --until", m.Name, m.diff.Reason)
		case p.api != nil && m.ControlPlane():
			if err := p.api.etcd.canStop(m.site.get().address); err != nil {
				return fmt.Errorf("%s cannot be restarted: %w", m.Name, err)
			}
		}
		if p.drainsFirst(m) {
			r.Disruption += ", after a drain"
			p.warnOfBudgets(m)
		}
		r.After, p.restarted = slices.Concat(r.After, p.restarted), []engine.Address{r.Address}
		if p.until.Reaches(engine.Hosts) {
			r.Up = func(ctx context.Context, step *engine.Step) error { return p.restart(ctx, step, m) }
		}
	}
	return nil
}

// drainsFirst reports whether a node has pods, and they have somewhere to go.
func (w *world) drainsFirst(m *member) bool {
	return w.api != nil && w.api.has(m.Name) && len(w.api.nodes) > 1
}

// restart updates a machine, and ends when its node works again.
func (w *world) restart(ctx context.Context, step *engine.Step, m *member) error {
	s := m.site
	var client connect.API
	var evicted []kube.Workload
	var err error
	if w.drainsFirst(m) {
		if client, err = w.awaitAPI(ctx, step); err != nil {
			return err
		}
		if evicted, err = w.drain(ctx, step, client, m); err != nil {
			return err
		}
	}
	if m.ControlPlane() && s.get().status.Joined() {
		if err := w.spare(ctx, step, s); err != nil {
			return err
		}
	}
	w.machines.Disconnect(s.get().machine)
	if err := w.bringUp(ctx, step, m); err != nil {
		return err
	}
	if err := w.enter(ctx, step, m); err != nil {
		return err
	}
	if w.api == nil {
		return nil
	}
	if err := w.mend(ctx, step, s, true); err != nil || client == nil {
		return err
	}
	return client.WaitEvictedReady(ctx, step, evicted, readyTimeout)
}
