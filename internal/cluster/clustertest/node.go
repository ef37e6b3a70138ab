package clustertest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/node/probe"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/state"
	"github.com/strake-k8s/strake/internal/wait"
)

// machines stands for SSH.
type machines struct{ *Process }

// pinnedKeys has the machines whose host keys have been rotated, by ID.
const pinnedKeys state.Table[bool] = "clustertest-host-key"

func unreachable(m provider.Machine) error {
	return &remote.UnreachableError{Host: m.Node, Address: m.Address, Err: errors.New("there is no such machine")}
}

func (s machines) Connect(ctx context.Context, _ config.Node, m provider.Machine) (node.Node, error) {
	n := fakeNode{s.Process, m}
	exists := func() error { return s.change(n.on(func(*machine) error { return nil })) }
	// The connection of a tunnel is part of the call that goes through it.
	if ctx.Value(tunnelKey{}) != nil {
		return n, exists()
	}
	err := s.call(n.name("Connect"), false, exists)
	if errors.Is(err, errInjected) {
		err = &remote.UnreachableError{Host: m.Node, Address: m.Address, Err: err}
	}
	return n, err
}

func (s machines) Await(ctx context.Context, _ *engine.Step, n config.Node, m provider.Machine) (node.Node, error) {
	var backAt time.Time
	s.world.locked(func() {
		if found := s.world.machine(m.ID); found != nil {
			backAt = found.backAt
		}
	})
	time.Sleep(time.Until(backAt))
	return s.Connect(ctx, n, m)
}

func (machines) Disconnect(provider.Machine) {}

func (s machines) HostKeyRotated(m provider.Machine) bool {
	pinned, _ := pinnedKeys.Get(s.store, m.ID)
	return pinned
}

func (s machines) RotateHostKey(_ context.Context, _ config.Node, m provider.Machine) error {
	return pinnedKeys.Put(s.store, m.ID, true)
}

func (machines) Recover(context.Context, config.Node, provider.Machine) (string, error) {
	return "", errUnsupported
}

func (s machines) Forget(m provider.Machine) error { return pinnedKeys.Delete(s.store, m.ID) }

// fakeNode is a node.Node. Its calls take no time, but for scripts: callers may hold a mutex, under which a bubble's
// clock stands still.
type fakeNode struct {
	*Process
	target provider.Machine
}

func (n fakeNode) name(call string) string { return n.target.Node + " " + call }

// on gives do the machine, if that still exists and is not rebooting.
func (n fakeNode) on(do func(*machine) error) func() error {
	return func() error {
		m := n.world.machine(n.target.ID)
		if m == nil || !m.backAt.IsZero() {
			return unreachable(n.target)
		}
		return do(m)
	}
}

func (n fakeNode) AwaitBoot(context.Context, *engine.Step) error {
	return n.read(n.name("AwaitBoot"), n.on(func(*machine) error { return nil }))
}

func (n fakeNode) Observe(_ context.Context, _ config.Node, _ map[string]string) (facts *host.Facts, status kubeadm.Status, err error) {
	err = n.read(n.name("Observe"), n.on(func(m *machine) (err error) {
		status = m.status()
		facts, err = m.facts()
		return err
	}))
	if err != nil {
		return nil, kubeadm.Status{}, err
	}
	return facts, status, nil
}

func (n fakeNode) Claim(_ context.Context, owner host.Owner) error {
	return n.write(n.name("Claim"), n.on(func(m *machine) error {
		if m.owner.ID != "" && m.owner.ID != owner.ID {
			return errors.New("the host belongs to another cluster")
		}
		m.owner = owner
		return nil
	}))
}

func (n fakeNode) Apply(ctx context.Context, step *engine.Step, item host.Item) error {
	if item.Action == engine.None {
		return nil
	}
	name := "Apply " + item.Address.Kind()
	effect, err := effectOf(ctx, step, item, n.file)
	if err != nil {
		return err
	}
	if item.Address.Kind() == "runtime" {
		return n.run(ctx, name, runtimeLock, n.runtimeStages(effect))
	}
	return n.write(n.name(name), n.on(func(m *machine) error {
		if m.owner.ID == "" {
			n.world.violate("%s was changed before it was claimed", m.Node)
		}
		if effect.part != nil && effect.part.Disruptive {
			return n.world.runDisruptive(m, effect)
		}
		effect.finish(m)
		return nil
	}))
}

// runtimeStages set up containerd. Going to another one stops every pod first.
func (n fakeNode) runtimeStages(effect *itemEffect) []stage {
	return []stage{
		{"begin", func(m *machine) error {
			if !m.hasRuntimeFiles(effect.runtime()) {
				return errors.New("the runtime's programs are not on the node")
			}
			effect.begin(m)
			if m.runtime != effect.runtime() {
				m.runtime, m.switching = effect.runtime(), true
			}
			return nil
		}},
		{"stop the pods", func(m *machine) error {
			if m.switching && m.kubeconfig {
				n.world.disrupt(m, "given another runtime")
				m.stopAll()
			}
			return nil
		}},
		{"start the kubelet", func(m *machine) error {
			if m.switching {
				m.restartKubelet()
			}
			m.switching = false
			effect.finish(m)
			return nil
		}},
	}
}

