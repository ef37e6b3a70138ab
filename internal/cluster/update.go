package cluster

import (
	"context"
	"errors"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/node"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
)

// onControlPlane runs kubeadm on any control plane that holds the cluster.
func (w *world) onControlPlane(ctx context.Context, do func(node.Kubeadm) error) error {
	planes := w.controlPlanes()
	if len(planes) == 0 {
		return errNoControlPlane
	}
	machine, err := w.kubeadm(ctx, planes[0])
	if err != nil {
		return err
	}
	return do(machine)
}

// backupOccasion names the change that has to be preceded by a backup, if the plan begins one.
func (w *world) backupOccasion() string {
	switch uploaded := w.api.shared; {
	case uploaded != nil && uploaded.Version() != w.settings.Version(), uploaded == nil && w.upgrading():
		return "before-" + w.settings.Version()
	case uploaded != nil && uploaded.EtcdTag() != w.wantedEtcd(), w.changingEtcd():
		return "before-etcd-change"
	}
	return ""
}

// configure uploads the shared settings, after a backup if there is an occasion for one.
func (w *world) configure(ctx context.Context, step *engine.Step, occasion string) error {
	if occasion != "" {
		step.Note("taking a backup")
		if err := w.backupAside(ctx, occasion); err != nil {
			return err
		}
	}
	if err := w.onControlPlane(ctx, func(m node.Kubeadm) error { return m.Upload(ctx) }); err != nil {
		return err
	}
	return w.completeCluster(ctx, step)
}

// repair puts back a node's drifted files and starts its kubelet, where either is needed. It reports whether it did.
func (w *world) repair(ctx context.Context, step *engine.Step, s *site, restart bool) (bool, error) {
	status, err := w.refresh(ctx, s)
	if err != nil || !status.Joined() || status.KubeletActive && len(status.Repairable()) == 0 && !restart {
		return false, err
	}
	step.Note("restarting the kubelet")
	return true, w.onMachine(ctx, s, func(m node.Kubeadm) error { return m.Repair(ctx, status.Repairable()) })
}

// mend brings a node back to work. One that turns out not to have joined is left for the next plan.
func (w *world) mend(ctx context.Context, step *engine.Step, s *site, wasAway bool) error {
	name := s.node.Name
	// A kubelet registers its Node only as it starts.
	restarted, err := w.repair(ctx, step, s, w.api != nil && !w.api.has(name))
	if err != nil || !s.get().status.Joined() {
		return err
	}
	client, err := w.awaitAPI(ctx, step)
	if err != nil {
		return err
	}
	if restarted || wasAway {
		if err := w.awaitKubelet(ctx, step, client, s); err != nil {
			return err
		}
	}
	return w.admit(ctx, step, client, s, "")
}

// awaitKubelet waits for a heartbeat of the kubelet that runs now. A Node says Ready for a while after its kubelet has gone.
func (w *world) awaitKubelet(ctx context.Context, step *engine.Step, client connect.API, s *site) error {
	step.Note("waiting for the kubelet")
	return client.WaitAlive(ctx, s.node.Name, s.get().status.KubeletStarted, readyTimeout)
}

// readyForKubeadm puts right what would fail `kubeadm upgrade node`.
func (w *world) readyForKubeadm(ctx context.Context, step *engine.Step, s *site) (connect.API, error) {
	if _, err := w.repair(ctx, step, s, !w.api.has(s.node.Name)); err != nil {
		return nil, err
	}
	client, err := w.awaitAPI(ctx, step)
	if err != nil {
		return nil, err
	}
	return client, client.NoteCRISocket(ctx, s.node.Name, kubeadm.CRISocket)
}

// updateKubelet upgrades or reconfigures a node's kubelet, after switching its runtime if that is due.
func (w *world) updateKubelet(ctx context.Context, step *engine.Step, s *site, drain bool) error {
	client, err := w.readyForKubeadm(ctx, step, s)
	if err != nil {
		return err
	}
	name, version := s.node.Name, w.settings.Version()
	runtime := w.runtimeOf(s.get())
	if runtime.switches() {
		if err := w.checkRuntime(ctx, s, runtime.next); err != nil {
			return err
		}
	}
	var evicted []kube.Workload
	// A killed apply may have left this node to finish by itself.
	if drain && (s.get().status.KubeletVersion != version || runtime.switches()) {
		if evicted, err = w.drain(ctx, step, client, w.member(name)); err != nil {
			return err
		}
	}
	// A kubelet of another version may hash the static pods differently, and then restarts them, etcd too.
	restartsPods := s.node.ControlPlane() && (s.get().status.KubeletVersion != version || runtime.switches())
	if restartsPods {
		if err := w.spare(ctx, step, s); err != nil {
			return errors.Join(err, client.Uncordon(ctx, name))
		}
	}
	// The runtime goes first: a newer kubelet may need it, and until the kubelet has changed, a plan sees that both are due.
	if runtime.switches() {
		if err := w.switchRuntime(ctx, step, s, runtime.next); err != nil {
			return err
		}
	}
	step.Note("restarting the kubelet")
	before := s.get().status
	if err := w.onMachine(ctx, s, func(m node.Kubeadm) error { return m.UpdateKubelet(ctx, before) }); err != nil {
		return errors.Join(err, client.Uncordon(ctx, name))
	}
	// A new version in the Node's status is proof of life, and comes sooner than a heartbeat.
	if before.KubeletVersion == version || !w.networked() {
		if err := w.awaitKubelet(ctx, step, client, s); err != nil {
			return err
		}
	}
	if err := w.admit(ctx, step, client, s, version); err != nil {
		return err
	}
	// Only the new kubelet can say whether it will keep the pods that still run.
	if restartsPods {
		if err := client.WaitControlPlanePods(ctx, step, name, nil, readyTimeout); err != nil {
			return err
		}
	}
	return client.WaitEvictedReady(ctx, step, evicted, readyTimeout)
}

// updateSystem brings kube-proxy and CoreDNS to the settings, and waits for the system's pods.
func (w *world) updateSystem(ctx context.Context, step *engine.Step, rollOut, restartProxy bool) error {
	client, err := w.awaitAPI(ctx, step)
	if err != nil {
		return err
	}
	if rollOut {
		if err := w.onControlPlane(ctx, func(m node.Kubeadm) error { return m.UpdateSystem(ctx) }); err != nil {
			return err
		}
	}
	if restartProxy {
		if err := client.RestartKubeProxy(ctx); err != nil {
			return err
		}
	}
	if err := client.FixCoreDNS(ctx, w.profile.DNSTag); err != nil {
		return err
	}
	if err := w.awaitSystem(ctx, step, client); err != nil {
		return err
	}
	return writeMark(ctx, client, markSystem, w.settings.System())
}

func (w *world) awaitSystem(ctx context.Context, step *engine.Step, client connect.API) error {
	// The user has yet to bring a pod network, without which CoreDNS cannot start.
	if w.File.Kubernetes.CNI == v1.CNINone && !w.networked() {
		return nil
	}
	for _, m := range filter(w.members, (*member).managed) {
		if err := client.WaitReady(ctx, m.Name, "", readyTimeout); err != nil {
			return err
		}
	}
	return client.WaitSystemPods(ctx, step, readyTimeout)
}
