package ops

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/wait"
)

// runKubeadm runs kubeadm on a machine, and then reads what it left.
func (r *Runner) runKubeadm(ctx context.Context, m *model.Machine, do func(node.Kubeadm) error) error {
	k, err := r.Kubeadm(ctx, m)
	if err != nil {
		return err
	}
	if err := do(k); err != nil {
		return err
	}
	return r.ReadStatus(ctx, m, k)
}

// onControlPlane runs kubeadm on any control plane that holds the cluster.
func (r *Runner) onControlPlane(ctx context.Context, do func(node.Kubeadm) error) error {
	planes := r.ControlPlanes()
	if len(planes) == 0 {
		return model.ErrNoControlPlane
	}
	machine, err := r.Kubeadm(ctx, planes[0])
	if err != nil {
		return err
	}
	return do(machine)
}

func (r *Runner) reset(ctx context.Context, step *engine.Step, m *model.Machine) error {
	step.Note("kubeadm reset")
	r.Update(m, func(v *model.State) { v.Status = kubeadm.Status{} })
	return r.runKubeadm(ctx, m, func(k node.Kubeadm) error { return k.Reset(ctx) })
}

// awaitControlPlane waits until a control plane serves again. Its API server is not ready without its etcd.
func (r *Runner) awaitControlPlane(ctx context.Context, step *engine.Step, m *model.Machine) error {
	step.Notef("waiting for the API server on %s", m.Config.Name)
	return wait.Until(ctx, connect.ReadyTimeout, connect.ReadyInterval, func(ctx context.Context) error { return r.AskServer(ctx, m) })
}

// requireOtherServers waits until the API servers beside m's serve, on those machines that count.
func (r *Runner) requireOtherServers(ctx context.Context, step *engine.Step, m *model.Machine, counts func(*model.Machine) bool) error {
	for _, other := range model.Filter(r.ControlPlanes(), counts) {
		if other == m || r.AskServer(ctx, other) == nil {
			continue
		}
		if err := r.awaitControlPlane(ctx, step, other); err != nil {
			return fmt.Errorf("the API server on %s has to serve while that on %s is down: %w", other.Config.Name, m.Config.Name, err)
		}
	}
	return nil
}

// addressTimeout is many times what the API's address takes to move.
const addressTimeout = time.Minute

// awaitAPIAddress waits until every control plane reaches an API server at the address that moves.
func (r *Runner) awaitAPIAddress(ctx context.Context, step *engine.Step) error {
	address := netip.AddrPortFrom(r.APIAddress(), kubeadm.APIPort).String()
	step.Notef("waiting for the API at %s", address)
	return connect.Each(ctx, r.ControlPlanes(), func(ctx context.Context, m *model.Machine) error {
		err := wait.Until(ctx, addressTimeout, connect.ReadyInterval, func(ctx context.Context) error { return r.AskFrom(ctx, m, address) })
		if err != nil {
			return fmt.Errorf("%s does not reach the API at %s: %w. Nothing else may use that address, and the network has to let ARP move it. "+
				"`strake ssh %[1]s -- journalctl -u strake-api-address` may say more", m.Config.Name, address, err)
		}
		return nil
	})
}

func writeMark(ctx context.Context, client connect.API, key string, values kubeadm.Values) error {
	return client.WriteMark(ctx, key, values.String())
}

// checkNewCgroup refuses or reports cgroup v1 on a machine that did not exist when the plan was made.
func (r *Runner) checkNewCgroup(m *model.Machine, first bool) error {
	_, checked := r.cgroupChecked.Load(m)
	planned := m.Observed.Unreachable == nil && r.Snapshot.View().HasCgroupV1(m)
	if checked || planned || !r.State(m).Status.CgroupV1 {
		return nil
	}
	if setting := r.Settings.ForbidsCgroupV1(first); setting != "" {
		return model.CgroupRefusal(setting, m.Config.Name)
	}
	r.cgroupChecked.Store(m, true)
	if r.Settings.OverridesCgroupCheck(kubeadm.Node{CgroupV1: true}) {
		r.env.Note(model.CgroupWarning(m.Config.Name))
	}
	return nil
}
