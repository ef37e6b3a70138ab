package cplane

import "syscall"

// diesWithParent leaves no server behind when a test binary times out or is killed.
func diesWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
