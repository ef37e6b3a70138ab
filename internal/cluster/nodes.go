package cluster

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
)

const controlPlaneRole = "node-role.kubernetes.io/control-plane"

// metadata returns the labels, annotations and taints that Strake owns on a node.
func (c *Cluster) metadata(node config.Node) kube.Metadata {
	metadata := kube.Metadata{Labels: node.Labels, Annotations: node.Annotations}
	for _, text := range node.Taints {
		// The file is valid.
		taint, _ := config.ParseTaint(text)
		metadata.Taints = append(metadata.Taints, taint)
	}
	if !node.ControlPlane() {
		return metadata
	}
	// kubeadm sets the label once, and a Node that is registered again lacks it.
	metadata.Labels = map[string]string{controlPlaneRole: ""}
	maps.Copy(metadata.Labels, node.Labels)
	own := corev1.Taint{Key: controlPlaneRole, Effect: corev1.TaintEffectNoSchedule}
	if slices.ContainsFunc(c.File.Nodes, func(n config.Node) bool { return !n.ControlPlane() }) &&
		!slices.ContainsFunc(metadata.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&own) }) {
		metadata.Taints = append(metadata.Taints, own)
	}
	return metadata
}

func (w *world) kubeadmNode(s *site) kubeadm.Node {
	return kubeadm.Node{
		Name: s.node.Name, Address: s.get().address, ControlPlane: s.node.ControlPlane(), Taints: w.metadata(s.node).Taints,
		CgroupV1: w.hasCgroupV1(s),
	}
}

// task is what a running cluster needs of one node. The order here is the order among control planes.
type task int

const (
	taskNone    task = iota
	taskMend         // bring back, or set metadata; takes nothing down
	taskRejoin       // replace a machine that does not work, or finish a join
	taskJoin         // add a new node
	taskUpdate       // upgrade or reconfigure the kubelet, or switch the runtime
	taskReplace      // replace a machine that works
	taskLeave
)

func (p *planner) nodeResource(m *member, diff engine.Diff) engine.Resource {
	return engine.Resource{
		Address: nodeAddress(m.Name), Layer: engine.Kubernetes, Diff: diff,
		Needs: append(p.prepared(m), machineAddress(m.Name), p.clusterAddress()),
		// After a reset, only the mark shows whose the Node is.
		After: []engine.Address{nodeMarkAddress(m.Name)},
	}
}

func (p *planner) joining(m *member, reason string) engine.Resource {
	fields := filter(kube.Node{}.Compare(p.metadata(m.Node)), func(f engine.Field) bool { return !strings.Contains(f.Path, controlPlaneRole) })
	r := p.nodeResource(m, engine.Diff{Action: engine.Create, Reason: reason, Fields: fields})
	r.Up = func(ctx context.Context, step *engine.Step) error { return p.join(ctx, step, m) }
	return r
}

// mending does not wait for the cluster's resource: the API may be waiting for this very node.
func (p *planner) mending(m *member, diff engine.Diff) engine.Resource {
	r := p.nodeResource(m, diff)
	r.Needs = p.prepared(m)
	away := m.site.get().away != nil
	r.Up = func(ctx context.Context, step *engine.Step) error { return p.mend(ctx, step, m.site, away) }
	return r
}

