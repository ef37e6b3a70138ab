// Package mounts keeps network namespaces alive in files, and takes mounts and folders away with care.
package mounts

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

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
func Release(path string) error {
	points, err := Below(path)
	if err != nil {
		return err
	}
	for _, point := range points {
		err := unix.Unmount(point, unix.UMOUNT_NOFOLLOW)
		if errors.Is(err, unix.EBUSY) {
			return fmt.Errorf("a process is using %s: find it with `fuser -vm`, end it, and try again", point)
		}
		if err != nil {
			return &fs.PathError{Op: "unmount", Path: point, Err: err}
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
	return os.RemoveAll(path)
}
