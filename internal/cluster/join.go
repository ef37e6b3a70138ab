package cluster

import (
	"context"
	"fmt"
	"slices"

	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/node"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
)

// kubeadm returns the means to run kubeadm on a machine.
func (w *world) kubeadm(ctx context.Context, s *site) (node.Kubeadm, error) {
	conn, err := w.connect(ctx, s)
	if err != nil {
		return nil, err
	}
	return conn.Kubeadm(w.settings, w.kubeadmNode(s)), nil
}

// onMachine runs kubeadm on a machine, and then reads what it left.
func (w *world) onMachine(ctx context.Context, s *site, do func(node.Kubeadm) error) error {
	machine, err := w.kubeadm(ctx, s)
	if err != nil {
		return err
	}
	if err := do(machine); err != nil {
		return err
	}
	status, err := machine.Status(ctx)
	if err == nil {
		s.set(func(v *view) { v.status = status })
	}
	return err
}

// refresh waits for any kubeadm that a killed apply left running, and reads what it did.
func (w *world) refresh(ctx context.Context, s *site) (kubeadm.Status, error) {
	err := w.onMachine(ctx, s, func(node.Kubeadm) error { return nil })
	return s.get().status, err
}

func (w *world) reset(ctx context.Context, step *engine.Step, s *site) error {
	step.Note("kubeadm reset")
	s.set(func(v *view) { v.status = kubeadm.Status{} })
	return w.onMachine(ctx, s, func(m node.Kubeadm) error { return m.Reset(ctx) })
}

// showPods has a control plane's pods appear in the API, where the next to join looks for etcd. A kubelet that was
// refused while its API server started would not try again for a minute or more, but does as it starts.
func (w *world) showPods(ctx context.Context, step *engine.Step, client connect.API, s *site) error {
	if client.WaitMirrorPods(ctx, s.node.Name, askTimeout) == nil {
		return nil
	}
	if _, err := w.repair(ctx, step, s, true); err != nil {
		return err
	}
	return client.WaitMirrorPods(ctx, s.node.Name, readyTimeout)
}

// join makes a machine a node, from whatever an earlier try left on it.
func (w *world) join(ctx context.Context, step *engine.Step, m *member) error {
	s := m.site
	if err := w.judgeNewCgroup(s, s.get().status.RanInit); err != nil {
		return err
	}
	client, err := w.awaitAPI(ctx, step)
	if err != nil {
		return err
	}
	evicted, err := w.drainBeforeReset(ctx, step, client, m)
	if err != nil {
		return err
	}
	if err := w.enrol(ctx, step, client, m); err != nil {
		return err
	}
	if m.ControlPlane() {
		if err := w.showPods(ctx, step, client, s); err != nil {
			return err
		}
	}
	if err := w.admit(ctx, step, client, s, ""); err != nil {
		return err
	}
	return client.WaitEvictedReady(ctx, step, evicted, readyTimeout)
}

// losesPodsToReset reports whether a machine that has to join again runs pods meanwhile.
func (w *world) losesPodsToReset(m *member) bool {
	status := m.site.get().status
	// A control plane that never finished joining may be needed for etcd's quorum before anything can be evicted.
	return w.drainsFirst(m) && w.api.nodes[m.Name].Ready && status.HasKubeconfig && status.KubeletActive && (status.Done || !m.ControlPlane())
}

func (w *world) drainBeforeReset(ctx context.Context, step *engine.Step, client connect.API, m *member) ([]kube.Workload, error) {
	if !w.losesPodsToReset(m) {
		return nil, nil
	}
	// A join that a killed apply left running may have ended well since the plan.
	if whole, err := w.isWhole(ctx, m.site); err != nil || whole {
		return nil, err
	}
	return w.drain(ctx, step, client, m)
}

// enrol does the part of kubeadm that a machine still lacks.
func (w *world) enrol(ctx context.Context, step *engine.Step, client connect.API, m *member) error {
	if m.site.get().standing {
		// From 1.37 init asks this node's own API server, and takes the refusals of one that is starting for final.
		if err := w.awaitControlPlane(ctx, step, m.site); err != nil {
			return err
		}
		step.Note("kubeadm init")
		return w.onMachine(ctx, m.site, func(m node.Kubeadm) error { return m.Complete(ctx, false) })
	}
	if whole, err := w.isWhole(ctx, m.site); err != nil || whole {
		return err
	}
	if err := w.clearWay(ctx, step, client, m); err != nil {
		return err
	}
	return w.runJoin(ctx, step, client, m.site)
}

