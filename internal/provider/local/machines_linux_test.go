package local

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/local/cgroup"
	"github.com/strake-k8s/strake/internal/provider/local/loop"
	"github.com/strake-k8s/strake/internal/provider/local/mounts"
)

const withDisk = "pools: {p: {nodes: {a: {disks: {data: {size: 4Mi}}}}}}"

// device returns the loop device of a disk of the node a.
func (r *run) device(disk string) string {
	r.Helper()
	device, attached := loop.In(r.file("a", "disks"))[disk]
	if !attached {
		r.Fatalf("the disk %s is not attached", disk)
	}
	return device.Name()
}

func TestFirstBoot(t *testing.T) {
	c := newComputer(t)
	defer syscall.Umask(syscall.Umask(0o077))
	r := c.begin("demo", "ssh: {user: ops}\npools: {p: {nodes: {a: {hostname: alpha}}}}").apply()
	for name, want := range map[string]string{
		"rootfs":                               "drwxr-xr-x 0 ",
		"var":                                  "drwxr-xr-x 0 ",
		"var/lib/from-image":                   "kept",
		"rootfs/etc/hostname":                  "-rw-r--r-- 0 alpha\n",
		"rootfs/etc/hosts":                     "\n10.77.0.11 alpha\n",
		"rootfs" + provider.HostKeyPath:        "-rw------- 0 key of token of a",
		"rootfs/home/ops/.ssh/authorized_keys": "-rw------- 1000 ssh-ed25519 AAAA test\n",
		"rootfs/etc/sudoers.d/ssh-user":        "-r--r----- 0 \"ops\" ALL=(ALL) NOPASSWD: ALL\n",
	} {
		info, err := os.Stat(r.file("a", name))
		c.must(err)
		content, _ := os.ReadFile(r.file("a", name))
		if got := fmt.Sprintf("%s %d %s", info.Mode(), info.Sys().(*syscall.Stat_t).Uid, content); !strings.HasSuffix(got, want) {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
	equal(t, "root has the key", exists(r.file("a", "rootfs/root/.ssh")), false)
	equal(t, "the record keeps the key", strings.Contains(c.read(r.machineFile(r.find("a").ID)), "hostKey"), false)

	taken := c.open("demo", "ssh: {user: backup}\npools: {p: {nodes: {b: {}}}}")
	_, err := taken.create("b", "token")
	c.refused(err, "choose another ssh.user")
}

func TestStopKeepsData(t *testing.T) {
	c := newComputer(t)
	r := c.begin("demo", withDisk).apply()
	m, device := r.find("a"), r.device("data")
	equal(t, "the disk's path", m.Disks["data"], "/dev/disk/by-id/strake-data")
	for _, file := range []string{r.file("a", "rootfs/etc/hostname"), r.file("a", "var/lib/mine"), "/dev/" + device} {
		c.must(os.WriteFile(file, []byte("written"), 0o600))
	}

	// A pod that is frozen, and that no halt will end.
	pod := exec.CommandContext(t.Context(), "sleep", "600")
	c.must(pod.Start())
	for _, top := range cgroup.Find(m.ID) {
		folder := filepath.Join(top, "machine", "pod")
		c.must(os.Mkdir(folder, 0o755))
		c.must(os.WriteFile(folder+"/cgroup.procs", []byte(strconv.Itoa(pod.Process.Pid)), 0))
		if exists(folder + "/freezer.state") {
			c.must(os.WriteFile(folder+"/freezer.state", []byte("FROZEN"), 0))
		}
	}
	c.must(r.Stop(t.Context(), nil, m))
	c.refused(pod.Wait(), "killed")
	r.observe()
	equal(t, "status", r.find("a").Status, provider.Stopped)
	equal(t, "at the halt", c.read(r.file("a", "upper/halted")), "link down")
	points, err := mounts.Below(r.machineFolder(m.ID))
	c.must(err)
	equal(t, "mounts, cgroups and loop devices", len(points)+len(cgroup.Find(m.ID))+len(loop.In(r.local.folder)), 0)
	c.await("the loop device to go", func() bool { return !exists("/sys/block/" + device) })
	c.must(r.Stop(t.Context(), nil, m))

	r.apply()
	equal(t, "id", r.find("a").ID, m.ID)
	for _, file := range []string{r.file("a", "rootfs/etc/hostname"), r.file("a", "var/lib/mine"), "/dev/" + r.device("data")} {
		equal(t, file, c.read(file)[:7], "written")
	}
}

func TestKilledMachineAndRestartedHost(t *testing.T) {
	c := newComputer(t)
	r := c.begin("demo", withDisk).apply()
	c.must(syscall.Kill(r.pid("a"), syscall.SIGKILL))
	c.await("the machine to show as stopped", func() bool { r.observe(); return r.find("a").Status == provider.Stopped })
	equal(t, "the network's action", r.plan().Action, engine.None)
	r.apply()

	// A restart leaves the files as they were, and nothing else. Another process then has the machine's number.
	c.must(r.Stop(t.Context(), nil, r.find("a")))
	c.must(r.network(nil).Delete())
	unrelated := exec.CommandContext(t.Context(), "sleep", "600")
	c.must(unrelated.Start())
	c.must(os.MkdirAll(r.file("a", "runc/"+r.find("a").ID), 0o700))
	c.must(os.Mkdir(r.file("a", "rootfs"), 0o700))
	for _, file := range []string{r.local.folder + "/netns", r.file("a", "netns")} {
		c.must(os.WriteFile(file, nil, 0o600))
	}
	c.must(os.WriteFile(r.file("a", "pid"), []byte(strconv.Itoa(unrelated.Process.Pid)), 0o600))
	r.observe()
	equal(t, "status", r.find("a").Status, provider.Stopped)
	equal(t, "the network's action", r.plan().Action, engine.Update)
	r.apply()
	c.must(unrelated.Process.Signal(syscall.SIGTERM))
	c.refused(unrelated.Wait(), "terminated")
}

func TestHardwareChangesInPlace(t *testing.T) {
	c := newComputer(t)
	r := c.begin("demo", withDisk).apply()
	pid, data := r.pid("a"), r.device("data")
	c.must(os.WriteFile("/dev/"+data, []byte("written"), 0))
	limits := func() (found []string) {
		for _, top := range cgroup.Find(r.find("a").ID) {
			for _, name := range []string{"cpu.cfs_quota_us", "cpu.max", "memory.limit_in_bytes", "memory.max"} {
				if text, err := os.ReadFile(filepath.Join(top, "machine", name)); err == nil {
					found = append(found, strings.Fields(string(text))[0])
				}
			}
		}
		return found
	}
	unlimited := limits()

	r = c.open("demo", "pools: {q: {nodes: {a: {machine: {cpu: 1500m, memory: 1Gi}, disks: {data: {size: 8Mi}, more: {size: 2Mi}}}}}}").apply()
	equal(t, "limits", fmt.Sprint(slices.Sorted(slices.Values(limits()))), "[1073741824 150000]")
	equal(t, "pool", r.find("a").Pool, "q")
	equal(t, "sectors", c.read("/sys/block/"+data+"/size"), "16384\n")
	dev, more := fmt.Sprintf("/proc/%d/root/dev/", pid), r.device("more")
	equal(t, "the grown disk", c.read(dev + "disk/by-id/strake-data")[:7], "written")
	equal(t, "the new disk's size", len(c.read(dev+"disk/by-id/strake-more")), 2*mebibyte)

	r = c.open("demo", "pools: {q: {nodes: {a: {disks: {data: {size: 8Mi}}}}}}").apply()
	equal(t, "limits", fmt.Sprint(limits()), fmt.Sprint(unlimited))
	for _, gone := range []string{dev + more, dev + "disk/by-id/strake-more", r.file("a", "disks/more")} {
		equal(t, gone, exists(gone), false)
	}
	equal(t, "the machine's process", r.pid("a"), pid)
}

func TestMachinesKeepTheirAddresses(t *testing.T) {
	c := newComputer(t)
	const cidr = "\nnetwork: {cidr: 10.9.0.0/24}"
	r := c.begin("demo", "pools: {p: {nodes: {a: {}, b: {}, c: {}, z: {privateAddress: 10.9.0.12}}}}"+cidr)
	c.must(r.plan().Up(t.Context(), nil))
	var all sync.WaitGroup
	for _, node := range []string{"a", "b", "c"} {
		all.Go(func() {
			if _, err := r.create(node, "token"); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	r.observe()
	before := []string{r.find("a").Address, r.find("b").Address, r.find("c").Address}
	equal(t, "addresses", fmt.Sprint(slices.Sorted(slices.Values(before))), "[10.9.0.11 10.9.0.13 10.9.0.14]")

	again, err := r.create("a", "token")
	c.must(err)
	equal(t, "the same token's machine", again.ID, r.find("a").ID)
	successor, err := r.create("a", "another token")
	c.must(err)
	equal(t, "the successor's address", successor.Address, "10.9.0.15")
	c.must(r.Delete(t.Context(), nil, successor, provider.Request{}))
	c.must(r.Delete(t.Context(), nil, successor, provider.Request{}))

	c.must(r.Delete(t.Context(), nil, r.find("b"), provider.Request{}))
	pid := r.pid("c")
	r = c.open("demo", "pools: {p: {nodes: {a: {}, c: {}}}}"+cidr).apply()
	equal(t, "addresses", r.find("a").Address+" "+r.find("c").Address, before[0]+" "+before[2])
	equal(t, "c's process", r.pid("c"), pid)

	r = c.open("demo", "pools: {p: {nodes: {a: {}, c: {}, z: {privateAddress: "+before[2]+"}}}}"+cidr)
	_, err = r.Plan(provider.Request{Nodes: r.cluster.Nodes})
	c.refused(err, "belongs to a machine of c")
	_, err = r.create("z", "token")
	c.refused(err, "belongs to a machine of c")
}

func TestFailedStartLeavesAStoppedMachine(t *testing.T) {
	c := newComputer(t)
	r := c.begin("demo", withDisk)
	c.must(r.plan().Up(t.Context(), nil))
	c.must(os.WriteFile(c.path("bin/broken"), nil, 0o600))
	_, err := r.create("a", "token")
	c.refused(err, "the runtime is broken")
	r.observe()
	equal(t, "cgroups and loop devices", len(cgroup.Find(r.find("a").ID))+len(loop.In(r.local.folder)), 0)
	c.must(os.Remove(c.path("bin/broken")))

	c.must(os.Rename(c.path("cache"), c.path("emptied")))
	_, err = r.Update(t.Context(), nil, r.node("a"), r.find("a"))
	c.refused(err, "removed from the cache")
	c.must(os.Rename(c.path("emptied"), c.path("cache")))
	r.apply()
}

func TestDeleteStopsAtAMountPoint(t *testing.T) {
	c := newComputer(t)
	r := c.begin("demo", oneNode).apply()
	theirs, point := c.path("theirs"), r.file("a", "var/lib")
	c.must(os.Mkdir(theirs, 0o700))
	c.must(os.WriteFile(theirs+"/file", []byte("precious"), 0o600))
	c.must(unix.Mount(theirs, point, "", unix.MS_BIND, ""))
	err := r.Delete(t.Context(), nil, r.find("a"), provider.Request{})
	c.must(unix.Unmount(point, 0))
	c.refused(err, "something is mounted at "+point)
	equal(t, "their file", c.read(theirs+"/file"), "precious")
	c.refused(r.networkDown(t.Context()), "still on the network")
}

func TestDamagedRecord(t *testing.T) {
	c := newComputer(t)
	r := c.open("demo", oneNode)
	defer os.RemoveAll(r.local.folder)
	c.must(os.MkdirAll(r.machineFolder(""), 0o700))
	for _, content := range []string{`{"id": "abc", "addr`, `{"id": "../..", "address": "10.77.0.11"}`} {
		c.must(os.WriteFile(r.machineFile("abc"), []byte(content), 0o600))
		_, err := r.Observe(t.Context(), provider.Request{})
		c.refused(err, r.machineFile("abc"))
	}
}
