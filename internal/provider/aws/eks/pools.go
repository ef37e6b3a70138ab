package eks

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/aws"
	"github.com/strake-k8s/strake/internal/provider/aws/role"
	"github.com/strake-k8s/strake/internal/provider/aws/vpc"
)

// countTag holds the file's count as it was last applied, which tells an edit of it from an autoscaler's work.
const countTag = aws.TagPrefix + "count"

// nodegroupTag is what EKS puts on a managed group's instances and Auto Scaling group.
const nodegroupTag = "eks:nodegroup-name"

// scalingGroupTag is what Auto Scaling puts on a group's instances.
const scalingGroupTag = "aws:autoscaling:groupName"

// group is a managed node group or an Auto Scaling group of Strake's. A pool has two while one replaces the other.
type group struct {
	pool, name string
	tags       aws.Tags
	// One of these is set.
	managed *types.Nodegroup
	scaling *astypes.AutoScalingGroup
}

// generation is the number that ends a group's name.
func (g group) generation() int {
	n, _ := strconv.Atoi(g.name[strings.LastIndex(g.name, "-")+1:])
	return n
}

// sortGroups puts them by pool, and a pool's newest first.
func sortGroups(groups []group) {
	slices.SortFunc(groups, func(a, b group) int { return cmp.Or(cmp.Compare(a.pool, b.pool), b.generation()-a.generation()) })
}

func (g group) size() size {
	if g.managed != nil {
		s := g.managed.ScalingConfig
		return size{*s.DesiredSize, *s.MinSize, *s.MaxSize}
	}
	return size{*g.scaling.DesiredCapacity, *g.scaling.MinSize, *g.scaling.MaxSize}
}

// hasNodes reports whether ending a group loses what is on nodes' disks.
func (g group) hasNodes() bool {
	return g.size().count > 0 || g.scaling != nil && len(g.scaling.Instances) > 0
}

// sizeFor returns the size that a group should get. An autoscaler's count stays, as far as the range allows, unless
// the file's count was edited.
func (p pool) sizeFor(g group) size {
	want := p.size
	if p.scaled && g.tags[countTag] == strconv.Itoa(int(want.count)) {
		want.count = min(max(g.size().count, want.min), want.max)
	}
	return want
}

func (s size) fields(to size) []engine.Field {
	return slices.Concat(engine.Differ("count", s.count, to.count), engine.Differ("scale.min", s.min, to.min), engine.Differ("scale.max", s.max, to.max))
}

func poolAddress(name string) engine.Address { return engine.At("pool", name) }

func (c *cloud) groupTags(p pool, more ...map[string]string) aws.Tags {
	return c.tags(poolAddress(p.name), append(more, p.settings.Tags, p.GroupTags)...).With(countTag, strconv.Itoa(int(p.size.count)))
}

// poolSubnets returns the subnets of a pool's nodes.
func (p *planner) poolSubnets(pool pool) []string {
	if len(pool.Subnets) > 0 {
		return pool.Subnets
	}
	if private := p.subnetIDs(vpc.Private); len(private) > 0 && !pool.Public {
		return private
	}
	return p.subnetIDs(vpc.Public)
}

// groupKind is what differs between managed and self-managed pools.
type groupKind interface {
	// incompatibility says why a group cannot become the pool's, or is the zero Diff.
	incompatibility(g group) engine.Diff
	// compare says what a fitting group needs. It has a Disruption if nodes go.
	compare(g group) engine.Diff
	create(ctx context.Context, step *engine.Step, generation int, s size) error
	update(ctx context.Context, step *engine.Step, g group) error
}

// poolNeeds is what any group of a pool depends on.
func (p *planner) poolNeeds(name string) []engine.Address {
	needs := append(p.routeAddresses(), p.clusterAddress(), templateAddress(name), vpc.GroupAddress(nodeGroup), role.Address(managedRole))
	if p.Destroy {
		return needs
	}
	// Pod Identity has to work before a CNI that uses it can.
	for _, addon := range beforeNodes {
		if _, wanted := p.addons()[addon]; wanted {
			needs = append(needs, addonAddress(addon))
		}
	}
	return needs
}

