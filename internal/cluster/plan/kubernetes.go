package plan

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/apiaddress"
	"github.com/strake-k8s/strake/internal/provider"
)

// kubernetes plans the cluster, its nodes and its add-ons.
func (p *planner) kubernetes() error {
	if !p.File.InstallsKubernetes() {
		if p.Bootstrapped {
			return errors.New("kubernetes.install is false, but Kubernetes is installed. To remove it, destroy the cluster")
		}
		return nil
	}
	if err := errors.Join(p.refuseLostCluster(), p.refuseImpossibleChanges()); err != nil {
		return err
	}
	if p.warnings = append(p.warnings, p.Notes...); p.BuiltinsSettled {
		p.state.Builtins = p.File.Builtins
	}
	p.warnOfExpiry()
	p.warnOfNewTunnelPort()
	switch {
	case errors.Is(p.APIErr, model.ErrNoRights):
		p.restoreRights()
		return nil
	case p.Bootstrapped && p.API == nil:
		return p.restoreAPI()
	case p.Bootstrapped:
		return p.runningCluster()
	case p.repairsOnly:
		// A machine that cannot be read may hold a cluster.
		return nil
	default:
		return p.bootstrap()
	}
}

// refuseLostCluster stops a plan for a cluster that no control plane can be shown to hold. Unreachable is not empty,
// and empty is not a reason to make a second cluster.
func (p *planner) refuseLostCluster() error {
	if !p.Bootstrapped || len(p.ControlPlanes()) > 0 {
		return nil
	}
	var errs []error
	for _, n := range p.Nodes {
		for _, m := range model.Filter(n.Machines(), func(m *model.Machine) bool { return m.Config.ControlPlane() }) {
			switch unreachable := m.Observed.Unreachable; {
			case errors.Is(unreachable, model.ErrStopped):
				return nil
			case unreachable != nil:
				errs = append(errs, fmt.Errorf("%s: %w", n.Name, unreachable))
			case n.Skipped():
				errs = append(errs, fmt.Errorf("%s: it is skipped", n.Name))
			}
		}
	}
	if len(errs) > 0 {
		remedy := ""
		if len(p.File.Access.SSH) > 0 {
			remedy = "\nIf the firewall keeps you out, correct access.ssh and run `strake apply --until infrastructure` first"
		}
		return fmt.Errorf("no control plane that holds the cluster answers, so nothing is changed:\n%w%s", errors.Join(errs...), remedy)
	}
	return errors.New("no control plane holds this cluster's data any more, and Strake does not start it afresh by itself. " +
		"Bring it back with `strake restore FILE`, or start again with `strake destroy`")
}

// bootstrap plans a new cluster.
func (p *planner) bootstrap() error {
	planes := model.Filter(p.active(), func(n *model.Node) bool { return n.ControlPlane() })
	if len(planes) == 0 {
		return errors.New("every control plane is skipped, so there is none to make the cluster on")
	}
	// An init that was cut off may still be running, so it is the one to finish.
	i := max(0, slices.IndexFunc(planes, func(n *model.Node) bool { return n.Current.Observed.Status.RanInit }))
	planes[0], planes[i] = planes[i], planes[0]
	first := planes[0]
	if err := p.checkCgroups(first.Current); err != nil {
		return err
	}
	machines := make([]*model.Machine, len(planes))
	for i, n := range planes {
		machines[i] = n.Current
	}
	// A second try goes one by one, so that a single bad machine cannot keep the cluster from being made.
	together := len(planes) > 1 && p.Settings.CanStartTogether() && !slices.ContainsFunc(machines, func(m *model.Machine) bool { return m.Observed.Status.Began })
	cluster := model.Change{
		Address: p.ClusterAddress(), Layer: engine.Kubernetes, After: p.prepared(first),
		Diff: engine.Diff{Action: engine.Create, Reason: "kubeadm init on " + first.Name, Fields: p.versionFields()},
		Up:   model.Bootstrap{ControlPlanes: machines, Together: together},
	}
	if together {
		cluster.Reason += " and the other control planes"
		for _, n := range planes[1:] {
			cluster.After = append(cluster.After, p.prepared(n)...)
		}
	}
	p.add(cluster)
	var previous []engine.Address
	for _, n := range p.active() {
		r := p.joining(n, "")
		if n == first {
			r.Reason = "it is the first node"
		} else if n.ControlPlane() && !together {
			// etcd takes one new member at a time.
			r.After, previous = previous, []engine.Address{r.Address}
		}
		p.add(r)
	}
	p.system(engine.Diff{Action: engine.Create, Reason: "kube-proxy and CoreDNS have to be ready"}, false)
	p.apiAddress()
	return p.planAddons()
}

