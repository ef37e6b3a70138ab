// Package converge brings things to how they were last asked to be, in the background.
package converge

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync"

	"github.com/strake-k8s/strake/internal/sandbox"
)

// Thing is one real thing. Its methods are called one at a time.
type Thing[T any] interface {
	Become(ctx context.Context, want T) error
	// Remove takes away whatever there is of it.
	Remove(ctx context.Context) error
}

// Set holds things by id. A request for one that is busy waits, and only the latest request counts.
type Set[T any, R Thing[T]] struct {
	ctx    context.Context
	cancel context.CancelFunc
	create func(id string) R
	report func(error)
	work   sync.WaitGroup

	mu      sync.Mutex
	entries map[string]*entry[T, R]
}

type entry[T any, R Thing[T]] struct {
	thing R
	// want is nil for a thing that is to go.
	want *T
	busy bool
	err  error
}

// New returns an empty set, which tells report of each failure.
func New[T any, R Thing[T]](ctx context.Context, create func(id string) R, report func(error)) *Set[T, R] {
	s := &Set[T, R]{create: create, report: report, entries: map[string]*entry[T, R]{}}
	s.ctx, s.cancel = context.WithCancel(ctx)
	return s
}

// Put asks for a thing to be as want says.
func (s *Set[T, R]) Put(id string, want T) { s.ask(id, &want) }

// Remove asks for a thing to go.
func (s *Set[T, R]) Remove(id string) { s.ask(id, nil) }

func (s *Set[T, R]) ask(id string, want *T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.entries[id]
	switch {
	case s.ctx.Err() != nil, e == nil && want == nil, e != nil && reflect.DeepEqual(e.want, want):
		return
	case e == nil:
		e = &entry[T, R]{thing: s.create(id)}
		s.entries[id] = e
	}
	e.want = want
	if !e.busy {
		e.busy = true
		s.work.Go(func() {
			for again := true; again; {
				want, again = s.attempt(id, e, want)
			}
		})
	}
}

// attempt acts on one request, and returns the next if there is one by then.
func (s *Set[T, R]) attempt(id string, e *entry[T, R], want *T) (next *T, again bool) {
	var err error
	if want == nil {
		err = e.thing.Remove(context.WithoutCancel(s.ctx))
	} else {
		err = e.thing.Become(s.ctx, *want)
	}
	if err != nil && s.ctx.Err() == nil {
		s.report(fmt.Errorf("%s: %w", id, err))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	e.err, e.busy = err, e.want != want && s.ctx.Err() == nil
	if want == nil && err == nil && !e.busy {
		delete(s.entries, id)
	}
	return e.want, e.busy
}

// Get returns a thing, if there is one, and whether it is as asked: nil, sandbox.ErrPending or what went wrong.
func (s *Set[T, R]) Get(id string) (thing R, found bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.entries[id]
	if e == nil {
		return thing, false, nil
	}
	if e.busy {
		return e.thing, true, sandbox.ErrPending
	}
	return e.thing, true, e.err
}

// Close cuts short what is under way, and removes the things one at a time.
func (s *Set[T, R]) Close() (err error) {
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	s.work.Wait()
	for _, id := range slices.Sorted(maps.Keys(s.entries)) {
		if failure := s.entries[id].thing.Remove(context.WithoutCancel(s.ctx)); failure != nil {
			err = errors.Join(err, fmt.Errorf("remove %s: %w", id, failure))
		}
	}
	return err
}
