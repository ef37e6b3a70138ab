package app

import (
	"context"

	"github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/provider"
)

// Kubeconfig returns an administrator's kubeconfig, credentials included, and the name of its context.
func (a *App) Kubeconfig(ctx context.Context, as provider.Identity) (kubeconfig []byte, name string, err error) {
	err = a.Open(ctx, func(c *cluster.Cluster) (err error) {
		name = c.File.Name
		kubeconfig, err = c.Kubeconfig(ctx, as)
		return err
	})
	return kubeconfig, name, err
}
