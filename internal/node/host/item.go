// Package host prepares a machine's operating system: it reads facts with one script, and compares them with the file.
package host

import (
	"context"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/remote"
)

// Item is one resource of a host, compared with that host's facts. Items are made by pure functions. For a host that
// cannot be read yet they are made with no facts, and made again, with the same addresses, once it answers.
type Item struct {
	Address engine.Address
	// Needs are other items of the same host.
	Needs []engine.Address
	engine.Diff
	// Apply does what Diff says, a Delete too. It is safe to run again after it was cut off at any point.
	Apply func(ctx context.Context, step *engine.Step, run remote.Runner) error
}

// Section is a read-only script that another package adds to the one that gathers a host's facts. It runs in a
// subshell of its own, and what it prints is in Facts.Sections under its name.
type Section struct {
	Name   string
	Script string
}
