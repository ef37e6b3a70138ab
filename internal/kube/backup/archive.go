// Package backup writes and reads the archive that restores a cluster: a snapshot of etcd and the PKI.
//
// The archive is a gzipped tar, which age may wrap. It holds manifest.json, then snapshot.db, then files/PATH.
package backup

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"time"
)

const (
	format        = "strake-backup"
	formatVersion = 1

	manifestName = "manifest.json"
	snapshotName = "snapshot.db"
	filesFolder  = "files/"

	// maxSmall bounds what is held in memory: the manifest, and the files together.
	maxSmall = 16 << 20
)

// Contents is all of a backup but the snapshot.
type Contents struct {
	Cluster           string    `json:"cluster"`
	KubernetesVersion string    `json:"kubernetesVersion"`
	Time              time.Time `json:"time"`
	// Files are the PKI, by relative path with slashes.
	Files map[string][]byte `json:"-"`
}

// header is what every version of the manifest starts with.
type header struct {
	Format        string `json:"format"`
	FormatVersion int    `json:"formatVersion"`
}

type manifest struct {
	header
	Contents
	// SHA256 lists every other entry of the archive.
	SHA256 map[string]string `json:"sha256"`
}

func checksum(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// checkSnapshot verifies the SHA-256 that etcd appends to a snapshot, and returns that of the whole file.
func checkSnapshot(file *os.File, size int64) (string, error) {
	// The database is made of whole pages.
	if size <= sha256.Size || size%512 != sha256.Size {
		return "", errors.New("the etcd snapshot is incomplete")
	}
	hash := sha256.New()
	if _, err := io.Copy(hash, io.NewSectionReader(file, 0, size-sha256.Size)); err != nil {
		return "", err
	}
	trailer := make([]byte, sha256.Size)
	if _, err := file.ReadAt(trailer, size-sha256.Size); err != nil {
		return "", err
	}
	if !bytes.Equal(hash.Sum(nil), trailer) {
		return "", errors.New("the etcd snapshot does not match its own checksum")
	}
	hash.Write(trailer)
	return hex.EncodeToString(hash.Sum(nil)), nil
}
