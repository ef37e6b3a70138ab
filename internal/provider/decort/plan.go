package decort

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/decort/api"
)

// fields collects the values that differ.
type fields []engine.Field

func (f *fields) text(path, from, to string) {
	*f = append(*f, engine.Differ(path, from, to)...)
}

// digest is text for the digests of values that may hold secrets. A short secret could be guessed from its digest.
func (f *fields) digest(path, from, to string) {
	if from == to {
		return
	}
	field := engine.Field{Path: path}
	if from != "" {
		field.From = "(hidden)"
	}
	if to != "" {
		field.To = "(hidden, new)"
	}
	*f = append(*f, field)
}

func (f *fields) flag(path string, from, to bool) {
	f.text(path, strconv.FormatBool(from), strconv.FormatBool(to))
}

// number takes 0 for "whatever the platform chose" as to, and for absent as from.
func (f *fields) number(path string, from, to int, unit string) {
	if from == 0 && to != 0 {
		f.text(path, "", strconv.Itoa(to)+unit)
	} else if to != 0 {
		f.text(path, strconv.Itoa(from)+unit, strconv.Itoa(to)+unit)
	}
}

func (f *fields) machine(prefix string, from *api.Group, to api.Size) {
	f.number(prefix+"machine.cpu", from.CPU, to.CPU, "")
	f.number(prefix+"machine.memory", from.RAM, to.RAM, "Mi")
	f.number(prefix+"machine.rootDisk", from.Disk, to.Disk, "Gi")
}

func (f fields) paths() string {
	paths := make([]string, len(f))
	for i, field := range f {
		paths[i] = field.Path
	}
	return strings.Join(paths, ", ")
}

// Plan compares what Survey saw with the spec. Its resources are in the order in which they have to change.
func (m *Manager) Plan(request provider.Request) (provider.Changes, error) {
	p := planner{Manager: m, was: m.record(), marked: m.presentMark(), replace: request.Replace}
	// What an older state says of a group does not hold for a later one of that name.
	p.was.Groups = maps.Clone(p.was.Groups)
	maps.DeleteFunc(p.was.Groups, func(name string, was groupRecord) bool {
		seen := m.seen.Group(name)
		return seen != nil && was.ID != 0 && was.ID != seen.ID
	})
	p.cluster = engine.Resource{Address: engine.At("cluster", m.Label)}
	if !m.seen.gone() {
		p.cluster.Identity = fmt.Sprintf("%d %s", m.seen.ID, m.seen.Status)
	}
	if request.Destroy {
		p.destroy()
	} else {
		p.apply()
	}
	p.Resources = slices.Insert(p.Resources, 0, p.cluster)
	var last []engine.Address
	for i := range p.Resources {
		r := &p.Resources[i]
		r.Layer = engine.Infrastructure
		if r.Action != engine.None {
			r.After, last = last, []engine.Address{r.Address}
		}
		// Add-ons need workers, but only the groups that stay.
		if r.Action != engine.Delete {
			p.Serving = append(p.Serving, r.Address)
		}
	}
	return p.Changes, errors.Join(p.refusals...)
}

type planner struct {
	*Manager
	provider.Changes

	was      record
	marked   mark
	replace  []string
	cluster  engine.Resource
	refusals []error
}

func (p *planner) refusef(format string, args ...any) {
	p.refusals = append(p.refusals, fmt.Errorf(format, args...))
}

func (p *planner) warnf(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}

func (p *planner) apply() {
	p.checkReplace()
	fixed := fields(p.FixedChanges())
	switch seen := p.seen; {
	case p.was.Building != nil && p.was.Building.Failure != "" && !seen.gone():
		p.retry("its creation failed: " + p.was.Building.Failure)
	case !seen.idle() || seen.Status == api.Modeled && p.was.Building != nil:
		p.cluster.Diff = engine.Diff{Action: engine.Update, Reason: "wait for what the platform has begun"}
		p.cluster.Up, p.Partial = p.creating(p.finish), true
	case seen.gone():
		p.build(engine.Diff{Action: engine.Create})
		if p.was.ID != 0 {
			p.cluster.Reason = fmt.Sprintf("cluster %d is gone from the platform", p.was.ID)
		}
	case seen.Status == api.Modeled:
		p.retry("the platform has only a record of it, and no machines")
	case slices.Contains(p.replace, p.Label) && !p.hasPool(p.Label):
		p.rebuild("you asked for it", fixed)
	case len(fixed) > 0:
		p.rebuild("the platform cannot change "+fixed.paths(), fixed)
	case seen.Status == api.Deleted:
		p.cluster.Diff = engine.Diff{Action: engine.Update, Reason: "restore it from the recycle bin",
			Fields: []engine.Field{{Path: "status", From: seen.Status, To: api.Enabled}}}
		p.cluster.Up, p.Partial = p.updating(p.restarting(!p.Stopped)), true
	default:
		p.update()
	}
	if p.Partial && len(p.Resources) == 0 && len(p.replace) > 0 {
		p.refusef("this plan can only %s: apply it without --replace first", p.cluster.Reason)
	}
}

