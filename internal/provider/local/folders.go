package local

import (
	"maps"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/config"
)

// within reports whether a path is a folder, or lies in it.
func within(path, folder string) bool { return strings.HasPrefix(path+"/", folder+"/") }

// checkMounts keeps all else that the file puts on a node out of a shared folder, where Strake would create it, change
// its owner and delete it.
func checkMounts(at config.Checker, node config.Node) {
	if len(node.Mounts) == 0 {
		return
	}
	others := map[string]string{}
	for _, mount := range diskMounts(node) {
		others[mount] = "a disk is mounted"
	}
	for name, service := range node.Services {
		for file := range service.Files {
			others[file] = "the service " + name + " has a file"
		}
	}
	for _, path := range slices.Sorted(maps.Keys(node.Mounts)) {
		for _, other := range slices.Sorted(maps.Keys(others)) {
			at.At(path).FailIf(within(path, other) || within(other, path), "%s overlaps %s, where %s: choose another path", path, other, others[other])
		}
		others[path] = "another folder is mounted"
	}
}

func diskMounts(node config.Node) []string {
	var mounts []string
	for _, disk := range node.Disks {
		mounts = append(mounts, disk.Mount)
		for _, partition := range disk.Partitions {
			mounts = append(mounts, partition.Mount)
		}
	}
	return slices.DeleteFunc(mounts, func(mount string) bool { return mount == "" })
}
