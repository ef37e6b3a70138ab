package model

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/node/disk"
	"github.com/strake-k8s/strake/internal/node/host"
)

// CheckHosts judges what was read from the machines of s.Nodes: their disks, pending reboots, certificates and backups.
func (s *Status) CheckHosts(v View) {
	var full, filling, rebooting []string
	for i := range s.Nodes {
		node := &s.Nodes[i]
		machines := v.Node(node.Name).Machines()
		facts := v.State(machines[len(machines)-1]).Facts
		if facts == nil {
			continue
		}
		if node.RebootRequired = facts.RebootRequired; node.RebootRequired {
			rebooting = append(rebooting, node.Name)
		}
		var level disk.Level
		switch node.Disk, level = fullestDisks(facts); level {
		case disk.Full:
			full = append(full, fmt.Sprintf("%s (%s)", node.Name, node.Disk))
		case disk.Filling:
			filling = append(filling, fmt.Sprintf("%s (%s)", node.Name, node.Disk))
		}
	}
	const makeRoom = "Delete files there, or raise the disk's size and run `strake apply`"
	ifAny(s.Problemf, "a disk is full on %s. "+makeRoom, full)
	ifAny(s.Warnf, "a disk is nearly full on %s. "+makeRoom, filling)
	ifAny(s.Warnf, "a reboot is pending on %s. Run `strake reboot --all --if-required`", rebooting)
	s.checkCertificates(v)
	s.CheckBackup(v.LastBackup())
}

// CheckBackup only warns, since a cluster works as well without one.
func (s *Status) CheckBackup(last LastBackup) {
	if !last.Scheduled {
		return
	}
	s.Backup = &BackupStatus{Last: last.Time, Overdue: last.Overdue, Failure: last.Failure}
	const advice = "`strake plan` shows what apply would repair, and `strake backup -o FILE` makes one now"
	if last.Failure != "" {
		s.Warnf("the last scheduled backup failed on %s. %s", last.Failure, advice)
	} else if last.Overdue {
		s.Warnf("a scheduled backup is overdue. %s", advice)
	}
}

// fullestDisks describes those of a host's file systems that are at its worst level, unless that is Roomy.
func fullestDisks(facts *host.Facts) (text string, worst disk.Level) {
	var texts []string
	for _, space := range disk.Spaces(facts) {
		// A container's own folders are on its host's disk.
		shared := facts.Container && !space.DataDisk
		level, left := disk.BytesLevel(space, shared), Bytes(space.Bytes.Free)
		if inodes := disk.InodesLevel(space, shared); inodes > level {
			level, left = inodes, fmt.Sprint(space.Inodes.Free, " inodes")
		}
		if level > worst {
			worst, texts = level, nil
		}
		if where := space.Paths[0]; level == worst && level != disk.Roomy {
			if shared {
				where = "its host's disk"
			}
			texts = append(texts, fmt.Sprintf("%s has %s free", where, left))
		}
	}
	return strings.Join(slices.Compact(texts), ", "), worst
}

func (s *Status) checkCertificates(v View) {
	all := v.Certificates()
	if len(all) == 0 {
		return
	}
	first := slices.MinFunc(all, byExpiry)
	s.CertificatesExpire = first.NotAfter.Format(time.DateOnly)
	if warning := v.ExpiryWarning(); first.NotAfter.Before(v.Time) {
		s.Problemf("%s", warning)
	} else if warning != "" {
		s.Warnf("%s", warning)
	}
}

// ExpiresSoon is how long before a certificate's end a plan and a status speak of it.
const ExpiresSoon = 30 * 24 * time.Hour

func byExpiry(a, b Certificate) int { return a.NotAfter.Compare(b.NotAfter) }

// ExpiryWarning names the first of the certificates that expire soon, if any does.
func (v View) ExpiryWarning() string {
	soon := Filter(v.Certificates(), func(cert Certificate) bool { return cert.NotAfter.Sub(v.Time) < ExpiresSoon })
	if len(soon) == 0 {
		return ""
	}
	first := slices.MinFunc(soon, byExpiry)
	verb, advice := "expires", "Run `strake certs renew`"
	if first.NotAfter.Before(v.Time) {
		verb = "expired"
	}
	if first.Authority {
		advice = "It is a CA, which Strake does not renew"
	}
	return fmt.Sprintf("the certificate %s on %s %s on %s; %d in all expire within 30 days. %s",
		first.Name, first.Node, verb, first.NotAfter.Format(time.DateOnly), len(soon), advice)
}
