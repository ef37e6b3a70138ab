package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube/addon"
	"github.com/strake-k8s/strake/internal/provider"
)

// Request is what a plan is asked for beside the file.
type Request struct {
	Until engine.Layer `json:"until"`
	// Replace names nodes to replace although they fit the file.
	Replace []string `json:"replace,omitempty"`
	// ReplaceCluster is the cluster's name, if the plan may delete it and make a new one.
	ReplaceCluster string `json:"replaceCluster,omitempty"`
	// Patient waits for an existing host that is new to the cluster, as its liveness says.
	Patient bool `json:"-"`
}

// Plan is a plan for a cluster.
type Plan struct {
	*engine.Plan

	// Partial marks a plan that first has to bring back a machine or the API. The rest can be planned after it.
	Partial bool `json:"partial,omitempty"`
	// Waiting says that the file stops the cluster, so that its other edits are left until it runs again.
	Waiting bool `json:"waiting,omitempty"`

	cluster *Cluster
	// refusal says why the plan may be shown but not applied.
	refusal error
	// begin runs before the first step, and finish after every step has succeeded.
	begin, finish func() error
}

// Plan observes the world, up to a layer, and compares it with the file. It changes nothing.
func (c *Cluster) Plan(ctx context.Context, request Request) (*Plan, error) {
	if name := request.ReplaceCluster; name != "" && name != c.File.Name {
		return nil, fmt.Errorf("--replace-cluster names %s, and the file describes %s", name, c.File.Name)
	}
	planWith := c.planMachines
	if c.managed != nil {
		planWith = c.planManaged
	}
	plan, err := planWith(ctx, request)
	if err != nil {
		return nil, err
	}
	plan.Waiting = c.File.Stopped
	for _, change := range plan.Changes {
		if change.Address == engine.At("cluster", c.File.Name) && change.Action == engine.Replace && request.ReplaceCluster == "" {
			plan.refusal = fmt.Errorf("this would delete the cluster %s with all that is in it, and make a new one, since %s. "+
				"That takes `--replace-cluster %[1]s`", c.File.Name, change.Reason)
			plan.Warnings = append(plan.Warnings, plan.refusal.Error())
		}
	}
	return plan, nil
}

// Allowed returns an error if applying the plan takes more than the user's yes, and the request lacks that.
func (p *Plan) Allowed() error { return p.refusal }

func (c *Cluster) planMachines(ctx context.Context, request Request) (*Plan, error) {
	w, err := c.observeToFit(ctx, request.Replace)
	if err != nil {
		return nil, err
	}
	if c.File.Stopped {
		request.Until = engine.Infrastructure
	}
	if request.Until.Reaches(engine.Hosts) {
		how := strict
		if request.Patient {
			how = patient
		}
		if err := w.examineHosts(ctx, how); err != nil {
			return nil, err
		}
	}
	if request.Until.Reaches(engine.Kubernetes) && c.File.InstallsKubernetes() {
		if w.addons, err = addon.Load(c.File, c.CacheDir); err != nil {
			return nil, err
		}
		for _, observe := range []func(context.Context) error{w.awaitInterruptedSwaps, w.observeAPI, w.observeRemovedAPIs} {
			if err := observe(ctx); err != nil {
				return nil, err
			}
		}
	}
	p := w.newPlanner(request.Until)
	if err := p.compare(); err != nil {
		return nil, err
	}
	return p.result(w.writeInventory)
}

// Apply runs the plan, as engine.Plan.Apply does. An empty plan still brings the state and the inventory up to date.
func (p *Plan) Apply(ctx context.Context, progress engine.Progress, stop <-chan struct{}) (*engine.Result, error) {
	if p.refusal != nil {
		return nil, p.refusal
	}
	if err := p.begin(); err != nil {
		return nil, err
	}
	result, err := p.Plan.Apply(ctx, p.cluster.Store, progress, stop)
	if err != nil || result.Err() != nil {
		return result, err
	}
	select {
	case <-stop:
		// Every step ran, but the plan that was to follow is not made.
		result.Interrupted = p.Partial
	default:
	}
	return result, p.finish()
}

