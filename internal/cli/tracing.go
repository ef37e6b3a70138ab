package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/strake-k8s/strake/internal/app/overwrite"
	"github.com/strake-k8s/strake/internal/cli/trace"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/state/atomicfile"
)

// traced gives a command --trace.
func (inv *invocation) traced(command *cobra.Command) *cobra.Command {
	path := command.Flags().String("trace", "", "write where the time went to this `file`, in Chrome's trace format")
	run := command.RunE
	command.RunE = func(cmd *cobra.Command, args []string) error {
		if *path == "" {
			return run(cmd, args)
		}
		if err := inv.checkOutput(*path, overwrite.Kind{Name: "trace", Is: trace.Is}); err != nil {
			return err
		}
		inv.traceFile.Store(path)
		// A path that cannot be written is found before anything changes.
		if err := inv.saveTrace(); err != nil {
			return err
		}
		return errors.Join(run(cmd, args), inv.saveTrace())
	}
	return command
}

func (inv *invocation) saveTrace() error {
	path := inv.traceFile.Load()
	if path == nil {
		return nil
	}
	data, err := inv.trace.JSON(inv.redactor.Redact)
	if err == nil {
		err = atomicfile.Write(*path, data, 0o600)
	}
	if err != nil {
		return fmt.Errorf("write the trace to %s: %w", *path, err)
	}
	return nil
}

// multiProgress reports each step to several listeners.
type multiProgress []engine.Progress

func (ws multiProgress) Began(step *engine.Step) {
	for _, w := range ws {
		w.Began(step)
	}
}

func (ws multiProgress) Noted(step *engine.Step, note string) {
	for _, w := range ws {
		w.Noted(step, note)
	}
}

func (ws multiProgress) Ended(step *engine.Step, err error) {
	for _, w := range ws {
		w.Ended(step, err)
	}
}
