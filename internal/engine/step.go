package engine

import (
	"crypto/rand"
	"fmt"

	"github.com/strake-k8s/strake/internal/state"
)

// Step is what an Act knows of its own run.
type Step struct {
	Address Address
	// Token is the idempotency token of a create. It is in the synced journal before the Act starts, and stays the
	// same, from run to run, until a create at this address succeeds.
	Token string

	note func(string)
}

// Notef tells the user what the step is doing or waiting for. It may be called on a nil Step.
func (s *Step) Notef(format string, args ...any) {
	if s != nil && s.note != nil {
		s.note(fmt.Sprintf(format, args...))
	}
}

// Intent is the journal's word that a create began and was not seen to end. Its object may or may not exist, and a
// listing may not show it yet.
type Intent struct {
	Token string `json:"token"`
}

// Intents holds the unfinished creates, by address.
const Intents state.Table[Intent] = "intent"

// intend returns the token for a create at address, once it is on disk.
func intend(store *state.Store, address Address) (string, error) {
	intent, pending := Intents.Get(store, string(address))
	if pending {
		return intent.Token, nil
	}
	intent.Token = rand.Text()
	return intent.Token, Intents.Put(store, string(address), intent)
}