// Rest returns the request for the plan that follows a partial one.
func (p *Plan) Rest(request Request) Request {
	// A platform has done its replacements by then, where those of machines were held back.
	if p.cluster.managed != nil {
		request.Replace = nil
	}
	return request
}

// planner collects the resources of one plan. It reads the world and contacts nothing.
type planner struct {
	*world

	until engine.Layer
	// held is set while a node that stays is away. Then nothing else is taken down.
	held bool
	// partial is set when something had to be left for the next plan.
	partial  bool
	warnings []string
	// waiting names the changes to machines that are left until the cluster runs again.
	waiting []string
	// unmarked are the objects that get the cluster's id before any other step.
	unmarked []provider.Object
	// protect has the nodes whose protection the plan changes.
	protect map[string]bool
	// before run once the user has agreed, before the first step.
	before []func() error

	// asked is what the provider was asked to plan, and provided its answer.
	asked    provider.Request
	provided provider.Changes

	resources []*engine.Resource
	byAddress map[engine.Address]*engine.Resource
	// items has the addresses of each node's resources in the hosts layer.
	items map[string][]engine.Address
	// restarted has the last machine that is restarted, if any is.
	restarted []engine.Address
}

func (w *world) newPlanner(until engine.Layer) *planner {
	return &planner{
		world: w, until: until, byAddress: map[engine.Address]*engine.Resource{}, items: map[string][]engine.Address{},
		unmarked: slices.Concat(w.census.Unmarked, w.unmarkedHosts()), protect: map[string]bool{},
	}
}

// compare plans each layer up to the one that was asked for.
func (p *planner) compare() error {
	if err := p.compareLayers(); err != nil {
		return err
	}
	for _, m := range p.members {
		p.protection(m)
	}
	return nil
}

func (p *planner) compareLayers() error {
	if err := p.refuseLosses(); err != nil {
		return err
	}
	if err := p.refuseSystemsNotInArchive(); err != nil {
		return err
	}
	p.hold()
	p.warnOfSkipped()
	p.warnOfClocks()
	if err := p.infrastructure(); err != nil || !p.until.Reaches(engine.Hosts) {
		return err
	}
	if err := p.hosts(); err != nil || !p.until.Reaches(engine.Kubernetes) {
		return err
	}
	return p.kubernetes()
}

func (p *planner) result(finish func() error) (*Plan, error) {
	if err := p.refuseProtectedDisks(); err != nil {
		return nil, err
	}
	resources := make([]engine.Resource, len(p.resources))
	for i, r := range p.resources {
		resources[i] = *r
	}
	if err := p.refuseUnproven(resources); err != nil {
		return nil, err
	}
	plan, err := p.newPlan(p.withMarking(resources, p.unmarked), p.until, p.warnings)
	if err != nil {
		return nil, err
	}
	plan.Partial, plan.begin, plan.finish = p.partial, p.begin, finish
	return plan, nil
}

// begin saves all that the steps rest on. The SSH key comes with the nodes' records, so that no copy of the state knows
// of a machine without having its key.
func (p *planner) begin() error {
	if err := p.remember(p.protect); err != nil {
		return err
	}
	for _, m := range p.members {
		if m.managed() && !m.site.get().exists() {
			if err := p.access.MakeSecrets(m.Node); err != nil {
				return err
			}
		}
	}
	for _, record := range p.before {
		if err := record(); err != nil {
			return err
		}
	}
	return nil
}

// newPlan makes a plan that shows no secret.
func (c *Cluster) newPlan(resources []engine.Resource, until engine.Layer, warnings []string) (*Plan, error) {
	resources, warnings = slices.Concat(c.Storage, resources), slices.Concat(c.Warnings, c.unprovenWarnings(), warnings)
	for i, r := range resources {
		resources[i].Reason, resources[i].Disruption = c.Redactor.Redact(r.Reason), c.Redactor.Redact(r.Disruption)
		resources[i].Fields = slices.Clone(r.Fields)
		for j, field := range r.Fields {
			resources[i].Fields[j].From, resources[i].Fields[j].To = c.Redactor.Redact(field.From), c.Redactor.Redact(field.To)
		}
	}
	plan, err := engine.NewPlan(c.File.Name, resources, until)
	if err != nil {
		return nil, err
	}
	for _, warning := range warnings {
		plan.Warnings = append(plan.Warnings, c.Redactor.Redact(warning))
	}
	return &Plan{Plan: plan, cluster: c}, nil
}

