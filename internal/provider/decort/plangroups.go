package decort

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/decort/api"
)

func poolAddress(pool string) engine.Address { return engine.At("pool", pool) }

// leftGroups returns the groups that Strake made, and that the spec no longer has.
func (p *planner) leftGroups() []Group {
	var left []Group
	for _, name := range slices.Sorted(maps.Keys(p.was.Groups)) {
		if was := p.was.Groups[name]; !p.hasGroup(name) && p.seen.Group(name) != nil {
			left = append(left, Group{NewGroup: api.NewGroup{Name: name}, Pool: was.Pool})
		}
	}
	return left
}

// groups plans the workers of a cluster that stays, and reports whether it has to run for that.
func (p *planner) groups() (disruptive bool) {
	var growing, others, leaving []engine.Resource
	var fresh, waiting []string
	// The platform changes only the workers of a running cluster.
	waits := p.Stopped && !p.StartsForWorkers && !p.seen.Running()
	plan := func(list *[]engine.Resource, r engine.Resource, calls bool) {
		if calls && waits {
			waiting = append(waiting, strings.TrimSuffix(fmt.Sprintf("%s %s (%s)", r.Action, r.Address, r.Reason), " ()"))
			return
		}
		*list, disruptive = append(*list, r), disruptive || calls
	}
	for _, group := range p.Groups {
		seen := p.seen.Group(group.Name)
		if seen == nil {
			plan(&growing, p.newGroup(group), true)
			fresh = append(fresh, group.Pool)
		} else if r, calls := p.oldGroup(group, seen); group.Num > seen.Num {
			plan(&growing, r, calls)
		} else {
			plan(&others, r, calls)
		}
	}
	left := p.leftGroups()
	for _, group := range left {
		plan(&leaving, p.leftGroup(group), true)
	}
	p.warnOfRenames(left, fresh)
	p.warnOfWaiting(waiting)
	if foreign := p.foreignWorkers(); len(growing) > 0 {
		p.checkWorkers(foreign)
	}
	// Workers come before others go, so that pods have somewhere to move to, unless the catalogue leaves no room.
	p.Resources = slices.Concat(growing, others, leaving)
	if len(growing) > 0 && !p.hasRoom(0) && len(leaving) < len(p.seen.Groups.Workers) {
		p.Resources = slices.Concat(others, leaving, growing)
		for _, pool := range fresh {
			if slices.ContainsFunc(left, Group.isPool) && !slices.Contains(p.replace, pool) {
				p.refuseForRoom(pool, "the new pool "+pool+" beside the groups that go")
			}
		}
	}
	return disruptive
}

// foreignWorkers counts those in groups that are not Strake's, and warns of each group.
func (p *planner) foreignWorkers() (n int) {
	for _, seen := range p.seen.Groups.Workers {
		if _, ours := p.was.Groups[seen.Name]; !ours && !p.hasGroup(seen.Name) {
			n += seen.Num
			p.warnf("the worker group %q was made elsewhere, and is left alone", seen.Name)
		}
	}
	return n
}

// warnOfRenames cannot know whether a pool was renamed, so it speaks wherever one goes and another comes.
func (p *planner) warnOfRenames(left []Group, fresh []string) {
	for _, group := range left {
		if len(fresh) > 0 && group.isPool() {
			p.warnf("the workers of the group %s are deleted with their disks, and %s gets new ones, since the platform cannot "+
				"rename a group. If that is the same pool, keep its workers by giving it `decort: {groupName: %q}`",
				group.Name, strings.Join(fresh, " or "), group.Name)
		}
	}
}

func (p *planner) warnOfWaiting(changes []string) {
	if len(changes) == 0 {
		return
	}
	p.warnf("the file says stopped, so these edits wait until the cluster runs again: %s", strings.Join(changes, ", "))
	if len(p.replace) > 0 {
		p.refusef("the workers of a stopped cluster cannot be replaced: remove `stopped: true`, or leave out --replace")
	}
}

// hasRoom reports whether the catalogue item allows more workers than the present ones and all that the spec adds.
func (p *planner) hasRoom(more int) bool {
	for _, seen := range p.seen.Groups.Workers {
		more += seen.Num
	}
	for _, group := range p.Groups {
		more += max(group.Num-cmp.Or(p.seen.Group(group.Name), new(api.Group)).Num, 0)
	}
	limit := p.item().MaxWorkers
	return limit == 0 || more <= limit
}

func (p *planner) refuseForRoom(pool, what string) {
	item := p.item()
	p.refusef("catalogue item %d (%s) limits workers to %d, which leaves no room for %s. %s",
		item.ID, item.Name, item.MaxWorkers, what, p.roomAdvice(pool))
}

// undrained adds to a disruption that its workers are not drained, where that is so.
func (p *planner) undrained(disruption string) string {
	if p.drain == nil {
		return disruption + ", without a drain"
	}
	return disruption
}

