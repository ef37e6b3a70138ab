package machine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/strake-k8s/strake/internal/provider/local/mounts"
	"github.com/strake-k8s/strake/internal/wait"
)

const searchPath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Start boots a machine that is not running, and returns once systemd has taken over. If it fails, it leaves the
// machine stopped.
func (h Held) Start(ctx context.Context, hardware Hardware) error {
	// Nothing of an earlier run is used again: like a real one, a machine starts with new links, rules and mounts.
	if err := h.Stop(ctx); err != nil {
		return err
	}
	if err := h.start(ctx, hardware); err != nil {
		return errors.Join(err, h.Stop(context.WithoutCancel(ctx)))
	}
	return nil
}

func (h Held) start(ctx context.Context, hardware Hardware) error {
	// The namespace comes first and goes last, so it tells whether there is anything to stop.
	if err := h.namespace().Ensure(); err != nil {
		return err
	}
	if err := h.Network.Plug(h.Port()); err != nil {
		return err
	}
	disks, err := h.attachDisks(ctx, hardware.Disks)
	if err != nil {
		return err
	}
	if err := h.mountRoot(); err != nil {
		return err
	}
	host, err := readHost()
	if err != nil {
		return err
	}
	folders, err := h.bindFolders(ctx, hardware.Mounts)
	if err != nil {
		return err
	}
	described := h.spec(host, hardware.Limits, disks)
	described.Mounts = append(described.Mounts, folders...)
	spec, err := json.MarshalIndent(described, "", "  ")
	if err != nil {
		return err
	}
	if err := os.WriteFile(h.path(specFile), spec, 0o600); err != nil {
		return err
	}
	if err := h.run(ctx); err != nil {
		output, _ := os.ReadFile(h.path(logFile))
		return fmt.Errorf("the machine did not start, and `strake doctor` may tell why: %w\n%s", err, lastLines(output))
	}
	return mounts.Release(context.WithoutCancel(ctx), h.path(readOnlyFolder))
}

func (h Held) run(ctx context.Context) error {
	// A file, since the machine keeps it open and outlives any pipe's reader.
	log, err := os.OpenFile(h.path(logFile), os.O_CREATE|os.O_WRONLY|os.O_TRUNC|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	// runc is left to finish, even when Strake is interrupted or killed: it takes a moment, and leaves less behind.
	limited, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Minute)
	defer cancel()
	runc := exec.CommandContext(limited, "runc", "--root", h.path(runcFolder),
		"run", "--detach", "--bundle", h.Folder, "--pid-file", h.path(pidFile), h.ID)
	runc.Dir, runc.Env = h.Folder, []string{searchPath}
	runc.Stdout, runc.Stderr, runc.ExtraFiles = log, log, []*os.File{h.lock}
	runc.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := runc.Run(); err != nil {
		return fmt.Errorf("runc: %w", err)
	}
	return wait.Until(ctx, 2*time.Minute, 10*time.Millisecond, func(context.Context) error {
		name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", h.readPID(pidFile)))
		switch {
		case !h.Running():
			return wait.Final(errors.New("its first process ended"))
		case string(name) != "systemd\n":
			return errors.New("its first process has not become systemd")
		}
		return nil
	})
}

func (h Held) mountRoot() error {
	if !exists(h.Image) {
		return fmt.Errorf("the machine's image %s has been removed from the cache: replace the node with `strake apply --replace`", h.Image)
	}
	if err := os.MkdirAll(h.path(rootFolder), 0o755); err != nil {
		return err
	}
	escape := strings.NewReplacer(`\`, `\\`, ",", `\,`, ":", `\:`).Replace
	options := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s", escape(h.Image), escape(h.path(upperFolder)), escape(h.path(workFolder)))
	if err := unix.Mount("overlay", h.path(rootFolder), "overlay", 0, options); err != nil {
		return fmt.Errorf("%w; `strake doctor` may tell why", &fs.PathError{Op: "mount an overlay at", Path: h.path(rootFolder), Err: err})
	}
	return nil
}

func lastLines(output []byte) string {
	lines := strings.Split(strings.TrimSpace(string(output)), "\n")
	return strings.Join(lines[max(0, len(lines)-10):], "\n")
}
