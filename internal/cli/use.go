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

func (a *app) statusCommand() *cobra.Command {
	command := &cobra.Command{Use: "status", Short: "Show the nodes and their health", Args: cobra.NoArgs}
	format := outputFlag(command, "text", "json")
	command.RunE = a.reading(func(ctx context.Context, c *cluster.Cluster, _ []string) error {
		status, err := c.Status(ctx)
		if err != nil {
			return err
		}
		c.AddSupport(status, a.now)
		status.Outputs = a.redactJSON(status.Outputs)
		if format.value == "json" {
			return a.print(toJSON(status))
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
			defer a.err.Warning(warning)
		}
		if status.Problem != "" {
			defer a.err.Warning(status.Problem)
		}
		if err := a.out.Table(rows); err != nil || status.Outputs == nil {
			return err
		}
		return a.out.Outputs(status.Outputs)
	})
	return command
}

func (a *app) verifyCommand() *cobra.Command {
	return &cobra.Command{
		Use: "verify", Short: "Prove pod traffic, Services, DNS, logs and exec with real pods", Args: cobra.NoArgs,
		RunE: a.reading(func(ctx context.Context, c *cluster.Cluster, _ []string) error {
			defer a.err.Passing("")
			waiting := engine.Aside(func(note string) { a.err.Passing(view.OneLine(a.redactor.Redact(note))) })
			return c.Verify(ctx, waiting, func(check kube.Check) {
				a.err.Passing("")
				a.out.Linef("%s %s: %s", a.out.Mark(check.Err == nil), check.Name, check.Detail)
			})
		}),
	}
}

func (a *app) kubeconfigCommand() *cobra.Command {
	command := &cobra.Command{Use: "kubeconfig", Short: "Print an administrator's kubeconfig", Args: cobra.NoArgs}
	merge := command.Flags().Bool("merge", false, "put it into your own kubeconfig instead")
	as := identityFlags(command)
	command.RunE = a.reading(func(ctx context.Context, c *cluster.Cluster, _ []string) error {
		if *merge {
			if err := checkKubeconfig(); err != nil {
				return err
			}
		}
		kubeconfig, err := c.Kubeconfig(ctx, *as)
		if err != nil || !*merge {
			return a.print(kubeconfig, err)
		}
		path, err := kube.Merge(kubeconfig)
		if err == nil {
			a.out.Linef("%s has the context %s. To select it: kubectl config use-context %[2]s", path, c.File.Name)
		}
		return err
	})
	return command
}

func identityFlags(command *cobra.Command) *provider.Identity {
	var as provider.Identity
	command.Flags().StringVar(&as.Profile, "profile", "", "on EKS, get tokens with this AWS `profile`")
	command.Flags().StringVar(&as.Role, "role", "", "on EKS, get tokens as the IAM role with this `ARN`")
	return &as
}

func (a *app) tokenCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "token --cluster NAME", Short: "Print a token for an EKS cluster; its kubeconfig runs this", Args: cobra.NoArgs,
	}
	name := command.Flags().String("cluster", "", "the cluster's `name` in EKS")
	region := command.Flags().String("region", "", "its `region`")
	as := identityFlags(command)
	command.RunE = func(cmd *cobra.Command, _ []string) error {
		i := slices.IndexFunc(a.providers, func(d provider.Definition) bool { return d.Token != nil })
		switch {
		case i < 0:
			return errors.New("this build has no provider that makes tokens")
		case *name == "":
			return errors.New("name the cluster with --cluster; `strake kubeconfig` writes the whole command")
		}
		return a.print(a.providers[i].Token(cmd.Context(), provider.TokenRequest{Cluster: *name, Region: *region, Identity: *as}))
	}
	return command
}

func (a *app) sshCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "ssh NODE [-- COMMAND]", Short: "Open a shell on a node, or run a command there",
		RunE: a.reading(func(ctx context.Context, c *cluster.Cluster, args []string) error {
			if len(args) == 0 {
				return errors.New("name a node; `strake status` lists them")
			}
			conn, err := c.Login(ctx, args[0])
			if err != nil {
				return err
			}
			var in io.Reader = strings.NewReader("")
			if a.in != nil {
				in = a.in
			}
			status, err := conn.Shell(ctx, args[1:], in, a.stdout, a.stderr)
			if err == nil && status != 0 {
				return fmt.Errorf("%s: exit status %d", args[0], status)
			}
			return err
		}),
		ValidArgsFunction: a.completeNodeArgument,
	}
	command.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return fmt.Errorf("%w; a command with flags of its own goes after --, as in `strake ssh NODE -- ls -l`", err)
	})
	return command
}

func (a *app) inventoryCommand() *cobra.Command {
	command := &cobra.Command{Use: "inventory", Short: "Print an Ansible inventory with Kubespray's groups", Args: cobra.NoArgs}
	format := outputFlag(command, string(v1.InventoryINI), string(v1.InventoryYAML))
	command.RunE = a.reading(func(ctx context.Context, c *cluster.Cluster, _ []string) error {
		return a.print(c.Inventory(ctx, v1.InventoryFormat(format.value)))
	})
	return command
}
