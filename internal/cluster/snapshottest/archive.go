package snapshottest

import (
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

// ReleasedArchive returns an archive of format 1, which holds packages for debian-12.
func ReleasedArchive(t *testing.T) string {
	t.Helper()
	_, source, _, _ := runtime.Caller(0)
	packed, err := os.Open(filepath.Join(filepath.Dir(source), "../../release/bundle/testdata/format1.tar.gz"))
	Must(t, err)
	defer packed.Close()
	unpacked, err := gzip.NewReader(packed)
	Must(t, err)
	data, err := io.ReadAll(unpacked)
	Must(t, err)
	path := filepath.Join(t.TempDir(), "old.bundle")
	Must(t, os.WriteFile(path, data, 0o600))
	return path
}