// FixedChanges returns the differences that need a new cluster.
func (m *Manager) FixedChanges() []engine.Field {
	var f fields
	seen := m.seen
	// Some platforms say no more of a cluster in the recycle bin than its name.
	if seen.CIID != 0 {
		f = m.shapeChanges(seen.Cluster, seen.listing)
	}
	if seen.balancer != nil {
		f.flag("loadBalancer.highlyAvailable", seen.balancer.HA, m.HA)
	}
	return append(f, m.unreadChanges(m.record().Unread)...)
}

func (m *Manager) unreadChanges(was map[string]string) (f fields) {
	unread := m.unread()
	for _, path := range slices.Sorted(maps.Keys(unread)) {
		if strings.HasPrefix(path, "kubernetes.kubeadm.") {
			f.digest(path, was[path], unread[path])
		} else {
			f.text(path, was[path], unread[path])
		}
	}
	return f
}

func (m *Manager) shapeChanges(cluster *api.Cluster, listing api.Listing) fields {
	var f fields
	f.number("resourceGroupID", cluster.RGID, m.ResourceGroup, "")
	f.number("catalogItemID", cluster.CIID, m.CatalogItem, "")
	// Old platforms do not say which they have.
	if cluster.NetworkPlugin != "" || cluster.ID == 0 {
		f.text("networkPlugin", cluster.NetworkPlugin, m.Plugin)
	}
	// Only the listing has the networks, and that it lacks one is no reason to replace a cluster.
	if listing.ExtNetID != 0 || cluster.ID == 0 {
		f.number("externalNetworkID", listing.ExtNetID, m.ExternalNetwork, "")
	}
	if listing.VINSID != 0 || cluster.ID == 0 {
		f.number("vinsID", listing.VINSID, m.VINS, "")
	}
	if cluster.Status == api.Deleted {
		return f
	}
	f.flag("loadBalancer.enabled", cluster.LBID != 0, m.Balancer)
	prefix := "pools." + m.MastersPool + "."
	f.number(prefix+"count", cluster.Groups.Masters.Num, m.Masters.Num, "")
	f.machine(prefix, &cluster.Groups.Masters, m.Masters)
	return f
}

func (p *planner) build(diff engine.Diff) {
	if diff.Action == engine.Create {
		diff.Fields = p.newFields()
	}
	p.cluster.Diff, p.cluster.Up, p.Fresh = diff, p.creating(p.create), true
	p.refusals = append(p.refusals, p.seen.unusable...)
	p.checkItem()
	p.checkWorkers(0)
	for _, group := range p.Groups {
		p.Resources = append(p.Resources, p.newGroup(group))
	}
	if p.Stopped {
		p.stopLast("stopped is set")
	}
}

// newFields returns what a new cluster is made with.
func (p *planner) newFields() fields {
	f := fields{{Path: "name", To: p.Name}}
	f.text("description", "", p.Description)
	f = append(f, p.shapeChanges(new(api.Cluster), api.Listing{})...)
	f.flag("loadBalancer.highlyAvailable", false, p.HA)
	f.text("loadBalancer.sysctls", "", set(pairs(p.Sysctls...)))
	f = append(f, p.unreadChanges(new(Spec).unread())...)
	for i := range f {
		f[i].From = ""
	}
	return f
}

// retry plans a new cluster in place of one whose creation failed. What is left holds no data, so deleting it does not count
// as a replacement.
func (p *planner) retry(reason string) {
	if p.seen.Status != api.Modeled {
		p.rebuild(reason, nil)
		return
	}
	p.build(engine.Diff{Action: engine.Create, Reason: reason, Disruption: "deletes the platform's record of the failed one"})
	p.cluster.Up = p.creating(p.discard, p.create)
}

