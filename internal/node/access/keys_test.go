package access

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/sshd"
)

func (w *fixture) copies() []string {
	files, err := filepath.Glob(filepath.Join(w.keyDir, "*", "*"))
	testenv.Must(w.t, err)
	return files
}

func TestBootIsTheSameFromRunToRun(t *testing.T) {
	t.Parallel()
	w := newFixture(t, false)
	first, err := w.run().Boot(config.Node{})
	testenv.Must(t, err)
	testenv.Must(t, os.Remove(w.copies()[0]))
	second, err := w.run().Boot(config.Node{})
	testenv.Must(t, err)
	equal(t, first.AuthorizedKey, second.AuthorizedKey)
	equal(t, string(first.HostKey("a")), string(second.HostKey("a")))
	equal(t, bytes.Equal(first.HostKey("a"), first.HostKey("b")), false)

	// The copy is back, and OpenSSH reads it.
	info, err := os.Stat(w.copies()[0])
	testenv.Must(t, err)
	equal(t, info.Mode().Perm(), 0o600)
	public, err := exec.CommandContext(t.Context(), testenv.Program(t, "ssh-keygen"), "-y", "-f", w.copies()[0]).Output()
	testenv.Must(t, err)
	equal(t, string(public), first.AuthorizedKey+" strake-demo\n")

	twin := newFixture(t, false)
	twin.keyDir = w.keyDir
	other, err := twin.run().Boot(config.Node{})
	testenv.Must(t, err)
	equal(t, bytes.Equal(first.HostKey("a"), other.HostKey("a")), false)
	equal(t, len(w.copies()), 2)
	a := twin.run()
	testenv.Must(t, a.Erase())
	equal(t, len(w.copies()), 1)
	equal(t, a.options.Store.Empty(), true)
	testenv.Must(t, w.run().Erase())
	left, err := os.ReadDir(w.keyDir)
	testenv.Must(t, err)
	equal(t, len(left), 0)
}

func TestPrivateKeyReplacesTheClustersKey(t *testing.T) {
	t.Parallel()
	w, key := newFixture(t, false), sshd.NewKey(t)
	var node config.Node
	node.SSH.PrivateKey = key.File
	boot, err := w.run().Boot(node)
	testenv.Must(t, err)
	equal(t, boot.AuthorizedKey, key.Line)
	equal(t, len(w.copies()), 0)

	node.SSH.PrivateKey += ".missing"
	_, err = w.run().Boot(node)
	testenv.WantError(t, err, node.SSH.PrivateKey)
}

func TestKeysAreInTheSecretsTableOnlyAndAreRedacted(t *testing.T) {
	t.Parallel()
	w := newFixture(t, false)
	maker := w.run()
	server, node, m := w.create(maker, "m1", sshd.Options{Config: []string{"LogLevel DEBUG3"}})
	testenv.Must(t, maker.RotateHostKey(t.Context(), node, m))
	hostKey, err := os.ReadFile(filepath.Join(server.Etc, "ssh_host_ed25519_key"))
	testenv.Must(t, err)
	seed, _ := SecretsTable.Get(maker.options.Store, seedRow)
	client, _ := SecretsTable.Get(maker.options.Store, clientKeyRow)

	snapshot := maker.options.Store.Snapshot()
	delete(snapshot.Tables, string(SecretsTable))
	shown, err := json.Marshal(snapshot)
	testenv.Must(t, err)
	texts := []string{string(shown), server.Log()}
	for _, a := range []*Access{maker, w.run()} {
		_, err := connect(t, a, node, m).Run(t.Context(), remote.Command{
			Script: "printf '%s\\n' " + remote.Quote(seed, client) + " >&2; cat /etc/ssh/ssh_host_ed25519_key >&2; false",
		})
		testenv.WantError(t, err, "[redacted]")
		texts = append(texts, err.Error())
	}
	for _, secret := range []string{seed, strings.Split(client, "\n")[4], strings.Split(string(hostKey), "\n")[4]} {
		equal(t, strings.Contains(strings.Join(texts, ""), secret), false)
	}
}

func TestRecoverAfterTheStateIsLost(t *testing.T) {
	t.Parallel()
	w := newFixture(t, false)
	a := w.run()
	server, node, m := w.create(a, "m1", sshd.Options{})
	testenv.Must(t, a.RotateHostKey(t.Context(), node, m))
	fresh, freshNode, freshMachine := w.create(a, "m2", sshd.Options{})
	// Other clusters of this name have left more keys than one login may try.
	testenv.Must(t, os.Rename(w.copies()[0], filepath.Join(w.keyDir, "demo", "z.key")))
	for _, name := range strings.Split("abcdefg", "") {
		testenv.Must(t, os.WriteFile(filepath.Join(w.keyDir, "demo", name+".key"), sshd.NewKey(t).PEM, 0o600))
	}

	w.disk = &disk{}
	a = w.run()
	_, err := a.Connect(t.Context(), node, m)
	testenv.WantError(t, err, "strake state recover")
	fingerprint, err := a.Recover(t.Context(), node, m)
	testenv.Must(t, err)
	equal(t, fingerprint, "ssh-ed25519 "+ssh.FingerprintSHA256(served(t, server)))
	_, err = a.Recover(t.Context(), freshNode, freshMachine)
	testenv.Must(t, err)

	a = w.run()
	equal(t, execute(t, connect(t, a, node, m), "echo in"), "in\n")
	equal(t, a.HostKeyRotated(m), true)
	// The second still had the key from its user data.
	equal(t, a.HostKeyRotated(freshMachine), false)
	testenv.Must(t, a.RotateHostKey(t.Context(), freshNode, freshMachine))
	equal(t, keyLine(served(t, fresh)) == keyLine(fresh.HostKey), false)
	connect(t, w.run(), freshNode, freshMachine)

	w.disk, w.keyDir = &disk{}, t.TempDir()
	a = w.run()
	_, err = a.Recover(t.Context(), node, m)
	testenv.WantError(t, err, "no key in "+w.keyDir, "ssh.privateKey")
	equal(t, a.options.Store.Empty(), true)

	key := sshd.NewKey(t)
	server.Authorize(t, key.Line)
	node.SSH.PrivateKey = key.File
	_, err = a.Recover(t.Context(), node, m)
	testenv.Must(t, err)
	connect(t, w.run(), node, m)
}
