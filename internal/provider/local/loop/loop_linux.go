// Package loop makes block devices of files.
package loop

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	// Control is the kernel's means of making loop devices.
	Control = "/dev/loop-control"
	// Deleted follows the name of a device's file once that name has been removed.
	Deleted = " (deleted)"

	// Strake's devices have numbers of their own. So a running machine can be given another, and still be denied
	// each of the host's, and none need be left behind.
	first, count = 2000, 2000
)

// Device is a loop device, by its number.
type Device int

// Name is the device's name in /dev and /sys/block.
func (d Device) Name() string { return "loop" + strconv.Itoa(int(d)) }

// Ours reports whether the device with a name in /sys/block has one of Strake's numbers.
func Ours(name string) bool {
	_, ok := parse(name)
	return ok
}

func parse(name string) (Device, bool) {
	digits, isLoop := strings.CutPrefix(name, "loop")
	n, err := strconv.Atoi(digits)
	return Device(n), isLoop && err == nil && n >= first && n < first+count
}

// Number returns the device's major and minor number, as mknod takes them.
func (d Device) Number() (uint64, error) {
	var major, minor uint32
	text, err := os.ReadFile(filepath.Join("/sys/block", d.Name(), "dev"))
	if err == nil {
		_, err = fmt.Sscanf(string(text), "%d:%d", &major, &minor)
	}
	return unix.Mkdev(major, minor), err
}

// list returns Strake's devices with their files. That of an idle device is "".
func list() map[Device]string {
	files := map[Device]string{}
	entries, _ := os.ReadDir("/sys/block")
	for _, entry := range entries {
		if device, ours := parse(entry.Name()); ours {
			file, _ := os.ReadFile(filepath.Join("/sys/block", entry.Name(), "loop/backing_file"))
			files[device] = strings.TrimSuffix(string(file), "\n")
		}
	}
	return files
}

// In returns the devices of the files in a folder, by file name. A file that is gone has Deleted after its name.
func In(folder string) map[string]Device {
	devices := map[string]Device{}
	for device, file := range list() {
		if name, inside := strings.CutPrefix(file, folder+"/"); inside {
			devices[name] = device
		}
	}
	return devices
}

// Attach makes a device of a file. No Sweep may run meanwhile.
func Attach(path string) (Device, error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	config := unix.LoopConfig{Fd: uint32(file.Fd()), Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_PARTSCAN}}
	copy(config.Info.File_name[:len(config.Info.File_name)-1], path)
	used := list()
	for device := Device(first); device < first+count; device++ {
		if used[device] != "" {
			continue
		}
		err := ioctl(Control, func(fd int) error { return unix.IoctlSetInt(fd, unix.LOOP_CTL_ADD, int(device)) })
		if err == nil || errors.Is(err, unix.EEXIST) {
			err = device.ioctl(func(fd int) error { return unix.IoctlLoopConfigure(fd, &config) })
		}
		if err == nil {
			return device, nil
		}
		if !errors.Is(err, unix.EBUSY) {
			return 0, fmt.Errorf("attach %s: %w", path, err)
		}
	}
	return 0, fmt.Errorf("attach %s: all %d of Strake's loop devices are in use", path, count)
}

// Resize has the device take its file's present size.
func (d Device) Resize() error {
	return d.ioctl(func(fd int) error { return unix.IoctlSetInt(fd, unix.LOOP_SET_CAPACITY, 0) })
}

// Detach has the device let go of its file, as soon as nothing has it open or mounted.
func (d Device) Detach() error {
	err := d.ioctl(func(fd int) error { return unix.IoctlSetInt(fd, unix.LOOP_CLR_FD, 0) })
	if errors.Is(err, unix.ENXIO) || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Reclaim calls off a Detach that is still waiting for the device to be unmounted, if its file is the one at path.
// It reports whether the device now stays attached to that file.
func (d Device) Reclaim(path string) bool {
	var file unix.Stat_t
	return unix.Stat(path, &file) == nil && d.ioctl(func(fd int) error {
		status, err := unix.IoctlLoopGetStatus64(fd)
		if err != nil {
			return err
		}
		if status.Inode != file.Ino {
			return fs.ErrNotExist
		}
		status.Flags &^= unix.LO_FLAGS_AUTOCLEAR
		return unix.IoctlLoopSetStatus64(fd, status)
	}) == nil
}

// Sweep removes those of Strake's devices that have no file. The kernel keeps one that is open.
func Sweep() {
	for device, file := range list() {
		if file == "" {
			_ = ioctl(Control, func(fd int) error { return unix.IoctlSetInt(fd, unix.LOOP_CTL_REMOVE, int(device)) })
		}
	}
}

func (d Device) ioctl(call func(fd int) error) error { return ioctl("/dev/"+d.Name(), call) }

func ioctl(path string, call func(fd int) error) error {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := call(int(file.Fd())); err != nil {
		return &fs.PathError{Op: "ioctl", Path: path, Err: err}
	}
	return nil
}
