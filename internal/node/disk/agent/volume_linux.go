package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/strake-k8s/strake/internal/node/system"
)

// growDir is where a file system is mounted while it grows, in a mount namespace of its own.
const growDir = mountedFile + ".grow"

// volumeStep runs a step on the whole disk or on a partition that the kernel has.
func (w writer) volumeStep(ctx context.Context, s Step) error {
	node, err := w.volume(ctx, s.Partition)
	if err != nil {
		return err
	}
	switch s.Action {
	case RequireUnused:
		if err := checkUnused(ctx, node); err != nil {
			return fmt.Errorf("%s is in use, so nothing was written to it: stop what uses it\n%w", node, err)
		}
		return nil
	case Wipe:
		_, err := w.wipe(ctx, node, s.UUID)
		return err
	case Unmark:
		return w.unmark(node)
	case Format:
		return w.format(ctx, node, s)
	case Grow:
		return w.grow(ctx, node, s.Filesystem)
	case GrowUnmounted:
		return w.growUnmounted(ctx, node, s)
	case Mount:
		return w.mount(ctx, node, s.Filesystem, s.Target)
	case SwapOn:
		return w.swapOn(ctx, node)
	default:
		return fmt.Errorf("there is no step %q", s.Action)
	}
}

// volume returns the node of the whole disk (0) or of a partition, and makes it where there is no udev. udev may remove
// a partition's node and add it again after any write, so it is asked for anew after each.
func (w writer) volume(ctx context.Context, n int) (string, error) {
	awaitUdev(ctx)
	if n == 0 {
		return w.disk.node, nil
	}
	partitions, err := w.disk.kernelPartitions()
	if err != nil {
		return "", err
	}
	i := slices.IndexFunc(partitions, func(p kernelPartition) bool { return p.N == n })
	if i < 0 {
		return "", fmt.Errorf("the kernel does not know partition %d of %s", n, w.disk.node)
	}
	node, number := "/dev/"+filepath.Base(partitions[i].sys), partitions[i].Number
	if nodeNumber(node) == number {
		return node, nil
	}
	var major, minor uint32
	if _, err := fmt.Sscanf(number, "%d:%d", &major, &minor); err != nil {
		return "", fmt.Errorf("%s has the number %q: %w", node, number, err)
	}
	if err := system.Remove(node); err != nil {
		return "", err
	}
	w.notef("making %s", node)
	return node, os.NewSyscallError("mknod "+node, unix.Mknod(node, unix.S_IFBLK|0o600, int(unix.Mkdev(major, minor))))
}

// checkUnused has wipefs open the node exclusively, which also fails for a mount in another namespace.
func checkUnused(ctx context.Context, node string) error {
	return run(ctx, "wipefs", "--no-act", "--all", node)
}

// wipe marks a volume and then takes its signatures off. It returns the bytes before the mark.
func (w writer) wipe(ctx context.Context, node, uuid string) (room int64, err error) {
	size, err := sizeOf(node)
	if err != nil {
		return 0, err
	}
	if err := w.mark(node, tailOf(size), uuid); err != nil {
		return 0, err
	}
	w.notef("wiping %s", node)
	if err := run(ctx, "wipefs", "--all", "--force", "--quiet", node); err != nil {
		return 0, err
	}
	awaitUdev(ctx)
	return tailOf(size), nil
}

func (w writer) unmark(node string) error {
	size, err := sizeOf(node)
	if err != nil {
		return err
	}
	return w.write("unmarking", node, tailOf(size), make([]byte, markSize))
}

func (w writer) format(ctx context.Context, node string, s Step) error {
	room, err := w.wipe(ctx, node, s.UUID)
	if err != nil {
		return err
	}
	if node, err = w.volume(ctx, s.Partition); err != nil {
		return err
	}
	w.notef("formatting %s as %s", node, s.Filesystem)
	if err := mkfs(ctx, node, s.Filesystem, s.UUID, room); err != nil {
		return err
	}
	// The file system must be on the disk before the mark goes.
	if err := withFile(node, os.O_RDONLY, (*os.File).Sync); err != nil {
		return err
	}
	if node, err = w.volume(ctx, s.Partition); err != nil {
		return err
	}
	return w.unmark(node)
}