// pool plans a pool that the file has. The first resource is the pool itself.
func (p *planner) pool(pool pool) []engine.Resource {
	if len(p.poolSubnets(pool)) == 0 {
		p.refuse("pool %s asks for public subnets, and the cluster has none", pool.name)
	}
	newTemplate := pool.LaunchTemplate == nil && p.launchTemplate(pool)
	subnets := func() []string { return p.poolSubnets(pool) }
	var kind groupKind = managedPool{p.cloud, pool, newTemplate, p.drains(), subnets}
	if !pool.managed {
		kind = scalingPool{p.cloud, pool, newTemplate, p.drains(), subnets}
	}
	groups := slices.DeleteFunc(slices.Clone(p.seen.groups), func(g group) bool { return g.pool != pool.name })
	fit := slices.IndexFunc(groups, func(g group) bool { return kind.incompatibility(g).Action == engine.None })
	forced := pool.managed && slices.Contains(p.Replace, pool.name)

	r := engine.Resource{Address: poolAddress(pool.name), Layer: engine.Infrastructure, UpFirst: true}
	r.Needs = append(p.poolNeeds(pool.name), principalAddress(p.poolRoleARN(pool)))
	if s, ok := kind.(scalingPool); ok && fit < 0 && s.succeeds() {
		r.Needs = append(r.Needs, awsAuthAddress)
	}
	var current group
	switch {
	case len(groups) == 0:
		r.Diff = creating(p.newPoolFields(pool))
		r.Up = func(ctx context.Context, step *engine.Step) error { return kind.create(ctx, step, 1, pool.size) }
	case fit < 0 || forced:
		current = groups[0]
		if r.Diff = kind.incompatibility(current); r.Action == engine.None {
			r.Reason = "--replace asks for it"
		}
		r.Action, r.Destructive, r.Disruption = engine.Replace, current.hasNodes(), "makes a new group, then "+p.ending(current)
		r.Up = func(ctx context.Context, step *engine.Step) error {
			return kind.create(ctx, step, current.generation()+1, pool.sizeFor(current))
		}
		r.Down = p.deleteGroup(current)
	default:
		current = groups[fit]
		r.Diff = kind.compare(current)
		if m := current.managed; m != nil && m.Status == types.NodegroupStatusDegraded {
			p.warn("pool %s is %s: %s", pool.name, m.Status, groupIssues(m))
		}
		r.Up = func(ctx context.Context, step *engine.Step) error { return kind.update(ctx, step, current) }
	}
	r.Identity = current.name
	if r.Action == engine.Create || r.Disruption != "" {
		p.checkGivenTemplate(pool)
	}
	all := []engine.Resource{r}
	if !newTemplate && r.Action != engine.Replace && len(groups) > 0 {
		p.instances(pool, current)
	}
	if s, ok := kind.(scalingPool); ok && r.Action != engine.Replace && len(groups) > 0 {
		roll := s.rollResource(current)
		if all = append(all, roll); roll.Action != engine.None && !p.drains() {
			p.warn("pool %s keeps its outdated nodes until an apply that reaches the kubernetes layer drains them", pool.name)
		}
	}
	for _, g := range groups {
		if g.name != current.name {
			all = append(all, p.oldGroup(g, "another group has replaced it"))
		}
	}
	return all
}

// oldGroup plans the deletion of a group that is not, or no longer, a pool's.
func (p *planner) oldGroup(g group, reason string) engine.Resource {
	address := engine.At("pool", g.pool, g.name)
	if _, kept := p.Pools[g.pool]; (!kept || p.Destroy) && !slices.ContainsFunc(p.seen.groups, func(other group) bool {
		return other.pool == g.pool && other.name != g.name
	}) {
		address = poolAddress(g.pool)
	}
	return engine.Resource{
		Address: address, Layer: engine.Infrastructure, Identity: g.name, Needs: p.poolNeeds(g.pool), Down: p.deleteGroup(g),
		Diff: engine.Diff{Action: engine.Delete, Reason: reason, Destructive: g.hasNodes(), Disruption: p.ending(g)},
	}
}

