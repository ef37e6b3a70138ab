package plan

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/provider"
)

// Reboots plans the reboot of nodes. If one of them is stopped, the plan is partial and only starts those.
func Reboots(snapshot *model.Snapshot, request model.RebootRequest) (*Plan, error) {
	p := newPlanner(snapshot, Request{Until: engine.Addons})
	if p.File.Stopped {
		return nil, errors.New("the file stops this cluster: set `stopped: false` and apply to start it")
	}
	chosen, err := p.choose(request)
	if err != nil {
		return nil, err
	}
	if stopped := model.Filter(chosen, isStopped); len(stopped) > 0 {
		p.startAgain(stopped)
		p.partial = true
		return p.result()
	}
	if err := p.refuseReboots(chosen); err != nil {
		return nil, err
	}
	chosen = model.Filter(chosen, func(n *model.Node) bool {
		started := slices.Contains(request.Started, model.MachineAddress(n.Name))
		return !started && (!request.IfRequired || n.Current.Observed.Facts.RebootRequired)
	})
	if err := p.reboots(chosen, request.IfRequired); err != nil {
		return nil, err
	}
	return p.result()
}

func isStopped(n *model.Node) bool {
	return errors.Is(n.Current.Observed.Unreachable, model.ErrStopped)
}

// choose returns the nodes that a request names. One that has nothing to reboot is an error only if it is named itself.
func (p *planner) choose(request model.RebootRequest) (chosen []*model.Node, _ error) {
	var errs []error
	for _, name := range request.Names {
		if _, isPool := p.File.Pools[name]; !isPool && p.Node(name) == nil {
			errs = append(errs, fmt.Errorf("%q is neither a node nor a pool; the pools are %s, and `strake status` lists the nodes",
				name, model.FirstFew(slices.Sorted(maps.Keys(p.File.Pools)))))
		}
	}
	for _, n := range p.Nodes {
		named := slices.Contains(request.Names, n.Name)
		switch why := p.whyNoMachine(n); {
		case !named && !request.All && !slices.Contains(request.Names, n.Pool):
		case why == "":
			chosen = append(chosen, n)
		case named:
			errs = append(errs, fmt.Errorf("%s cannot be rebooted: %s", n.Name, why))
		default:
			p.warnf("%s is not rebooted: %s", n.Name, why)
		}
	}
	return chosen, errors.Join(errs...)
}

// whyNoMachine says why a node has no machine that Strake may reboot, if so.
func (p *planner) whyNoMachine(n *model.Node) string {
	switch phase := n.Phase(); {
	case phase == model.Removed:
		return "it has left the file"
	case n.Skipped():
		return "it is skipped"
	case phase == model.Absent:
		return "it has no machine"
	case len(n.Outgoing) > 0:
		return "an apply has begun to replace it"
	case phase != model.Unreachable && !p.IsOurs(n.Current):
		return "no apply has set it up yet"
	}
	return ""
}

// startAgain starts machines side by side, since etcd may need all of them for a quorum.
func (p *planner) startAgain(stopped []*model.Node) {
	for _, n := range stopped {
		machine := model.Change{
			Address: model.MachineAddress(n.Name), Layer: engine.Infrastructure, Up: model.StartMachine{Machine: n.Current},
			Diff: engine.Diff{
				Action: engine.Update, Reason: "it is stopped",
				Fields: []engine.Field{{Path: "status", From: string(provider.Stopped), To: string(provider.Running)}},
			},
		}
		if bastion := p.BastionOf(n.Node); bastion != nil && bastion != n && slices.Contains(stopped, bastion) {
			machine.After = []engine.Address{model.MachineAddress(bastion.Name)}
		}
		p.add(machine)
		p.finishReboot(n, "it has to work again")
		p.after(model.RebootAddress(n.Name), machine.Address)
	}
}

