package local

import (
	"fmt"
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/local/cgroup"
	"github.com/strake-k8s/strake/internal/provider/local/machine"
)

func TestCompare(t *testing.T) {
	have := &machineRecord{
		ID: "m", Image: "debian-12", User: "root", Address: netip.MustParseAddr("10.9.0.11"),
		Hardware: machine.Hardware{Limits: cgroup.Limits{MilliCPU: 2000}, Disks: map[string]int64{"data": 954 * mebibyte}},
	}
	data, err := os.Stat(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	var l local
	l.seen.Store(&observed{
		machines: []*machineRecord{have},
		volumes:  []*volume{{volumeRecord: volumeRecord{Machine: "m", Disk: "data", Keep: true}, data: data, attached: true}},
	})
	const cpu, disk = "machine: {cpu: 2}, ", "disks: {data: {size: 1G}}, "
	for settings, want := range map[string]string{
		cpu + disk:                      "{  [] false }",
		cpu + disk + "image: debian-12": "{  [] false }",
		"machine: {cpu: 2000m}, disks: {data: {size: 954MiB}}, privateAddress: 10.9.0.11": "{  [] false }",

		disk + "machine: {memory: 4Gi}":    "{update the size changed [{machine.cpu 2 } {machine.memory  4Gi}] false }",
		cpu + "disks: {data: {size: 2Gi}}": "{update the disks changed [{disks.data.size 954Mi 2Gi}] false }",
		cpu:                                "{update the disks changed [{disks.data.size 954Mi }] false }",
		cpu + "disks: {data: {size: 1G, keep: false}}": "{update the disks changed [{disks.data.keep true false}] false }",
		"image: debian-13":                      "{replace the image changed [{image debian-12 debian-13}] true }",
		cpu + disk + "ssh: {user: ops}":         "{replace the SSH user changed [{ssh.user root ops}] true }",
		cpu + disk + "privateAddress: 10.9.0.5": "{replace the address changed [{privateAddress 10.9.0.11 10.9.0.5}] true }",
	} {
		file, err := parse("demo", "network: {cidr: 10.9.0.0/24}\npools: {p: {nodes: {a: {"+strings.TrimSuffix(settings, ", ")+"}}}}")
		if err != nil {
			t.Fatal(err)
		}
		l.cluster = file
		diff, err := l.Compare(file.Nodes[0], provider.Machine{ID: "m"})
		if got := fmt.Sprintf("{%s %s %v %t %s}", diff.Action, diff.Reason, diff.Fields, diff.Destructive, diff.Disruption); err != nil || got != want {
			t.Errorf("%s\ngot  %s\nwant %s", settings, got, want)
		}
	}
}
