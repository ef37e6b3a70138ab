package plan

import (
	"fmt"
	"slices"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/host"
)

// disruptiveServices returns the addresses of the items that run a service with `disruptive: true`.
func disruptiveServices(n *model.Node, items []host.Item) (services []engine.Address) {
	for _, item := range items {
		if item.RunsDisruptiveService(n.Node) {
			services = append(services, item.Address)
		}
	}
	return services
}

// markDisruptive has the disruptive services of a host that is in use take its turn, or wait for the next plan.
func (p *planner) markDisruptive(n *model.Node, items []host.Item) error {
	services := disruptiveServices(n, items)
	joined := n.Current.Observed.Status.Joined()
	if len(services) == 0 || p.changes(model.HostAddress(n.Name)) || p.File.InstallsKubernetes() && !joined {
		return nil
	}
	if joined && !p.until.Reaches(engine.Kubernetes) {
		return fmt.Errorf("%s is disruptive, but this plan stops short of draining %s. Apply that change without --until", services[0], n.Name)
	}
	if n.ControlPlane() && p.InService(n.Current) {
		p.schedule.mayStopEtcd = append(p.schedule.mayStopEtcd, n)
	}
	disruption := "may disrupt the host"
	if p.DrainsFirst(n) && !p.repairsOnly {
		disruption = "drains the node"
		p.warnOfBudgets(n)
	}
	waiting := withDependents(items, services)
	for i, item := range items {
		switch {
		case p.repairsOnly && slices.Contains(waiting, item.Address):
			items[i].Diff = engine.Diff{}
		case slices.Contains(services, item.Address) && item.Disruption != "":
			items[i].Disruption = disruption + ", and " + item.Disruption
		case slices.Contains(services, item.Address):
			items[i].Disruption = disruption
		}
	}
	return nil
}

// withDependents returns first and all items that need one of those, each after what it needs. Removals need nothing.
func withDependents(items []host.Item, first []engine.Address) (order []engine.Address) {
	seen := map[engine.Address]bool{}
	var depends func(engine.Address) bool
	depends = func(address engine.Address) bool {
		i := slices.IndexFunc(items, func(item host.Item) bool { return item.Address == address })
		if i >= 0 && !seen[address] && items[i].Action != engine.Delete {
			seen[address] = true
			if needed := model.Filter(items[i].Needs, depends); len(needed) > 0 || slices.Contains(first, address) {
				order = append(order, address)
			}
		}
		return slices.Contains(order, address)
	}
	for _, item := range items {
		depends(item.Address)
	}
	return order
}

// isolateDisruptive has nothing else happen on a host while a disruptive service runs, since its script may reboot.
func (p *planner) isolateDisruptive(n *model.Node, items []host.Item, services []engine.Address) {
	late := withDependents(items, services)
	// A service that does not wait for a failing runtime may be its repair.
	runtime := engine.At("runtime", n.Name)
	spared := withDependents(items, []engine.Address{runtime})
	if r := p.byAddress[runtime]; r == nil || r.Action != engine.Update || slices.Contains(spared, late[0]) {
		spared = nil
	}
	earlier := model.Filter(p.items[n.Name], func(item engine.Address) bool {
		return p.changes(item) && !slices.Contains(late, item) && !slices.Contains(spared, item)
	})
	for _, item := range model.Filter(late, p.changes) {
		p.after(item, earlier...)
		earlier = []engine.Address{item}
	}
}

// spareNodesBehindBastions has the disruptive services of a new bastion wait for the new hosts that are reached through it.
func (p *planner) spareNodesBehindBastions(services map[*model.Node][]engine.Address) {
	if len(services) == 0 || p.Bootstrapped {
		return
	}
	isNew := func(n *model.Node) bool { return len(n.Outgoing) == 0 && p.changes(model.HostAddress(n.Name)) }
	for _, n := range model.Filter(p.active(), isNew) {
		if bastion := p.BastionOf(n.Node); bastion != nil && bastion != n && isNew(bastion) {
			for _, service := range services[bastion] {
				p.after(service, model.Filter(p.prepared(n), p.changes)...)
			}
		}
	}
}