// replacement completes the resource of a group that is replaced. Its workers go first only where the user named the pool.
func (p *planner) replacement(r *engine.Resource, group Group) {
	standIn, deleteFirst := group.standIn(), slices.Contains(p.replace, group.Pool)
	present := p.seen.Group(standIn.Name)
	r.Disruption = "removes all of the group's workers before it makes new ones"
	if !deleteFirst {
		r.Disruption = "makes the temporary group " + standIn.Name + " first, then removes all of the old workers"
		if present == nil && !p.hasRoom(group.Num) {
			p.refuseForRoom(group.Pool, "a temporary group while the pool "+group.Pool+" is replaced")
		}
	}
	if _, ours := p.was.Groups[standIn.Name]; p.hasGroup(standIn.Name) || present != nil && !ours {
		p.refusef("replacing the pool %s needs the name %s for a temporary group, and another group has it. "+
			"Give the pool's group a new name in the same edit", group.Pool, standIn.Name)
	}
	r.Disruption = p.undrained(r.Disruption)
	r.Up = p.updating(func(ctx context.Context, step *engine.Step) error {
		return p.replaceGroup(ctx, step, group, deleteFirst)
	})
	p.protect(group, "replaced, since "+r.Reason)
}

func groupChanges(from *api.Group, was groupRecord, to Group) fields {
	var f fields
	f.machine("", from, to.Size)
	f.text("storage", was.Storage, storage(to.Size))
	f.text("labels", set(from.OwnLabels()), set((&api.Group{Name: to.Name, Labels: to.Labels}).OwnLabels()))
	f.text("taints", set(from.Taints), set(to.Taints))
	f.text("annotations", set(from.Annotations), set(to.Annotations))
	return f
}

func (p *planner) newGroup(group Group) engine.Resource {
	f := fields{{Path: "count", To: strconv.Itoa(group.Num)}}
	return engine.Resource{
		Address: poolAddress(group.Pool),
		Diff:    engine.Diff{Action: engine.Create, Fields: append(f, groupChanges(new(api.Group), groupRecord{}, group)...)},
		Up:      p.creating(func(ctx context.Context, step *engine.Step) error { return p.addGroup(ctx, step, group) }),
	}
}

// oldGroup also reports whether the change takes calls to the platform.
func (p *planner) oldGroup(group Group, seen *api.Group) (r engine.Resource, calls bool) {
	r = engine.Resource{Address: poolAddress(group.Pool), Identity: fmt.Sprint(seen.ID, seen.Nodes)}
	was, ours := p.was.Groups[group.Name]
	if !ours {
		was = group.record(seen.ID)
	}
	var f fields
	f.text("count", strconv.Itoa(seen.Num), strconv.Itoa(group.Num))
	f.digest("userData", was.UserData, provider.Digest(group.UserData))
	if fixed := groupChanges(seen, was, group); len(fixed) > 0 || slices.Contains(p.replace, group.Pool) {
		r.Diff = engine.Diff{Action: engine.Replace, Reason: "you asked for it", Fields: append(f, fixed...), Destructive: true}
		if len(fixed) > 0 {
			r.Reason = "the platform cannot change a group's " + fixed.paths()
		}
		p.replacement(&r, group)
		return r, true
	}

	var named []int
	for _, node := range seen.Nodes {
		if slices.Contains(p.replace, node.Name) {
			named = append(named, node.ID)
			f.text("workers", node.Name, engine.Unknown)
		}
	}
	calls = len(f) > 0
	f.text("pool", was.Pool, group.Pool)
	if !ours {
		f.flag("managed", false, true)
	}
	if len(f) == 0 {
		return r, false
	}
	r.Diff = engine.Diff{Action: engine.Update, Reason: "change " + f.paths(), Fields: f}
	if lost := max(seen.Num-group.Num, len(named)); lost > 0 {
		r.Destructive, r.Disruption = true, p.undrained(fmt.Sprintf("removes %d of its workers", lost))
		p.protect(group, "left with fewer of its present workers")
	}
	r.Up = p.updating(func(ctx context.Context, step *engine.Step) error { return p.updateGroup(ctx, step, group, was, named) })
	return r, calls
}

func (p *planner) leftGroup(group Group) engine.Resource {
	seen := p.seen.Group(group.Name)
	p.protect(group, "deleted")
	address := poolAddress(group.Pool)
	// A pool that changes its group's name has two groups for a while.
	if p.hasPool(group.Pool) || group.Name != group.Pool {
		address = engine.At("pool", group.Pool, group.Name)
	}
	return engine.Resource{
		Address: address, Identity: strconv.Itoa(seen.ID),
		Diff: engine.Diff{Action: engine.Delete, Reason: "it is no longer asked for", Destructive: true,
			Disruption: p.undrained("removes all of the group's workers"), Fields: []engine.Field{{Path: "count", From: strconv.Itoa(seen.Num)}}},
		Down: p.deleting(func(ctx context.Context, step *engine.Step) error { return p.dropGroup(ctx, step, group.Name) }),
	}
}
