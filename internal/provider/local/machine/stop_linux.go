package machine

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/strake-k8s/strake/internal/provider/local/cgroup"
	"github.com/strake-k8s/strake/internal/provider/local/lock"
	"github.com/strake-k8s/strake/internal/provider/local/mounts"
	"github.com/strake-k8s/strake/internal/wait"
)

const (
	// haltSignal is SIGRTMIN+3 as glibc counts. SIGTERM would only make systemd restart itself.
	haltSignal = unix.Signal(37)
	// haltRounds of a second each are what a machine gets to shut down.
	haltRounds = 20
)

// InTurn runs a teardown while no other runs anywhere on the host, so that the kernel never has several machines'
// namespaces, mounts and cgroups to take apart at once.
func InTurn(ctx context.Context, teardown func() error) error {
	return lock.With(ctx, teardownLock, teardown)
}

// Stop removes everything that a machine has on the host except its files, whatever state it is in. The order is fixed:
// first its traffic, then its processes, then what those depend on.
func (h Held) Stop(ctx context.Context) error {
	if !slices.ContainsFunc([]string{string(h.namespace()), h.path(rootFolder), h.path(haltingFile)}, exists) {
		return nil
	}
	return InTurn(ctx, func() error {
		// Once begun it is finished: Ctrl-C must not leave a machine half down.
		return h.tearDown(context.WithoutCancel(ctx))
	})
}

func (h Held) tearDown(ctx context.Context) error {
	if err := os.Rename(h.path(pidFile), h.path(haltingFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := h.Network.Cut(h.Port()); err != nil {
		return err
	}
	group := cgroup.Find(h.ID)
	if pid := h.readPID(haltingFile); slices.Contains(group.Processes(), pid) {
		h.halt(ctx, pid)
	}
	if err := group.Remove(ctx); err != nil {
		return err
	}
	// With the cgroups gone, runc's state is all that `runc delete` would remove. A runc that was killed may also have
	// left a draft of the pid file, which would fail each later one.
	for _, name := range []string{runcFolder, "." + pidFile, readOnlyFolder, rootFolder} {
		if err := mounts.Release(ctx, h.path(name)); err != nil {
			return err
		}
	}
	if err := h.detachDisks(ctx); err != nil {
		return err
	}
	if err := h.Network.Unplug(h.Port()); err != nil {
		return err
	}
	if err := h.namespace().Remove(); err != nil {
		return err
	}
	return os.RemoveAll(h.path(haltingFile))
}

// halt asks systemd to shut down, and waits. It repeats the signal, which a systemd that has just started ignores.
func (h Held) halt(ctx context.Context, pid int) {
	for range haltRounds {
		if unix.Kill(pid, haltSignal) != nil {
			return
		}
		err := wait.Until(ctx, time.Second, 20*time.Millisecond, func(context.Context) error {
			if h.namespace().Holds(pid) {
				return errors.New("it is shutting down")
			}
			return nil
		})
		if err == nil {
			return
		}
	}
}
