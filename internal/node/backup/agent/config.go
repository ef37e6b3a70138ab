// Package agent is the part of strake-node that makes the scheduled backups.
package agent

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/strake-k8s/strake/internal/kube/backup/archive"
	"github.com/strake-k8s/strake/internal/node/system"
)

const (
	// Unit makes the backups.
	Unit = "strake-backup.service"
	// ConfigPath has a Config, in JSON.
	ConfigPath = "/etc/strake/backup.json"
	// Dir has the files below, and a backup on its way to a bucket.
	Dir = "/var/lib/strake/backup"

	keyFile      = archive.KeyFile
	approvalFile = "approval.json"
	statusFile   = "status.json"
)

// Config is what the file says of scheduled backups.
type Config struct {
	Cluster, Schedule string
	Keep              int
	Recipients        []string
	Destination       Destination
}

// Destination is a folder or a bucket that has a cluster's backups, as ID/TIME.backup.
type Destination struct {
	// Folder ends in the cluster's name, and is empty for a bucket.
	Folder string `json:",omitempty"`
	Bucket Bucket `json:",omitzero"`
	ID     string
}

// Bucket is a place in S3. Prefix ends in a slash, or is empty.
type Bucket struct {
	Name, Region, Endpoint, Prefix string
	// Proxy is zero for the environment's.
	Proxy httpproxy.Config `json:",omitzero"`
}

func (b Bucket) String() string { return "s3://" + b.Name + "/" + b.Prefix }

// Key opens the bucket. The zero Key stands for the machine's role.
type Key struct{ ID, Secret string }

// Approval says that an apply has checked a destination with a key, on a whole cluster. Without one no backup is made.
type Approval struct {
	Digest string
	// State is the place in a bucket that was shown to be out of reach.
	State string `json:",omitempty"`
}

// Digest is that of an Approval.
func (d Destination) Digest(key Key) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", []string{d.Folder, d.Bucket.String(), d.Bucket.Region, d.Bucket.Endpoint, d.ID, key.ID, key.Secret})))
}

// Status is how the backups have gone, as one control plane knows it.
type Status struct {
	// Since is when the schedule began here. No earlier time is caught up.
	Since time.Time `json:",omitzero"`
	// Last is when the newest backup was stored, by whichever control plane.
	Last time.Time `json:",omitzero"`
	// Failure is that of the last attempt, if it failed.
	Failure string `json:",omitempty"`
}

// Report is what a node has in Dir. Key is secret, and never saved.
type Report struct {
	Status   Status   `json:",omitzero"`
	Approval Approval `json:",omitzero"`
	Key      Key      `json:",omitzero"`
}

// readReport takes a file that is missing or damaged for an empty one, which the next apply or backup replaces.
func readReport(dir string) (r Report) {
	r.Status, _ = readJSON[Status](filepath.Join(dir, statusFile))
	r.Approval, _ = readJSON[Approval](filepath.Join(dir, approvalFile))
	r.Key, _ = readJSON[Key](filepath.Join(dir, keyFile))
	return r
}

func readJSON[T any](path string) (value T, err error) {
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &value)
	}
	return value, err
}

func writeJSON[T any](path string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return system.WriteFile(path, data, 0o600)
}

// AddTo puts a key among a backup's files, so that the control planes of a restore can go on making backups.
func (k Key) AddTo(files map[string][]byte) {
	if k != (Key{}) {
		files[archive.KeyFile], _ = json.Marshal(k) // Strings always encode.
	}
}

// KeyIn returns the key among a backup's files, if there is one.
func KeyIn(files map[string][]byte) (key Key) {
	_ = json.Unmarshal(files[archive.KeyFile], &key) // Most backups have none.
	return key
}
