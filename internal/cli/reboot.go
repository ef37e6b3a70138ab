package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/strake-k8s/strake/internal/cluster"
)

func (inv *invocation) rebootCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "reboot NODE|POOL...", Short: "Drain and reboot nodes, each in its turn", Args: cobra.ArbitraryArgs,
		ValidArgsFunction: inv.completeNode,
	}
	var request cluster.RebootRequest
	command.Flags().BoolVar(&request.All, "all", false, "reboot every node")
	command.Flags().BoolVar(&request.IfRequired, "if-required", false, "only those that have /run/reboot-required")
	inv.yesFlag(command)
	command.RunE = func(cmd *cobra.Command, names []string) error {
		switch request.Names = names; {
		case request.All && len(names) > 0:
			return errors.New("give either names or --all, not both")
		case !request.All && len(names) == 0:
			return errors.New("name the nodes or pools to reboot, or give --all")
		}
		return inv.app().Reboot(cmd.Context(), request)
	}
	return command
}
