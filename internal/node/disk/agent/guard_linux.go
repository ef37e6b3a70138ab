package agent

// A guard makes the folder beneath a mount unwritable, so that writes fail while the disk is missing. The folder is
// made immutable. Where that cannot be done, an empty read-only file system covers it, and a unit puts the cover back
// at each boot.

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/strake-k8s/strake/internal/node/system"
)

const (
	coverSource = "strake-guard"
	coverUnit   = "/etc/systemd/system/strake-guard.service"
	coverLink   = "/etc/systemd/system/sysinit.target.wants/strake-guard.service"
	// coverScript is what the unit runs on a host that was set up before strake-node.
	coverScript = "/etc/strake/guard.sh"

	// The unit comes after the disks, since systemd would take a cover for the disk's own mount.
	coverUnitText = `[Unit]
Description=Keep the mount points of missing disks unwritable
DefaultDependencies=no
After=local-fs.target
Before=sysinit.target systemd-tmpfiles-setup.service

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=` + system.Program + " " + GuardCommand + "\n"
)

func immutable(path string) bool {
	var unwritable bool
	err := beneath(path, func() error {
		unwritable = isDir(path) && unix.Access(path, unix.W_OK) != nil
		return nil
	})
	return err == nil && unwritable
}

func covered(path string) bool {
	mounts, err := mountsOn(path)
	return err == nil && slices.ContainsFunc(mounts, mount.isCover)
}

// coversAtBoot reports whether the unit is enabled and has something to run.
func coversAtBoot() bool {
	unit, err := os.ReadFile(coverLink)
	return err == nil && (string(unit) == coverUnitText || strings.Contains(string(unit), coverScript) && system.Exists(coverScript))
}

// guarded reports whether a mount point has a guard that lasts beyond a restart.
func guarded(path string) bool {
	path = resolve(path)
	return immutable(path) || covered(path) && coversAtBoot()
}

// chattr applies +i or -i to what already lies in the folder, and last to the folder itself, which is all that
// immutable reads. A file with a second name is left out, since that name is not hidden.
func chattr(ctx context.Context, path, flag string) error {
	return beneath(path, func() error {
		cmd := system.Command(ctx, "find", ".", "-xdev", "-depth", "(", "-type", "d", "-o", "-type", "f", "-links", "1", ")",
			"-exec", "chattr", flag, "{}", "+")
		cmd.Dir = path
		return runLogged(cmd)
	})
}

func mountCover(path string) error {
	return os.NewSyscallError("mount", unix.Mount(coverSource, path, "tmpfs", unix.MS_RDONLY, "mode=755,size=4k"))
}

// cover puts the cover beneath whatever is mounted on path. It mounts it on a second view of the parent folder, from
// where the kernel propagates it to the first, and there slides it under the mounts that it finds.
func cover(path string) error {
	if covered(path) {
		return nil
	}
	err := inNamespace(func() error {
		if err := unix.Mount("none", "/run", "", unix.MS_PRIVATE, ""); err != nil {
			return os.NewSyscallError("mount --make-private /run", err)
		}
		if err := unix.Mount(filepath.Dir(path), "/run", "", unix.MS_BIND, ""); err != nil {
			return os.NewSyscallError("mount --bind", err)
		}
		return mountCover("/run/" + filepath.Base(path))
	})
	// Where mounts do not propagate, only a folder with nothing mounted on it can be covered.
	if mounts, readErr := mountsOn(path); readErr == nil && len(mounts) == 0 {
		err = mountCover(path)
	}
	if covered(path) {
		return nil
	}
	return errors.Join(fmt.Errorf("cannot make the folder beneath %s unwritable, by chattr +i or by a mount beneath: "+
		"let root do one, or run mount --make-rshared /", path), err)
}

// guardNow guards a folder until the next restart at least.
func guardNow(ctx context.Context, path string) error {
	if immutable(path) || chattr(ctx, path, "+i") == nil && immutable(path) {
		return nil
	}
	// An interrupted chattr does not show that the host needs a cover.
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return cover(path)
}

func (w writer) guard(ctx context.Context, target string) error {
	path, err := filepath.EvalSymlinks(target)
	if err != nil || immutable(path) {
		return err
	}
	w.notef("guarding %s", target)
	if err := guardNow(ctx, path); err != nil || immutable(path) || coversAtBoot() {
		return err
	}
	w.notef("writing %s", coverUnit)
	if err := system.WriteFile(coverUnit, []byte(coverUnitText), 0o644); err != nil {
		return err
	}
	return errors.Join(system.Symlink(coverUnit, coverLink), system.Remove(coverScript))
}

// unguard cannot reach a cover that lies beneath a mount. That one lasts until the next restart.
func (w writer) unguard(ctx context.Context, target string) error {
	path := resolve(target)
	mounts, err := mountsOn(path)
	if err != nil {
		return err
	}
	w.notef("lifting the guard of %s", target)
	if len(mounts) == 1 && mounts[0].isCover() {
		if err := run(ctx, "umount", "--lazy", "--", path); err != nil {
			return err
		}
	}
	if isDir(path) {
		// The flag may be on part of the folder after a kill. Clearing it fails where it could not have been set.
		_ = chattr(ctx, path, "-i")
	}
	if immutable(path) {
		return fmt.Errorf("cannot make the folder %s writable again: see lsattr -d, and chattr -R -i", target)
	}
	return context.Cause(ctx)
}

// eachGuard calls do with each recorded mount point that exists, and goes on after one that fails.
func eachGuard(ctx context.Context, do func(ctx context.Context, path string) error) error {
	lines, err := readTable(guardsFile)
	for _, line := range lines {
		if target := targetOf(line); isDir(target) {
			err = errors.Join(err, do(ctx, resolve(target)))
		}
	}
	return err
}

// forgetGuards removes the list and the unit.
func forgetGuards() error {
	err := system.Remove(guardsFile, coverLink, coverUnit, coverScript)
	_ = unix.Rmdir(filepath.Dir(guardsFile)) // Other files may be there.
	return err
}

func (w writer) recordGuards(disk, lines string) error {
	if err := w.record(guardsFile, disk, lines); err != nil {
		return err
	}
	if left, err := readTable(guardsFile); err != nil || len(left) > 0 {
		return err
	}
	return forgetGuards()
}
