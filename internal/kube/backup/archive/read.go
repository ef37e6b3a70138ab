package archive

import (
	"archive/tar"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
)

var errForeign = errors.New("it is not a Strake backup")

// Is reports whether an unencrypted stream begins as a backup does.
func Is(plain io.Reader) bool {
	unzipped, err := gzip.NewReader(plain)
	if err != nil {
		return false
	}
	_, err = readManifest(tar.NewReader(unzipped))
	return err == nil
}

// Read verifies an unencrypted archive to its end, and copies etcd's snapshot to snapshot on the way.
func Read(plain io.Reader, snapshot io.Writer) (Contents, error) {
	unzipped, err := gzip.NewReader(plain)
	switch {
	case errors.Is(err, gzip.ErrHeader):
		return Contents{}, errForeign
	case errors.Is(err, io.EOF):
		return Contents{}, errors.New("it is empty")
	case err != nil:
		return Contents{}, Damaged(err)
	}
	archive := tar.NewReader(unzipped)
	m, err := readManifest(archive)
	if err != nil {
		return Contents{}, err
	}
	if err := m.extract(archive, m.SHA256, snapshot); err != nil {
		return Contents{}, Damaged(err)
	}
	// gzip's checksum, which covers the manifest too, and age's last chunk are checked only at the very end.
	if _, err := io.Copy(io.Discard, unzipped); err != nil {
		return Contents{}, Damaged(err)
	}
	return m.Contents, nil
}

// Damaged explains an error in reading a backup.
func Damaged(err error) error {
	if _, local := errors.AsType[*fs.PathError](err); local {
		return err
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("it is cut short; use another copy")
	}
	return fmt.Errorf("it is damaged (%w); use another copy", err)
}

func readManifest(archive *tar.Reader) (manifest, error) {
	var m manifest
	entry, err := archive.Next()
	switch {
	case errors.Is(err, tar.ErrHeader), errors.Is(err, io.EOF), err == nil && (entry.Name != manifestName || entry.Size > maxSmall):
		return m, errForeign
	case err != nil:
		return m, Damaged(err)
	}
	data, err := io.ReadAll(archive)
	if err != nil {
		return m, Damaged(err)
	}
	// The header is decoded first, since a newer format may have changed the other fields.
	if json.Unmarshal(data, &m.header) != nil || m.Format != format || m.FormatVersion < 1 {
		return m, errForeign
	}
	if m.FormatVersion > formatVersion {
		return m, fmt.Errorf("it has format %d, and this Strake reads up to %d; use a newer Strake", m.FormatVersion, formatVersion)
	}
	if err := json.Unmarshal(data, &m); err != nil {
		return m, Damaged(err)
	}
	if m.SHA256[snapshotName] == "" {
		return m, Damaged(errors.New("its manifest lists no snapshot"))
	}
	return m, nil
}

// extract reads exactly the entries that sums lists, each once.
func (c *Contents) extract(archive *tar.Reader, sums map[string]string, snapshot io.Writer) error {
	c.Files = map[string][]byte{}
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
			got, err = checkSnapshot(io.TeeReader(archive, snapshot), entry.Size)
		case listed && isFile && fs.ValidPath(name) && entry.Size <= room:
			room -= entry.Size
			c.Files[name], err = io.ReadAll(archive)
			got = checksum(c.Files[name])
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
