// Package system is what strake-node's handlers use to act on the host that they run on: files, locks, programs and systemd.
package system

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// Command prepares a program that inherits the locks of ctx. When ctx ends, it gets SIGTERM and later SIGKILL.
func Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.ExtraFiles = heldLocks(ctx)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 3 * time.Second
	return cmd
}

// Run runs a program and returns its output.
func Run(ctx context.Context, name string, args ...string) ([]byte, error) {
	return Output(Command(ctx, name, args...))
}

// Output runs a command and returns its stdout, unless the command has a writer for that. An error has the program's
// name and the end of its stderr, but neither arguments nor stdout, which may hold secrets. It wraps *exec.ExitError.
func Output(cmd *exec.Cmd) ([]byte, error) {
	var stdout, stderr bytes.Buffer
	if cmd.Stdout == nil {
		cmd.Stdout = &stdout
	}
	cmd.Stderr = &stderr
	// ErrWaitDelay means that the program succeeded, and left a daemon that holds its output open.
	if err := cmd.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return stdout.Bytes(), fmt.Errorf("%s: %w%s", filepath.Base(cmd.Args[0]), err, Tail(stderr.String()))
	}
	return stdout.Bytes(), nil
}

// ExitStatus returns the status of the program that caused err: 0 for nil, and -1 if it did not exit by itself.
func ExitStatus(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	if err != nil {
		return -1
	}
	return 0
}

// Tail returns the last lines of a log, each after a line break, to follow an error's first line. Strake shows 15.
func Tail(log string) string {
	lines := strings.FieldsFunc(log, func(r rune) bool { return r == '\n' || r == '\r' })
	return strings.Join(append([]string{""}, lines[max(0, len(lines)-12):]...), "\n")
}
