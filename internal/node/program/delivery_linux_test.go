package program_test

import (
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/testenv"
)

func (m *machine) observe(strake rpc.Caller) error {
	_, err := host.Observe(m.t.Context(), strake)
	return err
}

func (m *machine) claim(strake rpc.Caller) error { return host.Claim(m.t.Context(), strake, owner) }

// plansProgram reports whether a plan has the item that installs strake-node.
func (m *machine) plansProgram(strake rpc.Caller) bool {
	m.t.Helper()
	items, err := plan(m.t.Context(), strake, nil)
	testenv.Must(m.t, err)
	return slices.ContainsFunc(items, func(item host.Item) bool { return item.Address == engine.At("strake-node", owner.Node) })
}

func TestPlanLeavesNoTrace(t *testing.T) {
	m := newMachine(t)
	m.Sh("touch /run/before")
	testenv.Must(t, m.observe(m.strake()))
	m.prints("find /etc /opt /run /tmp /var/tmp /var/lib/dpkg /dev/shm -newer /run/before ! -path /dev/shm ! -path /run/sandbox/calls", "")
	m.prints("ls -d /var/lib/strake 2>/dev/null || true; df --output=used /dev/shm | tail -1 | tr -d ' '", "0\n")
}

func TestAnotherVersionIsPlannedAndReplacesTheOld(t *testing.T) {
	m := newMachine(t)
	old, files := m.strake(), embedding(compressed())
	files["linux/arm64.gz"], files["linux/amd64.gz"] = &fstest.MapFile{Data: compressed()}, &fstest.MapFile{Data: compressed()}
	next := m.strakeWith(files)
	testenv.Must(t, m.claim(old))
	before := m.Sh("ls /opt/strake/node")
	if m.plansProgram(old) || !m.plansProgram(next) {
		t.Error("only the other version's plan should install strake-node")
	}
	m.prints("ls /opt/strake/node", before)

	// An apply's first calls to a host come side by side, and each brings the program.
	var calls sync.WaitGroup
	for range 3 {
		calls.Go(func() {
			if err := m.claim(next); err != nil {
				t.Error(err)
			}
		})
	}
	calls.Wait()
	m.hasOneProgram()
	if m.Sh("ls /opt/strake/node") == before || m.plansProgram(next) {
		t.Error("the other version was not installed")
	}
}

func TestDamagedProgramIsReplaced(t *testing.T) {
	m := newMachine(t)
	strake := m.strake()
	testenv.Must(t, m.claim(strake))
	for _, damage := range []string{"rm strake-node", "truncate -s 4096 strake-node-*"} {
		m.Sh("cd /opt/strake/node; " + damage)
		if !m.plansProgram(strake) {
			t.Errorf("the plan misses: %s", damage)
		}
		testenv.Must(t, m.claim(strake))
		m.hasOneProgram()
	}
}

func TestBuildWithoutTheProgramFailsByName(t *testing.T) {
	m := newMachine(t)
	testenv.WantError(t, m.observe(m.strakeWith(fstest.MapFS{})), "n1", "has no strake-node", "make build")
}

func TestUnsupportedArchitectureFailsByName(t *testing.T) {
	m := newMachine(t)
	m.Stub("uname", "echo riscv64")
	testenv.WantError(t, m.observe(m.strake()), "n1", `"riscv64"`, "amd64 and arm64")
}

func TestNoexecMounts(t *testing.T) {
	m := newMachine(t)
	strake := m.strake()
	m.Sh("for dir in /dev/shm /run /tmp /var/tmp /opt; do mount -o remount,bind,noexec $dir; done")
	testenv.WantError(t, m.observe(strake), "n1", "cannot run strake-node", "/tmp", "noexec")
	testenv.WantError(t, m.claim(strake), "n1", "cannot run strake-node from /opt/strake/node", "noexec")
	m.prints("find /dev/shm /tmp /var/tmp /opt -type f", "")

	// A hardened host allows programs in /opt, and in none of the temporary folders.
	m.Sh("mount -o remount,bind,exec /opt")
	testenv.Must(t, m.observe(strake))
	testenv.Must(t, applyService(t.Context(), strake, writesFile))
	m.prints("cat /srv/file", "content")
}

func TestSudoUserBehindABastion(t *testing.T) {
	m := newMachine(t)
	m.user, m.bastion = "operator1", true
	strake := m.strake()
	testenv.Must(t, m.observe(strake))
	testenv.Must(t, applyService(t.Context(), strake, writesFile))
	testenv.Must(t, sendKubelet(t.Context(), strake, strings.NewReader(kubelet)))
	m.prints("stat -Lc %U /srv/file /opt/strake/node/strake-node "+bin+"/kubelet", "root\nroot\nroot\n")
	if dials := strake.network.Dials("127.0.0.2:22"); dials > 0 {
		t.Errorf("%d connections went past the bastion", dials)
	}

	m.Write("/etc/sudoers", "Defaults !fqdn\noperator1 ALL=(ALL) ALL\n")
	testenv.WantError(t, m.observe(strake), "n1", `sudo wants a password from user "operator1"`)
}

func TestFullDiskFailsByNameAndTheNextApplyFinishes(t *testing.T) {
	m := newMachine(t)
	strake := m.strake()
	apply := func() error {
		if err := applyService(t.Context(), strake, writesFile); err != nil {
			return err
		}
		return sendKubelet(t.Context(), strake, strings.NewReader(kubelet))
	}
	// The apply needs these in turn.
	disks := []struct{ dir, complaint string }{
		{"/opt/strake/node", "cannot install strake-node in /opt/strake/node"},
		{"/var/lib/strake", "cannot write /var/lib/strake/owner"},
		{"/srv", "cannot write /srv/file"},
		{"/opt/strake/kubernetes", "could not put kubelet in " + bin},
	}
	fill := func(dir string) {
		m.Sh("mkdir -p " + dir + "; mount -t tmpfs -o size=4k full " + dir + "; head -c 4096 /dev/zero >" + dir + "/.filler")
	}
	fill("/dev/shm")
	for _, disk := range disks {
		fill(disk.dir)
	}
	testenv.Must(t, m.observe(strake))
	for _, disk := range disks {
		testenv.WantError(t, apply(), "n1", disk.complaint, "space left on device")
		m.prints("find "+disk.dir+" -type f", disk.dir+"/.filler\n")
		m.Sh("rm " + disk.dir + "/.filler; mount -t tmpfs -o remount,size=200m full " + disk.dir)
	}
	testenv.Must(t, apply())
	m.prints("cat /srv/file; wc -c <"+bin+"/kubelet", "content8388608\n")
}
