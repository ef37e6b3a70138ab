package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/client-go/rest"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/kube/addon"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/state"
	"github.com/strake-k8s/strake/internal/wait"
)

// addonsGiven has a row while a managed cluster may hold add-ons. Without one, and with none in the file, a plan needs
// no way to the API, which may be a private one.
const addonsGiven state.Table[bool] = "addons"

// planPlatform is the provider's part of a plan, unless the state may not make it.
func (c *Cluster) planPlatform(request provider.Request) (provider.Changes, error) {
	changes, err := c.managed.Plan(request)
	if err != nil {
		return changes, err
	}
	if unknown := c.unknownPools(changes); len(unknown) > 0 {
		return changes, c.olderState("made the pool " + firstFew(unknown))
	}
	return changes, nil
}

// needMachines refuses, for a managed cluster, work that is done on machines.
func (c *Cluster) needMachines() error {
	if !c.Provider.Managed {
		return nil
	}
	return fmt.Errorf("this command is for clusters whose machines Strake sets up itself, and the %s provider leaves that "+
		"to its platform. `strake kubeconfig` gives access to the cluster", c.File.ProviderName)
}

func (c *Cluster) observeManaged(ctx context.Context, until engine.Layer) error {
	_, err := c.list(ctx, listingOf(c.managed, provider.Request{Until: until}))
	return err
}

func (c *Cluster) rememberManaged(changes provider.Changes) error {
	return errors.Join(c.saveIdentity(false), knownPools.PutAll(c.Store, poolsOf(changes)))
}

func (c *Cluster) planManaged(ctx context.Context, request Request) (*Plan, error) {
	if err := c.observeManaged(ctx, request.Until); err != nil {
		return nil, err
	}
	if err := c.refuseForeign(); err != nil {
		return nil, err
	}
	changes, err := c.planPlatform(provider.Request{Until: request.Until, Replace: request.Replace})
	if err != nil {
		return nil, err
	}
	withAddons := request.Until.Reaches(engine.Addons) && !c.File.Stopped && !changes.Partial
	builtins := map[string]addon.Builtin{}
	for name, brought := range changes.Addons {
		builtins[name] = addon.Builtin(brought)
	}
	wanted := len(c.File.Addons)+len(builtins) > 0
	if given, _ := addonsGiven.Get(c.Store, c.File.Name); withAddons && (wanted || given) {
		if err := c.addManagedAddons(ctx, &changes, builtins); err != nil {
			return nil, err
		}
	}
	if err := c.refuseUnproven(changes.Resources); err != nil {
		return nil, err
	}
	changes.Warnings = append(changes.Warnings, c.managedRemovedAPIs(ctx, changes.Resources)...)
	plan, err := c.newPlan(c.withMarking(changes.Resources, c.census.Unmarked), request.Until, changes.Warnings)
	if err != nil {
		return nil, err
	}
	plan.Partial = changes.Partial
	plan.begin = func() error {
		if !withAddons || !wanted {
			return c.rememberManaged(changes)
		}
		return errors.Join(c.rememberManaged(changes), addonsGiven.Put(c.Store, c.File.Name, true))
	}
	plan.finish = func() error {
		if !withAddons || wanted || plan.Partial {
			return nil
		}
		return addonsGiven.Delete(c.Store, c.File.Name)
	}
	return plan, nil
}

// addManagedAddons plans the file's add-ons, or leaves them to the next plan if this one may bring the API back.
func (c *Cluster) addManagedAddons(ctx context.Context, changes *provider.Changes, builtins map[string]addon.Builtin) error {
	set, err := addon.Load(c.File, c.CacheDir)
	if err != nil {
		return err
	}
	if err := set.Add(builtins, c.CacheDir); err != nil {
		return err
	}
	var seen *addon.Observed
	if !changes.Fresh {
		client, err := c.askManagedAPI(ctx)
		if err != nil {
			if !slices.ContainsFunc(changes.Resources, func(r engine.Resource) bool { return r.Action != engine.None }) {
				return fmt.Errorf("the add-ons cannot be planned, since the API does not answer: %w. "+
					"`--until infrastructure` does without it", err)
			}
			changes.Partial = true
			changes.Warnings = append(changes.Warnings, "the add-ons are planned after this, since the API does not answer: "+err.Error())
			return ctx.Err()
		}
		if seen, err = set.Observe(ctx, client.Config); err != nil {
			return err
		}
	}
	resources, err := set.Resources(seen, addon.Options{Connect: c.awaitManagedAPI, Needs: changes.Serving})
	changes.Resources = slices.Concat(changes.Resources, resources)
	return err
}

// askManagedAPI returns a client if the API is ready now.
func (c *Cluster) askManagedAPI(ctx context.Context) (*kube.Client, error) {
	config, err := c.managed.Connect(ctx)
	if err != nil {
		return nil, err
	}
	client, err := kube.ConnectTo(config)
	if err != nil {
		return nil, err
	}
	return client, client.Ping(ctx)
}

func (c *Cluster) awaitManagedAPI(ctx context.Context) (config *rest.Config, err error) {
	err = wait.Until(ctx, readyTimeout, readyInterval, func(ctx context.Context) error {
		client, err := c.askManagedAPI(ctx)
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

func (c *Cluster) planManagedDestroy(ctx context.Context) (plan *Plan, kept []string, err error) {
	// What is inside the cluster goes with it, so an API that does not answer must not stand in the way.
	if err := c.observeManaged(ctx, engine.Infrastructure); err != nil {
		return nil, nil, err
	}
	changes, err := c.planPlatform(provider.Request{Until: engine.Addons, Destroy: true})
	if err != nil {
		return nil, nil, err
	}
	if err := c.refuseUnproven(changes.Resources); err != nil {
		return nil, nil, err
	}
	if plan, err = c.newPlan(changes.Resources, engine.Addons, slices.Concat(changes.Warnings, c.foreignWarnings())); err != nil {
		return nil, nil, err
	}
	plan.begin, plan.finish = func() error { return c.rememberManaged(changes) }, c.Store.Erase
	if changes.KeepState {
		plan.finish = func() error { return nil }
	}
	return plan, changes.Kept, nil
}

func (c *Cluster) recoverManaged(ctx context.Context, adopted bool) (err error) {
	if err = c.managed.Recover(ctx); err == nil && !c.Provider.Untagged && !adopted && !c.lacksPools() {
		err = c.nothingToRecover()
	}
	if err != nil {
		return err
	}
	// The next apply records the pools that there are.
	return errors.Join(knownPools.Delete(c.Store, knownPools.Keys(c.Store)...), c.saveIdentity(false))
}
