package plan

import (
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
)

// task is what a running cluster needs of one node. The order here is the order among control planes.
type task int

const (
	taskNone    task = iota
	taskRepair       // bring back, or set metadata; takes nothing down
	taskRecover      // replace or remove a machine that does not work, or finish a join
	taskJoin         // add a new node
	taskUpdate       // upgrade or reconfigure the kubelet, or switch the runtime
	taskReplace      // replace a machine that works
	taskLeave
)

// nodes plans every node of a running cluster, and has the scheduler order them.
func (p *planner) nodes() error {
	tasks := map[*model.Node]task{}
	for _, n := range p.Nodes {
		if p.excluded(n) {
			continue
		}
		change, what := p.node(n)
		p.add(change)
		tasks[n] = what
		if n.ControlPlane() && n.Current != nil && p.InService(n.Current) {
			p.add(p.controlPlane(n))
		}
	}
	return p.schedule.runningCluster(tasks)
}

// node plans one node of a running cluster.
func (p *planner) node(n *model.Node) (model.Change, task) {
	switch phase := n.Phase(); {
	case phase == model.Removed:
		return p.leaving(n)
	case phase == model.Unreachable:
		return p.repairing(n, p.drift(n)), taskRepair
	case len(n.Outgoing) > 0 && phase < model.Joining:
		return p.replacing(n)
	case p.InService(n.Current):
		return p.joinedNode(n)
	case p.repairsOnly && (n.ControlPlane() || p.LosesPodsToReset(n) || p.API.Shared.Version() != p.Settings.Version() || len(p.ungranted()) > 0):
		return p.nodeResource(n, engine.Diff{}), taskNone
	case phase >= model.Joining:
		v := n.Current.Observed
		r := p.joining(n, "it has not fully joined, so it is reset and joins again")
		r.Fields = append(r.Fields, runtimeFields(v, p.RuntimeOf(v))...)
		if p.LosesPodsToReset(n) {
			r.Disruption = "drains the node"
			p.warnOfBudgets(n)
		}
		return r, taskRecover
	default:
		return p.joining(n, ""), taskJoin
	}
}

func (p *planner) nodeResource(n *model.Node, diff engine.Diff) model.Change {
	return model.Change{
		Address: model.NodeAddress(n.Name), Layer: engine.Kubernetes, Diff: diff,
		Needs: append(p.prepared(n), model.MachineAddress(n.Name), p.ClusterAddress()),
		// After a reset, only the mark shows whose the Node is.
		After: []engine.Address{model.NodeMarkAddress(n.Name)},
	}
}

func (p *planner) joining(n *model.Node, reason string) model.Change {
	fields := model.Filter(model.KubeNode{}.Compare(model.Metadata(p.File, n.Node)), func(f engine.Field) bool { return !strings.Contains(f.Path, model.ControlPlaneRole) })
	r := p.nodeResource(n, engine.Diff{Action: engine.Create, Reason: reason, Fields: fields})
	r.Up = model.Join{Node: n}
	return r
}

// repairing does not wait for the cluster's resource: the API may be waiting for this very node.
func (p *planner) repairing(n *model.Node, diff engine.Diff) model.Change {
	r := p.nodeResource(n, diff)
	r.Needs = p.prepared(n)
	unreachable := n.Current.Observed.Unreachable != nil
	r.Up = model.RepairNode{Machine: n.Current, WasUnreachable: unreachable}
	return r
}

// drift says how a joined node has drifted, leaving its settings aside.
func (p *planner) drift(n *model.Node) engine.Diff {
	v := n.Current.Observed
	diff := engine.Diff{Action: engine.Update}
	var node model.KubeNode
	if p.API != nil && p.API.Has(n.Name) {
		node = p.API.Nodes[n.Name]
		diff.Fields = node.Compare(p.Metadata(n.Current))
	}
	switch drifted := v.Status.Repairable(); {
	case v.Unreachable != nil:
		diff.Reason = "it is unreachable"
	case !v.Status.KubeletActive:
		diff.Reason = "the kubelet is not running"
	case len(drifted) > 0 && p.repairsOnly && !p.isDown(n):
		// Putting the files back would take a second node down.
		return engine.Diff{}
	case len(drifted) > 0:
		diff.Reason, diff.Disruption = strings.Join(drifted, ", ")+" changed by hand", "restarts what reads it"
		diff.Scope = strings.Join(drifted, " ")
	case p.API == nil:
		return engine.Diff{}
	case !p.API.Has(n.Name):
		diff.Reason = "its Node object is gone"
	case !node.Ready && p.HasPodNetwork():
		diff.Reason = "it is not Ready: " + node.Problem
	case node.CordonedByStrake:
		diff.Reason = "an earlier apply left it cordoned"
	case len(diff.Fields) > 0:
		diff.Reason = "its labels, annotations or taints differ"
	default:
		return engine.Diff{}
	}
	return diff
}

