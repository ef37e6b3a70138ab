package app_test

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/app"
	"github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/secret"
	"github.com/strake-k8s/strake/internal/state"
	"github.com/strake-k8s/strake/internal/testenv"
)

const content = `apiVersion: strake/v1
kind: Cluster
name: demo
provider: {local: {}}
kubernetes: {install: false}
pools: {a: {count: 1}}
`

// cloud is a fake provider with room for one machine.
type cloud struct {
	provider.Provider

	machines  []provider.Machine
	createErr error
}

func (c *cloud) Observe(context.Context, provider.Request) (provider.Observation, error) {
	return provider.Observation{Machines: c.machines}, nil
}

func (*cloud) Plan(request provider.Request) (provider.Changes, error) {
	return provider.Changes{
		Machines: request.EachMachine(func(config.Node) provider.MachinePlan { return provider.MachinePlan{} }),
		Kept:     []string{"the volume of hunter2secret"},
	}, nil
}

func (*cloud) Compare(config.Node, provider.Machine) (engine.Diff, error) { return engine.Diff{}, nil }

func (c *cloud) Create(_ context.Context, step *engine.Step, node config.Node, _ provider.Boot) (provider.Machine, error) {
	if c.createErr != nil {
		return provider.Machine{}, c.createErr
	}
	c.machines = []provider.Machine{{ID: "m-1", Node: node.Name, Pool: node.Pool, Token: step.Token, Status: provider.Running}}
	return c.machines[0], nil
}

func (c *cloud) Delete(context.Context, *engine.Step, provider.Machine, provider.Request) error {
	c.machines = nil
	return nil
}

// recorder is a UI that records its calls.
type recorder struct {
	calls   []string
	confirm func() error
}

func (r *recorder) record(call string) { r.calls = append(r.calls, call) }

func (r *recorder) Planning() func(error)               { r.record("plan"); return func(error) {} }
func (r *recorder) ShowPlan(*cluster.Plan)              { r.record("show") }
func (r *recorder) ShowNothingToDestroy(*cluster.Plan)  { r.record("nothing") }
func (r *recorder) Applying(*cluster.Plan) app.Progress { r.record("apply"); return r }
func (r *recorder) Finish(*engine.Result, error)        { r.record("finish") }
func (r *recorder) Announce(text string)                { r.record(text) }
func (r *recorder) Note(text string)                    { r.record(text) }
func (*recorder) Began(*engine.Step)                    {}
func (*recorder) Noted(*engine.Step, string)            {}
func (*recorder) Ended(*engine.Step, error)             {}
func (*recorder) Stop() <-chan struct{}                 { return nil }

func (r *recorder) Confirm(context.Context, string, *cluster.Plan) error {
	r.record("confirm")
	return r.confirm()
}

// want checks the calls since it was last called.
func (r *recorder) want(t *testing.T, calls ...string) {
	t.Helper()
	if !slices.Equal(r.calls, calls) {
		t.Errorf("the UI got %q, want %q", r.calls, calls)
	}
	r.calls = nil
}

func setUp(t *testing.T) (*app.App, *cloud, *recorder) {
	t.Helper()
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", "")
	t.Setenv("STRAKE_CACHE_DIR", t.TempDir())
	c, ui := &cloud{}, &recorder{confirm: func() error { return nil }}
	definition := provider.Definition{
		Rules: config.Rules{Name: "local", Honours: []config.Feature{config.FeatureCount}},
		Open:  func(provider.Env) (provider.Provider, error) { return c, nil },
	}
	return &app.App{
		Providers: []provider.Definition{definition}, Path: filepath.Join(t.TempDir(), "absent.yaml"), Content: []byte(content),
		Redactor: new(secret.Redactor), UI: ui,
	}, c, ui
}

func wantState(t *testing.T, a *app.App, want bool) {
	t.Helper()
	got, err := a.HasState(t.Context())
	testenv.Must(t, err)
	if got != want {
		t.Errorf("HasState is %t, want %t", got, want)
	}
}

func TestApplyAndDestroyAskOnlyWhenThereAreChanges(t *testing.T) {
	a, _, ui := setUp(t)
	request := cluster.Request{Until: engine.Infrastructure}
	testenv.Must(t, a.Apply(t.Context(), request))
	ui.want(t, "plan", "show", "confirm", "apply", "finish")
	wantState(t, a, true)
	testenv.Must(t, a.Apply(t.Context(), request))
	ui.want(t, "plan", "show")

	a.Redactor.Add("hunter2secret")
	kept, err := a.Destroy(t.Context())
	testenv.Must(t, err)
	ui.want(t, "plan", "show", "confirm", "apply", "finish")
	if !slices.Equal(kept, []string{"the volume of [redacted]"}) {
		t.Errorf("destroy kept %q", kept)
	}
	wantState(t, a, false)
	_, err = a.Destroy(t.Context())
	testenv.Must(t, err)
	ui.want(t, "plan", "nothing")
}

func TestADeclinedApplyChangesNothing(t *testing.T) {
	a, c, ui := setUp(t)
	declined := errors.New("declined")
	ui.confirm = func() error { return declined }
	if err := a.Apply(t.Context(), cluster.Request{Until: engine.Infrastructure}); !errors.Is(err, declined) || len(c.machines) > 0 {
		t.Errorf("apply returned %v, and made %d machines", err, len(c.machines))
	}
	ui.want(t, "plan", "show", "confirm")
	wantState(t, a, false)
}

func TestApplyHoldsTheLockAtThePromptAndPlanNeedsNone(t *testing.T) {
	a, _, ui := setUp(t)
	request := cluster.Request{Until: engine.Infrastructure}
	ui.confirm = func() error {
		_, err := a.Destroy(t.Context())
		if _, locked := errors.AsType[*state.LockedError](err); !locked || !strings.Contains(err.Error(), "`strake apply`") {
			t.Errorf("a destroy during the apply returned %v", err)
		}
		_, err = a.Plan(t.Context(), request)
		return err
	}
	testenv.Must(t, a.Apply(t.Context(), request))
}

func TestAFailedReplacementNamesItsStepAndWarnsOfRepeatingIt(t *testing.T) {
	a, c, ui := setUp(t)
	testenv.Must(t, a.Apply(t.Context(), cluster.Request{Until: engine.Infrastructure}))
	c.createErr = errors.New("no capacity")
	err := a.Apply(t.Context(), cluster.Request{Until: engine.Infrastructure, Replace: []string{"demo-a-1"}})
	testenv.WantError(t, err, "machine/demo-a-1", "no capacity", "1 failed")
	if _, ok := errors.AsType[*app.StepsError](err); !ok {
		t.Errorf("the error is a %T", err)
	}
	if last := ui.calls[len(ui.calls)-1]; !strings.Contains(last, "Leave out --replace") {
		t.Errorf("the UI was last given %q", last)
	}
}
