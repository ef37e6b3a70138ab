package disk_test

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/disk"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/testenv"
)

const (
	destructive = true
	harmless    = false
)

func TestGrownDiskKeepsItsData(t *testing.T) {
	for _, filesystem := range []string{"ext4", "xfs", "btrfs"} {
		for layout, file := range map[string]string{
			"whole":     "data: {size: %s, filesystem: %s, mount: /srv/data}",
			"partition": "data: {size: %s, partitions: {a: {size: 8Mi}, rest: {filesystem: %s, mount: /srv/data}}}",
		} {
			t.Run(filesystem+"-"+layout, func(t *testing.T) {
				m := newMachine(t)
				m.attach("data", "400M")
				m.apply(fmt.Sprintf(file, "400Mi", filesystem), engine.Create, harmless)
				m.want("findmnt -no FSTYPE /srv/data; echo kept >/srv/data/file", filesystem)
				before := m.megabytes("/srv/data")

				// The provider grows the disk after the plan is made.
				grown := fmt.Sprintf(file, "2Gi", filesystem)
				item := m.only(grown, engine.Update, harmless)
				m.resize("2G")
				m.run(grown, item)
				if after := m.megabytes("/srv/data"); after < before+1500 {
					t.Errorf("the file system went from %d to %d MiB", before, after)
				}
				m.want("cat /srv/data/file", "kept")
				m.refused(fmt.Sprintf(file, "1Gi", filesystem), "cannot shrink")

				// fstab alone brings it back.
				m.want("umount /srv/data; mount /srv/data; cat /srv/data/file", "kept")
			})
		}
	}
}

func TestUnmountedFileSystemsGrow(t *testing.T) {
	for _, filesystem := range []string{"ext4", "xfs", "btrfs"} {
		t.Run(filesystem, func(t *testing.T) {
			m := newMachine(t)
			m.attach("data", "301M")
			file := "data: {device: /dev/disk/by-id/data, filesystem: " + filesystem + "}"
			m.apply(file, engine.Create, harmless)
			m.resize("1000001K")
			m.apply(file, engine.Update, harmless)
			m.want("cat /etc/fstab; mount /dev/disk/by-id/data /srv", strings.TrimSpace(foreignFstab))
			if size := m.megabytes("/srv"); size < 850 {
				t.Errorf("the file system has %d MiB", size)
			}
		})
	}
}

func TestBusyExt4IsLeftMountedWhereItCannotGrowOnline(t *testing.T) {
	m := newMachine(t)
	m.attach("data", "64M")
	const file = "data: {device: /dev/disk/by-id/data, mount: /srv/data}"
	m.apply(file, engine.Create, harmless)
	m.sh("echo kept >/srv/data/file; mkdir /srv/pod; mount --bind /srv/data /srv/pod")
	m.resize("256M")
	m.prelude = `set -- setpriv --bounding-set=-sys_resource` // Without that capability, ext4 does not grow online.
	item := m.only(file, engine.Update, harmless)
	if item.Disruption != "unmounts /srv/data while it grows" {
		t.Errorf("the disruption is %q", item.Disruption)
	}
	testenv.WantError(t, item.Change.Apply(t.Context(), nil, m), "grows ext4 only unmounted")
	m.want("cat /srv/data/file; umount /srv/pod", "kept")
	m.apply(file, engine.Update, harmless)
}

func TestDiskThatTheProviderAttachesInTheSameApply(t *testing.T) {
	m := newMachine(t)
	const file = "data: {size: 64Mi, mount: /srv/data}"
	m.attached["data"] = "/dev/disk/by-id/data"
	item := m.only(file, engine.Create, harmless)
	reads := 0
	late := caller(func(ctx context.Context, call rpc.Outgoing) (json.RawMessage, error) {
		if reads++; reads == 2 {
			m.attach("data", "64M")
		}
		return m.Call(ctx, call)
	})
	if err := item.Change.Apply(t.Context(), nil, late); err != nil {
		t.Fatal(err)
	}
	m.run(file)
}

type caller func(context.Context, rpc.Outgoing) (json.RawMessage, error)

func (c caller) Call(ctx context.Context, call rpc.Outgoing) (json.RawMessage, error) {
	return c(ctx, call)
}

