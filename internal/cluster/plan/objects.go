package plan

import (
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
)

// restoreRights plans the way back for a cluster that refuses its administrator.
func (p *planner) restoreRights() {
	p.add(model.Change{
		Address: model.ObjectAddress("ClusterRoleBinding", model.AdminBinding), Layer: engine.Kubernetes, Up: model.RestoreRights{},
		Diff: engine.Diff{Action: engine.Update, Reason: "it is missing or was changed, so admin.conf has no rights"},
	})
}

// objects plans the repair of what Strake and kubeadm put into the cluster. It returns the repairs that are to come first:
// no join or upgrade may read a hand edit, and no drain can end without DNS.
func (p *planner) objects() (first []engine.Address) {
	if err := p.API.Objects.Err; err != nil {
		p.warnf("kube-proxy, CoreDNS and kubeadm's other objects were not compared: %v", err)
	}
	var workloads, others []engine.Address
	for _, o := range p.API.Objects.Drifted {
		diff := p.objectDiff(o)
		if diff.Action == engine.None {
			continue
		}
		address := model.ObjectAddress(o.Ref.Kind, o.Ref.Name)
		p.add(model.Change{Address: address, Layer: engine.Kubernetes, Diff: diff, Up: model.RepairObject{Ref: o.Ref}})
		if o.Ref.Group == "apps" {
			workloads = append(workloads, address)
		} else {
			others = append(others, address)
		}
	}
	for _, workload := range workloads {
		// Its pods need their account and their configuration.
		p.after(workload, others...)
	}
	if p.changesSystem() {
		return others
	}
	return append(others, workloads...)
}

// changesSystem reports whether kube-proxy and CoreDNS are yet to get the settings.
func (p *planner) changesSystem() bool { return len(p.API.System.Changes(p.Settings.System())) > 0 }

// objectDiff leaves out what a change of settings explains, since that has a step of its own.
func (p *planner) objectDiff(o model.DriftedObject) engine.Diff {
	have, want := p.API.Shared, p.Settings.Shared()
	if o.Part != "" {
		have, want = p.API.System, p.Settings.System()
	}
	changes := have.Changes(want)
	// A repair writes the file's settings, so it waits if they have to.
	madeOfSettings := o.Part != "" || o.Ref.Kind == "ConfigMap"
	if have.Version() != want.Version() || p.repairsOnly && (madeOfSettings && len(changes) > 0 || slices.Contains(p.ungranted(), o.Ref.Name)) {
		return engine.Diff{}
	}
	diff := engine.Diff{Action: engine.Update, Fields: model.Filter(o.Fields, func(f engine.Field) bool {
		return !slices.ContainsFunc(changes, func(c engine.Field) bool { return strings.HasPrefix(f.Path+".", c.Path+".") })
	})}
	switch {
	case o.Missing:
		diff.Action, diff.Reason = engine.Create, "it is missing"
	case len(diff.Fields) > 0:
		diff.Reason = "it is not as the file says"
	case o.Unfinished:
		diff.Reason = "an earlier apply did not restart the pods that use it"
	default:
		return engine.Diff{}
	}
	if o.Restarts {
		diff.Disruption = "restarts " + string(o.Part) + ", one pod at a time"
	}
	return diff
}

// finishSystemRepairs has the system's step wait for the repairs of kube-proxy and CoreDNS, and for their pods.
func (p *planner) finishSystemRepairs() {
	system := p.byAddress[p.SystemAddress()]
	var parts []model.SystemPart
	for _, o := range p.API.Objects.Drifted {
		address := model.ObjectAddress(o.Ref.Kind, o.Ref.Name)
		if o.Part == "" || !p.changes(address) {
			continue
		}
		if o.Ref.Group == "apps" && p.changesSystem() {
			// The nodes may have yet to get its new image.
			p.after(address, append(p.nodeSteps(), p.changedItems("bundle")...)...)
		}
		if system.After = append(system.After, address); !slices.Contains(parts, o.Part) {
			parts = append(parts, o.Part)
		}
	}
	if len(parts) > 0 && system.Action == engine.None && !p.repairsOnly && p.HasPodNetwork() {
		system.Diff = engine.Diff{Action: engine.Update, Reason: "its pods have to be ready after the repair"}
		system.Up = model.AwaitParts{Parts: parts}
	}
}

// rightsRepairs returns the planned repairs of the ClusterRole and the binding of a name.
func (p *planner) rightsRepairs(name string) []engine.Address {
	return model.Filter([]engine.Address{model.ObjectAddress("ClusterRole", name), model.ObjectAddress("ClusterRoleBinding", name)}, p.changes)
}

func (p *planner) repairsRights(name string) bool { return len(p.rightsRepairs(name)) > 0 }

// disrupt notes what granting a role disrupts, on the steps that grant it: its repairs, or else the cluster's own.
func (p *planner) disrupt(cluster *model.Change, role, disruption string) {
	if !p.repairsRights(role) {
		cluster.Disruption = disruption
	}
	for _, repair := range p.rightsRepairs(role) {
		p.byAddress[repair].Disruption = disruption
	}
}
