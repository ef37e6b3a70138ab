package machine

import (
	"fmt"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/strake-k8s/strake/internal/provider/local/cgroup"
)

func TestSpecGivesLittle(t *testing.T) {
	host, err := readHost()
	if err != nil {
		t.Fatal(err)
	}
	disks := []disk{{"data", 2001, unix.Mkdev(7, 2001)}}
	spec := Machine{ID: "abc", Folder: "/m"}.spec(host, cgroup.Limits{MilliCPU: 1500, Memory: 1 << 30}, disks)

	for _, name := range []string{
		"SYS_BOOT", "SYS_MODULE", "SYS_RAWIO", "SYS_TIME", "SYS_TTY_CONFIG", "SYS_PACCT", "SYSLOG", "AUDIT_CONTROL", "AUDIT_READ",
		"MAC_ADMIN", "MAC_OVERRIDE", "WAKE_ALARM", "BLOCK_SUSPEND",
	} {
		if slices.Contains(spec.Process.Capabilities.Bounding, "CAP_"+name) {
			t.Errorf("a machine has CAP_%s", name)
		}
	}
	for name, number := range wantedCapabilities() {
		bounded, _ := unix.PrctlRetInt(unix.PR_CAPBSET_READ, number, 0, 0, 0)
		if has := slices.Contains(spec.Process.Capabilities.Effective, name); has != (bounded == 1) {
			t.Errorf("a machine has %s: %t, though this process' bounding set says %d", name, has, bounded)
		}
	}
	for _, mount := range spec.Mounts {
		if mount.Type == "bind" && mount.Source != "/m/var" || mount.Type == "devtmpfs" ||
			mount.Type == "sysfs" && !slices.Contains(mount.Options, "ro") {
			t.Errorf("a machine has the host's %+v", mount)
		}
	}
	if len(spec.Linux.Namespaces) != 6 {
		t.Errorf("the namespaces are %v", spec.Linux.Namespaces)
	}
	devices, resources := spec.Linux.Devices, spec.Linux.Resources
	got := fmt.Sprintln(len(devices), devices[0].Path, devices[0].Major, devices[0].Minor, spec.Process.Args[4:],
		*resources.CPU.Quota, *resources.CPU.Period, *resources.Memory.Limit)
	if want := "1 /dev/loop2001 7 2001 [strake-data=loop2001] 150000 100000 1073741824\n"; got != want {
		t.Errorf("got  %swant %s", got, want)
	}
	if first := resources.Devices[0]; !first.Allow || first.Major != nil || !denies(resources.Devices[1:], "c 1:1") {
		t.Errorf("the device rules are %+v", resources.Devices)
	}
}

func denies(rules []specs.LinuxDeviceCgroup, device string) bool {
	var kind string
	var major, minor int64
	_, _ = fmt.Sscanf(device, "%s %d:%d", &kind, &major, &minor)
	return slices.ContainsFunc(rules, func(rule specs.LinuxDeviceCgroup) bool {
		return !rule.Allow && rule.Access == "rw" && rule.Type == kind && *rule.Major == major && (rule.Minor == nil || *rule.Minor == minor)
	})
}

func TestDeniedDevices(t *testing.T) {
	host := fstest.MapFS{}
	for name, text := range map[string]string{
		"proc/devices": "Character devices:\n  1 mem\n  4 tty\n  4 ttyS\n  5 /dev/tty\n  5 /dev/console\n 10 misc\n128 ptm\n136 pts\n" +
			"249 watchdog\n\nBlock devices:\n  7 loop\n  8 sd\n254 device-mapper\n259 blkext\n",
		"proc/misc":                         "200 tun\n237 loop-control\n229 fuse\n232 kvm\n",
		"sys/block/sda/dev":                 "8:0\n",
		"sys/block/nvme0n1/dev":             "259:0\n",
		"sys/block/nvme0n1/nvme0n1p1/dev":   "259:1\n",
		"sys/block/loop3/dev":               "7:3\n",
		"sys/block/loop2000/dev":            "7:2000\n",
		"sys/block/loop2000/loop2000p1/dev": "259:2\n",
	} {
		host[name] = &fstest.MapFile{Data: []byte(text)}
	}
	rules, err := deniedDevices(host)
	if err != nil {
		t.Fatal(err)
	}
	for _, device := range []string{
		"c 1:1", "c 1:11", "c 4:64", "c 5:1", "c 10:130", "c 10:232", "c 10:237", "c 249:0",
		"b 8:0", "b 8:16", "b 254:1", "b 259:0", "b 259:1", "b 7:3",
	} {
		if !denies(rules, device) {
			t.Errorf("the host's %s is allowed", device)
		}
	}
	// runc allows the character devices to every pod, which fails to start if the machine denies one.
	for _, device := range []string{
		"c 1:3", "c 1:5", "c 1:7", "c 1:8", "c 1:9", "c 5:0", "c 5:2", "c 136:4", "c 10:200",
		"b 7:2000", "b 7:2001", "b 259:2", "b 259:3",
	} {
		if denies(rules, device) {
			t.Errorf("%s is denied", device)
		}
	}
}
