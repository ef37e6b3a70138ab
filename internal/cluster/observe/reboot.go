package observe

import (
	"cmp"
	"context"

	"github.com/strake-k8s/strake/internal/cluster/model"
)

// ForReboot reads the hosts, refuses a foreign or stale state, and reads what a drain and etcd's quorum depend on. That
// the API does not answer is no error.
func ForReboot(ctx context.Context, env *Env) (*model.Snapshot, error) {
	s, err := readHosts(ctx, env)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(env.Identity.RefuseForeign(), s.RefuseStaleState()); err != nil {
		return nil, err
	}
	if s.Bootstrapped {
		s.API, s.APIErr = s.readNodesAndEtcd(ctx)
	}
	return s.finish(), ctx.Err()
}

func (s *Session) readNodesAndEtcd(ctx context.Context) (*model.API, error) {
	client, err := s.AskAPI(ctx)
	if err != nil {
		return nil, err
	}
	api := &model.API{}
	err = atOnce(ctx,
		func() (err error) { api.Nodes, err = client.Nodes(ctx); return err },
		func() (err error) { api.Budgets, err = client.Budgets(ctx); return err },
		func() (err error) { api.Etcd, err = s.ObserveEtcd(ctx); return err })
	if err != nil {
		return nil, err
	}
	return api, nil
}
