package image

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/strake-k8s/strake/internal/provider/local/lock"
)

// Each build has its own name, so that a rebuild after the cache was emptied is never mounted under an older machine.
const builtPrefix = "root-"

// Find returns the root of an image that is already built.
func Find(cacheDir, name string) (string, bool) {
	folder := Folder(cacheDir, name)
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), builtPrefix) {
			return filepath.Join(folder, entry.Name()), true
		}
	}
	return "", false
}

// Ensure returns the root of an image, and builds it first if nobody has.
func Ensure(ctx context.Context, cacheDir, name string, note func(string)) (string, error) {
	wanted, known := recipes()[name]
	if !known {
		return "", fmt.Errorf("there is no image %q: use one of %s", name, strings.Join(Names(), ", "))
	}
	if root, built := Find(cacheDir, name); built {
		return root, nil
	}
	folder := Folder(cacheDir, name)
	if err := os.MkdirAll(filepath.Dir(folder), 0o755); err != nil {
		return "", err
	}
	// The image has setuid programs, which are not for this computer's users.
	if err := os.Mkdir(folder, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	note("building the image " + name + ", which is done once and takes a minute or two")
	var root string
	err := lock.With(ctx, filepath.Join(folder, "lock"), func() error {
		var built bool
		if root, built = Find(cacheDir, name); built {
			return nil
		}
		root = filepath.Join(folder, builtPrefix+strings.ToLower(rand.Text()[:8]))
		return wanted.build(ctx, filepath.Join(folder, "unfinished"), root)
	})
	if err != nil {
		return "", fmt.Errorf("build the image %s: %w", name, err)
	}
	return root, nil
}

func (r recipe) build(ctx context.Context, scratch, root string) error {
	if _, err := exec.LookPath("mmdebstrap"); err != nil {
		return errors.New("mmdebstrap is missing: install the packages mmdebstrap and debian-archive-keyring")
	}
	if err := os.RemoveAll(scratch); err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	bootstrap := exec.CommandContext(ctx, "mmdebstrap", append(r.arguments(), scratch)...)
	// apt runs its downloads as another user, who may not be able to enter the caller's temporary folder.
	bootstrap.Env = append(os.Environ(), "TMPDIR=/tmp")
	if err := runApart(bootstrap, ""); err != nil {
		return fmt.Errorf("mmdebstrap, which must reach deb.debian.org: %w", err)
	}
	finish := exec.CommandContext(ctx, "/bin/sh", "-c", finishScript)
	finish.Dir, finish.Env = "/", []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin"}
	if err := runApart(finish, scratch); err != nil {
		return fmt.Errorf("finish it: %w", err)
	}
	if err := flush(scratch); err != nil {
		return err
	}
	return os.Rename(scratch, root)
}

// runApart runs a command whose mounts and children all end with it, and which ends with Strake.
func runApart(command *exec.Cmd, chroot string) error {
	command.SysProcAttr = &syscall.SysProcAttr{
		Chroot: chroot, Setsid: true, Pdeathsig: syscall.SIGKILL,
		Cloneflags: syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNS,
	}
	// Pdeathsig follows the thread that started the command.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var output strings.Builder
	if command.Stderr = &output; command.Stdout == nil {
		command.Stdout = &output
	}
	if err := command.Run(); err != nil {
		lines := strings.Split(strings.TrimSpace(output.String()), "\n")
		return fmt.Errorf("%w\n%s", err, strings.Join(lines[max(0, len(lines)-15):], "\n"))
	}
	return nil
}

// flush keeps a power cut from leaving a finished name on unfinished files.
func flush(folder string) error {
	file, err := os.Open(folder)
	if err != nil {
		return err
	}
	defer file.Close()
	return os.NewSyscallError("syncfs", unix.Syncfs(int(file.Fd())))
}
