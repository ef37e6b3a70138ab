package app

import (
	"context"

	"github.com/strake-k8s/strake/internal/cluster"
)

// RenewCertificates renews the cluster's certificates, even if they have expired.
func (a *App) RenewCertificates(ctx context.Context) error {
	return a.maintain(ctx, "strake certs renew", "Renew these certificates?", (*cluster.Cluster).PlanRenewal)
}

// RotateSecrets encrypts every Secret with a new key, and drops the old one.
func (a *App) RotateSecrets(ctx context.Context) error {
	return a.maintain(ctx, "strake secrets rotate", "Rotate the key?", (*cluster.Cluster).PlanRotation)
}

// maintain runs a command whose plan does not come from the file.
func (a *App) maintain(ctx context.Context, command, question string, build func(*cluster.Cluster, context.Context) (*cluster.Plan, error)) error {
	return a.withLock(ctx, command, func(ctx context.Context, s session) error {
		s.cluster.Warnings = s.draft.Warnings()
		plan, err := build(s.cluster, ctx)
		if err != nil {
			return err
		}
		return s.confirmAndApply(ctx, plan, question)
	})
}
