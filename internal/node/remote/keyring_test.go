package remote

import (
	"context"
	"encoding/pem"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/errgroup"

	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/sshd"
)

// home gives the test an empty ~/.ssh, which it returns, and no agent.
func home(t *testing.T) string {
	t.Helper()
	t.Setenv("HOME", t.TempDir())
	t.Setenv("SSH_AUTH_SOCK", "")
	dir := filepath.Join(os.Getenv("HOME"), ".ssh")
	testenv.Must(t, os.Mkdir(dir, 0o700))
	return dir
}

func encrypt(t *testing.T, key sshd.Key, path string) string {
	t.Helper()
	private, err := ssh.ParseRawPrivateKey(key.PEM)
	testenv.Must(t, err)
	block, err := ssh.MarshalPrivateKeyWithPassphrase(private, "", []byte("sesame"))
	testenv.Must(t, err)
	testenv.Must(t, os.WriteFile(path, pem.EncodeToMemory(block), 0o600))
	return path
}

func startAgent(t *testing.T, key sshd.Key) {
	t.Helper()
	socket := filepath.Join(t.TempDir(), "a")
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, "ssh-agent"), "-D", "-a", socket)
	testenv.Must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	t.Setenv("SSH_AUTH_SOCK", socket)
	eventually(t, func(ctx context.Context) error { return exec.CommandContext(ctx, "ssh-add", key.File).Run() })
}

// login makes several connections at once.
func login(t *testing.T, server *sshd.Server, identity Identity) error {
	t.Helper()
	target := targetOf(server, "root")
	target.Identity = identity
	var group errgroup.Group
	for range 3 {
		conn := open(t, Options{}, target)
		group.Go(func() error { return conn.Connect(t.Context()) })
	}
	return group.Wait()
}

func answering(passphrase string, asked *atomic.Int32) *Keyring {
	return NewKeyring(func(string) ([]byte, error) {
		asked.Add(1)
		return []byte(passphrase), nil
	})
}

func TestKeyFileWithPassphrase(t *testing.T) {
	server := sshd.Start(t, sshd.Options{})
	file := encrypt(t, server.Key, filepath.Join(home(t), "work"))
	var asked atomic.Int32
	testenv.Must(t, login(t, server, answering("sesame", &asked).File(file)))
	equal(t, asked.Load(), 1)
	testenv.WantError(t, login(t, server, answering("barley", &asked).File(file)), "wrong passphrase", file)
	equal(t, asked.Load(), 4)
	answers := []string{"barley", "sesame"}
	secondTry := NewKeyring(func(string) ([]byte, error) {
		defer func() { answers = answers[1:] }()
		return []byte(answers[0]), nil
	})
	testenv.Must(t, login(t, server, secondTry.File(file)))
	testenv.WantError(t, login(t, server, NewKeyring(nil).File(file)), file, "no terminal", "ssh-add")

	startAgent(t, server.Key)
	testenv.Must(t, os.WriteFile(file+".pub", []byte(server.Key.Line), 0o644))
	keyring := NewKeyring(nil)
	for _, identity := range []Identity{keyring.File(file), keyring.File(file + ".pub"), keyring.Usual()} {
		testenv.Must(t, login(t, server, identity))
	}
	testenv.Must(t, keyring.Close())
}

func TestUsualFilesAskOnlyForAKeyThatFits(t *testing.T) {
	dir := home(t)
	key := sshd.KeyOf(t, rsaKey(t))
	server := sshd.Start(t, sshd.Options{Authorized: []string{key.Line}})
	testenv.WantError(t, login(t, server, NewKeyring(nil).Usual()), "no SSH key", "ssh.privateKey")

	encrypt(t, sshd.NewKey(t), filepath.Join(dir, "id_ed25519"))
	testenv.Must(t, os.WriteFile(filepath.Join(dir, "id_rsa"), key.PEM, 0o600))
	testenv.Must(t, login(t, server, NewKeyring(nil).Usual()))

	encrypt(t, key, filepath.Join(dir, "id_rsa"))
	var asked atomic.Int32
	testenv.Must(t, login(t, server, answering("sesame", &asked).Usual()))
	equal(t, asked.Load(), 1)
	testenv.WantError(t, login(t, server, NewKeyring(nil).Usual()), "id_rsa has a passphrase")
}

func TestUnusableKeyFileIsNamed(t *testing.T) {
	dir := home(t)
	testenv.Must(t, os.WriteFile(filepath.Join(dir, "notes"), []byte("hello"), 0o600))
	testenv.Must(t, os.WriteFile(filepath.Join(dir, "id.pub"), []byte(sshd.NewKey(t).Line), 0o600))
	for name, want := range map[string]string{"missing": "no such file", "notes": "cannot use", "id.pub": "is a public key"} {
		_, err := NewKeyring(nil).File(filepath.Join(dir, name)).Signers()
		testenv.WantError(t, err, name, want)
	}
}
