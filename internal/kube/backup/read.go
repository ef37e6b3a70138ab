package backup

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"filippo.io/age"
)

// ErrEncrypted is wrapped by Open when a backup needs an identity file and none was given.
var ErrEncrypted = errors.New("it is encrypted; give the age identity file of one of its recipients")

var errForeign = errors.New("it is not a Strake backup")

const ageMagic = "age-encryption.org/"

// Archive is a backup that has been read to its end and verified. Its snapshot waits in a private temporary folder
// until Close.
type Archive struct {
	Contents
	dir     string
	streams []*os.File
}

// Open reads and verifies a backup. If it is encrypted, a key in one of age's identityFiles or one of keys has to fit.
func Open(path string, identityFiles []string, keys ...age.Identity) (*Archive, error) {
	dir, err := os.MkdirTemp("", "strake-restore-")
	if err != nil {
		return nil, err
	}
	a := &Archive{dir: dir}
	if err := a.read(path, identityFiles, keys); err != nil {
		return nil, errors.Join(fmt.Errorf("read the backup %s: %w", path, err), a.Close())
	}
	return a, nil
}

// Is reports whether a file is a backup, by how it begins. An age file is one if it has the mark, or if keys open it and
// show that it is.
func Is(file io.Reader, keys ...age.Identity) bool {
	r := bufio.NewReader(file)
	if start, _ := r.Peek(len(markedStart)); string(start) == markedStart {
		return true
	}
	plain, err := unseal(r, nil, keys)
	if err != nil {
		return false
	}
	unzipped, err := gzip.NewReader(plain)
	if err != nil {
		return false
	}
	_, err = readManifest(tar.NewReader(unzipped))
	return err == nil
}

// Close removes the temporary folder.
func (a *Archive) Close() error {
	for _, stream := range a.streams {
		stream.Close()
	}
	return os.RemoveAll(a.dir)
}

func (a *Archive) read(path string, identityFiles []string, keys []age.Identity) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	plain, err := unseal(bufio.NewReader(file), identityFiles, keys)
	if err != nil {
		return err
	}
	unzipped, err := gzip.NewReader(plain)
	switch {
	case errors.Is(err, gzip.ErrHeader):
		return errForeign
	case errors.Is(err, io.EOF):
		return errors.New("it is empty")
	case err != nil:
		return damaged(err)
	}
	archive := tar.NewReader(unzipped)
	m, err := readManifest(archive)
	if err != nil {
		return err
	}
	a.Contents = m.Contents
	if err := a.extract(archive, m.SHA256); err != nil {
		return damaged(err)
	}
	// gzip's checksum, which covers the manifest too, and age's last chunk are checked only at the very end.
	if _, err := io.Copy(io.Discard, unzipped); err != nil {
		return damaged(err)
	}
	return nil
}

func damaged(err error) error {
	if _, local := errors.AsType[*fs.PathError](err); local {
		return err
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("it is cut short; use another copy")
	}
	return fmt.Errorf("it is damaged (%w); use another copy", err)
}

func unseal(r *bufio.Reader, identityFiles []string, keys []age.Identity) (io.Reader, error) {
	// An error here comes again with the next read.
	if start, _ := r.Peek(len(ageMagic)); string(start) != ageMagic {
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
		return nil, damaged(err)
	}
	return plain, nil
}

func readManifest(archive *tar.Reader) (manifest, error) {
	var m manifest
	entry, err := archive.Next()
	switch {
	case errors.Is(err, tar.ErrHeader), errors.Is(err, io.EOF), err == nil && (entry.Name != manifestName || entry.Size > maxSmall):
		return m, errForeign
	case err != nil:
		return m, damaged(err)
	}
	data, err := io.ReadAll(archive)
	if err != nil {
		return m, damaged(err)
	}
	// The header is decoded first, since a newer format may have changed the other fields.
	if json.Unmarshal(data, &m.header) != nil || m.Format != format || m.FormatVersion < 1 {
		return m, errForeign
	}
	if m.FormatVersion > formatVersion {
		return m, fmt.Errorf("it has format %d, and this Strake reads up to %d; use a newer Strake", m.FormatVersion, formatVersion)
	}
	if err := json.Unmarshal(data, &m); err != nil {
		return m, damaged(err)
	}
	if m.SHA256[snapshotName] == "" {
		return m, damaged(errors.New("its manifest lists no snapshot"))
	}
	return m, nil
}

// extract reads exactly the entries that sums lists, each once.
func (a *Archive) extract(archive *tar.Reader, sums map[string]string) error {
	a.Files = map[string][]byte{}
	room := int64(maxSmall)
	for {
		entry, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		want, listed := sums[entry.Name]
		delete(sums, entry.Name)
		var got string
		switch name, isFile := strings.CutPrefix(entry.Name, filesFolder); {
		case listed && entry.Name == snapshotName:
			got, err = a.saveSnapshot(archive)
		case listed && isFile && fs.ValidPath(name) && entry.Size <= room:
			room -= entry.Size
			a.Files[name], err = io.ReadAll(archive)
			got = checksum(a.Files[name])
		default:
			return fmt.Errorf("%q does not belong in it", entry.Name)
		}
		if err != nil {
			return err
		}
		if got != want {
			return fmt.Errorf("%q does not match its checksum", entry.Name)
		}
	}
	if len(sums) > 0 {
		return fmt.Errorf("it lacks %q", slices.Sorted(maps.Keys(sums)))
	}
	return nil
}

func (a *Archive) saveSnapshot(r io.Reader) (sum string, err error) {
	file, err := os.OpenFile(filepath.Join(a.dir, snapshotName), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	size, err := io.Copy(file, r)
	if err != nil {
		return "", err
	}
	return checkSnapshot(file, size)
}
