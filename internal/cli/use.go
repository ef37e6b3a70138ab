package cli

import (
	"context"

	"github.com/spf13/cobra"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/cli/view"
	"github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
)

func (inv *invocation) verifyCommand() *cobra.Command {
	return &cobra.Command{
		Use: "verify", Short: "Prove pod traffic, Services, DNS, logs and exec with real pods", Args: cobra.NoArgs,
		RunE: inv.reading(func(ctx context.Context, c *cluster.Cluster, _ []string) error {
			defer inv.err.Passing("")
			waiting := engine.Aside(func(note string) { inv.err.Passing(view.OneLine(inv.redactor.Redact(note))) })
			return c.Verify(ctx, waiting, func(check kube.Check) {
				inv.err.Passing("")
				inv.out.Linef("%s %s: %s", inv.out.Mark(check.Err == nil), check.Name, check.Detail)
			})
		}),
	}
}

func (inv *invocation) inventoryCommand() *cobra.Command {
	command := &cobra.Command{Use: "inventory", Short: "Print an Ansible inventory with Kubespray's groups", Args: cobra.NoArgs}
	format := outputFlag(command, string(v1.InventoryINI), string(v1.InventoryYAML))
	command.RunE = inv.reading(func(ctx context.Context, c *cluster.Cluster, _ []string) error {
		return inv.print(c.Inventory(ctx, v1.InventoryFormat(format.value)))
	})
	return command
}
