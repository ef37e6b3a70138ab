package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/provider"
)

// formerPool is what is left of a pool that is no longer in the file.
type formerPool struct {
	machines, controlPlane bool
	volumes                []provider.Volume
}

func (p *planner) formerPools() map[string]formerPool {
	pools := map[string]formerPool{}
	for _, n := range p.Nodes {
		if len(n.Outgoing) > 0 {
			pools[n.Pool] = formerPool{machines: true, controlPlane: n.ControlPlane(), volumes: append(pools[n.Pool].volumes, p.Volumes[n.Name]...)}
		}
	}
	// After a destroy, only the kept volumes are left of a pool.
	for _, node := range slices.Sorted(maps.Keys(p.Volumes)) {
		if name := p.Records.PoolOf(p.File.Name, node); name != "" && p.Node(node) == nil {
			pool := pools[name]
			pool.volumes = append(pool.volumes, p.Volumes[node]...)
			pools[name] = pool
		}
	}
	maps.DeleteFunc(pools, func(name string, _ formerPool) bool { _, inFile := p.File.Pools[name]; return inFile })
	return pools
}

// warnOfRenamedPools tells of a plan that leaves one pool behind and makes all of another, which is what a rename looks like.
func (p *planner) warnOfRenamedPools() {
	made := map[string]bool{}
	for _, n := range p.Nodes {
		made[n.Pool] = made[n.Pool] || slices.ContainsFunc(n.Machines(), func(m *model.Machine) bool { return m.Observed.Exists() })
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
