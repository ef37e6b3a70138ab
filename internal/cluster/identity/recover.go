package identity

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/cluster/records"
	"github.com/strake-k8s/strake/internal/node/access"
	"github.com/strake-k8s/strake/internal/provider"
)

// Recovered is the outcome of Recover.
type Recovered struct {
	model.Recovery

	// Seen is the listing with the recovered id.
	Seen provider.Observation
	// Adopted says that some objects were not the state's before.
	Adopted bool
	// OnlyVolumes says that nothing but kept volumes is left, as after a destroy with this state.
	OnlyVolumes bool
}

// Recover makes all that carries the cluster's name its own. If that changes the owner, it calls reopen, after which
// the provider must have forgotten what it has listed.
func (id *Identity) Recover(ctx context.Context, list Listing, reopen func() error) (Recovered, error) {
	taken, err := id.adopt(ctx, list, reopen)
	if err != nil {
		return Recovered{}, err
	}
	seen, err := id.List(ctx, list)
	found := Recovered{Seen: seen, Adopted: len(taken) > 0}
	if err != nil || !found.Adopted {
		return found, err
	}
	found.Objects = describeFound(model.Filter(taken, func(o provider.Object) bool { return !o.Kept }))
	found.Volumes = objectNames(model.Filter(id.census.Unmarked, func(o provider.Object) bool { return o.Kept }))
	found.OnlyVolumes = !id.Exists() && !id.census.Marked && len(found.Volumes) == len(id.census.Unmarked)
	return found, nil
}

// adopt returns the objects that were not the cluster's before.
func (id *Identity) adopt(ctx context.Context, list Listing, reopen func() error) ([]provider.Object, error) {
	seen, err := id.takeCensus(ctx, list)
	if err != nil {
		return nil, err
	}
	found, doubtful := id.weigh(list, seen)
	if err := id.checkPlace(seen, found && !doubtful); err != nil {
		return nil, err
	}
	if len(id.census.Foreign) == 0 && !doubtful && (id.legacy == nil || !found) {
		return nil, nil
	}
	owner := &provider.Owner{Inherits: slices.Clone(id.ownership.Inherits), TakesUnmarked: id.ownership.TakesUnmarked}
	if id.census.Marked {
		owner.ID = id.ownership.ID
	}
	for _, object := range id.census.Foreign {
		switch {
		case object.Kept:
			owner.Inherits = append(owner.Inherits, object.ClusterID)
		case object.ClusterID == "":
			owner.TakesUnmarked = true
		case owner.ID != "" && owner.ID != object.ClusterID:
			return nil, fmt.Errorf("two clusters are named %s, with the ids %s and %s: destroy one with its own state, "+
				"or delete what carries its id. Found %s", id.File.Name, owner.ID, object.ClusterID, someOf(id.census.Foreign))
		default:
			owner.ID = object.ClusterID
		}
	}
	if err := id.TakeID(cmp.Or(owner.ID, id.ownership.ID)); err != nil {
		return nil, err
	}
	id.ownership.Inherits, id.ownership.TakesUnmarked = owner.Inherits, owner.TakesUnmarked
	taken := slices.Concat(id.census.Unmarked, id.census.Foreign)
	if err := reopen(); err != nil {
		return nil, err
	}
	// A provider looks for some objects only within others that it owns.
	_, err = id.takeCensus(ctx, list)
	id.accept(id.census.Unmarked)
	return taken, err
}

// TakeID gives the cluster an id. If the state has another, all that it says of that cluster is dropped, but for keys.
func (id *Identity) TakeID(newID string) error {
	recorded := records.IDOf(id.Store, id.File.Name)
	if id.ownership.ID = newID; recorded == "" || recorded == newID {
		return nil
	}
	return records.DropTablesBut(id.Store, append(access.Tables(), "host")...)
}

// NothingToRecover is the error of a recovery that has found the state complete.
func (id *Identity) NothingToRecover() error {
	return fmt.Errorf("there is nothing to recover: all that carries the tags of %s is in its state", id.File.Name)
}