func (w *world) isWhole(ctx context.Context, s *site) (bool, error) {
	status, err := w.refresh(ctx, s)
	if err != nil || !status.Joined() || !s.node.ControlPlane() {
		return status.Joined(), err
	}
	seen, err := w.awaitEtcd(ctx, nil, func(etcdView) error { return nil })
	_, inEtcd := seen.at(s.get().address)
	return inEtcd, err
}

// clearWay removes what would block a join: the machine's own half-made member, its files, and its old Node.
func (w *world) clearWay(ctx context.Context, step *engine.Step, client connect.API, m *member) error {
	if _, _, err := w.ourNode(ctx, client, m); err != nil {
		return err
	}
	if m.ControlPlane() {
		// The member goes while it still runs: of two, both are needed to agree on that.
		if err := w.removeMemberOf(ctx, step, m.site); err != nil {
			return err
		}
	}
	if m.site.get().status.Began {
		if err := w.resetForJoin(ctx, step, m.site); err != nil {
			return err
		}
	}
	if len(m.outgoing) > 0 && isFollowed(m.Node) {
		if err := w.spreadAddresses(ctx, step); err != nil {
			return err
		}
	}
	return w.deleteNode(ctx, client, m)
}

func (w *world) runJoin(ctx context.Context, step *engine.Step, client connect.API, s *site) error {
	if err := w.probeNewNode(ctx, step, s); err != nil {
		return err
	}
	planes := slices.DeleteFunc(w.controlPlanes(), func(other *site) bool { return other == s })
	if len(planes) == 0 {
		return errNoControlPlane
	}
	pki := kubeadm.PKI{"ca.crt": planes[0].get().status.Credentials.CA}
	if s.node.ControlPlane() {
		if err := client.EnsureKubeletBinding(ctx); err != nil {
			return err
		}
		// The founder's own step, which shows its pods, may not have run.
		if planes[0].get().status.RanInit {
			if err := w.showPods(ctx, step, client, planes[0]); err != nil {
				return err
			}
		}
		source, err := w.connect(ctx, planes[0])
		if err != nil {
			return err
		}
		if pki, err = source.ReadPKI(ctx); err != nil {
			return err
		}
	}
	identity, err := client.IssueIdentity(ctx, s.node.Name, readyTimeout)
	if err != nil {
		return err
	}
	step.Note("kubeadm join")
	return w.onMachine(ctx, s, func(m node.Kubeadm) error { return m.Join(ctx, identity, pki) })
}

// admit gives a node its metadata and waits until it takes pods, with a kubelet of that version if one is given.
func (w *world) admit(ctx context.Context, step *engine.Step, client connect.API, s *site, version string) error {
	name := s.node.Name
	step.Note("waiting for the node to be Ready")
	if err := client.SetMetadata(ctx, name, w.metadata(s.node)); err != nil {
		return err
	}
	if w.networked() {
		if err := client.WaitReady(ctx, name, version, readyTimeout); err != nil {
			return fmt.Errorf("%w. `strake ssh %s -- journalctl -u kubelet` may say why", err, name)
		}
	}
	return client.Uncordon(ctx, name)
}

// leave takes a node's outgoing machines out of the cluster.
func (w *world) leave(ctx context.Context, step *engine.Step, m *member) error {
	client, err := w.awaitAPI(ctx, step)
	if err != nil {
		return err
	}
	planes := filter(m.outgoing, func(s *site) bool { return s.node.ControlPlane() })
	if len(planes) > 0 {
		if err := w.spreadAddresses(ctx, step); err != nil {
			return err
		}
	}
	var evicted []kube.Workload
	// A Node whose machine is gone has no pod to spare.
	if len(m.outgoing) > 0 {
		if evicted, err = w.drain(ctx, step, client, m); err != nil {
			return err
		}
	}
	for _, s := range planes {
		w.moveLeaderAway(ctx, s)
		if err := w.removeMemberOf(ctx, step, s); err != nil {
			return err
		}
	}
	// A kubelet that still ran would register its Node again.
	for _, s := range filter(m.outgoing, (*site).began) {
		if err := w.reset(ctx, step, s); err != nil {
			return err
		}
	}
	if err := w.deleteNode(ctx, client, m); err != nil {
		return err
	}
	return client.WaitEvictedReady(ctx, step, evicted, readyTimeout)
}

// drain empties a node, unless it has no Node of ours.
func (w *world) drain(ctx context.Context, step *engine.Step, client connect.API, m *member) ([]kube.Workload, error) {
	if _, found, err := w.ourNode(ctx, client, m); err != nil || !found {
		return nil, err
	}
	settings := w.File.Kubernetes.Drain
	return client.Drain(ctx, step, m.Name, kube.DrainOptions{Timeout: settings.Timeout.Value(), Force: settings.Force})
}
