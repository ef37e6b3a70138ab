// Package plan compares a snapshot with its file. It is pure: the same snapshot and request give the same changes, and
// each change carries its steps as data, for package ops to execute.
package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
)

// Request is what Build is asked for.
type Request struct {
	Until engine.Layer
	// Addons is needed where the plan reaches Kubernetes.
	Addons Addons
}

// Addons compares the add-ons of the file with those of the snapshot.
type Addons interface {
	// Resources returns one for each. All depend on needs, except the pod network, which depends on podNetworkNeeds.
	Resources(needs, podNetworkNeeds []engine.Address) ([]engine.Resource, error)
	// BeforeDNS returns the addresses of those that CoreDNS cannot start without, such as the pod network.
	BeforeDNS() []engine.Address
}

// Plan is the outcome of a comparison.
type Plan struct {
	// Changes has what is unchanged too, since order carries through it.
	Changes  []*model.Change
	Until    engine.Layer
	Warnings []string
	// Partial is set when something had to be left for the next plan.
	Partial bool
	State   model.StateChanges
}

// Build plans each layer up to the one that was asked for.
func Build(snapshot *model.Snapshot, request Request) (*Plan, error) {
	p := newPlanner(snapshot, request)
	if err := p.compare(); err != nil {
		return nil, err
	}
	return p.result()
}

// planner collects the changes of one plan.
type planner struct {
	model.View

	until  engine.Layer
	addons Addons
	// repairsOnly is set while a node that stays is unreachable. Then nothing else is taken down.
	repairsOnly bool
	partial     bool
	warnings    []string
	// waiting names the changes to machines that are left until the cluster runs again.
	waiting []string
	state   model.StateChanges

	resources []*model.Change
	byAddress map[engine.Address]*model.Change
	// items has the addresses of each node's resources in the hosts layer.
	items    map[string][]engine.Address
	schedule *scheduler
}

func newPlanner(snapshot *model.Snapshot, request Request) *planner {
	p := &planner{
		View: snapshot.View(), until: request.Until, addons: request.Addons, state: model.StateChanges{Protection: map[string]bool{}},
		byAddress: map[engine.Address]*model.Change{}, items: map[string][]engine.Address{},
	}
	p.schedule = &scheduler{planner: p, hadHostTurn: map[*model.Node]bool{}}
	return p
}

func (p *planner) compare() error {
	if err := p.compareLayers(); err != nil {
		return err
	}
	for _, n := range p.Nodes {
		p.protection(n)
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
	p.limitToRepairs()
	p.warnOfSkipped()
	p.warnOfClocks()
	if err := p.infrastructure(); err != nil || !p.until.Reaches(engine.Hosts) {
		return err
	}
	if err := p.hosts(); err != nil || !p.until.Reaches(engine.Kubernetes) {
		return err
	}
	if p.FullEtcd != nil {
		return p.fullEtcd()
	}
	if err := p.kubernetes(); err != nil || !p.File.InstallsKubernetes() {
		return err
	}
	return p.encryption()
}

func (p *planner) result() (*Plan, error) {
	if err := p.refuseProtectedDisks(); err != nil {
		return nil, err
	}
	return &Plan{Changes: p.resources, Until: p.until, Warnings: p.warnings, Partial: p.partial, State: p.state}, nil
}

func (p *planner) add(change model.Change) {
	p.resources, p.byAddress[change.Address] = append(p.resources, &change), &change
}

// delegate adds resources that the provider or the add-ons have planned.
func (p *planner) delegate(resources []engine.Resource) {
	op := func(act engine.Act) model.Op {
		if act == nil {
			return nil
		}
		return model.Delegate{Act: act}
	}
	for _, r := range resources {
		p.add(model.Change{
			Address: r.Address, Layer: r.Layer, Needs: r.Needs, After: slices.Clip(r.After), Barrier: r.Barrier, Identity: r.Identity,
			Diff: r.Diff, Up: op(r.Up), Down: op(r.Down), UpFirst: r.UpFirst,
		})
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
	for _, n := range p.Nodes {
		switch {
		case n.Phase() == model.Removed && p.newlyKept(n) != "":
			errs = append(errs, fmt.Errorf("%s would be deleted with its disk %s, which the pool %s now keeps. Apply `keep: true` "+
				"first and lower the count afterwards, or leave `keep: false` until the node is gone", n.Name, p.newlyKept(n), n.Pool))
		case len(n.Outgoing) == 0 || n.Skipped():
		case p.Protects(n) && n.Phase() == model.Removed:
			errs = append(errs, fmt.Errorf("%s is protected, and has left the file. "+
				"If its pool was renamed, run `strake state mv %s NEW`. To remove it, put it back with `protect: false` and apply that first",
				n.Name, n.Pool))
		case p.Protects(n):
			errs = append(errs, fmt.Errorf("%s is protected, and would be replaced: %s. To allow that, give it `protect: false`", n.Name, n.Diff.Reason))
		case p.Bootstrapped && !p.until.Reaches(engine.Kubernetes):
			errs = append(errs, fmt.Errorf("the machine of %s would be deleted, since %s, but this plan stops short of "+
				"draining it. Apply that change without --until, and with the cluster running", n.Name, n.Diff.Reason))
		}
	}
	return errors.Join(errs...)
}

// limitToRepairs decides whether this plan may take anything down.
func (p *planner) limitToRepairs() {
	for _, n := range p.Nodes {
		if !n.Active() {
			continue
		}
		unreachable := n.Current.Observed.Unreachable
		if unreachable == nil {
			continue
		}
		p.repairsOnly, p.partial = true, true
		if !errors.Is(unreachable, model.ErrStopped) {
			p.warnf("%s does not answer: %v. If it is lost, use --replace %[1]s, remove it from the file, or skip it", n.Name, unreachable)
		}
	}
	if p.Bootstrapped && p.APIErr != nil {
		p.repairsOnly, p.partial = true, true
	}
	if p.repairsOnly && p.FullEtcd == nil {
		p.warnf("part of the cluster cannot be read, so this plan only repairs it. Other changes follow in the next plan")
	}
	if p.FullEtcd != nil {
		p.repairsOnly, p.partial = true, true
		p.warnf("etcd is full and takes no writes, so this plan only makes room. Other changes follow in the next plan")
	}
}

// warnOfSkipped keeps an empty plan from passing for proof that every node is as the file says.
func (p *planner) warnOfSkipped() {
	var names []string
	for _, n := range p.Nodes {
		if n.Skipped() {
			names = append(names, n.Name)
		}
	}
	if len(names) > 0 {
		p.warnf("skipped, and so not compared with the file: %s", strings.Join(names, ", "))
	}
}

// excluded reports whether a node has no part in this plan.
func (p *planner) excluded(n *model.Node) bool {
	return n.Skipped() || p.repairsOnly && len(n.Outgoing) > 0
}

// active returns the nodes of the file that have a part in this plan.
func (p *planner) active() []*model.Node {
	return slices.DeleteFunc(slices.Clone(p.Nodes), func(n *model.Node) bool { return n.Current == nil || p.excluded(n) })
}
