package disk

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/api/resource"

	v1 "github.com/strake-k8s/strake/api/v1"
)

const (
	mib = int64(1) << 20
	gib = int64(1) << 30
)

// disk is what the file asks of one disk.
type disk struct {
	name string
	// path is empty until the provider has attached the disk.
	path string
	// provided says that the provider attaches the disk, and makes it size bytes or a little more.
	provided bool
	size     int64
	wipe     bool
	// id is the GUID of the partition table, or the UUID of the file system that fills the disk.
	id          string
	partitioned bool
	// volumes are the partitions by name, or the whole disk.
	volumes []volume
}

// volume is a partition or a whole disk.
type volume struct {
	// name is empty for a whole disk.
	name string
	// size is 0 for all that is left.
	size       int64
	filesystem v1.Filesystem
	mount      string
	fstab      bool
	// id is the UUID of the file system, and entry the GUID of the partition.
	id, entry string
}

// wanted returns the node's disks by name.
func wanted(spec Spec) []disk {
	var disks []disk
	for _, name := range slices.Sorted(maps.Keys(spec.Node.Disks)) {
		given := spec.Node.Disks[name]
		d := disk{
			name: name, path: cmp.Or(spec.Attached[name], given.Device), provided: given.Device == "",
			size: given.Size.Value(), wipe: given.Wipe, partitioned: len(given.Partitions) > 0,
			id: derive(spec.Cluster, spec.Node.Name, name),
		}
		if !d.partitioned {
			d.volumes = []volume{newVolume(given.Volume, d.id)}
		}
		for _, part := range slices.Sorted(maps.Keys(given.Partitions)) {
			v := newVolume(given.Partitions[part].Volume, derive(d.id, "filesystem", part))
			v.name, v.entry = part, derive(d.id, "partition", part)
			v.size = roundUp(given.Partitions[part].Size.Value(), mib)
			d.volumes = append(d.volumes, v)
		}
		disks = append(disks, d)
	}
	return disks
}

func newVolume(given v1.Volume, id string) volume {
	v := volume{filesystem: cmp.Or(given.Filesystem, v1.RawDisk), fstab: given.Fstab == nil || *given.Fstab, id: id}
	if given.Mount != "" {
		v.mount, v.filesystem = path.Clean(given.Mount), cmp.Or(given.Filesystem, v1.Ext4)
	}
	return v
}

// derive makes a version 8 UUID of names. Disks in use carry its results, so it can never change.
func derive(names ...string) string {
	sum := sha256.Sum256([]byte("strake\x00" + strings.Join(names, "\x00")))
	sum[6], sum[8] = sum[6]&0x0f|0x80, sum[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16])
}

// plainName is what may stand unescaped in an fstab option and in sfdisk's input.
var plainName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

// check refuses what no disk could satisfy.
func (d disk) check(container bool) error {
	if !plainName.MatchString(d.name) {
		return fmt.Errorf("the name %q has more than letters, digits and dashes", d.name)
	}
	if d.wipe && d.raw() {
		return errors.New("a raw disk has no place for Strake's mark, so wipe: true would erase it on every apply: " +
			"remove wipe, or make it one raw partition")
	}
	if mounts := slices.Sorted(slices.Values(d.mounts())); len(slices.Compact(mounts)) != len(d.mounts()) {
		return errors.New("two partitions have the same mount point: give each its own")
	}
	for _, v := range d.volumes {
		switch {
		case d.partitioned && !plainName.MatchString(v.name):
			return fmt.Errorf("the partition name %q has more than letters, digits and dashes", v.name)
		case v.mount != "" && (!path.IsAbs(v.mount) || v.mount == "/" || strings.ContainsFunc(v.mount, unicode.IsControl)):
			return fmt.Errorf("cannot mount on %q: give an absolute path below / with no control characters", v.mount)
		case v.filesystem == v1.SwapFS && container:
			return fmt.Errorf("%s is swap, which a container cannot have because it shares its host's: remove it", v)
		}
	}
	return nil
}

// raw reports whether the disk is left whole to someone else.
func (d disk) raw() bool { return !d.partitioned && d.volumes[0].filesystem == v1.RawDisk }

// mounts returns the disk's mount points, in the order of its volumes.
func (d disk) mounts() []string {
	var paths []string
	for _, v := range d.volumes {
		if v.mount != "" {
			paths = append(paths, v.mount)
		}
	}
	return paths
}

func (v volume) String() string {
	if v.name == "" {
		return "the disk"
	}
	return "partition " + v.name
}

// field returns the path of one of the volume's fields, from the disk.
func (v volume) field(name string) string {
	if v.name == "" {
		return name
	}
	return "partitions." + v.name + "." + name
}

// tools says what a file system takes.
type tools struct {
	pkg, mkfs, grow string
	// least is the smallest volume that mkfs accepts, with room for the mark.
	least int64
}

func toolsOf(filesystem v1.Filesystem) tools {
	switch filesystem {
	case v1.Ext4:
		return tools{"e2fsprogs", "mkfs.ext4", "resize2fs", 16 * mib}
	case v1.XFS:
		return tools{"xfsprogs", "mkfs.xfs", "xfs_growfs", 301 * mib}
	case v1.Btrfs:
		return tools{"btrfs-progs", "mkfs.btrfs", "btrfs", 128 * mib}
	case v1.SwapFS:
		return tools{mkfs: "mkswap", least: 4 * mib}
	default:
		return tools{}
	}
}

// within reports whether path is parent or lies below it.
func within(path, parent string) bool { return path == parent || strings.HasPrefix(path, parent+"/") }

func roundUp(n, unit int64) int64 { return (n + unit - 1) / unit * unit }

// sized writes bytes as the file would, to the MiB.
func sized(bytes int64) string {
	return resource.NewQuantity(bytes/mib*mib, resource.BinarySI).String()
}
