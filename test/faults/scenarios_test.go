package faults

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// file writes a cluster file from its top-level settings and its nodes. Those named cp-N are control planes, and a star
// after a name gives that node another image.
func file(settings, nodes string) string {
	var planes, workers []string
	for node := range strings.FieldsSeq(nodes) {
		name, starred := strings.CutSuffix(node, "*")
		image := "debian-13"
		if starred {
			image = "ubuntu-24.04"
		}
		if entry := fmt.Sprintf("%s: {image: %s}", name, image); strings.HasPrefix(name, "cp-") {
			planes = append(planes, entry)
		} else {
			workers = append(workers, entry)
		}
	}
	pools := "control: {role: control-plane, nodes: {" + strings.Join(planes, ", ") + "}}"
	if len(workers) > 0 {
		pools += ", workers: {nodes: {" + strings.Join(workers, ", ") + "}}"
	}
	return fmt.Sprintf("{apiVersion: strake/v1, kind: Cluster, name: demo, provider: {local: {}}, %s, pools: {%s}}", settings, pools)
}

const (
	// From v133 to v134, etcd goes from 3.5 to 3.6, and the distribution's containerd gives way to the bundle's.
	v133 = "bundle: {from: packages}, kubernetes: {version: 1.33.4, kubeadm: {cluster: {etcd: {local: {imageTag: 3.5.32-0}}}}}"
	v134 = "bundle: {from: upstream}, kubernetes: {version: 1.34.3}"
	// From v136 to v137, etcd goes from 3.6 to a 3.7 that needs a fresh log.
	v136 = "bundle: {from: upstream}, kubernetes: {version: 1.36.3}"
	v137 = "bundle: {from: upstream}, kubernetes: {version: 1.37.2}"

	day = 24 * time.Hour
)

var (
	small = file(v136, "cp-1 w-1")
	large = file(v136, "cp-1 cp-2 cp-3 w-1 w-2")
	// renamed is small with another worker.
	renamed = file(v136, "cp-1 w-2")
)

func TestCreate(t *testing.T) {
	scenario{name: "one control plane", to: small}.test(t)
	scenario{name: "three control planes", to: large}.test(t)
}

func TestJoin(t *testing.T) {
	scenario{name: "a worker", from: small, to: file(v136, "cp-1 w-1 w-2"), everyCall: true}.test(t)
	scenario{name: "two control planes to one", from: small, to: file(v136, "cp-1 cp-2 cp-3 w-1")}.test(t)
	scenario{name: "two control planes to three", from: large, to: file(v136, "cp-1 cp-2 cp-3 cp-4 cp-5 w-1 w-2")}.test(t)
}

func TestLeave(t *testing.T) {
	scenario{name: "a worker", from: file(v136, "cp-1 w-1 w-2"), to: small, everyCall: true}.test(t)
	scenario{name: "two workers", from: large, to: file(v136, "cp-1 cp-2 cp-3")}.test(t)
	scenario{name: "two control planes of three", from: large, to: file(v136, "cp-3 w-1 w-2")}.test(t)
}

func TestReplace(t *testing.T) {
	scenario{name: "two workers", from: large, to: file(v136, "cp-1 cp-2 cp-3 w-1* w-2*")}.test(t)
	scenario{name: "two control planes of three", from: large, to: file(v136, "cp-1* cp-2* cp-3 w-1 w-2")}.test(t)
	scenario{name: "the only control plane by one of another name", from: small, to: file(v136, "cp-2 w-1")}.test(t)
	scenario{name: "a lost control plane", from: large, to: large, before: func(tr *trial) { tr.Lose("cp-1") }}.test(t)
}

func TestUpgrade(t *testing.T) {
	const one, three = "cp-1 w-1", "cp-1 cp-2 cp-3 w-1"
	for _, s := range []scenario{
		{name: "one control plane with a new runtime", from: file(v133, one), to: file(v134, one)},
		{name: "one control plane to etcd 3.7", from: small, to: file(v137, one), everyCall: true},
		{name: "three control planes with a new runtime", from: file(v133, three), to: file(v134, three)},
		{name: "three control planes to etcd 3.7", from: file(v136, three), to: file(v137, three)},
		{name: "two workers at a time", from: twoAtATime(v136), to: twoAtATime(v137), maxDown: 2},
	} {
		s.backsUp = kept
		s.test(t)
	}
}

// twoAtATime is a file with three workers, of which two may be down.
func twoAtATime(settings string) string {
	return strings.Replace(file(settings, "cp-1 w-1 w-2 w-3"), "workers: {", "workers: {maxUnavailable: 2, ", 1)
}

// This shows both that maxUnavailable is used in full and that the fake counts the nodes that are down.
func TestTwoWorkersDownBreakALimitOfOne(t *testing.T) {
	start := worldOf(t, twoAtATime(v136))
	synctest.Test(t, func(t *testing.T) {
		tr := &trial{World: start.Clone(), t: t, folder: t.TempDir()}
		tr.mustRun("upgrade", twoAtATime(v137), apply)
		tr.AwaitIdle()
		if got, want := tr.Violations(), "w-1 and w-2 were out of service at once"; !slices.ContainsFunc(got, func(v string) bool {
			return v == want || v == "w-2 and w-1 were out of service at once"
		}) {
			t.Errorf("the violations are %q, want %q", got, want)
		}
	})
}

func TestBackup(t *testing.T) {
	scenario{name: "three control planes", from: large, to: large, command: takeBackup, backsUp: kept}.test(t)
}

func TestRestore(t *testing.T) {
	const undone = "written after the backup"
	// after takes a backup and writes a record before the events.
	after := func(file string, events func(*trial)) func(*trial) {
		return func(tr *trial) {
			tr.mustRun("take a backup", file, takeBackup)
			tr.must("write a record", tr.Write(undone))
			events(tr)
		}
	}
	nothing := func(*trial) {}
	applying := func(file string) func(*trial) {
		return func(tr *trial) { tr.mustRun("change the cluster", file, apply) }
	}
	losing := func(nodes ...string) func(*trial) { return func(tr *trial) { tr.Lose(nodes...) } }
	for _, s := range []scenario{
		{name: "one control plane", from: small, before: after(small, nothing), everyCall: true},
		{name: "three control planes", from: large, before: after(large, nothing), backsUp: undone},
		{name: "after the quorum is lost", from: large, before: after(large, losing("cp-1", "cp-2"))},
		{name: "after every machine is lost", from: small, before: after(small, losing("cp-1", "w-1"))},
		{name: "to undo an upgrade", from: small, before: after(small, applying(file(v137, "cp-1 w-1")))},
		{name: "after one worker has left and another has joined", from: small, to: renamed, before: after(small, applying(renamed))},
	} {
		s.to, s.command = cmp.Or(s.to, s.from), restore
		s.test(t)
	}
}

func TestRenewCertificates(t *testing.T) {
	age := func(by time.Duration) func(*trial) { return func(tr *trial) { tr.Age(by) } }
	scenario{name: "one control plane", from: small, to: small, before: age(350 * day), command: renew}.test(t)
	scenario{name: "three control planes", from: large, to: large, before: age(350 * day), command: renew, everyCall: true}.test(t)
	scenario{name: "after they have expired", from: large, to: large, before: age(400 * day), command: renew}.test(t)
}

func TestASlowControlPlaneDoesNotPassForADeadOne(t *testing.T) {
	start := trial{World: worldOf(t, small)}
	scenario{from: small, to: small}.try(t, start, func(tr *trial) { tr.Delay = 6 * time.Second })
}
