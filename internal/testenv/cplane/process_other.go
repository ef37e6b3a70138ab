//go:build !linux

package cplane

import "syscall"

func diesWithParent() *syscall.SysProcAttr { return nil }
