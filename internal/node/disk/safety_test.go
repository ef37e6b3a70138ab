package disk_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/disk/agent"
	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/testenv"
)

const (
	dataDisk = "/dev/disk/by-id/data"
	// withFile puts someone's file on the disk.
	withFile = "mkdir -p /run/seed; echo precious >/run/seed/file; mkfs.ext4 -q -d /run/seed " + dataDisk
)

func TestDiskWithDataIsRefusedUntilWipe(t *testing.T) {
	for name, c := range map[string]struct{ fill, cause string }{
		"file":  {withFile, "holds ext4"},
		"gpt":   {"printf 'label: gpt\\n,\\n' | sfdisk -q --no-tell-kernel " + dataDisk + "; partx -u " + dataDisk, "a gpt partition table"},
		"dos":   {"echo , | sfdisk -q --no-tell-kernel " + dataDisk, "a dos partition table"},
		"start": {"echo x | dd of=" + dataDisk + " bs=1K seek=1000 status=none", "no known signature"},
		"end":   {"echo x | dd of=" + dataDisk + " bs=1K seek=32767 status=none", "no known signature"},
	} {
		for layout, use := range map[string]string{"whole": "mount: /srv/data", "partition": "partitions: {a: {mount: /srv/data}}"} {
			t.Run(name+"-"+layout, func(t *testing.T) {
				m := newMachine(t)
				m.attach("data", "32M")
				m.sh(c.fill)
				before := m.checksum()
				m.refused("data: {device: "+dataDisk+", "+use+"}", c.cause)
				m.run("data: {device: " + dataDisk + ", filesystem: raw}")
				if m.checksum() != before {
					t.Fatal("the disk changed")
				}
				wipe := "data: {device: " + dataDisk + ", wipe: true, " + use + "}"
				item := m.apply(wipe, engine.Create, destructive)
				m.want("ls /srv/data; echo kept >/srv/data/file; umount /srv/data", "lost+found")
				// Neither the same step nor wipe left in the file erases it again.
				m.run(wipe, item)
				m.want("cat /srv/data/file", "kept")
			})
		}
	}
}

func TestDiskInUseIsRefusedEvenWithWipe(t *testing.T) {
	m := newMachine(t)
	m.attach("data", "32M")
	const file = "data: {device: " + dataDisk + ", wipe: true, mount: /srv/data}"
	m.sh(withFile + "; mkdir /srv/theirs; mount " + dataDisk + " /srv/theirs")
	m.refused(file, "in use (mounted on /srv/theirs)")

	// A mount in another namespace is found just before the write.
	m.prelude = `set -- unshare --mount bash -ec 'umount /srv/theirs; "$@"' hide`
	testenv.WantError(t, m.only(file, engine.Create, destructive).Change.Apply(t.Context(), nil, m), "is in use")
	m.want("cat /srv/theirs/file", "precious")
}

func TestOwnDataIsNotReformattedWithoutWipe(t *testing.T) {
	m := newMachine(t)
	m.attach("data", "200M")
	m.apply("data: {size: 200Mi, mount: /srv/data}", engine.Create, harmless)
	for _, c := range []struct{ use, cause string }{
		{"filesystem: btrfs, mount: /srv/data", "making it btrfs erases it"},
		{"partitions: {a: {mount: /srv/data}}", "between a whole disk and partitions"},
		{"partitions: {a: {filesystem: btrfs, mount: /srv/data}}", "making it btrfs erases it"},
		{"mount: /srv/data", "between a whole disk and partitions"},
	} {
		m.sh("touch /srv/data/file")
		m.refused("data: {size: 200Mi, "+c.use+"}", c.cause)
		m.apply("data: {size: 200Mi, wipe: true, "+c.use+"}", engine.Update, destructive)
		m.sh("mountpoint /srv/data; test ! -e /srv/data/file")
	}
	m.node = "another"
	m.refused("data: {size: 200Mi, mount: /srv/data}", "in use")
}

func TestRawPartitionIsItsUsers(t *testing.T) {
	m := newMachine(t)
	m.attach("data", "32M")
	const raw = "data: {size: 32Mi, wipe: true, partitions: {a: {}}}"
	m.apply(raw, engine.Create, harmless)
	m.sh("mkfs.ext4 -q -E offset=1048576 " + dataDisk + " 20M")
	m.run(raw)
	m.refused("data: {size: 32Mi, partitions: {a: {mount: /srv/a}}}", "partition a holds ext4")
}

func TestPartitionThatLostItsEntryKeepsItsData(t *testing.T) {
	m := newMachine(t)
	m.attach("data", "32M")
	const file = "data: {size: 32Mi, partitions: {a: {mount: /srv/a}}}"
	m.apply(file, engine.Create, harmless)
	m.sh("umount /srv/a; sfdisk -q --no-tell-kernel --delete " + dataDisk + " 1")
	before := m.checksum()
	testenv.WantError(t, m.only(file, engine.Update, harmless).Change.Apply(t.Context(), nil, m), "restore its partition")
	if m.checksum() != before {
		t.Error("the disk changed")
	}
}

