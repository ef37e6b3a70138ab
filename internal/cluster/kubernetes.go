package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/client-go/rest"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube/addon"
	"github.com/strake-k8s/strake/internal/provider"
)

func (w *world) clusterAddress() engine.Address { return engine.At("cluster", w.File.Name) }
func (w *world) systemAddress() engine.Address  { return engine.At("system", w.File.Name) }

// kubernetes plans the cluster, its nodes and its add-ons.
func (p *planner) kubernetes() error {
	if !p.File.InstallsKubernetes() {
		if p.founded {
			return errors.New("kubernetes.install is false, but Kubernetes is installed. To remove it, destroy the cluster")
		}
		return nil
	}
	if err := errors.Join(p.refuseLostCluster(), p.refuseImpossibleChanges()); err != nil {
		return err
	}
	p.warnOfExpiry()
	p.warnOfNewTunnelPort()
	switch {
	case p.founded && p.api == nil:
		return p.revive()
	case p.founded:
		return p.follow()
	case p.held:
		// A machine that cannot be read may hold a cluster.
		return nil
	default:
		return p.found()
	}
}

// refuseLostCluster stops a plan for a cluster that no control plane can be shown to hold. Unreachable is not empty,
// and empty is not a reason to make a second cluster.
func (p *planner) refuseLostCluster() error {
	if !p.founded || len(p.controlPlanes()) > 0 {
		return nil
	}
	var silent []error
	for _, m := range p.members {
		for _, s := range filter(m.sites(), func(s *site) bool { return s.node.ControlPlane() }) {
			switch away := s.get().away; {
			case errors.Is(away, errStopped):
				return nil
			case away != nil:
				silent = append(silent, fmt.Errorf("%s: %w", m.Name, away))
			case m.Skipped():
				silent = append(silent, fmt.Errorf("%s: it is skipped", m.Name))
			}
		}
	}
	if len(silent) > 0 {
		remedy := ""
		if len(p.File.Access.SSH) > 0 {
			remedy = "\nIf the firewall keeps you out, correct access.ssh and run `strake apply --until infrastructure` first"
		}
		return fmt.Errorf("no control plane that holds the cluster answers, so nothing is changed:\n%w%s", errors.Join(silent...), remedy)
	}
	return errors.New("no control plane holds this cluster's data any more, and Strake does not start it afresh by itself. " +
		"Bring it back with `strake restore FILE`, or start again with `strake destroy`")
}

// prepared returns the steps that make a node's host ready for kubeadm.
func (p *planner) prepared(m *member) []engine.Address {
	return append(slices.Clone(p.items[m.Name]), hostAddress(m.Name))
}

// revive plans the way back for a cluster whose API does not answer.
func (p *planner) revive() error {
	if err := p.refuseExpired(); err != nil {
		return err
	}
	var needs []engine.Address
	for _, m := range p.active() {
		v := m.site.get()
		if m.ControlPlane() && errors.Is(v.away, errStopped) {
			needs = append(needs, hostAddress(m.Name))
		}
		if v.away != nil || v.status.Joined() {
			p.add(p.mending(m, p.ailment(m)))
		}
		// Workers that waited within their steps could leave no room for those that bring the API back.
		if !m.ControlPlane() {
			p.after(nodeAddress(m.Name), p.clusterAddress())
		}
	}
	for _, m := range p.members {
		p.recall(m)
	}
	reason := "its machines are stopped"
	if !errors.Is(p.apiErr, errNoControlPlane) {
		reason = "the API does not answer"
		p.warnf("the API does not answer: %v", p.apiErr)
	}
	p.add(engine.Resource{
		Address: p.clusterAddress(), Layer: engine.Kubernetes, After: needs, Diff: engine.Diff{Action: engine.Update, Reason: reason},
		Up: func(ctx context.Context, step *engine.Step) error { _, err := p.awaitAPI(ctx, step); return err },
	})
	return nil
}

// recall plans to bring back an outgoing control plane. Until it has left etcd, the others may lack a quorum without it.
func (p *planner) recall(m *member) {
	// A successor begins its join only once the old machine has left.
	if m.Skipped() || m.site != nil && m.site.began() {
		return
	}
	for _, s := range filter(m.outgoing, func(s *site) bool { return s.node.ControlPlane() }) {
		r := engine.Resource{Address: machineAddress(m.Name), Layer: engine.Infrastructure, Needs: p.provided.Machines[m.Name].Needs}
		switch v := s.get(); {
		case errors.Is(v.away, errStopped):
			r.Fields = []engine.Field{{Path: "status", From: string(provider.Stopped), To: string(provider.Running)}}
			r.Up = func(ctx context.Context, step *engine.Step) error { return p.wake(ctx, step, s) }
		case v.status.Joined() && !v.status.KubeletActive:
			r.Address, r.Layer = nodeAddress(m.Name), engine.Kubernetes
			r.Up = func(ctx context.Context, step *engine.Step) error {
				_, err := p.repair(ctx, step, s, false)
				return err
			}
		default:
			continue
		}
		r.Action, r.Reason = engine.Update, "it is down, and has to leave etcd before it goes"
		p.add(r)
		return
	}
}