// restoreAPI plans the way back for a cluster whose API does not answer.
func (p *planner) restoreAPI() error {
	if err := p.refuseExpired(); err != nil {
		return err
	}
	var needs []engine.Address
	for _, n := range p.active() {
		v := n.Current.Observed
		if n.ControlPlane() && errors.Is(v.Unreachable, model.ErrStopped) {
			needs = append(needs, model.HostAddress(n.Name))
		}
		if phase := n.Phase(); phase == model.Unreachable || phase == model.Joined {
			p.add(p.repairing(n, p.drift(n)))
		}
		// Workers that waited within their steps could leave no room for those that bring the API back.
		if !n.ControlPlane() {
			p.after(model.NodeAddress(n.Name), p.ClusterAddress())
		}
	}
	for _, n := range p.Nodes {
		p.restartOutgoing(n)
	}
	reason := "its machines are stopped"
	if !errors.Is(p.APIErr, model.ErrNoControlPlane) {
		reason = "the API does not answer"
		p.warnf("the API does not answer: %v", p.APIErr)
	}
	p.add(model.Change{
		Address: p.ClusterAddress(), Layer: engine.Kubernetes, After: needs, Diff: engine.Diff{Action: engine.Update, Reason: reason},
		Up: model.AwaitAPI{},
	})
	return nil
}

// restartOutgoing plans to bring back an outgoing control plane. Until it has left etcd, the others may lack a quorum without it.
func (p *planner) restartOutgoing(n *model.Node) {
	// A successor begins its join only once the old machine has left.
	if n.Skipped() || n.Current != nil && n.Current.Observed.Status.Began {
		return
	}
	for _, m := range model.Filter(n.Outgoing, func(m *model.Machine) bool { return m.Config.ControlPlane() }) {
		r := model.Change{Address: model.MachineAddress(n.Name), Layer: engine.Infrastructure, Needs: p.Infrastructure.Machines[n.Name].Needs}
		switch v := m.Observed; {
		case errors.Is(v.Unreachable, model.ErrStopped):
			r.Fields = []engine.Field{{Path: "status", From: string(provider.Stopped), To: string(provider.Running)}}
			r.Up = model.StartMachine{Machine: m}
		case v.Status.Joined() && !v.Status.KubeletActive:
			r.Address, r.Layer = model.NodeAddress(n.Name), engine.Kubernetes
			r.Up = model.StartKubelet{Machine: m}
		default:
			continue
		}
		r.Action, r.Reason = engine.Update, "it is down, and has to leave etcd before it goes"
		p.add(r)
		return
	}
}

// runningCluster plans the changes to a running cluster.
func (p *planner) runningCluster() error {
	if err := errors.Join(p.checkCgroups(nil), p.planOwnership()); err != nil {
		return err
	}
	p.warnings = append(p.warnings, p.API.RemovedAPIs...)
	p.configuration(p.objects())
	if err := p.nodes(); err != nil {
		return err
	}
	switch changes := p.API.System.Changes(p.Settings.System()); {
	case p.repairsOnly:
		p.system(engine.Diff{}, false)
	case p.API.System == nil:
		p.system(engine.Diff{Action: engine.Update, Reason: "an earlier apply did not see it ready" + orMarksChanged}, true)
	case len(changes) > 0:
		p.system(engine.Diff{
			Action: engine.Update, Reason: "its settings changed", Fields: changes, Disruption: "restarts kube-proxy, one node at a time",
		}, true)
	case p.API.BrokenCoreDNS:
		p.system(engine.Diff{Action: engine.Update, Reason: "CoreDNS cannot read its configuration"}, false)
	default:
		p.system(engine.Diff{}, false)
	}
	p.finishSystemRepairs()
	p.apiAddress()
	return p.planAddons()
}

// orMarksChanged ends the reason for a step of which the cluster has no record.
const orMarksChanged = ", or the ConfigMap kube-system/strake was changed"

// configuration plans what kubeadm keeps in the cluster, which joins and upgrades read. It comes after the repairs.
func (p *planner) configuration(repairs []engine.Address) {
	r := model.Change{Address: p.ClusterAddress(), Layer: engine.Kubernetes, Identity: p.caFingerprint(), After: repairs}
	// Where only its objects are amiss, their repair gives an agent its rights.
	ungranted := model.Filter(p.ungranted(), func(role string) bool { return !p.repairsRights(role) })
	label := p.backupLabel()
	r.Up = model.Configure{BackupLabel: label}
	switch changes := p.API.Shared.Changes(p.Settings.Shared()); {
	case p.API.Shared == nil && (!p.repairsOnly || label == ""):
		r.Action, r.Reason = engine.Update, "an earlier apply did not finish making it"+orMarksChanged
	case p.repairsOnly:
	case len(changes) > 0 || label != "":
		r.Action, r.Reason, r.Fields = engine.Update, "its settings changed", changes
		if p.API.Shared.Version() != p.Settings.Version() {
			r.Reason = "the version changed"
		} else if label != "" {
			r.Reason = "etcd's version changed"
		}
	case len(ungranted) > 0:
		r.Action, r.Reason = engine.Update, "strake-node lacks the rights of the ClusterRole "+strings.Join(ungranted, " and ")
	case p.API.LacksKubeletBinding && !p.repairsRights(model.KubeletBinding):
		r.Action, r.Reason = engine.Update, "an API server lacks permission to reach the kubelets, so logs and exec fail through it"
	}
	if (r.Action != engine.None || p.repairsRights(model.PodNetworkRole)) && len(p.API.Policies) > 0 {
		p.disrupt(&r, model.PodNetworkRole, "NetworkPolicy takes effect")
		p.warnf("the pod network begins to enforce NetworkPolicy, so these take effect, and traffic that they do not allow stops: %s",
			model.FirstFew(p.API.Policies))
	}
	if r.Action != engine.None && label != "" {
		r.Reason += "; a backup comes first"
	}
	for _, n := range p.active() {
		// A host that is to be disrupted has its turn after this step, unless this step needs the new kubeadm on it.
		if n.ControlPlane() && len(n.Outgoing) == 0 && n.Current.Observed.Status.Joined() && (p.needsNewKubeadm() || !p.disruptsHost(n)) {
			r.After = append(r.After, p.prepared(n)...)
		}
	}
	p.add(r)
}

