package config

import (
	"cmp"
	"slices"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
)

const (
	mebibyte = 1 << 20
	// longestPartitionName is the longest name that fits a GPT entry.
	longestPartitionName = 36
)

func deviceRule(text string) string {
	return cmp.Or(hostPathRule(text), unless(strings.HasPrefix(text, "/dev/"), "is not under /dev"))
}

func mountRule(text string) string {
	if objection := hostPathRule(text); objection != "" {
		return objection
	}
	const objection = "is a system folder, whose contents a mount would hide"
	// Nothing can be mounted on these, and nothing on or under the next.
	if slices.Contains([]string{
		"/home", "/opt", "/opt/cni", "/opt/cni/bin", "/opt/strake", "/root", "/usr/local/bin", "/usr/local/sbin", "/var",
		"/var/lib", "/var/lib/apt", "/var/lib/dpkg", "/var/lib/strake", "/var/run",
	}, text) {
		return objection
	}
	top, _, _ := strings.Cut(text[1:], "/")
	system := slices.Contains([]string{"bin", "boot", "dev", "etc", "lib", "lib32", "lib64", "proc", "run", "sbin", "sys", "usr"}, top)
	return unless(!system || strings.HasPrefix(text, "/usr/local/"), objection)
}

// disk checks a disk and returns it with its defaults.
func (l *loader) disk(at location, disk v1.Disk) v1.Disk {
	at.mustKey("the disk name", nameRule)
	at.at("size").must(sizeRule)
	at.at("device").must(deviceRule)
	switch size, device := at.at("size"), at.at("device"); {
	case size.ok() && device.ok():
		device.failKey("a disk has a size, for one that the provider makes, or a device, not both")
	case size.written() || device.written():
	case l.honours(FeatureDiskSize) && !l.honours(FeatureDiskDevice):
		size.fail("the disk needs a size")
	case l.honours(FeatureDiskDevice) && !l.honours(FeatureDiskSize):
		device.fail("the disk needs a device, such as one under /dev/disk/by-id")
	default:
		at.failKey("the disk needs a size or a device")
	}

	if l.honours(FeatureDiskKeep) {
		disk.Keep = cmp.Or(disk.Keep, new(true))
	}
	if len(disk.Partitions) == 0 {
		disk.Volume = volume(at, disk.Volume)
		unread := at.at("partitions").broken || at.at("filesystem").broken || at.at("mount").broken
		if disk.Wipe && disk.Filesystem == v1.RawDisk && !unread {
			at.at("wipe").fail("a raw disk is never formatted: remove wipe, or give the disk a filesystem or partitions")
		}
		return disk
	}
	for _, key := range []string{"filesystem", "mount", "fstab"} {
		at.at(key).forbid("%s is for a disk that is used whole: move it to one of the partitions", key)
	}
	checkPartitions(at, disk)
	return disk
}

func checkPartitions(at location, disk v1.Disk) {
	const mostPartitions = 128
	if len(disk.Partitions) > mostPartitions {
		at.at("partitions").fail("a disk has at most %d partitions", mostPartitions)
		return
	}
	// The table takes the first and the last mebibyte, and each partition is rounded up to one.
	used, rest := int64(2), ""
	for _, part := range at.at("partitions").each() {
		partition := disk.Partitions[part.name]
		part.mustKey("the partition name", shortNameRule(longestPartitionName))
		switch size := part.at("size"); {
		case size.must(sizeRule):
			used += (partition.Size.Value() + mebibyte - 1) / mebibyte
		case size.written():
		case rest != "":
			part.failKey("only one partition can take the rest of the disk, and %s does: give this one a size", quoted(rest))
		default:
			rest = part.name
			used++
		}
		partition.Volume = volume(part, partition.Volume)
		disk.Partitions[part.name] = partition
	}
	if size := at.at("size"); size.ok() && used > (disk.Size.Value()+mebibyte-1)/mebibyte {
		size.fail("the partitions do not fit in %s: with the partition table they need %dMi; one may leave out its size and take the rest",
			disk.Size, used)
	}
}

func volume(at location, v v1.Volume) v1.Volume {
	if v.Filesystem == v1.SwapFS || v.Filesystem == v1.RawDisk {
		at.at("mount").forbid("%s cannot be mounted: remove mount, or choose ext4, xfs or btrfs", v.Filesystem)
	}
	at.at("mount").must(mountRule)
	if !at.at("mount").written() && v.Filesystem != v1.SwapFS && !at.at("filesystem").broken {
		at.at("fstab").forbid("fstab means nothing without a mount")
	}
	switch {
	case v.Filesystem != "":
	case v.Mount != "":
		v.Filesystem = v1.Ext4
	default:
		v.Filesystem = v1.RawDisk
	}
	if v.Fstab == nil {
		v.Fstab = new(true)
	}
	return v
}

// checkDisksTogether finds a device or a mount path that a node uses twice.
func checkDisksTogether(n Node, from origin) {
	used := claims{}
	for _, name := range sortedKeys(n.Disks) {
		disk := from.locate("disks", name)
		spots := []location{disk.at("device"), disk.at("mount")}
		for _, part := range disk.at("partitions").each() {
			spots = append(spots, part.at("mount"))
		}
		for _, at := range spots {
			if at.ok() {
				used.take(at.name, at.text(), n.Name, at)
			}
		}
	}
}
