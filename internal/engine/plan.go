package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// PlanFormatVersion is the version of a plan's JSON form.
const PlanFormatVersion = 1

// Change is one line of a plan.
type Change struct {
	Address Address `json:"address"`
	Layer   Layer   `json:"layer"`
	Diff
}

// Summary counts a plan's changes.
type Summary struct {
	Create  int `json:"create"`
	Update  int `json:"update"`
	Replace int `json:"replace"`
	Delete  int `json:"delete"`
}

// Plan is what would change. It is data: the same value is shown, printed as JSON, saved and applied.
type Plan struct {
	FormatVersion int    `json:"formatVersion"`
	Cluster       string `json:"cluster"`
	// Changes are sorted by layer, then in the order in which their resources were given.
	Changes  []Change `json:"changes"`
	Summary  Summary  `json:"summary"`
	Warnings []string `json:"warnings,omitempty"`

	identities map[Address]string
	graph      []*vertex
}

// NewPlan makes the plan for the resources up to and including the layer until.
func NewPlan(cluster string, resources []Resource, until Layer) (*Plan, error) {
	resources = slices.DeleteFunc(slices.Clone(resources), func(r Resource) bool { return !until.Reaches(r.Layer) })
	graph, err := buildGraph(resources)
	if err != nil {
		return nil, err
	}
	plan := &Plan{
		FormatVersion: PlanFormatVersion, Cluster: cluster, Changes: []Change{},
		identities: map[Address]string{}, graph: graph,
	}
	counts := map[Action]int{}
	for _, r := range resources {
		if identity := r.scopedIdentity(); identity != "" {
			plan.identities[r.Address] = identity
		}
		if r.Action == None {
			continue
		}
		counts[r.Action]++
		change := Change{Address: r.Address, Layer: r.Layer, Diff: r.Diff}
		// Scripts iterate over fields, so they are never null.
		change.Fields = append([]Field{}, r.Fields...)
		change.Scope = ""
		plan.Changes = append(plan.Changes, change)
	}
	plan.Summary = Summary{Create: counts[Create], Update: counts[Update], Replace: counts[Replace], Delete: counts[Delete]}
	layers := Layers()
	slices.SortStableFunc(plan.Changes, func(a, b Change) int {
		return cmp.Compare(slices.Index(layers, a.Layer), slices.Index(layers, b.Layer))
	})
	return plan, nil
}

// Empty reports whether there is nothing to change.
func (p *Plan) Empty() bool { return len(p.Changes) == 0 }

// Identities returns the identity of each object that the plan observed, to be saved with it.
func (p *Plan) Identities() map[Address]string { return p.identities }

// Matches returns an error unless this fresh plan has the same changes as the saved one, on the same objects.
func (p *Plan) Matches(saved []Change, identities map[Address]string) error {
	before := map[Address]Diff{}
	for _, change := range saved {
		before[change.Address] = change.Diff
	}
	for _, change := range p.Changes {
		old, planned := before[change.Address]
		if !planned {
			return fmt.Errorf("%s now needs a change too: %s", change.Address, change.why())
		}
		if !old.sameEffect(change.Diff) {
			return fmt.Errorf("%s now needs another change: %s", change.Address, change.why())
		}
		delete(before, change.Address)
	}
	if len(before) > 0 {
		return fmt.Errorf("%s no longer needs its change", slices.Sorted(maps.Keys(before))[0])
	}
	all := slices.Concat(slices.Sorted(maps.Keys(identities)), slices.Sorted(maps.Keys(p.identities)))
	for _, address := range all {
		if identities[address] != p.identities[address] {
			return fmt.Errorf("%s is not as it was when the plan was made", address)
		}
	}
	return nil
}

// why returns the reason, or for a plain create, which gives none, the action.
func (c Change) why() string { return cmp.Or(c.Reason, string(c.Action)) }

// sameEffect compares what two diffs do, and ignores their wording.
func (d Diff) sameEffect(other Diff) bool {
	return d.Action == other.Action && d.Destructive == other.Destructive &&
		(d.Disruption == "") == (other.Disruption == "") && slices.Equal(d.Fields, other.Fields)
}

// scopedIdentity is what a saved plan records of a resource besides its change.
func (r Resource) scopedIdentity() string {
	if r.Action == None || r.Scope == "" {
		return r.Identity
	}
	return r.Identity + " scope:" + r.Scope
}