// ailment says how a joined node has drifted, leaving its settings aside.
func (p *planner) ailment(m *member) engine.Diff {
	v := m.site.get()
	diff := engine.Diff{Action: engine.Update}
	var node kube.Node
	if p.api != nil && p.api.has(m.Name) {
		node = p.api.nodes[m.Name]
		diff.Fields = node.Compare(p.metadata(m.Node))
	}
	switch drifted := v.status.Repairable(); {
	case v.away != nil:
		diff.Reason = "it has to come back"
	case !v.status.KubeletActive:
		diff.Reason = "the kubelet is not running"
	case len(drifted) > 0 && p.held && !p.isDown(m):
		// Putting the files back would take a second node down.
		return engine.Diff{}
	case len(drifted) > 0:
		diff.Reason, diff.Disruption = strings.Join(drifted, ", ")+" changed by hand", "restarts what reads it"
		diff.Scope = strings.Join(drifted, " ")
	case p.api == nil:
		return engine.Diff{}
	case !p.api.has(m.Name):
		diff.Reason = "its Node object is gone"
	case !node.Ready && p.networked():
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

// whole reports whether a machine is a member of the cluster, and of etcd if it should be.
func (p *planner) whole(s *site) bool {
	v := s.get()
	_, inEtcd := p.api.etcd.at(v.address)
	return v.status.Joined() && (inEtcd || !s.node.ControlPlane())
}

// node plans one node of a running cluster.
func (p *planner) node(m *member) (engine.Resource, task) {
	if m.site == nil {
		return p.leaving(m)
	}
	v := m.site.get()
	switch {
	case v.away != nil:
		return p.mending(m, p.ailment(m)), taskMend
	case len(m.outgoing) > 0 && !v.status.Began:
		return p.replacing(m)
	case p.whole(m.site):
		return p.staying(m)
	case p.held && (m.ControlPlane() || p.losesPodsToReset(m) || p.api.shared.Version() != p.settings.Version()):
		return p.nodeResource(m, engine.Diff{}), taskNone
	case v.status.Began:
		r := p.joining(m, "it has not fully joined, so it is reset and joins again")
		r.Fields = append(r.Fields, runtimeFields(v, p.runtimeOf(v))...)
		if p.losesPodsToReset(m) {
			r.Disruption = "drains the node"
			p.warnOfBudgets(m)
		}
		return r, taskRejoin
	default:
		return p.joining(m, "it joins the cluster"), taskJoin
	}
}

func (p *planner) staying(m *member) (engine.Resource, task) {
	status, ailment := m.site.get().status, p.ailment(m)
	changes := status.Kubelet.Changes(p.settings.Kubelet(p.kubeadmNode(m.site), status.RanInit))
	r, what := p.mending(m, ailment), taskMend
	r.Identity = p.api.nodes[m.Name].UID
	runtime := p.runtimeOf(m.site.get())
	if len(changes) == 0 && !runtime.switches() || p.held {
		if ailment.Action == engine.None {
			what = taskNone
		}
		return r, what
	}
	r.Needs = append(r.Needs, p.clusterAddress())
	r.Diff = engine.Diff{
		Action: engine.Update, Reason: "the kubelet's settings changed", Fields: append(changes, ailment.Fields...),
		Disruption: "restarts the kubelet",
	}
	// With one node, pods have nowhere to go.
	drain := (status.KubeletVersion != p.settings.Version() || runtime.switches()) && len(p.api.nodes) > 1
	if status.Kubelet.Version() != p.settings.Version() {
		r.Reason = "the version changed"
	} else if runtime.switches() {
		r.Reason = "the bundle has a newer runtime"
	}
	if drain {
		r.Disruption = "drains the node"
		p.warnOfBudgets(m)
	}
	if m.ControlPlane() && status.KubeletVersion != p.settings.Version() {
		r.Disruption += ", and may restart its API server and etcd"
	}
	if runtime.switches() {
		r.Fields, r.Disruption = append(r.Fields, runtimeFields(m.site.get(), runtime)...), p.switchDisruption(m, drain)
	}
	r.Up = func(ctx context.Context, step *engine.Step) error { return p.updateKubelet(ctx, step, m.site, drain) }
	return r, taskUpdate
}

func (p *planner) replacing(m *member) (engine.Resource, task) {
	r := p.joining(m, "its machine is replaced")
	r.Action, r.Fields, r.Disruption = engine.Replace, nil, "drains the node"
	r.Down = func(ctx context.Context, step *engine.Step) error { return p.leave(ctx, step, m) }
	if p.byAddress[machineAddress(m.Name)].UpFirst {
		r.After = append(r.After, p.prepared(m)...)
	}
	p.warnOfBudgets(m)
	if p.works(m) {
		return r, taskReplace
	}
	return r, taskRejoin
}

func (p *planner) leaving(m *member) (engine.Resource, task) {
	if len(m.outgoing) == 0 && !p.hasOurNode(m) {
		return p.nodeResource(m, engine.Diff{}), taskNone
	}
	r := p.nodeResource(m, engine.Diff{Action: engine.Delete, Reason: "it is not in the file", Disruption: "drains the node"})
	r.Down = func(ctx context.Context, step *engine.Step) error { return p.leave(ctx, step, m) }
	if len(m.outgoing) == 0 {
		r.Reason, r.Disruption = "it is not in the file, and has no machine", ""
	} else {
		p.warnOfBudgets(m)
	}
	if m.ControlPlane() && !p.works(m) {
		return r, taskRejoin
	}
	return r, taskLeave
}

// works reports whether a node's outgoing machine still does its part.
func (p *planner) works(m *member) bool {
	return slices.ContainsFunc(m.outgoing, func(s *site) bool {
		v := s.get()
		voter, _ := p.api.etcd.at(v.address)
		return v.status.Joined() && (!s.node.ControlPlane() || p.api.etcd.healthy[voter.ID])
	})
}

func (p *planner) warnOfBudgets(m *member) {
	for _, budget := range p.api.budgets {
		if _, found := slices.BinarySearch(budget.Nodes, m.Name); found {
			p.warnf("draining %s will wait for %s", m.Name, budget)
		}
	}
}

// controlPlane plans the certificate and static pods of a control plane that stays.
func (p *planner) controlPlane(m *member) engine.Resource {
	r := engine.Resource{
		Address: controlPlaneAddress(m.Name), Layer: engine.Kubernetes, Needs: append(p.prepared(m), p.clusterAddress()),
		Up: func(ctx context.Context, step *engine.Step) error { return p.updateControlPlane(ctx, step, m.site) },
	}
	status := m.site.get().status
	changes := status.ControlPlane.Changes(p.settings.ControlPlane())
	if len(changes) == 0 || p.held {
		return r
	}
	r.Diff = engine.Diff{Action: engine.Update, Reason: "its settings changed", Fields: changes}
	if status.ControlPlane.Version() != p.settings.Version() {
		r.Reason = "the version changed"
	}
	if kubeadm.RestartsPods(changes) {
		r.Disruption = "restarts the control plane's pods"
		if len(p.api.etcd.members) < 3 {
			r.Disruption += "; the API is down meanwhile"
		}
	}
	return r
}
