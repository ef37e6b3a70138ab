package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/strake-k8s/strake/internal/app/workspace"
	"github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/release/bundle"
	"github.com/strake-k8s/strake/internal/state"
)

func (a *app) load() (*config.Cluster, error) {
	data, err := a.read()
	if err != nil {
		return nil, err
	}
	return a.parse(data)
}

func (a *app) read() ([]byte, error) {
	if a.content != nil {
		return a.content, nil
	}
	data, err := config.Read(a.file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no %s: name the file with -f, or write one with `strake init PROVIDER`", a.file)
	}
	return data, err
}

func (a *app) parse(data []byte) (*config.Cluster, error) {
	return config.Parse(a.file, data, provider.Rules(a.providers))
}

func (a *app) provider(name string) (provider.Definition, bool) {
	i := slices.IndexFunc(a.providers, func(d provider.Definition) bool { return d.Name == name })
	if i < 0 {
		return provider.Definition{}, false
	}
	return a.providers[i], true
}

func folderOf(file *config.Cluster) state.Folder { return state.Beside(file.Path, file.Name) }

// use is the body of a command that works on a cluster.
type use func(ctx context.Context, c *cluster.Cluster, args []string) error

func (a *app) options(file *config.Cluster, store *state.Store) (cluster.Options, error) {
	// The file is valid, so its provider is one of ours.
	definition, _ := a.provider(file.ProviderName)
	options := cluster.Options{File: file, Provider: definition, Store: store, Folder: folderOf(file), Redactor: &a.redactor, Note: a.note}
	var err error
	if options.CacheDir, err = bundle.CacheDir(); err != nil {
		return options, err
	}
	if dir, err := os.UserConfigDir(); err == nil {
		options.KeyDir = filepath.Join(dir, "strake", "keys")
	}
	if a.interactive() {
		options.Passphrase = a.askPassphrase
	}
	return options, nil
}

func (a *app) withStore(ctx context.Context, file *config.Cluster, store *state.Store, do use, args []string) error {
	options, err := a.options(file, store)
	if err != nil {
		return err
	}
	c, err := cluster.Open(options)
	if err != nil {
		return err
	}
	defer c.Close()
	return do(ctx, c, args)
}

func (a *app) open(ctx context.Context) (*config.Cluster, *workspace.Workspace, error) {
	file, err := a.load()
	if err != nil {
		return nil, nil, err
	}
	a.workspace, err = a.workspaceOf(ctx, file)
	return file, a.workspace, err
}

func (a *app) workspaceOf(ctx context.Context, file *config.Cluster) (*workspace.Workspace, error) {
	w, err := workspace.Open(ctx, file, &a.redactor)
	if err != nil {
		return nil, err
	}
	definition, _ := a.provider(file.ProviderName)
	w.MakesSecrets = !definition.Managed && !definition.Adopts
	return w, nil
}

// reading runs a command that changes no state. It takes no lock, so it works during an apply.
func (a *app) reading(do use) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		file, w, err := a.open(cmd.Context())
		if err != nil {
			return err
		}
		if a.draft, err = w.Load(cmd.Context()); err != nil {
			return err
		}
		return a.withStore(cmd.Context(), file, a.draft.Store, do, args)
	}
}

// offline runs a command that can do without the state, and does where that would take a network or a key.
func (a *app) offline(do use) func(*cobra.Command, []string) error {
	return a.withoutProvider(plainState, do)
}

func plainState(_ context.Context, file *config.Cluster) (*state.Store, error) {
	if store, err := state.Read(folderOf(file)); err == nil {
		return store, nil
	}
	return state.Memory(), nil
}

// sourceState reads the state wherever it is kept, unless the file itself names the bundle's source.
func (a *app) sourceState(ctx context.Context, file *config.Cluster) (store *state.Store, err error) {
	if file.Bundle.From != "" || !file.InstallsKubernetes() || file.Managed {
		return plainState(ctx, file)
	}
	w, err := workspace.Open(ctx, file, &a.redactor)
	if err == nil {
		store, err = w.Read(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("%w. The state has the source of the cluster's bundle: to do without it, set bundle.from", err)
	}
	return store, nil
}

func (a *app) withoutProvider(read func(context.Context, *config.Cluster) (*state.Store, error), do use) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		file, err := a.load()
		if err != nil {
			return err
		}
		store, err := read(cmd.Context(), file)
		if err != nil {
			return err
		}
		options, err := a.options(file, store)
		if err != nil {
			return err
		}
		return do(cmd.Context(), cluster.Offline(options), args)
	}
}

// locked runs do with the cluster's lock.
func (a *app) locked(cmd *cobra.Command, do func(context.Context, *config.Cluster, *workspace.Held) error) error {
	file, w, err := a.open(cmd.Context())
	if err != nil {
		return err
	}
	return w.Hold(cmd.Context(), cmd.CommandPath(), func(ctx context.Context, held *workspace.Held) error { return do(ctx, file, held) })
}

// changing runs a command with the lock. What it puts into the state stays in memory until the user has agreed to a plan
// or, for a command with no plan, until it has succeeded. The state stays where it is, for the recipients that it has,
// unless the command calls followFile.
func (a *app) changing(do use) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		return a.locked(cmd, func(ctx context.Context, file *config.Cluster, held *workspace.Held) (err error) {
			if a.draft, err = held.Draft(); err != nil {
				return err
			}
			if err = a.withStore(ctx, file, a.draft.Store, do, args); err == nil {
				err = a.draft.Save()
			}
			return errors.Join(err, a.draft.Store.Close())
		})
	}
}

// followFile readies a cluster for a plan of all that the file says, which includes how its state is stored.
func (a *app) followFile(ctx context.Context, c *cluster.Cluster) (err error) {
	if c.Storage, err = a.draft.FollowFile(); err != nil {
		return err
	}
	c.Warnings = slices.Concat(a.draft.Warnings(), a.renameWarnings(ctx, c))
	return checkInventory(c.File)
}
