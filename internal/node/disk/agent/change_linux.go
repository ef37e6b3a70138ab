package agent

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/node/system"
)

// writer runs the steps of one change.
type writer struct {
	systemd system.Systemd
	// notef is called before each write.
	notef func(format string, args ...any)
	// disk is nil unless it has just been found to be the one that the steps were made for.
	disk *device
}

func (w writer) change(ctx context.Context, request ChangeRequest) (err error) {
	if request.Path != "" {
		if w.disk, err = expect(ctx, request.Path, request.Identity); err != nil {
			return err
		}
	}
	for _, step := range request.Steps {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := w.hostStep(ctx, step); err != nil {
			return err
		}
	}
	return nil
}

// expect returns the disk at path if it still has this identity.
func expect(ctx context.Context, path string, want Identity) (*device, error) {
	d, err := findDevice(path)
	var now Identity
	if err == nil {
		now, err = d.identify(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot tell what %s holds, so nothing was written to it: %w", path, err)
	}
	// The one that is wanted has been through JSON, so they are compared in that form.
	nowJSON, _ := json.Marshal(now)
	wantJSON, _ := json.Marshal(want)
	if !bytes.Equal(nowJSON, wantJSON) {
		return nil, fmt.Errorf("%s changed a moment ago, so nothing was written to it: plan again", path)
	}
	return d, nil
}

// hostStep runs a step that needs no disk, and passes any other on.
func (w writer) hostStep(ctx context.Context, s Step) error {
	switch s.Action {
	case RequireProgram:
		if _, err := exec.LookPath(s.Name); err != nil {
			return fmt.Errorf("%s is not installed, so nothing was changed", s.Name)
		}
		return nil
	case Unmount:
		return w.unmount(ctx, s.UUID, s.Target)
	case SwapOff:
		return w.swapOff(ctx, s.UUID)
	case Unguard:
		return w.unguard(ctx, s.Target)
	case RecordMounted:
		return w.record(mountedFile, s.Name, s.Text)
	case RecordGuards:
		return w.recordGuards(s.Name, s.Text)
	case RecordFstab:
		if err := w.record(fstabFile, s.Name, s.Text); err != nil || !isDir("/run/systemd/system") {
			return err
		}
		return w.systemd.DaemonReload(ctx)
	default:
		return w.diskStep(ctx, s)
	}
}

// diskStep runs a step on the disk as a whole, and passes any other on.
func (w writer) diskStep(ctx context.Context, s Step) error {
	if w.disk == nil {
		return fmt.Errorf("the step %s needs a disk, and the request names none", s.Action)
	}
	node := w.disk.node
	switch s.Action {
	case RequireFree:
		found, err := w.disk.signature(ctx, s.Offset, s.Size)
		if found != "" {
			return fmt.Errorf("the free space at byte %d of %s holds data (%s): restore its partition, or set wipe: true",
				s.Offset, node, strings.ReplaceAll(found, "\n", " "))
		}
		return err
	case ZeroEnds:
		zeros := make([]byte, min(s.Size, mib))
		if err := w.write("clearing", node, s.Offset, zeros); err != nil {
			return err
		}
		return w.write("clearing", node, s.Offset+s.Size-int64(len(zeros)), zeros)
	case MarkRange:
		return w.mark(node, s.Offset+s.Size-mib, s.UUID)
	case WriteTable:
		return w.writeTable(ctx, s.Text)
	case DeleteInKernel:
		return w.partx(ctx, "--delete", s.Partition)
	case UpdateInKernel:
		return w.partx(ctx, "--update", s.Partition)
	default:
		return w.volumeStep(ctx, s)
	}
}

// write returns once the data is on the disk.
func (w writer) write(verb, node string, offset int64, data []byte) error {
	w.notef("%s %s at byte %d", verb, node, offset)
	return withFile(node, os.O_WRONLY, func(file *os.File) error {
		if _, err := file.WriteAt(data, offset); err != nil {
			return err
		}
		return file.Sync()
	})
}

// markSize is a whole sector on any disk.
const markSize = 4096

func (w writer) mark(node string, offset int64, uuid string) error {
	block := make([]byte, markSize)
	copy(block, markPrefix+uuid+"\n")
	return w.write("marking", node, offset, block)
}

func (w writer) writeTable(ctx context.Context, description string) error {
	// The input is whole before sfdisk starts, which would take the part that a killed strake-node had sent for all.
	input, err := memoryFile("input")
	if err != nil {
		return err
	}
	defer input.Close()
	if _, err := input.WriteAt([]byte(description), 0); err != nil {
		return err
	}
	w.notef("partitioning %s", w.disk.node)
	cmd := system.Command(ctx, "sfdisk", "--quiet", "--no-reread", "--no-tell-kernel", "--wipe", "never", "--wipe-partitions", "never", w.disk.node)
	cmd.Stdin = input
	if err := runLogged(cmd); err != nil {
		return err
	}
	awaitUdev(ctx)
	return nil
}

func (w writer) partx(ctx context.Context, option string, n int) error {
	awaitUdev(ctx)
	w.notef("telling the kernel of partition %d of %s", n, w.disk.node)
	return run(ctx, "partx", option, "--nr", decimal(n), "-", w.disk.node)
}

// uuidOf returns nothing for a device that cannot be read. It fails only if blkid gave no answer.
func uuidOf(ctx context.Context, node string) (string, error) {
	out, err := system.Run(ctx, "blkid", "-p", "-o", "value", "-s", "UUID", node)
	if system.ExitStatus(err) < 0 {
		return "", err
	}
	return strings.TrimSpace(string(out)), nil
}

// unmount leaves alone what someone else mounted there. A device that cannot be read was detached, and is unmounted.
func (w writer) unmount(ctx context.Context, uuid, target string) error {
	mounts, err := mountsOn(resolve(target))
	if mounts = slices.DeleteFunc(mounts, mount.isCover); err != nil || len(mounts) == 0 {
		return err
	}
	source := mounts[len(mounts)-1].source
	if !strings.HasPrefix(source, "/dev/") {
		return nil
	}
	if found, err := uuidOf(ctx, source); err != nil || found != "" && found != uuid {
		return err
	}
	w.notef("unmounting %s", target)
	if err := run(ctx, "umount", "--", target); err != nil {
		return fmt.Errorf("cannot unmount %s: stop what uses it\n%w", target, err)
	}
	return nil
}

func (w writer) swapOff(ctx context.Context, uuid string) error {
	swaps, err := readSwaps()
	for _, node := range swaps {
		found, err := uuidOf(ctx, node)
		if err != nil {
			return err
		}
		if found == uuid {
			w.notef("turning off swap on %s", node)
			if err := run(ctx, "swapoff", node); err != nil {
				return err
			}
		}
	}
	return err
}
