package ops

import (
	"context"
	"errors"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/kube/drift"
	"github.com/strake-k8s/strake/internal/node"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
)

// configure uploads the shared settings, after a backup if there is a label for one.
func (r *Runner) configure(ctx context.Context, step *engine.Step, label string) error {
	if label != "" {
		step.Note("taking a backup")
		if err := r.automaticBackup(ctx, label); err != nil {
			return err
		}
	}
	// The plan for an upgrade had no kubeadm to compare with, and kubeadm cannot put back the role of a binding.
	if r.API.Shared.Version() != r.Settings.Version() {
		if err := r.rewrite(ctx, step, func(ref model.ObjectRef) bool { return drift.PartOf(ref) == "" && ref.Kind != "ConfigMap" }); err != nil {
			return err
		}
	}
	if err := r.onControlPlane(ctx, func(k node.Kubeadm) error { return k.Upload(ctx) }); err != nil {
		return err
	}
	return r.completeCluster(ctx, step)
}

// repair puts back a node's drifted files and starts its kubelet, where either is needed. It reports whether it did.
func (r *Runner) repair(ctx context.Context, step *engine.Step, m *model.Machine, restart bool) (bool, error) {
	status, err := r.Refresh(ctx, m)
	if err != nil || !status.Joined() || status.KubeletActive && len(status.Repairable()) == 0 && !restart {
		return false, err
	}
	step.Note("restarting the kubelet")
	return true, r.runKubeadm(ctx, m, func(k node.Kubeadm) error { return k.Repair(ctx, status.Repairable()) })
}

// repairNode brings a node back to work. One that turns out not to have joined is left for the next plan.
func (r *Runner) repairNode(ctx context.Context, step *engine.Step, m *model.Machine, wasUnreachable bool) error {
	name := m.Config.Name
	// A kubelet registers its Node only as it starts.
	restarted, err := r.repair(ctx, step, m, r.API != nil && !r.API.Has(name))
	if err != nil || !r.State(m).Status.Joined() {
		return err
	}
	client, err := r.AwaitAPI(ctx, step)
	if err != nil {
		return err
	}
	if restarted || wasUnreachable {
		if err := r.awaitKubelet(ctx, step, client, m); err != nil {
			return err
		}
	}
	return r.awaitReady(ctx, step, client, m, "")
}

// awaitKubelet waits for a heartbeat of the kubelet that runs now. A Node says Ready for a while after its kubelet has gone.
func (r *Runner) awaitKubelet(ctx context.Context, step *engine.Step, client connect.API, m *model.Machine) error {
	step.Note("waiting for the kubelet")
	return client.WaitAlive(ctx, m.Config.Name, r.State(m).Status.KubeletStarted, connect.ReadyTimeout)
}

// readyForKubeadm puts right what would fail `kubeadm upgrade node`.
func (r *Runner) readyForKubeadm(ctx context.Context, step *engine.Step, m *model.Machine) (connect.API, error) {
	if _, err := r.repair(ctx, step, m, !r.API.Has(m.Config.Name)); err != nil {
		return nil, err
	}
	client, err := r.AwaitAPI(ctx, step)
	if err != nil {
		return nil, err
	}
	return client, client.NoteCRISocket(ctx, m.Config.Name, kubeadm.CRISocket)
}

// updateKubelet upgrades or reconfigures a node's kubelet, after switching its runtime if that is due.
func (r *Runner) updateKubelet(ctx context.Context, step *engine.Step, m *model.Machine, drain bool) error {
	client, err := r.readyForKubeadm(ctx, step, m)
	if err != nil {
		return err
	}
	name, version := m.Config.Name, r.Settings.Version()
	runtime := r.RuntimeOf(r.State(m))
	if runtime.Switches() {
		if err := r.checkRuntime(ctx, m, runtime.Next); err != nil {
			return err
		}
	}
	var evicted []kube.Workload
	// A killed apply may have left this node to finish by itself.
	if drain && (r.State(m).Status.KubeletVersion != version || runtime.Switches()) {
		if evicted, err = r.drain(ctx, step, client, r.Node(name)); err != nil {
			return err
		}
	}
	// A kubelet of another version may hash the static pods differently, and then restarts them, etcd too.
	restartsPods := m.Config.ControlPlane() && (r.State(m).Status.KubeletVersion != version || runtime.Switches())
	if restartsPods {
		if err := r.prepareToStop(ctx, step, m); err != nil {
			return errors.Join(err, client.Uncordon(ctx, name))
		}
	}
	// The runtime goes first: a newer kubelet may need it, and until the kubelet has changed, a plan sees that both are due.
	if runtime.Switches() {
		if err := r.switchRuntime(ctx, step, m, runtime.Next); err != nil {
			return err
		}
	}
	step.Note("restarting the kubelet")
	before := r.State(m).Status
	if err := r.runKubeadm(ctx, m, func(k node.Kubeadm) error { return k.UpdateKubelet(ctx, before) }); err != nil {
		// A call that lost its connection may still restart the kubelet, so the node stays cordoned until that has ended.
		if _, statusErr := r.Refresh(ctx, m); statusErr != nil {
			return err
		}
		return errors.Join(err, client.Uncordon(ctx, name))
	}
	// A new version in the Node's status is proof of life, and comes sooner than a heartbeat.
	if before.KubeletVersion == version || !r.HasPodNetwork() {
		if err := r.awaitKubelet(ctx, step, client, m); err != nil {
			return err
		}
	}
	if err := r.awaitReady(ctx, step, client, m, version); err != nil {
		return err
	}
	// Only the new kubelet can say whether it will keep the pods that still run.
	if restartsPods {
		if err := client.WaitControlPlanePods(ctx, step, name, nil, connect.ReadyTimeout); err != nil {
			return err
		}
	}
	return client.WaitEvictedReady(ctx, step, evicted, connect.ReadyTimeout)
}

// updateSystem brings kube-proxy and CoreDNS to the settings, and waits for the system's pods.
func (r *Runner) updateSystem(ctx context.Context, step *engine.Step, rollOut, restartProxy bool) error {
	client, err := r.AwaitAPI(ctx, step)
	if err != nil {
		return err
	}
	if rollOut {
		// kubeadm's own phase would write over what users have added.
		if err := r.rewrite(ctx, step, func(ref model.ObjectRef) bool { return drift.PartOf(ref) != "" }); err != nil {
			return err
		}
	}
	if restartProxy {
		if err := client.RestartKubeProxy(ctx); err != nil {
			return err
		}
	}
	if err := client.FixCoreDNS(ctx, r.Profile.DNSTag); err != nil {
		return err
	}
	if err := r.awaitSystem(ctx, step, client); err != nil {
		return err
	}
	return writeMark(ctx, client, connect.MarkSystem, r.Settings.System())
}

func (r *Runner) awaitSystem(ctx context.Context, step *engine.Step, client connect.API) error {
	// The user has yet to bring a pod network, without which CoreDNS cannot start.
	if r.File.Kubernetes.CNI == v1.CNINone && !r.HasPodNetwork() {
		return nil
	}
	for _, n := range model.Filter(r.Nodes, (*model.Node).Active) {
		if err := client.WaitReady(ctx, n.Name, "", connect.ReadyTimeout); err != nil {
			return err
		}
	}
	return client.WaitSystemPods(ctx, step, connect.ReadyTimeout)
}
