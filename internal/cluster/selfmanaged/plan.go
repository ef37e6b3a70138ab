package selfmanaged

import (
	"context"
	"os"
	"slices"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/cluster/observe"
	"github.com/strake-k8s/strake/internal/cluster/ops"
	"github.com/strake-k8s/strake/internal/cluster/plan"
	"github.com/strake-k8s/strake/internal/cluster/records"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube/backup"
	"github.com/strake-k8s/strake/internal/provider"
)

// Plan observes the cluster up to a layer, and compares it with the file.
func (c *Cluster) Plan(ctx context.Context, request model.Request) (*model.Proposal, error) {
	if c.env.File.Stopped {
		request.Until = engine.Infrastructure
	}
	addons := &addons{env: c.env, cacheDir: c.options.Provider.CacheDir}
	snapshot, err := observe.ForPlan(ctx, c.env, request, addons)
	if err != nil {
		return nil, err
	}
	runner := ops.NewRunner(c.env, snapshot)
	addons.bind(runner)
	planned, err := plan.Build(snapshot, plan.Request{Until: request.Until, Addons: addons})
	if err != nil {
		return nil, err
	}
	proposal, err := c.propose(runner, planned, c.unmarked(runner), runner.WriteInventory)
	if err != nil {
		return nil, err
	}
	proposal.Bill = snapshot.Infrastructure.Bill
	return proposal, nil
}

// NextRequest returns the request for the plan that follows a partial one, which has held back its replacements.
func (*Cluster) NextRequest(request model.Request) model.Request { return request }

// PlanRestore is plan.Restore.
func (c *Cluster) PlanRestore(ctx context.Context, archive *backup.Archive) (*model.Proposal, error) {
	snapshot, err := observe.ForRestore(ctx, c.env, archive)
	if err != nil {
		return nil, err
	}
	planned, err := plan.Restore(snapshot, archive)
	if err != nil {
		return nil, err
	}
	runner := ops.NewRunner(c.env, snapshot)
	return c.propose(runner, planned, c.unmarked(runner), nil)
}

// PlanRenewal is plan.Renewal.
func (c *Cluster) PlanRenewal(ctx context.Context) (*model.Proposal, error) {
	return c.planMaintenance(ctx, plan.Renewal)
}

// PlanRotation is plan.Rotation.
func (c *Cluster) PlanRotation(ctx context.Context) (*model.Proposal, error) {
	return c.planMaintenance(ctx, plan.Rotation)
}

// planMaintenance plans work on the cluster as it is, whatever the file would change.
func (c *Cluster) planMaintenance(ctx context.Context, build func(*model.Snapshot) (*plan.Plan, error)) (*model.Proposal, error) {
	snapshot, err := observe.ForRenewal(ctx, c.env)
	if err != nil {
		return nil, err
	}
	planned, err := build(snapshot)
	if err != nil {
		return nil, err
	}
	runner := ops.NewRunner(c.env, snapshot)
	return c.propose(runner, planned, c.unmarked(runner), nil)
}

// PlanDestroy is plan.Destroy.
func (c *Cluster) PlanDestroy(ctx context.Context) (*model.Proposal, error) {
	snapshot, skipped, err := observe.ForDestroy(ctx, c.env)
	if err != nil {
		return nil, err
	}
	planned, err := plan.Destroy(snapshot)
	if err != nil {
		return nil, err
	}
	runner := ops.NewRunner(c.env, snapshot)
	proposal, err := c.propose(runner, planned, c.env.Identity.KeptUnmarked(), func() error { return runner.Forget(skipped) })
	if err != nil {
		return nil, err
	}
	proposal.Warnings = slices.Concat(proposal.Warnings, c.env.Identity.ForeignWarnings())
	proposal.Kept, proposal.Bill = append(c.kept(skipped), snapshot.Infrastructure.Kept...), snapshot.Infrastructure.Bill
	return proposal, nil
}

func (c *Cluster) kept(skipped []config.Node) []string {
	var kept []string
	for _, node := range skipped {
		kept = append(kept, node.Name+", which is skipped, and its state")
	}
	if c.env.Definition.ExistingHosts {
		kept = append(kept, "the hosts, with their data disks and the packages that were installed")
	}
	if entries, _ := os.ReadDir(records.BackupFolder(c.env.Folder)); len(entries) > 0 {
		kept = append(kept, "the backups in "+records.BackupFolder(c.env.Folder))
	}
	return kept
}

// unmarked returns all that is the cluster's and lacks its id.
func (c *Cluster) unmarked(runner *ops.Runner) []provider.Object {
	return slices.Concat(c.env.Identity.Unmarked(), runner.UnmarkedHosts())
}

// propose binds a plan to its runner. The unmarked objects get the cluster's id before any other step.
func (c *Cluster) propose(runner *ops.Runner, planned *plan.Plan, unmarked []provider.Object, finish func() error) (*model.Proposal, error) {
	resources, changes := runner.Resources(planned.Changes), planned.State
	if err := c.env.Identity.RefuseUnproven(resources, needsProof); err != nil {
		return nil, err
	}
	return &model.Proposal{
		Resources: c.env.Identity.WithMarking(resources, unmarked), Until: planned.Until, Warnings: planned.Warnings, Partial: planned.Partial,
		Begin: func() error { return runner.Begin(changes) }, Finish: finish,
	}, nil
}

// needsProof reports whether a change makes or loses infrastructure.
func needsProof(r engine.Resource) bool {
	return r.Layer == engine.Infrastructure && (r.Action != engine.Update || r.Destructive)
}
