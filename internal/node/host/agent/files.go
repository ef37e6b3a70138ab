package agent

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/strake-k8s/strake/internal/node/system"
)

const (
	// takenDir has a mark for each file, folder and unit that a part has taken charge of.
	takenDir = Dir + "/taken"
	// displacedDir has the files that were there before.
	displacedDir = Dir + "/displaced"
)

// FileState is a recorded file as it is now.
type FileState struct {
	SHA256, Mode, Link string
	// User and Group hold a name and a number.
	User, Group [2]string
}

func makeStateDirs() error {
	return errors.Join(os.MkdirAll(Dir, 0o755), os.MkdirAll(partsDir, 0o700), os.MkdirAll(takenDir, 0o700), os.MkdirAll(displacedDir, 0o700))
}

func markOf(kind, name string) string {
	return fmt.Sprintf("%s/%s-%x", takenDir, kind, sha256.Sum256([]byte(name)))
}

func setMark(mark string) error { return os.WriteFile(mark, nil, 0o644) }

// isFolder does not follow a link.
func isFolder(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}

// makeFolder marks each folder that it makes, to be removed when it is empty again.
func makeFolder(path string) error {
	if resolves(path + "/") {
		return nil
	}
	if err := makeFolder(filepath.Dir(path)); err != nil {
		return err
	}
	return errors.Join(setMark(markOf("folder", path)), os.MkdirAll(path, 0o755))
}

// copyExactly keeps a file's kind, owner, times and extended attributes.
func copyExactly(ctx context.Context, from, to string) error {
	if _, err := system.Run(ctx, "cp", "-aT", "--remove-destination", "--", from, to); err != nil {
		return err
	}
	// The original is replaced or removed next.
	return system.Sync(to)
}

// takeFile keeps what is at path, the first time.
func takeFile(ctx context.Context, path string) error {
	if isFolder(path) {
		return fmt.Errorf("cannot write %s: it is a folder", path)
	}
	mark, kept := markOf("file", path), displacedDir+path
	if err := makeFolder(filepath.Dir(path)); err != nil || system.Exists(mark) {
		return err
	}
	if err := os.RemoveAll(kept); err != nil {
		return err
	}
	if system.Exists(path) {
		if err := errors.Join(os.MkdirAll(filepath.Dir(kept), 0o755), copyExactly(ctx, path, kept)); err != nil {
			return err
		}
	}
	return setMark(mark)
}

func putFile(ctx context.Context, file FileRecord, content []byte) error {
	if file.Link != "" && !resolves(file.Link) {
		return fmt.Errorf("cannot link %s to %s, which the host does not have", file.Path, file.Link)
	}
	if err := takeFile(ctx, file.Path); err != nil {
		return err
	}
	if file.Link != "" {
		return system.Symlink(file.Link, file.Path)
	}
	return system.Replace(file.Path, func(f *os.File) error {
		mode, err := strconv.ParseUint(file.Mode, 8, 12)
		if err != nil {
			return err
		}
		uid, gid, err := ownerIDs(ctx, file.Owner)
		if err != nil {
			return err
		}
		if _, err := f.Write(content); err != nil {
			return err
		}
		// Once the file has its owner, that user could swap it for a link, so it is reached by its descriptor.
		// The mode comes last, since a change of owner clears the special bits.
		return errors.Join(f.Chown(uid, gid), syscall.Fchmod(int(f.Fd()), uint32(mode)))
	})
}

// releaseFile puts back what was at path, or else removes the file and the empty folders that were made for it.
func releaseFile(ctx context.Context, path string) error {
	mark, kept, folder := markOf("file", path), displacedDir+path, filepath.Dir(path)
	var err error
	switch {
	case !system.Exists(mark):
		return nil
	case system.Exists(kept):
		old := filepath.Join(folder, ".strake.old")
		if err = errors.Join(makeFolder(folder), copyExactly(ctx, kept, old)); err == nil {
			err = system.Move(old, path)
		}
	case !isFolder(path):
		err = system.Remove(path)
	}
	if err != nil {
		return err
	}
	err = system.Remove(mark, kept)
	for ; err == nil && system.Exists(markOf("folder", folder)) && syscall.Rmdir(folder) == nil; folder = filepath.Dir(folder) {
		err = system.Remove(markOf("folder", folder))
	}
	return err
}

// inspectFiles adds the state of those paths that are regular files or links.
func inspectFiles(ctx context.Context, paths []string, states map[string]FileState) error {
	for _, path := range paths {
		if target, err := os.Readlink(path); err == nil {
			states[path] = FileState{Link: target}
			continue
		}
		info, err := os.Lstat(path)
		if err != nil || !info.Mode().IsRegular() {
			continue
		}
		sum, err := checksum(path)
		if err != nil {
			return err
		}
		stat := statOf(info)
		states[path] = FileState{
			SHA256: sum, Mode: fmt.Sprintf("%o", stat.Mode&0o7777),
			User: nameAndNumber(ctx, "passwd", stat.Uid), Group: nameAndNumber(ctx, "group", stat.Gid),
		}
	}
	return nil
}

func statOf(info fs.FileInfo) *syscall.Stat_t {
	stat, _ := info.Sys().(*syscall.Stat_t) // It always is on Unix.
	return stat
}

func checksum(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	return fmt.Sprintf("%x", sum.Sum(nil)), err
}
