package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/strake-k8s/strake/internal/cluster"
)

func (inv *invocation) sshCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "ssh NODE [-- COMMAND]", Short: "Open a shell on a node, or run a command there",
		RunE: inv.reading(func(ctx context.Context, c *cluster.Cluster, args []string) error {
			if len(args) == 0 {
				return errors.New("name a node; `strake status` lists them")
			}
			conn, err := c.Login(ctx, args[0])
			if err != nil {
				return err
			}
			var in io.Reader = strings.NewReader("")
			if inv.in != nil {
				in = inv.in
			}
			status, err := conn.Shell(ctx, args[1:], in, inv.stdout, inv.stderr)
			if err == nil && status != 0 {
				return fmt.Errorf("%s: exit status %d", args[0], status)
			}
			return err
		}),
		ValidArgsFunction: inv.completeNodeArgument,
	}
	command.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return fmt.Errorf("%w; a command with flags of its own goes after --, as in `strake ssh NODE -- ls -l`", err)
	})
	return command
}
