package ops

import (
	"context"
	"errors"
	"slices"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/host"
)

// checkRuntime finds what would keep a runtime from starting on a node, while the node still runs its pods.
func (r *Runner) checkRuntime(ctx context.Context, m *model.Machine, to host.Runtime) error {
	conn, err := r.Connect(ctx, m)
	if err != nil {
		return err
	}
	spec := r.HostSpec(m, r.AddressBook().Known())
	spec.Runtime = to
	return conn.CheckRuntime(ctx, spec, r.State(m).Facts)
}

// switchRuntime takes a node that has been drained or reset to a runtime, and ends when its control plane serves again.
func (r *Runner) switchRuntime(ctx context.Context, step *engine.Step, m *model.Machine, to host.Runtime) error {
	conn, err := r.Connect(ctx, m)
	if err != nil {
		return err
	}
	// A killed apply may have left the switch to finish by itself.
	if err := errors.Join(conn.AwaitRuntime(ctx), r.Read(ctx, m)); err != nil {
		return err
	}
	spec := r.HostSpec(m, r.AddressBook().Known())
	spec.Runtime = to
	items, err := host.Items(spec, r.State(m).Facts)
	if err != nil {
		return err
	}
	step.Notef("switching to containerd %s", to.Containerd)
	// The list of packages loses the distribution's runtime.
	for _, kind := range []string{"runtime", "packages"} {
		i := slices.IndexFunc(items, func(item host.Item) bool { return item.Address.Kind() == kind })
		if err := conn.Apply(ctx, step, items[i]); err != nil {
			return err
		}
	}
	if err := r.Read(ctx, m); err != nil || !m.Config.ControlPlane() || !r.State(m).Status.Joined() || r.API == nil {
		return err
	}
	return r.awaitControlPlane(ctx, step, m)
}

// resetForJoin resets a node, which is also the moment to switch its runtime if that is due.
func (r *Runner) resetForJoin(ctx context.Context, step *engine.Step, m *model.Machine) error {
	runtime := r.RuntimeOf(r.State(m))
	if err := r.reset(ctx, step, m); err != nil || !runtime.Switches() {
		return err
	}
	return r.switchRuntime(ctx, step, m, runtime.Next)
}

// resumeSwitch finishes a switch of runtime. The node may have come back by itself meanwhile, so etcd is asked again.
func (r *Runner) resumeSwitch(ctx context.Context, step *engine.Step, m *model.Machine) error {
	if m.Config.ControlPlane() && r.API != nil {
		if err := r.prepareToStop(ctx, step, m); err != nil {
			return err
		}
	}
	return r.switchRuntime(ctx, step, m, r.RuntimeOf(r.State(m)).Now)
}
