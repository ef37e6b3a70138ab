//go:build vm && linux

package vm

import (
	"context"
	"errors"
	"os"
	"testing"

	"github.com/strake-k8s/strake/internal/release"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/test/vm/guest"
)

func TestAHostWithAnNVMeDiskAndSwapSurvivesAReboot(t *testing.T) {
	l, ctx := newLab(t, "testdata/host.yaml"), t.Context()
	testenv.Must(t, errors.Join(
		os.Symlink(findImage(t).Key(), l.Path("key")), os.WriteFile(l.Path("nvme"), nil, 0o600), os.Truncate(l.Path("nvme"), 1<<30)))
	// Kubernetes turns off the swap that the system came with, and leaves that of the file's disks.
	swaps := "/dev/nvme0n1\n/swapfile"
	if !testing.Short() {
		swaps = "/dev/nvme0n1"
		testenv.Must(t, l.Edit("{install: false}", "{version: "+release.Newest().Patch+", storage: false, metrics: false}"))
	}
	m := boot(t, guest.NVMe(l.Path("nvme"), "vol0123456789abcdef0")...)
	m.run(`fallocate -l 64M /swapfile; chmod 600 /swapfile; mkswap -q /swapfile
echo '/swapfile none swap sw 0 0' >>/etc/fstab; systemctl daemon-reload; swapon --all`)

	check := func() {
		t.Helper()
		m.prints(`for at in logs objects; do findmnt -rno SOURCE,FSTYPE /srv/$at; done | sed 's/p[0-9] / /'`, "/dev/nvme0n1 ext4\n/dev/nvme0n1 xfs")
		m.prints(`swapon --noheadings --raw --show=NAME | sed 's/p[0-9]$//' | sort`, swaps)
		m.prints("ls -d /sys/module/br_netfilter; systemctl --failed --no-legend", "/sys/module/br_netfilter")
		if !testing.Short() {
			m.eventually(func(ctx context.Context) error { _, err := l.Run(ctx, "verify"); return err })
		}
	}
	m.stage("apply")
	m.follow(l.Command(ctx, "apply", "--yes"))
	m.stage("verify")
	check()
	testenv.Must(t, emptyPlan(l.Command(ctx, "plan", "-o", "json")))
	m.run("echo kept >/srv/objects/file")

	m.stage("reboot")
	testenv.Must(t, m.Reboot(ctx))
	m.stage("verify, with no apply")
	check()
	m.prints("cat /srv/objects/file", "kept")
	testenv.Must(t, emptyPlan(l.Command(ctx, "plan", "-o", "json")))
}
