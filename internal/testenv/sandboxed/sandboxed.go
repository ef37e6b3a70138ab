// Package sandboxed gives tests a remote.Runner over a throw-away root: an overlay on this computer's, in mount, UTS,
// PID, IPC and network namespaces of its own. Nothing boots there. systemctl, and the programs that would act on the
// shared kernel, are stand-ins that record their calls.
package sandboxed

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/testenv"
)

var (
	//go:embed root.sh
	rootScript string
	//go:embed systemctl.sh
	systemctl string
)

const searchPath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Host is one throw-away root. The stand-in for systemctl keeps a file for each unit under /run/sandbox/active and
// enabled, fails to start those under /run/sandbox/broken, and is still booting while /run/sandbox/booting names a
// unit. The host is a container if /run/systemd/container exists.
type Host struct {
	t   testing.TB
	pid int
}

// New makes a root that ends with the test, along with every process in it.
func New(t testing.TB) *Host {
	t.Helper()
	testenv.Root(t)
	testenv.Program(t, "nsenter")
	holder := exec.CommandContext(context.WithoutCancel(t.Context()), testenv.Program(t, "unshare"),
		"--mount", "--uts", "--ipc", "--net", "--pid", "--fork", "--kill-child", "bash", "-c", rootScript, "root", t.TempDir())
	holder.Env = []string{searchPath}
	var stderr bytes.Buffer
	holder.Stderr = &stderr
	hold, err := holder.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	ready, err := holder.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := holder.Start(); err != nil {
		t.Fatal(err)
	}
	end := func() {
		hold.Close()
		_ = holder.Wait()
	}
	if _, err := bufio.NewReader(ready).ReadString('\n'); err != nil {
		end()
		t.Fatalf("making the throw-away root: %s", &stderr)
	}
	t.Cleanup(end)

	h := &Host{t: t}
	if h.pid, err = childOf(holder.Process.Pid); err != nil {
		t.Fatal(err)
	}
	script := install("/usr/bin/systemctl", systemctl) +
		install("/usr/local/sbin/systemd-detect-virt", "#!/bin/sh\ntest -e /run/systemd/container\n") +
		stub("journalctl", `echo "the journal of $*"`)
	for _, name := range []string{"modprobe", "swapon", "swapoff"} {
		script += stub(name, "")
	}
	h.Sh(script)
	return h
}

func childOf(pid int) (int, error) {
	child, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", pid))
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.TrimSpace(string(child)))
}

func install(path, content string) string {
	return fmt.Sprintf("rm -f %[1]s; printf %%s %[2]s >%[1]s; chmod 755 %[1]s\n", remote.Quote(path), remote.Quote(content))
}

func stub(name, script string) string {
	return install("/usr/local/sbin/"+name, "#!/bin/bash\necho \""+name+" $*\" >>/run/sandbox/calls\n"+script+"\n")
}

// Run runs a command as root in the throw-away root. When ctx ends, its process group is killed.
func (h *Host) Run(ctx context.Context, command remote.Command) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(command.Timeout, remote.DefaultTimeout))
	defer cancel()
	reader := fmt.Sprintf(`set -euo pipefail; IFS= read -r -N %d script; eval "$script"`, len(command.Script))
	cmd := exec.CommandContext(ctx, "nsenter", "--target", strconv.Itoa(h.pid), "--mount", "--uts", "--ipc", "--net", "--pid",
		"setsid", "setpriv", "--bounding-set=-sys_module,-sys_time,-sys_boot,-sys_rawio,-mknod", "bash", "-c", reader)
	cmd.Env = []string{searchPath, "LC_ALL=C", "HOME=/root"}
	// nsenter must live to reap the script: the namespace cannot end while it has a process that nobody has reaped.
	cmd.Cancel = func() error {
		script, err := childOf(cmd.Process.Pid)
		if err != nil {
			return err
		}
		return syscall.Kill(-script, syscall.SIGKILL)
	}
	cmd.WaitDelay = 10 * time.Second
	cmd.Stdin = strings.NewReader(command.Script)
	if command.Stdin != nil {
		cmd.Stdin = io.MultiReader(cmd.Stdin, command.Stdin)
	}
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if command.Stdout != nil {
		cmd.Stdout = command.Stdout
	}
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		return nil, err
	}
	defer self.Close()
	cmd.ExtraFiles = []*os.File{self}
	if err := cmd.Run(); err != nil {
		if status := cmd.ProcessState.ExitCode(); status > 0 {
			return nil, &remote.ExitError{Host: "sandbox", Step: command.Step, Status: status, Stderr: strings.TrimSpace(stderr.String())}
		}
		return nil, fmt.Errorf("sandbox: %s: %w: %s", command.Step, err, bytes.TrimSpace(stderr.Bytes()))
	}
	return stdout.Bytes(), nil
}

// Sh runs a script and returns its output. The test ends if it fails.
func (h *Host) Sh(script string) string {
	h.t.Helper()
	out, err := h.Run(h.t.Context(), remote.Command{Step: script, Script: script})
	if err != nil {
		h.t.Fatal(err)
	}
	return string(out)
}

// Stub puts a bash script on PATH in place of a program. Its calls are recorded.
func (h *Host) Stub(name, script string) {
	h.t.Helper()
	h.Sh(stub(name, script))
}

// Write makes a file, and the folders above it.
func (h *Host) Write(path, content string) {
	h.t.Helper()
	h.Sh(fmt.Sprintf(`p=%s; mkdir -p "${p%%/*}/"; printf %%s %s >"$p"`, remote.Quote(path), remote.Quote(content)))
}

// Bring copies a program that needs no other file to path. The root shows only what is on this computer's first file
// system, and nothing of /tmp.
func (h *Host) Bring(program, path string) {
	h.t.Helper()
	file, err := os.Open(testenv.Program(h.t, program))
	if err == nil {
		defer file.Close()
		_, err = h.Run(h.t.Context(), remote.Command{Script: "install -D /dev/stdin " + remote.Quote(path), Stdin: file})
	}
	if err != nil {
		h.t.Fatal(err)
	}
}

// Read returns a file's content.
func (h *Host) Read(path string) string {
	h.t.Helper()
	return h.Sh("cat " + remote.Quote(path))
}

// Exists reports whether there is anything at path, if only a broken link.
func (h *Host) Exists(path string) bool {
	h.t.Helper()
	return h.Sh(fmt.Sprintf("if [ -e %[1]s ] || [ -L %[1]s ]; then echo yes; fi", remote.Quote(path))) != ""
}

// Calls returns the calls of stand-ins since it was last asked, one a line.
func (h *Host) Calls() string {
	h.t.Helper()
	return h.Sh("cat /run/sandbox/calls; : >/run/sandbox/calls")
}

// Socket returns the name by which the test itself can listen on a Unix socket at path.
func (h *Host) Socket(path string) string { return fmt.Sprintf("/proc/%d/root%s", h.pid, path) }

// NetworkNamespace returns the path by which a thread of the test can enter the root's network.
func (h *Host) NetworkNamespace() string { return fmt.Sprintf("/proc/%d/ns/net", h.pid) }
