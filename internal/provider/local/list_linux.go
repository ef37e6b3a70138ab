package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/local/lock"
	"github.com/strake-k8s/strake/internal/provider/local/machine"
)

func list() ([]provider.Listed, error) {
	root, err := rootFolder()
	if err != nil {
		return nil, err
	}
	entries, err := readFolder(root)
	var clusters []provider.Listed
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		listed, failure := (&local{folder: filepath.Join(root, entry.Name())}).summary()
		if errors.Is(failure, fs.ErrPermission) {
			err = failure
			break
		}
		if listed.State != "" {
			clusters = append(clusters, listed)
		}
	}
	if errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("only root can read %s: run Strake with sudo", root)
	}
	return clusters, err
}

// summary has no state for a folder that holds nothing of a cluster.
func (l *local) summary() (provider.Listed, error) {
	listed := provider.Listed{Name: filepath.Base(l.folder)}
	on, networkErr := readRecord[networkRecord](l.networkFile())
	records, machinesErr := l.readMachines()
	volumes, volumesErr := readFolder(filepath.Join(l.folder, volumesFolder))
	if on != nil {
		listed.File, listed.Folder = on.File, on.folder()
	}
	for _, record := range records {
		if listed.Machines++; (machine.Machine{Folder: l.machineFolder(record.ID)}).Running() {
			listed.Running++
		}
	}
	err := errors.Join(networkErr, machinesErr, volumesErr)
	switch {
	case err != nil:
		listed.State = provider.ListedDamaged
	case listed.Machines > 0 && listed.Running == listed.Machines:
		listed.State = provider.ListedRunning
	case listed.Running > 0:
		listed.State = provider.ListedDegraded
	case listed.Machines > 0 || on != nil:
		listed.State = provider.ListedStopped
	case len(volumes) > 0:
		listed.State = provider.ListedVolumes
	}
	return listed, err
}

// recordFile follows a cluster file that has moved, which is no change that a plan would show.
func recordFile(ctx context.Context, env provider.Env) error {
	l, err := newLocal(env)
	if err != nil {
		return err
	}
	return lock.With(ctx, recordLock, func() error {
		record, err := l.ownNetwork()
		if err != nil || record == nil || record.File == l.cluster.Path {
			return err
		}
		record.File = l.cluster.Path
		return writeRecord(l.networkFile(), record)
	})
}