func TestNamesSwapBetweenPlanAndApply(t *testing.T) {
	m := newMachine(t)
	m.attach("data", "32M")
	m.attach("target", "32M")
	m.sh(withFile)
	before := m.checksum()
	const swap = "cd /dev/disk/by-id; mv data x; mv target data; mv x target"
	for _, wipe := range []string{"false", "true"} {
		file := "d: {device: /dev/disk/by-id/target, wipe: " + wipe + ", mount: /srv/d}"
		item := m.only(file, engine.Create, harmless)
		m.sh(swap)
		testenv.WantError(t, item.Change.Apply(t.Context(), nil, m), "/dev/disk/by-id/target")
		m.sh(swap)

		// The same, in the moment between Apply's own look and its first write.
		testenv.WantError(t, item.Change.Apply(t.Context(), nil, caller(func(ctx context.Context, call rpc.Outgoing) (json.RawMessage, error) {
			if call.Method == agent.Change.Name {
				m.sh(swap)
			}
			return m.Call(ctx, call)
		})), "changed a moment ago")
		m.sh(swap)
	}

	// Approval to erase one disk does not cover another, nor what came onto the same disk since.
	const wipe = "d: {device: /dev/disk/by-id/target, wipe: true, mount: /srv/d}"
	m.sh("mkfs.ext4 -q /dev/disk/by-id/target")
	item := m.only(wipe, engine.Create, destructive)
	m.sh(swap)
	testenv.WantError(t, item.Change.Apply(t.Context(), nil, m), "in the plan and is now")
	m.sh(swap + "; mkfs.ext4 -qF target")
	testenv.WantError(t, item.Change.Apply(t.Context(), nil, m), "which the plan did not show")
	if m.checksum() != before {
		t.Error("the disk with data changed")
	}

	m.refused("d: {device: /dev/disk/by-id/missing, mount: /srv/d}", "no disk at /dev/disk/by-id/missing")
	m.refused("d: {device: /etc/fstab, mount: /srv/d}", "not a block device")
	m.refused("a: {device: "+dataDisk+"}, b: {device: "+m.loops["data"]+"}", "the same device")
}

func TestFailedProbeIsNotBlank(t *testing.T) {
	m := newMachine(t)
	m.attach("data", "32M")
	const file = "data: {size: 32Mi, wipe: true, mount: /srv/data}"
	item, before := m.only(file, engine.Create, harmless), m.checksum()
	loop := m.loops["data"]
	for _, broken := range []struct{ blkid, prelude string }{
		{blkid: "exit 4"},
		{blkid: "echo 'error: Input/output error' >&2; exit 2"},
		// The disk cannot be read after blkid, it cannot be opened, and the mount table cannot be read.
		{blkid: "mount --bind /dev/null " + loop + "; exit 2", prelude: "set -- unshare --mount"},
		{prelude: `set -- unshare --mount bash -ec 'mount -o remount,bind,nodev /dev; "$@"' hide`},
		{prelude: `set -- unshare --mount bash -ec 'mount -t tmpfs none /proc; "$@"' hide`},
	} {
		if m.prelude = broken.prelude; broken.blkid != "" {
			m.stub("blkid", broken.blkid)
		}
		m.refused(file, "cannot tell what")
		testenv.WantError(t, item.Change.Apply(t.Context(), nil, m), "cannot tell what")
		m.reset()
	}
	if m.checksum() != before {
		t.Error("the disk changed")
	}
}

func TestMountPointIsNotHidden(t *testing.T) {
	m := newMachine(t)
	m.attach("data", "32M")
	const file = "data: {size: 32Mi, mount: /srv/data}"
	item := m.only(file, engine.Create, harmless)
	for _, c := range []struct{ do, undo, cause string }{
		{"touch /srv/data", "rm /srv/data", "is a file"},
		{"mkdir -p /srv/data/sub; touch /srv/data/sub/.file", "rm /srv/data/sub/.file", "already holds files"},
		{"mount -t tmpfs x /srv/data/sub", "umount /srv/data/sub", "something else is mounted"},
		{"mount -t tmpfs x /srv/data", "umount /srv/data", "something else is mounted"},
		{"echo 'x /srv/data/ tmpfs defaults' >>/etc/fstab", "sed -i /tmpfs/d /etc/fstab", "not Strake's"},
	} {
		m.sh(c.do)
		m.refused(file, c.cause)
		testenv.WantError(t, item.Change.Apply(t.Context(), nil, m), c.cause)
		m.sh(c.undo)
	}
	m.run(file, item)
}

// killed is what Strake says when strake-node dies in a call.
const killed = "strake-node ended before it had finished"

