package model

import (
	"testing"
	"time"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/backup"
	"github.com/strake-k8s/strake/internal/node/backup/agent"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/provider"
)

// withReports returns a cluster with a daily schedule, and a control plane for each report.
func withReports(now time.Time, reports ...agent.Report) View {
	snapshot := &Snapshot{File: &config.Cluster{}, Time: now}
	snapshot.File.Backup = v1.Backup{Schedule: "0 3 * * *", S3: &v1.BackupS3{}}
	var nodes []*Node
	for i, report := range reports {
		node, facts := config.Node{Name: string(rune('a' + i)), Role: v1.RoleControlPlane}, &host.Facts{}
		host.SetSection(facts, agent.Survey, report)
		nodes = append(nodes, &Node{Node: node, Current: &Machine{node, State{Instance: provider.Machine{ID: node.Name}, Facts: facts}}})
	}
	snapshot.SetNodes(nodes)
	return snapshot.View()
}

func TestABackupIsOverdueHalfAnHourAfterItsTime(t *testing.T) {
	at := func(day, hour, minute int) time.Time { return time.Date(2027, 3, day, hour, minute, 0, 0, time.UTC) }
	began := agent.Report{Status: agent.Status{Since: at(1, 12, 0)}}
	made := agent.Report{Status: agent.Status{Since: at(1, 12, 0), Last: at(2, 3, 1)}}
	failed := agent.Report{Status: agent.Status{Since: at(1, 12, 0), Failure: "denied"}}
	for name, c := range map[string]struct {
		view View
		want LastBackup
	}{
		"not set up yet":  {withReports(at(9, 0, 0), agent.Report{}), LastBackup{}},
		"just due":        {withReports(at(2, 3, 29), began), LastBackup{}},
		"never made":      {withReports(at(2, 3, 31), began, failed), LastBackup{Overdue: true, Failure: "b: denied"}},
		"made by another": {withReports(at(3, 3, 29), began, made), LastBackup{Time: at(2, 3, 1)}},
		"one is missed":   {withReports(at(3, 3, 31), began, made), LastBackup{Time: at(2, 3, 1), Overdue: true}},
	} {
		if c.want.Scheduled = true; c.view.LastBackup() != c.want {
			t.Errorf("%s: %+v", name, c.view.LastBackup())
		}
	}
}

func TestANewControlPlaneGetsTheKeyThatIsInUse(t *testing.T) {
	inUse := agent.Key{ID: "in use"}
	v := withReports(time.Time{}, agent.Report{}, agent.Report{Key: agent.Key{ID: "from a backup"}}, agent.Report{Key: inUse, Approval: agent.Approval{Digest: "a"}})
	if key := v.BackupKey(); key != inUse {
		t.Errorf("the key is %q", key.ID)
	}
	for name, want := range map[string]engine.Action{"a": engine.Create, "c": engine.None} {
		if item := backup.KeyItem(name, v.Node(name).Current.Observed.Facts, inUse); item.Action != want {
			t.Errorf("%s: %v", name, item.Action)
		}
	}
}

func TestTheLatestBackupIsTheClustersOwnIfItHasOne(t *testing.T) {
	older, own, newer := StoredBackup{Location: "1"}, StoredBackup{Location: "2", Own: true}, StoredBackup{Location: "3"}
	for want, all := range map[StoredBackup][]StoredBackup{own: {older, own, newer, {Own: true, Time: time.Now()}}, newer: {older, newer}} {
		if got, _ := (BackupList{Backups: all}).Latest(time.Time{}); got != want {
			t.Errorf("of %v it is %v", all, got)
		}
	}
}
