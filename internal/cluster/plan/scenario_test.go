package plan

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/cluster/observe"
	"github.com/strake-k8s/strake/internal/cluster/ops"
	"github.com/strake-k8s/strake/internal/cluster/records"
	st "github.com/strake-k8s/strake/internal/cluster/snapshottest"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/state"
)

type request = model.Request

// scenario adds planning to a snapshottest.Scenario.
type scenario struct{ *st.Scenario }

func empty(t st.T) scenario                { return scenario{st.Empty(t)} }
func running(t st.T, text string) scenario { return scenario{st.Running(t, text)} }

// noAddons is the Addons of a file that has none.
type noAddons struct{}

func (noAddons) Resources(_, _ []engine.Address) ([]engine.Resource, error) { return nil, nil }
func (noAddons) BeforeDNS() []engine.Address                                { return []engine.Address{"addon/pod-network"} }

// planned is a plan, with what it was made from.
type planned struct {
	*Plan
	env       *observe.Env
	snapshot  *model.Snapshot
	byAddress map[engine.Address]*model.Change
}

func (p *planned) changes(address engine.Address) bool {
	return p.byAddress[address] != nil && p.byAddress[address].Action != engine.None
}

func (p *planned) warningsWith(text string) []string {
	return model.Filter(p.Warnings, func(warning string) bool { return strings.Contains(warning, text) })
}

// compare plans a file against the scenario.
func (s scenario) compare(text string, r request) (*planned, error) {
	s.T.Helper()
	env, snapshot, err := s.Observe(text, r)
	if err != nil {
		return nil, err
	}
	plan, err := Build(snapshot, Request{Until: cmp.Or(r.Until, engine.Addons), Addons: noAddons{}})
	if err != nil {
		return nil, err
	}
	p := &planned{plan, env, snapshot, map[engine.Address]*model.Change{}}
	for _, change := range plan.Changes {
		p.byAddress[change.Address] = change
	}
	return p, nil
}

// plan is compare of all layers, for a file that is not refused.
func (s scenario) plan(text string, replace ...string) *planned {
	s.T.Helper()
	p, err := s.compare(text, request{Replace: replace})
	st.Must(s.T, err)
	return p
}

// forEngine returns the plan in the engine's form, with act in the place of every op.
func (p *planned) forEngine(t st.T, act engine.Act) *engine.Plan {
	t.Helper()
	resources := ops.NewRunner(p.env, p.snapshot).Resources(p.Changes)
	for i := range resources {
		resources[i].Up, resources[i].Down = act, act
	}
	plan, err := engine.NewPlan("demo", resources, p.Until)
	st.Must(t, err)
	return plan
}

// changes lists a plan's changes, apart from the items of hosts, which a scenario does not hold.
func (s scenario) changes(text string, replace ...string) []string {
	s.T.Helper()
	var lines []string
	for _, change := range s.plan(text, replace...).forEngine(s.T, nil).Changes {
		if change.Layer != engine.Hosts || change.Address.Kind() == "host" {
			lines = append(lines, string(change.Action)+" "+string(change.Address))
		}
	}
	return lines
}

func (s scenario) expect(text string, want ...string) {
	s.T.Helper()
	if got := s.changes(text); !slices.Equal(got, want) {
		s.T.Fatalf("the plan is\n  %s\nwant\n  %s", strings.Join(got, "\n  "), strings.Join(want, "\n  "))
	}
}

func (s scenario) refuses(text string, r request, want string) {
	s.T.Helper()
	if _, err := s.compare(text, r); err == nil || !strings.Contains(err.Error(), want) {
		s.T.Fatalf("got %v, want a refusal with %q", err, want)
	}
}

// begin plans a file, does what comes before the first step, and returns the bundle's source that the state then has.
func (s scenario) begin(text string, until engine.Layer) v1.Source {
	s.T.Helper()
	p, err := s.compare(text, request{Until: until})
	st.Must(s.T, err)
	st.Must(s.T, ops.NewRunner(p.env, p.snapshot).Begin(p.State))
	from, _ := records.BundleSources.Get(s.Store, "demo")
	return from
}

// timeline has the steps that ran, by "ACTION ADDRESS".
type timeline map[string]*engine.Step

// simulate runs a plan with steps that do only what take does.
func (p *planned) simulate(t st.T, take func(*engine.Step) error) (timeline, *engine.Result) {
	t.Helper()
	steps := make(chan *engine.Step, 2*len(p.Changes))
	plan := p.forEngine(t, func(_ context.Context, step *engine.Step) error { steps <- step; return take(step) })
	result, err := plan.Apply(context.Background(), state.Memory(), quiet{}, nil)
	st.Must(t, err)
	close(steps)
	line := timeline{}
	for step := range steps {
		line[string(step.Action)+" "+string(step.Address)] = step
	}
	return line, result
}

func aSecond(*engine.Step) error { time.Sleep(time.Second); return nil }

// timelineOf plans a file, and simulates that with steps of a second each.
func timelineOf(t *testing.T, s scenario, text string, replace ...string) (line timeline) {
	t.Helper()
	p := s.plan(text, replace...)
	synctest.Test(t, func(t *testing.T) { line, _ = p.simulate(t, aSecond) })
	return line
}

// inOrder fails unless each of the steps ran, and ended before the next began.
func (l timeline) inOrder(t st.T, steps ...string) {
	t.Helper()
	for i, name := range steps {
		if l[name] == nil {
			t.Fatalf("%q did not run; these did: %q", name, slices.Sorted(maps.Keys(l)))
		}
		if i > 0 && l[name].Began.Before(l[steps[i-1]].Ended) {
			t.Fatalf("%q began before %q had ended", name, steps[i-1])
		}
	}
}

type quiet struct{}

func (quiet) Began(*engine.Step)         {}
func (quiet) Noted(*engine.Step, string) {}
func (quiet) Ended(*engine.Step, error)  {}
