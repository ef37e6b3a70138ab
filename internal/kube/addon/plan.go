package addon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/client-go/rest"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube/addon/chart"
	"github.com/strake-k8s/strake/internal/kube/addon/object"
)

// Options tie the add-ons to their cluster.
type Options struct {
	// Connect is called by each step, when its needs are met.
	Connect func(context.Context) (*rest.Config, error)
	// Needs are what every add-on needs, except the pod network, which has its own.
	Needs, PodNetworkNeeds []engine.Address
}

// The texts that a Field shows instead of a value.
const (
	declared = "as declared"
	present  = "present"
	oldValue = "(old value)"
	newValue = "(new value)"
)

// Resources compares the add-ons with what was seen, which is nil if there is no cluster yet.
func (s *Set) Resources(seen *Observed, opts Options) ([]engine.Resource, error) {
	if seen == nil {
		seen = s.unseen()
	}
	var resources []engine.Resource
	var errs []error
	changing := map[string]bool{}
	all := declarations{}
	for _, v := range seen.views {
		p := &plan{
			set: s, name: v.name, connect: opts.Connect, chart: v.chart,
			touched: map[object.Ref]bool{}, ceded: map[object.Ref]bool{},
		}
		for name, refs := range seen.wanted {
			if name != v.name {
				p.others = append(p.others, refs...)
			}
		}
		errs = append(errs, v.blame(p.vet(v, seen)))
		r := p.resource(v, seen)
		r.Layer, r.Needs, r.After = seen.order(v, opts)
		resources, changing[v.name] = append(resources, r), r.Action != engine.None
		errs = append(errs, all.addAll(v))
	}
	for _, v := range seen.views {
		// A chart may ask for what an earlier add-on has yet to bring.
		if v.unrendered != nil && !s.awaits(v.name, changing, map[string]bool{}) {
			errs = append(errs, v.blame(v.unrendered))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return resources, nil
}

func (d declarations) addAll(v *view) error {
	var errs []error
	own := map[object.Ref]bool{}
	for _, o := range v.Objects {
		// Helm lets a chart repeat an object of its own.
		if v.addon.chart == nil || !own[o.Ref()] {
			errs = append(errs, d.add(v.name, o.Ref(), o))
		}
		own[o.Ref()] = true
	}
	return errors.Join(errs...)
}

// awaits reports whether an add-on comes after one that is changing.
func (s *Set) awaits(name string, changing, visited map[string]bool) bool {
	a := s.addons[name]
	if a == nil || visited[name] {
		return false
	}
	visited[name] = true
	return slices.ContainsFunc(a.after, func(earlier string) bool { return changing[earlier] || s.awaits(earlier, changing, visited) })
}

func (s *Set) unseen() *Observed {
	seen := &Observed{trials: map[string][]*trial{}}
	for _, name := range slices.Sorted(maps.Keys(s.addons)) {
		a := s.addons[name]
		seen.views = append(seen.views, &view{name: name, addon: a, inventory: &inventory{}, stale: notInstalled})
		for _, o := range a.manifests {
			seen.trials[name] = append(seen.trials[name], &trial{Object: o})
		}
	}
	return seen
}

// plan is what a step keeps from planning. The step reads everything else from the cluster again.
type plan struct {
	set     *Set
	name    string
	connect func(context.Context) (*rest.Config, error)
	chart   *chart.Chart
	// others are the objects that the other add-ons declare.
	others []object.Ref
	// touched are the objects that the plan shows, and ceded those that it takes over from another add-on.
	touched, ceded map[object.Ref]bool
}

// vet finds problems that would make the apply fail.
func (p *plan) vet(v *view, seen *Observed) error {
	var errs []error
	for _, o := range slices.Concat(v.Objects, v.Hooks) {
		live := seen.live[o.Ref()]
		errs = append(errs, v.claim(o, live, true))
		p.ceded[o.Ref()] = live != nil && v.inventory.owner(live) != v.name
	}
	for _, t := range seen.trials[v.name] {
		// A custom kind's schema may change in this same apply.
		if ref := t.Ref(); v.stale != "" && ref.Builtin() && object.Invalid(ref, t.err) {
			errs = append(errs, fmt.Errorf("%s: the cluster refuses %s: %w", t.Source, ref, t.err))
		}
	}
	return errors.Join(errs...)
}

func (p *plan) resource(v *view, seen *Observed) engine.Resource {
	r := engine.Resource{Address: address(v.name), Up: p.up, Down: p.down}
	objects := p.objectFields(v, seen)
	for _, u := range v.deletable(seen.live, v.unwanted(p.others, seen.wanted[v.name])) {
		ref := object.RefOf(u)
		p.touched[ref] = true
		objects = append(objects, engine.Field{Path: ref.String(), From: present})
		r.Destructive = r.Destructive || ref.HoldsData()
	}
	if slices.ContainsFunc(seen.trials[v.name], func(t *trial) bool { return slices.ContainsFunc(t.paths, t.Ref().ReplacesNodes) }) {
		r.Destructive, r.Disruption = true, "Karpenter drains and replaces the nodes that no longer match"
	}
	r.Fields = slices.Concat(v.releaseFields(), objects)
	// Dozens of objects that the user never wrote would bury the plan.
	if IsBuiltin(v.name) && v.stale == notInstalled {
		r.Fields = v.imageFields()
	}
	r.Identity = p.identity(v, seen)

	r.Action = engine.Update
	switch {
	case v.addon == nil && IsBuiltin(v.name):
		r.Action, r.Reason = engine.Delete, "it is turned off"
	case v.addon == nil:
		r.Action, r.Reason = engine.Delete, "the file no longer has it"
	case len(v.strays) > 0:
		r.Action, r.Reason = engine.Replace, "its release goes, or moves to another namespace"
		r.Disruption = "uninstalls the release before it installs anew"
	case v.stale == notInstalled && (!v.record.exists() || v.record.Chart != "" || !v.record.Done):
		r.Action, r.Reason = engine.Create, v.stale
	case v.stale != "":
		r.Reason = v.stale
		if v.addon.pin != nil && v.upgrades() {
			r.Disruption = "restarts the pod network's own pods on every node"
		}
	case !v.record.Done:
		r.Reason = unfinished
	case len(objects) > 0:
		r.Reason = "its objects were changed in the cluster"
	case len(r.Fields) > 0:
		r.Reason = "its order changed"
	default:
		r.Action = engine.None
	}
	return r
}

func (v *view) imageFields() (fields []engine.Field) {
	for _, image := range object.Images(v.addon.manifests) {
		fields = append(fields, engine.Field{Path: "image", To: image})
	}
	return fields
}

func (v *view) releaseFields() []engine.Field {
	var fields []engine.Field
	add := func(path, from, to string) {
		if from != to {
			fields = append(fields, engine.Field{Path: path, From: from, To: to})
		}
	}
	for _, stray := range v.strays {
		add("release", releaseID{stray.Namespace, stray.Name}.String(), "")
	}
	a := v.addon
	if a == nil {
		return fields
	}
	if v.record.exists() {
		add("after", strings.Join(v.record.After, ", "), strings.Join(a.after, ", "))
	}
	if a.chart == nil {
		return fields
	}
	if v.release == nil {
		add("release", "", a.releaseID().String())
		add("chart", "", a.chart.Name)
		add("version", "", a.chart.Version)
	} else {
		add("chart", v.record.Chart, a.chart.Name)
		if version := v.release.Chart.Metadata.Version; !chart.SameVersion(version, a.chart.Version) {
			add("version", version, a.chart.Version)
		}
	}
	for _, change := range v.changedValues() {
		field := engine.Field{Path: change.Path}
		if change.Before {
			field.From = oldValue
		}
		if change.After {
			field.To = newValue
		}
		fields = append(fields, field)
	}
	if v.chart == nil && v.stale != "" || v.unrendered != nil {
		add("objects", "", engine.Unknown)
	}
	return fields
}

func (p *plan) objectFields(v *view, seen *Observed) []engine.Field {
	from := map[object.Ref]string{}
	for _, t := range seen.trials[v.name] {
		ref := t.Ref()
		switch live := seen.live[ref]; {
		case live == nil && v.stale == "" && object.Expires(t.Unstructured):
		case live == nil:
			from[ref] = ""
		case live.GetDeletionTimestamp() != nil:
			from[ref] = "being deleted"
		case p.ceded[ref] && v.inventory.owner(live) != "":
			from[ref] = "part of " + v.inventory.owner(live)
		case t.err != nil:
			from[ref] = "not comparable: the cluster refused a dry run"
		case len(t.paths) > 0:
			from[ref] = "differs at " + abridge(t.paths)
		}
	}
	var fields []engine.Field
	for _, ref := range object.Sorted(slices.Collect(maps.Keys(from))) {
		p.touched[ref] = true
		fields = append(fields, engine.Field{Path: ref.String(), From: from[ref], To: declared})
	}
	return fields
}

func abridge(paths []string) string {
	const shown = 4
	if len(paths) <= shown {
		return strings.Join(paths, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(paths[:shown], ", "), len(paths)-shown)
}

// identity leaves out what a chart renders, which may be random, and what controllers write to objects that stay. It also
// leaves out the values, which a saved plan's digest of the file covers: from a plain hash, a password could be guessed.
func (p *plan) identity(v *view, seen *Observed) string {
	parts := []string{v.record.uid, v.record.version}
	if a := v.addon; a != nil {
		parts = append(parts, a.namespace, a.digest)
		if a.chart != nil {
			parts = append(parts, a.chart.Name, a.chart.Version, cmp.Or(v.chart, &chart.Chart{}).Digest)
		}
	}
	for _, r := range append(slices.Clone(v.strays), v.release) {
		if r != nil {
			parts = append(parts, fmt.Sprint(r.Namespace, r.Version, r.Info.Status))
		}
	}
	for _, ref := range object.Sorted(slices.Concat(v.held, object.Refs(v.Objects))) {
		if live := seen.live[ref]; live != nil && p.touched[ref] {
			parts = append(parts, string(live.GetUID()), digest(object.Content(live)))
		} else if live != nil {
			parts = append(parts, string(live.GetUID()))
		}
	}
	return digest(parts)
}
