package bucket

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/strake-k8s/strake/internal/state"
)

const lockName = "lock.json"

// ErrLost means that the lock is no longer this run's.
var ErrLost = errors.New("this run has lost its lock on the state, and has stopped")

// record is the content of the lock.
type record struct {
	state.Holder

	ID           string `json:"id"`
	LeaseSeconds int    `json:"leaseSeconds"`
	// Renewals makes each version differ, and so have its own ETag.
	Renewals int `json:"renewals"`
}

// LockedError means that a lease on the lock is running.
type LockedError struct {
	// Holder is nil if its record cannot be read.
	Holder *state.Holder
	Left   time.Duration
}

func (e *LockedError) Error() string {
	who := "a Strake whose record cannot be read"
	if e.Holder != nil {
		who = e.Holder.String()
	}
	return fmt.Sprintf("this cluster is locked by %s. Unless it is renewed, the lease ends in %s; `strake state unlock` ends it now",
		who, e.Left.Round(time.Second))
}

// inspect reads the lock, and says who has it while its lease runs.
func (p Place) inspect(ctx context.Context) (etag string, held *LockedError, err error) {
	found, err := p.get(ctx, lockName)
	if err != nil || found.etag == "" {
		return "", nil, err
	}
	held, lease := &LockedError{}, p.Lease
	var r record
	if json.Unmarshal(found.body, &r) == nil && r.ID != "" {
		held.Holder, lease = &r.Holder, time.Duration(r.LeaseSeconds)*time.Second
	}
	// S3 tells times in whole seconds.
	if held.Left = lease + time.Second - found.age; held.Left <= 0 {
		held = nil
	}
	return found.etag, held, nil
}

// Unlock removes the lock. If its lease is running, agree is asked first.
func (p Place) Unlock(ctx context.Context, agree func(*state.Holder) error) error {
	etag, held, err := p.inspect(ctx)
	if err != nil || etag == "" {
		return err
	}
	if held != nil && held.Holder != nil {
		if err := agree(held.Holder); err != nil {
			return err
		}
		// The holder may have renewed the lease while the prompt was open.
		var now *LockedError
		if etag, now, err = p.inspect(ctx); err != nil || etag == "" {
			return err
		}
		if now != nil && now.Holder != nil && now.Holder.String() != held.Holder.String() {
			return now
		}
	}
	return p.remove(ctx, lockName, etag)
}

// Lock is a lease that renews itself until it is released.
type Lock struct {
	place Place
	lose  context.CancelCauseFunc
	lost  atomic.Pointer[error]
	// ends is the earliest time at which the lease can expire.
	ends atomic.Pointer[time.Time]
	stop func()

	mu     sync.Mutex
	record record
	etag   string
}

// Lock takes the lock for command, or fails at once with a LockedError. The context that it returns ends when the lock
// is lost.
func (p Place) Lock(ctx context.Context, command string) (context.Context, *Lock, error) {
	l := &Lock{place: p, record: record{
		Holder: state.Self(command), ID: rand.Text(), LeaseSeconds: int((p.Lease + time.Second - 1) / time.Second),
	}}
	const races = 3
	err := errChanged
	for try := 0; try < races && errors.Is(err, errChanged); try++ {
		var held *LockedError
		if l.etag, held, err = p.inspect(ctx); held != nil {
			return nil, nil, held
		}
		if err == nil {
			// An interrupt must not cancel this write, or it could leave a lock that this run does not know it holds.
			err = l.write(context.WithoutCancel(ctx))
		}
	}
	if err != nil {
		return nil, nil, err
	}
	// After an interrupt the state is still to be saved, so the lease goes on.
	background, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	l.stop = func() { cancel(); running.Wait() }
	ctx, l.lose = context.WithCancelCause(ctx)
	running.Go(func() { every(background, p.Lease/6, func() { _ = l.renew(background) }) })
	// A renewal may hang for longer than the lease.
	running.Go(func() { every(background, p.Lease/60, func() { _ = l.Err() }) })
	return leased{ctx, l}, l, nil
}

func every(ctx context.Context, interval time.Duration, do func()) {
	tick := time.NewTicker(interval)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
			do()
		}
	}
}

// leased is a context that checks the clock on every call. Otherwise a process that was paused could begin a step before
// its timer fires.
type leased struct {
	context.Context //nolint:containedctx // It is one.

	lock *Lock
}

func (c leased) Err() error {
	_ = c.lock.Err()
	return c.Context.Err()
}

// Err returns ErrLost, with the reason, once the lock may be another's.
func (l *Lock) Err() error {
	// The monotonic clock stands still while a computer sleeps, and the wall clock can be set back.
	if now, ends := time.Now(), *l.ends.Load(); now.After(ends) || now.Round(0).After(ends.Round(0)) {
		return l.fail("its lease ran out, since S3 did not answer or this computer was paused")
	}
	if lost := l.lost.Load(); lost != nil {
		return *lost
	}
	return nil
}

func (l *Lock) fail(reason string) error {
	l.lost.CompareAndSwap(nil, new(fmt.Errorf("%w: %s. The next run goes on from here", ErrLost, reason)))
	err := *l.lost.Load()
	l.lose(err)
	return err
}

func (l *Lock) write(ctx context.Context) error {
	// The holder gives up a little before anyone may take over.
	ends := time.Now().Add(l.place.Lease * 9 / 10)
	l.record.Renewals++
	body, err := json.Marshal(l.record)
	if err != nil {
		return err
	}
	etag, err := l.place.swap(ctx, lockName, l.etag, body)
	if err == nil {
		l.etag = etag
		l.ends.Store(&ends)
	}
	return err
}

// renew extends the lease. If it succeeds, the lock has been this run's all along.
func (l *Lock) renew(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.Err(); err != nil {
		return err
	}
	// The timeout leaves time for another try if this call hangs.
	ctx, cancel := context.WithTimeout(ctx, max(l.place.Lease/3, 2*time.Second))
	defer cancel()
	err := l.write(ctx)
	if !errors.Is(err, errChanged) {
		return err
	}
	switch ours, err := l.reread(ctx); {
	case err != nil:
		return err
	case !ours:
		return l.fail("it was unlocked, or taken over")
	}
	return l.write(ctx)
}

// reread catches up with a renewal that went through although its call failed.
func (l *Lock) reread(ctx context.Context) (ours bool, err error) {
	found, err := l.place.get(ctx, lockName)
	var r record
	if ours = err == nil && json.Unmarshal(found.body, &r) == nil && r.ID == l.record.ID; ours {
		l.etag = found.etag
	}
	return ours, err
}

// Release gives the lock back, if it is still this run's. It returns ErrLost if it was lost.
func (l *Lock) Release(ctx context.Context) error {
	l.stop()
	defer l.lose(nil)
	lost := l.Err()
	ctx = context.WithoutCancel(ctx)
	ours, err := l.reread(ctx)
	if ours {
		err = l.place.remove(ctx, lockName, l.etag)
	}
	if err != nil && !errors.Is(err, errChanged) {
		return cmp.Or(lost, fmt.Errorf("the lock stays until its lease ends: %w", err))
	}
	return lost
}
