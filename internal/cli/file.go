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
	"github.com/strake-k8s/strake/internal/provider/aws/karpenter"
)

func (a *app) initCommand() *cobra.Command {
	var names []string
	for _, definition := range a.providers {
		names = append(names, definition.Name)
	}
	return &cobra.Command{
		Use: "init PROVIDER", Short: "Write a commented starter file: " + strings.Join(names, ", "), ValidArgs: names,
		RunE: func(_ *cobra.Command, args []string) error {
			definition, ok := a.provider(strings.Join(args, " "))
			if !ok {
				return fmt.Errorf("name one provider: %s", strings.Join(names, ", "))
			}
			file, err := os.OpenFile(a.file, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
			if errors.Is(err, fs.ErrExist) {
				return fmt.Errorf("%s exists already: name another file with -f", a.file)
			}
			if err != nil {
				return err
			}
			_, err = file.WriteString(definition.Starter)
			if err := errors.Join(err, file.Close()); err != nil {
				return err
			}
			a.out.Linef("Wrote %s. Edit it, then run `strake plan`.", a.file)
			return nil
		},
	}
}

func (a *app) validateCommand() *cobra.Command {
	return &cobra.Command{
		Use: "validate", Short: "Check cluster files or Karpenter manifests, offline; give -f for each", Args: cobra.NoArgs,
		Annotations: map[string]string{takesManyFiles: ""},
		RunE: func(*cobra.Command, []string) (failed error) {
			files := a.files.given
			if len(files) == 0 {
				files = []string{a.file}
			}
			for _, a.file = range files {
				if err := a.validate(); err != nil {
					a.report(err)
					failed = errReported
				} else {
					a.out.Linef("%s is valid.", a.file)
				}
			}
			return failed
		},
	}
}

func (a *app) validate() error {
	data, err := a.read()
	switch {
	case err != nil:
	case karpenter.IsManifests(data):
		err = karpenter.Validate(a.file, data)
	default:
		var file *config.Cluster
		if file, err = a.parse(data); err == nil {
			for _, warning := range cluster.FileWarnings(file, a.now) {
				a.err.Warning(a.file + ": " + warning)
			}
		}
	}
	return err
}

func (a *app) schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use: "schema", Short: "Print the file's JSON Schema", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return a.print(config.Schema(), nil) },
	}
}

func (a *app) renderCommand() *cobra.Command {
	return parent("render", "Print what would be sent, offline", &cobra.Command{
		Use: "kubeadm [NODE]", Short: "Print kubeadm's configuration for a node, or for init and one join", Args: cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeNodeArgument,
		RunE: a.offline(func(_ context.Context, c *cluster.Cluster, args []string) error {
			text, err := c.RenderKubeadm(strings.Join(args, ""))
			return a.print([]byte(text), err)
		}),
	}, &cobra.Command{
		Use: "user-data [NODE]", Short: "Print what a new machine of a node or pool is given", Args: cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeNodeArgument,
		RunE: a.offline(func(_ context.Context, c *cluster.Cluster, args []string) error {
			text, err := c.RenderUserData(strings.Join(args, ""))
			return a.print([]byte(text), err)
		}),
	}, &cobra.Command{
		Use: "karpenter", Short: "Print Karpenter's node classes and pools", Args: cobra.NoArgs,
		RunE: a.offline(func(_ context.Context, c *cluster.Cluster, _ []string) error { return a.print(c.RenderKarpenter()) }),
	})
}