func (p *planner) ungranted() (roles []string) {
	for _, agent := range p.Agents() {
		if !p.API.Granted[agent] {
			roles = append(roles, string(agent))
		}
	}
	return roles
}

// backupLabel names the change that has to be preceded by a backup, if the plan begins one.
func (p *planner) backupLabel() string {
	switch uploaded := p.API.Shared; {
	case uploaded != nil && uploaded.Version() != p.Settings.Version(), uploaded == nil && p.Upgrading():
		return "before-" + p.Settings.Version()
	case uploaded != nil && uploaded.EtcdTag() != p.WantedEtcd(), p.ChangingEtcd():
		return "before-etcd-change"
	}
	return ""
}

// needsNewKubeadm reports whether the control planes may lack the kubeadm that uploads the settings.
func (p *planner) needsNewKubeadm() bool { return p.API.Shared.Version() != p.Settings.Version() }

// caFingerprint tells this cluster from another made on the same machines.
func (p *planner) caFingerprint() string {
	planes := p.ControlPlanes()
	if len(planes) == 0 {
		return ""
	}
	return fmt.Sprintf("%x", sha256.Sum256(planes[0].Observed.Status.Credentials.CA))
}

// nodeSteps returns the addresses of all changes to nodes so far.
func (p *planner) nodeSteps() []engine.Address {
	var steps []engine.Address
	for _, n := range p.Nodes {
		steps = append(steps, model.NodeAddress(n.Name), model.ControlPlaneAddress(n.Name))
		steps = append(steps, p.hostDisruptions(n)...)
	}
	return model.Filter(steps, p.changes)
}

// system plans kube-proxy and CoreDNS, which come after every API server has its version.
func (p *planner) system(diff engine.Diff, rollOut bool) {
	restart := slices.ContainsFunc(diff.Fields, func(f engine.Field) bool { return strings.HasPrefix(f.Path, "kubeProxy.") })
	p.add(model.Change{
		Address: p.SystemAddress(), Layer: engine.Kubernetes, Diff: diff,
		Needs: []engine.Address{p.ClusterAddress()},
		After: append(p.nodeSteps(), p.addons.BeforeDNS()...),
		Up:    model.UpdateSystem{RollOut: rollOut, RestartProxy: restart},
	})
}

// changedItems returns the hosts' changes of one kind.
func (p *planner) changedItems(kind string) (items []engine.Address) {
	for _, n := range p.Nodes {
		items = append(items, model.Filter(p.items[n.Name], func(item engine.Address) bool { return item.Kind() == kind && p.changes(item) })...)
	}
	return items
}

// apiAddress plans the proof that an address which a control plane is given can be reached.
func (p *planner) apiAddress() {
	items := p.changedItems(apiaddress.Kind)
	if !p.HasAPIAddress() || len(items) == 0 || p.repairsOnly {
		return
	}
	action := engine.Create
	if p.Bootstrapped {
		action = engine.Update
	}
	p.add(model.Change{
		Address: engine.At("api", p.File.Name), Layer: engine.Kubernetes, Up: model.AwaitAPIAddress{},
		After: slices.Concat(items, p.nodeSteps(), []engine.Address{p.ClusterAddress()}),
		Diff:  engine.Diff{Action: action, Reason: "it has to answer at the address that moves between the control planes"},
	})
}

func (p *planner) planAddons() error {
	resources, err := p.addons.Resources([]engine.Address{p.SystemAddress()}, []engine.Address{p.ClusterAddress()})
	if err != nil {
		return err
	}
	// An add-on has to be ready on the nodes that there will be.
	steps := append(p.nodeSteps(), p.changedItems("bundle")...)
	for i := range resources {
		if resources[i].Action != engine.None && resources[i].Action != engine.Delete {
			resources[i].After = slices.Concat(resources[i].After, steps)
		}
	}
	p.delegate(resources)
	return nil
}
