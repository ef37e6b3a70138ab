package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/strake-k8s/strake/internal/cli/view"
	"github.com/strake-k8s/strake/internal/cluster"
)

func (inv *invocation) etcdCommand() *cobra.Command {
	status := &cobra.Command{Use: "status", Short: "Show etcd's members, leader, size and alarms, also without the API", Args: cobra.NoArgs}
	format := outputFlag(status, "text", "json")
	status.RunE = inv.reading(func(ctx context.Context, c *cluster.Cluster, _ []string) error {
		report, err := c.EtcdStatus(ctx)
		if err != nil {
			return err
		}
		if format.value == "json" {
			return inv.print(toJSON(report))
		}
		return inv.showEtcd(report)
	})
	defrag := &cobra.Command{Use: "defrag", Short: "Give etcd's free space back, and let a full etcd take writes again", Args: cobra.NoArgs}
	inv.yesFlag(defrag)
	defrag.RunE = func(cmd *cobra.Command, _ []string) error { return inv.app().DefragmentEtcd(cmd.Context()) }
	return parent("etcd", "Look at etcd, or defragment it", status, defrag)
}

func (inv *invocation) showEtcd(report *cluster.EtcdReport) error {
	rows := [][]string{{"MEMBER", "ID", "ROLE", "VERSION", "SIZE", "IN USE", "QUOTA", "STATUS"}}
	for _, m := range report.Members {
		var faults []string
		for _, alarm := range m.Alarms {
			faults = append(faults, "alarm "+string(alarm))
		}
		if !m.Healthy {
			faults = append(faults, "unhealthy: "+view.OneLine(m.Problem))
		}
		condition := cmp.Or(strings.Join(faults, ", "), "healthy")
		rows = append(rows, []string{view.OneLine(m.Name), m.ID, etcdRole(m), m.Version, size(m.SizeBytes), size(m.InUseBytes), size(m.QuotaBytes), condition})
	}
	if err := inv.out.Table(rows); err != nil {
		return err
	}
	inv.out.Linef("")
	inv.showVerdict("etcd", report.Problems)
	inv.warn(report.Warnings)
	return nil
}

func etcdRole(m cluster.EtcdMemberStatus) string {
	switch {
	case m.Leader:
		return "leader"
	case m.Learner:
		return "learner"
	}
	return "voter"
}

// size is empty for a size that is not known.
func size(bytes int64) string {
	if bytes == 0 {
		return ""
	}
	return humanize.IBytes(uint64(bytes))
}

// etcdSummary is empty where etcd was not read.
func etcdSummary(members []cluster.EtcdMemberStatus) string {
	if len(members) == 0 {
		return ""
	}
	healthy, leader, largest := 0, "no leader", members[0]
	for _, m := range members {
		if m.Healthy {
			healthy++
		}
		if m.Leader {
			leader = "led by " + view.OneLine(m.Name)
		}
		if m.SizeBytes > largest.SizeBytes {
			largest = m
		}
	}
	return fmt.Sprintf("%d of %d members healthy, %s, %s of %s", healthy, len(members), leader, size(largest.SizeBytes), cmp.Or(size(largest.QuotaBytes), "no quota"))
}
