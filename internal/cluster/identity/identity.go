// Package identity decides whether the objects that carry a cluster's name are those of its state. It is the one place
// that stops a run for another id, provider or place. docs/ownership.md has the rules.
package identity

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/cluster/records"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/state"
)

// ErrNoState means that the cluster exists and its state does not.
var ErrNoState = errors.New("this cluster exists, but there is no state for it here")

// IfYours is the remedy for a cluster that the state does not show to be its own.
const IfYours = "If it is yours, run `strake state recover`; if not, give yours another name"

// Options are what Load needs.
type Options struct {
	File   *config.Cluster
	Store  *state.Store
	Folder state.Folder
	// ListingLag is the provider's.
	ListingLag time.Duration
	// Simulated says that the provider is a cloud, and a simulator stands in for it.
	Simulated bool
}

// Identity is which cluster a command works on, and what the last listing found under its name.
type Identity struct {
	Options

	ownership *provider.Owner
	// place is where the cluster is.
	place string
	// legacy is set while the state is one from before clusters had ids.
	legacy *legacyState
	// proven are the objects without an id that an earlier run has shown to be the cluster's, by fingerprint.
	proven sets.Set[string]

	census provider.Census
	// unproven says that the state fits the unmarked objects, but has no record that only they could match.
	unproven bool
}

// Listing is how one kind of cluster finds its objects, and what it accepts as evidence where they have no id.
type Listing struct {
	Observe func(context.Context) (provider.Observation, error)
	// ProvesOwnership reports whether the state has a record, other than a token, that only what was seen can match.
	ProvesOwnership func(seen provider.Observation) bool
	// MatchesState reports whether a state without proof agrees with what was seen. place is the one that it recorded.
	MatchesState func(seen provider.Observation, place string) bool
}

func newID() string { return strings.ToLower(rand.Text()[:16]) }

// Load reads the cluster's id from the state. A cluster without one gets a new one, which an apply saves.
func Load(options Options) (*Identity, error) {
	id := &Identity{Options: options}
	return id, id.load()
}

// Owner is what the provider asks about each object.
func (id *Identity) Owner() *provider.Owner { return id.ownership }

// Unmarked returns the objects of the last listing that are the cluster's and lack its id.
func (id *Identity) Unmarked() []provider.Object { return id.census.Unmarked }

// Exists reports whether an apply has begun the cluster, and no destroy has ended it.
func (id *Identity) Exists() bool { return records.Exists(id.Store, id.File.Name) }

func (id *Identity) load() error {
	record, stored := records.Clusters.Get(id.Store, id.File.Name)
	if stored && record.Provider == "" {
		id.legacy = readLegacyState(id.Store, id.Folder, record)
		record.Place = id.legacy.place
	}
	id.place, id.proven = record.Place, sets.New(record.Unmarked...)
	id.ownership = &provider.Owner{ID: cmp.Or(record.ID, newID()), Inherits: record.Inherits, TakesUnmarked: id.legacy != nil || len(id.proven) > 0}
	if !stored {
		return nil
	}
	providers := []string{record.Provider}
	if id.legacy != nil {
		providers = id.legacy.providers
	}
	if !slices.Contains(providers, id.File.ProviderName) {
		return id.cannotMove("on "+strings.Join(providers, " or "), "the file says "+id.File.ProviderName)
	}
	return id.refuseSandboxMix(record)
}

// cannotMove refuses to look for the cluster where it is not. An apply would make a second one there, and a destroy would
// erase the keys of one that still runs.
func (id *Identity) cannotMove(is, instead string) error {
	if !id.Exists() {
		return fmt.Errorf("%s was destroyed, but the volumes that it kept are %s, and %s. Put that back, give the new cluster "+
			"another name, or remove the state from %s to leave the volumes behind", id.File.Name, is, instead, id.stateLocation())
	}
	return fmt.Errorf("%s is %s, but %s. A cluster cannot move: put that back, or give the new one another name. "+
		"If the old one is gone for good, remove its state from %s", id.File.Name, is, instead, id.stateLocation())
}

// List runs a provider's listing until it shows all that earlier runs made, and checks whose objects it has found.
func (id *Identity) List(ctx context.Context, list Listing) (seen provider.Observation, err error) {
	err = engine.Observe(ctx, id.Store, id.ListingLag, func(ctx context.Context) ([]string, error) {
		if seen, err = id.takeCensus(ctx, list); err == nil {
			err = id.identify(list, seen)
		}
		tokens := slices.Clone(seen.Tokens)
		for _, machine := range seen.Machines {
			tokens = append(tokens, machine.Token)
		}
		return tokens, err
	})
	return seen, err
}

func (id *Identity) takeCensus(ctx context.Context, list Listing) (provider.Observation, error) {
	// Steps of an earlier plan may have asked about objects that are gone by now.
	id.ownership.Census()
	seen, err := list.Observe(ctx)
	id.census = id.ownership.Census()
	return seen, err
}

