package cli

import (
	"context"

	"github.com/spf13/cobra"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/cluster"
)

func (inv *invocation) inventoryCommand() *cobra.Command {
	command := &cobra.Command{Use: "inventory", Short: "Print an Ansible inventory with Kubespray's groups", Args: cobra.NoArgs}
	format := outputFlag(command, string(v1.InventoryINI), string(v1.InventoryYAML))
	command.RunE = inv.reading(func(ctx context.Context, c *cluster.Cluster, _ []string) error {
		return inv.print(c.Inventory(ctx, v1.InventoryFormat(format.value)))
	})
	return command
}
