package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
)

// infrastructure plans the provider's own resources and the machines.
func (p *planner) infrastructure() error {
	if err := p.Infrastructure.Refusal; err != nil {
		return err
	}
	p.delegate(p.Infrastructure.Resources)
	p.warnings = append(p.warnings, p.Infrastructure.Warnings...)
	for _, n := range p.Nodes {
		if !p.excluded(n) {
			p.add(p.machine(n))
		}
	}
	if len(p.waiting) > 0 {
		p.warnf("the file says stopped, so these edits wait until the machines run again: %s", model.FirstFew(p.waiting))
	}
	p.warnOfLostControllers()
	p.warnOfRenamedPools()
	if !p.File.Stopped {
		p.warnOfRenamedDisks()
	}
	p.planSource()
	return p.schedule.machineRestarts()
}

// warnOfLostControllers says what a cloud goes on billing for once nothing looks after it.
func (p *planner) warnOfLostControllers() {
	loses := func(b config.Builtin) bool { return p.File.OnCloud() && p.File.EarlierBuiltins[b] && !p.File.Wants(b) }
	if loses(config.LoadBalancer) {
		p.warnf("without kubernetes.loadBalancer, the load balancers of Services stay, are billed, and no longer follow the nodes. " +
			"To be rid of them, delete those Services first")
	}
	if loses(config.Storage) {
		p.warnf("without kubernetes.storage, the volumes of claims stay and are billed, and no new pod can attach one")
	}
}

func (p *planner) machine(n *model.Node) model.Change {
	provided := p.Infrastructure.Machines[n.Name]
	r := model.Change{
		Address: model.MachineAddress(n.Name), Layer: engine.Infrastructure, Needs: provided.Needs, Diff: n.Diff,
	}
	if r.Action == engine.Create {
		r.Fields = slices.Concat(r.Fields, provided.Fields)
	}
	var ids []string
	for _, m := range n.Outgoing {
		ids = append(ids, m.Observed.Instance.ID)
	}
	if len(n.Outgoing) > 0 {
		if r.Destructive = !p.ExistingHosts; !r.Destructive {
			r.Disruption = "takes all that Strake put there off the host; data disks and packages stay"
		}
		r.Down = model.DeleteMachines{Node: n}
		// An existing host is one machine, and a fixed address or a kept disk is one machine's.
		r.UpFirst = !p.ExistingHosts && n.PrivateAddress == "" && !p.inheritsDisk(n) && !provided.Exclusive
		r.Fields = slices.Concat(r.Fields, defaultImageFields(n), p.outgoingVolumeFields(n), p.lostVolumeFields(n))
		p.warnOfLeftovers(n)
	}
	if n.Current != nil {
		ids = append(ids, n.Current.Observed.Instance.ID)
		p.power(n, &r)
		if r.Action != engine.None && !p.File.Stopped {
			r.Fields = slices.Concat(r.Fields, p.volumeFields(n))
		}
	}
	r.Identity = strings.Join(ids, " ")
	return r
}

// power completes the resource of a machine that the file wants, running or stopped.
func (p *planner) power(n *model.Node, r *model.Change) {
	v := n.Current.Observed
	stopped := v.Instance.Status == provider.Stopped
	r.Up = model.EnsureMachine{Node: n}
	switch {
	case p.File.Stopped && len(n.Outgoing) == 0:
		if r.Action != engine.None {
			p.waiting = append(p.waiting, fmt.Sprintf("%s %s (%s)", r.Action, r.Address, r.Reason))
		}
		r.Diff = engine.Diff{}
		if v.Exists() && !stopped {
			r.Diff = engine.Diff{Action: engine.Update, Reason: "the file says stopped", Disruption: "stops the machine"}
			r.Fields = []engine.Field{{Path: "status", From: string(provider.Running), To: string(provider.Stopped)}}
			r.Up = model.StopMachine{Machine: n.Current}
		}
	case stopped:
		if r.Action == engine.None {
			r.Action, r.Reason = engine.Update, "it is not running"
		}
		r.Fields = append(slices.Clone(r.Fields), engine.Field{Path: "status", From: string(provider.Stopped), To: string(provider.Running)})
	}
}

func (p *planner) warnOfLeftovers(n *model.Node) {
	for _, m := range n.Outgoing {
		if unreachable := m.Observed.Unreachable; unreachable != nil && p.ExistingHosts {
			p.warnf("%s cannot be read, so whatever Strake put on it stays there, and its pinned host key is forgotten: %v", n.Name, unreachable)
		}
	}
}

// restarts reports whether the provider has to take a running machine down to update it, as for a new size.
func (p *planner) restarts(n *model.Node) bool {
	return n.Active() && !p.File.Stopped && n.Diff.Action == engine.Update && n.Diff.Disruption != "" &&
		n.Current.Observed.Instance.Status == provider.Running
}

// refuseSystemsNotInArchive keeps a machine from being made, and paid for, if the archive could not prepare it.
func (p *planner) refuseSystemsNotInArchive() error {
	if p.Archive == nil {
		return nil
	}
	held := p.Archive.Systems
	for _, n := range p.active() {
		if n.Phase() == model.Absent && slices.Contains(config.Systems(), n.Image) && !slices.Contains(held, n.Image) {
			return fmt.Errorf("%s would be made from %s, and %s holds no packages for that system: choose an image that it has "+
				"packages for (%s), or make it again with `strake bundle create -o`",
				n.Name, n.Image, p.File.Bundle.Path, strings.Join(slices.Compact(slices.Sorted(slices.Values(held))), ", "))
		}
	}
	return nil
}

// defaultImageFields shows that a machine which is replaced for another reason gets today's default image.
func defaultImageFields(n *model.Node) []engine.Field {
	if n.Phase() != model.Absent || !n.DefaultImage {
		return nil
	}
	if have := n.Outgoing[0].Observed.Instance.Image; have != "" && have != n.Image {
		return []engine.Field{{Path: "image", From: have, To: n.Image}}
	}
	return nil
}

// planSource has the source recorded, and shows a change of it.
func (p *planner) planSource() {
	wanted := p.File.Bundle.From
	if p.File.Bundle.Path != "" {
		wanted = p.Profile.From
	}
	recorded := p.Records.BundleSource
	if !p.File.InstallsKubernetes() || wanted == "" || wanted == recorded {
		return
	}
	if had := cmp.Or(recorded, p.RunningSource()); had != "" && had != wanted {
		if p.File.Stopped {
			return
		}
		p.add(model.Change{Address: engine.At("bundle-source", p.File.Name), Layer: engine.Infrastructure, Diff: engine.Diff{
			Action: engine.Update, Reason: "the file names another source of Kubernetes' programs and images",
			Fields: []engine.Field{{Path: "bundle.from", From: string(had), To: string(wanted)}},
		}})
	}
	p.state.BundleSource = wanted
}
