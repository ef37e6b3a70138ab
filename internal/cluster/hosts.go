package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/disk"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/node/podnet"
	"github.com/strake-k8s/strake/internal/node/stage"
)

// hosts plans the way into each machine, and then the items that prepare it.
func (p *planner) hosts() error {
	if p.sourceIsUnknown() && !p.held {
		return errUnknownSource
	}
	roster := p.roster()
	var errs []error
	for _, m := range p.active() {
		p.add(p.host(m))
		if m.site.get().away != nil || p.sourceIsUnknown() {
			continue
		}
		items, err := p.hostItems(m.site, roster, "")
		if err != nil {
			errs = append(errs, err)
			continue
		}
		// A host's items stand on one another, so all of them wait for the next plan if one has to.
		if p.held && !p.isDown(m) && slices.ContainsFunc(items, func(item host.Item) bool { return disrupts(item.Diff) }) {
			continue
		}
		for _, item := range items {
			p.add(p.item(m.site, item, roster))
			p.items[m.Name] = append(p.items[m.Name], item.Address)
		}
	}
	p.warnOfRuntimes()
	// In a running cluster, the rollout orders these changes together with those to the nodes.
	if !p.founded || p.api == nil || !p.until.Reaches(engine.Kubernetes) {
		p.orderHosts()
	}
	return errors.Join(errs...)
}

// orderHosts gives the hosts their turns in a plan that has no rollout. Without Kubernetes, replacements take turns too.
func (p *planner) orderHosts() {
	order := p.newTurns()
	// What all machines stand on can be replaced only while all of them are gone.
	together := slices.ContainsFunc(p.resources, func(r *engine.Resource) bool {
		return r.Action == engine.Replace && r.Address.Kind() != "machine"
	})
	replaced := filter(p.active(), func(m *member) bool { return len(m.outgoing) > 0 && !p.File.InstallsKubernetes() && !together })
	for _, m := range replaced {
		order.hadHostTurn[m] = true
	}
	order.hostTurns(p.active())
	order.inLanes(replaced, func(m *member) {
		order.turn(machineAddress(m.Name))
		order.await(p.prepared(m)...)
	})
}

// hostSpec says what a machine, as it is known now, is to be.
func (w *world) hostSpec(s *site, roster roster) host.Spec {
	v, node, k := s.get(), s.node, w.File.Kubernetes
	spec := host.Spec{
		Cluster: w.File, Node: node, Address: v.address, Peers: roster.peers, Pause: w.profile.Pause,
		Packages: disk.Packages(node), Runtime: w.runtimeOf(v).now,
	}
	if w.File.Bundle.Path != "" {
		spec.Repository = stage.Repository(w.bundles)
	}
	if w.File.InstallsKubernetes() {
		spec.NoProxy = []string{k.PodCIDR, k.ServiceCIDR}
		spec.Extra = []host.Part{kubeadm.KubeletPart(node.Name), kubeadm.ProxyPart(node.Name, roster.controlPlanes)}
		if k.CNI == v1.CNIVXLAN {
			spec.Extra = append(spec.Extra, podnet.Part(node.Name, v.address, k))
		}
	}
	return spec
}

// hostItems compares a machine, as it is known now, with its node. If only is set, other items may be missing.
func (w *world) hostItems(s *site, roster roster, only engine.Address) ([]host.Item, error) {
	v, node, spec := s.get(), s.node, w.hostSpec(s, roster)
	spec.Only = only
	items, err := host.Items(spec, v.facts)
	if err == nil && only == "" {
		err = checkSwitch(spec, v, w.runtimeOf(v))
	}
	for i, item := range items {
		showTakeover(&items[i], v, spec.Runtime)
		if resumesSwitch(s, item.Address) {
			items[i].Action, items[i].Reason, items[i].Disruption = engine.Update, "the last apply did not finish switching it", restartsAllPods
		}
	}
	if w.File.InstallsKubernetes() {
		items = stage.Add(items, stage.Spec{
			Node: node, Profile: w.profile, Store: w.bundles, Transfer: w.File.Bundle.Transfer,
			WithRuntime: w.profile.Runtime.Bundled() && w.runtimeOf(v).next == w.profile.Runtime,
		}, v.facts)
	}
	disks, diskErr := disk.Items(disk.Spec{Cluster: w.File.Name, Node: node, Attached: v.machine.Disks}, v.facts)
	return append(items, disks...), errors.Join(err, diskErr)
}

func (p *planner) item(s *site, planned host.Item, roster roster) engine.Resource {
	needs := append(slices.Clone(planned.Needs), hostAddress(s.node.Name))
	if follows(planned.Address) {
		needs = append(needs, roster.pending...)
	}
	r := engine.Resource{Address: planned.Address, Layer: engine.Hosts, Needs: needs, Diff: planned.Diff}
	// Needs put a removal before the machine's own change, and a restart would cut it off.
	if planned.Action == engine.Delete && p.restarts(p.member(s.node.Name)) {
		r.After = []engine.Address{machineAddress(s.node.Name)}
	}
	if planned.Action != engine.None {
		r.Up = p.itemAct(s, planned)
		r.Down = r.Up
	}
	return r
}

func (w *world) itemAct(s *site, planned host.Item) engine.Act {
	if !planned.Destructive {
		// applyItem makes it again, so the plan need not hold every script of every host.
		planned.Apply = nil
	}
	return func(ctx context.Context, step *engine.Step) error {
		if disrupts(planned.Diff) && w.api != nil {
			if _, err := w.awaitAPI(ctx, step); err != nil {
				return err
			}
		}
		if resumesSwitch(s, planned.Address) {
			return w.resumeSwitch(ctx, step, s)
		}
		return w.applyItem(ctx, step, s, planned)
	}
}

// applyItem makes a planned item again, with the addresses and facts that apply has learnt, and applies that.
func (w *world) applyItem(ctx context.Context, step *engine.Step, s *site, planned host.Item) error {
	if follows(planned.Address) {
		s.following.Lock()
		defer s.following.Unlock()
	}
	items, err := w.hostItems(s, w.roster().known(), planned.Address)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(items, func(item host.Item) bool { return item.Address == planned.Address })
	if i < 0 || items[i].Action == engine.None {
		return nil
	}
	item := items[i]
	switch {
	case planned.Destructive:
		// Run the planned item: the user approved only the data loss that the plan showed.
		item = planned
	case item.Destructive:
		return fmt.Errorf("this would lose data, which the plan did not show: %s. Plan again", item.Reason)
	}
	conn, err := w.connect(ctx, s)
	if err != nil {
		return err
	}
	return conn.Apply(ctx, step, item)
}
