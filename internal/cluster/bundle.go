package cluster

import (
	"context"

	"github.com/strake-k8s/strake/internal/provider"
)

// FillCache gets all that apply would download, for nodes of the given architectures.
func (c *Cluster) FillCache(ctx context.Context, archs []string, note func(string)) error {
	if c.Provider.Prepare != nil {
		if err := c.Provider.Prepare(ctx, provider.Env{Cluster: c.File, State: c.Store, CacheDir: c.CacheDir}, note); err != nil {
			return err
		}
	}
	if !c.File.InstallsKubernetes() {
		return nil
	}
	for _, arch := range archs {
		if _, err := c.bundles.Ensure(ctx, arch, note); err != nil {
			return err
		}
	}
	return nil
}

// ExportBundle writes one archive with all that nodes of the given architectures and systems need.
func (c *Cluster) ExportBundle(ctx context.Context, path string, archs, systems []string, note func(string)) error {
	return c.bundles.Export(ctx, path, archs, systems, note)
}
