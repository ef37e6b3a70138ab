// Package managed has the commands for a cluster that a platform runs, such as EKS or DECORT. The provider plans the
// cluster itself; this package adds ownership, add-ons, status and verification.
package managed

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/client-go/rest"

	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/cluster/identity"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/wait"
)

// Cluster is a managed cluster, for the length of one command.
type Cluster struct {
	definition provider.Definition
	env        provider.Env
	identity   *identity.Identity

	platform provider.Managed
	// version is the Kubernetes version in the platform's latest observation.
	version string
}

// Open contacts nothing.
func Open(definition provider.Definition, env provider.Env, id *identity.Identity) (*Cluster, error) {
	c := &Cluster{definition: definition, env: env, identity: id}
	return c, c.openPlatform()
}

func (c *Cluster) openPlatform() (err error) {
	c.platform, err = c.definition.OpenManaged(c.env)
	return err
}

// Close has nothing to end.
func (*Cluster) Close() error { return nil }

func (c *Cluster) listing(until engine.Layer) identity.Listing {
	return identity.Listing{
		Observe: func(ctx context.Context) (provider.Observation, error) {
			seen, err := c.platform.Observe(ctx, provider.Request{Until: until})
			c.version = seen.KubernetesVersion
			return seen, err
		},
		// Without its tokens, the state of an EKS cluster from before ids has only its place.
		ProvesOwnership: func(provider.Observation) bool { return false },
		MatchesState:    func(_ provider.Observation, place string) bool { return place != "" },
	}
}

func (c *Cluster) observe(ctx context.Context, until engine.Layer) error {
	_, err := c.identity.List(ctx, c.listing(until))
	return err
}

// observeExisting reads the platform, for a command that plans nothing.
func (c *Cluster) observeExisting(ctx context.Context) error {
	if err := c.observe(ctx, engine.Infrastructure); err != nil {
		return err
	}
	if !c.identity.Exists() {
		return model.NotCreatedError(c.env.Cluster.Name)
	}
	return nil
}

// Kubeconfig returns an administrator's kubeconfig.
func (c *Cluster) Kubeconfig(ctx context.Context, request model.KubeconfigRequest) (model.Kubeconfig, error) {
	if err := refuseOnPlatform(c.env.Cluster, request); err != nil {
		return model.Kubeconfig{}, err
	}
	if err := c.observeExisting(ctx); err != nil {
		return model.Kubeconfig{}, err
	}
	data, err := c.platform.Kubeconfig(ctx, request.As)
	return model.Kubeconfig{Data: data, Context: c.env.Cluster.Name}, err
}

// KubernetesVersion returns the version that the platform runs or would run, if it has told.
func (c *Cluster) KubernetesVersion() string { return c.version }

// Recover rebuilds the state from the platform's tags, or from the cluster's name where it has none.
func (c *Cluster) Recover(ctx context.Context) (model.Recovery, error) {
	found, err := c.identity.Recover(ctx, c.listing(engine.Infrastructure), c.openPlatform)
	if err != nil {
		return found.Recovery, err
	}
	if err = c.platform.Recover(ctx); err == nil && !c.definition.Untagged && !found.Adopted && !c.lacksPools() {
		err = c.identity.NothingToRecover()
	}
	if err != nil {
		return found.Recovery, err
	}
	// The next apply records the pools that there are.
	return found.Recovery, errors.Join(knownPools.Delete(c.env.State, knownPools.Keys(c.env.State)...), c.identity.Begin(false))
}

// askAPI returns a client if the API is ready now.
func (c *Cluster) askAPI(ctx context.Context) (*kube.Client, error) {
	config, err := c.platform.Connect(ctx)
	if err != nil {
		return nil, err
	}
	client, err := kube.ConnectTo(config)
	if err != nil {
		return nil, err
	}
	return client, client.Ping(ctx)
}

func (c *Cluster) awaitAPI(ctx context.Context) (config *rest.Config, err error) {
	err = wait.Until(ctx, connect.ReadyTimeout, connect.ReadyInterval, func(ctx context.Context) error {
		client, err := c.askAPI(ctx)
		if err == nil {
			config = client.Config
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("wait for the API: %w", err)
	}
	return config, nil
}
