package addon

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/strake-k8s/strake/internal/kube/addon/object"
)

// Observed is what a cluster holds of the add-ons in a Set, and of those that the file no longer has.
type Observed struct {
	// views are sorted by name.
	views []*view
	live  object.Live
	// wanted and trials are by add-on.
	wanted map[string][]object.Ref
	trials map[string][]*trial
}

// trial is the outcome of applying an object in a dry run.
type trial struct {
	object.Object

	paths []string
	err   error
}

// Observe reads the cluster. It changes nothing there or on this computer, and downloads only charts that apply
// would install and the cache lacks.
func (s *Set) Observe(ctx context.Context, cfg *rest.Config) (*Observed, error) {
	c, err := object.Connect(ctx, cfg)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	found, err := readInventory(ctx, c)
	if err != nil {
		return nil, err
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(s.addons)), maps.Keys(found.records))
	for _, h := range found.releases {
		if h.owner != "" {
			names = append(names, h.owner)
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)

	seen := &Observed{views: make([]*view, len(names)), wanted: map[string][]object.Ref{}, trials: map[string][]*trial{}}
	err = object.Each(names, func(i int, name string) (err error) {
		seen.views[i], err = readView(ctx, c, found, name, s.addons[name], nil)
		return seen.views[i].blame(err)
	})
	if err != nil {
		return nil, err
	}
	var refs []object.Ref
	for _, v := range seen.views {
		refs = slices.Concat(refs, v.held, object.Refs(v.declared()))
		seen.wanted[v.name] = v.wanted(c)
	}
	if seen.live, err = c.Lookup(ctx, refs); err != nil {
		return nil, err
	}
	return seen, s.try(ctx, c, seen)
}

// try records a dry run's error with its object. A webhook that is down must not block the plan that repairs it.
func (s *Set) try(ctx context.Context, c *object.Client, seen *Observed) error {
	var runs []func()
	for _, v := range seen.views {
		for _, o := range slices.Concat(v.writableCRDs(s, seen.live), v.Objects) {
			t, live := &trial{Object: o}, seen.live[o.Ref()]
			seen.trials[v.name] = append(seen.trials[v.name], t)
			if v.stale != "" || live != nil && guarded(live) && !object.Untouched(o, live, v.manager()) {
				runs = append(runs, func() { t.paths, t.err = c.Compare(ctx, o, live, v.manager()) })
			}
		}
	}
	return object.Each(runs, func(_ int, run func()) error {
		run()
		return ctx.Err()
	})
}

// guarded reports whether edits of an object count as drift. Calico's operator rewrites its own settings.
func guarded(live *unstructured.Unstructured) bool {
	return live.GetAnnotations()[driftAnnotation] != "ignore" && live.GroupVersionKind().Group != "operator.tigera.io"
}
