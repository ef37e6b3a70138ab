// Package selfmanaged has the commands for a cluster whose machines Strake sets up itself. Each takes a snapshot with
// package observe; one that changes something hands that to package plan, and the plan to an ops.Runner.
package selfmanaged

import (
	"cmp"
	"context"
	"errors"

	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/cluster/observe"
	"github.com/strake-k8s/strake/internal/cluster/ops"
	"github.com/strake-k8s/strake/internal/cluster/records"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/node/access"
	"github.com/strake-k8s/strake/internal/provider"
)

// Options are what Open needs beside observe.Env.
type Options struct {
	// Provider is what the provider is opened with.
	Provider provider.Env
	// KeyDir and Passphrase are those of access.Options.
	KeyDir     string
	Passphrase func(keyFile string) ([]byte, error)
	// Machines is nil for SSH.
	Machines connect.Machines
	// AsWritten is the file without the aliases of its pools.
	AsWritten *config.Cluster
}

// Cluster is a self-managed cluster, for the length of one command.
type Cluster struct {
	env     *observe.Env
	options Options
}

// Open completes env with the provider and the ways to the machines. It contacts nothing.
func Open(env *observe.Env, options Options) (*Cluster, error) {
	c := &Cluster{env: env, options: options}
	return c, c.open()
}

func (c *Cluster) open() (err error) {
	env := c.env
	if env.Provider, err = env.Definition.Open(c.options.Provider); err != nil {
		return err
	}
	env.Access = access.New(access.Options{
		Cluster: env.File.Name, Store: env.Store, Dial: env.Provider.Dial, ExistingHosts: env.Definition.ExistingHosts,
		Redactor: c.options.Provider.Redactor, Passphrase: c.options.Passphrase, KeyDir: c.options.KeyDir,
	})
	env.Machines = cmp.Or(c.options.Machines, connect.SSH(env.Access))
	return nil
}

// Close ends the connections.
func (c *Cluster) Close() error { return c.env.Access.Close() }

// Recover rebuilds the state from tags and hosts.
func (c *Cluster) Recover(ctx context.Context) (model.Recovery, error) {
	env := c.env
	found, err := env.Identity.Recover(ctx, env.Listing(provider.Request{}), func() error { return errors.Join(c.Close(), c.open()) })
	if err != nil {
		return found.Recovery, err
	}
	if found.OnlyVolumes {
		kept := &model.Snapshot{Volumes: model.VolumesByNode(found.Seen.Volumes)}
		return found.Recovery, errors.Join(env.Identity.SaveDestroyed(), records.SaveVolumes(env.Store, kept.View()))
	}
	if err := records.RecoverAliases(env.File, env.Store, found.Seen.Machines); err != nil {
		return found.Recovery, err
	}
	env.File.Nodes = records.WithPoolAliases(c.options.AsWritten, env.Store).Nodes
	snapshot, err := observe.NewSnapshot(env, found.Seen, nil)
	if err == nil {
		found.Machines, err = ops.NewRunner(env, snapshot).Recover(ctx, found.Adopted)
	}
	return found.Recovery, err
}

// Backup writes a snapshot of etcd and the PKI to path, encrypted for the recipients.
func (c *Cluster) Backup(ctx context.Context, path string, recipients []string) error {
	snapshot, err := observe.Kubernetes(ctx, c.env)
	if err != nil {
		return err
	}
	return ops.NewRunner(c.env, snapshot).Backup(ctx, path, recipients)
}
