package ec2

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/strake-k8s/strake/internal/provider/aws"
	"github.com/strake-k8s/strake/internal/state"
	"github.com/strake-k8s/strake/internal/wait"
)

// clientTokens holds the token of each create whose object no listing has shown yet, by what it creates. The engine's
// own tokens do not serve: a batch belongs to no one step, and an update has none.
const clientTokens state.Table[string] = "ec2-token"

// errSpent means that a token brought back an object which has been deleted since.
var errSpent = errors.New("it was deleted as soon as it was made")

// withToken runs a create, which returns once its object is listed, under a token that outlives a kill. fresh is the
// token to use if an earlier run left none; it may be empty.
func (c *cloud) withToken(key, fresh string, create func(token string) error) error {
	if token, left := clientTokens.Get(c.store, key); left {
		err := create(token)
		if err == nil {
			return clientTokens.Delete(c.store, key)
		}
		if !errors.Is(err, errSpent) && !aws.Is(err, "IdempotentParameterMismatch", "IdempotentInstanceTerminated") {
			return err
		}
		fresh = ""
	}
	if fresh == "" {
		fresh = rand.Text()
	}
	if err := clientTokens.Put(c.store, key, fresh); err != nil {
		return err
	}
	err := create(fresh)
	if err == nil || errors.Is(err, errSpent) {
		return errors.Join(err, clientTokens.Delete(c.store, key))
	}
	return err
}

// unlisted is the error while waiting for an object to show in a listing. After long enough, the object counts as deleted.
func (c *cloud) unlisted(id string, since time.Time) error {
	if time.Since(since) > 15*c.session.Lag {
		return wait.Final(fmt.Errorf("%s is not listed: %w", id, errSpent))
	}
	return errors.New(id + " is not listed")
}

func (c *cloud) unlistedTokens() map[string]bool {
	tokens := map[string]bool{}
	for _, key := range clientTokens.Keys(c.store) {
		token, _ := clientTokens.Get(c.store, key)
		tokens[token] = true
	}
	return tokens
}

func (c *cloud) forgetTokens(seen *observed) error {
	for _, key := range clientTokens.Keys(c.store) {
		if token, _ := clientTokens.Get(c.store, key); slices.Contains(seen.tokens, token) && !seen.evidence[token] {
			if err := clientTokens.Delete(c.store, key); err != nil {
				return err
			}
		}
	}
	return nil
}
