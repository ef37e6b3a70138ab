package access

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/sshd"
)

func TestRotationReplacesTheOneTimeKeyOnOneConnection(t *testing.T) {
	t.Parallel()
	w := newFixture(t, false)
	a := w.run()
	server, node, m := w.create(a, "m1", sshd.Options{Config: []string{"RekeyLimit 64K", "LogLevel DEBUG1"}})
	keyFile := filepath.Join(server.Etc, "ssh_host_ed25519_key")
	oneTime, err := os.ReadFile(keyFile)
	testenv.Must(t, err)
	conn := connect(t, a, node, m)
	equal(t, a.HostKeyRotated(m), false)
	equal(t, keyLine(served(t, server)), keyLine(server.HostKey))

	testenv.Must(t, a.RotateHostKey(t.Context(), node, m))
	equal(t, a.HostKeyRotated(m), true)
	replacement := served(t, server)
	equal(t, keyLine(replacement) == keyLine(server.HostKey), false)
	equal(t, execute(t, conn, "cd /etc/ssh; stat -c '%n %a %U' ssh_host*"),
		"ssh_host_ed25519_key 600 root\nssh_host_ed25519_key.pub 644 root\n")
	testenv.Must(t, a.RotateHostKey(t.Context(), node, m))
	equal(t, keyLine(served(t, server)), keyLine(replacement))

	exchanges := strings.Count(server.Log(), "SSH2_MSG_NEWKEYS received")
	_, err = conn.Run(t.Context(), remote.Command{Script: "cat >/dev/null", Stdin: bytes.NewReader(make([]byte, 4<<20))})
	testenv.Must(t, err)
	equal(t, strings.Count(server.Log(), "SSH2_MSG_NEWKEYS received") > exchanges, true)
	equal(t, w.network.Dials(server.Address()), 1)

	// The one-time key, which others can read, counts for nothing now.
	connect(t, w.run(), node, m)
	testenv.Must(t, os.WriteFile(keyFile, oneTime, 0o600))
	execute(t, conn, "systemctl try-restart ssh.service")
	refused(t, w.run(), node, m, ssh.FingerprintSHA256(replacement), ssh.FingerprintSHA256(server.HostKey), "--replace node1")
}

// stall makes the nth call of a program on the server hang, and returns the file that appears when it does.
func stall(t *testing.T, server *sshd.Server, program string, n int) (reached string) {
	t.Helper()
	dir, path := t.TempDir(), filepath.Join(server.Bin, program)
	actual := "/usr/bin/" + program
	if os.Rename(path, path+".actual") == nil {
		actual = path + ".actual"
	}
	testenv.Must(t, os.WriteFile(path, fmt.Appendf(nil, `#!/bin/sh
echo >>%[1]s/calls
if [ "$(wc -l <%[1]s/calls)" = %[2]d ]; then >%[1]s/reached; exec sleep 600; fi
exec %[3]s "$@"
`, remote.Quote(dir), n, remote.Quote(actual)), 0o755))
	return filepath.Join(dir, "reached")
}

func TestRotationInterruptedAtEachPoint(t *testing.T) {
	t.Parallel()
	for _, point := range []struct {
		name, entry, program string
		call                 int
	}{
		{name: "before the key is recorded", entry: `"keys"`},
		{name: "before the key is sent", program: "cat", call: 1},
		{name: "before the key is installed", program: "mv", call: 1},
		{name: "between the two files", program: "mv", call: 2},
		{name: "before sshd restarts", program: "systemctl", call: 1},
		{name: "after sshd restarts", program: "ssh-keyscan", call: 1},
		{name: "before the old key is dropped", entry: `"settled"`},
	} {
		t.Run(point.name, func(t *testing.T) {
			t.Parallel()
			w := newFixture(t, false)
			a := w.run()
			server, node, m := w.create(a, "m1", sshd.Options{})
			ended := make(chan error)
			rotate := func() { ended <- a.RotateHostKey(t.Context(), node, m) }
			if w.disk.failAt = point.entry; point.entry != "" {
				go rotate()
				testenv.WantError(t, <-ended, "killed")
			} else {
				reached := stall(t, server, point.program, point.call)
				go rotate()
				eventually(t, func(context.Context) error {
					_, err := os.Stat(reached)
					return err
				})
				w.network.Cut()
				testenv.WantError(t, <-ended, "node1: replace the one-time host key: the SSH connection was lost")
			}

			// The machine can be logged in to as it is, and also after a restart has put the file's key in use.
			a = w.run()
			equal(t, a.HostKeyRotated(m), false)
			execute(t, connect(t, a, node, m), "systemctl try-restart ssh.service")
			a = w.run()
			testenv.Must(t, a.RotateHostKey(t.Context(), node, m))
			a = w.run()
			connect(t, a, node, m)
			route, err := a.Route(node, m)
			testenv.Must(t, err)
			equal(t, a.HostKeyRotated(m), true)
			equal(t, route.HostKeys.Has(server.HostKey), false)
		})
	}
}

func TestRotationKeepsTheOldKeyUntilSSHDServesTheNew(t *testing.T) {
	t.Parallel()
	w := newFixture(t, false)
	a := w.run()
	server, node, m := w.create(a, "m1", sshd.Options{})
	testenv.Must(t, os.WriteFile(filepath.Join(server.Bin, "systemctl"), []byte("#!/bin/sh\n"), 0o755))
	testenv.WantError(t, a.RotateHostKey(t.Context(), node, m), "sshd does not serve the new host key")
	equal(t, a.HostKeyRotated(m), false)
	connect(t, w.run(), node, m)
}

func TestHostKeyCutShortIsNotInstalled(t *testing.T) {
	t.Parallel()
	w := newFixture(t, false)
	a := w.run()
	_, node, m := w.create(a, "m1", sshd.Options{})
	conn := connect(t, a, node, m)
	const look = "cat /etc/ssh/ssh_host*"
	before, key := execute(t, conn, look), newKey()
	_, err := conn.Run(t.Context(), remote.Command{
		Script: "set -- " + remote.Quote(provider.HostKeyPath, keyLine(publicKey(key)), "22") + "\n" + rotateScript,
		Stdin:  bytes.NewReader(marshalKey(key, rotatedComment)[:300]),
	})
	testenv.WantError(t, err, "exit status")
	equal(t, execute(t, conn, look), before)
}

func TestReplacedMachineAtTheSameAddressIsAccepted(t *testing.T) {
	t.Parallel()
	w := newFixture(t, false)
	a := w.run()
	old, node, first := w.create(a, "m1", sshd.Options{})
	testenv.Must(t, a.RotateHostKey(t.Context(), node, first))
	old.Stop()
	_, _, second := w.create(a, "m2", sshd.Options{Port: old.Port})
	testenv.Must(t, a.RotateHostKey(t.Context(), node, second))
	refused(t, w.run(), node, first, "has changed")

	testenv.Must(t, a.Forget(first))
	equal(t, strings.Join(machinePins.Keys(a.options.Store), ","), "m2")
	equal(t, strings.Join(logins.Keys(a.options.Store), ","), "m2")
	connect(t, w.run(), node, second)
}
