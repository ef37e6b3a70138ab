package cluster

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/state"
)

// legacyState is what a state from before clusters had ids can tell of its cluster. The next apply gives that cluster an
// id if the state shows that it made the objects which carry the name.
type legacyState struct {
	// providers are those that could have written it.
	providers []string
	place     string
	// intents are copied, since a listing drops those that it accounts for.
	intents map[engine.Address]engine.Intent
}

func readLegacyState(store *state.Store, record clusterRecord) *legacyState {
	l := &legacyState{place: record.Place, intents: map[engine.Address]engine.Intent{}}
	for _, address := range engine.Intents.Keys(store) {
		l.intents[engine.Address(address)], _ = engine.Intents.Get(store, address)
	}
	has := func(table state.Table[json.RawMessage]) bool { return len(table.Keys(store)) > 0 }
	switch machines := has("node") || has("secret"); {
	case record.Place != "" && machines:
		l.providers = []string{"ec2"}
	case record.Place != "":
		l.providers = []string{"eks"}
	case record.Login != "":
		l.providers, l.place = []string{"upcloud"}, "the UpCloud account of "+record.Login
	case has("decort") || !machines:
		l.providers = []string{"decort"}
	case has("host") || !has("secret") && !record.Simulated:
		l.providers = []string{"hosts"}
	default:
		l.providers = []string{"local"}
	}
	// A recovered state has no login, and one whose first apply failed at once has no key.
	if first := l.providers[0]; first == "local" && record.Simulated {
		l.providers = []string{"upcloud"}
	} else if first == "local" || first == "hosts" && !has("host") {
		l.providers = slices.Compact([]string{first, "local", "upcloud"})
	}
	return l
}

// proves reports whether the state has a record of one of the objects that were found.
func (l *legacyState) proves(c *Cluster, seen provider.Observation) bool {
	tokens := map[string]bool{}
	for _, intent := range l.intents {
		tokens[intent.Token] = true
	}
	if slices.ContainsFunc(c.census.Unmarked, func(o provider.Object) bool { return o.Recorded || tokens[o.Token] }) ||
		slices.ContainsFunc(seen.Machines, func(m provider.Machine) bool { return tokens[m.Token] || c.access.Pinned(m) }) {
		return true
	}
	if len(seen.Machines) == 0 || c.access.PinsAny() || l.contradicts(c.census.Unmarked) {
		return false
	}
	// Of machines that were never entered, the state has only the addresses.
	return !slices.ContainsFunc(seen.Machines, func(m provider.Machine) bool {
		record, _ := nodeRecords.Get(c.Store, m.Node)
		return !record.Address.IsValid() || record.Address != m.PrivateAddress
	})
}

// contradicts reports whether the state made, or set out to make, other objects than those found. It is asked only if
// none of them has one of its tokens.
func (l *legacyState) contradicts(objects []provider.Object) bool {
	for _, intent := range l.intents {
		if !intent.Ended.IsZero() {
			return true
		}
	}
	return slices.ContainsFunc(objects, func(o provider.Object) bool { return l.intents[o.Address].Token != "" })
}

// allows reports whether a state with no proof may go on. That of an EKS cluster records nothing but the account and
// the region once a second apply has run, so the cluster has to be exactly as the file says: see refuseUnproven.
func (l *legacyState) allows(c *Cluster) bool {
	return c.managed != nil && l.place != "" && !l.contradicts(c.census.Unmarked)
}

// refuseUnproven lets a plan do nothing to a cluster but give it its id, where the state has no record of its objects.
func (c *Cluster) refuseUnproven(resources []engine.Resource) error {
	i := slices.IndexFunc(resources, func(r engine.Resource) bool { return r.Action != engine.None })
	if !c.unproven || i < 0 {
		return nil
	}
	return fmt.Errorf("%s has no id yet, and its state records only that it is in %s, which is too little to %s %s. Apply the file "+
		"that it was last applied with, or run `strake state recover`, if it is yours; if not, give yours another name",
		c.File.Name, c.place, resources[i].Action, resources[i].Address)
}
