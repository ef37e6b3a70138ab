package mounts

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// BindReadOnly mounts a folder at another, so that neither that mount nor any copy of it can be made writable. A plain
// read-only mount would not hold: runc makes its copy writable for a pod that does not ask for read-only.
func BindReadOnly(ctx context.Context, source, target string) error {
	var tree int
	if err := onOwnThread(func() (err error) { tree, err = lockedCopy(ctx, source); return err }); err != nil {
		return fmt.Errorf("mount %s read-only: %w", source, err)
	}
	defer unix.Close(tree)
	if err := unix.MoveMount(tree, "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
		return &fs.PathError{Op: "mount at", Path: target, Err: err}
	}
	return nil
}

// lockedCopy returns a detached read-only mount. The kernel locks the flags of all mounts that a new user namespace
// inherits, and copies keep that lock. It leaves the thread in another mount namespace.
func lockedCopy(ctx context.Context, source string) (int, error) {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return 0, err
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return 0, err
	}
	// Any folder that exists would do, since nothing else sees this namespace.
	const at = "/sys"
	if err := unix.Mount(source, at, "", unix.MS_BIND, ""); err != nil {
		return 0, err
	}
	var stat unix.Statfs_t
	if err := unix.Statfs(at, &stat); err != nil {
		return 0, err
	}
	// These have the same bits in statfs as in mount, and a remount would drop them.
	kept := uintptr(stat.Flags) & (unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC)
	if err := unix.Mount("", at, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY|kept, ""); err != nil {
		return 0, err
	}
	inherited, err := inheritedNamespace(ctx)
	if err != nil {
		return 0, fmt.Errorf("that takes a user namespace: %w", err)
	}
	defer inherited.Close()
	if err := unix.Setns(int(inherited.Fd()), unix.CLONE_NEWNS); err != nil {
		return 0, err
	}
	return unix.OpenTree(unix.AT_FDCWD, at, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
}

// inheritedNamespace returns a copy of the thread's mount namespace that belongs to a new user namespace. Only a process
// with one thread can make one.
func inheritedNamespace(ctx context.Context) (*os.File, error) {
	holder := exec.CommandContext(ctx, "cat")
	holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWNS}
	input, err := holder.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := holder.Start(); err != nil {
		return nil, err
	}
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/mnt", holder.Process.Pid))
	return namespace, errors.Join(err, input.Close(), holder.Wait())
}

// onOwnThread runs work on a thread that ends with it.
func onOwnThread(work func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		// The main thread never ends, and /proc/self shows its mounts. Holding it sends the work to another.
		if unix.Gettid() == os.Getpid() {
			defer runtime.UnlockOSThread()
			done <- onOwnThread(work)
			return
		}
		done <- work()
	}()
	return <-done
}
