// Package machine runs one system container. All that it knows of a machine is in the machine's folder and in the
// kernel, so any later process can carry on from wherever an earlier one was killed.
package machine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/provider/local/cgroup"
	"github.com/strake-k8s/strake/internal/provider/local/mounts"
	"github.com/strake-k8s/strake/internal/provider/local/network"
	"github.com/strake-k8s/strake/internal/wait"
)

// The contents of a machine's folder.
const (
	upperFolder = "upper" // its changes to the image
	workFolder  = "work"  // overlayfs' own
	varFolder   = "var"   // its /var, which is no overlay, since containerd's overlays cannot stand on one
	diskFolder  = "disks"
	rootFolder  = "rootfs" // a mount point
	runcFolder  = "runc"   // runc's state
	specFile    = "config.json"
	logFile     = "console.log"
	pidFile     = "pid"     // its first process, as runc wrote it
	haltingFile = "halting" // the pid file, from when a stop begins until it is complete
)

// These locks are for the whole host, whatever the cluster and its folder.
const (
	teardownLock = "/run/strake-teardown.lock"
	loopLock     = "/run/strake-loop.lock"
)

// Machine is one machine.
type Machine struct {
	ID string
	// Folder has no symbolic link in its path.
	Folder string
	// Image is the root that it was made from.
	Image   string
	Address netip.Addr
	Network Network
	// BareLinks leaves "strake-" off its disks' names under /dev/disk/by-id.
	BareLinks bool
}

// Network connects a machine, and takes that back in two steps: its traffic ends first, and its links go last.
type Network interface {
	Plug(network.Port) error
	Cut(network.Port) error
	Unplug(network.Port) error
}

// Hardware is what can change without a new machine.
type Hardware struct {
	cgroup.Limits

	// Disks are sizes in bytes, by name.
	Disks map[string]int64 `json:"disks,omitempty"`
	// Mounts are folders of the host, by their paths in the machine. Only Start changes them.
	Mounts map[string]v1.Mount `json:"mounts,omitempty"`
}

func (m Machine) path(name string) string { return filepath.Join(m.Folder, name) }

func (m Machine) namespace() mounts.Namespace { return mounts.Namespace(m.path("netns")) }

// Written returns where this computer has a file that the machine has written to its root, outside /var.
func (m Machine) Written(name string) string { return filepath.Join(m.path(upperFolder), name) }

// Port returns the machine's connection to the network.
func (m Machine) Port() network.Port {
	return network.Port{ID: m.ID, Namespace: m.namespace(), Address: m.Address}
}

func (m Machine) readPID(file string) int {
	text, _ := os.ReadFile(m.path(file))
	pid, _ := strconv.Atoi(string(text))
	return pid
}

// Running reports whether the machine is up. A process that merely has the same number, as one may after a restart of
// the host, is not in the machine's namespace.
func (m Machine) Running() bool { return m.namespace().Holds(m.readPID(pidFile)) }

// Halting reports whether a stop has begun and is not complete.
func (m Machine) Halting() bool { return exists(m.path(haltingFile)) }

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// Held is a machine whose lock this process holds.
type Held struct {
	Machine

	// lock is handed on to runc, so that one which outlives a killed Strake still keeps the next one waiting.
	lock *os.File
}

// Hold runs work while holding the machine's lock.
func (m Machine) Hold(ctx context.Context, work func(Held) error) error {
	if err := os.MkdirAll(m.Folder, 0o700); err != nil {
		return err
	}
	folder, err := os.Open(m.Folder)
	if err != nil {
		return err
	}
	defer folder.Close()
	err = wait.Until(ctx, 10*time.Minute, 20*time.Millisecond, func(context.Context) error {
		return unix.Flock(int(folder.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	})
	if err != nil {
		return fmt.Errorf("another Strake, or a runc that one left, holds %s: %w", m.Folder, err)
	}
	// Closing would not be enough while a child still had its copy.
	defer func() { _ = unix.Flock(int(folder.Fd()), unix.LOCK_UN) }()
	return work(Held{m, folder})
}

// Adjust changes the hardware of a running machine.
func (h Held) Adjust(ctx context.Context, hardware Hardware) error {
	if err := cgroup.Find(h.ID).Limit(hardware.Limits); err != nil {
		return err
	}
	devices, err := h.attachDisks(ctx, hardware.Disks)
	if err != nil {
		return err
	}
	return h.plugDisks(fmt.Sprintf("/proc/%d/root/dev", h.readPID(pidFile)), devices)
}

// Erase removes all the files of a machine that has been stopped.
func (h Held) Erase() error { return mounts.RemoveAll(h.Folder) }
