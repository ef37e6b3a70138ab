package app

import (
	"context"

	"github.com/strake-k8s/strake/internal/cluster"
)

// Kubeconfig returns an administrator's kubeconfig or a person's, credentials included.
func (a *App) Kubeconfig(ctx context.Context, request cluster.KubeconfigRequest) (kubeconfig cluster.Kubeconfig, err error) {
	err = a.Open(ctx, func(c *cluster.Cluster) (err error) {
		kubeconfig, err = c.Kubeconfig(ctx, request)
		kubeconfig.ClusterID = cluster.IDOf(c.Store, c.File.Name)
		return err
	})
	return kubeconfig, err
}
