package cluster

import (
	"fmt"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/state"
)

// refuseStaleState stops a run whose state is an older copy. Every apply records which machines it is about to make,
// and `state mv` records a pool before a machine is tagged with it.
func (w *world) refuseStaleState() error {
	if w.Provider.Adopts {
		return nil
	}
	var unknown []string
	for _, m := range w.members {
		record, known := nodeRecords.Get(w.Store, m.Name)
		_, recordedInFile := w.File.Pools[record.Pool]
		moved := m.site == nil && record.Pool != m.Pool && !recordedInFile && w.File.Pools[m.Pool].Count != nil
		if slices.ContainsFunc(m.sites(), func(s *site) bool {
			id := s.get().machine.ID
			return id != "" && (!known || moved || record.Machine != "" && id != record.Machine && id != record.Outgoing)
		}) {
			unknown = append(unknown, m.Name)
		}
	}
	if len(unknown) == 0 {
		return nil
	}
	return w.olderState("made or moved " + firstFew(unknown))
}

func (c *Cluster) olderState(did string) error {
	return fmt.Errorf("the state of %s is older than the cluster: a later run has %s. Use the state that it left, or run `strake state recover`",
		c.File.Name, did)
}

// refuseUnknownHosts is refuseStaleState for existing hosts, which no listing shows. Their Nodes do.
func (w *world) refuseUnknownHosts() error {
	var unknown []string
	for name, node := range w.api.nodes {
		if w.Provider.Adopts && node.Claimed() && node.Ready && w.member(name) == nil {
			unknown = append(unknown, name)
		}
	}
	if len(unknown) == 0 {
		return nil
	}
	slices.Sort(unknown)
	return fmt.Errorf("%w with those nodes in the file", w.olderState("joined "+firstFew(unknown)))
}

// knownPools has each pool that a plan of a managed cluster has had, so that an older copy of the state gives itself away.
const knownPools state.Table[bool] = "managed-pool"

// poolOf returns the pool in an address such as pool/POOL or pool/POOL/GROUP.
func poolOf(r engine.Resource) (pool string, ok bool) {
	pool, _, _ = strings.Cut(r.Address.Name(), "/")
	return pool, r.Address.Kind() == "pool"
}

func poolsOf(changes provider.Changes) map[string]bool {
	pools := map[string]bool{}
	for _, r := range changes.Resources {
		if pool, ok := poolOf(r); ok {
			pools[pool] = true
		}
	}
	return pools
}

// unknownPools returns the pools that a plan would delete, and that a state with any record of pools has not heard of.
func (c *Cluster) unknownPools(changes provider.Changes) (unknown []string) {
	known := knownPools.Keys(c.Store)
	// A platform without tags deletes only the pools in a record of its own.
	if c.Provider.Untagged || len(known) == 0 {
		return nil
	}
	for _, r := range changes.Resources {
		if pool, ok := poolOf(r); ok && r.Action == engine.Delete && !slices.Contains(known, pool) {
			unknown = append(unknown, pool)
		}
	}
	return unknown
}

// lacksPools reports whether a plan or a destroy would stop at a pool that the state has not heard of.
func (c *Cluster) lacksPools() bool {
	// A plan that is refused has no pools to show, and its refusal is no matter for a recovery.
	changes, _ := c.managed.Plan(provider.Request{Until: engine.Infrastructure})
	destruction, _ := c.managed.Plan(provider.Request{Until: engine.Infrastructure, Destroy: true})
	return len(c.unknownPools(changes))+len(c.unknownPools(destruction)) > 0
}
