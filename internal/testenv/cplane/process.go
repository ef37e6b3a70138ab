package cplane

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/sandbox/loopback"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/wait"
)

// Process is a server that is killed when its test ends. A failed test shows the end of its output.
type Process struct {
	*loopback.Process

	path, log string
	args      []string
}

// Run starts a program, given by name or path.
func Run(t testing.TB, program string, args ...string) *Process {
	t.Helper()
	p := &Process{path: testenv.Program(t, program), args: args, log: filepath.Join(t.TempDir(), "log")}
	p.Start(t)
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			t.Logf("%s ended with:\n%s", program, p.Tail())
		}
	})
	return p
}

// Start runs the program again after Kill.
func (p *Process) Start(t testing.TB) {
	t.Helper()
	// It may outlive the subtest that starts it again.
	command := exec.CommandContext(context.WithoutCancel(t.Context()), p.path, p.args...)
	command.SysProcAttr = loopback.DiesWithParent()
	started, err := loopback.Start(command, p.log)
	testenv.Must(t, err)
	p.Process = started
}

// Await fails the test unless ready returns nil while the process lives.
func (p *Process) Await(t testing.TB, ready func(context.Context) error) {
	t.Helper()
	testenv.Must(t, wait.Until(t.Context(), 5*time.Minute, wait.Interval, func(ctx context.Context) error {
		if err := p.Failure(); err != nil {
			return wait.Final(err)
		}
		return ready(ctx)
	}))
}

// FreeAddress returns a loopback host:port to listen on.
func FreeAddress(t testing.TB) string {
	t.Helper()
	return fmt.Sprint("127.0.0.1:", testenv.FreePort(t, "127.0.0.1"))
}
