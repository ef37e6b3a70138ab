package machine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/strake-k8s/strake/internal/provider/local/lock"
	"github.com/strake-k8s/strake/internal/provider/local/loop"
	"github.com/strake-k8s/strake/internal/wait"
)

// linkFolder holds the stable names of disks, under /dev. init.sh makes the same.
const linkFolder = "disk/by-id/"

func (m Machine) link(name string) string {
	if m.BareLinks {
		return name
	}
	return "strake-" + name
}

// DiskPath returns where a machine finds a disk.
func DiskPath(name string) string { return "/dev/" + linkFolder + Machine{}.link(name) }

// DiskFile returns where the machine's folder has the file of a disk.
func (m Machine) DiskFile(name string) string { return filepath.Join(m.path(diskFolder), name) }

// DiskFiles returns the files of the disks that the machine has, each under its disk's name.
func (m Machine) DiskFiles() ([]fs.FileInfo, error) {
	entries, err := os.ReadDir(m.path(diskFolder))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var files []fs.FileInfo
	for _, entry := range entries {
		if file, err := entry.Info(); err == nil {
			files = append(files, file)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return files, nil
}

// Lend makes a file, which may outlive the machine, its disk of that name. The file is on the machine's file system.
// A Hardware without the name takes the disk away, and leaves the file.
func (h Held) Lend(name, file string) error {
	if err := errors.Join(growFile(file, 0), os.MkdirAll(h.path(diskFolder), 0o700)); err != nil {
		return err
	}
	if err := os.Link(file, h.DiskFile(name)); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// disk is an attached disk.
type disk struct {
	name   string
	device loop.Device
	number uint64
}

// attachDisks makes, grows and attaches the disks in sizes, and takes the machine's others away.
func (h Held) attachDisks(ctx context.Context, sizes map[string]int64) ([]disk, error) {
	folder := h.path(diskFolder)
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, err
	}
	attached := loop.In(folder)
	if err := dropDisks(folder, attached, sizes); err != nil {
		return nil, err
	}
	var disks []disk
	for _, name := range slices.Sorted(maps.Keys(sizes)) {
		file := filepath.Join(folder, name)
		if err := growFile(file, sizes[name]); err != nil {
			return nil, fmt.Errorf("make the disk %s: %w", name, err)
		}
		var err error
		device, isAttached := attached[name]
		// A second device on a file that the machine still has mounted would corrupt it.
		if leaving, ok := attached[name+loop.Deleted]; ok && !isAttached {
			device, isAttached = leaving, leaving.Reclaim(file)
		}
		if isAttached {
			err = device.Resize()
		} else {
			err = lock.With(ctx, loopLock, func() (err error) {
				device, err = loop.Attach(file)
				return err
			})
		}
		if err != nil {
			return nil, fmt.Errorf("the disk %s: %w", name, err)
		}
		number, err := device.Number()
		if err != nil {
			return nil, err
		}
		disks = append(disks, disk{name, device, number})
	}
	return disks, nil
}

// dropDisks takes away the disks that are not in keep. One that is still mounted goes when it is unmounted.
func dropDisks(folder string, attached map[string]loop.Device, keep map[string]int64) error {
	files, err := os.ReadDir(folder)
	if err != nil {
		return err
	}
	for _, file := range files {
		if _, kept := keep[file.Name()]; kept {
			continue
		}
		for _, name := range []string{file.Name(), file.Name() + loop.Deleted} {
			if device, isAttached := attached[name]; isAttached {
				if err := device.Detach(); err != nil {
					return err
				}
			}
		}
		if err := os.Remove(filepath.Join(folder, file.Name())); err != nil {
			return err
		}
	}
	return nil
}

// growFile makes a sparse file at least size long.
func growFile(name string, size int64) error {
	file, err := os.OpenFile(name, os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || info.Size() >= size {
		return err
	}
	return file.Truncate(size)
}

func (h Held) detachDisks(ctx context.Context) error {
	// The kernel unmounts a dead machine's file systems in its own time.
	err := wait.Until(ctx, time.Minute, 20*time.Millisecond, func(context.Context) error {
		var left error
		for name, device := range loop.In(h.path(diskFolder)) {
			if err := device.Detach(); err != nil {
				return wait.Final(err)
			}
			left = fmt.Errorf("the disk %s is in use as /dev/%s: unmount it and try again", name, device.Name())
		}
		return left
	})
	if err != nil {
		return err
	}
	return lock.With(ctx, loopLock, func() error {
		loop.Sweep()
		return nil
	})
}

// plugDisks does for a running machine's /dev what udev does when disks come and go.
func (m Machine) plugDisks(devFolder string, disks []disk) error {
	// No link in the machine leads out of a Root.
	dev, err := os.OpenRoot(devFolder)
	if err != nil {
		return err
	}
	defer dev.Close()
	if err := m.unplugOthers(dev, disks); err != nil {
		return err
	}
	top, err := dev.Open(".")
	if err != nil {
		return err
	}
	defer top.Close()
	for _, d := range disks {
		err := unix.Mknodat(int(top.Fd()), d.device.Name(), unix.S_IFBLK|0o600, int(d.number))
		if err == nil || errors.Is(err, fs.ErrExist) {
			err = dev.MkdirAll(path.Clean(linkFolder), 0o755)
		}
		if err == nil {
			err = dev.Symlink("../../"+d.device.Name(), linkFolder+m.link(d.name))
		}
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("plug in the disk %s: %w", d.name, err)
		}
	}
	return nil
}

// unplugOthers removes the names of disks that are gone, since their numbers may go to another machine.
func (m Machine) unplugOthers(dev *os.Root, disks []disk) error {
	links, _ := fs.Glob(dev.FS(), linkFolder+m.link("*"))
	for _, link := range links {
		target, err := dev.Readlink(link)
		if err != nil {
			return err
		}
		device := path.Base(target)
		current := func(d disk) bool { return m.link(d.name) == path.Base(link) && d.device.Name() == device }
		if !loop.Ours(device) || slices.ContainsFunc(disks, current) {
			continue
		}
		partitions, _ := fs.Glob(dev.FS(), device+"p*")
		for _, node := range append(partitions, device, link) {
			if err := dev.RemoveAll(node); err != nil {
				return err
			}
		}
	}
	return nil
}
