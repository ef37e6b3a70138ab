package app

import (
	"context"
)

// RenewCertificates renews the cluster's certificates, even if they have expired.
func (a *App) RenewCertificates(ctx context.Context) error {
	return a.withLock(ctx, "strake certs renew", func(ctx context.Context, s session) error {
		s.cluster.Warnings = s.draft.Warnings()
		plan, err := s.cluster.PlanRenewal(ctx)
		if err != nil {
			return err
		}
		return s.confirmAndApply(ctx, plan, "Renew these certificates?")
	})
}
