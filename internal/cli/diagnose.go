package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/strake-k8s/strake/internal/app/overwrite"
	"github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
	diagnose "github.com/strake-k8s/strake/internal/node/diagnose/agent"
	"github.com/strake-k8s/strake/internal/node/diagnose/support"
	"github.com/strake-k8s/strake/internal/state/atomicfile"
)

func (inv *invocation) logsCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "logs NODE [UNIT]", Short: "Show a node's journal, or the log of a unit, a static pod, audit or kubeadm",
		Args: cobra.RangeArgs(1, 2), ValidArgsFunction: inv.completeLog,
	}
	var request diagnose.LogsRequest
	command.Flags().BoolVar(&request.Follow, "follow", false, "go on showing new lines, until interrupted")
	command.Flags().IntVarP(&request.Lines, "lines", "n", 200, "show only this `number` of the last lines; -1, or --since alone, shows all")
	since := command.Flags().String("since", "", "begin at this `time`: 10m, 2h or 3d ago, 2026-01-02 15:04, or RFC 3339")
	command.RunE = inv.reading(func(ctx context.Context, c *cluster.Cluster, args []string) (err error) {
		if request.Name = strings.Join(args[1:], ""); request.Lines < diagnose.AllLines {
			return errors.New("--lines takes a number of lines, or -1 for all")
		}
		if command.Flags().Changed("since") {
			if request.Since, request.Last, err = parseSince(*since); err != nil {
				return err
			}
			if !command.Flags().Changed("lines") {
				request.Lines = diagnose.AllLines
			}
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		redact := inv.redactor.Lines()
		err = c.Logs(ctx, args[0], request, func(line string) {
			if inv.out.Linef("%s", redact(line)); inv.out.Err() != nil {
				cancel()
			}
		})
		if inv.out.Err() != nil || request.Follow && errors.Is(context.Cause(ctx), engine.ErrInterrupted) {
			return inv.out.Err()
		}
		return err
	})
	command.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return fmt.Errorf("%w; -f names the cluster file, and --follow follows the log: see `strake logs --help`", err)
	})
	return command
}

// parseSince returns either a time or how long ago it was. A time with no zone is this computer's.
func parseSince(text string) (at time.Time, ago time.Duration, err error) {
	if days, ok := strings.CutSuffix(text, "d"); ok {
		if n, err := strconv.ParseUint(days, 10, 16); err == nil && n > 0 {
			return at, time.Duration(n) * 24 * time.Hour, nil
		}
	}
	if ago, err := time.ParseDuration(text); err == nil && ago > 0 {
		return at, ago, nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, "2006-01-02 15:04", time.DateOnly} {
		if at, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			return at, 0, nil
		}
	}
	return at, 0, fmt.Errorf("--since %q is no time: use one such as 10m, 2h, 3d, \"2026-01-02 15:04\" or 2026-01-02T15:04:05Z", text)
}

func (inv *invocation) completeLog(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) != 1 {
		return inv.completeNodeArgument(command, args, typed)
	}
	names := []string{"kubelet", "containerd", "kubeadm", "audit", "strake-api-proxy", "strake-pod-network"}
	return append(names, kube.Components()...), cobra.ShellCompDirectiveNoFileComp
}

func (inv *invocation) supportCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "support [NODE|POOL]... -o FILE", Short: "Write an archive for diagnosis, with no secret in it", ValidArgsFunction: inv.completeNode,
	}
	path := command.Flags().StringP("output", "o", "", "the `file` to write, a .tar.gz")
	timeout := command.Flags().Duration("timeout", 5*time.Minute, "stop collecting after this `time`, and write what there is")
	command.RunE = inv.reading(func(ctx context.Context, c *cluster.Cluster, args []string) error {
		switch {
		case *path == "":
			return errors.New("name the file to write with -o")
		case *timeout <= 0:
			return errors.New("--timeout must be above zero")
		}
		if err := inv.checkOutput(*path, overwrite.Kind{Name: "support archive", Is: support.IsArchive}); err != nil {
			return err
		}
		// The file is opened first, so that a path which cannot be written is found before the wait.
		var archive *support.Archive
		err := atomicfile.Fill(filepath.Dir(*path), 0o600, func(w io.Writer) (_ string, err error) {
			if archive, err = c.Collect(ctx, cluster.Collection{Names: args, Timeout: *timeout, Version: Version(), Now: inv.now}); err != nil {
				return "", err
			}
			return *path, archive.Write(w)
		})
		if err != nil {
			return fmt.Errorf("%s was not written: %w", *path, err)
		}
		inv.out.Linef("Wrote %s. It has the cluster's names, addresses and logs, so look through it before you pass it on.", *path)
		if gaps := archive.Gaps(); gaps > 0 {
			inv.out.Linef("What could not be read or was left out (%d) is listed in its %s.", gaps, support.GapsFile)
		}
		return nil
	})
	return command
}
