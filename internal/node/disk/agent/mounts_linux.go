package agent

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/node/system"
)

// mount is one line of the kernel's mount table. device is a major:minor, or "-" if it is on no block device.
type mount struct{ device, target, source string }

// mountTable is in the kernel's order.
type mountTable []mount

// readMounts reads the table of the calling thread, which inside inNamespace is not that of the process.
func readMounts() (mountTable, error) {
	content, err := os.ReadFile("/proc/thread-self/mountinfo")
	if err != nil {
		return nil, err
	}
	var mounts mountTable
	for line := range strings.Lines(string(content)) {
		before, after, _ := strings.Cut(line, " - ")
		head, tail := strings.Split(before, " "), strings.Split(after, " ")
		if len(head) < 5 || len(tail) < 2 {
			return nil, fmt.Errorf("the mount table has the line %q", line)
		}
		m := mount{device: head[2], target: unescape(head[4]), source: unescape(tail[1])}
		switch {
		case strings.HasPrefix(m.device, "0:"):
			// btrfs has a number of its own, so only its source tells the device.
			m.device = "-"
			if strings.HasPrefix(m.source, "/dev/") {
				if number := sourceNumber(m.source); number != "" {
					m.device = number
				}
			}
		case m.source == "/dev/root":
			// The kernel mounted it, under a name that has no node.
			if sys, err := os.Readlink("/sys/dev/block/" + m.device); err == nil {
				m.source = "/dev/" + filepath.Base(sys)
			}
		}
		mounts = append(mounts, m)
	}
	return mounts, nil
}

// mountsOn returns the mounts on a path that has no links in it.
func mountsOn(path string) (mountTable, error) {
	mounts, err := readMounts()
	return slices.DeleteFunc(mounts, func(m mount) bool { return m.target != path }), err
}

// isCover reports whether the mount is a guard's cover, which is empty and is there to be mounted over.
func (m mount) isCover() bool { return m.source == coverSource }

// point returns the State and the Device of a mount point.
func (t mountTable) point(path string) (Point, error) {
	path = resolve(path)
	point := Point{State: Free}
	for _, m := range t {
		switch {
		case m.isCover():
		case m.target == path:
			point = Point{State: Mounted, Device: m.device}
		case point.State == Free && strings.HasPrefix(m.target, path+"/"):
			point.State = HidesMount
		}
	}
	if point.State != Free || !system.Exists(path) {
		return point, nil
	}
	err := filepath.WalkDir(path, func(found string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if point.State = HidesFiles; found == path {
			point.State = IsFile
		}
		return fs.SkipAll
	})
	return point, err
}

// resolve follows the links in an absolute path, of which no part need exist.
func resolve(path string) string {
	const mostLinks = 40
	resolved, rest := "/", strings.Split(path, "/")
	for links := 0; len(rest) > 0; {
		next := filepath.Join(resolved, rest[0])
		rest = rest[1:]
		target, err := os.Readlink(next)
		if err != nil || links == mostLinks {
			resolved = next
			continue
		}
		links++
		if filepath.IsAbs(target) {
			resolved = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return resolved
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// swapNodes are the devices that are on as swap.
type swapNodes []string

func readSwaps() (swapNodes, error) {
	// A kernel that cannot swap has no such file.
	content, err := system.ReadOptional("/proc/swaps")
	var nodes swapNodes
	for line := range strings.Lines(content) {
		if strings.HasPrefix(line, "/dev/") {
			nodes = append(nodes, unescape(fields(line)[0]))
		}
	}
	return nodes, err
}

func (s swapNodes) has(number string) bool {
	return slices.ContainsFunc(s, func(node string) bool { return sourceNumber(node) == number })
}
