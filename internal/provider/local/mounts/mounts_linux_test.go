package mounts

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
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

func TestRemoveAllRemovesWhatIsImmutable(t *testing.T) {
	testenv.Root(t)
	testenv.Program(t, "chattr")
	folder := filepath.Join(t.TempDir(), "machine")
	if output, err := exec.CommandContext(t.Context(), "sh", "-ec", `mkdir -p "$0/a/b"; touch "$0/a/file"; chattr -R +i "$0/a"`, folder).CombinedOutput(); err != nil {
		t.Skipf("nothing can be made immutable here: %s", output)
	}
	testenv.Must(t, RemoveAll(folder))
	if _, err := os.Lstat(folder); err == nil {
		t.Error("the folder remains")
	}
}
