package ops

import (
	"context"
	"fmt"
	"slices"

	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/node"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
)

// join makes a machine a node, from whatever an earlier try left on it.
func (r *Runner) join(ctx context.Context, step *engine.Step, n *model.Node) error {
	m := n.Current
	if err := r.checkNewCgroup(m, r.State(m).Status.RanInit); err != nil {
		return err
	}
	client, err := r.AwaitAPI(ctx, step)
	if err != nil {
		return err
	}
	evicted, err := r.drainBeforeReset(ctx, step, client, n)
	if err != nil {
		return err
	}
	if err := r.ensureJoined(ctx, step, client, n); err != nil {
		return err
	}
	if n.ControlPlane() {
		if err := r.awaitMirrorPods(ctx, step, client, m); err != nil {
			return err
		}
	}
	if err := r.awaitReady(ctx, step, client, m, ""); err != nil {
		return err
	}
	return client.WaitEvictedReady(ctx, step, evicted, connect.ReadyTimeout)
}

// drainBeforeReset goes by the node as it is now. Since the plan, a join that a killed apply left running may have ended
// well, or have brought the node far enough to take pods.
func (r *Runner) drainBeforeReset(ctx context.Context, step *engine.Step, client connect.API, n *model.Node) ([]kube.Workload, error) {
	if n.Current.Observed.Phase() < model.Joining || r.API == nil {
		return nil, nil
	}
	if joined, err := r.isFullyJoined(ctx, n.Current); err != nil || joined || !r.CanDrainBeforeReset(n) {
		return nil, err
	}
	// The pods need another Node to go to.
	if alone := len(r.API.Nodes) == 0 || len(r.API.Nodes) == 1 && r.API.Has(n.Name); alone {
		return nil, nil
	}
	if node, found, err := r.ourNode(ctx, client, n); err != nil || !found || !node.Ready {
		return nil, err
	}
	return r.drain(ctx, step, client, n)
}

// ensureJoined does the part of kubeadm that a machine still lacks.
func (r *Runner) ensureJoined(ctx context.Context, step *engine.Step, client connect.API, n *model.Node) error {
	if _, started := r.startedTogether.Load(n.Current); started {
		// From 1.37 init asks this node's own API server, and takes the refusals of one that is starting for final.
		if err := r.awaitControlPlane(ctx, step, n.Current); err != nil {
			return err
		}
		step.Note("kubeadm init")
		return r.runKubeadm(ctx, n.Current, func(k node.Kubeadm) error { return k.FinishInit(ctx, false) })
	}
	if joined, err := r.isFullyJoined(ctx, n.Current); err != nil || joined {
		return err
	}
	if err := r.clearForJoin(ctx, step, client, n); err != nil {
		return err
	}
	return r.runJoin(ctx, step, client, n.Current)
}

func (r *Runner) isFullyJoined(ctx context.Context, m *model.Machine) (bool, error) {
	status, err := r.Refresh(ctx, m)
	if err != nil || !status.Joined() || !m.Config.ControlPlane() {
		return status.Joined(), err
	}
	seen, err := r.awaitEtcd(ctx, nil, func(model.Etcd) error { return nil })
	_, inEtcd := seen.At(r.State(m).Address)
	return inEtcd, err
}

// clearForJoin removes what would block a join: the machine's own half-made member, its files, and its old Node.
func (r *Runner) clearForJoin(ctx context.Context, step *engine.Step, client connect.API, n *model.Node) error {
	if _, _, err := r.ourNode(ctx, client, n); err != nil {
		return err
	}
	if n.ControlPlane() {
		// The member goes while it still runs: of two, both are needed to agree on that.
		if err := r.removeMemberOf(ctx, step, n.Current); err != nil {
			return err
		}
	}
	if r.State(n.Current).Status.Began {
		if err := r.resetForJoin(ctx, step, n.Current); err != nil {
			return err
		}
		if err := r.claimNodeOf(ctx, client, n.Current); err != nil {
			return err
		}
	}
	if len(n.Outgoing) > 0 && model.InAddressBook(n.Node) {
		if err := r.updateAddressBooks(ctx, step); err != nil {
			return err
		}
	}
	return r.deleteNode(ctx, client, n)
}

func (r *Runner) runJoin(ctx context.Context, step *engine.Step, client connect.API, m *model.Machine) error {
	if err := r.probeNewNode(ctx, step, m); err != nil {
		return err
	}
	planes := slices.DeleteFunc(r.ControlPlanes(), func(other *model.Machine) bool { return other == m })
	if len(planes) == 0 {
		return model.ErrNoControlPlane
	}
	pki := kubeadm.PKI{"ca.crt": r.State(planes[0]).Status.Credentials.CA}
	if m.Config.ControlPlane() {
		if err := client.EnsureKubeletBinding(ctx); err != nil {
			return err
		}
		// The first control plane's own step, which shows its pods, may not have run.
		if r.State(planes[0]).Status.RanInit {
			if err := r.awaitMirrorPods(ctx, step, client, planes[0]); err != nil {
				return err
			}
		}
		source, err := r.Connect(ctx, planes[0])
		if err != nil {
			return err
		}
		if pki, err = source.ReadPKI(ctx); err != nil {
			return err
		}
	}
	identity, err := client.IssueIdentity(ctx, m.Config.Name, connect.ReadyTimeout)
	if err != nil {
		return err
	}
	step.Note("kubeadm join")
	return r.runKubeadm(ctx, m, func(k node.Kubeadm) error { return k.Join(ctx, identity, pki) })
}

// awaitMirrorPods has a control plane's pods appear in the API, where the next to join looks for etcd. A kubelet that was
// refused while its API server started would not try again for a minute or more, but does as it starts.
func (r *Runner) awaitMirrorPods(ctx context.Context, step *engine.Step, client connect.API, m *model.Machine) error {
	if client.WaitMirrorPods(ctx, m.Config.Name, connect.AskTimeout) == nil {
		return nil
	}
	if _, err := r.repair(ctx, step, m, true); err != nil {
		return err
	}
	return client.WaitMirrorPods(ctx, m.Config.Name, connect.ReadyTimeout)
}

// awaitReady gives a node its metadata and waits until it takes pods, with a kubelet of that version if one is given.
func (r *Runner) awaitReady(ctx context.Context, step *engine.Step, client connect.API, m *model.Machine, version string) error {
	name := m.Config.Name
	step.Note("waiting for the node to be Ready")
	if err := client.SetMetadata(ctx, name, r.Metadata(m)); err != nil {
		return err
	}
	if r.HasPodNetwork() {
		if err := client.WaitReady(ctx, name, version, connect.ReadyTimeout); err != nil {
			return fmt.Errorf("%w. `strake ssh %s -- journalctl -u kubelet` may say why", err, name)
		}
	}
	return client.Uncordon(ctx, name)
}
