package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/strake-k8s/strake/internal/node/system"
)

const (
	mib = int64(1) << 20
	// sysSector is the unit of /sys and partx, whatever the disk's own.
	sysSector = 512
)

// device is a disk. It is opened anew for each read and write, since udev acts on a write only once the disk is closed.
type device struct {
	// node is its path in /dev, number its major:minor, and sys its folder in /sys.
	node, number, sys string
	size, sector      int64
}

// findDevice follows the path once, so that all that comes after is about one device.
func findDevice(path string) (*device, error) {
	node, err := filepath.EvalSymlinks(path)
	if err != nil {
		return nil, err
	}
	number := nodeNumber(node)
	if number == "" {
		return nil, errors.New("it is not a block device")
	}
	d := &device{node: node, number: number, sys: "/sys/dev/block/" + number}
	if d.size, err = sizeOf(node); err != nil {
		return nil, err
	}
	return d, withFile(node, os.O_RDONLY, func(file *os.File) error {
		sector, err := unix.IoctlGetUint32(int(file.Fd()), unix.BLKSSZGET)
		d.sector = int64(sector)
		return os.NewSyscallError("ioctl BLKSSZGET", err)
	})
}

func withFile(path string, flag int, use func(*os.File) error) error {
	file, err := os.OpenFile(path, flag, 0)
	if err != nil {
		return err
	}
	return errors.Join(use(file), file.Close())
}

func sizeOf(node string) (size int64, err error) {
	err = withFile(node, os.O_RDONLY, func(file *os.File) (err error) {
		size, err = file.Seek(0, io.SeekEnd)
		return err
	})
	return size, err
}

// read fails unless it gets all the bytes, so that what could not be read never passes for zeros.
func (d *device) read(offset, count int64) ([]byte, error) {
	data := make([]byte, count)
	err := withFile(d.node, os.O_RDONLY, func(file *os.File) error {
		_, err := file.ReadAt(data, offset)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("cannot read byte %d of %s: %w", offset, d.node, err)
	}
	return data, nil
}

// dropCache is needed because what is written through a partition does not reach the whole disk's cache.
func (d *device) dropCache() error {
	return withFile(d.node, os.O_RDONLY, func(file *os.File) error {
		return os.NewSyscallError("fadvise", unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED))
	})
}

// nodeNumber returns the major:minor of a block device's node, and nothing for any other path.
func nodeNumber(path string) string {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFBLK {
		return ""
	}
	return fmt.Sprintf("%d:%d", unix.Major(stat.Rdev), unix.Minor(stat.Rdev))
}

// sourceNumber is nodeNumber for the source of a mount or of swap, which may be a node that this /dev lacks.
func sourceNumber(source string) string {
	if number := nodeNumber(source); number != "" {
		return number
	}
	number, _ := os.ReadFile("/sys/class/block/" + filepath.Base(source) + "/dev")
	return strings.TrimSpace(string(number))
}

// serial returns the best name that the kernel has for the hardware, in printable characters.
func (d *device) serial() string {
	for _, name := range []string{"wwid", "device/wwid", "serial", "device/serial", "dm/uuid", "loop/backing_file", "dev"} {
		content, err := os.ReadFile(d.sys + "/" + name)
		serial := []byte(strings.TrimRight(string(content), "\n"))
		if err != nil || len(serial) == 0 {
			continue
		}
		for i, b := range serial {
			if b <= ' ' || b > '~' {
				serial[i] = '_'
			}
		}
		return string(serial)
	}
	return ""
}

// kernelPartition is a partition that the kernel has, with its folder in /sys.
type kernelPartition struct {
	Partition

	sys string
}

func (d *device) kernelPartitions() ([]kernelPartition, error) {
	entries, err := os.ReadDir(d.sys)
	if err != nil {
		return nil, err
	}
	var partitions []kernelPartition
	for _, entry := range entries {
		p := kernelPartition{sys: d.sys + "/" + entry.Name()}
		if !system.Exists(p.sys + "/partition") {
			continue
		}
		err := errors.Join(scan(p.sys+"/partition", &p.N), scan(p.sys+"/start", &p.Start), scan(p.sys+"/size", &p.Size), scan(p.sys+"/dev", &p.Number))
		if err != nil {
			return nil, err
		}
		p.Start, p.Size = p.Start*sysSector, p.Size*sysSector
		partitions = append(partitions, p)
	}
	return partitions, nil
}

// scan reads a file of /sys that holds one value.
func scan[T int | int64 | string](path string, value *T) error {
	return withFile(path, os.O_RDONLY, func(file *os.File) error {
		if _, err := fmt.Fscan(file, value); err != nil {
			return fmt.Errorf("cannot read %s: %w", path, err)
		}
		return nil
	})
}

// awaitUdev waits for udev, which reads the partition table again whenever the disk was open for writing.
func awaitUdev(ctx context.Context) {
	if info, err := os.Stat("/run/udev/control"); err == nil && info.Mode()&fs.ModeSocket != 0 {
		// It may be busy with other devices, which is no reason to stop.
		_, _ = system.Run(ctx, "udevadm", "settle", "--timeout=60")
	}
}
