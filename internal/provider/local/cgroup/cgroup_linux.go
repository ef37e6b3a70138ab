// Package cgroup finds, limits, empties and removes a machine's cgroups, under version 1 or 2.
package cgroup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/strake-k8s/strake/internal/wait"
)

const (
	// Root is where cgroups are mounted.
	Root = "/sys/fs/cgroup"
	// Period is the span, in microseconds, over which a machine's CPU time is limited.
	Period = 100_000

	prefix = "strake-"
	// inner holds the machine. Under version 2 the cgroup around it uses every controller, which keeps the host's
	// systemd from switching off those that it does not need itself.
	inner = "machine"
)

// Limits are a machine's size. Zero is no limit.
type Limits struct {
	MilliCPU int64 `json:"milliCPU,omitempty"`
	Memory   int64 `json:"memory,omitempty"`
}

// Quota is the CPU time in each Period.
func (l Limits) Quota() int64 { return l.MilliCPU * Period / 1000 }

// Unified reports whether this computer has version 2 alone.
func Unified() bool {
	var stat unix.Statfs_t
	return unix.Statfs(Root, &stat) == nil && stat.Type == unix.CGROUP2_SUPER_MAGIC
}

// Path returns a machine's cgroupsPath for runc. Under version 1 it is relative, so that the machine stays within the
// caller's limits. Under version 2 a cgroup with processes can have no limited children, so it is at the top.
//
// runc's systemd driver is no option: it turns a list of denied devices into a unit that denies all.
func Path(id string, unified bool) string {
	if unified {
		return filepath.Join("/", prefix+id, inner)
	}
	return filepath.Join(prefix+id, inner)
}

// Group is the folders of one machine's cgroup, one for each hierarchy.
type Group []string

// Find looks for a machine's cgroups by name, since where they are depends on who started the machine.
func Find(id string) Group {
	var group Group
	walk(Root, func(folder string) bool {
		name := filepath.Base(folder)
		if name == prefix+id {
			group = append(group, folder)
		}
		return name != prefix+id
	})
	return group
}

// walk visits folders, parents first, and enters those for which visit is true. They come and go meanwhile.
func walk(folder string, visit func(string) bool) {
	if !visit(folder) {
		return
	}
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if entry.IsDir() {
			walk(filepath.Join(folder, entry.Name()), visit)
		}
	}
}

func (g Group) folders() []string {
	var all []string
	for _, top := range g {
		walk(top, func(folder string) bool {
			all = append(all, folder)
			return true
		})
	}
	return all
}

// write sets a file that the hierarchy may not have.
func write(folder, name, value string) error {
	file, err := os.OpenFile(filepath.Join(folder, name), os.O_WRONLY|os.O_TRUNC, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.WriteString(value)
	return err
}

// Limit changes the limits of a running machine.
func (g Group) Limit(limits Limits) error {
	or := func(value int64, none string) string {
		if value == 0 {
			return none
		}
		return strconv.FormatInt(value, 10)
	}
	for _, top := range g {
		folder := filepath.Join(top, inner)
		if err := CheckMemory(limits.Memory, unreclaimable(folder)); err != nil {
			return err
		}
		if err := errors.Join(
			write(folder, "memory.max", or(limits.Memory, "max")),
			write(folder, "memory.limit_in_bytes", or(limits.Memory, "-1")),
		); err != nil {
			return fmt.Errorf("set machine.memory, which cannot go below what the machine is using: %w", err)
		}
		if err := errors.Join(
			write(folder, "cpu.max", fmt.Sprint(or(limits.Quota(), "max"), " ", Period)),
			write(folder, "cpu.cfs_quota_us", or(limits.Quota(), "-1")),
		); err != nil {
			return fmt.Errorf("set machine.cpu, which cannot go below the limit of one of its pods: %w", err)
		}
	}
	return nil
}

// Processes returns all that is in the group.
func (g Group) Processes() []int {
	var pids []int
	for _, folder := range g.folders() {
		list, _ := os.ReadFile(filepath.Join(folder, "cgroup.procs"))
		for field := range strings.FieldsSeq(string(list)) {
			// A process outside the caller's PID namespace is listed as 0, which to kill means the caller's group.
			if pid, _ := strconv.Atoi(field); pid > 0 {
				pids = append(pids, pid)
			}
		}
	}
	slices.Sort(pids)
	return slices.Compact(pids)
}

// Remove thaws the group, kills what is in it, waits until it is empty, and removes it.
func (g Group) Remove(ctx context.Context) error {
	return wait.Until(ctx, time.Minute, 20*time.Millisecond, func(context.Context) error {
		// Under version 1 a frozen process does not die, and runc freezes a pod for a moment whenever it updates it.
		for _, folder := range g.folders() {
			_ = write(folder, "freezer.state", "THAWED")
		}
		if pids := g.Processes(); len(pids) > 0 {
			for _, pid := range pids {
				_ = unix.Kill(pid, unix.SIGKILL)
			}
			return fmt.Errorf("%d of its processes have not ended, such as %d", len(pids), pids[0])
		}
		for _, folder := range slices.Backward(g.folders()) {
			if err := unix.Rmdir(folder); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return &fs.PathError{Op: "remove the cgroup", Path: folder, Err: err}
			}
		}
		return nil
	})
}
