package cluster

import (
	"context"
	"errors"
	"slices"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
)

// found plans a new cluster.
func (p *planner) found() error {
	planes := filter(p.active(), func(m *member) bool { return m.ControlPlane() })
	if len(planes) == 0 {
		return errors.New("every control plane is skipped, so there is none to make the cluster on")
	}
	// An init that was cut off may still be running, so it is the one to finish.
	i := max(0, slices.IndexFunc(planes, func(m *member) bool { return m.site.get().status.RanInit }))
	planes[0], planes[i] = planes[i], planes[0]
	founder := planes[0]
	if err := p.judgeCgroups(founder.site); err != nil {
		return err
	}
	sites := make([]*site, len(planes))
	for i, m := range planes {
		sites[i] = m.site
	}
	// A second try goes one by one, so that a single bad machine cannot keep the cluster from being made.
	together := len(planes) > 1 && p.settings.CanStartTogether() && !slices.ContainsFunc(sites, (*site).began)
	cluster := engine.Resource{
		Address: p.clusterAddress(), Layer: engine.Kubernetes, After: p.prepared(founder),
		Diff: engine.Diff{Action: engine.Create, Reason: "kubeadm init on " + founder.Name, Fields: p.versionFields()},
		Up: func(ctx context.Context, step *engine.Step) error {
			return p.init(ctx, step, sites, together)
		},
	}
	if together {
		cluster.Reason += " and the other control planes"
		for _, m := range planes[1:] {
			cluster.After = append(cluster.After, p.prepared(m)...)
		}
	}
	p.add(cluster)
	var previous []engine.Address
	for _, m := range p.active() {
		r := p.joining(m, "it joins the cluster")
		if m == founder {
			r.Reason = "it is the first node"
		} else if m.ControlPlane() && !together {
			// etcd takes one new member at a time.
			r.After, previous = previous, []engine.Address{r.Address}
		}
		p.add(r)
	}
	p.system(engine.Diff{Action: engine.Create, Reason: "kube-proxy and CoreDNS have to be ready"}, false)
	return p.planAddons(nil)
}

// fitSettings takes up what only a new machine could tell: that it is a container. No other step uses the settings
// while the cluster is being made.
func (w *world) fitSettings(founder *site) {
	if facts := founder.get().facts; facts != nil && facts.Container {
		w.settings = kubeadm.NewSettings(w.File, w.profile, true)
	}
}

// init makes the cluster on the first of planes. It runs only when no control plane has ever finished doing so.
func (w *world) init(ctx context.Context, step *engine.Step, planes []*site, together bool) error {
	founder := planes[0]
	w.fitSettings(founder)
	status, err := w.refresh(ctx, founder)
	if err != nil {
		return err
	}
	if !status.Done {
		for _, s := range planes {
			if err := w.judgeNewCgroup(s, s == founder); err != nil {
				return err
			}
		}
		if err := w.clearEarlierTry(ctx, step, planes); err != nil {
			return err
		}
		if together {
			if err := w.probeControlPlanes(ctx, step, planes); err != nil {
				return err
			}
		}
		step.Note("kubeadm init")
		if together {
			err = w.initTogether(ctx, planes)
		} else {
			err = w.onMachine(ctx, founder, func(m node.Kubeadm) error { return m.Init(ctx) })
		}
		if err != nil {
			return err
		}
	}
	if err := w.markFounded(); err != nil {
		return err
	}
	// An init that a killed apply began may have had other settings. The next plan then finds the marks missing.
	if len(founder.get().status.ControlPlane.Changes(w.settings.ControlPlane())) > 0 {
		return errors.New("an earlier apply made the cluster with other settings than the file has now. Apply again")
	}
	return w.completeCluster(ctx, step)
}

// clearEarlierTry resets the control planes of an init that did not end. Their API servers would answer the proxies.
func (w *world) clearEarlierTry(ctx context.Context, step *engine.Step, planes []*site) error {
	return each(ctx, planes, func(ctx context.Context, s *site) error {
		if s != planes[0] && s.get().facts != nil {
			if _, err := w.refresh(ctx, s); err != nil {
				return err
			}
		}
		if !s.began() {
			return nil
		}
		return w.reset(ctx, step, s)
	})
}

// initTogether starts all control planes, and completes the first. Each other's own step completes that one.
func (w *world) initTogether(ctx context.Context, planes []*site) error {
	founder, err := w.kubeadm(ctx, planes[0])
	if err != nil {
		return err
	}
	pki, err := founder.MakePKI(ctx)
	if err != nil {
		return err
	}
	var nodes []kubeadm.Node
	for _, s := range planes {
		nodes = append(nodes, w.kubeadmNode(s))
	}
	err = each(ctx, planes, func(ctx context.Context, s *site) error {
		s.set(func(v *view) { v.standing = s != planes[0] })
		return w.onMachine(ctx, s, func(m node.Kubeadm) error { return m.StartControlPlane(ctx, s == planes[0], pki, nodes) })
	})
	if err != nil {
		return err
	}
	return w.onMachine(ctx, planes[0], func(m node.Kubeadm) error { return m.Complete(ctx, true) })
}

// completeCluster does what a cluster needs beside kubeadm's work, and records that its shared settings are in place.
func (w *world) completeCluster(ctx context.Context, step *engine.Step) error {
	client, err := w.awaitAPI(ctx, step)
	if err != nil {
		return err
	}
	if err := client.EnsureKubeletBinding(ctx); err != nil {
		return err
	}
	if w.wantsNodeReader() {
		if err := client.EnsureNodeReader(ctx); err != nil {
			return err
		}
	}
	if err := client.FixCoreDNS(ctx, w.profile.DNSTag); err != nil {
		return err
	}
	for _, s := range filter(w.controlPlanes(), func(s *site) bool { return s.get().status.RanInit }) {
		// The token is the one that init made.
		if err := client.DeleteTokens(ctx, s.node.Name); err != nil {
			return err
		}
	}
	return writeMark(ctx, client, markShared, w.settings.Shared())
}