func TestKillBetweenAnyTwoStepsIsFinishedByTheNextApply(t *testing.T) {
	const grown = "data: {size: 96Mi, partitions: {a: {size: 40Mi, mount: /srv/a}, b: {}}}"
	for name, c := range map[string]struct {
		before      func(m *machine)
		file, after string
	}{
		"blank": {func(*machine) {}, "data: {size: 96Mi, mount: /srv/a}", "lost+found"},
		"wipe": {func(m *machine) { m.sh(withFile) },
			"data: {size: 96Mi, wipe: true, partitions: {a: {mount: /srv/a}}}", "lost+found"},
		"grow": {func(m *machine) {
			const small = "data: {size: 96Mi, partitions: {a: {size: 16Mi, mount: /srv/a}}}"
			if err := m.changes(small)[0].Change.Apply(m.t.Context(), nil, m); err != nil {
				m.t.Fatal(err)
			}
			m.sh("touch /srv/a/file")
		}, grown, "file\nlost+found"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			m.attach("data", "96M")
			for n := 1; ; n++ {
				c.before(m)
				item := m.changes(c.file)[0]
				m.prelude = fmt.Sprintf("export %s=%d", dieAtVariable, n)
				err := item.Change.Apply(t.Context(), nil, m)
				m.reset()
				if err == nil {
					if n < 6 {
						t.Fatalf("only %d writes were seen", n-1)
					}
					return
				}
				testenv.WantError(t, err, killed)
				m.run(c.file, m.changes(c.file)...)
				m.want("ls /srv/a", c.after)
				m.sh("umount /srv/?; sed -i /^UUID/d /etc/fstab; rm -rf /run/strake /dev/loop*p?; partx -d --nr 1:2 " + dataDisk +
					"; blkdiscard -f " + dataDisk)
			}
		})
	}
}

func TestKillInsideMkfsIsFinishedByTheNextApply(t *testing.T) {
	// What each mkfs writes last is undone: the magic number, or XFS's flag that it is still at work.
	for filesystem, offset := range map[string]int{"ext4": 1080, "xfs": 126, "btrfs": 65600} {
		t.Run(filesystem, func(t *testing.T) {
			m := newMachine(t)
			m.attach("data", "301M")
			file := "data: {size: 301Mi, filesystem: " + filesystem + ", mount: /srv/data}"
			item := m.only(file, engine.Create, harmless)
			spoil := fmt.Sprintf("printf x | dd of=%s bs=1 seek=%d conv=fsync status=none", dataDisk, offset)
			m.stub("mkfs."+filesystem, fmt.Sprintf(`mkfs.%s "$@"; %s; kill -9 $PPID`, filesystem, spoil))
			testenv.WantError(t, item.Change.Apply(t.Context(), nil, m), killed)
			m.reset()
			m.apply(file, engine.Create, harmless)

			// The same damage to a finished file system is no reason to format it.
			m.sh("umount /srv/data; " + spoil)
			if items, err := m.plan(file); err == nil && strings.Contains(fmt.Sprint(items[0].Fields), "filesystem") {
				t.Errorf("the plan is %+v", items)
			}
		})
	}
}

func TestProgramThatOutlivesStrakeNodeEndsBeforeTheNextApply(t *testing.T) {
	m := newMachine(t)
	m.attach("data", "32M")
	item := m.only(mountedData, engine.Create, harmless)
	// The disk stays blank for a while, so an apply that did not wait would format it too.
	m.stub("mkfs.ext4", `kill -9 $PPID; sleep 2; echo still at work; mkfs.ext4 "$@"; echo first >>/run/formats`)
	testenv.WantError(t, item.Change.Apply(t.Context(), nil, m), killed)
	m.stub("mkfs.ext4.next", `echo second >>/run/formats; mkfs.ext4 "$@"`)
	m.sh("mv " + m.dir + "/stubs/mkfs.ext4{.next,}")
	m.run(mountedData, item)
	m.want("cat /run/formats; ls /srv/data", "first\nlost+found")
}

func TestInterruptDoesNotStopTheResizeOfAnUnmountedExt4(t *testing.T) {
	m := newMachine(t)
	m.attach("data", "64M")
	const file = "data: {device: " + dataDisk + ", mount: /srv/data}"
	m.apply(file, engine.Create, harmless)
	m.sh("echo kept >/srv/data/file")
	m.resize("256M")
	m.prelude = "set -- setsid --wait setpriv --bounding-set=-sys_resource"
	// Strake passes an interrupt on to the process group of strake-node.
	m.stub("resize2fs", `kill -TERM -- -$PPID; sleep 0.5; resize2fs "$@"`)
	testenv.WantError(t, m.only(file, engine.Update, harmless).Change.Apply(t.Context(), nil, m), "terminated")
	m.want("cat /srv/data/file", "kept")
	m.run(file)
}

func TestStepOnADiskNeedsItsIdentity(t *testing.T) {
	m := newMachine(t)
	m.attach("data", "32M")
	m.sh(withFile)
	before := m.checksum()
	for path, cause := range map[string]string{"": "needs a disk", dataDisk: "changed a moment ago"} {
		_, err := agent.Change.Call(t.Context(), m, agent.ChangeRequest{Path: path, Steps: []agent.Step{{Action: agent.Wipe}}})
		testenv.WantError(t, err, cause)
	}
	if m.checksum() != before {
		t.Error("the disk changed")
	}
}
