package access

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/state"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/sshd"
	"github.com/strake-k8s/strake/internal/wait"
)

// disk is a state's backend that can be made to fail at a write, as a killed process would.
type disk struct {
	mu       sync.Mutex
	snapshot []byte
	journal  [][]byte
	// failAt fails the first entry that holds this text.
	failAt string
}

func (d *disk) Load() ([]byte, [][]byte, error) { return d.snapshot, d.journal, nil }
func (d *disk) Remove() error                   { return d.Replace(nil) }

func (d *disk) Replace(snapshot []byte) error {
	d.snapshot, d.journal = snapshot, nil
	return nil
}

func (d *disk) Append(entry []byte) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.failAt != "" && strings.Contains(string(entry), d.failAt) {
		d.failAt = ""
		return errors.New("killed")
	}
	d.journal = append(d.journal, entry)
	return nil
}

// fixture is what outlasts one run of Strake.
type fixture struct {
	t       *testing.T
	disk    *disk
	network *sshd.Network
	keyDir  string
	adopts  bool
}

func newFixture(t *testing.T, adopts bool) *fixture {
	return &fixture{t: t, disk: &disk{}, network: &sshd.Network{}, keyDir: t.TempDir(), adopts: adopts}
}

// run begins a new run of Strake.
func (w *fixture) run() *Access {
	w.t.Helper()
	store, err := state.Open(w.disk)
	testenv.Must(w.t, err)
	a := New(Options{Cluster: "demo", Store: store, Dial: w.network.Dial, ExistingHosts: w.adopts, KeyDir: w.keyDir})
	w.t.Cleanup(func() { a.Close() })
	return a
}

// create does what a provider does with Boot.
func (w *fixture) create(a *Access, id string, options sshd.Options) (*sshd.Server, config.Node, provider.Machine) {
	w.t.Helper()
	boot, err := a.Boot(config.Node{})
	testenv.Must(w.t, err)
	options.HostKeys = [][]byte{boot.HostKey("token-" + id)}
	options.Authorized = []string{boot.AuthorizedKey}
	server := sshd.Start(w.t, options)
	node := config.Node{Name: "node1"}
	node.SSH = v1.SSH{User: sshd.Admin, Port: server.Port}
	return server, node, provider.Machine{ID: id, Node: node.Name, BootToken: "token-" + id, Address: server.Host}
}

// existing describes a server as the hosts provider would, with a known_hosts file of these lines.
func existing(t *testing.T, server *sshd.Server, policy v1.HostKeyPolicy, lines ...string) (config.Node, provider.Machine) {
	t.Helper()
	node := config.Node{Name: "node1"}
	node.SSH = v1.SSH{User: "root", Port: server.Port, PrivateKey: server.Key.File, HostKeys: policy,
		KnownHosts: filepath.Join(t.TempDir(), "known_hosts")}
	if lines != nil {
		testenv.Must(t, os.WriteFile(node.SSH.KnownHosts, []byte(strings.Join(lines, "\n")+"\n"), 0o600))
	}
	return node, provider.Machine{ID: node.Name, Node: node.Name, Address: server.Host}
}

func known(address string, key ssh.PublicKey) string { return knownhosts.Line([]string{address}, key) }

// served returns the host key that a new connection meets.
func served(t *testing.T, server *sshd.Server) ssh.PublicKey {
	t.Helper()
	var key ssh.PublicKey
	eventually(t, func(context.Context) error {
		_, err := ssh.Dial("tcp", server.Address(), &ssh.ClientConfig{
			HostKeyCallback: func(_ string, _ net.Addr, offered ssh.PublicKey) error {
				key = offered
				return errors.New("seen")
			},
		})
		if key == nil {
			return err
		}
		return nil
	})
	return key
}

func execute(t *testing.T, conn *remote.Conn, script string) string {
	t.Helper()
	out, err := conn.Run(t.Context(), remote.Command{Step: "test", Script: script})
	testenv.Must(t, err)
	return string(out)
}

func connect(t *testing.T, a *Access, node config.Node, m provider.Machine) *remote.Conn {
	t.Helper()
	conn, err := a.Connect(t.Context(), node, m)
	testenv.Must(t, err)
	return conn
}

func refused(t *testing.T, a *Access, node config.Node, m provider.Machine, parts ...string) {
	t.Helper()
	_, err := a.Connect(t.Context(), node, m)
	if _, ok := errors.AsType[*remote.HostKeyError](err); !ok {
		t.Fatalf("want a HostKeyError, got: %v", err)
	}
	testenv.WantError(t, err, parts...)
}

func eventually(t *testing.T, try func(context.Context) error) {
	t.Helper()
	testenv.Must(t, wait.Until(t.Context(), 2*time.Minute, 20*time.Millisecond, try))
}

func logged(t *testing.T, server *sshd.Server, text string) {
	t.Helper()
	eventually(t, func(context.Context) error {
		if !strings.Contains(server.Log(), text) {
			return fmt.Errorf("the log lacks %q:\n%s", text, server.Log())
		}
		return nil
	})
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %#v, want %#v", got, want)
	}
}
