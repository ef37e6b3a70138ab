package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/config"
)

func (inv *invocation) initCommand() *cobra.Command {
	var names []string
	for _, definition := range inv.providers {
		names = append(names, definition.Name)
	}
	return &cobra.Command{
		Use: "init PROVIDER", Short: "Write a commented starter file: " + strings.Join(names, ", "), ValidArgs: names,
		RunE: func(_ *cobra.Command, args []string) error {
			definition, ok := inv.app().Provider(strings.Join(args, " "))
			if !ok {
				return fmt.Errorf("name one provider: %s", strings.Join(names, ", "))
			}
			file, err := os.OpenFile(inv.file, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
			if errors.Is(err, fs.ErrExist) {
				return fmt.Errorf("%s exists already: name another file with -f", inv.file)
			}
			if err != nil {
				return err
			}
			_, err = file.WriteString(definition.Starter)
			if err := errors.Join(err, file.Close()); err != nil {
				return err
			}
			inv.out.Linef("Wrote %s. Edit it, then run `strake plan`.", inv.file)
			return nil
		},
	}
}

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
