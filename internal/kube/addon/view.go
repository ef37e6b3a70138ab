package addon

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"helm.sh/helm/v4/pkg/chart/common"
	releasecommon "helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/strake-k8s/strake/internal/kube/addon/chart"
	"github.com/strake-k8s/strake/internal/kube/addon/object"
)

const (
	// createdLabel marks a namespace that Strake created although no add-on declared it. An add-on may declare it later.
	createdLabel = "strake.dev/created"
	// driftAnnotation, set to "ignore", leaves edits of an object alone.
	driftAnnotation = "strake.dev/drift"
	keepAnnotation  = "helm.sh/resource-policy"

	notInstalled = "it is not installed"
	unfinished   = "its last change did not finish"
)

// view is one add-on as the file and the cluster have it. Planning and applying each read their own.
type view struct {
	name string
	// addon is nil if the file no longer has it.
	addon     *addon
	inventory *inventory
	record    record
	// release is the last revision of the release that the file asks for. strays are its other releases.
	release *release.Release
	strays  []*release.Release
	// held are the objects that it may have in the cluster.
	held []object.Ref

	// stale says why the whole add-on must be applied. If it is empty, only objects that drifted are applied.
	stale string
	// chart is set only if the add-on is stale.
	chart *chart.Chart
	// unrendered is why the chart's objects are not known.
	unrendered error
	chart.Rendering
}

// readView reads one add-on from the cluster. It fetches a stale add-on's chart, unless that is given.
func readView(ctx context.Context, c *object.Client, s *inventory, name string, a *addon, given *chart.Chart) (*view, error) {
	v := &view{name: name, addon: a, inventory: s, record: s.records[name], chart: given}
	if a == nil && v.record.damaged {
		return v, fmt.Errorf("its record is damaged, so its objects are not known: put the add-on back in the file and apply, "+
			"or leave its objects with `kubectl -n %s delete secret %s`", recordNamespace, recordPrefix+name)
	}
	stored, err := v.readReleases(c)
	if err != nil || a == nil {
		return v, err
	}
	if err := v.refuseChartJump(); err != nil {
		return v, err
	}
	if v.stale, err = v.staleness(c); err != nil {
		return v, err
	}
	switch {
	case a.chart == nil:
		v.Objects = a.manifests
	case v.stale == "":
		v.Objects = stored
	default:
		if err := v.render(ctx, c); err != nil {
			return v, err
		}
	}
	return v, v.place(c)
}

func (a *addon) releaseID() releaseID { return releaseID{a.namespace, a.release} }

// readReleases fills in the releases and what is held, and returns the objects of the release that is wanted.
func (v *view) readReleases(c *object.Client) (stored []object.Object, err error) {
	for _, ref := range v.record.Objects {
		if ref, err = c.Scoped(ref); err != nil {
			return nil, err
		}
		v.held = append(v.held, ref)
	}
	ids := slices.SortedFunc(maps.Keys(v.inventory.releases), func(a, b releaseID) int { return cmp.Compare(a.String(), b.String()) })
	for _, id := range ids {
		h := v.inventory.releases[id]
		wanted := v.addon != nil && v.addon.releaseID() == id
		if wanted && h.owner != v.name {
			return nil, fmt.Errorf("the Helm release %s exists, and Strake did not make it for this add-on: uninstall it, or hand it over with "+
				"`kubectl -n %s label secret -l owner=helm,name=%s --overwrite %s=%s`", id, id.namespace, id.name, object.Owner, v.name)
		}
		if h.owner != v.name {
			continue
		}
		last, err := readRelease(c, id, h.last)
		if err != nil {
			return nil, err
		}
		objects, err := object.Rendered("release "+id.String(), last.Manifest)
		if err == nil {
			objects, err = c.Place(objects, id.namespace)
		}
		if err != nil {
			return nil, err
		}
		v.held = append(v.held, object.Refs(objects)...)
		if wanted {
			v.release, stored = last, objects
		} else {
			v.strays = append(v.strays, last)
		}
	}
	v.held = object.Sorted(v.held)
	return stored, nil
}

func (v *view) staleness(c *object.Client) (string, error) {
	a, r := v.addon, v.record
	switch {
	case a.chart != nil:
		return v.chartStaleness(c)
	case !r.exists():
		return notInstalled, nil
	case !r.Done:
		return unfinished, nil
	case r.Digest != a.digest:
		return "the manifests changed", nil
	}
	return "", nil
}

func (v *view) chartStaleness(c *object.Client) (string, error) {
	a, r := v.addon, v.record
	switch {
	case v.release == nil || v.release.Info.Status == releasecommon.StatusUninstalled:
		return notInstalled, nil
	case v.release.Version != r.Revision && r.Done:
		return "the release was changed by hand", nil
	case v.release.Version != r.Revision || v.release.Info.Status != releasecommon.StatusDeployed:
		return unfinished, nil
	case r.Chart != a.chart.Name:
		return "the chart changed", nil
	case !chart.SameVersion(v.release.Chart.Metadata.Version, a.chart.Version):
		return "the chart's version changed", nil
	case r.Digest != a.digest:
		return "the chart's files changed", nil
	case len(v.changedValues()) > 0:
		return "the values changed", nil
	}
	for _, name := range r.CRDs {
		if served, err := c.Serves(name); !served {
			return "a CustomResourceDefinition was deleted", err
		}
	}
	return "", nil
}