func (p *planner) rebuild(reason string, changed fields) {
	p.build(engine.Diff{Action: engine.Replace, Reason: reason, Fields: changed, Destructive: true, Disruption: p.consequence()})
	p.cluster.Down = p.deleting(p.discard)
	p.refuseIfProtected("replaced, since " + reason)
}

func (p *planner) consequence() string {
	if p.Permanently || p.seen.Status == api.Modeled {
		return "deletes the cluster for good, with all that runs in it"
	}
	return "moves the cluster to the recycle bin, with all that runs in it"
}

func (p *planner) update() {
	disruptive := p.groups()
	seen, run := p.seen, !p.Stopped || disruptive
	var f fields
	var reasons []string
	if seen.Status != api.Enabled {
		f.text("status", seen.Status, api.Enabled)
		reasons = append(reasons, "enable it")
	}
	if run && seen.TechStatus != api.Started {
		f.text("techStatus", seen.TechStatus, api.Started)
		reasons = append(reasons, "start it")
	}
	// What is in the cluster can be read only once it runs.
	p.Partial = len(f) > 0 && !p.Stopped
	awake := len(f)
	f.text("name", seen.Name, p.Name)
	p.compareDescription(&f)
	f.text("loadBalancer.sysctls", p.was.Sysctls, set(pairs(p.Sysctls...)))
	p.compareProtection(&f)
	if len(f) > awake {
		reasons = append(reasons, "change "+f[awake:].paths())
	}
	if len(f) > 0 {
		p.cluster.Diff = engine.Diff{Action: engine.Update, Reason: strings.Join(reasons, ", and "), Fields: f}
		p.cluster.Up = p.updating(p.restarting(run), p.updateCluster)
	}
	p.checkVersion()
	if p.Stopped && seen.TechStatus != api.Stopped {
		p.stopLast("stopped is set")
	} else if p.Stopped && run {
		p.stopLast("stop it again: only a running cluster's workers can change")
	}
}

func (p *planner) compareDescription(f *fields) {
	if !p.seen.listed() {
		return
	}
	text, wanted := p.wantedText(p.seen.description), p.wantedMark()
	if wanted.after(text) == "" && p.seen.description != "" {
		p.refusef("the platform cannot clear a description: keep %q, or set another", p.seen.description)
	}
	f.text("description", p.seen.description, text)
	if p.seen.mark.id != wanted.id {
		f.text("description's mark", "", "the cluster's id")
	}
}

func (p *planner) stopLast(reason string) {
	p.Resources = append(p.Resources, engine.Resource{
		Address: engine.At("power", p.Label), Up: p.updating(p.stop),
		Diff: engine.Diff{Action: engine.Update, Reason: reason, Disruption: "stops every machine",
			Fields: []engine.Field{{Path: "techStatus", From: api.Started, To: api.Stopped}}},
	})
}

func (p *planner) destroy() {
	seen := p.seen
	if seen.gone() && seen.task == nil {
		return
	}
	if !p.Permanently && seen.Status != api.Modeled && seen.Status != api.Destroying {
		p.KeepState = true
		p.Kept = append(p.Kept, "the cluster in the recycle bin, and its state: `strake apply` restores it, "+
			"and `strake destroy` with deletePermanently removes it")
		if seen.Status == api.Deleted {
			return
		}
	}
	p.cluster.Diff = engine.Diff{Action: engine.Delete, Reason: "the cluster is destroyed", Destructive: true, Disruption: p.consequence()}
	p.cluster.Down = p.deleting(p.remove)
	p.refuseIfProtected("destroyed")
}

// checkReplace refuses a name after --replace that stands for nothing which can be replaced alone.
func (p *planner) checkReplace() {
	for _, name := range p.replace {
		known := name == p.Label || slices.ContainsFunc(p.Groups, func(g Group) bool {
			return g.Pool == name || slices.ContainsFunc(cmp.Or(p.seen.Group(g.Name), new(api.Group)).Nodes,
				func(n api.Node) bool { return n.Name == name })
		})
		if !known {
			p.refusef("%s is neither a worker nor a pool of workers. The platform cannot replace a master: "+
				"`--replace %s --replace-cluster %[2]s` replaces the whole cluster", name, p.Label)
		}
	}
}
