package eks

import (
	"slices"

	"github.com/strake-k8s/strake/internal/engine"
)

// AWS's default quotas. An account can have higher ones, so passing one is a warning.
const (
	managedGroupsQuota   = 30
	managedNodesQuota    = 450
	scalingGroupsQuota   = 500
	fargateProfilesQuota = 10
	interfaceGroupsQuota = 5
)

// warnOfQuotas counts the peak during an apply: a group or profile is deleted only after the new ones exist.
func (p *planner) warnOfQuotas() {
	actions := map[engine.Address]engine.Action{}
	for _, r := range p.resources {
		actions[r.Address] = r.Action
	}
	makes := func(address engine.Address) bool {
		return actions[address] == engine.Create || actions[address] == engine.Replace
	}
	check := func(have, added, quota int, what string) {
		if added > 0 && have+added > quota {
			p.warn("this needs %d %s, and AWS's default quota is %d: the apply fails part-way unless the account's quota is higher", have+added, what, quota)
		}
	}
	var groups, managed, profiles int
	for _, pool := range p.pools() {
		if makes(poolAddress(pool.name)) {
			if groups++; pool.managed {
				managed++
			}
		}
		if pool.managed && actions[poolAddress(pool.name)] != engine.None {
			check(0, int(pool.size.max), managedNodesQuota, "nodes in the managed node group of pool "+pool.name)
		}
		if actions[templateAddress(pool.name)] != engine.None {
			// Every node has EKS's group and the nodes' group.
			check(2+min(len(pool.rules()), 1), len(set(pool.ExtraSecurityGroups)), interfaceGroupsQuota, "security groups on each node of pool "+pool.name)
		}
	}
	for name := range p.eks.Fargate {
		if makes(fargateAddress(name)) {
			profiles++
		}
	}
	haveManaged := len(slices.DeleteFunc(slices.Clone(p.seen.groups), func(g group) bool { return g.managed == nil }))
	check(haveManaged+len(p.seen.foreignGroups), managed, managedGroupsQuota, "managed node groups in the cluster")
	check(len(p.seen.groups)+len(p.seen.foreignGroups), groups, scalingGroupsQuota, "Auto Scaling groups in the region")
	check(len(p.seen.profiles), profiles, fargateProfilesQuota, "Fargate profiles in the cluster")
}
