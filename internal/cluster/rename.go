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

// warnOfRenamedPools tells of a plan that deletes all of one pool and makes all of another, which is what a rename looks like.
func (p *planner) warnOfRenamedPools() {
	removed, made := map[string][]*member{}, map[string]bool{}
	for _, m := range p.members {
		if _, inFile := p.File.Pools[m.Pool]; !inFile && len(m.outgoing) > 0 {
			removed[m.Pool] = append(removed[m.Pool], m)
		}
		made[m.Pool] = made[m.Pool] || slices.ContainsFunc(m.sites(), func(s *site) bool { return s.get().exists() })
	}
	for _, from := range slices.Sorted(maps.Keys(removed)) {
		var commands []string
		for _, to := range slices.Sorted(maps.Keys(p.File.Pools)) {
			pool := p.File.Pools[to]
			if !made[to] && pool.Count != nil && (pool.Role == v1.RoleControlPlane) == removed[from][0].ControlPlane() {
				commands = append(commands, fmt.Sprintf("`strake state mv %s %s`", from, to))
			}
		}
		if len(commands) == 0 {
			continue
		}
		var volumes []provider.Volume
		for _, m := range removed[from] {
			volumes = append(volumes, p.volumes[m.Name]...)
		}
		what := "its machines are deleted"
		if len(volumes) > 0 {
			what += ", and the new ones start with empty disks: " + p.fates(volumes)
		}
		p.warnf("the pool %s has left the file, so %s. If it was only renamed, run %s first, and nothing is replaced",
			from, what, strings.Join(commands, " or "))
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
	switch {
	case len(inPool(from)) == 0:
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
