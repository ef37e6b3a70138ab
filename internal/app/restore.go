package app

import (
	"cmp"
	"context"

	"github.com/strake-k8s/strake/internal/app/workspace"
	"github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube/backup"
)

// Restore restores the cluster from the backup that Cluster.FetchBackup finds, and then applies the rest of the file. An
// encrypted one is opened with the age identities in identityFiles or with the state's key; without one, it fails with
// backup.ErrEncrypted.
func (a *App) Restore(ctx context.Context, source string, identityFiles []string) error {
	return a.withLock(ctx, "strake restore", func(ctx context.Context, s session) error {
		c := s.cluster
		keys, err := workspace.Identities()
		if err != nil {
			return err
		}
		// A restore creates missing machines, and with the first of them the cluster's SSH keys.
		if err := cmp.Or(s.draft.CheckNewKeys(), s.draft.CheckKey(), checkInventory(c.File)); err != nil {
			return err
		}
		if err := c.Gather(ctx, engine.Addons); err != nil {
			return err
		}
		c.Warnings = s.draft.Warnings()
		stream, location, err := c.FetchBackup(ctx, source)
		if err != nil {
			return err
		}
		archive, err := backup.Read(location, stream, identityFiles, keys...)
		if stream.Close(); err != nil {
			return err
		}
		defer archive.Close()
		plan, err := c.PlanRestore(ctx, archive)
		if err != nil {
			return err
		}
		if err := s.confirmAndApply(ctx, plan, "Restore "+c.File.Name+" from this backup?"); err != nil {
			return err
		}
		s.UI.Announce("The data is restored. Planning the rest.")
		return s.converge(ctx, cluster.Request{Until: engine.Addons})
	})
}
