package ops

import (
	"context"
	"errors"

	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
)

// settleTraits takes up what only a new machine could tell: that it is a container, and the API's address. No other step
// uses the settings while the cluster is being made.
func (r *Runner) settleTraits(first *model.Machine) {
	traits, facts := r.Settings.Traits, r.State(first).Facts
	traits.Containers, traits.APIAddress = traits.Containers || facts != nil && facts.Container, r.APIAddress()
	r.Settings = kubeadm.NewSettings(r.File, r.Profile, traits)
}

// bootstrap makes the cluster on the first of planes. It runs only when no control plane has ever finished doing so.
func (r *Runner) bootstrap(ctx context.Context, step *engine.Step, planes []*model.Machine, together bool) error {
	first := planes[0]
	r.settleTraits(first)
	status, err := r.Refresh(ctx, first)
	if err != nil {
		return err
	}
	if !status.Done {
		for _, m := range planes {
			if err := r.checkNewCgroup(m, m == first); err != nil {
				return err
			}
		}
		if err := r.resetEarlierTry(ctx, step, planes); err != nil {
			return err
		}
		if together {
			if err := r.probeControlPlanes(ctx, step, planes); err != nil {
				return err
			}
		}
		step.Note("kubeadm init")
		if together {
			err = r.initTogether(ctx, planes)
		} else {
			err = r.runKubeadm(ctx, first, func(k node.Kubeadm) error { return k.Init(ctx) })
		}
		if err != nil {
			return err
		}
	}
	if err := r.env.Identity.Save(true); err != nil {
		return err
	}
	// An init that a killed apply began may have had other settings. The next plan then finds the marks missing.
	if len(r.State(first).Status.ControlPlane.Changes(r.Settings.ControlPlaneOf(r.KubeadmNode(first)))) > 0 {
		return errors.New("an earlier apply made the cluster with other settings than the file has now. Apply again")
	}
	return r.completeCluster(ctx, step)
}

// resetEarlierTry resets the control planes of an init that did not end. Their API servers would answer the proxies.
func (r *Runner) resetEarlierTry(ctx context.Context, step *engine.Step, planes []*model.Machine) error {
	return connect.Each(ctx, planes, func(ctx context.Context, m *model.Machine) error {
		if m != planes[0] && r.State(m).Facts != nil {
			if _, err := r.Refresh(ctx, m); err != nil {
				return err
			}
		}
		if !r.State(m).Status.Began {
			return nil
		}
		return r.reset(ctx, step, m)
	})
}

// initTogether starts all control planes, and completes the first. Each other's own step completes that one.
func (r *Runner) initTogether(ctx context.Context, planes []*model.Machine) error {
	first, err := r.Kubeadm(ctx, planes[0])
	if err != nil {
		return err
	}
	pki, err := first.MakePKI(ctx)
	if err != nil {
		return err
	}
	var nodes []kubeadm.Node
	for _, m := range planes {
		nodes = append(nodes, r.KubeadmNode(m))
	}
	err = connect.Each(ctx, planes, func(ctx context.Context, m *model.Machine) error {
		if m != planes[0] {
			r.startedTogether.Store(m, true)
		}
		return r.runKubeadm(ctx, m, func(k node.Kubeadm) error { return k.StartControlPlane(ctx, m == planes[0], pki, nodes) })
	})
	if err != nil {
		return err
	}
	return r.runKubeadm(ctx, planes[0], func(k node.Kubeadm) error { return k.FinishInit(ctx, true) })
}

// completeCluster does what a cluster needs beside kubeadm's work, and records that its shared settings are in place.
func (r *Runner) completeCluster(ctx context.Context, step *engine.Step) error {
	client, err := r.AwaitAPI(ctx, step)
	if err != nil {
		return err
	}
	if err := client.EnsureKubeletBinding(ctx); err != nil {
		return err
	}
	if err := connect.Each(ctx, r.Agents(), client.Grant); err != nil {
		return err
	}
	if err := client.FixCoreDNS(ctx, r.Profile.DNSTag); err != nil {
		return err
	}
	for _, m := range model.Filter(r.ControlPlanes(), func(m *model.Machine) bool { return r.State(m).Status.RanInit }) {
		// The token is the one that init made.
		if err := client.DeleteTokens(ctx, m.Config.Name); err != nil {
			return err
		}
	}
	return writeMark(ctx, client, connect.MarkShared, r.Settings.Shared())
}
