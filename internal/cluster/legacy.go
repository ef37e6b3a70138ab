package cluster

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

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
	// written is when the state was last saved, if it is in a folder.
	written time.Time
	// intents are copied, since a listing drops those that it accounts for.
	intents map[engine.Address]engine.Intent
}

func readLegacyState(store *state.Store, folder state.Folder, record clusterRecord) *legacyState {
	l := &legacyState{place: record.Place, written: folder.Written(), intents: map[engine.Address]engine.Intent{}}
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
	return slices.ContainsFunc(c.census.Unmarked, func(o provider.Object) bool { return o.Recorded || tokens[o.Token] }) ||
		slices.ContainsFunc(seen.Machines, func(m provider.Machine) bool { return tokens[m.Token] || c.access.Pinned(m) })
}

// fits reports whether all that a state without proof has recorded is true of what was found. Once a second apply has
// run, that is only the place of an EKS cluster, and the addresses of machines that were never entered.
func (l *legacyState) fits(c *Cluster, seen provider.Observation) bool {
	if l.contradicts(c.census.Unmarked) {
		return false
	}
	if c.managed != nil {
		return l.place != ""
	}
	return len(seen.Machines) > 0 && !c.access.PinsAny() && !slices.ContainsFunc(seen.Machines, func(m provider.Machine) bool {
		record, _ := nodeRecords.Get(c.Store, m.Node)
		return !record.Address.IsValid() || record.Address != m.PrivateAddress
	})
}

// contradicts reports whether the state made, or set out to make, other objects than those found, or is older than
// they are. It is asked only if none of them has one of its tokens.
func (l *legacyState) contradicts(objects []provider.Object) bool {
	for _, intent := range l.intents {
		if !intent.Ended.IsZero() {
			return true
		}
	}
	return slices.ContainsFunc(objects, func(o provider.Object) bool {
		return l.intents[o.Address].Token != "" || !l.written.IsZero() && o.Made.After(l.written)
	})
}

// refuseUnproven keeps a state that only fits its cluster from doing much more than give it an id. On EKS, where the
// state tells least, the file itself is the evidence: the cluster has to be exactly as it says.
func (c *Cluster) refuseUnproven(resources []engine.Resource) error {
	i := slices.IndexFunc(resources, func(r engine.Resource) bool {
		return r.Action != engine.None && r.Layer == engine.Infrastructure && (r.Action != engine.Update || r.Destructive || c.managed != nil)
	})
	if !c.unproven || i < 0 {
		return nil
	}
	return fmt.Errorf("%s has no id yet, and its state has too little to prove that it may %s %s. If the cluster is yours, first "+
		"apply the file that it was last applied with, or run `strake state recover`; if not, give yours another name",
		c.File.Name, resources[i].Action, resources[i].Address)
}
