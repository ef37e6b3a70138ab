package identity

import (
	"context"
	"fmt"
	"slices"

	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/cluster/records"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
)

// marking plans to put the id on the objects that are the cluster's and lack it. Its text has no id, since a saved
// plan is applied with another.
func (id *Identity) marking(objects []provider.Object) engine.Resource {
	r := engine.Resource{Address: engine.At("identity", id.File.Name), Layer: engine.Infrastructure}
	r.Action, r.Reason = engine.Update, "it takes over the volumes that a destroy kept"
	kept := model.Filter(objects, func(o provider.Object) bool { return o.Kept })
	if len(kept) < len(objects) || id.ownership.TakesUnmarked {
		r.Reason = "it gets an id, which tells it from other clusters of its name"
		r.Fields = []engine.Field{{Path: "objects", To: fmt.Sprint(len(objects))}}
	}
	for _, volume := range kept {
		r.Fields = append(r.Fields, engine.Field{Path: "volume", To: volume.Name})
	}
	r.Up = func(ctx context.Context, _ *engine.Step) error {
		err := connect.Each(ctx, objects, func(ctx context.Context, object provider.Object) error {
			if err := object.Mark(ctx); err != nil {
				return fmt.Errorf("%s: %w", object.Name, err)
			}
			return nil
		})
		if err != nil {
			return err
		}
		done := map[string]bool{}
		for _, object := range objects {
			done[object.Name] = true
		}
		id.census.Marked = true
		id.census.Unmarked = model.Filter(id.census.Unmarked, func(o provider.Object) bool { return !done[o.Name] })
		record, _ := records.Clusters.Get(id.Store, id.File.Name)
		return id.Save(record.Bootstrapped)
	}
	return r
}

// WithMarking returns the resources of a plan, with the marking of objects before all their changes.
func (id *Identity) WithMarking(resources []engine.Resource, objects []provider.Object) []engine.Resource {
	if len(objects) == 0 {
		return resources
	}
	marking := id.marking(objects)
	for i, r := range resources {
		if r.Action != engine.None {
			resources[i].After = append(slices.Clone(r.After), marking.Address)
		}
	}
	return append([]engine.Resource{marking}, resources...)
}

// KeptUnmarked returns the objects that a destroy has to mark: kept volumes need an id to be inherited by. Those that
// have an earlier one can keep it.
func (id *Identity) KeptUnmarked() []provider.Object {
	return model.Filter(id.census.Unmarked, func(o provider.Object) bool { return o.Kept && !slices.Contains(id.ownership.Inherits, o.ClusterID) })
}
