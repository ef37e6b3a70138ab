// Package mounts keeps network namespaces alive in files, and takes mounts and folders away with care.
package mounts

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/strake-k8s/strake/internal/wait"
)

// busyTimeout is how long a mount may stay in use. A child that any goroutine starts has a copy of every open file
// until it runs its program, so a mount can be busy for a moment after its last file was closed.
const busyTimeout = 5 * time.Second

// Below lists the mount points at or under a path that has no symbolic link in it, deepest first.
func Below(path string) ([]string, error) {
	table, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return nil, err
	}
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	var points []string
	for line := range strings.Lines(string(table)) {
		fields := strings.Split(line, " ")
		if len(fields) < 5 {
			continue
		}
		if point := unescape.Replace(fields[4]); point == path || strings.HasPrefix(point, path+"/") {
			points = append(points, point)
		}
	}
	slices.Sort(points)
	slices.Reverse(points)
	return points, nil
}

// Release unmounts all that is at or under path, and removes it. Removing a mount point also ends the copies of its
// mount that other mount namespaces took.
func Release(ctx context.Context, path string) error {
	points, err := Below(path)
	if err != nil {
		return err
	}
	for _, point := range points {
		err := wait.Until(ctx, busyTimeout, 10*time.Millisecond, func(context.Context) error {
			err := unix.Unmount(point, unix.UMOUNT_NOFOLLOW)
			if errors.Is(err, unix.EBUSY) {
				return fmt.Errorf("a process is using %s: find it with `fuser -vm`, end it, and try again", point)
			}
			if err != nil {
				return wait.Final(&fs.PathError{Op: "unmount", Path: point, Err: err})
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return RemoveAll(path)
}

// RemoveAll removes a folder, unless that would reach into something mounted in it.
func RemoveAll(path string) error {
	points, err := Below(path)
	if err != nil {
		return err
	}
	if len(points) > 0 {
		return fmt.Errorf("something is mounted at %s, and removing %s would delete its files: unmount it and try again",
			points[0], path)
	}
	if err := os.RemoveAll(path); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	// What is left is immutable, as a machine's guarded mount points are.
	_ = filepath.WalkDir(path, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && (entry.IsDir() || entry.Type().IsRegular()) {
			makeMutable(name)
		}
		return err
	})
	return os.RemoveAll(path)
}

// makeMutable clears the attributes that keep even root from deleting a file. Where it fails, the deletion says so.
func makeMutable(name string) {
	const immutable, appendOnly = 0x10, 0x20
	fd, err := unix.Open(name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	if flags, err := unix.IoctlGetUint32(fd, unix.FS_IOC_GETFLAGS); err == nil && flags&(immutable|appendOnly) != 0 {
		_ = unix.IoctlSetPointerInt(fd, unix.FS_IOC_SETFLAGS, int(flags&^(immutable|appendOnly)))
	}
}
