package system

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// WriteFile replaces a file whole or not at all, and survives a loss of power. It makes the folders above the file.
func WriteFile(path string, content []byte, mode fs.FileMode) error {
	return WriteFrom(path, bytes.NewReader(content), mode)
}

// WriteFrom is WriteFile for a stream. If that fails, as a reader that verifies a checksum may, the file stays as it was.
func WriteFrom(path string, content io.Reader, mode fs.FileMode) error {
	return Replace(path, func(file *os.File) error {
		if _, err := io.Copy(file, content); err != nil {
			return err
		}
		return file.Chmod(mode)
	})
}

// Replace is WriteFile for a new file, of mode 0600, that fill writes and may give a mode and an owner.
func Replace(path string, fill func(*os.File) error) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("cannot write %s: %w", path, err)
		}
	}()
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	file, err := os.CreateTemp(dir, ".strake.")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	if err := fill(file); err != nil {
		return err
	}
	if err := file.Sync(); err != nil {
		return err
	}
	return Move(file.Name(), path)
}

// Move renames a file durably. A container's manager may have mounted the target, which is then written in place.
func Move(from, to string) error {
	err := os.Rename(from, to)
	if errors.Is(err, syscall.EBUSY) {
		content, err := os.ReadFile(from)
		if err != nil {
			return err
		}
		return errors.Join(os.WriteFile(to, content, 0o600), os.Remove(from))
	}
	if err != nil {
		return err
	}
	return syncPath(filepath.Dir(to))
}

func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return file.Sync()
}

// Sync makes what another program has written at or below path survive a loss of power. It follows no link, and passes
// over what does not exist.
func Sync(path string) error {
	return filepath.WalkDir(path, func(found string, entry fs.DirEntry, err error) error {
		if err == nil && found == path {
			err = syncPath(filepath.Dir(path))
		}
		if err == nil && (entry.IsDir() || entry.Type().IsRegular()) {
			err = syncPath(found)
		}
		// A read-only file system may refuse with EINVAL.
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.EINVAL) {
			return nil
		}
		return err
	})
}

// Symlink makes path a link to target, in place of any file or link there, with no moment at which there is neither.
func Symlink(target, path string) error {
	temporary := filepath.Join(filepath.Dir(path), ".strake."+filepath.Base(path))
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), Remove(temporary), os.Symlink(target, temporary)); err != nil {
		return err
	}
	return os.Rename(temporary, path)
}

// Exists reports whether there is anything at path, if only a broken link.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// Remove removes files or empty folders. One that is missing is no error.
func Remove(paths ...string) error {
	var problems []error
	for _, path := range paths {
		if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
			problems = append(problems, err)
		}
	}
	return errors.Join(problems...)
}

// ReadOptional returns a file's text, which is empty if there is no such file.
func ReadOptional(path string) (string, error) {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(content), err
}
