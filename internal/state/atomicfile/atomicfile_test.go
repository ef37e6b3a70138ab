package atomicfile_test

import (
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/strake-k8s/strake/internal/state/atomicfile"
)

func TestAFailedWriteLeavesTheOldFileAndNothingElse(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	path := filepath.Join(dir, "file")
	if err := atomicfile.Write(path, []byte("old"), 0o640); err != nil {
		t.Fatal(err)
	}
	err := atomicfile.Fill(dir, 0o600, func(w io.Writer) (string, error) {
		_, _ = io.WriteString(w, "half")
		return path, io.ErrUnexpectedEOF
	})
	data, _ := os.ReadFile(path)
	info, _ := os.Stat(path)
	if entries, _ := os.ReadDir(dir); err == nil || string(data) != "old" || info.Mode() != 0o640 || len(entries) != 1 {
		t.Fatalf("%v: %q with mode %v, among %v", err, data, info.Mode(), entries)
	}
}

func TestAPipeIsNotReplaced(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pipe")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	err := atomicfile.Write(path, nil, 0o600)
	if info, _ := os.Stat(path); err == nil || info.Mode().IsRegular() {
		t.Fatalf("got %v", err)
	}
}
