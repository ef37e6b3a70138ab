// Package cluster turns a file into its resources. It is the one place that knows what depends on what.
//
// Planning has three stages. observe reads the provider, the hosts and the API into a world; a planner compares that
// world with the file, touching nothing; and the engine runs the acts that the planner attached to each change.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/access"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/release/bundle"
	"github.com/strake-k8s/strake/internal/secret"
	"github.com/strake-k8s/strake/internal/state"
)

// Options are what a command hands to Open.
type Options struct {
	File     *config.Cluster
	Provider provider.Definition
	// Store may be one that keeps its changes in memory. Folder takes the files that go with it.
	Store    *state.Store
	Folder   state.Folder
	CacheDir string
	// KeyDir keeps a copy of the cluster's SSH key, away from the state.
	KeyDir   string
	Redactor *secret.Redactor
	// Storage are changes to how the state is stored, which every plan shows beside its own.
	Storage []engine.Resource
	// Warnings go with every plan.
	Warnings []string
	// Note tells the user of a wait outside a plan's steps.
	Note func(string)
	// Passphrase asks for that of a key file. It is nil with no terminal.
	Passphrase func(keyFile string) ([]byte, error)

	// Machines reaches the machines. If it is nil, SSH does.
	Machines connect.Machines
	// Clients reach the API and etcd on those machines. If it is nil, connect.Network does.
	Clients connect.Clients
}

// Cluster is a file, its state and its provider, for the length of one command.
type Cluster struct {
	Options

	identity
	// asWritten is the file without the aliases of its pools.
	asWritten *config.Cluster

	// Either managed is set, or the rest.
	managed provider.Managed
	// platformRuns is the Kubernetes version in a managed provider's latest observation.
	platformRuns string

	provider provider.Provider
	access   *access.Access
	machines connect.Machines
	bundles  *bundle.Store
}

// Open prepares to work on a cluster. It contacts nothing.
func Open(options Options) (*Cluster, error) {
	c := &Cluster{Options: options, asWritten: options.File}
	c.File = withArchiveImage(withPoolAliases(options.File, options.Store))
	maskPasswords(c.File, c.Redactor)
	if err := c.loadIdentity(); err != nil {
		return nil, err
	}
	if !c.Provider.Managed {
		if err := c.chooseSource(); err != nil {
			return nil, err
		}
		c.bundles = bundle.NewStore(c.CacheDir, c.File)
	}
	return c, c.openProvider()
}

func (c *Cluster) openProvider() (err error) {
	if c.Provider.Managed {
		c.managed, err = c.Provider.OpenManaged(c.env())
		return err
	}
	if c.provider, err = c.Provider.Open(c.env()); err != nil {
		return err
	}
	c.access = access.New(access.Options{
		Cluster: c.File.Name, Store: c.Store, Dial: c.provider.Dial, Adopts: c.Provider.Adopts,
		Redactor: c.Redactor, Passphrase: c.Passphrase, KeyDir: c.KeyDir,
	})
	c.machines = cmp.Or(c.Machines, connect.SSH(c.access))
	c.Clients = cmp.Or[connect.Clients](c.Clients, connect.Network{})
	return nil
}

func (c *Cluster) env() provider.Env {
	return provider.Env{Cluster: c.File, State: c.Store, Owner: c.ownership, CacheDir: c.CacheDir, Redactor: c.Redactor}
}

// maskPasswords makes the passwords in the file's URLs known to the redactor.
func maskPasswords(file *config.Cluster, redactor *secret.Redactor) {
	urls := map[string]bool{file.Bundle.Mirrors.Binaries: true, file.Bundle.Mirrors.Runtime: true, os.Getenv(bundle.MirrorVariable): true}
	for _, addon := range file.Addons {
		if addon.Helm != nil {
			urls[addon.Helm.Repo], urls[addon.Helm.Chart] = true, true
		}
	}
	for _, node := range file.Nodes {
		urls[node.Proxy.HTTP], urls[node.Proxy.HTTPS] = true, true
		for _, mirrors := range node.RegistryMirrors {
			for _, mirror := range mirrors {
				urls[mirror] = true
			}
		}
	}
	for url := range urls {
		redactor.AddURL(url)
	}
}

// Close ends the connections.
func (c *Cluster) Close() error {
	if c.managed != nil {
		return nil
	}
	return c.access.Close()
}

// fanOut bounds the machines that are worked on at once.
const fanOut = 64

// each runs do for all items, concurrently, and returns all errors in the items' order.
func each[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	errs := make([]error, len(items))
	var group errgroup.Group
	group.SetLimit(fanOut)
	for i, item := range items {
		group.Go(func() error {
			errs[i] = do(ctx, item)
			return nil
		})
	}
	return errors.Join(append(errs, group.Wait())...)
}

// filter returns the items that keep accepts.
func filter[T any](items []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}
