//go:build vm && linux

// Package vm tests what needs a kernel of its own, in a Debian 13 guest. `make test-vm` runs it, with the mirror.
// With -short it installs no Kubernetes, and needs no mirror.
package vm

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/wait"
	"github.com/strake-k8s/strake/test/lab"
	"github.com/strake-k8s/strake/test/vm/guest"
)

const program = "../../bin/strake"

// machine is a test's guest. If the test fails, its logs are kept in bin/vm-logs.
type machine struct {
	*guest.Guest
	t *testing.T
}

func newLab(t *testing.T, file string) lab.Lab {
	t.Helper()
	testenv.Root(t)
	testenv.Program(t, "qemu-system-x86_64")
	if !testing.Short() && os.Getenv("STRAKE_MIRROR") == "" {
		t.Fatal("there is no mirror, so run this with `make test-vm`")
	}
	l, err := lab.New(program, t.TempDir(), file)
	testenv.Must(t, err)
	l.Env = []string{"STRAKE_BUNDLE_FROM=upstream"}
	return l
}

func findImage(t *testing.T) guest.Image {
	t.Helper()
	image, err := guest.Find()
	testenv.Must(t, err)
	return image
}

func boot(t *testing.T, devices ...string) machine {
	t.Helper()
	g, err := guest.Start(t.Context(), findImage(t), t.TempDir(), devices...)
	testenv.Must(t, err)
	m := machine{g, t}
	t.Cleanup(func() {
		ctx := context.WithoutCancel(t.Context())
		if t.Failed() {
			m.keepLogs(ctx)
		}
		testenv.Must(t, g.Stop(ctx))
	})
	m.stage(fmt.Sprint("boot, with KVM: ", guest.HasKVM()))
	testenv.Must(t, g.AwaitBoot(t.Context()))
	return m
}

// diagnosis reads the guest, and each local machine in it.
const diagnosis = `set +e
report='systemctl --failed --no-pager; findmnt --real; cat /proc/swaps; ip -brief address; journalctl --no-pager -o short-precise
tail -n 60 /var/log/pods/*/*/*.log'
uptime; free -m; lsmod; ls -l /dev/disk/by-id; sh -c "$report"
for pid in /srv/machines/*/machines/*/pid; do
  [ -e "$pid" ] || continue
  echo "==== $pid"; cat "${pid%pid}console.log"; nsenter --all --target "$(cat "$pid")" sh -c "$report"
done`

func (m machine) keepLogs(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	// Whatever it printed is of use, even if the guest no longer answers.
	journal, _ := m.Command(ctx, diagnosis).CombinedOutput()
	console, err := os.ReadFile(m.Console)
	dir, _ := filepath.Abs(filepath.Join(filepath.Dir(program), "vm-logs", m.t.Name()))
	err = errors.Join(err, os.MkdirAll(dir, 0o755))
	for name, text := range map[string][]byte{"console.log": console, "journal.log": journal} {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), text, 0o600))
		lines := strings.Split(strings.TrimSpace(string(text)), "\n")
		m.t.Logf("%s ends:\n%s", filepath.Join(dir, name), strings.Join(lines[max(0, len(lines)-30):], "\n"))
	}
	if err != nil {
		m.t.Errorf("keep the logs: %v", err)
	}
}

func (m machine) stage(name string) {
	m.t.Helper()
	m.t.Logf("%s %s", time.Now().Format(time.TimeOnly), name)
}

func (m machine) run(script string) string {
	m.t.Helper()
	output, err := m.Run(m.t.Context(), script)
	testenv.Must(m.t, err)
	return output
}

// prints checks a script's output.
func (m machine) prints(script, want string) {
	m.t.Helper()
	if got := m.run(script); got != want {
		m.t.Fatalf("%s\nprints %q, want %q", script, got, want)
	}
}

// follow runs a long command with its output in the test's log as it comes, and returns that output.
func (m machine) follow(command *exec.Cmd) string {
	m.t.Helper()
	var output bytes.Buffer
	both := io.MultiWriter(&output, m.t.Output())
	command.Stdout, command.Stderr = both, both
	testenv.Must(m.t, command.Run())
	return output.String()
}

func (m machine) eventually(check func(context.Context) error) {
	m.t.Helper()
	testenv.Must(m.t, wait.Until(m.t.Context(), 10*time.Minute, 10*time.Second, check))
}

// emptyPlan returns an error unless a command prints a plan with no change, as JSON.
func emptyPlan(command *exec.Cmd) error {
	output, err := lab.Output(command)
	if err != nil {
		return err
	}
	var plan engine.Plan
	if err := json.Unmarshal([]byte(output), &plan); err != nil {
		return err
	}
	if len(plan.Changes) > 0 {
		return fmt.Errorf("the plan is not empty:\n%s", output)
	}
	return nil
}
