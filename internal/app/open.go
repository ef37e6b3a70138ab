package app

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/strake-k8s/strake/internal/app/workspace"
	"github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/release/bundle"
	"github.com/strake-k8s/strake/internal/state"
)

// session is an open cluster together with its loaded state.
type session struct {
	*App

	cluster   *cluster.Cluster
	workspace *workspace.Workspace
	draft     *workspace.Draft
}

// Open runs do on the cluster, for work that changes no state. It takes no lock, so it works during an apply.
func (a *App) Open(ctx context.Context, do func(*cluster.Cluster) error) error {
	return a.readOnly(ctx, func(s session) error { return do(s.cluster) })
}

// Offline returns the cluster without its provider. It has the state only if that can be read with no network or key.
func (a *App) Offline() (*cluster.Cluster, error) {
	file, err := a.Load()
	if err != nil {
		return nil, err
	}
	return a.offline(file, localState(file))
}

// OfflineForBundle is Offline for work on the cluster's bundle. The state records the bundle's source, so it is read
// wherever it is kept, unless the file itself names the source.
func (a *App) OfflineForBundle(ctx context.Context) (*cluster.Cluster, error) {
	file, err := a.Load()
	if err != nil {
		return nil, err
	}
	if err := file.NeedSecrets(func(section string) bool { return section == "bundle" }); err != nil {
		return nil, err
	}
	if file.Bundle.From != "" || !file.InstallsKubernetes() || file.Managed {
		return a.offline(file, localState(file))
	}
	store, err := a.readState(ctx, file)
	if err != nil {
		return nil, fmt.Errorf("%w. The bundle's source is read from the state; set bundle.from to skip that", err)
	}
	return a.offline(file, store)
}

func (a *App) offline(file *config.Cluster, store *state.Store) (*cluster.Cluster, error) {
	options, err := a.options(file, store)
	if err != nil {
		return nil, err
	}
	return cluster.Offline(options), nil
}

// localState returns the unencrypted state beside the file, or else an empty one.
func localState(file *config.Cluster) *state.Store {
	if store, err := state.Read(state.Beside(file.Path, file.Name)); err == nil {
		return store
	}
	return state.Memory()
}

func (a *App) readState(ctx context.Context, file *config.Cluster) (*state.Store, error) {
	w, err := a.workspaceOf(ctx, file)
	if err != nil {
		return nil, err
	}
	return w.Read(ctx)
}

func (a *App) options(file *config.Cluster, store *state.Store) (cluster.Options, error) {
	// The file is valid, so its provider is one of ours.
	definition, _ := a.Provider(file.ProviderName)
	options := cluster.Options{
		File: file, Provider: definition, Store: store, Folder: state.Beside(file.Path, file.Name),
		Redactor: a.Redactor, Note: a.UI.Note, Passphrase: a.Passphrase,
		// `strake-sandbox run` sets the variable for the command that it runs.
		Sandbox: os.Getenv("STRAKE_SANDBOX_URL") != "",
	}
	var err error
	if options.CacheDir, err = bundle.CacheDir(); err != nil {
		return options, err
	}
	if dir, err := os.UserConfigDir(); err == nil {
		options.KeyDir = filepath.Join(dir, "strake", "keys")
	}
	return options, nil
}

func (a *App) withCluster(file *config.Cluster, store *state.Store, do func(*cluster.Cluster) error) error {
	options, err := a.options(file, store)
	if err != nil {
		return err
	}
	c, err := cluster.Open(options)
	if err != nil {
		return err
	}
	defer c.Close()
	return do(c)
}

func (a *App) openWorkspace(ctx context.Context) (*config.Cluster, *workspace.Workspace, error) {
	file, err := a.Load()
	if err != nil {
		return nil, nil, err
	}
	w, err := a.workspaceOf(ctx, file)
	return file, w, err
}

func (a *App) workspaceOf(ctx context.Context, file *config.Cluster) (*workspace.Workspace, error) {
	w, err := workspace.Open(ctx, file, a.Redactor)
	if err != nil {
		return nil, err
	}
	definition, _ := a.Provider(file.ProviderName)
	w.MakesSecrets = !definition.Managed && !definition.ExistingHosts
	return w, nil
}

// readOnly runs do without the lock. Nothing that it puts into the state is saved.
func (a *App) readOnly(ctx context.Context, do func(session) error) error {
	file, w, err := a.openWorkspace(ctx)
	if err != nil {
		return err
	}
	draft, err := w.Load(ctx)
	if err != nil {
		return err
	}
	return a.withCluster(file, draft.Store, func(c *cluster.Cluster) error { return do(session{a, c, w, draft}) })
}

// withLock runs do with the lock, which names command as its holder. What do puts into the state stays in memory until the
// user has confirmed a plan or, where there is no plan, until do has succeeded. The state keeps its location and its
// recipients unless do calls planStateStorage.
func (a *App) withLock(ctx context.Context, command string, do func(context.Context, session) error) error {
	file, w, err := a.openWorkspace(ctx)
	if err != nil {
		return err
	}
	return w.WithLock(ctx, command, func(ctx context.Context, locked *workspace.Locked) error {
		draft, err := locked.Draft()
		if err != nil {
			return err
		}
		err = a.withCluster(file, draft.Store, func(c *cluster.Cluster) error { return do(ctx, session{a, c, w, draft}) })
		if err == nil {
			err = draft.Save()
		}
		return errors.Join(err, draft.Store.Close())
	})
}
