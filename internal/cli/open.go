package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/strake-k8s/strake/internal/app"
	"github.com/strake-k8s/strake/internal/cluster"
)

// app returns the operations on the file that -f names.
func (inv *invocation) app() *app.App {
	operations := &app.App{Providers: inv.providers, Path: inv.file, Now: inv.now, Redactor: &inv.redactor, UI: inv}
	if inv.interactive() {
		operations.Passphrase = inv.askPassphrase
	}
	return operations
}

// clusterCommand is the body of a command that works on a cluster and changes no state.
type clusterCommand func(ctx context.Context, c *cluster.Cluster, args []string) error

func (inv *invocation) reading(do clusterCommand) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		return inv.app().Open(cmd.Context(), func(c *cluster.Cluster) error { return do(cmd.Context(), c, args) })
	}
}

func (inv *invocation) offline(do clusterCommand) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		c, err := inv.app().Offline()
		if err != nil {
			return err
		}
		return do(cmd.Context(), c, args)
	}
}
