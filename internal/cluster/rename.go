package cluster

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/state"
)

// withPoolAliases returns the file with the nodes of renamed pools under the names that they already have. A Node
// cannot be renamed in Kubernetes.
func withPoolAliases(file *config.Cluster, store *state.Store) *config.Cluster {
	renamed := *file
	renamed.Nodes = slices.Clone(file.Nodes)
	for i, node := range renamed.Nodes {
		alias, ok := poolAliases.Get(store, node.Pool)
		if !ok || file.Pools[node.Pool].Count == nil {
			continue
		}
		number, _ := strconv.Atoi(node.Name[strings.LastIndex(node.Name, "-")+1:])
		node.Name = config.NodeName(file.Name, alias, number)
		node.Hostname = node.Name
		renamed.Nodes[i] = node
	}
	slices.SortFunc(renamed.Nodes, func(a, b config.Node) int { return strings.Compare(a.Name, b.Name) })
	return &renamed
}

// poolInName returns the middle of a node's name such as CLUSTER-POOL-1: its pool, or the pool's alias.
func (c *Cluster) poolInName(node string) string {
	rest, ours := strings.CutPrefix(node, c.File.Name+"-")
	if cut := strings.LastIndex(rest, "-"); ours && cut > 0 {
		return rest[:cut]
	}
	return ""
}

// poolNamedBy returns the pool whose nodes' names are made from a name.
func (c *Cluster) poolNamedBy(name string) string {
	for _, pool := range poolAliases.Keys(c.Store) {
		if alias, _ := poolAliases.Get(c.Store, pool); alias == name {
			return pool
		}
	}
	return name
}

// formerPool is what is left of a pool that is no longer in the file.
type formerPool struct {
	machines, controlPlane bool
	volumes                []provider.Volume
}

func (p *planner) formerPools() map[string]formerPool {
	pools := map[string]formerPool{}
	for _, m := range p.members {
		if len(m.outgoing) > 0 {
			pools[m.Pool] = formerPool{machines: true, controlPlane: m.ControlPlane(), volumes: append(pools[m.Pool].volumes, p.volumes[m.Name]...)}
		}
	}
	// After a destroy, only the kept volumes are left of a pool.
	for _, node := range slices.Sorted(maps.Keys(p.volumes)) {
		if name := p.poolNamedBy(p.poolInName(node)); name != "" && p.member(node) == nil {
			pool := pools[name]
			pool.volumes = append(pool.volumes, p.volumes[node]...)
			pools[name] = pool
		}
	}
	maps.DeleteFunc(pools, func(name string, _ formerPool) bool { _, inFile := p.File.Pools[name]; return inFile })
	return pools
}

// warnOfRenamedPools tells of a plan that leaves one pool behind and makes all of another, which is what a rename looks like.
func (p *planner) warnOfRenamedPools() {
	made := map[string]bool{}
	for _, m := range p.members {
		made[m.Pool] = made[m.Pool] || slices.ContainsFunc(m.sites(), func(s *site) bool { return s.get().exists() })
	}
	former := p.formerPools()
	for _, from := range slices.Sorted(maps.Keys(former)) {
		var commands []string
		for _, to := range slices.Sorted(maps.Keys(p.File.Pools)) {
			pool := p.File.Pools[to]
			sameKind := (pool.Role == v1.RoleControlPlane) == former[from].controlPlane
			if !former[from].machines {
				sameKind = len(p.File.PoolSettings(to).Disks) > 0
			}
			if !made[to] && pool.Count != nil && sameKind {
				commands = append(commands, fmt.Sprintf("`strake state mv %s %s`", from, to))
			}
		}
		var effects []string
		if former[from].machines {
			effects = append(effects, "its machines are deleted")
		}
		if volumes := former[from].volumes; len(volumes) > 0 {
			effects = append(effects, "new nodes start with empty disks: "+p.fates(volumes))
		}
		if len(commands) > 0 {
			p.warnf("the pool %s has left the file, so %s. If it was only renamed, run %s first, and its nodes keep their names and disks",
				from, strings.Join(effects, ", and "), strings.Join(commands, " or "))
		}
	}
}

// MovePool records that the pool from is now called to in the file, so that its nodes keep their names and machines.
func (c *Cluster) MovePool(from, to string) error {
	if err := c.needMachines(); err != nil {
		return err
	}
	pool, inFile := c.File.Pools[to]
	if _, still := c.File.Pools[from]; still || !inFile {
		return fmt.Errorf("rename the pool %s to %s in the file first", from, to)
	}
	inPool := func(name string) []string {
		return filter(nodeRecords.Keys(c.Store), func(node string) bool {
			record, _ := nodeRecords.Get(c.Store, node)
			return record.Pool == name
		})
	}
	keptVolumes := slices.ContainsFunc(volumeRecords.Keys(c.Store), func(key string) bool {
		node, _, _ := strings.Cut(key, "/")
		return c.poolNamedBy(c.poolInName(node)) == from
	})
	switch {
	case len(inPool(from)) == 0 && !keptVolumes:
		return fmt.Errorf("the cluster has no node in the pool %s", from)
	case len(inPool(to)) > 0:
		return fmt.Errorf("the pool %s has nodes of its own already", to)
	case pool.Count == nil:
		return errors.New("nodes that have names of their own keep them, so this rename needs no `state mv`")
	}
	alias, renamedBefore := poolAliases.Get(c.Store, from)
	if !renamedBefore {
		alias = from
	}
	errs := []error{poolAliases.Put(c.Store, to, alias), poolAliases.Delete(c.Store, from)}
	for _, node := range inPool(from) {
		errs = append(errs, c.amend(node, func(r *nodeRecord) { r.Pool = to }))
	}
	return errors.Join(errs...)
}
