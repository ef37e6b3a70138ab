package model

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/kube/etcd"
)

// EtcdReport is the condition of etcd. Status describes the fields that it shares.
type EtcdReport struct {
	FormatVersion int                `json:"formatVersion"`
	Cluster       string             `json:"cluster"`
	Healthy       bool               `json:"healthy"`
	Members       []EtcdMemberStatus `json:"members"`
	Problems      []string           `json:"problems,omitempty"`
	Warnings      []string           `json:"warnings,omitempty"`
}

// EtcdMemberStatus is the condition of one member. One that does not answer has no version and no sizes.
type EtcdMemberStatus struct {
	Name string `json:"name"`
	// ID is in hexadecimal, as etcd logs it.
	ID      string `json:"id"`
	PeerURL string `json:"peerURL"`
	// Healthy means that it is part of a quorum. A full member is.
	Healthy bool   `json:"healthy"`
	Leader  bool   `json:"leader"`
	Learner bool   `json:"learner,omitempty"`
	Version string `json:"version,omitempty"`
	// The sizes are those of etcd.Status. QuotaBytes is zero if there is no limit.
	SizeBytes  int64        `json:"sizeBytes,omitempty"`
	InUseBytes int64        `json:"inUseBytes,omitempty"`
	QuotaBytes int64        `json:"quotaBytes,omitempty"`
	Alarms     []etcd.Alarm `json:"alarms,omitempty"`
	// Problem says why it is not healthy.
	Problem string `json:"problem,omitempty"`
}

// EtcdReport returns what CheckEtcd has found, from a status that has had no other check.
func (s *Status) EtcdReport() *EtcdReport {
	return &EtcdReport{FormatVersion: s.FormatVersion, Cluster: s.Cluster, Healthy: s.Healthy, Members: s.Etcd, Problems: s.Problems, Warnings: s.Warnings}
}

// CheckEtcd judges etcd's members, its quorum, its alarms and its size.
func (s *Status) CheckEtcd(v View, e Etcd) {
	var down, learners []string
	voters, quorum := 0, false
	for _, member := range e.Members {
		status, skipped := v.etcdMemberStatus(e, member)
		s.Etcd = append(s.Etcd, status)
		if member.Learner {
			learners = append(learners, status.Name)
			continue
		}
		// One healthy member proves a quorum, also if others cannot be asked.
		voters, quorum = voters+1, quorum || status.Healthy
		if !status.Healthy && !skipped {
			down = append(down, fmt.Sprintf("%s (%s)", status.Name, status.Problem))
		}
	}
	if slices.ContainsFunc(s.Etcd, func(m EtcdMemberStatus) bool { return slices.Contains(m.Alarms, etcd.Corrupt) }) {
		s.Problemf("etcd has the alarm %s: its members' data differ. Run `strake restore` with a backup", etcd.Corrupt)
	} else if !quorum {
		s.Problemf("etcd has no quorum, which takes %d of its %d voters. Bring control planes back, or run `strake restore`", voters/2+1, voters)
	}
	ifAny(s.Problemf, "etcd is not healthy on %s. Run `strake apply`, with --replace for a node that is lost", down)
	ifAny(s.Warnf, "not yet voting in etcd: %s. Unless a command is still running, run `strake apply`", learners)
	s.checkEtcdSize(e)
}

func (s *Status) checkEtcdSize(e Etcd) {
	const nearlyFull = 0.8
	share := func(size int64, status etcd.Status) float64 { return float64(size) / float64(cmp.Or(status.Quota, -1)) }
	var fullest etcd.Status
	for _, member := range e.Members {
		if status := e.Status[member.PeerAddress]; fullest.Size == 0 || share(status.Size, status) > share(fullest.Size, fullest) {
			fullest = status
		}
	}
	// What is in use includes old revisions, so only a defragmentation shows whether the data fits.
	if e.Full() {
		s.Problemf("%v. It has %s. If that frees too little, %s", kube.ErrEtcdFull, EtcdUsage(fullest), RaiseQuota)
	} else if share(fullest.Size, fullest) >= nearlyFull {
		s.Warnf("etcd is nearly full, with %s. Run `strake etcd defrag`. If that frees too little, %s", EtcdUsage(fullest), RaiseQuota)
	}
}

// etcdMemberStatus also reports whether the member was not asked because its node is skipped.
func (v View) etcdMemberStatus(e Etcd, member EtcdMember) (_ EtcdMemberStatus, skipped bool) {
	address := member.PeerAddress
	answer := e.Status[address]
	status := EtcdMemberStatus{
		Name: member.String(), ID: fmt.Sprintf("%x", member.ID), PeerURL: member.PeerURL, Healthy: e.Healthy[member.ID],
		Leader: answer.Leader, Learner: member.Learner, Version: e.Versions[address].Server,
		SizeBytes: answer.Size, InUseBytes: answer.InUse, QuotaBytes: max(answer.Quota, 0), Alarms: answer.Alarms,
	}
	n := v.Node(member.Name)
	switch {
	case status.Healthy:
	case e.Faults[address] != nil:
		status.Problem = e.Faults[address].Error()
	case !member.Started:
		status.Problem = "it has never started"
	case n == nil:
		status.Problem = "it is on none of the cluster's machines"
	case n.Skipped():
		status.Problem, skipped = "its node is skipped, so it is not asked", true
	default:
		status.Problem = "its machine does not answer"
	}
	return status, skipped
}
