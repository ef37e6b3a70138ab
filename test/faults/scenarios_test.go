package faults

import (
	"fmt"
	"strings"
	"testing"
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
)

func TestCreate(t *testing.T) {
	scenario{name: "one control plane", to: small}.test(t)
	scenario{name: "three control planes", to: large}.test(t)
}

func TestJoin(t *testing.T) {
	scenario{name: "a worker", from: small, to: file(v136, "cp-1 w-1 w-2")}.test(t)
	scenario{name: "two control planes to one", from: small, to: file(v136, "cp-1 cp-2 cp-3 w-1")}.test(t)
	scenario{name: "two control planes to three", from: large, to: file(v136, "cp-1 cp-2 cp-3 cp-4 cp-5 w-1 w-2")}.test(t)
}

func TestLeave(t *testing.T) {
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
	for name, nodes := range map[string]string{"one control plane": "cp-1 w-1", "three control planes": "cp-1 cp-2 cp-3 w-1 w-2"} {
		scenario{name: name + " with a new runtime", from: file(v133, nodes), to: file(v134, nodes), backsUp: true}.test(t)
		scenario{name: name + " to etcd 3.7", from: file(v136, nodes), to: file(v137, nodes), backsUp: true}.test(t)
	}
}

func TestBackup(t *testing.T) {
	scenario{name: "three control planes", from: large, to: large, command: takeBackup, backsUp: true}.test(t)
}

func TestRenewCertificates(t *testing.T) {
	age := func(by time.Duration) func(*trial) { return func(tr *trial) { tr.Age(by) } }
	scenario{name: "one control plane", from: small, to: small, before: age(350 * day), command: renew}.test(t)
	scenario{name: "three control planes", from: large, to: large, before: age(350 * day), command: renew}.test(t)
	scenario{name: "after they have expired", from: large, to: large, before: age(400 * day), command: renew}.test(t)
}
