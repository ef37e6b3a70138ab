// Package backup opens a backup, and builds etcd's data from it. Package archive has the format, and writes it.
package backup

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"filippo.io/age"

	"github.com/strake-k8s/strake/internal/kube/backup/archive"
)

// ErrEncrypted is wrapped by Open when a backup needs an identity file and none was given.
var ErrEncrypted = errors.New("it is encrypted; give the age identity file of one of its recipients")

// Archive is a backup that has been read to its end and verified. Its snapshot waits in a private temporary folder
// until Close.
type Archive struct {
	archive.Contents
	dir     string
	streams []*os.File
}

// Open reads and verifies a backup. If it is encrypted, a key in one of age's identityFiles or one of keys has to fit.
func Open(path string, identityFiles []string, keys ...age.Identity) (*Archive, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read the backup %s: %w", path, err)
	}
	defer file.Close()
	return Read(path, file, identityFiles, keys...)
}

// Read is Open for a stream, which errors call by name.
func Read(name string, stream io.Reader, identityFiles []string, keys ...age.Identity) (*Archive, error) {
	dir, err := os.MkdirTemp("", "strake-restore-")
	if err != nil {
		return nil, err
	}
	a := &Archive{dir: dir}
	if err := a.read(stream, identityFiles, keys); err != nil {
		return nil, errors.Join(fmt.Errorf("read the backup %s: %w", name, err), a.Close())
	}
	return a, nil
}

// Is reports whether a file is a backup, by how it begins. An age file is one if it has the mark, or if keys open it and
// show that it is.
func Is(file io.Reader, keys ...age.Identity) bool {
	r := bufio.NewReader(file)
	if start, _ := r.Peek(len(archive.MarkedStart)); string(start) == archive.MarkedStart {
		return true
	}
	plain, err := unseal(r, nil, keys)
	return err == nil && archive.Is(plain)
}

// Close removes the temporary folder.
func (a *Archive) Close() error {
	for _, stream := range a.streams {
		stream.Close()
	}
	return os.RemoveAll(a.dir)
}

func (a *Archive) read(stream io.Reader, identityFiles []string, keys []age.Identity) error {
	plain, err := unseal(bufio.NewReader(stream), identityFiles, keys)
	if err != nil {
		return err
	}
	snapshot, err := os.OpenFile(a.snapshotPath(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	a.Contents, err = archive.Read(plain, snapshot)
	return errors.Join(err, snapshot.Close())
}

func (a *Archive) snapshotPath() string { return filepath.Join(a.dir, "snapshot.db") }

func unseal(r *bufio.Reader, identityFiles []string, keys []age.Identity) (io.Reader, error) {
	// An error here comes again with the next read.
	if start, _ := r.Peek(len(archive.AgeMagic)); string(start) != archive.AgeMagic {
		return r, nil
	}
	if len(identityFiles)+len(keys) == 0 {
		return nil, ErrEncrypted
	}
	identities := slices.Clone(keys)
	for _, path := range identityFiles {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		parsed, err := age.ParseIdentities(bytes.NewReader(text))
		if err != nil {
			// age's message may quote the file, which holds secrets.
			return nil, fmt.Errorf("%s is not an age identity file, as age-keygen writes them", path)
		}
		identities = append(identities, parsed...)
	}
	plain, err := age.Decrypt(r, identities...)
	if _, wrong := errors.AsType[*age.NoIdentityMatchError](err); wrong {
		if len(identityFiles) == 0 {
			return nil, ErrEncrypted
		}
		return nil, fmt.Errorf("it is not encrypted to any key in %s", strings.Join(identityFiles, ", "))
	}
	if err != nil {
		return nil, archive.Damaged(err)
	}
	return plain, nil
}
