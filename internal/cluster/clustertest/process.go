package clustertest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/secret"
	"github.com/strake-k8s/strake/internal/state"
	"github.com/strake-k8s/strake/internal/wait"
)

// Call is a point at which a run can go wrong: a call of a machine, the provider, the API, etcd or the state, or one
// stage of a call that has several.
type Call struct {
	// Name says what is called and where, and N which call of that name it is, from 1. Unlike a position among all calls,
	// the two do not depend on the order of concurrent steps.
	Name string
	N    int
	// Changes is false for a call that only reads or waits.
	Changes bool
}

func (c Call) String() string { return fmt.Sprintf("%s %d", c.Name, c.N) }

// Mode is a way for a call to go wrong.
type Mode string

// The ways in which a call goes wrong. After the last two, a script on a machine runs on to its end.
const (
	// Fail returns an error before the call has any effect. A stage keeps the effects of the stages before it.
	Fail Mode = "fails"
	// LoseReply lets the call take effect, and returns a lost connection.
	LoseReply Mode = "loses its reply"
	// Kill lets the call take effect, and then nothing more of the process reaches the world or the state.
	Kill Mode = "is killed"
)

// Fault is one call that goes wrong. The zero value is none.
type Fault struct {
	Call Call
	Mode Mode
}

func (f Fault) String() string { return f.Call.String() + " " + string(f.Mode) }

var (
	errInjected = errors.New("injected failure")
	errLost     = &remote.LostError{Err: errors.New("injected loss of the connection")}
	errKilled   = errors.New("the process was killed")
)

// Process is one run of Strake.
type Process struct {
	world  *World
	fault  Fault
	cancel context.CancelCauseFunc
	file   *config.Cluster
	store  *state.Store

	// The world's lock guards these.
	calls  []Call
	counts map[string]int
	ended  bool
}

// Start begins a run that meets a fault. The context is the run's own, and ends when it is killed.
func (w *World) Start(ctx context.Context, fault Fault) (context.Context, *Process) {
	p := &Process{world: w, fault: fault, counts: map[string]int{}}
	ctx, p.cancel = context.WithCancelCause(ctx)
	w.locked(func() { w.note("--- a run begins") })
	return ctx, p
}

// Parse reads a cluster file for the fake provider, which it calls local. The fake runs no add-on, so the built-in ones are off.
func Parse(text string) (*config.Cluster, error) {
	file, err := config.Parse("/cluster.yaml", []byte(text), []config.Rules{rules()})
	if err != nil {
		return nil, err
	}
	k, off := &file.Kubernetes, new(false)
	k.Storage, k.Metrics, k.LoadBalancer = off, off, &v1.ServiceLoadBalancer{Enabled: off}
	return file, nil
}

func rules() config.Rules {
	return config.Rules{Name: "local", Honours: []config.Feature{config.FeatureImage, config.FeatureCount}}
}

// Open opens the cluster of a file with the world's state. folder takes the backups that Strake makes by itself.
func (p *Process) Open(file *config.Cluster, folder string) (_ *cluster.Cluster, err error) {
	if p.store, err = state.Open(stateBackend{p}); err != nil {
		return nil, err
	}
	open := func(env provider.Env) (provider.Provider, error) {
		p.file = env.Cluster
		return cloud{p, env.Owner}, nil
	}
	return cluster.Open(cluster.Options{
		File: file, Store: p.store, Folder: state.Folder(folder), Redactor: &secret.Redactor{},
		Provider: provider.Definition{Rules: rules(), Open: open},
		Machines: machines{p}, Clients: clients{p},
	})
}

// End ends the run, and returns the calls that it made.
func (p *Process) End() []Call {
	p.kill()
	p.world.mu.Lock()
	defer p.world.mu.Unlock()
	return slices.Clone(p.calls)
}

func (p *Process) kill() {
	p.world.mu.Lock()
	defer p.world.mu.Unlock()
	p.ended = true
	p.cancel(errKilled)
}

// reach counts a call, and returns how it goes wrong, if it does.
func (p *Process) reach(name string, changes bool) (mode Mode, alive bool) {
	p.world.mu.Lock()
	defer p.world.mu.Unlock()
	if p.ended {
		return "", false
	}
	p.counts[name]++
	call := Call{Name: name, N: p.counts[name], Changes: changes}
	if p.calls = append(p.calls, call); call != p.fault.Call {
		p.world.note(name)
		return "", true
	}
	p.world.faulted = true
	p.world.note("FAULT: " + p.fault.String())
	return p.fault.Mode, true
}

// call is one Call, which work carries out.
func (p *Process) call(name string, changes bool, work func() error) error {
	mode, alive := p.reach(name, changes)
	if !alive {
		return errKilled
	}
	if mode == Fail {
		return fmt.Errorf("%s: %w", name, errInjected)
	}
	if err := work(); mode == "" {
		return err
	}
	return p.cutOff(mode)
}

// cutOff returns what the caller sees of a call that has got through.
func (p *Process) cutOff(mode Mode) error {
	if mode == Kill {
		p.kill()
		return errKilled
	}
	return errLost
}

// change is World.change for as long as the process lives.
func (p *Process) change(do func() error) error {
	return p.world.change(func() error {
		if p.ended {
			return wait.Final(errKilled)
		}
		return do()
	})
}

// read and write are calls that take no time.
func (p *Process) read(name string, do func() error) error {
	return p.call(name, false, func() error { return p.change(do) })
}

func (p *Process) write(name string, do func() error) error {
	return p.call(name, true, func() error { return p.change(do) })
}

// pollInterval spaces the tries of the fake's own waits.
const pollInterval = 250 * time.Millisecond
