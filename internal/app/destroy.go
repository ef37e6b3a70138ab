package app

import (
	"context"
	"slices"

	"github.com/strake-k8s/strake/internal/cluster"
)

// Destroy plans, asks for confirmation, and removes what Strake made. It returns a line for each thing that was kept.
func (a *App) Destroy(ctx context.Context) (kept []string, err error) {
	err = a.withLock(ctx, "strake destroy", func(ctx context.Context, s session) (err error) {
		kept, err = s.destroy(ctx)
		return err
	})
	for i, thing := range kept {
		kept[i] = a.Redactor.Redact(thing)
	}
	return kept, err
}

func (s session) destroy(ctx context.Context) ([]string, error) {
	c := s.cluster
	backups, warnings := c.BackupsAfterDestroy()
	c.Warnings = slices.Concat(s.draft.Warnings(), s.renameWarnings(ctx), warnings)
	removeContexts := s.findContexts(ctx)
	done := s.UI.Planning()
	plan, kept, err := c.PlanDestroy(ctx)
	done(err)
	if err != nil {
		return nil, err
	}
	if plan.Empty() {
		err = s.destroyNothing(ctx, plan)
		// Existing hosts are only worth mentioning if something was removed from them.
		if c.Provider.ExistingHosts {
			kept = nil
		}
	} else {
		err = s.confirmAndApply(ctx, plan, "Destroy "+c.File.Name+"?")
	}
	if err != nil {
		return nil, err
	}
	removeContexts()
	return append(kept, backups...), nil
}

// destroyNothing ends a destroy that found nothing. State that records a cluster may hold the only keys to it, so
// deleting that state needs confirmation too.
func (s session) destroyNothing(ctx context.Context, plan *cluster.Plan) error {
	s.UI.ShowNothingToDestroy(plan)
	if cluster.Exists(s.cluster.Store, s.cluster.File.Name) {
		if err := s.UI.Confirm(ctx, "Delete its state?", nil); err != nil {
			return err
		}
	}
	return s.applyEmpty(ctx, plan)
}
