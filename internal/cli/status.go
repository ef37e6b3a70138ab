package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/strake-k8s/strake/internal/cli/view"
	"github.com/strake-k8s/strake/internal/cluster"
)

func (inv *invocation) statusCommand() *cobra.Command {
	command := &cobra.Command{Use: "status", Short: "Check the health of the nodes, the system's pods and etcd"}
	format := outputFlag(command, "text", "json")
	timeout := command.Flags().Duration("wait", 0, "wait until the cluster is healthy, and exit with 1 if it is not after this `duration`")
	wait := command.Flags().Lookup("wait")
	wait.NoOptDefVal = "5m"
	// A flag whose value is optional takes it only after an equals sign, and people write `--wait 10m`.
	command.Args = func(cmd *cobra.Command, args []string) (err error) {
		if !wait.Changed || len(args) != 1 {
			return cobra.NoArgs(cmd, args)
		}
		*timeout, err = time.ParseDuration(args[0])
		return err
	}
	command.RunE = func(cmd *cobra.Command, _ []string) error {
		var status *cluster.Status
		var err error
		switch {
		case *timeout < 0:
			return fmt.Errorf("--wait cannot be negative, and is %s", *timeout)
		case wait.Changed:
			status, err = inv.awaitHealthy(cmd.Context(), *timeout)
		default:
			status, err = inv.app().Status(cmd.Context())
		}
		switch {
		case status == nil:
			return err
		case format.value == "json":
			return errors.Join(inv.print(toJSON(status)), err)
		}
		// The error of a wait lists the problems itself.
		return errors.Join(inv.showStatus(status, err == nil), err)
	}
	return command
}

func (inv *invocation) awaitHealthy(ctx context.Context, timeout time.Duration) (*cluster.Status, error) {
	defer inv.err.Passing("")
	last := ""
	return inv.app().AwaitHealthy(ctx, timeout, func(problem string) {
		if problem != last {
			inv.err.Passing("waiting: " + view.OneLine(inv.redactor.Redact(problem)))
		}
		last = problem
	})
}

func (inv *invocation) showStatus(status *cluster.Status, withVerdict bool) error {
	rows := [][]string{{"NODE", "POOL", "ROLE", "ADDRESS", "VERSION", "STATUS"}}
	for _, node := range status.Nodes {
		rows = append(rows, []string{node.Name, node.Pool, node.Role, node.Address, node.Version, nodeCondition(node)})
	}
	if err := inv.out.Table(rows); err != nil {
		return err
	}
	if status.Outputs != nil {
		if err := inv.out.Outputs(status.Outputs); err != nil {
			return err
		}
	}
	inv.out.Linef("")
	summary := [][]string{
		{"etcd", etcdSummary(status.Etcd)},
		{"last backup", backupSummary(status)},
		{"certificates expire", status.CertificatesExpire},
		{"support ends", status.EndOfSupport},
	}
	if err := inv.out.Table(slices.DeleteFunc(summary, func(row []string) bool { return row[1] == "" })); err != nil {
		return err
	}
	if withVerdict {
		inv.showVerdict(status.Cluster, status.Problems)
	}
	inv.warn(status.Warnings)
	return nil
}

// backupSummary is empty without a schedule.
func backupSummary(status *cluster.Status) string {
	switch backup := status.Backup; {
	case backup == nil:
		return ""
	case backup.Last.IsZero():
		return "none yet"
	default:
		return backup.Last.UTC().Format(time.RFC3339) + ", " + humanize.Time(backup.Last)
	}
}

func nodeCondition(node cluster.NodeStatus) string {
	parts := []string{"Ready", node.Pressure, node.Disk}
	if !node.Ready {
		parts[0] = "NotReady: " + node.Problem
	}
	if node.Cordoned {
		parts = append(parts, "cordoned")
	}
	if node.RebootRequired {
		parts = append(parts, "reboot pending")
	}
	return view.OneLine(strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ", "))
}

func (inv *invocation) showVerdict(subject string, problems []string) {
	if len(problems) == 0 {
		inv.out.Linef("%s %s is healthy", inv.out.Mark(true), subject)
		return
	}
	inv.out.Linef("%s %s is not healthy:", inv.out.Mark(false), subject)
	for _, problem := range problems {
		inv.out.Linef("  %s", view.OneLine(problem))
	}
}

func (inv *invocation) warn(warnings []string) {
	for _, warning := range warnings {
		inv.err.Warning(view.OneLine(warning))
	}
}
