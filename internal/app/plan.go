package app

import (
	"context"
	"fmt"
	"slices"

	"github.com/strake-k8s/strake/internal/app/overwrite"
	"github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/config"
)

// Plan observes the cluster and compares it with the file. It changes nothing. The plan can be shown or saved, but not
// applied: Apply and ApplySaved plan again under the lock.
func (a *App) Plan(ctx context.Context, request cluster.Request) (plan *cluster.Plan, err error) {
	err = a.readOnly(ctx, func(s session) (err error) {
		if err := s.planStateStorage(ctx); err != nil {
			return err
		}
		plan, err = s.plan(ctx, request)
		return err
	})
	return plan, err
}

func (s session) plan(ctx context.Context, request cluster.Request) (*cluster.Plan, error) {
	if err := s.cluster.Gather(ctx, request.Until); err != nil {
		return nil, err
	}
	done := s.UI.Planning()
	plan, err := s.cluster.Plan(ctx, request)
	done(err)
	if err != nil {
		return nil, err
	}
	plan.Warnings = append(plan.Warnings, s.cluster.PlanWarnings(s.Now)...)
	return plan, nil
}

// planStateStorage prepares a plan of everything in the file, which includes where and how the state is stored.
func (s session) planStateStorage(ctx context.Context) (err error) {
	if s.cluster.Storage, err = s.draft.FollowFile(); err != nil {
		return err
	}
	s.cluster.Warnings = slices.Concat(s.draft.Warnings(), s.renameWarnings(ctx))
	return checkInventory(s.cluster.File)
}

// checkInventory fails before an apply if writing the inventory would fail at its end.
func checkInventory(file *config.Cluster) error {
	if file.Inventory == nil {
		return nil
	}
	if err := overwrite.Check(file.Inventory.Path, overwrite.Inventory); err != nil {
		return fmt.Errorf("%w: move it away, or choose another inventory.path", err)
	}
	return nil
}
