package cli

import (
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/strake-k8s/strake/internal/cli/view"
	"github.com/strake-k8s/strake/internal/engine/verbose"
	"github.com/strake-k8s/strake/internal/node/remote"
)

// verboseFlag gives every command --verbose.
func (inv *invocation) verboseFlag(root *cobra.Command) {
	root.PersistentFlags().BoolVar(&inv.verbose, "verbose", false, "show each step, each call to a node, a cloud or the API, and where the time went, on stderr")
	before := root.PersistentPreRunE
	root.PersistentPreRunE = func(cmd *cobra.Command, args []string) error {
		if inv.verbose {
			// With the terminal hidden, steps and their notes come as lasting lines, and are not drawn over these.
			inv.err = view.NewScreen(struct{ io.Writer }{inv.stderr})
			cmd.SetContext(verbose.With(cmd.Context(), func(line string) {
				inv.err.Linef("%s %s", time.Now().Format("15:04:05.000"), remote.Printable(view.OneLine(inv.redactor.Redact(line))))
			}))
		}
		return before(cmd, args)
	}
}
