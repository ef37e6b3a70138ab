package backup

import (
	"archive/tar"
	"compress/gzip"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/logutil"
	"go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.uber.org/zap"
)

// Member is the one member of a restored etcd, as its --name and --initial-advertise-peer-urls will say.
type Member struct {
	Name, PeerURL string
}

// Restore builds etcd's data folder for a cluster of one member, here, since nodes may have no etcdutl. It returns a
// gzipped tar of member/, to be unpacked in the empty data folder; the reader is good until Close.
//
// The database keeps the snapshot's storage version, whatever the version of etcd's libraries here.
func (a *Archive) Restore(member Member) (*io.SectionReader, error) {
	stream, err := a.restore(member)
	if err != nil {
		return nil, fmt.Errorf("build etcd's data from the backup: %w", err)
	}
	return stream, nil
}

func (a *Archive) restore(member Member) (*io.SectionReader, error) {
	data, err := os.MkdirTemp(a.dir, "data-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(data)
	// etcd's storage ends the process on some I/O errors, and must be able to say why.
	logger, err := logutil.CreateDefaultZapLogger(zap.PanicLevel)
	if err != nil {
		return nil, err
	}
	err = snapshot.NewV3(logger).Restore(snapshot.RestoreConfig{
		SnapshotPath:   a.snapshotPath(),
		OutputDataDir:  data,
		Name:           member.Name,
		PeerURLs:       []string{member.PeerURL},
		InitialCluster: member.Name + "=" + member.PeerURL,
		// A new cluster ID keeps out any old member that comes back.
		InitialClusterToken: rand.Text(),
		RevisionBump:        bump(time.Since(a.Time)),
		MarkCompacted:       true,
	})
	if err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(a.dir, "data-*.tar.gz")
	if err != nil {
		return nil, err
	}
	a.streams = append(a.streams, file)
	if err := packFolder(file, data, a.Time); err != nil {
		return nil, err
	}
	size, err := file.Seek(0, io.SeekCurrent)
	return io.NewSectionReader(file, 0, size), err
}

// bump raises the revision past any that a watcher can have seen since the backup, even after an earlier restore of it,
// so that all watchers list again. It assumes more writes per second than a cluster can make.
func bump(age time.Duration) uint64 {
	return 1_000_000_000 + 10*uint64(max(age, 0).Milliseconds())
}

// packFolder leaves out this computer's owners: the files belong to whoever unpacks them, or to root.
func packFolder(w io.Writer, dir string, modified time.Time) error {
	// Most of it is the log's 64 MB of reserved zeros.
	zipped, err := gzip.NewWriterLevel(w, gzip.BestSpeed)
	if err != nil {
		return err
	}
	archive, root := tar.NewWriter(zipped), os.DirFS(dir)
	err = fs.WalkDir(root, "member", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() {
			return archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: 0o700, ModTime: modified})
		}
		file, err := root.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return err
		}
		if err := archive.WriteHeader(&tar.Header{Name: name, Size: info.Size(), Mode: 0o600, ModTime: modified}); err != nil {
			return err
		}
		_, err = io.Copy(archive, file)
		return err
	})
	return errors.Join(err, archive.Close(), zipped.Close())
}
