package cost

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

const (
	// patience is how long after it was asked for a list is given up on. It runs while the cluster is observed, which on a
	// real cloud takes longer.
	patience = time.Second
	// fetchLimit ends a request that goes on behind an apply.
	fetchLimit = 30 * time.Second
)

var errLate = errors.New("the price list did not answer in time")

// List is one answer of a cloud's price list.
type List struct {
	// Currency is empty if the cloud does not say.
	Currency string `json:"currency,omitempty"`
	// Rates has the price of one unit for a month, by name.
	Rates map[string]float64 `json:"rates"`
}

// book holds the price lists of one command.
type book struct {
	cache    cache
	patience time.Duration
	today    time.Time
	// ctx is the command's, since a list may still be on its way when the observation that asked for it has ended.
	ctx context.Context

	mu    sync.Mutex
	asked map[string]*request
	// order has those that the cache could not answer, the oldest first.
	order   []*request
	running sync.WaitGroup
}

// request is one list that was asked for.
type request struct {
	cached entry
	began  time.Time
	// done is closed once fetched and err are set.
	done    chan struct{}
	fetched entry
	err     error
}

type bookKey struct{}

// With returns a context in which plans have a cost as of a day, and price lists are kept in a folder. In any other
// context no price is read. done ends the requests that still run.
func With(ctx context.Context, dir string, today time.Time) (_ context.Context, done func()) {
	background, cancel := context.WithCancel(ctx)
	b := &book{cache: cache(dir), patience: patience, today: today, ctx: background, asked: map[string]*request{}}
	return context.WithValue(ctx, bookKey{}, b), func() {
		cancel()
		b.running.Wait()
	}
}

func bookOf(ctx context.Context) *book {
	b, _ := ctx.Value(bookKey{}).(*book)
	return b
}

// Ask has a list read in the background, once, unless the cache has it or a recent refusal of it. The name has to tell
// the list from that of any other server, place or account.
func Ask(ctx context.Context, name string, fetch func(context.Context) (List, error)) {
	if b := bookOf(ctx); b != nil {
		b.ask(name, fetch)
	}
}

func (b *book) ask(name string, fetch func(context.Context) (List, error)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.asked[name] != nil {
		return
	}
	r := &request{cached: b.cache.read(name), began: time.Now(), done: make(chan struct{})}
	b.asked[name] = r
	if r.cached.fresh() || r.cached.refused() {
		close(r.done)
		return
	}
	b.order = append(b.order, r)
	ctx, cancel := context.WithTimeout(b.ctx, fetchLimit)
	b.running.Go(func() {
		defer cancel()
		list, err := fetch(ctx)
		// The lock keeps a note of lateness from landing on top of the list.
		b.mu.Lock()
		defer b.mu.Unlock()
		if r.err = err; err == nil {
			r.fetched = entry{List: list, Read: time.Now()}
			b.cache.write(name, r.fetched)
		}
		close(r.done)
	})
}

// await returns when every list has been answered or is overdue. It does not wait at all for one that was late a short
// while ago.
func (b *book) await() {
	b.mu.Lock()
	order := b.order
	b.mu.Unlock()
	for _, r := range order {
		if r.cached.late() {
			continue
		}
		select {
		case <-r.done:
		case <-time.After(time.Until(r.began.Add(b.patience))):
		case <-b.ctx.Done():
			return
		}
	}
}

func (r *request) answered() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// answer is a list, or why there is none.
type answer struct {
	entry
	problem string
}

// answers returns what is known of each list, and has the cache remember the failures. Only a plan that was made gets
// here, so a failure that the plan shared, such as that of expired credentials, is not remembered.
func (b *book) answers(redact func(string) string) map[string]answer {
	b.await()
	b.mu.Lock()
	defer b.mu.Unlock()
	all := map[string]answer{}
	for name, r := range b.asked {
		known, failure := r.cached, errLate
		if r.answered() {
			failure = r.err
		}
		switch {
		case failure == nil && !r.fetched.Read.IsZero():
			known = r.fetched
		case failure != nil && !known.late() && b.ctx.Err() == nil:
			known.Failed, known.Refusal = time.Now(), ""
			if r.answered() {
				known.Refusal = redact(failure.Error())
			}
			b.cache.write(name, known)
		}
		a := answer{entry: known}
		switch {
		case known.usable():
		case known.refused():
			a.problem = fmt.Sprintf("%s; Strake asks again within %.0f minutes", known.Refusal, failureAge.Minutes())
		case failure != nil:
			a.problem = redact(failure.Error())
		}
		all[name] = a
	}
	return all
}