func TestDriftAndRemoval(t *testing.T) {
	m := newMachine(t)
	m.attach("data", "64M")
	const file = "data: {size: 64Mi, partitions: {a: {mount: /srv/data}}}"
	m.apply(file, engine.Create, harmless)
	fstab := m.sh("echo kept >/srv/data/file; cat /etc/fstab")
	uuid := m.sh("blkid -p -o value -s UUID $(findmnt -no SOURCE /srv/data)")
	if want := foreignFstab + "UUID=" + uuid +
		" /srv/data ext4 nofail,x-systemd.before=local-fs.target,x-strake.disk,x-strake.name=data 0 2"; fstab != want {
		t.Fatalf("fstab is\n%s", fstab)
	}
	for drift, reason := range map[string]string{
		"umount /srv/data":                   "/srv/data is not mounted",
		"sed -i /^UUID/d /etc/fstab":         "/etc/fstab",
		"sed -i s/nofail/noauto/ /etc/fstab": "/etc/fstab",
		"umount /srv/data; rm -r /dev/loop*p1 /run/strake; partx -d --nr 1:2 /dev/disk/by-id/data": "the kernel",
	} {
		m.sh(drift)
		if item := m.apply(file, engine.Update, harmless); !strings.Contains(item.Reason, reason) {
			t.Errorf("after %s the reason is %q", drift, item.Reason)
		}
		m.want("cat /srv/data/file /etc/fstab", "kept\n"+fstab)
	}

	m.apply("", engine.Delete, harmless)
	m.want("ls /srv/data; cat /etc/fstab", strings.TrimSpace(foreignFstab))
	// Nothing on the host remembers the disk now, as on a new machine.
	if item := m.apply(file, engine.Update, harmless); !strings.Contains(item.Reason, "partition a already holds data") {
		t.Errorf("the reason is %q", item.Reason)
	}
	m.want("cat /srv/data/file", "kept")
}

func TestWithoutFstab(t *testing.T) {
	m := newMachine(t)
	m.attach("data", "32M")
	m.apply("data: {size: 32Mi, mount: /srv/a}", engine.Create, harmless)
	m.apply("data: {size: 32Mi, mount: /srv/a, fstab: false}", engine.Update, harmless)
	m.want("echo kept >/srv/a/file; cat /etc/fstab", strings.TrimSpace(foreignFstab))
	moved := m.apply("data: {size: 32Mi, mount: /srv/b, fstab: false}", engine.Update, harmless)
	if moved.Disruption != "unmounts /srv/a" {
		t.Errorf("the disruption is %q", moved.Disruption)
	}
	m.want("ls /srv/a; cat /srv/b/file", "kept")
	m.apply("", engine.Delete, harmless)
	m.want("ls /srv/b", "")
}

func TestAnotherDiskTakesOverAMountPoint(t *testing.T) {
	m := newMachine(t)
	m.attach("old", "32M")
	m.attach("new", "32M")
	m.apply("old: {size: 32Mi, mount: /srv/data}", engine.Create, harmless)
	m.sh("echo kept >/srv/data/file")
	const file = "new: {size: 32Mi, mount: /srv/data}"
	m.run(file, m.changes(file)...)
	m.want("findmnt -no SOURCE /srv/data; mkdir /srv/old; mount /dev/disk/by-id/old /srv/old; cat /srv/old/file", m.loops["new"]+"\nkept")
}

func TestNestedMounts(t *testing.T) {
	m := newMachine(t)
	m.attach("a", "32M")
	m.attach("b", "64M")
	const file = "a: {size: 32Mi, mount: /srv/x/y/z}, b: {size: 64Mi, partitions: {p: {size: 16Mi, mount: /srv/x/y}, q: {mount: /srv/x}}}"
	items := m.changes(file)
	if !slices.Contains(items[0].Needs, items[1].Address) || slices.Contains(items[1].Needs, items[0].Address) {
		t.Fatalf("a needs %v and b needs %v", items[0].Needs, items[1].Needs)
	}
	m.run(file, items[1], items[0])
	m.want("ls /srv/x/y/z; awk '/^UUID/ { print $2 }' /etc/fstab", "lost+found\n/srv/x\n/srv/x/y\n/srv/x/y/z")
	items = m.changes("")
	m.run("", items[1], items[0])
	m.want("ls /srv/x", "")
}

