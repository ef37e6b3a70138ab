//go:build !linux

package agent

import (
	"errors"
	"os/exec"
)

// Strake imports this package for its types on every platform, but the handlers run only on Linux.

func readKernel(*Facts) error            { return errors.ErrUnsupported }
func asUser(account, func() error) error { return errors.ErrUnsupported }
func endWithUs(*exec.Cmd)                {}
func setHostname(string) error           { return errors.ErrUnsupported }
