package app

import (
	"context"

	"github.com/strake-k8s/strake/internal/cluster"
)

// Reboot drains and reboots nodes, each in its turn.
func (a *App) Reboot(ctx context.Context, request cluster.RebootRequest) error {
	return a.withLock(ctx, "strake reboot", func(ctx context.Context, s session) error {
		s.cluster.Warnings = s.draft.Warnings()
		for range maxPlans {
			plan, err := s.cluster.PlanReboot(ctx, request)
			if err != nil {
				return err
			}
			// This plan has not compared the cluster with its file, as the usual words for an empty one would say.
			if plan.Empty() {
				for _, warning := range plan.Warnings {
					s.UI.Note(warning)
				}
				s.UI.Announce("No node needs a reboot.")
				return nil
			}
			if err := s.confirmAndApply(ctx, plan, "Reboot these nodes?"); err != nil || !plan.Partial {
				return err
			}
			s.UI.Announce("Planning the rest.")
			request, s.cluster.Warnings = plan.NextReboot(request), nil
		}
		return ErrUnstable
	})
}
