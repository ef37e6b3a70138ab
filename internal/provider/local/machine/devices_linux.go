package machine

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/strake-k8s/strake/internal/provider/local/loop"
)

// Major numbers that machines share with the host, and that are therefore denied device by device.
const (
	memoryMajor   = 1   // beside mem and kmsg: null, zero, random
	terminalMajor = 5   // beside the console: tty, ptmx
	miscMajor     = 10  // beside kvm and the watchdog: tun, fuse
	loopMajor     = 7   // beside the host's loop devices: the machines' disks
	extendedMajor = 259 // beside NVMe disks: the partitions of loop devices
)

// deniedDevices lists the host's devices, from its /proc and /sys. They cannot be read or written; their nodes can
// still be made, since runc allows that to every pod, and a cgroup cannot allow what its parent denies.
func deniedDevices(root fs.FS) ([]specs.LinuxDeviceCgroup, error) {
	var rules []specs.LinuxDeviceCgroup
	seen := map[string]bool{}
	// A negative minor number stands for all.
	deny := func(kind string, major, minor int64) {
		rule := specs.LinuxDeviceCgroup{Type: kind, Major: &major, Access: "rw"}
		if minor >= 0 {
			rule.Minor = &minor
		}
		if key := fmt.Sprint(kind, major, minor); !seen[key] {
			seen[key], rules = true, append(rules, rule)
		}
	}
	for _, minor := range []int64{1, 2, 4, 11} { // mem, kmem, port, kmsg
		deny("c", memoryMajor, minor)
	}
	deny("c", terminalMajor, 1) // console
	deny("c", terminalMajor, 3) // ttyprintk
	deny("c", miscMajor, 130)   // watchdog
	deny("c", miscMajor, 232)   // kvm

	drivers, err := fs.ReadFile(root, "proc/devices")
	if err != nil {
		return nil, err
	}
	characters, blocks, _ := strings.Cut(string(drivers), "Block devices:")
	for _, major := range numbers(characters, "ptm", "pts") {
		if major != memoryMajor && major != terminalMajor && major != miscMajor {
			deny("c", major, -1)
		}
	}
	for _, major := range numbers(blocks) {
		if major != loopMajor && major != extendedMajor {
			deny("b", major, -1)
		}
	}
	misc, err := fs.ReadFile(root, "proc/misc")
	if err != nil {
		return nil, err
	}
	for _, minor := range numbers(string(misc), "tun", "fuse") {
		deny("c", miscMajor, minor)
	}
	for _, number := range hostDisks(root) {
		var major, minor int64
		if _, err := fmt.Sscanf(number, "%d:%d", &major, &minor); err == nil && (major == loopMajor || major == extendedMajor) {
			deny("b", major, minor)
		}
	}
	return rules, nil
}

// numbers reads lines of a number and a name, and leaves out those with one of the names in except.
func numbers(table string, except ...string) []int64 {
	var found []int64
	for line := range strings.Lines(table) {
		digits, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		if number, err := strconv.ParseInt(digits, 10, 64); err == nil && !slices.Contains(except, name) {
			found = append(found, number)
		}
	}
	return found
}

// hostDisks returns MAJOR:MINOR of the host's disks and their partitions. Partitions of loop devices are left out:
// they come and go, and a machine's own may get the same numbers later.
func hostDisks(root fs.FS) []string {
	var found []string
	disks, _ := fs.ReadDir(root, "sys/block")
	for _, entry := range disks {
		name := entry.Name()
		if loop.Ours(name) {
			continue
		}
		files := []string{path.Join("sys/block", name, "dev")}
		if !strings.HasPrefix(name, "loop") {
			partitions, _ := fs.Glob(root, path.Join("sys/block", name, name+"*", "dev"))
			files = append(files, partitions...)
		}
		for _, file := range files {
			if number, err := fs.ReadFile(root, file); err == nil {
				found = append(found, string(number))
			}
		}
	}
	return found
}