func (p *planner) finishReboot(n *model.Node, reason string) {
	p.add(model.Change{
		Address: model.RebootAddress(n.Name), Layer: engine.Hosts, Up: model.Reboot{Node: n, Done: true},
		Diff: engine.Diff{Action: engine.Update, Reason: reason + ", which takes no further reboot"},
	})
}

// refuseReboots names what would make any reboot fail halfway.
func (p *planner) refuseReboots(chosen []*model.Node) error {
	var errs []error
	for _, n := range chosen {
		if unreachable := n.Current.Observed.Unreachable; unreachable != nil {
			errs = append(errs, fmt.Errorf("%s does not answer, so it cannot be rebooted from the inside: %w", n.Name, unreachable))
		}
	}
	if p.APIErr != nil {
		errs = append(errs, fmt.Errorf("the API does not answer, so no node can be drained: %w. `strake apply` repairs what it can", p.APIErr))
	}
	return errors.Join(errs...)
}

// reboots first finishes with the nodes that a killed run left cordoned, and then takes those that are down already.
func (p *planner) reboots(chosen []*model.Node, required bool) error {
	var unfinished, down, working []*model.Node
	var errs []error
	for _, n := range p.Nodes {
		switch outage := p.outage(n); {
		case slices.Contains(chosen, n) && n.Current.Observed.Facts.ThisComputer:
			return fmt.Errorf("%s cannot be rebooted: %w", n.Name, host.ErrThisComputer)
		case slices.Contains(chosen, n) && outage == "":
			working = append(working, n)
		case slices.Contains(chosen, n):
			down = append(down, n)
		case p.whyNoMachine(n) == "" && p.InService(n.Current) && p.API.Nodes[n.Name].CordonedByStrake && n.Current.Observed.Status.KubeletActive:
			unfinished = append(unfinished, n)
			p.finishReboot(n, "an earlier run left it cordoned")
		case outage != "":
			errs = append(errs, fmt.Errorf("%s is down: %s", n.Name, outage))
		}
	}
	if len(working) > 0 && len(errs) > 0 {
		return errors.Join(append(errs, errors.New("no node that works is rebooted meanwhile. Repair it with `strake apply`, or give it `skip: true`"))...)
	}
	for _, n := range slices.Concat(down, working) {
		p.reboot(n, required)
	}
	return p.schedule.reboots(unfinished, down, working)
}

// outage says why a node is out of service, if it is.
func (p *planner) outage(n *model.Node) string {
	if n.Skipped() {
		return ""
	}
	for _, m := range n.Machines() {
		if unreachable := m.Observed.Unreachable; unreachable != nil {
			return unreachable.Error()
		}
	}
	switch {
	case p.API == nil || n.Current == nil || !p.API.Has(n.Name) && !n.Current.Observed.Status.Joined() || !p.isDown(n):
		return ""
	case n.Phase() == model.Absent:
		return "its machine is gone"
	case !p.InService(n.Current):
		return "it has not fully joined"
	case n.ControlPlane() && !p.hasHealthyEtcd(n):
		return "its etcd member is not healthy"
	}
	return p.drift(n).Reason
}

func (p *planner) hasHealthyEtcd(n *model.Node) bool {
	member, _ := p.API.Etcd.At(n.Current.Observed.Address)
	return p.API.Etcd.Healthy[member.ID]
}

func (p *planner) reboot(n *model.Node, required bool) {
	diff := engine.Diff{Action: engine.Update, Reason: "a reboot was asked for", Disruption: "reboots the machine"}
	if required {
		diff.Reason = "its packages ask for a reboot"
	}
	if p.DrainsFirst(n) {
		diff.Disruption += ", after a drain"
		p.warnOfBudgets(n)
	}
	if n.ControlPlane() && p.InService(n.Current) && len(p.API.Etcd.Members) < 3 {
		diff.Disruption += "; the API is down meanwhile"
	}
	p.add(model.Change{Address: model.RebootAddress(n.Name), Layer: engine.Hosts, Diff: diff, Up: model.Reboot{Node: n}})
}
