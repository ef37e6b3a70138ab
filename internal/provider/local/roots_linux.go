package local

import (
	"context"
	"slices"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/node/stage"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/local/image"
	"github.com/strake-k8s/strake/internal/release/bundle"
)

func imagesOf(c *config.Cluster) []string {
	var names []string
	for _, node := range c.Nodes {
		names = append(names, node.Image)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func prepare(ctx context.Context, env provider.Env, note func(string)) error {
	if err := needRoot(); err != nil {
		return err
	}
	for _, node := range env.Cluster.Nodes {
		if _, err := rootFor(ctx, env.CacheDir, env.Cluster, node, note); err != nil {
			return err
		}
	}
	return nil
}

// rootFor returns the root that a node's new machine starts from, which has the bundle in it where it can.
func rootFor(ctx context.Context, cacheDir string, c *config.Cluster, node config.Node, note func(string)) (string, error) {
	root, err := image.Ensure(ctx, cacheDir, node.Image, note)
	if err != nil || !c.InstallsKubernetes() || c.Bundle.Transfer == v1.TransferDownload || hidesBundle(node) {
		return root, err
	}
	return image.Seed(ctx, root, bundle.NewStore(cacheDir, c), note)
}

// hidesBundle reports whether a disk would be mounted over a staged bundle.
func hidesBundle(node config.Node) bool {
	return slices.ContainsFunc(diskMounts(node), func(mount string) bool {
		return within("/"+image.StorePath, mount) || within(stage.Dir(""), mount)
	})
}
