package cluster

import (
	"context"

	"github.com/strake-k8s/strake/internal/cluster/source"
	"github.com/strake-k8s/strake/internal/release/bundle"
)

// DescribeBundle says what the bundle holds, or why a plan would refuse it. It asks no node and no server.
func (c *Cluster) DescribeBundle() (bundle.Profile, error) {
	if _, err := source.ChooseOffline(c.File, c.Store); err != nil {
		return bundle.Profile{}, err
	}
	return bundle.Describe(c.File)
}

// FillCache gets all that apply would download, for nodes of the given architectures.
func (c *Cluster) FillCache(ctx context.Context, archs []string, note func(string)) error {
	if err := c.needMachines(); err != nil {
		return err
	}
	if c.File.Bundle.Path == "" {
		if _, err := source.ChooseOffline(c.File, c.Store); err != nil {
			return err
		}
	}
	if c.Provider.Prepare != nil {
		if err := c.Provider.Prepare(ctx, c.env(), note); err != nil {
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
	if err := c.needMachines(); err != nil {
		return err
	}
	if _, err := source.ChooseOffline(c.File, c.Store); err != nil {
		return err
	}
	return c.bundles.Export(ctx, path, archs, systems, note)
}

// Systems returns the operating systems that an archive needs packages for.
func (c *Cluster) Systems() []string { return source.Systems(c.File) }
