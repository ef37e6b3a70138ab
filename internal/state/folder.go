package state

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/strake-k8s/strake/internal/state/atomicfile"
)

// Folder is the Backend that keeps state in a folder on this computer.
type Folder string

// Beside returns the folder for a cluster's state, next to its file.
func Beside(file, cluster string) Folder {
	return Folder(filepath.Join(filepath.Dir(file), foldersName, cluster))
}

const foldersName = ".strake"

// Owns reports whether path is where a cluster's folder has, or would have, its state or its lock.
func Owns(path string) bool {
	path, _ = filepath.Abs(path)
	f := Folder(filepath.Dir(path))
	return filepath.Base(filepath.Dir(string(f))) == foldersName && (path == f.snapshot() || path == f.journal() || path == f.lock())
}

// Path returns the path of a file in the folder.
func (f Folder) Path(name string) string { return filepath.Join(string(f), name) }

func (f Folder) snapshot() string { return f.Path("state.json") }
func (f Folder) journal() string  { return f.Path("journal.jsonl") }
func (f Folder) lock() string     { return f.Path("lock") }

// Written returns when the state was last saved, or the zero time if the folder has none.
func (f Folder) Written() (last time.Time) {
	for _, path := range []string{f.snapshot(), f.journal()} {
		if info, err := os.Stat(path); err == nil && info.ModTime().After(last) {
			last = info.ModTime()
		}
	}
	return last
}

// Load implements Backend.
func (f Folder) Load() (snapshot []byte, journal [][]byte, err error) {
	// A reader takes no lock. With the journal read first, a snapshot that replaces it meanwhile loses nothing.
	entries, err := readIfThere(f.journal())
	if err != nil {
		return nil, nil, err
	}
	if snapshot, err = readIfThere(f.snapshot()); err != nil {
		return nil, nil, err
	}
	for line := range bytes.Lines(entries) {
		// A line without its end was cut off by a crash, before its writer went on.
		if bytes.HasSuffix(line, []byte("\n")) {
			journal = append(journal, line)
		}
	}
	return snapshot, journal, nil
}

func readIfThere(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

// Append implements Backend.
func (f Folder) Append(entry []byte) error {
	file, err := os.OpenFile(f.journal(), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = file.Write(append(entry, '\n'))
	return errors.Join(err, file.Sync(), file.Close())
}

// Replace implements Backend.
func (f Folder) Replace(snapshot []byte) error {
	if err := atomicfile.Write(f.snapshot(), snapshot, 0o600); err != nil {
		return err
	}
	return atomicfile.Write(f.journal(), nil, 0o600)
}

// Remove implements Backend.
func (f Folder) Remove() error {
	for _, path := range []string{f.journal(), f.snapshot()} {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// SetAside renames damaged state, so that new state can take its place and nothing is lost.
func (f Folder) SetAside() error {
	for _, path := range []string{f.journal(), f.snapshot()} {
		if err := os.Rename(path, path+".damaged"); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
