package managed

import (
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/state"
)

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
	known := knownPools.Keys(c.env.State)
	// A platform without tags deletes only the pools in a record of its own.
	if c.definition.Untagged || len(known) == 0 {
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
	changes, _ := c.platform.Plan(provider.Request{Until: engine.Infrastructure})
	destruction, _ := c.platform.Plan(provider.Request{Until: engine.Infrastructure, Destroy: true})
	return len(c.unknownPools(changes))+len(c.unknownPools(destruction)) > 0
}
