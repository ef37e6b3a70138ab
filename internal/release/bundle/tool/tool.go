// Package tool runs the package managers that bundles are made with.
package tool

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/secret"
)

const shownLines = 12

// Tool is a program on this computer.
type Tool struct {
	Name string
	// Install tells a user who lacks it what to do.
	Install string
	Env     []string
}

// Run returns the program's output. An error holds the last lines that it printed.
func (t Tool) Run(ctx context.Context, args ...string) ([]byte, error) {
	var stdout, stderr bytes.Buffer
	command := exec.CommandContext(ctx, t.Name, args...)
	command.Env = append(append(os.Environ(), "LC_ALL=C"), t.Env...)
	command.Stdout, command.Stderr = &stdout, &stderr
	// Its children may outlive it and hold the pipes.
	command.WaitDelay = 5 * time.Second
	err := command.Run()
	switch {
	case err == nil:
		return stdout.Bytes(), nil
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case errors.Is(err, exec.ErrNotFound):
		return nil, fmt.Errorf("%s is not on PATH: %s", t.Name, t.Install)
	}
	lines := strings.Split(strings.TrimSpace(stdout.String()+stderr.String()), "\n")
	last := strings.Join(lines[max(0, len(lines)-shownLines):], "\n")
	return nil, fmt.Errorf("%s: %w:\n%s", t.Name, err, new(secret.Redactor).Redact(last))
}
