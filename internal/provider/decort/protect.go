package decort

import (
	"cmp"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/provider/decort/api"
)

func (p *planner) isProtected(group Group) bool {
	return group.Protection.holds(p.marked.protects(group.Name))
}

func (p *planner) compareProtection(f *fields) {
	wanted := p.wantedMark()
	f.flag("pools."+p.MastersPool+".protect", p.marked.masters, wanted.masters)
	if p.marked.masters && p.MastersPool == unnamedMasters {
		p.refusef("the control-plane pool is protected and has left the file. Put it back with `protect: false`, and apply that first")
	}
	for _, group := range p.Groups {
		f.flag("pools."+group.Pool+".protect", p.marked.protects(group.Name), wanted.protects(group.Name))
	}
}

// protectedPools returns those that must keep their machines, whether or not the spec or the record has them.
func (p *planner) protectedPools() (pools []string) {
	// A cluster whose creation failed has nothing to protect.
	if p.seen.Status == api.Modeled {
		return nil
	}
	if p.Protection.holds(p.marked.masters) {
		pools = append(pools, p.MastersPool)
	}
	for _, group := range p.Groups {
		if p.isProtected(group) {
			pools = append(pools, group.Pool)
		}
	}
	for _, name := range slices.Sorted(slices.Values(p.marked.groups)) {
		// Some platforms do not list the groups of a cluster in the recycle bin.
		if !p.hasGroup(name) && (p.seen.Group(name) != nil || p.seen.Status == api.Deleted) {
			pools = append(pools, cmp.Or(p.was.Groups[name].Pool, name))
		}
	}
	return pools
}

func (p *planner) refuseIfProtected(consequence string) {
	if pools := p.protectedPools(); len(pools) > 0 {
		p.refusef("the cluster would be %s, and these pools are protected: %s. To allow it, give them `protect: false` in the cluster file",
			consequence, strings.Join(pools, ", "))
	}
}

func (p *planner) protect(group Group, consequence string) {
	switch {
	case !p.isProtected(group):
	case p.hasGroup(group.Name):
		p.refusef("the pool %s is protected, and would be %s. To allow it, give it `protect: false` in the cluster file", group.Pool, consequence)
	default:
		p.refusef("the pool %s is protected, and would be %s. Put it back with `protect: false`, and apply that first", group.Pool, consequence)
	}
}
