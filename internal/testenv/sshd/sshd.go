// Package sshd starts real OpenSSH servers on loopback for tests.
//
// Each has mount and process namespaces of its own, with its own accounts, /etc/ssh, /run, /usr/local/sbin and
// /var/log, and a systemctl that knows only how to restart it. Commands run there as root and share the rest of this
// computer's files.
package sshd

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto"
	"crypto/ed25519"
	_ "embed"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/strake-k8s/strake/internal/testenv"
)

//go:embed start.sh
var startScript string

//go:embed systemctl.sh
var systemctlScript string

// The accounts of a server, beside root. All take the same keys.
const (
	// Admin has sudo without a password, and dash for a shell.
	Admin = "admin"
	// Asked has sudo with a password.
	Asked = "asked"
	// Chatty is like Admin, with a shell that prints a greeting first.
	Chatty = "chatty"
	// NoLogin has nologin for a shell, and can only forward.
	NoLogin = "jump"
)

// Options configure a Server.
type Options struct {
	// Host is a loopback address, 127.0.0.1 by default.
	Host string
	// Port is a free one by default.
	Port int
	// Config holds lines of sshd_config. They win over the defaults.
	Config []string
	// HostKeys are private keys. The first is installed as /etc/ssh/ssh_host_ed25519_key. By default one is made.
	HostKeys [][]byte
	// Authorized holds lines of authorized_keys. By default a key is made, and left in Server.Key.
	Authorized []string
}

// Server is a running sshd.
type Server struct {
	Host string
	Port int
	// HostKey is the first host key at the start.
	HostKey ssh.PublicKey
	// Key is the client key, where Options named none.
	Key Key
	// Etc and Bin are the folders that the server sees as /etc/ssh and /usr/local/sbin.
	Etc, Bin string

	dir  string
	stop func()
}

// Key is a key pair.
type Key struct {
	ssh.Signer
	// File holds PEM, the private key.
	File string
	PEM  []byte
	// Line is the public key, as authorized_keys has it.
	Line string
}

// NewKey makes an Ed25519 key.
func NewKey(t testing.TB) Key {
	t.Helper()
	_, private, err := ed25519.GenerateKey(nil)
	testenv.Must(t, err)
	return KeyOf(t, private)
}

// KeyOf writes a private key to a file.
func KeyOf(t testing.TB, private crypto.PrivateKey) Key {
	t.Helper()
	block, err := ssh.MarshalPrivateKey(private, "")
	testenv.Must(t, err)
	signer, err := ssh.NewSignerFromKey(private)
	testenv.Must(t, err)
	key := Key{Signer: signer, File: filepath.Join(t.TempDir(), "key"), PEM: pem.EncodeToMemory(block),
		Line: strings.TrimSpace(string(ssh.MarshalAuthorizedKey(signer.PublicKey())))}
	testenv.Must(t, os.WriteFile(key.File, key.PEM, 0o600))
	return key
}

// Start starts a server, which ends with the test. It needs root.
func Start(t testing.TB, options Options) *Server {
	t.Helper()
	testenv.Root(t)
	testenv.Program(t, "sudo")
	s := &Server{Host: cmp.Or(options.Host, "127.0.0.1"), dir: t.TempDir()}
	s.Etc, s.Bin = filepath.Join(s.dir, "ssh"), filepath.Join(s.dir, "sbin")
	testenv.Must(t, os.Mkdir(s.Etc, 0o755))
	testenv.Must(t, os.Mkdir(s.Bin, 0o755))
	testenv.Must(t, os.WriteFile(filepath.Join(s.Bin, "systemctl"), []byte(systemctlScript), 0o755))
	testenv.Must(t, os.Symlink(testenv.Program(t, "sshd"), filepath.Join(s.Bin, "sshd")))

	if options.Authorized == nil {
		s.Key = NewKey(t)
		options.Authorized = []string{s.Key.Line}
	}
	s.Authorize(t, options.Authorized...)
	if options.HostKeys == nil {
		options.HostKeys = [][]byte{NewKey(t).PEM}
	}
	first, err := ssh.ParsePrivateKey(options.HostKeys[0])
	testenv.Must(t, err)
	s.HostKey = first.PublicKey()
	var config []string
	for i, key := range options.HostKeys {
		name := "ssh_host_ed25519_key" + strings.Repeat("_", i)
		testenv.Must(t, os.WriteFile(filepath.Join(s.Etc, name), key, 0o600))
		config = append(config, "HostKey /etc/ssh/"+name)
	}
	config = append(append(config, options.Config...), "AuthorizedKeysFile /etc/ssh/authorized_keys", "StrictModes no",
		"UsePAM no", "PasswordAuthentication no", "KbdInteractiveAuthentication no", "PrintMotd no", "PrintLastLog no",
		"PidFile /run/sshd.pid", "LogLevel VERBOSE")

	// Another test may take a free port first.
	for range 5 {
		s.Port = cmp.Or(options.Port, testenv.FreePort(t, s.Host))
		text := fmt.Sprintf("ListenAddress %s\n%s\n", s.Address(), strings.Join(config, "\n"))
		testenv.Must(t, os.WriteFile(filepath.Join(s.Etc, "sshd_config"), []byte(text), 0o644))
		if err = s.launch(t); err == nil {
			t.Cleanup(s.Stop)
			return s
		}
	}
	t.Fatalf("start sshd: %v\n%s", err, s.Log())
	return nil
}

func (s *Server) launch(t testing.TB) error {
	t.Helper()
	// The server lasts as long as the script's stdin, so it ends with the test's process however that ends.
	cmd := exec.Command(testenv.Program(t, "unshare"), //nolint:noctx // Stop ends it, and waits.
		"--mount", "--pid", "--fork", "--mount-proc", "bash", "-c", startScript, "start", s.dir)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdin, err := cmd.StdinPipe()
	testenv.Must(t, err)
	stdout, err := cmd.StdoutPipe()
	testenv.Must(t, err)
	testenv.Must(t, cmd.Start())
	s.stop = func() {
		stdin.Close()
		_ = cmd.Wait() // A second call fails, and has nothing to wait for.
	}
	if _, err := bufio.NewReader(stdout).ReadString('\n'); err != nil {
		s.stop()
		return fmt.Errorf("%w: %s", err, &stderr)
	}
	return nil
}

// Stop ends the server and all that runs in it.
func (s *Server) Stop() { s.stop() }

// Address returns HOST:PORT.
func (s *Server) Address() string { return net.JoinHostPort(s.Host, strconv.Itoa(s.Port)) }

// Authorize replaces the lines of authorized_keys.
func (s *Server) Authorize(t testing.TB, lines ...string) {
	t.Helper()
	testenv.Must(t, os.WriteFile(filepath.Join(s.Etc, "authorized_keys"), []byte(strings.Join(lines, "\n")+"\n"), 0o644))
}

// Log returns what sshd has logged.
func (s *Server) Log() string {
	text, _ := os.ReadFile(filepath.Join(s.Etc, "log"))
	return string(text)
}