// mkfs fills the first size bytes of a volume. Discarding is off because it would take the mark with it.
func mkfs(ctx context.Context, node, filesystem, uuid string, size int64) error {
	switch filesystem {
	case "ext4":
		return run(ctx, "mkfs.ext4", "-q", "-F", "-T", "default", "-E", "nodiscard", "-U", uuid, node, decimal(size/1024)+"k")
	case "xfs":
		return run(ctx, "mkfs.xfs", "-q", "-f", "-K", "-m", "uuid="+uuid, "-d", "size="+decimal(size), node)
	case "btrfs":
		return run(ctx, "mkfs.btrfs", "-q", "-f", "-K", "-U", uuid, "-b", decimal(size), node)
	case "swap":
		return run(ctx, "mkswap", "-L", "strake", "-U", uuid, node, decimal(size/1024))
	default:
		return fmt.Errorf("cannot make a file system of type %q", filesystem)
	}
}

// grow works on a mount of its own, which ends with it, so the volume need not be mounted anywhere.
func (w writer) grow(ctx context.Context, node, filesystem string) error {
	command, ok := map[string][]string{
		"ext4":  {"resize2fs", node},
		"xfs":   {"xfs_growfs", "-d", growDir},
		"btrfs": {"btrfs", "filesystem", "resize", "max", growDir},
	}[filesystem]
	if !ok {
		return fmt.Errorf("cannot grow a file system of type %q", filesystem)
	}
	if err := os.MkdirAll(growDir, 0o755); err != nil {
		return err
	}
	return inPrivateNamespace(func() error {
		if err := run(ctx, "mount", "-t", filesystem, node, growDir); err != nil {
			return err
		}
		w.notef("growing the file system on %s", node)
		if err := run(ctx, command[0], command[1:]...); err != nil {
			return err
		}
		return withFile(growDir, os.O_RDONLY, func(dir *os.File) error { return os.NewSyscallError("syncfs", unix.Syncfs(int(dir.Fd()))) })
	})
}

// growUnmounted mounts the volume again even if it was too busy to grow or the call is interrupted, but not after a
// failed check or resize.
func (w writer) growUnmounted(ctx context.Context, node string, s Step) error {
	ctx = context.WithoutCancel(ctx)
	if s.Target != "" {
		if err := w.unmount(ctx, s.UUID, s.Target); err != nil {
			return err
		}
	}
	var busy error
	if err := checkUnused(ctx, node); err != nil {
		busy = fmt.Errorf("this machine grows ext4 only unmounted, and %s is in use: stop what uses it\n%w", node, err)
	} else if err := w.checkAndResize(ctx, node); err != nil {
		return err
	}
	if s.Target == "" {
		return busy
	}
	return errors.Join(busy, w.volumeStep(ctx, Step{Action: Mount, Partition: s.Partition, Filesystem: "ext4", Target: s.Target}))
}

func (w writer) checkAndResize(ctx context.Context, node string) error {
	w.notef("checking the file system on %s", node)
	const corrected = 1
	if err := runToEnd(ctx, "e2fsck", "-f", "-p", node); err != nil && system.ExitStatus(err) != corrected {
		return err
	}
	w.notef("growing the file system on %s", node)
	return runToEnd(ctx, "resize2fs", node)
}

func (w writer) mount(ctx context.Context, node, filesystem, target string) error {
	mounts, err := readMounts()
	if err != nil {
		return err
	}
	switch point, err := mounts.point(target); {
	case err != nil:
		return err
	case point.State == Mounted && point.Device == nodeNumber(node):
		return w.guard(ctx, target)
	case point.State != Free:
		return fmt.Errorf("%s holds files or a mount, which the disk would hide: move them away, or choose another path", target)
	}
	if err := os.MkdirAll(target, 0o755); err != nil {
		return err
	}
	if err := w.guard(ctx, target); err != nil {
		return err
	}
	w.notef("mounting %s", target)
	return run(ctx, "mount", "-t", filesystem, "--source", node, "--target", target)
}

func (w writer) swapOn(ctx context.Context, node string) error {
	swaps, err := readSwaps()
	if err != nil || swaps.has(nodeNumber(node)) {
		return err
	}
	w.notef("turning on swap on %s", node)
	return run(ctx, "swapon", node)
}
