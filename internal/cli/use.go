package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/cli/view"
	"github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/provider"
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

func (inv *invocation) kubeconfigCommand() *cobra.Command {
	command := &cobra.Command{Use: "kubeconfig", Short: "Print an administrator's kubeconfig", Args: cobra.NoArgs}
	merge := command.Flags().Bool("merge", false, "put it into your own kubeconfig instead")
	as := identityFlags(command)
	command.RunE = func(cmd *cobra.Command, _ []string) error {
		if *merge {
			if err := checkKubeconfig(); err != nil {
				return err
			}
		}
		kubeconfig, name, err := inv.app().Kubeconfig(cmd.Context(), *as)
		if err != nil || !*merge {
			return inv.print(kubeconfig, err)
		}
		path, err := kube.Merge(kubeconfig)
		if err == nil {
			inv.out.Linef("%s has the context %s. To select it: kubectl config use-context %[2]s", path, name)
		}
		return err
	}
	return command
}

func identityFlags(command *cobra.Command) *provider.Identity {
	var as provider.Identity
	command.Flags().StringVar(&as.Profile, "profile", "", "on EKS, get tokens with this AWS `profile`")
	command.Flags().StringVar(&as.Role, "role", "", "on EKS, get tokens as the IAM role with this `ARN`")
	return &as
}

func (inv *invocation) tokenCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "token --cluster NAME", Short: "Print a token for an EKS cluster; its kubeconfig runs this", Args: cobra.NoArgs,
	}
	name := command.Flags().String("cluster", "", "the cluster's `name` in EKS")
	region := command.Flags().String("region", "", "its `region`")
	as := identityFlags(command)
	command.RunE = func(cmd *cobra.Command, _ []string) error {
		i := slices.IndexFunc(inv.providers, func(d provider.Definition) bool { return d.Token != nil })
		switch {
		case i < 0:
			return errors.New("this build has no provider that makes tokens")
		case *name == "":
			return errors.New("name the cluster with --cluster; `strake kubeconfig` writes the whole command")
		}
		return inv.print(inv.providers[i].Token(cmd.Context(), provider.TokenRequest{Cluster: *name, Region: *region, Identity: *as}))
	}
	return command
}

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

func (inv *invocation) inventoryCommand() *cobra.Command {
	command := &cobra.Command{Use: "inventory", Short: "Print an Ansible inventory with Kubespray's groups", Args: cobra.NoArgs}
	format := outputFlag(command, string(v1.InventoryINI), string(v1.InventoryYAML))
	command.RunE = inv.reading(func(ctx context.Context, c *cluster.Cluster, _ []string) error {
		return inv.print(c.Inventory(ctx, v1.InventoryFormat(format.value)))
	})
	return command
}
