package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/config"
)

func (inv *invocation) schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use: "schema", Short: "Print the file's JSON Schema", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return inv.print(config.Schema(), nil) },
	}
}

func (inv *invocation) renderCommand() *cobra.Command {
	return parent("render", "Print what would be sent, offline", &cobra.Command{
		Use: "config", Short: "Print the file with its includes merged and its secrets masked", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return inv.print(inv.app().RenderConfig()) },
	}, &cobra.Command{
		Use: "kubeadm [NODE]", Short: "Print kubeadm's configuration for a node, or for init and one join", Args: cobra.MaximumNArgs(1),
		ValidArgsFunction: inv.completeNodeArgument,
		RunE: inv.offline(func(_ context.Context, c *cluster.Cluster, args []string) error {
			text, err := c.RenderKubeadm(strings.Join(args, ""))
			return inv.print([]byte(text), err)
		}),
	}, &cobra.Command{
		Use: "user-data [NODE]", Short: "Print what a new machine of a node or pool is given", Args: cobra.MaximumNArgs(1),
		ValidArgsFunction: inv.completeNodeArgument,
		RunE: inv.offline(func(_ context.Context, c *cluster.Cluster, args []string) error {
			text, err := c.RenderUserData(strings.Join(args, ""))
			return inv.print([]byte(text), err)
		}),
	}, &cobra.Command{
		Use: "karpenter", Short: "Print Karpenter's node classes and pools", Args: cobra.NoArgs,
		RunE: inv.offline(func(_ context.Context, c *cluster.Cluster, _ []string) error { return inv.print(c.RenderKarpenter()) }),
	})
}
