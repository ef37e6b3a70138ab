package cplane

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/wait"
)

// Process is a server that is killed when its test ends. A failed test shows the end of its output.
type Process struct {
	path, log string
	args      []string
	cmd       *exec.Cmd
	ended     chan struct{}
}

// Run starts a program, given by name or path.
func Run(t testing.TB, program string, args ...string) *Process {
	t.Helper()
	p := &Process{path: testenv.Program(t, program), args: args, log: filepath.Join(t.TempDir(), "log")}
	p.Start(t)
	t.Cleanup(func() {
		p.Kill()
		if output, err := os.ReadFile(p.log); err == nil && t.Failed() {
			t.Logf("%s ended with:\n%s", program, output[max(0, len(output)-2000):])
		}
	})
	return p
}

// Start runs the program again after Kill.
func (p *Process) Start(t testing.TB) {
	t.Helper()
	log, err := os.OpenFile(p.log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	testenv.Must(t, err)
	defer log.Close()
	// It may outlive the subtest that starts it again.
	cmd, ended := exec.CommandContext(context.WithoutCancel(t.Context()), p.path, p.args...), make(chan struct{})
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, diesWithParent()
	testenv.Must(t, cmd.Start())
	p.cmd, p.ended = cmd, ended
	go func() {
		_ = cmd.Wait() // The log says why.
		close(ended)
	}()
}

// Kill ends the process at once and waits until it is gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // It may have ended already.
	<-p.ended
}

// Await fails the test unless ready returns nil while the process lives.
func (p *Process) Await(t testing.TB, ready func(context.Context) error) {
	t.Helper()
	testenv.Must(t, wait.Until(t.Context(), 5*time.Minute, wait.Interval, func(ctx context.Context) error {
		select {
		case <-p.ended:
			return wait.Final(errors.New(p.path + " exited"))
		default:
			return ready(ctx)
		}
	}))
}

// FreeAddress returns a loopback host:port to listen on.
func FreeAddress(t testing.TB) string {
	t.Helper()
	return fmt.Sprint("127.0.0.1:", testenv.FreePort(t, "127.0.0.1"))
}
