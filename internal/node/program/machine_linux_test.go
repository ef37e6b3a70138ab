package program_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"runtime"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"

	hostagent "github.com/strake-k8s/strake/internal/node/host/agent"
	kubeadmagent "github.com/strake-k8s/strake/internal/node/kubeadm/agent"
	"github.com/strake-k8s/strake/internal/node/program"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/node/rpc"
	stageagent "github.com/strake-k8s/strake/internal/node/stage/agent"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/sandboxed"
	"github.com/strake-k8s/strake/internal/testenv/sshd"
	"github.com/strake-k8s/strake/internal/wait"
)

// The test's own program plays three parts: the tests, strake-node on a machine, and a Strake that can be killed.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == strakeCommand {
		if err := runStrake(os.Args[2:]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	sandboxed.Main(m, hostagent.Handlers, stageagent.Handlers, kubeadmagent.Handlers)
}

// compressed is the test's own program, as Strake would embed it.
var compressed = sync.OnceValue(func() []byte {
	self, err := os.ReadFile("/proc/self/exe")
	var out bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&out, gzip.HuffmanOnly) // The level is valid.
	_, written := writer.Write(self)
	if err := errors.Join(err, written, writer.Close()); err != nil {
		panic(err)
	}
	return out.Bytes()
})

func embedding(data []byte) fstest.MapFS {
	return fstest.MapFS{"linux/" + runtime.GOARCH + ".gz": {Data: data}}
}

// login is how to reach a machine. The sshd on its own loopback also serves as its bastion.
type login struct {
	namespace, keyFile, user string
	bastion                  bool
}

// client is one run of Strake.
type client struct {
	rpc.Caller

	conn    *remote.Conn
	network *sshd.Network
}

// anyKey trusts the test's own server.
type anyKey struct{}

func (anyKey) Expected() (remote.HostKeys, error) { return remote.HostKeys{}, nil }
func (anyKey) Accept(ssh.PublicKey) error         { return nil }
func (anyKey) Verify(ssh.PublicKey) error         { return nil }

func (l login) connect(files fs.FS) client {
	network := new(sshd.Network)
	dialer := remote.NewDialer(remote.Options{Dial: func(ctx context.Context, kind, address string) (conn net.Conn, err error) {
		var dialing sync.WaitGroup
		dialing.Go(func() {
			// The thread stays locked, so it ends with this goroutine.
			runtime.LockOSThread()
			if err = enter(l.namespace); err == nil {
				conn, err = network.Dial(ctx, kind, address)
			}
		})
		dialing.Wait()
		return conn, err
	}})
	target := remote.Target{Name: "n1", Address: "127.0.0.1:22", User: l.user, Trust: anyKey{}, Identity: remote.Identity{Signers: l.signers}}
	if l.bastion {
		bastion := target
		bastion.Name = "bastion"
		target.Address, target.Via = "127.0.0.2:22", dialer.Conn(bastion)
	}
	conn := dialer.Conn(target)
	return client{program.CallerWith(files, conn), conn, network}
}

func (l login) signers() ([]ssh.Signer, error) {
	key, err := os.ReadFile(l.keyFile)
	if err != nil {
		return nil, err
	}
	signer, err := ssh.ParsePrivateKey(key)
	return []ssh.Signer{signer}, err
}

func enter(namespace string) error {
	file, err := os.Open(namespace)
	if err != nil {
		return err
	}
	defer file.Close()
	return unix.Setns(int(file.Fd()), unix.CLONE_NEWNET)
}

// machine is a throw-away root with a real sshd, and with sudo for the account "operator1".
type machine struct {
	*sandboxed.Host
	login

	t *testing.T
}

func newMachine(t *testing.T) *machine {
	t.Helper()
	t.Parallel()
	testenv.Program(t, "sudo")
	server, key := testenv.Program(t, "sshd"), sshd.NewKey(t)
	h := sandboxed.New(t)
	// No containerd runs here, so it has no images.
	h.Stub("ctr", "")
	h.Write("/run/ssh/authorized_keys", key.Line+"\n")
	h.Write("/run/ssh/config", "HostKey /run/ssh/key\nAuthorizedKeysFile /run/ssh/authorized_keys\nStrictModes no\nUsePAM no\nListenAddress 0.0.0.0\n")
	h.Sh(`for dir in /opt /dev/shm /var/tmp /var/lib/dpkg; do mkdir -p $dir; mount -t tmpfs empty $dir; done
		mkdir -p /run/sshd /var/lib/dpkg/{info,updates}; : >/var/lib/dpkg/status
		rm -rf /var/lib/strake /etc/kubernetes
		echo 127.0.0.1 localhost >/etc/hosts
		echo operator1:x:61001:65534::/:/bin/sh >>/etc/passwd
		printf '%s:*:20000:0:99999:7:::\n' root sshd operator1 >/etc/shadow
		printf 'Defaults env_reset, use_pty, !fqdn, !syslog\noperator1 ALL=(ALL) NOPASSWD: ALL\n' >/etc/sudoers
		ssh-keygen -q -t ed25519 -N '' -f /run/ssh/key
		` + remote.Quote(server) + ` -f /run/ssh/config`)
	m := &machine{h, login{namespace: h.NetworkNamespace(), keyFile: key.File, user: "root"}, t}
	m.await("test -s /run/sshd.pid")
	return m
}

// strake returns a new run of Strake, with a connection of its own.
func (m *machine) strake() client { return m.strakeWith(embedding(compressed())) }

func (m *machine) strakeWith(files fs.FS) client {
	c := m.connect(files)
	m.t.Cleanup(func() { c.conn.Close() })
	return c
}

// await repeats a script until it succeeds.
func (m *machine) await(script string) {
	m.t.Helper()
	testenv.Must(m.t, wait.Until(m.t.Context(), 2*time.Minute, 100*time.Millisecond, func(ctx context.Context) error {
		_, err := m.Run(ctx, remote.Command{Step: script, Script: script})
		return err
	}))
}

func (m *machine) prints(script, want string) {
	m.t.Helper()
	if got := m.Sh(script); got != want {
		m.t.Errorf("%s prints %q, want %q", script, got, want)
	}
}

// hasOneProgram checks that the program's folder holds one version, the link to it, and nothing else.
func (m *machine) hasOneProgram() {
	m.t.Helper()
	m.prints(`cd /opt/strake/node; ls -A | grep -vx "$(readlink -e strake-node | xargs basename)"`, "strake-node\n")
}