func (p *planner) joinedNode(n *model.Node) (model.Change, task) {
	status, drift := n.Current.Observed.Status, p.drift(n)
	changes := status.Kubelet.Changes(p.Settings.Kubelet(p.KubeadmNode(n.Current), status.RanInit))
	r, what := p.repairing(n, drift), taskRepair
	r.Identity = p.API.Nodes[n.Name].UID
	runtime := p.RuntimeOf(n.Current.Observed)
	if len(changes) == 0 && !runtime.Switches() || p.repairsOnly {
		if drift.Action == engine.None {
			what = taskNone
		}
		return r, what
	}
	r.Needs = append(r.Needs, p.ClusterAddress())
	r.Diff = engine.Diff{
		Action: engine.Update, Reason: "the kubelet's settings changed", Fields: append(changes, drift.Fields...),
		Disruption: "restarts the kubelet",
	}
	// With one node, pods have nowhere to go.
	drain := (status.KubeletVersion != p.Settings.Version() || runtime.Switches()) && len(p.API.Nodes) > 1
	if status.Kubelet.Version() != p.Settings.Version() {
		r.Reason = "the version changed"
	} else if runtime.Switches() {
		r.Reason = "the bundle has a newer runtime"
	}
	if drain {
		r.Disruption = "drains the node"
		p.warnOfBudgets(n)
	}
	if n.ControlPlane() && status.KubeletVersion != p.Settings.Version() {
		r.Disruption += ", and may restart its API server and etcd"
	}
	if runtime.Switches() {
		r.Fields, r.Disruption = append(r.Fields, runtimeFields(n.Current.Observed, runtime)...), p.switchDisruption(n, drain)
	}
	r.Up = model.UpdateKubelet{Machine: n.Current, Drain: drain}
	return r, taskUpdate
}

func (p *planner) replacing(n *model.Node) (model.Change, task) {
	r := p.joining(n, "its machine is replaced")
	r.Action, r.Fields, r.Disruption = engine.Replace, nil, "drains the node"
	r.Down = model.Leave{Node: n}
	if p.byAddress[model.MachineAddress(n.Name)].UpFirst {
		r.After = append(r.After, p.prepared(n)...)
	}
	p.warnOfBudgets(n)
	if p.works(n) {
		return r, taskReplace
	}
	return r, taskRecover
}

func (p *planner) leaving(n *model.Node) (model.Change, task) {
	if len(n.Outgoing) == 0 && !p.HasOurNode(n) {
		return p.nodeResource(n, engine.Diff{}), taskNone
	}
	r := p.nodeResource(n, engine.Diff{Action: engine.Delete, Reason: "it is not in the file", Disruption: "drains the node"})
	r.Down = model.Leave{Node: n}
	if len(n.Outgoing) == 0 {
		r.Reason, r.Disruption = "it is not in the file, and has no machine", ""
	} else {
		p.warnOfBudgets(n)
	}
	if n.ControlPlane() && !p.works(n) {
		return r, taskRecover
	}
	return r, taskLeave
}

// works reports whether a node's outgoing machine still does its part.
func (p *planner) works(n *model.Node) bool {
	return slices.ContainsFunc(n.Outgoing, func(m *model.Machine) bool {
		v := m.Observed
		voter, _ := p.API.Etcd.At(v.Address)
		return v.Status.Joined() && (!m.Config.ControlPlane() || p.API.Etcd.Healthy[voter.ID])
	})
}

func (p *planner) warnOfBudgets(n *model.Node) {
	for _, budget := range p.API.Budgets {
		if _, found := slices.BinarySearch(budget.Nodes, n.Name); found {
			p.warnf("draining %s will wait for %s", n.Name, budget)
		}
	}
}

// controlPlane plans the certificate and static pods of a control plane that stays.
func (p *planner) controlPlane(n *model.Node) model.Change {
	r := model.Change{
		Address: model.ControlPlaneAddress(n.Name), Layer: engine.Kubernetes, Needs: append(p.prepared(n), p.ClusterAddress()),
		Up: model.UpdateControlPlane{Machine: n.Current},
	}
	status := n.Current.Observed.Status
	changes := status.ControlPlane.Changes(p.Settings.ControlPlaneOf(p.KubeadmNode(n.Current)))
	if len(changes) == 0 || p.repairsOnly {
		return r
	}
	r.Diff = engine.Diff{Action: engine.Update, Reason: "its settings changed", Fields: changes}
	if status.ControlPlane.Version() != p.Settings.Version() {
		r.Reason = "the version changed"
	}
	if kubeadm.RestartsPods(changes) {
		r.Disruption = "restarts the control plane's pods"
		if len(p.API.Etcd.Members) < 3 {
			r.Disruption += "; the API is down meanwhile"
		}
	}
	return r
}
