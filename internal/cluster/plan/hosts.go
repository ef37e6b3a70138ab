package plan

import (
	"errors"
	"fmt"
	"slices"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/node/podnet"
)

var errUnknownSource = errors.New("neither the state nor a node tells where this cluster's bundle comes from: " +
	"set bundle.from to upstream or packages")

// hosts plans the first login to each machine, and then the items that prepare it.
func (p *planner) hosts() error {
	if p.SourceIsUnknown() && !p.repairsOnly {
		return errUnknownSource
	}
	book := p.AddressBook()
	var errs []error
	disruptive := map[*model.Node][]engine.Address{}
	for _, n := range p.active() {
		p.add(p.host(n))
		if n.Phase() == model.Unreachable || p.SourceIsUnknown() {
			continue
		}
		items, err := p.HostItems(n.Current, book, "")
		if err == nil {
			err = p.markDisruptive(n, items)
		}
		if err != nil {
			errs = append(errs, err)
			continue
		}
		// A host's items depend on one another, so all of them wait for the next plan if one has to.
		if p.repairsOnly && !p.isDown(n) && slices.ContainsFunc(items, func(item host.Item) bool { return disrupts(item.Diff) }) {
			continue
		}
		for _, item := range items {
			p.add(p.item(n.Current, item, book))
			p.items[n.Name] = append(p.items[n.Name], item.Address)
		}
		if services := disruptiveServices(n, items); len(services) > 0 {
			disruptive[n] = services
			p.isolateDisruptive(n, items, services)
		}
	}
	p.spareNodesBehindBastions(disruptive)
	p.warnOfRuntimes()
	// In a running cluster, the rollout orders these changes together with those to the nodes.
	if !p.Bootstrapped || p.API == nil || !p.until.Reaches(engine.Kubernetes) {
		p.schedule.hostsOnly()
	}
	return errors.Join(errs...)
}

func (p *planner) host(n *model.Node) model.Change {
	r := model.Change{Address: model.HostAddress(n.Name), Layer: engine.Hosts, Needs: []engine.Address{model.MachineAddress(n.Name)}}
	// A bastion that is being replaced serves with its old machine, and may have its turn after this node.
	if bastion := p.BastionOf(n.Node); bastion != nil && bastion.Current != nil && len(bastion.Outgoing) == 0 && bastion.Current.Observed.Facts == nil {
		r.Needs = append(r.Needs, model.HostAddress(bastion.Name))
	}
	r.Up = model.PrepareHost{Node: n}
	switch v := n.Current.Observed; {
	case v.Unreachable != nil:
		r.Action, r.Reason = engine.Update, "it is unreachable"
	case v.Facts == nil:
		r.Action, r.Reason = engine.Create, "the machine is new"
	case !p.IsOurs(n.Current):
		r.Action, r.Reason, r.Identity = engine.Create, "the host is new to this cluster", v.Facts.MachineID
	default:
		r.Identity = v.Facts.MachineID
	}
	return r
}

func (p *planner) item(m *model.Machine, planned host.Item, book model.AddressBook) model.Change {
	needs := append(slices.Clone(planned.Needs), model.HostAddress(m.Config.Name))
	if model.UsesAddressBook(planned.Address) {
		needs = append(needs, book.Pending...)
	}
	r := model.Change{Address: planned.Address, Layer: engine.Hosts, Needs: needs, Diff: planned.Diff}
	// Needs put a removal before the machine's own change, and a restart would cut it off.
	if planned.Action == engine.Delete && p.restarts(p.Node(m.Config.Name)) {
		r.After = []engine.Address{model.MachineAddress(m.Config.Name)}
	}
	if planned.Action != engine.None {
		op := model.ApplyItem{Machine: m, Address: planned.Address, Disruptive: disrupts(planned.Diff)}
		if planned.Destructive {
			op.Approved = new(planned)
		}
		r.Up = op
		r.Down = r.Up
	}
	return r
}

// prepared returns the steps that make a node's host ready for kubeadm.
func (p *planner) prepared(n *model.Node) []engine.Address {
	return append(slices.Clone(p.items[n.Name]), model.HostAddress(n.Name))
}

func (p *planner) warnOfClocks() {
	wrong := model.Filter(p.Staying(), func(m *model.Machine) bool {
		facts := m.Observed.Facts
		return facts != nil && facts.ClockProblem() != ""
	})
	if len(wrong) == 0 {
		return
	}
	text := wrong[0].Config.Name + ": " + wrong[0].Observed.Facts.ClockProblem()
	if len(wrong) > 1 {
		text += fmt.Sprintf(". The clocks of %d nodes are off in all", len(wrong))
	}
	p.warnings = append(p.warnings, text)
}

// warnOfNewTunnelPort tells of the one change to the pod network's agent that pods notice.
func (p *planner) warnOfNewTunnelPort() {
	for _, r := range p.resources {
		if r.Action == engine.Update && r.Address.Kind() == "podnet" &&
			slices.ContainsFunc(r.Fields, func(f engine.Field) bool { return f.Path == podnet.PortField }) {
			p.warnf("the pod network's port changes to %d/udp, and pods on two nodes cannot reach each other until both have it. "+
				"Allow it in any firewall of your own first", p.File.Kubernetes.VXLAN.UDPPort())
			return
		}
	}
}
