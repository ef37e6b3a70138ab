package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/wait"
)

const (
	// rebootTimeout allows for a server's slow firmware. A node's liveness may ask for more.
	rebootTimeout  = 20 * time.Minute
	rebootInterval = 500 * time.Millisecond
	// calledOffAfter is how long a boot has to seem to go on. In the last moments of a shutdown, a host cannot tell.
	calledOffAfter = 15 * time.Second
)

func (r *Runner) reboot(ctx context.Context, step *engine.Step, op model.Reboot) error {
	m := op.Node.Current
	if op.Done {
		return r.awaitReturn(ctx, step, m, nil)
	}
	evicted, err := r.vacate(ctx, step, op.Node)
	if err != nil {
		return err
	}
	conn, err := r.Connect(ctx, m)
	if err != nil {
		return err
	}
	before, err := conn.Boot(ctx)
	if err != nil {
		return err
	}
	step.Note("shutting down")
	if err = conn.Reboot(ctx, before); err != nil && !mayBeRebooting(err) {
		return err
	}
	if err := r.awaitNewBoot(ctx, step, m, before, err); err != nil {
		return err
	}
	return r.awaitReturn(ctx, step, m, evicted)
}

// mayBeRebooting reports whether a call's error is one that a reboot causes: the host has said so, or has not answered.
func mayBeRebooting(err error) bool {
	_, answered := errors.AsType[*rpc.Error](err)
	return errors.Is(err, host.ErrRebooting) || !answered && !errors.Is(err, host.ErrThisComputer)
}

// awaitNewBoot waits until a machine has booted again, and reads it. If the old boot turns out to go on, the error is
// that of the call which was to end it.
func (r *Runner) awaitNewBoot(ctx context.Context, step *engine.Step, m *model.Machine, before host.Boot, callErr error) error {
	step.Note("waiting for the machine to boot again")
	var startErr error
	lastDown := time.Now()
	err := wait.Until(ctx, max(rebootTimeout, m.Config.Liveness.Timeout.Value()), rebootInterval, func(ctx context.Context) error {
		now, err := r.askBoot(ctx, m)
		if err != nil || now.Ending {
			lastDown = time.Now()
		}
		switch {
		case err == nil && now.ID != before.ID:
			return nil
		case err == nil && time.Since(lastDown) < calledOffAfter:
			return errors.New("it is still shutting down")
		case err == nil:
			return wait.Final(cmp.Or(callErr, errors.New("the reboot was called off on the machine")))
		case !r.env.Definition.Containers || ctx.Err() != nil:
			return err
		default:
			// A container's reboot only ends it. Start does nothing while it runs, and may fail once just as it ends.
			failedBefore := startErr != nil
			if startErr = r.recordInstance(m)(r.env.Provider.Start(ctx, step, r.State(m).Instance)); startErr != nil && failedBefore {
				return wait.Final(startErr)
			}
			return err
		}
	})
	if err != nil {
		return err
	}
	if err := r.awaitBoot(ctx, step, m); err != nil {
		return err
	}
	return r.Read(ctx, m)
}

// askBoot drops a connection that fails, since a machine may go down without closing it.
func (r *Runner) askBoot(ctx context.Context, m *model.Machine) (boot host.Boot, err error) {
	ctx, cancel := context.WithTimeout(ctx, connect.AnswerTimeout)
	defer cancel()
	conn, err := r.Connect(ctx, m)
	if err == nil {
		boot, err = conn.Boot(ctx)
	}
	if err != nil {
		r.env.Machines.Disconnect(r.State(m).Instance)
		return boot, fmt.Errorf("it has not come back from its reboot: %w", err)
	}
	return boot, nil
}

// awaitReturn waits until a node works again and the pods that it lost are back. It applies nothing of the file.
func (r *Runner) awaitReturn(ctx context.Context, step *engine.Step, m *model.Machine, evicted []kube.Workload) error {
	name := m.Config.Name
	if !r.State(m).Status.Joined() || r.API != nil && m.Observed.Unreachable == nil && !r.InService(m) {
		return nil
	}
	if m.Config.ControlPlane() {
		if err := r.awaitControlPlane(ctx, step, m); err != nil {
			return err
		}
	}
	client, err := r.AwaitAPI(ctx, step)
	if err != nil {
		return err
	}
	if err := r.awaitKubelet(ctx, step, client, m); err != nil {
		return err
	}
	if m.Config.ControlPlane() {
		if err := client.WaitControlPlanePods(ctx, step, name, nil, connect.ReadyTimeout); err != nil {
			return err
		}
	}
	if r.HasPodNetwork() {
		step.Note("waiting for the node to be Ready")
		if err := client.WaitReady(ctx, name, "", connect.ReadyTimeout); err != nil {
			return err
		}
	}
	if err := client.Uncordon(ctx, name); err != nil {
		return err
	}
	return client.WaitEvictedReady(ctx, step, evicted, connect.ReadyTimeout)
}

// runDisruptive runs a disruptive service. On a node in service it drains first, and ends when the node works again.
// If the service fails, the node stays cordoned, so that the next apply begins with it.
func (r *Runner) runDisruptive(ctx context.Context, step *engine.Step, m *model.Machine, item host.Item) error {
	if !r.InService(m) {
		return r.applyAcrossReboot(ctx, step, m, item)
	}
	evicted, err := r.vacate(ctx, step, r.Node(m.Config.Name))
	if err != nil {
		return err
	}
	if err := r.applyAcrossReboot(ctx, step, m, item); err != nil {
		return err
	}
	if _, err := r.repair(ctx, step, m, !r.API.Has(m.Config.Name)); err != nil {
		return err
	}
	return r.awaitReturn(ctx, step, m, evicted)
}

// applyAcrossReboot applies a service, and if its script reboots the machine, does the rest of it after the boot.
func (r *Runner) applyAcrossReboot(ctx context.Context, step *engine.Step, m *model.Machine, item host.Item) error {
	conn, err := r.Connect(ctx, m)
	if err != nil {
		return err
	}
	before, err := conn.Boot(ctx)
	if err != nil {
		return err
	}
	step.Note("running the service")
	if err = conn.Apply(ctx, step, item); err == nil || !mayBeRebooting(err) {
		return err
	}
	if err := r.awaitNewBoot(ctx, step, m, before, err); err != nil {
		return err
	}
	if item, err = r.currentItem(m, item.Address); err != nil || item.Action == engine.None {
		return err
	}
	if item.RunsScript() {
		return errors.New("the machine went down before the script had ended, and not by an orderly reboot. The next apply runs the script again")
	}
	if conn, err = r.Connect(ctx, m); err != nil {
		return err
	}
	return conn.Apply(ctx, step, item)
}
