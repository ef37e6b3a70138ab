package model

import (
	"cmp"
	"time"

	"github.com/strake-k8s/strake/internal/config/cron"
	"github.com/strake-k8s/strake/internal/node/backup"
	"github.com/strake-k8s/strake/internal/node/backup/agent"
)

// backupGrace leaves time for each control plane's turn, and for a large database.
const backupGrace = 30 * time.Minute

// LastBackup is how the scheduled backups have gone.
type LastBackup struct {
	// Scheduled says that the file has a schedule. Otherwise the rest is zero.
	Scheduled bool
	// Time is that of the newest good one, and zero if there is none yet.
	Time time.Time
	// Failure is that of a control plane's last attempt, with its name. It is empty once the backup has been made.
	Failure string
	// Overdue says that one was due more than half an hour ago, and has not been made.
	Overdue bool
}

// LastBackup tells what the control planes that were read know.
func (v View) LastBackup() LastBackup {
	schedule, err := cron.Parse(v.File.Backup.Schedule)
	if err != nil {
		return LastBackup{}
	}
	last, since := LastBackup{Scheduled: true}, v.Time
	for _, m := range v.BackupMachines() {
		status := v.BackupReport(m).Status
		if status.Last.After(last.Time) {
			last.Time = status.Last
		}
		if !status.Since.IsZero() && status.Since.Before(since) {
			since = status.Since
		}
		if status.Failure != "" {
			last.Failure = cmp.Or(last.Failure, m.Config.Name+": "+status.Failure)
		}
	}
	if last.Time.After(since) {
		since = last.Time
	}
	last.Overdue = v.Time.After(schedule.Next(since).Add(backupGrace))
	return last
}

// BackupMachines returns the machines of control planes, whether or not they have joined, those that stay first.
func (v View) BackupMachines() []*Machine {
	return Filter(v.WellKnownMachines(), func(m *Machine) bool { return m.Config.ControlPlane() })
}

// BackupReport is zero for a machine that has not been read.
func (v View) BackupReport(m *Machine) agent.Report { return backup.ReportIn(v.State(m).Facts) }

// BackupKey returns the key to the backups' bucket that the control planes have, if the file needs one. One that is in
// use goes before one that was only handed on.
func (v View) BackupKey() (key agent.Key) {
	if !v.File.BackupsUseKey() {
		return key
	}
	// The machines that were observed with it may have been deleted since.
	observed := v.View()
	for _, m := range observed.BackupMachines() {
		report := observed.BackupReport(m)
		if report.Approval != (agent.Approval{}) && report.Key != (agent.Key{}) {
			return report.Key
		}
		key = cmp.Or(key, report.Key)
	}
	return key
}

// StoredBackup is a scheduled backup in its bucket or folder.
type StoredBackup struct {
	// Location is what `strake restore` takes.
	Location string `json:"location"`
	// Due is the time of the schedule that it was made for, and Time is when it was stored.
	Due  time.Time `json:"due"`
	Time time.Time `json:"time"`
	Size int64     `json:"size"`
	// ClusterID tells clusters of one name apart, and Own says that it is this one's.
	ClusterID string `json:"clusterID"`
	Own       bool   `json:"own"`
}

// BackupList has the scheduled backups of all clusters of one name, the newest last.
type BackupList struct {
	FormatVersion int            `json:"formatVersion"`
	Backups       []StoredBackup `json:"backups"`
	// Silent are the control planes whose folders could not be read.
	Silent []string `json:"silent,omitempty"`
}

// Latest returns the cluster's own newest backup or, if it has none, the newest of any. One from well after now was made
// under a wrong clock, and is passed over.
func (l BackupList) Latest(now time.Time) (latest StoredBackup, found bool) {
	for _, b := range l.Backups {
		if (b.Own || !latest.Own) && b.Time.Sub(now) < time.Hour {
			latest, found = b, true
		}
	}
	return latest, found
}
