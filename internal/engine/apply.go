package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/strake-k8s/strake/internal/state"
)

// parallelism bounds the steps that run at once, and with them the open files.
const parallelism = 64

// ErrInterrupted means that apply was asked to stop before it had begun every step.
var ErrInterrupted = errors.New("interrupted")

// Progress is told of each step. Its methods are called concurrently.
type Progress interface {
	Began(step *Step)
	Noted(step *Step, note string)
	Ended(step *Step, err error)
}

// Result is what an apply did.
type Result struct {
	Done     int
	Failures []*Failure
	// NotRun counts the steps that waited for a failed one, or that an interruption held back.
	NotRun      int
	Interrupted bool
	// CriticalPath is the chain of steps, each held up by the one before, that ended last.
	CriticalPath []*Step
}

// Err returns the failures and the interruption, if there were any.
func (r *Result) Err() error {
	var errs []error
	for _, failure := range r.Failures {
		errs = append(errs, failure)
	}
	if r.Interrupted {
		errs = append(errs, ErrInterrupted)
	}
	return errors.Join(errs...)
}

// Summary counts the steps of an apply that did not finish.
func (r *Result) Summary() string {
	return fmt.Sprintf("%d steps done, %d failed, %d not run. The next run goes on from here.", r.Done, len(r.Failures), r.NotRun)
}

// trail is a finished step with the one that it waited for last.
type trail struct {
	step   *Step
	layer  Layer
	before *trail
}

type outcome struct {
	vertex *vertex
	step   *Step
	err    error
}

// walk is the state of one Apply. Only Apply's goroutine touches it.
type walk struct {
	waits  map[*vertex]int
	heldBy map[*vertex]*trail
	// Infrastructure begins in the order in which it becomes ready, so that all machines boot at once. What follows a
	// step on a machine goes first, while that machine's connection is still open.
	queue, stack []*vertex
	last         *trail
}

func (w *walk) ready() int { return len(w.queue) + len(w.stack) }

func (w *walk) take() (v *vertex) {
	if top := len(w.stack) - 1; top >= 0 {
		v, w.stack = w.stack[top], w.stack[:top]
	} else {
		v, w.queue = w.queue[0], w.queue[1:]
	}
	return v
}

// Apply runs the plan's steps, each as soon as those that it waits for have succeeded. Once stop is closed it begins
// no more, and lets the running ones finish. The error is about the state; those of steps are in the result.
func (p *Plan) Apply(ctx context.Context, store *state.Store, progress Progress, stop <-chan struct{}) (*Result, error) {
	if err := p.dropStaleIntents(store); err != nil {
		return nil, err
	}
	w := newWalk(p.graph)
	result := &Result{NotRun: p.Steps()}
	outcomes := make(chan outcome)
	running := 0
	for {
		for w.ready() > 0 && running < parallelism && !closed(stop) && ctx.Err() == nil {
			v := w.take()
			running++
			result.NotRun--
			go func() { outcomes <- run(ctx, v, store, progress, stop) }()
		}
		if running == 0 {
			break
		}
		ended := <-outcomes
		running--
		if ended.err != nil {
			result.Failures = append(result.Failures, &Failure{Step: ended.step, Err: ended.err})
			continue
		}
		result.Done++
		w.last = &trail{step: ended.step, layer: ended.vertex.resource.Layer, before: w.heldBy[ended.vertex]}
		w.release(ended.vertex, w.last)
	}
	result.Interrupted = w.ready() > 0
	for t := w.last; t != nil; t = t.before {
		result.CriticalPath = append(result.CriticalPath, t.step)
	}
	slices.Reverse(result.CriticalPath)
	return result, nil
}

// Steps counts the steps that Apply runs. A replacement has two.
func (p *Plan) Steps() int { return len(p.StepAddresses()) }

// StepAddresses returns the address of each of those.
func (p *Plan) StepAddresses() (addresses []Address) {
	for _, v := range p.graph {
		if v.act != nil {
			addresses = append(addresses, v.resource.Address)
		}
	}
	return addresses
}

func newWalk(graph []*vertex) *walk {
	w := &walk{waits: make(map[*vertex]int, len(graph)), heldBy: map[*vertex]*trail{}}
	for _, v := range graph {
		w.waits[v] = len(v.prev)
	}
	for _, v := range graph {
		if len(v.prev) == 0 {
			w.reach(v, nil)
		}
	}
	return w
}

// reach handles a vertex whose dependencies have all finished.
func (w *walk) reach(v *vertex, by *trail) {
	if v.act == nil {
		w.release(v, by)
		return
	}
	w.heldBy[v] = by
	if by != nil && by.layer != Infrastructure {
		w.stack = append(w.stack, v)
	} else {
		w.queue = append(w.queue, v)
	}
}

func (w *walk) release(v *vertex, by *trail) {
	for _, next := range v.next {
		if w.waits[next]--; w.waits[next] == 0 {
			w.reach(next, by)
		}
	}
}

func run(ctx context.Context, v *vertex, store *state.Store, progress Progress, stop <-chan struct{}) outcome {
	step := &Step{Address: v.resource.Address, Action: v.action, Began: time.Now(), stop: stop}
	step.note = func(note string) { progress.Noted(step, note) }
	progress.Began(step)
	var err error
	if v.action == Create && v.resource.Layer == Infrastructure {
		err = create(ctx, v.act, step, store)
	} else {
		err = v.act(ctx, step)
	}
	step.Ended = time.Now()
	progress.Ended(step, err)
	return outcome{vertex: v, step: step, err: err}
}

// create runs an act that creates an infrastructure object, after writing its intent to the journal. The higher layers need
// no intent: what they make lives on a machine, at a known path or name.
func create(ctx context.Context, act Act, step *Step, store *state.Store) (err error) {
	var resumed bool
	if step.Token, resumed, err = intend(store, step.Address); err != nil {
		return err
	}
	if err := act(ctx, step); err != nil {
		if _, refused := errors.AsType[NothingMade](err); refused && !resumed {
			return errors.Join(err, Intents.Delete(store, string(step.Address)))
		}
		return err
	}
	return Intents.Put(store, string(step.Address), Intent{Token: step.Token, Ended: time.Now()})
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