// follow plans the changes to a running cluster.
func (p *planner) follow() error {
	if err := errors.Join(p.judgeCgroups(nil), p.planOwnership()); err != nil {
		return err
	}
	p.warnings = append(p.warnings, p.api.removedAPIs...)
	p.configuration()
	if err := p.nodes(); err != nil {
		return err
	}
	switch changes := p.api.system.Changes(p.settings.System()); {
	case p.held:
		p.system(engine.Diff{}, false)
	case p.api.system == nil:
		p.system(engine.Diff{Action: engine.Update, Reason: "an earlier apply did not see it ready"}, true)
	case len(changes) > 0:
		p.system(engine.Diff{
			Action: engine.Update, Reason: "its settings changed", Fields: changes, Disruption: "restarts kube-proxy, one node at a time",
		}, true)
	case p.api.brokenCoreDNS:
		p.system(engine.Diff{Action: engine.Update, Reason: "CoreDNS cannot read its configuration"}, false)
	default:
		p.system(engine.Diff{}, false)
	}
	return p.planAddons(p.api.addons)
}

// configuration plans what kubeadm keeps in the cluster, which joins and upgrades read.
func (p *planner) configuration() {
	r := engine.Resource{Address: p.clusterAddress(), Layer: engine.Kubernetes, Identity: p.caFingerprint()}
	occasion := p.backupOccasion()
	r.Up = func(ctx context.Context, step *engine.Step) error { return p.configure(ctx, step, occasion) }
	switch changes := p.api.shared.Changes(p.settings.Shared()); {
	case p.api.shared == nil && (!p.held || occasion == ""):
		r.Action, r.Reason = engine.Update, "an earlier apply did not finish making it"
	case p.held:
	case len(changes) > 0 || occasion != "":
		r.Action, r.Reason, r.Fields = engine.Update, "its settings changed", changes
		if p.api.shared.Version() != p.settings.Version() {
			r.Reason = "the version changed"
		} else if occasion != "" {
			r.Reason = "etcd's version changed"
		}
	case p.wantsNodeReader() && !p.api.nodeReader:
		r.Action, r.Reason = engine.Update, "the pod network may not read the Nodes"
	case p.api.lacksKubeletBinding:
		r.Action, r.Reason = engine.Update, "an API server may not reach the kubelets, so logs and exec fail through it"
	}
	if r.Action != engine.None && occasion != "" {
		r.Reason += "; a backup comes first"
	}
	for _, m := range p.active() {
		// A host that is to be disrupted has its turn after this step, unless this step needs the new kubeadm on it.
		if m.ControlPlane() && len(m.outgoing) == 0 && m.site.get().status.Joined() && (p.needsNewKubeadm() || !p.disruptsHost(m)) {
			r.After = append(r.After, p.prepared(m)...)
		}
	}
	p.add(r)
}

// needsNewKubeadm reports whether the control planes may lack the kubeadm that uploads the settings.
func (p *planner) needsNewKubeadm() bool { return p.api.shared.Version() != p.settings.Version() }

func (w *world) wantsNodeReader() bool { return w.File.Kubernetes.CNI == v1.CNIVXLAN }

// nodeSteps returns the addresses of all changes to nodes so far.
func (p *planner) nodeSteps() []engine.Address {
	var steps []engine.Address
	for _, m := range p.members {
		steps = append(steps, nodeAddress(m.Name), controlPlaneAddress(m.Name))
		steps = append(steps, p.hostDisruptions(m)...)
	}
	return filter(steps, p.changes)
}

// system plans kube-proxy and CoreDNS, which come after every API server has its version.
func (p *planner) system(diff engine.Diff, rollOut bool) {
	p.add(engine.Resource{
		Address: p.systemAddress(), Layer: engine.Kubernetes, Diff: diff,
		Needs: []engine.Address{p.clusterAddress()},
		After: append(p.nodeSteps(), addon.PodNetwork),
		Up: func(ctx context.Context, step *engine.Step) error {
			restart := slices.ContainsFunc(diff.Fields, func(f engine.Field) bool { return strings.HasPrefix(f.Path, "kubeProxy.") })
			return p.updateSystem(ctx, step, rollOut, restart)
		},
	})
}

func (p *planner) planAddons(seen *addon.Observed) error {
	resources, err := p.addons.Resources(seen, addon.Options{
		Connect: func(ctx context.Context) (*rest.Config, error) {
			client, err := p.awaitAPI(ctx, nil)
			if err != nil {
				return nil, err
			}
			return client.RESTConfig(), nil
		},
		Needs:           []engine.Address{p.systemAddress()},
		PodNetworkNeeds: []engine.Address{p.clusterAddress()},
	})
	if err != nil {
		return err
	}
	// An add-on is judged ready on the nodes that there will be.
	steps := p.nodeSteps()
	for i := range resources {
		if resources[i].Action != engine.None && resources[i].Action != engine.Delete {
			resources[i].After = slices.Concat(resources[i].After, steps)
		}
	}
	p.add(resources...)
	return nil
}

// networked reports whether a node can be expected to become Ready by itself.
func (w *world) networked() bool {
	if w.wantsNodeReader() || w.api == nil {
		return w.wantsNodeReader()
	}
	for _, node := range w.api.nodes {
		if node.Ready {
			return true
		}
	}
	return false
}
