package system

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

type locksKey struct{}

func heldLocks(ctx context.Context) []*os.File {
	files, _ := ctx.Value(locksKey{}).([]*os.File)
	return files
}

// Lock waits for an exclusive flock on a file, which it makes if need be, or on an existing folder. Programs that are
// run with the returned context hold the lock too, so if this process is killed, the next one waits for them.
// Locking again what ctx holds does nothing.
func Lock(ctx context.Context, path string) (locked context.Context, unlock func(), err error) {
	held := heldLocks(ctx)
	if slices.ContainsFunc(held, func(f *os.File) bool { return f.Name() == path }) {
		return ctx, func() {}, nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, nil, err
	}
	file, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE, 0o600)
	if errors.Is(err, syscall.EISDIR) {
		file, err = os.Open(path)
	}
	if err != nil {
		return nil, nil, err
	}
	for {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			break
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) || Sleep(ctx, 20*time.Millisecond) != nil {
			file.Close()
			return nil, nil, fmt.Errorf("lock %s, which an earlier run may still hold: %w", path, err)
		}
	}
	return context.WithValue(ctx, locksKey{}, append(slices.Clip(held), file)), func() {
		// Closing alone would leave the lock with any daemon that inherited it.
		_ = syscall.Flock(int(file.Fd()), syscall.LOCK_UN)
		file.Close()
	}, nil
}

// Locked reports whether someone holds the lock on a file. It leaves no trace.
func Locked(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return errors.Is(syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB), syscall.EWOULDBLOCK)
}

// Sleep waits, and fails if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
