package cli

import (
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/strake-k8s/strake/internal/provider/cost"
	"github.com/strake-k8s/strake/internal/release/bundle"
)

// priced gives a command's plans a cost.
func (inv *invocation) priced(command *cobra.Command) *cobra.Command {
	run := command.RunE
	command.RunE = func(cmd *cobra.Command, args []string) error {
		cacheDir, err := bundle.CacheDir()
		if err != nil {
			return err
		}
		ctx, done := cost.With(cmd.Context(), filepath.Join(cacheDir, "prices"), inv.now)
		defer done()
		cmd.SetContext(ctx)
		return run(cmd, args)
	}
	return command
}
