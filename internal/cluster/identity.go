package cluster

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

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
)

// errNoState means that the cluster exists and its state does not.
var errNoState = errors.New("this cluster exists, but there is no state for it here")

const ifYours = "If it is yours, run `strake state recover`; if not, give yours another name"

// identity is which cluster a command works on, and what the last listing found under its name.
type identity struct {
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

func newID() string { return strings.ToLower(rand.Text()[:16]) }

// loadIdentity reads the cluster's id from the state. A cluster without one gets a new one, which an apply saves.
func (c *Cluster) loadIdentity() error {
	record, stored := clusterRecords.Get(c.Store, c.File.Name)
	if stored && record.Provider == "" {
		c.legacy = readLegacyState(c.Store, c.Folder, record)
		record.Place = c.legacy.place
	}
	c.place, c.proven = record.Place, sets.New(record.Unmarked...)
	c.ownership = &provider.Owner{ID: cmp.Or(record.ID, newID()), Inherits: record.Inherits, TakesUnmarked: c.legacy != nil || len(c.proven) > 0}
	if !stored {
		return nil
	}
	providers := []string{record.Provider}
	if c.legacy != nil {
		providers = c.legacy.providers
	}
	if !slices.Contains(providers, c.File.ProviderName) {
		return c.cannotMove("on "+strings.Join(providers, " or "), "the file says "+c.File.ProviderName)
	}
	return c.refuseSandboxMix(record)
}

// cannotMove refuses to look for the cluster where it is not. An apply would make a second one there, and a destroy would
// erase the keys of one that still runs.
func (c *Cluster) cannotMove(is, instead string) error {
	if _, exists := c.record(); !exists {
		return fmt.Errorf("%s was destroyed, but the volumes that it kept are %s, and %s. Put that back, give the new cluster "+
			"another name, or remove the state from %s to leave the volumes behind", c.File.Name, is, instead, c.stateLocation())
	}
	return fmt.Errorf("%s is %s, but %s. A cluster cannot move: put that back, or give the new one another name. "+
		"If the old one is gone for good, remove its state from %s", c.File.Name, is, instead, c.stateLocation())
}

// list runs a provider's listing until it shows all that earlier runs made, and checks whose objects it has found.
func (c *Cluster) list(ctx context.Context, observe listing) (seen provider.Observation, err error) {
	err = engine.Observe(ctx, c.Store, c.Provider.ListingLag, func(ctx context.Context) ([]string, error) {
		if seen, err = c.takeCensus(ctx, observe); err == nil {
			err = c.identify(seen)
		}
		tokens := slices.Clone(seen.Tokens)
		for _, machine := range seen.Machines {
			tokens = append(tokens, machine.Token)
		}
		return tokens, err
	})
	return seen, err
}

// listing is a provider's Observe.
type listing func(context.Context) (provider.Observation, error)

func listingOf(planner provider.Planner, request provider.Request) listing {
	return func(ctx context.Context) (provider.Observation, error) { return planner.Observe(ctx, request) }
}

func (c *Cluster) takeCensus(ctx context.Context, observe listing) (provider.Observation, error) {
	// Steps of an earlier plan may have asked about objects that are gone by now.
	c.ownership.Census()
	seen, err := observe(ctx)
	c.census, c.platformRuns = c.ownership.Census(), seen.KubernetesVersion
	return seen, err
}

// identify is the one rule of ownership: a command goes on only where the state's cluster is, and only if what carries
// the name there is that cluster or nothing.
func (c *Cluster) identify(seen provider.Observation) error {
	found, doubtful := c.weigh(seen)
	if err := c.checkPlace(seen, found && !doubtful); err != nil {
		return err
	}
	if c.unproven = doubtful; doubtful && (c.legacy == nil || !c.legacy.fits(c, seen)) {
		return fmt.Errorf("the state here does not show that it made this %s: found %s. %s", c.File.Name, someOf(c.census.Unmarked), ifYours)
	}
	// Kept volumes alone are no reason to go on beside another cluster, which may be using them.
	if c.census.Marked || slices.ContainsFunc(c.census.Unmarked, func(o provider.Object) bool { return !o.Kept }) {
		return nil
	}
	return c.refuseForeign()
}

// weigh reports whether the listing has found anything that may be the cluster's, and whether proof of that is lacking.
func (c *Cluster) weigh(seen provider.Observation) (found, doubtful bool) {
	found = c.census.Marked || len(c.census.Unmarked) > 0
	if c.legacy != nil {
		return found, found && !c.legacy.proves(c, seen)
	}
	return found, slices.ContainsFunc(c.census.Unmarked, func(o provider.Object) bool {
		inherited := o.Kept && slices.Contains(c.ownership.Inherits, o.ClusterID)
		return !inherited && !c.proven.Has(fingerprint(o))
	})
}

// fingerprint tells an object without an id from a later one of the same name.
func fingerprint(o provider.Object) string { return strings.TrimSpace(o.Name + " " + o.Token) }

// checkPlace lets the cluster's own objects overrule the recorded place, since two users can share a cloud's account.
func (c *Cluster) checkPlace(seen provider.Observation, found bool) error {
	if was := cmp.Or(c.place, seen.RecordedPlace); was != "" && was != seen.Place && !found {
		return c.cannotMove("in "+was, "the file and the credentials lead to "+seen.Place)
	}
	c.place = seen.Place
	return nil
}

// refuseForeign stops a run that has found another cluster's objects under this one's name.
func (c *Cluster) refuseForeign() error {
	foreign := c.census.Foreign
	_, exists := c.record()
	switch {
	case len(foreign) == 0:
		return nil
	case !slices.ContainsFunc(foreign, func(o provider.Object) bool { return !o.Kept }):
		return fmt.Errorf("another cluster named %s has kept %s, and the state here is not that cluster's. To have this one "+
			"take them with their data, run `strake state recover`. Otherwise give it another name", c.File.Name, strings.Join(objectNames(foreign), ", "))
	case !exists:
		return fmt.Errorf("%w: found %s. %s", errNoState, someOf(foreign), ifYours)
	}
	if c.census.Marked {
		return fmt.Errorf("another cluster is named %s too: found %s, with %s. Destroy one of the two; `strake destroy` here "+
			"deletes only what has the id %s", c.File.Name, someOf(foreign), describeID(foreign[0].ClusterID), c.ownership.ID)
	}
	return c.outOfDate(someOf(foreign), foreign[0].ClusterID)
}

func (c *Cluster) outOfDate(found, id string) error {
	record, _ := c.record()
	return fmt.Errorf("%w: the state is that of another %s, or out of date. It has %s; found %s, with %s. "+
		"If it is yours, use its newer state or run `strake state recover`; if not, give yours another name",
		errNoState, c.File.Name, describeID(record.ID), found, describeID(id))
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

func someOf(objects []provider.Object) string { return firstFew(objectNames(objects)) }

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
	return firstFew(append(dated, rest...))
}

// stateLocation says where the state is, for a user who has to remove it.
func (c *Cluster) stateLocation() string {
	if s3 := c.File.State.S3; s3 != nil && c.Folder.Written().IsZero() {
		return "the bucket " + s3.Bucket
	}
	return string(c.Folder)
}

// firstFew keeps a message short in a large cluster.
func firstFew(list []string) string {
	const most = 5
	if len(list) <= most {
		return strings.Join(list, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(list[:most], ", "), len(list)-most)
}

// foreignWarnings go with a destroy, which may pass over another cluster's objects, so that two which began at the
// same time can be untangled.
func (c *Cluster) foreignWarnings() []string {
	if len(c.census.Foreign) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("another cluster is named %s too, and keeps %s", c.File.Name, someOf(c.census.Foreign))}
}