func (v *view) changedValues() []object.Change {
	before := map[string]any{}
	if v.release != nil {
		maps.Copy(before, v.release.Config)
	}
	return object.Changes("values", before, v.addon.values())
}

// upgrades reports whether Helm must upgrade rather than install. An install also resumes a failed or killed one.
func (v *view) upgrades() bool {
	return v.release != nil && v.release.Info.Status != releasecommon.StatusUninstalled && v.inventory.releases[v.addon.releaseID()].installed
}

func (v *view) render(ctx context.Context, c *object.Client) (err error) {
	a := v.addon
	if v.chart == nil {
		if v.chart, err = a.chart.Get(ctx); err != nil {
			return err
		}
	}
	options := common.ReleaseOptions{Name: a.release, Namespace: a.namespace, Revision: 1, IsInstall: true}
	if v.upgrades() {
		options.Revision, options.IsInstall, options.IsUpgrade = v.release.Version+1, false, true
	}
	rendering, err := v.chart.Render(ctx, c, a.values(), options)
	if err != nil {
		v.unrendered = fmt.Errorf("rendering the chart: %w", err)
		return ctx.Err()
	}
	v.Rendering = *rendering
	return nil
}

// place sets the objects' namespace, labels and annotations.
func (v *view) place(c *object.Client) (err error) {
	for _, objects := range []*[]object.Object{&v.Objects, &v.Hooks, &v.CRDs} {
		if *objects, err = c.Place(*objects, v.addon.namespace); err != nil {
			return err
		}
		for _, o := range *objects {
			object.Mark(o.Unstructured, map[string]string{object.Owner: v.name}, nil)
		}
	}
	if v.addon.chart != nil {
		for _, o := range v.Objects {
			markReleased(o, v.addon.releaseID())
		}
	}
	return nil
}

func (v *view) manager() string {
	if v.addon != nil && v.addon.chart != nil {
		return helmManager
	}
	return "strake"
}

// declared returns all that the file asks for.
func (v *view) declared() []object.Object { return slices.Concat(v.CRDs, v.Objects, v.Hooks) }

// wanted returns what this add-on needs kept: its objects, and their namespaces and CRDs.
func (v *view) wanted(c *object.Client) []object.Ref {
	if v.addon == nil {
		return nil
	}
	refs := object.Refs(v.declared())
	if v.unrendered != nil {
		refs = slices.Clone(v.held)
	}
	for _, ref := range refs {
		refs = append(refs, c.Prerequisites(ref)...)
	}
	return append(refs, object.Namespace(v.addon.namespace))
}

// claim returns an error unless the add-on may write o. It takes an object from another add-on only if ceded says so.
func (v *view) claim(o object.Object, live *unstructured.Unstructured, ceded bool) error {
	if live == nil {
		return nil
	}
	ref := o.Ref()
	switch owner := v.inventory.owner(live); {
	case owner == v.name, owner != "" && ceded, owner == "" && ref.IsNamespace() && live.GetLabels()[createdLabel] != "":
		return nil
	// Calico makes this one itself, unless its chart does.
	case owner == "" && v.name == PodNetwork.Name() && o.GetKind() == "FelixConfiguration" && o.GetName() == "default":
		return nil
	case owner != "":
		return fmt.Errorf("%s: %s belongs to the add-on %s: declare it in only one of them, and plan again", o.Source, ref, owner)
	}
	where := ""
	if ref.Namespace != "" {
		where = "-n " + ref.Namespace + " "
	}
	return fmt.Errorf("%s: %s exists, and Strake did not make it: delete it, or hand it over with `kubectl %slabel %s %s %s=%s`",
		o.Source, ref, where, ref.Type(), ref.Name, object.Owner, v.name)
}

// unwanted returns what is held and in none of the lists, in the order of removal.
func (v *view) unwanted(lists ...[]object.Ref) []object.Ref {
	wanted := sets.New(slices.Concat(lists...)...)
	refs := slices.DeleteFunc(object.Sorted(v.held), wanted.Has)
	slices.Reverse(refs)
	return refs
}

// deletable returns the unwanted objects that exist, still belong to this add-on, and have no keep annotation.
func (v *view) deletable(live object.Live, unwanted []object.Ref) []*unstructured.Unstructured {
	var deletable []*unstructured.Unstructured
	for _, ref := range unwanted {
		if u := live[ref]; u != nil && v.inventory.owner(u) == v.name && u.GetAnnotations()[keepAnnotation] != "keep" {
			deletable = append(deletable, u)
		}
	}
	return deletable
}

// writableCRDs leaves out existing CRDs that belong to someone else. Charts often share CRDs, and Helm never counts them
// as part of a release.
func (v *view) writableCRDs(s *Set, live object.Live) []object.Object {
	return slices.DeleteFunc(slices.Clone(v.CRDs), func(o object.Object) bool {
		u := live[o.Ref()]
		if u == nil {
			return false
		}
		owner := v.inventory.owner(u)
		return owner == "" || owner != v.name && s.addons[owner] != nil
	})
}
