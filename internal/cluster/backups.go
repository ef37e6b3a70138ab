package cluster

import (
	"context"
	"io"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/node/backup"
)

// BackupList has the scheduled backups of all clusters of one name.
type BackupList = model.BackupList

// Backups lists the scheduled backups.
func (c *Cluster) Backups(ctx context.Context) (*BackupList, error) {
	backend, err := c.selfManaged()
	if err != nil {
		return nil, err
	}
	return backend.Backups(ctx)
}

// FetchBackup opens a backup that is a file here, s3://BUCKET/KEY, NODE:PATH or latest. It returns where that is.
func (c *Cluster) FetchBackup(ctx context.Context, source string) (_ io.ReadCloser, location string, _ error) {
	backend, err := c.selfManaged()
	if err != nil {
		return nil, "", err
	}
	return backend.FetchBackup(ctx, source)
}

// BackupsAfterDestroy says what a destroy keeps of the scheduled backups, and warns if they go with the machines.
func (c *Cluster) BackupsAfterDestroy() (kept, warnings []string) {
	if c.File.Backup.Schedule == "" || !Exists(c.Store, c.File.Name) {
		return nil, nil
	}
	place := "the scheduled backups in " + backup.Place(c.File)
	if c.File.Backup.S3 != nil || c.Provider.ExistingHosts {
		return []string{place}, nil
	}
	return nil, []string{place + " are deleted with the control planes, unless they are on a disk that is kept"}
}