// identify is the one rule of ownership: a command goes on only where the state's cluster is, and only if what carries
// the name there is that cluster or nothing.
func (id *Identity) identify(list Listing, seen provider.Observation) error {
	found, doubtful := id.weigh(list, seen)
	if err := id.checkPlace(seen, found && !doubtful); err != nil {
		return err
	}
	if id.unproven = doubtful; doubtful && (id.legacy == nil || !id.legacy.fits(id.census.Unmarked, list, seen)) {
		return fmt.Errorf("the state here does not show that it made this %s: found %s. %s", id.File.Name, someOf(id.census.Unmarked), IfYours)
	}
	// Kept volumes alone are no reason to go on beside another cluster, which may be using them.
	if id.census.Marked || slices.ContainsFunc(id.census.Unmarked, func(o provider.Object) bool { return !o.Kept }) {
		return nil
	}
	return id.RefuseForeign()
}

// weigh reports whether the listing has found anything that may be the cluster's, and whether proof of that is lacking.
func (id *Identity) weigh(list Listing, seen provider.Observation) (found, doubtful bool) {
	found = id.census.Marked || len(id.census.Unmarked) > 0
	if id.legacy != nil {
		return found, found && !id.legacy.proves(id.census.Unmarked, list, seen)
	}
	return found, slices.ContainsFunc(id.census.Unmarked, func(o provider.Object) bool {
		inherited := o.Kept && slices.Contains(id.ownership.Inherits, o.ClusterID)
		return !inherited && !id.proven.Has(fingerprint(o))
	})
}

// fingerprint tells an object without an id from a later one of the same name.
func fingerprint(o provider.Object) string { return strings.TrimSpace(o.Name + " " + o.Token) }

// checkPlace lets the cluster's own objects overrule the recorded place, since two users can share a cloud's account.
func (id *Identity) checkPlace(seen provider.Observation, found bool) error {
	if was := cmp.Or(id.place, seen.RecordedPlace); was != "" && was != seen.Place && !found {
		return id.cannotMove("in "+was, "the file and the credentials lead to "+seen.Place)
	}
	id.place = seen.Place
	return nil
}

// RefuseForeign stops a run that has found another cluster's objects under this one's name.
func (id *Identity) RefuseForeign() error {
	foreign := id.census.Foreign
	switch {
	case len(foreign) == 0:
		return nil
	case !slices.ContainsFunc(foreign, func(o provider.Object) bool { return !o.Kept }):
		return fmt.Errorf("another cluster named %s has kept %s, and the state here is not that cluster's. To have this one "+
			"take them with their data, run `strake state recover`. Otherwise give it another name", id.File.Name, strings.Join(objectNames(foreign), ", "))
	case !id.Exists():
		return fmt.Errorf("%w: found %s%s. %s", ErrNoState, someOf(foreign), appliedFrom(foreign), IfYours)
	}
	if id.census.Marked {
		return fmt.Errorf("another cluster is named %s too: found %s, with %s. Destroy one of the two; `strake destroy` here "+
			"deletes only what has the id %s", id.File.Name, someOf(foreign), describeID(foreign[0].ClusterID), id.ownership.ID)
	}
	return id.OutOfDate(someOf(foreign)+appliedFrom(foreign), foreign[0].ClusterID)
}

func appliedFrom(objects []provider.Object) string {
	if i := slices.IndexFunc(objects, func(o provider.Object) bool { return o.Folder != "" }); i >= 0 {
		return ", applied from the folder " + objects[i].Folder
	}
	return ""
}

// OutOfDate is the error for something that was found with another id than the state's.
func (id *Identity) OutOfDate(found, foundID string) error {
	return fmt.Errorf("%w: the state is that of another %s, or out of date. It has %s; found %s, with %s. "+
		"If it is yours, use its newer state or run `strake state recover`; if not, give yours another name",
		ErrNoState, id.File.Name, describeID(records.IDOf(id.Store, id.File.Name)), found, describeID(foundID))
}

func describeID(id string) string {
	if id == "" {
		return "no id"
	}
	return "the id " + id
}

func objectNames(objects []provider.Object) []string {
	list := make([]string, len(objects))
	for i, object := range objects {
		list[i] = object.Name
	}
	return list
}

func someOf(objects []provider.Object) string { return model.FirstFew(objectNames(objects)) }

// describeFound is someOf for a user who has to recognise the objects, and so begins with any that tells its age.
func describeFound(objects []provider.Object) string {
	var dated, rest []string
	for _, object := range objects {
		if object.Made.IsZero() {
			rest = append(rest, object.Name)
		} else {
			dated = append(dated, object.Name+" (made "+object.Made.Local().Format(time.DateTime)+")")
		}
	}
	return model.FirstFew(append(dated, rest...))
}

// stateLocation says where the state is, for a user who has to remove it.
func (id *Identity) stateLocation() string {
	if s3 := id.File.State.S3; s3 != nil && id.Folder.Written().IsZero() {
		return "the bucket " + s3.Bucket
	}
	return string(id.Folder)
}

// ForeignWarnings go with a destroy, which may pass over another cluster's objects, so that two which began at the
// same time can be untangled.
func (id *Identity) ForeignWarnings() []string {
	if len(id.census.Foreign) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("another cluster is named %s too, and keeps %s", id.File.Name, someOf(id.census.Foreign))}
}
