package mounts

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// Here is the calling thread's namespace.
const Here Namespace = "/proc/thread-self/ns/net"

// Namespace is the path of a file that holds a network namespace. A restart of the host leaves the file empty.
type Namespace string

// Exists reports whether the file holds a namespace.
func (n Namespace) Exists() bool {
	var stat unix.Statfs_t
	return unix.Statfs(string(n), &stat) == nil && stat.Type == unix.NSFS_MAGIC
}

// Holds reports whether a process lives in the namespace. One that has begun to exit does not.
func (n Namespace) Holds(pid int) bool {
	pinned, err := os.Stat(string(n))
	if err != nil {
		return false
	}
	theirs, err := os.Stat(fmt.Sprintf("/proc/%d/ns/net", pid))
	return err == nil && os.SameFile(pinned, theirs)
}

// Ensure makes the namespace if the file holds none.
func (n Namespace) Ensure() error {
	if n.Exists() {
		return nil
	}
	if err := os.WriteFile(string(n), nil, 0o600); err != nil {
		return err
	}
	return InNewNamespace(func() error {
		if err := unix.Mount(string(Here), string(n), "", unix.MS_BIND, ""); err != nil {
			return &fs.PathError{Op: "mount a network namespace at", Path: string(n), Err: err}
		}
		return nil
	})
}

// InNewNamespace runs work in a network namespace that ends with it.
func InNewNamespace(work func() error) error {
	return elsewhere(func() error {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("make a network namespace: %w", err)
		}
		return work()
	})
}

// Do runs work inside the namespace. Goroutines that it starts are not inside.
func (n Namespace) Do(work func() error) error {
	target, err := os.Open(string(n))
	if err != nil {
		return err
	}
	defer target.Close()
	return elsewhere(func() error {
		if err := enter(target); err != nil {
			return err
		}
		return work()
	})
}

// Remove lets the namespace go. It ends once no process or socket is in it.
func (n Namespace) Remove() error {
	// Detached, since another Strake may have it open to look.
	if n.Exists() {
		if err := unix.Unmount(string(n), unix.MNT_DETACH); err != nil {
			return &fs.PathError{Op: "unmount", Path: string(n), Err: err}
		}
	}
	return RemoveAll(string(n))
}

// elsewhere runs work on a thread that it may move to another network namespace, and then brings the thread back.
func elsewhere(work func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		home, err := os.Open(string(Here))
		if err != nil {
			runtime.UnlockOSThread()
			done <- err
			return
		}
		defer home.Close()
		err = work()
		// A thread that cannot come back stays locked, and so ends with this goroutine.
		stranded := enter(home)
		if stranded == nil {
			runtime.UnlockOSThread()
		}
		done <- errors.Join(err, stranded)
	}()
	return <-done
}

func enter(namespace *os.File) error {
	if err := unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err != nil {
		return &fs.PathError{Op: "enter", Path: namespace.Name(), Err: err}
	}
	return nil
}
