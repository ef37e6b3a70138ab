package config

import (
	"cmp"
	"strings"

	"github.com/strake-k8s/strake/internal/config/cron"
)

// These paths go into a unit and into IAM policies, where other characters have meanings.
var plainPathRule = pattern(`[A-Za-z0-9._/-]+`, "may have only letters, digits and . _ - /")

func scheduleRule(text string) string {
	if _, err := cron.Parse(text); err != nil {
		return `is not a schedule, such as "0 3 * * *": ` + err.Error()
	}
	return ""
}

func backupFolderRule(text string) string {
	for _, emptied := range []string{"/etc/kubernetes", "/opt/strake", "/run", "/tmp", "/var/lib/etcd", "/var/lib/kubelet", "/var/lib/strake"} {
		if within(text, emptied) {
			return "is in " + emptied + ", which does not last: choose a folder such as /var/backups/strake"
		}
	}
	return cmp.Or(hostPathRule(text), plainPathRule(text))
}

func within(inner, outer string) bool { return outer == "" || strings.HasPrefix(inner+"/", outer+"/") }

func (l *loader) backup() {
	at, b := l.root.at("backup"), &l.Backup
	at.at("recipients").mustEach(recipientRule)
	if !at.at("schedule").written() {
		for _, field := range []string{"keep", "folder", "s3"} {
			if at.entry(field) != nil {
				at.at(field).failKey(`%s is for scheduled backups: add a schedule, such as "0 3 * * *"`, field)
			}
		}
		return
	}
	if at.at("schedule").must(scheduleRule) && len(b.Recipients)+len(l.State.Recipients) == 0 {
		at.at("schedule").failKey("scheduled backups hold the cluster's keys, so they are encrypted: add an age public key to backup.recipients")
	}
	if b.Keep = cmp.Or(b.Keep, new(14)); *b.Keep < 1 && at.at("keep").ok() {
		at.at("keep").fail("keep must be 1 or more")
	}
	if at.entry("s3") == nil {
		at.at("folder").must(backupFolderRule)
		b.Folder = cmp.Or(b.Folder, "/var/backups/strake")
		return
	}
	if at.at("folder").written() {
		at.at("folder").failKey("backups go to a folder or to s3: remove one of the two")
	}
	l.backupBucket(at.at("s3"))
}

func (l *loader) backupBucket(at location) {
	if !at.written() {
		at.failKey("s3 needs a bucket and a region")
	}
	s3 := l.Backup.S3
	if s3 == nil {
		return
	}
	checkBucket(at)
	at.at("prefix").must(func(text string) string { return cmp.Or(prefixRule(text), plainPathRule(text)) })
	s3.Prefix = strings.Trim(cmp.Or(s3.Prefix, "strake-backups"), "/")
	if state := l.State.S3; state != nil && state.Bucket == s3.Bucket && (within(s3.Prefix, state.Prefix) || within(state.Prefix, s3.Prefix)) {
		at.failKey("the backups' prefix %s overlaps the state's, %s, and the nodes must not reach the state: choose another prefix or bucket",
			quoted(s3.Prefix), quoted(state.Prefix))
	}
}

// BackupsUseRole reports whether the control planes write to the backups' bucket with their instance role.
func (c *Cluster) BackupsUseRole() bool {
	return c.Backup.S3 != nil && c.Backup.S3.Endpoint == "" && c.Provider.EC2 != nil
}

// BackupsUseKey reports whether they write there with a key of their own.
func (c *Cluster) BackupsUseKey() bool { return c.Backup.S3 != nil && !c.BackupsUseRole() }

// BackupPrefix returns the part of the backups' bucket that is for clusters of this name. It ends in a slash.
func (c *Cluster) BackupPrefix() string {
	return strings.TrimPrefix(c.Backup.S3.Prefix+"/"+c.Name+"/", "/")
}
