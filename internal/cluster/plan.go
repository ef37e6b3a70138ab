package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube/backup"
	"github.com/strake-k8s/strake/internal/provider/cost"
)

// Plan is a plan for a cluster.
type Plan struct {
	*engine.Plan

	// Partial marks a plan that first has to bring back a machine or the API. The rest can be planned after it.
	Partial bool `json:"partial,omitempty"`
	// Waiting says that the file stops the cluster, so that its other edits are left until it runs again.
	Waiting bool `json:"waiting,omitempty"`
	// Cost is nil where nothing is billed, and unless the context comes from cost.With. A saved plan leaves it out.
	Cost *cost.Estimate `json:"cost,omitempty"`

	cluster *Cluster
	// refusal says why the plan may be shown but not applied.
	refusal error
	// begin runs before the first step, and finish, unless it is nil, after every step has succeeded.
	begin, finish func() error
}

// Plan observes the cluster, up to a layer, and compares it with the file. It changes nothing.
func (c *Cluster) Plan(ctx context.Context, request model.Request) (*Plan, error) {
	if name := request.ReplaceCluster; name != "" && name != c.File.Name {
		return nil, fmt.Errorf("--replace-cluster names %s, and the file describes %s", name, c.File.Name)
	}
	proposal, err := c.backend.Plan(ctx, request)
	plan, err := c.newPlan(proposal, err)
	if err != nil {
		return nil, err
	}
	plan.Waiting, plan.Cost = c.File.Stopped, c.estimate(ctx, proposal.Bill, false)
	for _, change := range plan.Changes {
		if change.Address == engine.At("cluster", c.File.Name) && change.Action == engine.Replace && request.ReplaceCluster == "" {
			plan.refusal = fmt.Errorf("this would delete the cluster %s with all that is in it, and make a new one, since %s. "+
				"That takes `--replace-cluster %[1]s`", c.File.Name, change.Reason)
			plan.Warnings = append(plan.Warnings, plan.refusal.Error())
		}
	}
	return plan, nil
}

// PlanDestroy plans the removal of all that Strake made. It also returns what will be kept.
func (c *Cluster) PlanDestroy(ctx context.Context) (plan *Plan, kept []string, err error) {
	proposal, err := c.backend.PlanDestroy(ctx)
	if plan, err = c.newPlan(proposal, err); err != nil {
		return nil, nil, err
	}
	plan.Cost = c.estimate(ctx, proposal.Bill, true)
	return plan, proposal.Kept, nil
}

// PlanRestore plans the machines and hosts that the file asks for, and the cluster of a backup on its first control
// plane. It is Partial: the other nodes join in the plan after it.
func (c *Cluster) PlanRestore(ctx context.Context, archive *backup.Archive) (*Plan, error) {
	if !c.File.InstallsKubernetes() || c.File.Stopped {
		return nil, errors.New("a restore needs a cluster file that installs Kubernetes and is not stopped")
	}
	backend, err := c.selfManaged()
	if err != nil {
		return nil, err
	}
	return c.newPlan(backend.PlanRestore(ctx, archive))
}

// PlanRenewal plans new certificates for every control plane, and for each kubelet that has not renewed its own in
// time. It needs no API, so it works after they have expired.
func (c *Cluster) PlanRenewal(ctx context.Context) (*Plan, error) {
	backend, err := c.selfManaged()
	if err != nil {
		return nil, err
	}
	return c.newPlan(backend.PlanRenewal(ctx))
}

// newPlan makes a plan that shows no secret from a backend's answer.
func (c *Cluster) newPlan(proposal *model.Proposal, err error) (*Plan, error) {
	if err != nil {
		return nil, err
	}
	resources := slices.Concat(c.Storage, proposal.Resources)
	warnings := slices.Concat(c.Warnings, c.identity.UnprovenWarnings(), proposal.Warnings)
	for i, r := range resources {
		resources[i].Reason, resources[i].Disruption = c.Redactor.Redact(r.Reason), c.Redactor.Redact(r.Disruption)
		resources[i].Fields = slices.Clone(r.Fields)
		for j, field := range r.Fields {
			// A chart may name an object after one of its values.
			resources[i].Fields[j] = engine.Field{
				Path: c.Redactor.Redact(field.Path), From: c.Redactor.Redact(field.From), To: c.Redactor.Redact(field.To),
			}
		}
	}
	plan, err := engine.NewPlan(c.File.Name, resources, proposal.Until)
	if err != nil {
		return nil, err
	}
	for _, warning := range warnings {
		plan.Warnings = append(plan.Warnings, c.Redactor.Redact(warning))
	}
	return &Plan{Plan: plan, Partial: proposal.Partial, cluster: c, begin: proposal.Begin, finish: proposal.Finish}, nil
}

// Allowed returns an error if applying the plan takes more than the user's yes, and the request lacks that.
func (p *Plan) Allowed() error { return p.refusal }

// Apply runs the plan, as engine.Plan.Apply does. An empty plan still brings the state and the inventory up to date.
func (p *Plan) Apply(ctx context.Context, progress engine.Progress, stop <-chan struct{}) (*engine.Result, error) {
	if p.refusal != nil {
		return nil, p.refusal
	}
	if err := p.begin(); err != nil {
		return nil, err
	}
	result, err := p.Plan.Apply(ctx, p.cluster.Store, progress, stop)
	if err != nil || result.Err() != nil {
		return result, err
	}
	select {
	case <-stop:
		// Every step ran, but the plan that was to follow is not made.
		result.Interrupted = p.Partial
	default:
	}
	if p.finish == nil {
		return result, nil
	}
	return result, p.finish()
}

// NextRequest returns the request for the plan that follows a partial one.
func (p *Plan) NextRequest(request Request) Request { return p.cluster.backend.NextRequest(request) }
