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
	// logins are the machines that it has entered, and intents its creates. Both are copied, since this run changes them.
	logins  []string
	intents map[engine.Address]engine.Intent
}

func readLegacyState(store *state.Store, folder state.Folder, record clusterRecord) *legacyState {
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

// proves reports whether the state has a record of one of the objects that were found.
func (l *legacyState) proves(c *Cluster, seen provider.Observation) bool {
	tokens := map[string]bool{}
	for _, intent := range l.intents {
		tokens[intent.Token] = true
	}
	// A kept volume passes from cluster to cluster, so it proves nothing about the other objects.
	objects := filter(c.census.Unmarked, func(o provider.Object) bool { return !o.Kept })
	if len(objects) == 0 {
		objects = c.census.Unmarked
	}
	return slices.ContainsFunc(objects, func(o provider.Object) bool { return o.Recorded || tokens[o.Token] }) ||
		slices.ContainsFunc(seen.Machines, func(m provider.Machine) bool { return tokens[m.Token] || c.access.Pinned(m) })
}

// fits reports whether a state without proof agrees with what was found. A second apply drops the tokens, and then the
// state of an EKS cluster has only its place, and that of machines which were never entered only their addresses.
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
		harmless := r.Action == engine.Update && !r.Destructive
		if c.managed != nil {
			// Karpenter's queue gets a narrower policy than it had before ids, whatever the file says.
			return r.Action != engine.None && (!harmless || r.Address.Kind() != "queue")
		}
		return r.Action != engine.None && r.Layer == engine.Infrastructure && !harmless
	})
	if !c.unproven || i < 0 {
		return nil
	}
	return fmt.Errorf("%s has no id yet, and its state has too little to prove that it may %s %s: found %s. %s",
		c.File.Name, resources[i].Action, resources[i].Address, describeFound(c.census.Unmarked), ifYours)
}

// unprovenWarnings tell the user what their yes means where the state cannot prove that the cluster is its own.
func (c *Cluster) unprovenWarnings() []string {
	if !c.unproven {
		return nil
	}
	return []string{fmt.Sprintf("the state fits %s, but has too little to prove that it made them. Applying takes them as this "+
		"cluster's, and other states of the name then no longer can: go on only if they are yours", describeFound(c.census.Unmarked))}
}