func TestDisksAtOnceShareFstab(t *testing.T) {
	m := newMachine(t)
	var disks []string
	for _, name := range []string{"a", "b", "c"} {
		m.attach(name, "16M")
		disks = append(disks, fmt.Sprintf("%s: {size: 16Mi, mount: /srv/%[1]s}", name))
	}
	file := strings.Join(disks, ", ")
	var all sync.WaitGroup
	for _, item := range m.changes(file) {
		all.Go(func() {
			if err := item.Change.Apply(t.Context(), nil, m); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	m.run(file)
}

func TestMountPathArrivesAsText(t *testing.T) {
	m := newMachine(t)
	m.attach("data", "32M")
	const path = "/srv/a b'c\"$(touch srv-x)`touch srv-y`\\040\\x41;#*é"
	file := fmt.Sprintf("data: {size: 32Mi, mount: %q}", path)
	m.apply(file, engine.Create, harmless)
	quoted := remote.Quote(path)
	m.want("umount "+quoted+"; mount "+quoted+"; ls "+quoted+"; ls /srv | wc -l; find / -maxdepth 1 -name 'srv-*'", "lost+found\n1")
	m.apply("", engine.Delete, harmless)
	m.want("ls "+quoted, "")
}

func TestSwap(t *testing.T) {
	m := newMachine(t)
	m.attach("data", "128M")
	const file = "data: {size: 128Mi, partitions: {swap: {size: %s, filesystem: swap}}}"
	m.apply(fmt.Sprintf(file, "16Mi"), engine.Create, harmless)
	m.want("blkid -p -o value -s TYPE $(cat /run/swaps); grep -c '^UUID=.* none swap nofail,x-strake.disk,' /etc/fstab", "swap\n1")
	if item := m.apply(fmt.Sprintf(file, "64Mi"), engine.Update, harmless); item.Disruption != "turns swap off" {
		t.Errorf("the disruption is %q", item.Disruption)
	}
	m.sh(": >/run/swaps")
	m.apply(fmt.Sprintf(file, "64Mi"), engine.Update, harmless)
	m.apply("", engine.Delete, harmless)
	m.want("cat /run/swaps /etc/fstab", strings.TrimSpace(foreignFstab))
}

func TestPartitionsAreKeyedByName(t *testing.T) {
	m := newMachine(t)
	m.attach("data", "128M", "--sector-size", "4096")
	with := func(options string, partitions ...string) string {
		for i, p := range partitions {
			name, size, _ := strings.Cut(p, "=")
			partitions[i] = fmt.Sprintf("%s: {size: %q, mount: /srv/%[1]s}", name, size)
		}
		return "data: {size: 128Mi, " + options + "partitions: {" + strings.Join(partitions, ", ") + "}}"
	}
	m.apply(with("", "b=16Mi", "c=16Mi", "d=16Mi"), engine.Create, harmless)
	m.sh("for p in b c d; do echo $p >/srv/$p/file; done")
	m.run(with("", "d=16Mi", "b=16Mi", "c=16Mi"))

	// A name that sorts first goes into free space, and the last partition grows in place.
	m.apply(with("", "a=16Mi", "b=16Mi", "c=16Mi", "d=32Mi"), engine.Update, harmless)
	m.want("cat /srv/{b,c,d}/file; partx -gro NR,NAME,SIZE /dev/disk/by-id/data", "b\nc\nd\n1 b 16M\n2 c 16M\n3 d 32M\n4 a 16M")

	m.refused(with("", "a=16Mi", "b=16Mi", "d=32Mi"), "partition 2 of 16Mi with ext4")
	m.refused(with("", "a=16Mi", "b=16Mi", "c=16Mi", "d=48Mi"), "partition d cannot grow beyond 32Mi")
	m.refused(with("wipe: true, ", "a=16Mi", "b=16Mi", "c=16Mi", "d=16Mi"), "cannot shrink")
	m.refused(with("wipe: true, ", "a=96Mi", "b=16Mi", "c=16Mi", "d=32Mi"), "does not fit")

	item := m.apply(with("wipe: true, ", "a=16Mi", "b=16Mi", "d=32Mi"), engine.Update, destructive)
	if item.Disruption != "unmounts /srv/c" {
		t.Errorf("the disruption is %q", item.Disruption)
	}
	m.want("cat /srv/{b,d}/file; ls /srv/c; echo a >/srv/a/file", "b\nd")

	// Only the partition in the way moves.
	m.apply(with("wipe: true, ", "a=16Mi", "b=16Mi", "d=48Mi"), engine.Update, destructive)
	m.want("cat /srv/{b,d}/file; ls /srv/a", "b\nd\nlost+found")
}

func TestNewPartitionOnAGrownDisk(t *testing.T) {
	m := newMachine(t)
	m.attach("data", "32M")
	m.apply("data: {size: 32Mi, partitions: {rest: {}}}", engine.Create, harmless)
	m.resize("64M")
	m.apply("data: {size: 64Mi, partitions: {rest: {}, more: {size: 8Mi}}}", engine.Update, harmless)
	m.want("partx -gro NAME,SIZE /dev/disk/by-id/data; sfdisk --verify -q /dev/disk/by-id/data 2>&1", "rest 54M\nmore 8M")
}

func TestSectionOnABareHost(t *testing.T) {
	m := newMachine(t)
	onlySpace := regexp.MustCompile(`^\{"Spaces":\[\{"Paths":\["/"\],[^\[]*\]\}$`)
	if out, err := m.Call(t.Context(), rpc.Outgoing{Invocation: disk.Section(nodeWith(t, "n", ""), nil)}); err != nil || !onlySpace.Match(out) {
		t.Errorf("with no disks it prints %q, %v", out, err)
	}
	m.attach("data", "400M")
	const file = "data: {size: 400Mi, partitions: {a: {size: 16Mi, mount: /srv/a}, b: {filesystem: xfs, mount: /srv/b}}}"
	m.apply(file, engine.Create, harmless)
	m.sh("umount /srv/{a,b}; chattr -i /srv/{a,b}; rm -r /dev/loop*p* /srv/* /run/strake")
	const everything = "find /dev /run /srv /etc/fstab -printf '%p %T@\n'"
	files, checksum := m.sh(everything), m.checksum()
	for _, missing := range []string{"sfdisk", "xfs_growfs", "xfs_info", "btrfs", "dumpe2fs"} {
		m.stub(missing, "exit 127")
	}
	item := m.only(file, engine.Update, harmless)
	if item.Reason != "/srv/a is not mounted; /srv/b is not mounted" {
		t.Errorf("the reason is %q", item.Reason)
	}
	if m.sh(everything) != files || m.checksum() != checksum {
		t.Error("reading changed something")
	}
}

func TestUnreadHost(t *testing.T) {
	node := nodeWith(t, "n", `a: {size: 1Gi, filesystem: btrfs}, b: {device: /dev/disk/by-id/x, wipe: true,
		partitions: {p: {size: 1Gi, mount: /p}, q: {filesystem: xfs, mount: /q}}}, c: {size: 1Gi}`)
	items, err := disk.Items(disk.Spec{Cluster: "demo", Node: node}, nil)
	if err != nil || len(items) != 3 {
		t.Fatal(items, err)
	}
	for i, name := range []string{"a", "b", "c"} {
		item := items[i]
		if item.Address != engine.At("disk", "n", name) || item.Action != engine.Create || item.Destructive != (name == "b") ||
			!slices.Equal(item.Needs, []engine.Address{"packages/n"}) {
			t.Errorf("got %+v", item)
		}
	}
	if got := disk.Packages(node); !slices.Equal(got, []string{"btrfs-progs", "e2fsprogs", "fdisk", "xfsprogs"}) {
		t.Errorf("the packages are %v", got)
	}
}

func TestFilesThatNoDiskCouldSatisfy(t *testing.T) {
	for file, cause := range map[string]string{
		`a: {size: 1Gi, mount: "/srv/a\nb"}`:                                      "no control characters",
		`a: {size: 1Gi, mount: /srv/..}`:                                          "below /",
		`"a,b": {size: 1Gi}`:                                                      "letters, digits and dashes",
		`a: {size: 1Gi, partitions: {"x\"\n": {}}}`:                               "letters, digits and dashes",
		`a: {size: 1Gi, wipe: true}`:                                              "one raw partition",
		`a: {size: 1Gi, filesystem: swap}`:                                        "a container cannot have",
		`a: {size: 200Mi, filesystem: xfs}`:                                       "xfs needs 301Mi",
		`a: {size: 2Gi, partitions: {p: {size: 1Gi}, q: {size: 1Gi}}}`:            "partition q does not fit",
		`a: {size: 1Gi, mount: /x}, b: {size: 1Gi, mount: /x/}`:                   "shares a mount point",
		`a: {size: 2Gi, partitions: {p: {size: 1Gi, mount: /x}, q: {mount: /x}}}`: "the same mount point",
	} {
		node := nodeWith(t, "n", file)
		facts := &host.Facts{Container: true}
		_, err := disk.Items(disk.Spec{Cluster: "demo", Node: node}, facts)
		testenv.WantError(t, err, cause)
	}
}
