//go:build !linux

package loopback

import "syscall"

// DiesWithParent does nothing here: only Linux has the means.
func DiesWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{} }
