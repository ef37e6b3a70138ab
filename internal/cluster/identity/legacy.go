package identity

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/cluster/records"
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
	// logins are the machines that it has entered, and intents its creates. Both are copied, since this run changes them.
	logins  []string
	intents map[engine.Address]engine.Intent
}

func readLegacyState(store *state.Store, folder state.Folder, record records.Cluster) *legacyState {
	rows := func(table state.Table[json.RawMessage]) []string { return table.Keys(store) }
	has := func(table state.Table[json.RawMessage]) bool { return len(rows(table)) > 0 }
	l := &legacyState{place: record.Place, written: folder.Written(), logins: rows("ssh"), intents: map[engine.Address]engine.Intent{}}
	for _, address := range engine.Intents.Keys(store) {
		l.intents[engine.Address(address)], _ = engine.Intents.Get(store, address)
	}
	switch machines := has("node") || has("secret"); {
	case record.Place != "" && machines:
		l.providers = []string{"ec2"}
	case record.Place != "":
		l.providers = []string{"eks"}
	case record.Login != "":
		l.providers, l.place = []string{"upcloud"}, "the UpCloud account of "+record.Login
	case has("decort") || !machines && record.Simulated:
		l.providers = []string{"decort"}
	case has("host"):
		l.providers = []string{"hosts"}
	// A recovered state has no login, and one whose first apply failed at once has no key.
	case record.Simulated:
		l.providers = []string{"upcloud"}
	case has("secret"):
		l.providers = []string{"local", "upcloud"}
	default:
		l.providers = []string{"hosts", "local", "upcloud", "decort"}
	}
	return l
}

// Legacy reports whether the state is still one from before clusters had ids.
func (id *Identity) Legacy() bool { return id.legacy != nil }

// LegacyLogins returns the IDs of the machines that a state from before ids has logged in to, until it gets an id.
func (id *Identity) LegacyLogins() []string {
	if id.legacy == nil {
		return nil
	}
	return id.legacy.logins
}

// proves reports whether the state has a record of one of the objects that were found.
func (l *legacyState) proves(unmarked []provider.Object, list Listing, seen provider.Observation) bool {
	tokens := map[string]bool{}
	for _, intent := range l.intents {
		tokens[intent.Token] = true
	}
	// A kept volume passes from cluster to cluster, so it proves nothing about the other objects.
	objects := model.Filter(unmarked, func(o provider.Object) bool { return !o.Kept })
	if len(objects) == 0 {
		objects = unmarked
	}
	return slices.ContainsFunc(objects, func(o provider.Object) bool { return o.Recorded || tokens[o.Token] }) ||
		slices.ContainsFunc(seen.Machines, func(m provider.Machine) bool { return tokens[m.Token] }) || list.ProvesOwnership(seen)
}

// fits reports whether a state without proof agrees with what was found. A second apply drops the tokens.
func (l *legacyState) fits(unmarked []provider.Object, list Listing, seen provider.Observation) bool {
	return !l.contradicts(unmarked) && list.MatchesState(seen, l.place)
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

// RefuseUnproven keeps a state that only fits its cluster from making a change that needs proof.
func (id *Identity) RefuseUnproven(resources []engine.Resource, needsProof func(engine.Resource) bool) error {
	i := slices.IndexFunc(resources, func(r engine.Resource) bool { return r.Action != engine.None && needsProof(r) })
	if !id.unproven || i < 0 {
		return nil
	}
	return fmt.Errorf("%s has no id yet, and its state cannot prove that it may %s %s: found %s. %s",
		id.File.Name, resources[i].Action, resources[i].Address, describeFound(id.census.Unmarked), IfYours)
}

// UnprovenWarnings tell the user what their yes means where the state cannot prove that the cluster is its own.
func (id *Identity) UnprovenWarnings() []string {
	if !id.unproven {
		return nil
	}
	return []string{fmt.Sprintf("this state cannot prove that it created %s. Applying tags them with this cluster's id, "+
		"so that no other state can manage them: go on only if they are yours", describeFound(id.census.Unmarked))}
}
