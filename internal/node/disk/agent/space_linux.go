package agent

import (
	"slices"

	"golang.org/x/sys/unix"
)

// measure returns the space of each file system that holds the system's folders or is a data disk's. It leaves out a
// folder that the host does not have.
func measure(dataMounts []string) []Space {
	var spaces []Space
	var devices []uint64
	for _, path := range slices.Concat([]string{"/"}, dataMounts, []string{"/var/lib/kubelet", "/var/lib/containerd", EtcdDir}) {
		var file unix.Stat_t
		var fs unix.Statfs_t
		if unix.Stat(path, &file) != nil || unix.Statfs(path, &fs) != nil {
			continue
		}
		if i := slices.Index(devices, file.Dev); i >= 0 {
			spaces[i].Paths = append(spaces[i].Paths, path)
			continue
		}
		devices = append(devices, file.Dev)
		spaces = append(spaces, Space{
			Paths: []string{path}, DataDisk: slices.Contains(dataMounts, path),
			Bytes:  Room{Used: int64(fs.Blocks-fs.Bfree) * fs.Frsize, Free: int64(fs.Bavail) * fs.Frsize},
			Inodes: Room{Used: int64(fs.Files - fs.Ffree), Free: int64(fs.Ffree)},
		})
	}
	return spaces
}