func (fakeNode) Clean(context.Context, *engine.Step) error { return errUnsupported }

func (n fakeNode) CheckRuntime(_ context.Context, spec host.Spec, _ *host.Facts) error {
	return n.read(n.name("CheckRuntime"), n.on(func(m *machine) error {
		if !m.hasRuntimeFiles(spec.Runtime) {
			return errors.New("the runtime's programs are not on the node")
		}
		return nil
	}))
}

func (n fakeNode) AwaitRuntime(ctx context.Context) error {
	return n.readAfter(ctx, "AwaitRuntime", runtimeLock, func(*machine) error { return nil })
}

func (n fakeNode) Kubeadm(settings *kubeadm.Settings, self kubeadm.Node) node.Kubeadm {
	return fakeKubeadm{n, settings, self}
}

func (n fakeNode) ReadPKI(context.Context) (pki kubeadm.PKI, err error) {
	err = n.read(n.name("ReadPKI"), n.on(func(m *machine) error {
		if m.certsExpiry.IsZero() {
			return errors.New("the node has none of the cluster's keys")
		}
		pki = m.pki()
		return nil
	}))
	return pki, err
}

func (n fakeNode) Probe(_ context.Context, _ probe.Node, _ node.Node, to probe.Node, _ probe.Options) error {
	return n.read(n.name("Probe "+to.Name), n.on(func(*machine) error { return nil }))
}

// tunnelKey marks the context of a Dial.
type tunnelKey struct{}

// tunnel carries no bytes. It only tells the fake's clients which server they have reached.
type tunnel struct {
	net.Conn
	server string
}

func (n fakeNode) Dial(_ context.Context, _, address string) (net.Conn, error) {
	server := ""
	err := n.change(n.on(func(m *machine) error {
		switch {
		case address == kubeadm.Endpoint:
			if m = n.world.throughProxy(m); m == nil {
				return errors.New("the proxy has no server")
			}
		case address == kubeadm.LocalEndpoint && m.up(apiServerPod), address == etcdEndpoint && m.up(etcdPod):
		default:
			return fmt.Errorf("%s on %s: connection refused", address, m.Node)
		}
		server = m.ID
		return nil
	}))
	if err != nil {
		return nil, err
	}
	return tunnel{server: server}, nil
}

// stage is a part of a script. A fault can come before each.
type stage struct {
	name string
	do   func(*machine) error
}

// waitingError is that of a stage which is tried again, as kubeadm does for some minutes.
type waitingError struct{ error }

const (
	stageTime    = 500 * time.Millisecond
	stageTimeout = 4 * time.Minute
)

func kubeadmLock(m *machine) chan struct{} { return m.kubeadmLock }
func runtimeLock(m *machine) chan struct{} { return m.runtimeLock }

func (n fakeNode) lockOf(which func(*machine) chan struct{}) (lock chan struct{}, err error) {
	err = n.change(n.on(func(m *machine) error { lock = which(m); return nil }))
	return lock, err
}

// readAfter is a read that waits for the script which has a lock.
func (n fakeNode) readAfter(ctx context.Context, name string, which func(*machine) chan struct{}, do func(*machine) error) error {
	return n.call(n.name(name), false, func() error {
		lock, err := n.lockOf(which)
		if err != nil {
			return err
		}
		select {
		case lock <- struct{}{}:
			defer func() { <-lock }()
			return n.change(n.on(do))
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	})
}

// run runs a script, which goes on to its end whatever becomes of the caller.
func (n fakeNode) run(ctx context.Context, name string, which func(*machine) chan struct{}, stages []stage) error {
	lock, err := n.lockOf(which)
	if err != nil {
		return err
	}
	// The caller gets the first of two answers at most: that it is cut off, and the script's own.
	answers := make(chan error, 2)
	n.world.scripts.Go(func() {
		lock <- struct{}{}
		err := n.runStages(context.WithoutCancel(ctx), name, stages, answers)
		<-lock
		answers <- err
	})
	select {
	case err := <-answers:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (n fakeNode) runStages(ctx context.Context, script string, stages []stage, answers chan<- error) error {
	for _, s := range stages {
		name := n.name(script + ": " + s.name)
		switch mode, _ := n.reach(name, true); mode {
		case Fail:
			return fmt.Errorf("%s: %w", name, errInjected)
		case LoseReply, Kill:
			answers <- n.cutOff(mode)
		}
		time.Sleep(stageTime)
		err := wait.Until(ctx, stageTimeout, pollInterval, func(context.Context) error {
			err := n.world.change(n.on(s.do))
			if _, waiting := errors.AsType[waitingError](err); err == nil || waiting {
				return err
			}
			return wait.Final(err)
		})
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	// All is done, and only the answer is still to go wrong.
	return n.call(n.name(script+": answer"), true, func() error { return nil })
}
