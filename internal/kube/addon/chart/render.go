package chart

import (
	"context"
	"maps"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/common"
	commonutil "helm.sh/helm/v4/pkg/chart/common/util"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"
	release "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"

	"github.com/strake-k8s/strake/internal/kube/addon/object"
)

// Rendering holds the objects that a chart renders.
type Rendering struct {
	Objects []object.Object
	// Hooks are the objects that run around an install or an upgrade.
	Hooks []object.Object
	// CRDs come from the crds folders, and from the source's chart of CRDs.
	CRDs []object.Object
}

// Render renders the chart as an install or an upgrade would, and only reads the cluster. Helm's own dry run cannot
// serve: it either fails on kinds that are not defined yet or gives `lookup` nothing.
func (c *Chart) Render(ctx context.Context, cluster *object.Client, values map[string]any, options common.ReleaseOptions) (*Rendering, error) {
	loaded, err := c.Load()
	if err != nil {
		return nil, err
	}
	if err := chartutil.ProcessDependencies(loaded, values); err != nil {
		return nil, err
	}
	abilities, err := capabilities(cluster)
	if err != nil {
		return nil, err
	}
	var r Rendering
	if c.crds != nil {
		crds, err := c.crds.Render(ctx, cluster, map[string]any{}, options)
		if err != nil {
			return nil, err
		}
		r.CRDs = slices.Concat(crds.CRDs, crds.Objects)
	}
	for _, file := range loaded.CRDObjects() {
		found, err := object.Rendered(file.Filename, string(file.File.Data))
		if err != nil {
			return nil, err
		}
		r.CRDs = append(r.CRDs, found...)
	}
	abilities.APIVersions = append(abilities.APIVersions, versions(r.CRDs)...)
	top, err := commonutil.ToRenderValues(loaded, values, options, abilities)
	if err != nil {
		return nil, err
	}
	config, err := cluster.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	files, err := engine.New(config).RenderWithContext(ctx, loaded, top)
	if err != nil {
		return nil, err
	}
	return &r, r.read(files)
}

func (r *Rendering) read(files map[string]string) error {
	maps.DeleteFunc(files, func(name, _ string) bool { return strings.HasSuffix(name, "NOTES.txt") })
	hooks, manifests, err := releaseutil.SortManifests(files, nil, releaseutil.InstallOrder)
	if err != nil {
		return err
	}
	for _, manifest := range manifests {
		found, err := object.Rendered(manifest.Name, manifest.Content+"\n")
		if err != nil {
			return err
		}
		r.Objects = append(r.Objects, found...)
	}
	for _, hook := range hooks {
		if slices.Contains(hook.Events, release.HookTest) {
			continue
		}
		found, err := object.Rendered(hook.Path, hook.Manifest)
		if err != nil {
			return err
		}
		r.Hooks = append(r.Hooks, found...)
	}
	return nil
}

// versions returns what CRDs add to .Capabilities.APIVersions, since they are applied before Helm renders.
func versions(crds []object.Object) []string {
	var all []string
	for _, crd := range crds {
		for _, kind := range crd.Defines() {
			all = append(all, kind.GroupVersion().String(), kind.GroupVersion().String()+"/"+kind.Kind)
		}
	}
	return all
}

func capabilities(cluster *object.Client) (*common.Capabilities, error) {
	discovery, err := cluster.ToDiscoveryClient()
	if err != nil {
		return nil, err
	}
	server, err := discovery.ServerVersion()
	if err != nil {
		return nil, err
	}
	served, err := action.GetVersionSet(discovery)
	return &common.Capabilities{
		KubeVersion: common.KubeVersion{Version: server.GitVersion, Major: server.Major, Minor: server.Minor},
		APIVersions: slices.Clone(served),
		HelmVersion: common.DefaultCapabilities.HelmVersion,
	}, err
}
