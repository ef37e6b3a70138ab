package agent

import (
	"os"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// inNamespace runs work in a copy of the mount table, which the programs that it starts share. Mounts and unmounts
// there still propagate to the host's table. The copy is gone on return, so it keeps no disk busy.
func inNamespace(work func() error) error {
	type outcome struct {
		thread int
		err    error
	}
	done := make(chan outcome)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == os.Getpid() {
			// The main thread cannot end, and /proc/self shows its mounts. While it is held here, another is chosen.
			defer runtime.UnlockOSThread()
			done <- outcome{err: inNamespace(work)}
			return
		}
		// This thread is never unlocked, so it ends with the goroutine, and the copy ends with it.
		err := os.NewSyscallError("unshare", unix.Unshare(unix.CLONE_NEWNS))
		if err == nil {
			err = work()
		}
		done <- outcome{unix.Gettid(), err}
	}()
	result := <-done
	for result.thread != 0 && unix.Tgkill(os.Getpid(), result.thread, 0) == nil {
		time.Sleep(time.Millisecond)
	}
	return result.err
}

// inPrivateNamespace is inNamespace for work whose mounts and unmounts must not reach the host's table.
func inPrivateNamespace(work func() error) error {
	return inNamespace(func() error {
		if err := unix.Mount("none", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
			return os.NewSyscallError("mount --make-rprivate /", err)
		}
		return work()
	})
}

// beneath runs work where path is the folder that the mounts on it hide. They stay mounted for everyone else.
func beneath(path string, work func() error) error {
	return inPrivateNamespace(func() error {
		for {
			mounts, err := mountsOn(path)
			if err != nil {
				return err
			}
			if len(mounts) == 0 {
				return work()
			}
			if err := unix.Unmount(path, unix.MNT_DETACH); err != nil {
				return &os.PathError{Op: "unmount", Path: path, Err: err}
			}
		}
	})
}
