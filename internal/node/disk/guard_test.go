package disk_test

import (
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/disk"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/testenv"
)

const (
	mountedData = "data: {size: 32Mi, mount: /srv/data}"
	// guardFiles prints what guards leave in /etc.
	guardFiles = "find /etc/strake /etc/systemd/system -name '*guard*' 2>/dev/null || true"
)

// withEachGuard runs a test where root can make a folder immutable, and where it cannot.
func withEachGuard(t *testing.T, test func(m *machine, covers bool)) {
	for name, covers := range map[string]bool{"immutable": false, "covered": true} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			m.attach("data", "32M")
			if covers {
				m.sh("ln -s /bin/false " + m.dir + "/bin/chattr")
			}
			test(m, covers)
		})
	}
}

func (m *machine) wantUnwritable(folder string) {
	m.t.Helper()
	m.want("for try in touch mkdir; do if $try "+folder+"/new; then echo $try; fi; done", "")
}

// restartWithoutDisks loses every mount on /srv/data and all of /run, and runs the unit, if there is one.
func (m *machine) restartWithoutDisks() {
	m.t.Helper()
	m.sh(`while mountpoint -q /srv/data; do umount /srv/data; done; rm -rf /run/strake
unit=/etc/systemd/system/sysinit.target.wants/strake-guard.service
if [ -e $unit ]; then $(sed -n s/^ExecStart=//p $unit); fi`)
}

func TestNothingIsWrittenWhileTheDiskIsMissing(t *testing.T) {
	for name, file := range map[string]string{"fstab": mountedData, "no fstab": "data: {size: 32Mi, mount: /srv/data, fstab: false}"} {
		t.Run(name, func(t *testing.T) {
			withEachGuard(t, func(m *machine, _ bool) {
				m.sh("mkdir -p /srv/data/empty")
				m.apply(file, engine.Create, harmless)
				m.sh("echo kept >/srv/data/file; umount /srv/data")
				m.wantUnwritable("/srv/data")
				m.wantUnwritable("/srv/data/empty")
				m.restartWithoutDisks()
				m.wantUnwritable("/srv/data")

				if item := m.apply(file, engine.Update, harmless); item.Reason != "/srv/data is not mounted" {
					m.t.Errorf("the reason is %q", item.Reason)
				}
				m.want("touch /srv/data/more; cat /srv/data/file", "kept")

				m.restartWithoutDisks()
				m.apply("", engine.Delete, harmless)
				m.want("mkdir -p /srv/data/empty/new; touch /srv/data/new; "+guardFiles, "")
			})
		})
	}
}

func TestMountInUseGetsItsGuard(t *testing.T) {
	withEachGuard(t, func(m *machine, _ bool) {
		// This is a mount as earlier releases made it, over a file that was once written without the disk.
		m.apply(mountedData, engine.Create, harmless)
		m.sh("umount /srv/data")
		testenv.Must(m.t, disk.Clean(m.t.Context(), m))
		m.sh("touch /srv/data/stray; mount /srv/data; echo kept >/srv/data/file")
		const mountID = "findmnt -no ID --types ext4 /srv/data"
		before := m.sh(mountID)

		// An open file would make any unmount fail.
		m.prelude = "exec 7</srv/data/file"
		item := m.apply(mountedData, engine.Update, harmless)
		if item.Disruption != "" || strings.Contains(item.Reason, "holds data") || item.Fields[0] != (engine.Field{Path: "guard", From: "off", To: "on"}) {
			m.t.Errorf("the change is %+v", item.Diff)
		}
		m.want(mountID+"; echo more >>/srv/data/file; ls /srv/data; umount /srv/data", before+"\nfile\nlost+found")
		m.wantUnwritable("/srv/data")
		m.want("if echo more >>/srv/data/stray; then echo written; fi", "")
	})
}

func TestLostGuardIsDrift(t *testing.T) {
	withEachGuard(t, func(m *machine, covers bool) {
		m.apply(mountedData, engine.Create, harmless)
		drifts := []string{"rm /etc/strake/guarded-mounts", "umount /srv/data; chattr -i /srv/data; mount /srv/data"}
		if covers {
			drifts = []string{drifts[0], "umount /srv/data /srv/data; mount /srv/data", "rm /etc/systemd/system/*/strake-guard.service"}
		}
		for _, drift := range drifts {
			m.sh(drift)
			if item := m.apply(mountedData, engine.Update, harmless); !strings.Contains(item.Reason, "writes to /srv/data") {
				m.t.Errorf("after %s the reason is %q", drift, item.Reason)
			}
		}
	})
}

// Before strake-node, the unit ran a script of its own.
func TestUnitThatRunsAScriptStaysWhileItWorks(t *testing.T) {
	m := newMachine(t)
	m.attach("data", "32M")
	m.sh("ln -s /bin/false " + m.dir + "/bin/chattr")
	m.apply(mountedData, engine.Create, harmless)
	const unit = "/etc/systemd/system/strake-guard.service"
	m.sh("touch /etc/strake/guard.sh; sed -i 's|^ExecStart=.*|ExecStart=/bin/bash /etc/strake/guard.sh|' " + unit)
	m.run(mountedData)
	m.sh("umount /srv/data")
	m.apply(mountedData, engine.Update, harmless)
	m.want("grep -c guard.sh "+unit, "1")

	m.sh("rm /etc/strake/guard.sh")
	m.apply(mountedData, engine.Update, harmless)
	m.restartWithoutDisks()
	m.wantUnwritable("/srv/data")
}

func TestGuardFollowsTheMountPoint(t *testing.T) {
	withEachGuard(t, func(m *machine, _ bool) {
		m.apply(mountedData, engine.Create, harmless)
		m.apply("data: {size: 32Mi, mount: /srv/data/inner}", engine.Update, harmless)
		m.sh("touch /srv/data/free")

		// The removal of one disk leaves the guard that another has taken over.
		m.attach("next", "32M")
		const next = "next: {size: 32Mi, mount: /srv/data/inner}"
		m.run(next, m.changes(next)...)
		m.sh("umount /srv/data/inner")
		m.wantUnwritable("/srv/data/inner")
	})
}

func TestCleanedHostHasNoGuardAndItsNextClusterIsToldOfTheData(t *testing.T) {
	withEachGuard(t, func(m *machine, _ bool) {
		m.apply(mountedData, engine.Create, harmless)
		testenv.Must(m.t, disk.Clean(m.t.Context(), m))
		m.want("touch /srv/data/file; "+guardFiles, "")

		m.owner = host.Owner{}
		if item := m.only(mountedData, engine.Update, harmless); !strings.Contains(item.Reason, "the disk already holds data") {
			m.t.Errorf("the reason is %q", item.Reason)
		}
		m.restartWithoutDisks()
		m.sh("touch /srv/data/new")
	})
}
