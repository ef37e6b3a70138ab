//go:build cluster && linux

package e2e

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/testenv"
)

func TestTwoClustersSideBySide(t *testing.T) {
	closed := fromFile(t, "testdata/machine.yaml")
	// The setting is that of the test's own network namespace.
	closed.must(os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0o600))
	closed.applies()
	open := fromFile(t, "testdata/machine.yaml")
	open.must(errors.Join(open.Edit("closed", "open"), open.Edit("egress: false", "egress: true")))
	open.applies()

	const show = "ip -4 -o address show eth0 | awk '{ sub(\"/.*\", \"\", $4); print $4 }'"
	first, second := closed.on("box", show), open.on("box", show)
	if first == second || closed.on("box", "ip route show default") != "" || !strings.Contains(open.on("box", "ip route show default"), "via") {
		t.Errorf("the machines are at %s and %s, and only the second should have a route out", first, second)
	}
	if drift := closed.drift(); drift != "" {
		t.Errorf("the second cluster disturbed %s of the first", drift)
	}

	_, err := closed.Run(t.Context(), "ssh", "box", "--", "dd if=/dev/zero of=/dev/null bs=400M count=1")
	testenv.WantError(t, err, "box")
	closed.must(closed.Edit("256Mi", "1Gi"))
	closed.repairs("machine/box")
	closed.on("box", "dd if=/dev/zero of=/dev/null bs=400M count=1")
}

func TestLocalDiskKeepsItsDataAndGuardsItsMountPoints(t *testing.T) {
	c := fromFile(t, "testdata/machine.yaml")
	// One mount point is on the machine's overlay, and the other on this computer's disk.
	const disk = "data: {size: 64Mi, partitions: {a: {size: 16Mi, mount: /srv/data}, b: {mount: /var/lib/app}}}"
	c.must(c.Edit("256Mi}", "256Mi}, disks: {"+disk+"}"))
	c.applies()
	const writable = "for folder in /srv/data /var/lib/app; do if touch $folder/new 2>/dev/null; then echo $folder; fi; done"
	if got := c.on("box", "echo kept >/srv/data/file; umount /srv/data /var/lib/app; "+writable); got != "" {
		t.Errorf("without its disk, the machine can write to %s", got)
	}
	c.repairs("disk/box/data")

	c.must(c.Edit(disk, ""))
	c.repairs("machine/box")
	if got := c.on("box", writable+"; rm /srv/data/new /var/lib/app/new"); got != "/srv/data\n/var/lib/app" {
		t.Errorf("once the disk has left the file, the machine can write to %q", got)
	}
	c.must(c.Edit("disks: {", "disks: {"+disk))
	c.applies()
	if output := c.strake("destroy", "--yes"); !strings.Contains(output, "volumes/box.data.") {
		t.Errorf("destroy does not name the volume that it keeps:\n%s", output)
	}
	c.applies()
	if got := c.on("box", "cat /srv/data/file"); got != "kept" {
		t.Errorf("the disk has %q", got)
	}
}
