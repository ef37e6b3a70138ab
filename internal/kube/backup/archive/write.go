package archive

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"filippo.io/age"

	"github.com/strake-k8s/strake/internal/state/atomicfile"
)

// Source is a running cluster.
type Source struct {
	Contents func(context.Context) (Contents, error)
	Snapshot func(context.Context, io.Writer) error
}

var errChanged = errors.New("the cluster's keys or settings keep changing while the snapshot is taken")

// Take is Write for a running cluster. It starts over if the files change during the snapshot, which could then hold
// Secrets under a key that the backup lacks.
func Take(ctx context.Context, path string, recipients []string, source Source) error {
	for tries := 1; ; tries++ {
		before, err := source.Contents(ctx)
		if err != nil {
			return err
		}
		err = Write(ctx, path, before, recipients, func(ctx context.Context, w io.Writer) error {
			if err := source.Snapshot(ctx, w); err != nil {
				return err
			}
			after, err := source.Contents(ctx)
			if err == nil && !maps.EqualFunc(before.Files, after.Files, bytes.Equal) {
				return errChanged
			}
			return err
		})
		if !errors.Is(err, errChanged) || tries == 3 {
			return err
		}
	}
}

// Write makes a backup at path, with mode 0600, encrypted if there are age recipients. snapshot streams etcd's
// snapshot. Until the new file is whole and synced, whatever is at path stays.
func Write(ctx context.Context, path string, contents Contents, recipients []string, snapshot func(context.Context, io.Writer) error) error {
	if err := write(ctx, path, contents, recipients, snapshot); err != nil {
		return fmt.Errorf("write the backup %s: %w", path, err)
	}
	return nil
}

func write(ctx context.Context, path string, contents Contents, recipients []string, snapshot func(context.Context, io.Writer) error) error {
	m, err := newManifest(contents)
	if err != nil {
		return err
	}
	keys, err := parseRecipients(recipients)
	if err != nil {
		return err
	}

	// tar needs the size first. The temporary file is unlinked, so that a killed run leaves no unencrypted secrets.
	dir := filepath.Dir(path)
	spool, err := os.CreateTemp(dir, ".strake-spool-")
	if err != nil {
		return err
	}
	defer spool.Close()
	if err := os.Remove(spool.Name()); err != nil {
		return err
	}
	if err := snapshot(ctx, spool); err != nil {
		return err
	}
	size, err := spool.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	if m.SHA256[snapshotName], err = checkSnapshot(io.NewSectionReader(spool, 0, size), size); err != nil {
		return err
	}

	return atomicfile.Fill(dir, 0o600, func(w io.Writer) (string, error) {
		return path, seal(w, keys, m, io.NewSectionReader(spool, 0, size))
	})
}

func newManifest(contents Contents) (manifest, error) {
	contents.Time = contents.Time.UTC()
	m := manifest{header{format, formatVersion}, contents, map[string]string{}}
	total := 0
	for name, data := range contents.Files {
		if !fs.ValidPath(name) || name == "." {
			return m, fmt.Errorf("%q is not a relative path", name)
		}
		m.SHA256[filesFolder+name] = checksum(data)
		total += len(data)
	}
	if total > maxSmall {
		return m, fmt.Errorf("the PKI files exceed %d MiB", maxSmall>>20)
	}
	return m, nil
}

func seal(w io.Writer, keys []age.Recipient, m manifest, snapshot *io.SectionReader) error {
	if len(keys) == 0 {
		return packVerified(w, m, snapshot)
	}
	sealed, err := age.Encrypt(w, keys...)
	if err != nil {
		return err
	}
	return errors.Join(packVerified(sealed, m, snapshot), sealed.Close())
}

// packVerified reads the archive back on its way to w, since the writer may have no key to open it afterwards.
func packVerified(w io.Writer, m manifest, snapshot *io.SectionReader) error {
	packed, copied := io.Pipe()
	verdict := make(chan error)
	go func() {
		_, err := Read(packed, io.Discard)
		if err != nil {
			err = fmt.Errorf("read it back: %w", err)
		}
		packed.CloseWithError(err)
		verdict <- err
	}()
	// The compressor writes a few hundred bytes at a time.
	buffered := bufio.NewWriterSize(io.MultiWriter(copied, w), 256<<10)
	err := cmp.Or(pack(buffered, m, snapshot), buffered.Flush())
	copied.CloseWithError(err)
	return cmp.Or(err, <-verdict)
}

func pack(w io.Writer, m manifest, snapshot *io.SectionReader) error {
	encoded, err := json.MarshalIndent(m, "", "  ")
	if err != nil {
		return err
	}
	zipped := gzip.NewWriter(w)
	archive := tar.NewWriter(zipped)
	add := func(name string, size int64, r io.Reader) error {
		if err := archive.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o600, ModTime: m.Time}); err != nil {
			return err
		}
		_, err := io.Copy(archive, r)
		return err
	}
	if err := add(manifestName, int64(len(encoded)), bytes.NewReader(encoded)); err != nil {
		return err
	}
	if err := add(snapshotName, snapshot.Size(), snapshot); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(m.Files)) {
		if err := add(filesFolder+name, int64(len(m.Files[name])), bytes.NewReader(m.Files[name])); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), zipped.Close())
}
