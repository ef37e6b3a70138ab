package engine

import (
	"context"
	"crypto/rand"
	"slices"
	"time"

	"github.com/strake-k8s/strake/internal/state"
)

// Intent records in the journal that a create began. It is kept until a listing has shown the object: listings lag, so until
// then a missing object may still exist.
type Intent struct {
	Token string `json:"token"`
	// Ended is when the create was seen to succeed.
	Ended time.Time `json:"ended,omitzero"`
}

// Intents holds the creates whose objects no listing has shown yet, by address.
const Intents state.Table[Intent] = "intent"

// intend returns the token for a create at address, once it is on disk. resumed says that an earlier run has used it.
func intend(store *state.Store, address Address) (token string, resumed bool, err error) {
	if intent, ok := Intents.Get(store, string(address)); ok && intent.Ended.IsZero() {
		return intent.Token, true, nil
	}
	token = rand.Text()
	return token, false, Intents.Put(store, string(address), Intent{Token: token})
}

// NothingMade is the failure of a create that certainly made nothing, so that no later run waits for its object.
type NothingMade struct{ Err error }

func (e NothingMade) Error() string { return e.Err.Error() }
func (e NothingMade) Unwrap() error { return e.Err }

// Observe calls list, which returns the tokens that the listed objects were created with, until it accounts for every
// create in the journal or lag has passed. lag is the longest that a new object stays out of listings. What the last
// call saw is then safe to plan on: it hides nothing that an earlier run made.
func Observe(ctx context.Context, store *state.Store, lag time.Duration, list func(context.Context) ([]string, error)) error {
	began := time.Now()
	for {
		asked := time.Now()
		tokens, err := list(ctx)
		if err != nil {
			return err
		}
		waiting, err := pruneIntents(store, tokens, began, asked.Add(-lag))
		if err != nil || !waiting {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(lag / 10):
		}
	}
}

// pruneIntents drops the intents that a listing accounts for, and reports whether any object may still be unlisted. The
// listing shows everything created up to horizon. An interrupted create is taken to have ended at began.
func pruneIntents(store *state.Store, tokens []string, began, horizon time.Time) (waiting bool, err error) {
	seen := make(map[string]bool, len(tokens))
	for _, token := range tokens {
		seen[token] = true
	}
	var accounted []string
	for _, address := range Intents.Keys(store) {
		intent, _ := Intents.Get(store, address)
		// A clock that was set back must not make for a long wait.
		ended := !intent.Ended.IsZero() && intent.Ended.Before(began)
		switch {
		case seen[intent.Token], ended && !intent.Ended.After(horizon):
			accounted = append(accounted, address)
		case ended, began.After(horizon):
			waiting = true
		}
	}
	return waiting, Intents.Delete(store, accounted...)
}

// dropStaleIntents forgets the interrupted creates that the plan does not resume, so that no later create reuses their
// token.
func (p *Plan) dropStaleIntents(store *state.Store) error {
	creates := map[string]bool{}
	for _, change := range p.Changes {
		creates[string(change.Address)] = change.Action == Create || change.Action == Replace
	}
	stale := slices.DeleteFunc(Intents.Keys(store), func(address string) bool {
		intent, _ := Intents.Get(store, address)
		return creates[address] || !intent.Ended.IsZero()
	})
	return Intents.Delete(store, stale...)
}
