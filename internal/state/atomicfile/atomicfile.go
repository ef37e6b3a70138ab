// Package atomicfile replaces files so that a reader, or a crash, sees the old content or the new and nothing between.
package atomicfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Write replaces a file with data, and makes its folder, for the user alone, if there is none.
func Write(path string, data []byte, mode fs.FileMode) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return Fill(dir, mode, func(w io.Writer) (string, error) {
		_, err := w.Write(data)
		return path, err
	})
}

// Fill has write fill a private file in dir, and then moves it, durably, to the path that write returns.
func Fill(dir string, mode fs.FileMode, write func(io.Writer) (path string, err error)) error {
	draft, err := os.CreateTemp(dir, ".strake-partial-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	defer draft.Close()
	path, err := write(draft)
	if err != nil {
		return err
	}
	// Renaming would put a file in the place of a device or a pipe.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s exists and is not a regular file", path)
	}
	if err := errors.Join(draft.Chmod(mode), draft.Sync()); err != nil {
		return err
	}
	if err := os.Rename(draft.Name(), path); err != nil {
		return err
	}
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
