package main

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/sandboxed"
	"github.com/strake-k8s/strake/internal/testenv/sshd"
)

// TestMain lets the test binary stand in for the program.
func TestMain(m *testing.M) {
	if os.Getenv("BE_STRAKE") == withoutLag {
		mainWithoutLag()
	}
	if os.Getenv("BE_STRAKE") != "" {
		main()
	}
	os.Exit(m.Run())
}

// project is a folder in which a user runs strake.
type project struct {
	t   *testing.T
	dir string
}

func newProject(t *testing.T) project { return project{t: t, dir: t.TempDir()} }

func (p project) path(name string) string { return filepath.Join(p.dir, name) }

func (p project) write(name, content string) {
	p.t.Helper()
	testenv.Must(p.t, os.WriteFile(p.path(name), []byte(content), 0o600))
}

func (p project) read(name string) string {
	p.t.Helper()
	data, err := os.ReadFile(p.path(name))
	testenv.Must(p.t, err)
	return string(data)
}

// run is one run of strake.
type run struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr bytes.Buffer
}

func (p project) command(args ...string) *run {
	r := &run{t: p.t, Cmd: exec.CommandContext(p.t.Context(), os.Args[0], args...)}
	r.Dir, r.Stdout, r.Stderr = p.dir, &r.stdout, &r.stderr
	r.Env = append(os.Environ(), "BE_STRAKE=1", "HOME="+p.path("home"), "XDG_CONFIG_HOME=", "XDG_CACHE_HOME=",
		"STRAKE_CACHE_DIR=", "STRAKE_BUNDLE_FROM=")
	return r
}

func (p project) start(args ...string) *run {
	p.t.Helper()
	r := p.command(args...)
	testenv.Must(p.t, r.Start())
	return r
}

// ends waits for the run to exit, and checks its status and that the output has each of want.
func (r *run) ends(status int, want ...string) *run {
	r.t.Helper()
	if err := r.Wait(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		r.t.Fatal(err)
	}
	output := r.stdout.String() + r.stderr.String()
	if got := r.ProcessState.ExitCode(); got != status {
		r.t.Fatalf("strake %s: exit status %d, want %d\n%s", strings.Join(r.Args[1:], " "), got, status, output)
	}
	for _, text := range want {
		if !strings.Contains(output, text) {
			r.t.Fatalf("strake %s: %q is not in\n%s", strings.Join(r.Args[1:], " "), text, output)
		}
	}
	return r
}

func (p project) strake(status int, args string, want ...string) *run {
	p.t.Helper()
	return p.start(strings.Fields(args)...).ends(status, want...)
}

// machine is an existing host: a throw-away root with a real sshd, at a port on loopback.
type machine struct {
	*sandboxed.Host
	port        int
	connections atomic.Int32
}

func newMachine(t *testing.T, number int, key sshd.Key) *machine {
	t.Helper()
	m := &machine{Host: sandboxed.New(t)}
	m.ServeSystemd()
	m.Write("/etc/machine-id", fmt.Sprintf("%032d\n", number))
	m.Write("/root/.ssh/authorized_keys", key.Line+"\n")
	m.Write("/root/.bashrc", "")
	m.Write("/run/sshd_config", "HostKey /run/host_key\nLogLevel VERBOSE\n")
	m.Sh(fmt.Sprintf(`ssh-keygen -q -t ed25519 -N '' -f /run/host_key; mkdir -p /run/sshd; usermod -p '*' root
ip link add eth0 type bridge; ip address add 192.0.2.%d/24 dev eth0; ip link set eth0 up`, number))

	serve := "exec " + testenv.Program(t, "sshd") + " -i -f /run/sshd_config -E /run/sshd.log"
	m.port = testenv.Serve(t, func(conn net.Conn) {
		m.connections.Add(1)
		_, _ = m.Run(t.Context(), remote.Command{Script: serve, Stdin: conn, Stdout: conn})
	}).Port
	return m
}

// rack returns a project with two existing hosts, and a way to write its file with settings for both.
func rack(t *testing.T) (p project, machines [2]*machine, describe func(defaults string)) {
	t.Helper()
	p, key := newProject(t), sshd.NewKey(t)
	for i := range machines {
		machines[i] = newMachine(t, 11+i, key)
	}
	return p, machines, func(defaults string) {
		p.write("cluster.yaml", fmt.Sprintf(`apiVersion: strake/v1
kind: Cluster
name: rack
provider: {hosts: {}}
ssh: {privateKey: %q, hostKeys: accept-new}
kubernetes: {install: false}
inventory: {path: inventory.ini}
defaults: {%s}
pools:
  all:
    nodes:
      one: {address: 127.0.0.1, ssh: {port: %d}, extraHostnames: [first]}
      two: {address: 127.0.0.1, ssh: {port: %d}}
`, key.File, defaults, machines[0].port, machines[1].port))
	}
}
