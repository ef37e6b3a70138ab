package local

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/provider/local/cgroup"
	"github.com/strake-k8s/strake/internal/provider/local/machine"
)

func TestCompare(t *testing.T) {
	have := &machineRecord{
		Image: "debian-12", User: "root", Address: netip.MustParseAddr("10.9.0.11"),
		Hardware: machine.Hardware{Limits: cgroup.Limits{MilliCPU: 2000}, Disks: map[string]int64{"data": 954 * mebibyte}},
	}
	const cpu, disk = "machine: {cpu: 2}, ", "disks: {data: {size: 1G}}, "
	for settings, want := range map[string]string{
		cpu + disk: "{  [] false }",
		"machine: {cpu: 2000m}, disks: {data: {size: 954MiB}}, privateAddress: 10.9.0.11": "{  [] false }",

		disk + "machine: {memory: 4Gi}":         "{update the size changed [{machine.cpu 2 } {machine.memory  4Gi}] false }",
		cpu + "disks: {data: {size: 2Gi}}":      "{update the disks changed [{disks.data.size 954Mi 2Gi}] false }",
		cpu:                                     "{update the disks changed [{disks.data.size 954Mi }] true deletes a disk and its data}",
		cpu + "disks: {data: {size: 900Mi}}":    "the disk data of a cannot shrink from 954Mi to 900Mi",
		"image: debian-13":                      "{replace the image changed [{image debian-12 debian-13}] true }",
		cpu + disk + "ssh: {user: ops}":         "{replace the SSH user changed [{ssh.user root ops}] true }",
		cpu + disk + "privateAddress: 10.9.0.5": "{replace the address changed [{privateAddress 10.9.0.11 10.9.0.5}] true }",
	} {
		file, err := parse("demo", "network: {cidr: 10.9.0.0/24}\npools: {p: {nodes: {a: {"+strings.TrimSuffix(settings, ", ")+"}}}}")
		if err != nil {
			t.Fatal(err)
		}
		diff, err := compare(file.Nodes[0], have)
		got := fmt.Sprint(diff)
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%s\ngot  %s\nwant %s", settings, got, want)
		}
	}
}
