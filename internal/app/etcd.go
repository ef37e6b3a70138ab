package app

import "context"

// DefragmentEtcd gives etcd's free space back, and lets a full etcd take writes again.
func (a *App) DefragmentEtcd(ctx context.Context) error {
	return a.withLock(ctx, "strake etcd defrag", func(ctx context.Context, s session) error {
		s.cluster.Warnings = s.draft.Warnings()
		plan, err := s.cluster.PlanDefragment(ctx)
		if err != nil {
			return err
		}
		return s.confirmAndApply(ctx, plan, "Defragment etcd?")
	})
}