// warnOfRenames warns of a likely rename: one pool is added and another removed.
func (p *planner) warnOfRenames() {
	var old []string
	added := sortedKeys(p.Pools)
	for _, g := range p.seen.groups {
		added = slices.DeleteFunc(added, func(name string) bool { return name == g.pool })
		if _, kept := p.Pools[g.pool]; !kept && g.hasNodes() {
			old = append(old, g.pool)
		}
	}
	if len(old) > 0 && len(added) > 0 {
		p.warn("EKS cannot rename a pool: %s gets new nodes, and those of %s are deleted with all that is on their disks. "+
			"Volumes of claims stay. To keep the nodes, put the old name back", strings.Join(added, ", "), strings.Join(set(old), ", "))
	}
}

// drains reports whether the plan may use the cluster's API to move pods off nodes that go.
func (p *planner) drains() bool { return !p.Destroy && p.Until.Reaches(engine.Kubernetes) }

func (p *planner) ending(g group) string {
	switch {
	case p.drains():
		return fmt.Sprintf("drains and ends the nodes of %s", g.name)
	case g.managed != nil && !p.Destroy:
		return fmt.Sprintf("ends the nodes of %s, whatever their pods' disruption budgets say", g.name)
	}
	return fmt.Sprintf("ends the nodes of %s without draining them", g.name)
}

func (p *planner) deleteGroup(g group) engine.Act {
	if g.managed == nil {
		return func(ctx context.Context, step *engine.Step) error {
			return p.deleteScalingGroup(ctx, step, g.name, p.drains())
		}
	}
	return func(ctx context.Context, step *engine.Step) error {
		if p.drains() {
			if err := p.drainManaged(ctx, step, g.name); err != nil {
				return err
			}
		}
		if err := p.deleteNodegroup(ctx, step, g.name); err != nil || p.Destroy {
			return err
		}
		// EKS takes the role's access entry away with its last group, although other nodes may use it.
		if spec, shared := p.principals()[*g.managed.NodeRole]; shared && p.mode() > 0 {
			return principal{p.cloud, *g.managed.NodeRole, spec}.create(ctx, step)
		}
		return nil
	}
}

// nodePools plans the pools, and the managed add-ons that lie between them and the control plane.
func (p *planner) nodePools(fargate []engine.Address) {
	var all []engine.Resource
	var pools []pool
	if !p.Destroy {
		pools = p.pools()
	}
	for _, pool := range pools {
		all = append(all, p.pool(pool)...)
	}
	for _, g := range p.seen.groups {
		if _, kept := p.Pools[g.pool]; !kept || p.Destroy {
			all = append(all, p.oldGroup(g, p.unwanted()))
		}
	}
	p.keyPairs(pools)
	for _, name := range sortedKeys(p.seen.templates) {
		if !slices.ContainsFunc(pools, func(pool pool) bool { return pool.name == name && pool.LaunchTemplate == nil }) {
			p.remove(engine.Resource{Address: templateAddress(name), Down: func(ctx context.Context, _ *engine.Step) error {
				return p.deleteTemplate(ctx, p.seen.templates[name].id)
			}})
		}
	}
	if p.Destroy {
		p.resources = append(p.resources, all...)
		return
	}

	var calm []engine.Address
	for _, r := range all {
		if r.Disruption == "" && r.Layer == engine.Infrastructure {
			calm = append(calm, r.Address)
		}
	}
	// Nodes go one pool at a time: after new ones have come, and after the add-ons are fit for them. Deletions are last.
	earlier := slices.Concat(calm, fargate, p.managedAddons(slices.Concat(calm, fargate)))
	for _, deletions := range []bool{false, true} {
		for i, r := range all {
			if r.Disruption != "" && (r.Action == engine.Delete) == deletions {
				all[i].After, earlier = slices.Clone(earlier), append(earlier, r.Address)
			}
		}
	}
	p.resources = append(p.resources, all...)
}
