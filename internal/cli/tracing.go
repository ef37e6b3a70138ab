package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/state/atomicfile"
)

// traced gives a command --trace.
func (a *app) traced(command *cobra.Command) *cobra.Command {
	path := command.Flags().String("trace", "", "write where the time went to this `file`, in Chrome's trace format")
	run := command.RunE
	command.RunE = func(cmd *cobra.Command, args []string) error {
		if *path == "" {
			return run(cmd, args)
		}
		if err := a.checkOutput(*path, "trace", startsWith(`{"traceEvents"`)); err != nil {
			return err
		}
		a.traceFile.Store(path)
		// A path that cannot be written is found before anything changes.
		if err := a.saveTrace(); err != nil {
			return err
		}
		return errors.Join(run(cmd, args), a.saveTrace())
	}
	return command
}

func (a *app) saveTrace() error {
	path := a.traceFile.Load()
	if path == nil {
		return nil
	}
	data, err := a.trace.JSON(a.redactor.Redact)
	if err == nil {
		err = atomicfile.Write(*path, data, 0o600)
	}
	if err != nil {
		return fmt.Errorf("write the trace to %s: %w", *path, err)
	}
	return nil
}

// watchers tells several of each step.
type watchers []engine.Progress

func (ws watchers) Began(step *engine.Step) {
	for _, w := range ws {
		w.Began(step)
	}
}

func (ws watchers) Noted(step *engine.Step, note string) {
	for _, w := range ws {
		w.Noted(step, note)
	}
}

func (ws watchers) Ended(step *engine.Step, err error) {
	for _, w := range ws {
		w.Ended(step, err)
	}
}
