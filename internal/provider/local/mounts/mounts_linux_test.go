package mounts

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/strake-k8s/strake/internal/testenv"
)

func TestReleaseOutwaitsABriefUser(t *testing.T) {
	testenv.Root(t)
	point, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	if err := unix.Mount("tmpfs", point, "tmpfs", 0, ""); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Unmount(point, unix.MNT_DETACH) })
	user, err := os.Open(point)
	if err != nil {
		t.Fatal(err)
	}
	if err := Release(t.Context(), point); err == nil || !strings.Contains(err.Error(), "a process is using "+point) {
		t.Fatalf("a mount that stays in use gave %v", err)
	}
	time.AfterFunc(100*time.Millisecond, func() { _ = user.Close() })
	if err := Release(t.Context(), point); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(point); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the mount point is left: %v", err)
	}
}
