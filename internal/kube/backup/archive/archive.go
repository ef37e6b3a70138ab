// Package archive is the format of a backup: a snapshot of etcd and the PKI. strake-node has it too, so it needs nothing of
// etcd's.
//
// The archive is a gzipped tar, which age may wrap. It holds manifest.json, then snapshot.db, then files/PATH.
package archive

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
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

// The files that a backup has beside the PKI.
const (
	// SettingsFile has the settings that a control plane ran with.
	SettingsFile = "strake-settings.json"
	// NodesFile has a line for each node that was Strake's.
	NodesFile = "strake-nodes.txt"
	// KeyFile has the key with which the control planes write to the backups' bucket, if they have one.
	KeyFile = "strake-backup-key.json"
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
func checkSnapshot(r io.Reader, size int64) (string, error) {
	// The database is made of whole pages.
	if size <= sha256.Size || size%512 != sha256.Size {
		return "", errors.New("the etcd snapshot is incomplete")
	}
	hash := sha256.New()
	if _, err := io.CopyN(hash, r, size-sha256.Size); err != nil {
		return "", err
	}
	trailer := make([]byte, sha256.Size)
	if _, err := io.ReadFull(r, trailer); err != nil {
		return "", err
	}
	if !bytes.Equal(hash.Sum(nil), trailer) {
		return "", errors.New("the etcd snapshot does not match its own checksum")
	}
	hash.Write(trailer)
	return hex.EncodeToString(hash.Sum(nil)), nil
}
