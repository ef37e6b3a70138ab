package managed

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/kube/addon"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/state"
)

// addonsGiven has a row while a managed cluster may hold add-ons. Without one, and with none in the file, a plan needs
// no way to the API, which may be a private one.
const addonsGiven state.Table[bool] = "addons"

// Plan observes the platform up to a layer, and compares it with the file.
func (c *Cluster) Plan(ctx context.Context, request model.Request) (*model.Proposal, error) {
	if err := c.observe(ctx, request.Until); err != nil {
		return nil, err
	}
	if err := c.identity.RefuseForeign(); err != nil {
		return nil, err
	}
	changes, err := c.planPlatform(provider.Request{Until: request.Until, Replace: request.Replace})
	if err != nil {
		return nil, err
	}
	withAddons := request.Until.Reaches(engine.Addons) && !c.env.Cluster.Stopped && !changes.Partial
	builtins := map[string]addon.Builtin{}
	for name, brought := range changes.Addons {
		builtins[name] = addon.Builtin{Addon: brought.Addon, Objects: brought.Objects, Stamp: brought.Stamp}
	}
	wanted := len(c.env.Cluster.Addons)+len(builtins) > 0
	if given, _ := addonsGiven.Get(c.env.State, c.env.Cluster.Name); withAddons && (wanted || given) {
		if err := c.addAddons(ctx, &changes, builtins); err != nil {
			return nil, err
		}
	}
	if err := c.identity.RefuseUnproven(changes.Resources, needsProof); err != nil {
		return nil, err
	}
	changes.Warnings = append(changes.Warnings, c.removedAPIs(ctx, changes.Resources)...)
	plan := &model.Proposal{
		Resources: c.identity.WithMarking(changes.Resources, c.identity.Unmarked()), Until: request.Until, Warnings: changes.Warnings, Partial: changes.Partial,
		Bill: changes.Bill,
	}
	plan.Begin = func() error {
		if !withAddons || !wanted {
			return c.remember(changes)
		}
		return errors.Join(c.remember(changes), addonsGiven.Put(c.env.State, c.env.Cluster.Name, true))
	}
	plan.Finish = func() error {
		if !withAddons || wanted || plan.Partial {
			return nil
		}
		return addonsGiven.Delete(c.env.State, c.env.Cluster.Name)
	}
	return plan, nil
}

// NextRequest returns the request for the plan that follows a partial one. The platform has done its replacements by then.
func (*Cluster) NextRequest(request model.Request) model.Request {
	request.Replace = nil
	return request
}

// needsProof accepts next to nothing: where the state tells so little, the cluster has to be exactly as the file says.
// Karpenter's queue gets a narrower policy than it had before ids, whatever the file says.
func needsProof(r engine.Resource) bool {
	return r.Action != engine.Update || r.Destructive || r.Address.Kind() != "queue"
}

// planPlatform is the provider's part of a plan, unless the state may not make it.
func (c *Cluster) planPlatform(request provider.Request) (provider.Changes, error) {
	changes, err := c.platform.Plan(request)
	if err != nil {
		return changes, err
	}
	if unknown := c.unknownPools(changes); len(unknown) > 0 {
		return changes, model.OlderStateError(c.env.Cluster.Name, "made the pool "+model.FirstFew(unknown))
	}
	return changes, nil
}

func (c *Cluster) remember(changes provider.Changes) error {
	return errors.Join(c.identity.Begin(false), knownPools.PutAll(c.env.State, poolsOf(changes)))
}

// addAddons plans the file's add-ons, or leaves them to the next plan if this one may bring the API back.
func (c *Cluster) addAddons(ctx context.Context, changes *provider.Changes, builtins map[string]addon.Builtin) error {
	file, builtins := afterLoadBalancer(c.env.Cluster, builtins)
	set, err := addon.Load(file, c.env.CacheDir)
	if err != nil {
		return err
	}
	if err := set.Add(builtins, c.env.CacheDir); err != nil {
		return err
	}
	var seen *addon.Observed
	if !changes.Fresh {
		client, err := c.askAPI(ctx)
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
	resources, err := set.Resources(seen, addon.Options{Connect: c.awaitAPI, Needs: changes.Serving})
	changes.Resources = slices.Concat(changes.Resources, resources)
	return err
}

// removedAPIs returns the warnings of removed APIs for a platform's changes, if those upgrade the cluster.
func (c *Cluster) removedAPIs(ctx context.Context, resources []engine.Resource) []string {
	for _, r := range resources {
		i := slices.IndexFunc(r.Fields, func(f engine.Field) bool { return f.Path == "version" && model.IsLaterMinor(f.From, f.To) })
		if i < 0 || r.Action != engine.Update || r.Address != engine.At("cluster", c.env.Cluster.Name) {
			continue
		}
		wanted := r.Fields[i].To
		client, err := c.askAPI(ctx)
		if err != nil {
			return []string{fmt.Sprintf("it is not known whether clients call APIs that Kubernetes %s removes: %v", wanted, err)}
		}
		defer client.Close()
		return kube.RemovedAPIWarnings(ctx, []kube.Server{{Name: "one of the platform's API servers", Client: client}}, wanted)
	}
	return nil
}

// PlanDestroy plans the removal of all that Strake made.
func (c *Cluster) PlanDestroy(ctx context.Context) (*model.Proposal, error) {
	// What is inside the cluster goes with it, so an API that does not answer must not stand in the way.
	if err := c.observe(ctx, engine.Infrastructure); err != nil {
		return nil, err
	}
	changes, err := c.planPlatform(provider.Request{Until: engine.Addons, Destroy: true})
	if err != nil {
		return nil, err
	}
	if err := c.identity.RefuseUnproven(changes.Resources, needsProof); err != nil {
		return nil, err
	}
	plan := &model.Proposal{
		Resources: changes.Resources, Until: engine.Addons, Warnings: slices.Concat(changes.Warnings, c.identity.ForeignWarnings()),
		Kept: changes.Kept, Bill: changes.Bill, Begin: func() error { return c.remember(changes) },
	}
	if !changes.KeepState {
		plan.Finish = c.env.State.Erase
	}
	return plan, nil
}
