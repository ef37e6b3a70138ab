package loopback

import "syscall"

// DiesWithParent leaves no server behind when this process is killed.
func DiesWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
