package ec2

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/strake-k8s/strake/internal/provider/aws"
)

// batcher merges the calls that steps make at about the same time, each for its own instance, into one.
type batcher[T any] struct {
	call    func(ctx context.Context, ids []string) (map[string]T, error)
	limiter *rate.Limiter

	mu      sync.Mutex
	waiting map[string]waiter[T]
}

// waiter is a step that waits for the call.
type waiter[T any] struct {
	ctx   context.Context
	reply chan answer[T]
}

type answer[T any] struct {
	value T
	err   error
}

func newBatcher[T any](session *aws.Session, call func(context.Context, []string) (map[string]T, error)) *batcher[T] {
	return &batcher[T]{call: call, limiter: rate.NewLimiter(rate.Every(session.Poll/4), 1)}
}

// newActionBatcher returns a batcher for a call that only succeeds or fails.
func newActionBatcher(session *aws.Session, call func(context.Context, []string) error) *batcher[struct{}] {
	return newBatcher(session, func(ctx context.Context, ids []string) (map[string]struct{}, error) { return nil, call(ctx, ids) })
}

// join returns the answer for one instance, which is the zero value if the reply leaves it out.
func (c *batcher[T]) join(ctx context.Context, id string) (value T, err error) {
	reply := make(chan answer[T], 1)
	c.mu.Lock()
	if c.waiting == nil {
		c.waiting = map[string]waiter[T]{}
		// The others still need the call if this step gives up.
		go c.serve(context.WithoutCancel(ctx))
	}
	c.waiting[id] = waiter[T]{ctx, reply}
	c.mu.Unlock()
	select {
	case got := <-reply:
		return got.value, got.err
	case <-ctx.Done():
		return value, context.Cause(ctx)
	}
}

// serve makes the call for the steps that still wait. It is cancelled once they have all given up: a run that has lost its
// lock must stop.
func (c *batcher[T]) serve(ctx context.Context) {
	_ = c.limiter.Wait(ctx) // Only a context that ends makes it fail.
	c.mu.Lock()
	waiting := c.waiting
	c.waiting = nil
	c.mu.Unlock()
	if maps.DeleteFunc(waiting, func(_ string, a waiter[T]) bool { return a.ctx.Err() != nil }); len(waiting) == 0 {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var gone atomic.Int64
	for _, a := range waiting {
		defer context.AfterFunc(a.ctx, func() {
			if gone.Add(1) == int64(len(waiting)) {
				cancel()
			}
		})()
	}
	values, shared := c.call(ctx, sorted(waiting))
	for id, a := range waiting {
		got := answer[T]{values[id], shared}
		// One instance that is protected or gone fails the call for all.
		if len(waiting) > 1 && aws.Code(shared) != "" && !aws.Denied(shared) {
			own, err := c.call(a.ctx, []string{id})
			got = answer[T]{own[id], err}
		}
		a.reply <- got
	}
}
