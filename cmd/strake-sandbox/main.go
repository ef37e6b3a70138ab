// Strake-sandbox runs a command against simulated clouds.
package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/strake-k8s/strake/internal/cli"
	"github.com/strake-k8s/strake/internal/provider/local"
	"github.com/strake-k8s/strake/internal/release/bundle"
	"github.com/strake-k8s/strake/internal/sandbox/clusters"
	"github.com/strake-k8s/strake/internal/sandbox/machines"
)

// The names under which the program runs itself.
const (
	asStrake   = "strake (sandbox)"
	asIsolated = "strake-sandbox (isolated)"
)

func main() {
	if os.Args[0] == asStrake {
		os.Exit(cli.Main(local.Definition()))
	}
	status := 0
	root := &cobra.Command{
		Use: "strake-sandbox", Short: "Run a command against simulated clouds", SilenceUsage: true, SilenceErrors: true,
		Version: cli.Version(), CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(runCommand(&status), &cobra.Command{
		Use: "prepare", Short: "Download and build what --machines needs", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			if err := prepareMachines(ctx); err != nil {
				return err
			}
			note("fetching Kubernetes for managed clusters, unless the cache has it")
			return clusters.Prepare(ctx, strake)
		},
	})
	if err := root.Execute(); err != nil {
		report(err)
		status = max(status, 1)
	}
	os.Exit(status)
}

func note(text string) { fmt.Fprintln(os.Stderr, "strake-sandbox:", text) }

func report(err error) { note(err.Error()) }

func prepareMachines(ctx context.Context) error {
	cache, err := bundle.CacheDir()
	if err == nil {
		_, err = machines.Prepare(ctx, cache, note)
	}
	return err
}

// self returns a run of this program under another name. Only Linux has a use for one.
func self(ctx context.Context, name string, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, "/proc/self/exe", args...)
	command.Args[0] = name
	return command
}

func strake(ctx context.Context, args ...string) *exec.Cmd { return self(ctx, asStrake, args...) }
