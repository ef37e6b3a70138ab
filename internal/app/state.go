package app

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/strake-k8s/strake/internal/app/workspace"
	"github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/node/access"
	"github.com/strake-k8s/strake/internal/state"
)

// HasState reports whether Strake has created, or begun to create, the cluster. The state left by a destroy does not count.
func (a *App) HasState(ctx context.Context) (bool, error) {
	file, err := a.Load()
	if err != nil {
		return false, err
	}
	store, err := a.readState(ctx, file)
	return err == nil && cluster.Exists(store, file.Name), err
}

// State returns the state with its secrets redacted.
func (a *App) State(ctx context.Context) (snapshot state.Snapshot, err error) {
	err = a.Open(ctx, func(c *cluster.Cluster) error {
		snapshot = c.Store.Snapshot()
		secrets := snapshot.Tables[string(access.SecretsTable)]
		for key := range secrets {
			secrets[key] = json.RawMessage(`"[redacted]"`)
		}
		return nil
	})
	return snapshot, err
}

// MovePool records that a pool was renamed in the file, so that its nodes are not replaced.
func (a *App) MovePool(ctx context.Context, from, to string) error {
	return a.withLock(ctx, "strake state mv", func(_ context.Context, s session) error { return s.cluster.MovePool(from, to) })
}

// Unlock frees the state's lock, and returns the cluster's name. It calls confirm if the holder may still be alive.
func (a *App) Unlock(ctx context.Context, confirm func(*state.Holder) error) (name string, err error) {
	file, w, err := a.openWorkspace(ctx)
	if err != nil {
		return "", err
	}
	return file.Name, w.Unlock(ctx, confirm)
}

// ConfirmRecovery returns nil if the user accepts what was found of the named cluster, including its host keys.
type ConfirmRecovery func(ctx context.Context, name string, found cluster.Recovery) error

// RecoverState rebuilds lost state in memory, saves it once confirmed, and returns where it is.
func (a *App) RecoverState(ctx context.Context, confirm ConfirmRecovery) (location string, err error) {
	file, w, err := a.openWorkspace(ctx)
	if err != nil {
		return "", err
	}
	err = w.WithLock(ctx, "strake state recover", func(ctx context.Context, locked *workspace.Locked) error {
		rebuilt, err := locked.Read(ctx)
		damaged := errors.Is(err, state.ErrDamaged)
		if damaged {
			rebuilt = state.Memory()
		} else if err != nil {
			return err
		}
		var found cluster.Recovery
		err = a.withCluster(file, rebuilt, func(c *cluster.Cluster) (err error) {
			found, err = c.Recover(ctx)
			return err
		})
		if err != nil {
			return err
		}
		if err := confirm(ctx, file.Name, found); err != nil {
			return err
		}
		err = saveRebuilt(locked, rebuilt, damaged)
		location = locked.String()
		return err
	})
	return location, err
}

func saveRebuilt(locked *workspace.Locked, rebuilt *state.Store, damaged bool) error {
	if damaged {
		if err := locked.SetAside(); err != nil {
			return err
		}
	}
	store, err := locked.Open()
	if err != nil {
		return err
	}
	return errors.Join(replaceRows(store, rebuilt), store.Close())
}

// replaceRows gives store the rows of source, and no others.
func replaceRows(store, source *state.Store) error {
	if err := store.Merge(source); err != nil {
		return err
	}
	wanted := source.Snapshot().Tables
	for name := range store.Snapshot().Tables {
		table := state.Table[json.RawMessage](name)
		dropped := slices.DeleteFunc(table.Keys(store), func(key string) bool { return wanted[name][key] != nil })
		if err := table.Delete(store, dropped...); err != nil {
			return err
		}
	}
	return nil
}
