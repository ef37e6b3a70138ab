// Package kmod loads modules into this computer's kernel.
package kmod

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
)

// Available returns an error unless a module could be loaded. It loads nothing.
func Available(ctx context.Context, name string) error { return modprobe(ctx, "--dry-run", name) }

// Load loads a module with those that it depends on, until the computer restarts.
func Load(ctx context.Context, name string) error { return modprobe(ctx, name) }

func modprobe(ctx context.Context, args ...string) error {
	program, err := exec.LookPath("modprobe")
	if err != nil {
		// Debian leaves the folder out of PATH for users, and after a plain su.
		program = "/sbin/modprobe"
	}
	if output, err := exec.CommandContext(ctx, program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("modprobe %s: %w", strings.Join(args, " "), withOutput(err, output))
	}
	return nil
}

func withOutput(err error, output []byte) error {
	if said := strings.TrimSpace(string(output)); said != "" {
		return fmt.Errorf("%s: %w", said, err)
	}
	return err
}
