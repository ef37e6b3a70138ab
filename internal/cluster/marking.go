package cluster

import (
	"context"
	"fmt"
	"slices"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
)

// marking plans to put the id on the objects that are the cluster's and lack it. Its text has no id, since a saved
// plan is applied with another.
func (c *Cluster) marking(objects []provider.Object) engine.Resource {
	r := engine.Resource{Address: engine.At("identity", c.File.Name), Layer: engine.Infrastructure}
	r.Action, r.Reason = engine.Update, "it takes over the volumes that a destroy kept"
	kept := filter(objects, func(o provider.Object) bool { return o.Kept })
	if len(kept) < len(objects) || c.ownership.TakesUnmarked {
		r.Reason = "it gets an id, which tells it from other clusters of its name"
		r.Fields = []engine.Field{{Path: "objects", To: fmt.Sprint(len(objects))}}
	}
	for _, volume := range kept {
		r.Fields = append(r.Fields, engine.Field{Path: "volume", To: volume.Name})
	}
	r.Up = func(ctx context.Context, _ *engine.Step) error {
		err := each(ctx, objects, func(ctx context.Context, object provider.Object) error {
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
		c.census.Marked = true
		c.census.Unmarked = filter(c.census.Unmarked, func(o provider.Object) bool { return !done[o.Name] })
		record, _ := c.record()
		return c.putRecord(record.Founded)
	}
	return r
}

// withMarking returns the resources of a plan, with the marking of objects before all their changes.
func (c *Cluster) withMarking(resources []engine.Resource, objects []provider.Object) []engine.Resource {
	if len(objects) == 0 {
		return resources
	}
	marking := c.marking(objects)
	for i, r := range resources {
		if r.Action != engine.None {
			resources[i].After = append(slices.Clone(r.After), marking.Address)
		}
	}
	return append([]engine.Resource{marking}, resources...)
}
