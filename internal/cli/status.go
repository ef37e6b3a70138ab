package cli

import (
	"github.com/spf13/cobra"

	"github.com/strake-k8s/strake/internal/cli/view"
)

func (inv *invocation) statusCommand() *cobra.Command {
	command := &cobra.Command{Use: "status", Short: "Show the nodes and their health", Args: cobra.NoArgs}
	format := outputFlag(command, "text", "json")
	command.RunE = func(cmd *cobra.Command, _ []string) error {
		status, err := inv.app().Status(cmd.Context())
		if err != nil {
			return err
		}
		if format.value == "json" {
			return inv.print(toJSON(status))
		}
		rows := [][]string{{"NODE", "POOL", "ROLE", "ADDRESS", "VERSION", "STATUS"}}
		for _, node := range status.Nodes {
			condition := "Ready"
			if !node.Ready {
				condition = "NotReady: " + view.OneLine(node.Problem)
			}
			rows = append(rows, []string{node.Name, node.Pool, node.Role, node.Address, node.Version, condition})
		}
		for _, warning := range status.Warnings {
			defer inv.err.Warning(warning)
		}
		if status.Problem != "" {
			defer inv.err.Warning(status.Problem)
		}
		if err := inv.out.Table(rows); err != nil || status.Outputs == nil {
			return err
		}
		return inv.out.Outputs(status.Outputs)
	}
	return command
}