func (p *planner) add(resources ...engine.Resource) {
	for _, r := range resources {
		p.resources, p.byAddress[r.Address] = append(p.resources, &r), &r
	}
}

// changes reports whether the plan so far changes the resource at address.
func (p *planner) changes(address engine.Address) bool {
	r := p.byAddress[address]
	return r != nil && r.Action != engine.None
}

// after makes the change at address, if there is one, wait for those at earlier.
func (p *planner) after(address engine.Address, earlier ...engine.Address) {
	if r := p.byAddress[address]; r != nil {
		r.After = append(r.After, earlier...)
	}
}

func (p *planner) warnf(format string, args ...any) {
	p.warnings = append(p.warnings, fmt.Sprintf(format, args...))
}

// refuseLosses stops a plan that would take away a machine which must stay, or without a drain.
func (p *planner) refuseLosses() error {
	var errs []error
	for _, m := range p.members {
		switch {
		case m.site == nil && p.newlyKept(m) != "":
			errs = append(errs, fmt.Errorf("%s would be deleted with its disk %s, which the pool %s now keeps. Apply that with "+
				"the pool's count as it was, and lower it after; or keep `keep: false` until the node is gone", m.Name, p.newlyKept(m), m.Pool))
		case len(m.outgoing) == 0 || m.Skipped():
		case p.protects(m) && m.site == nil:
			errs = append(errs, fmt.Errorf("%s is protected, and has left the file. "+
				"If its pool was renamed, run `strake state mv %s NEW`. To remove it, put it back with `protect: false` and apply that first",
				m.Name, m.Pool))
		case p.protects(m):
			errs = append(errs, fmt.Errorf("%s is protected, and would be replaced: %s. To allow that, give it `protect: false`", m.Name, m.diff.Reason))
		case p.founded && !p.until.Reaches(engine.Kubernetes):
			errs = append(errs, fmt.Errorf("the machine of %s would be deleted, since %s, but this plan stops short of "+
				"draining it. Apply that change without --until, and with the cluster running", m.Name, m.diff.Reason))
		}
	}
	return errors.Join(errs...)
}

// hold decides whether this plan may take anything down.
func (p *planner) hold() {
	for _, m := range p.members {
		if !m.managed() {
			continue
		}
		away := m.site.get().away
		if away == nil {
			continue
		}
		p.held, p.partial = true, true
		if !errors.Is(away, errStopped) {
			p.warnf("%s does not answer: %v. If it is lost, use --replace %[1]s, remove it from the file, or skip it", m.Name, away)
		}
	}
	if p.founded && p.apiErr != nil {
		p.held, p.partial = true, true
	}
	if p.held {
		p.warnf("part of the cluster cannot be read, so this plan brings that back and takes nothing down. The rest is planned after it")
	}
}

// warnOfSkipped keeps an empty plan from passing for proof that every node is as the file says.
func (p *planner) warnOfSkipped() {
	var names []string
	for _, m := range p.members {
		if m.Skipped() {
			names = append(names, m.Name)
		}
	}
	if len(names) > 0 {
		p.warnf("skipped, and so not compared with the file: %s", strings.Join(names, ", "))
	}
}

// frozen reports whether a member has no part in this plan.
func (p *planner) frozen(m *member) bool { return m.Skipped() || p.held && len(m.outgoing) > 0 }

// active returns the members of the file that have a part in this plan.
func (p *planner) active() []*member {
	return slices.DeleteFunc(slices.Clone(p.members), func(m *member) bool { return m.site == nil || p.frozen(m) })
}
