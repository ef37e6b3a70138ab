package cluster

import (
	"context"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube/addon"
)

// Gather makes sure of what a plan up to a layer takes from outside the file: its secrets, and the manifests at URLs.
func (c *Cluster) Gather(ctx context.Context, until engine.Layer) error {
	// The add-ons are read along with the pod network. On EKS they also decide which roles there are.
	withAddons := until.Reaches(engine.Kubernetes) || c.File.Provider.EKS != nil
	if err := c.File.NeedSecrets(func(section string) bool { return withAddons || section != "addons" }); err != nil || !withAddons {
		return err
	}
	return addon.Download(ctx, c.File, c.CacheDir)
}
