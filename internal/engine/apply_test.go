package engine_test

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/state"
)

func act(do func(*engine.Step) error) engine.Act {
	return func(_ context.Context, step *engine.Step) error { return do(step) }
}

func mustPlan(t *testing.T, resources ...engine.Resource) *engine.Plan {
	t.Helper()
	plan, err := engine.NewPlan("demo", resources, engine.Addons)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

// recorder makes resources whose steps take a time and leave a trace.
type recorder struct {
	mu    sync.Mutex
	steps []string
}

func (r *recorder) resource(address engine.Address, action engine.Action, takes time.Duration, needs ...engine.Address) engine.Resource {
	do := act(func(step *engine.Step) error {
		time.Sleep(takes)
		r.mu.Lock()
		defer r.mu.Unlock()
		r.steps = append(r.steps, string(step.Action)+" "+string(step.Address))
		return nil
	})
	return engine.Resource{Address: address, Layer: engine.Hosts, Needs: needs, Diff: engine.Diff{Action: action}, Up: do, Down: do}
}

func (r *recorder) apply(t *testing.T, stop <-chan struct{}, resources []engine.Resource, want ...string) *engine.Result {
	t.Helper()
	result, err := mustPlan(t, resources...).Apply(t.Context(), state.Memory(), silent{}, stop)
	if err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(r.steps, want) {
		t.Fatalf("ran %q, want %q", r.steps, want)
	}
	return result
}

func TestNoBarrierBetweenLayers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r recorder
		result := r.apply(t, nil, []engine.Resource{
			r.resource("machine/slow", engine.Create, time.Minute),
			r.resource("machine/quick", engine.Create, time.Second),
			r.resource("host/slow", engine.None, 0, "machine/slow"),
			r.resource("node/slow", engine.Create, time.Second, "host/slow"),
			r.resource("node/quick", engine.Create, time.Second, "machine/quick"),
		}, "create machine/quick", "create node/quick", "create machine/slow", "create node/slow")
		path := result.CriticalPath
		if len(path) != 2 || path[0].Address != "machine/slow" || path[0].Took() != time.Minute || path[1].Address != "node/slow" {
			t.Fatalf("the critical path is %+v", path)
		}
	})
}

func TestFailureStopsOnlyWhatDependsOnIt(t *testing.T) {
	var r recorder
	broken := r.resource("machine/a", engine.Create, 0)
	broken.Up = act(func(*engine.Step) error { return errKilled })
	result := r.apply(t, nil, []engine.Resource{
		broken, r.resource("node/a", engine.Create, 0, "machine/a"),
		r.resource("machine/b", engine.Create, 0), r.resource("node/b", engine.Create, 0, "machine/b"),
	}, "create machine/b", "create node/b")
	if result.Done != 2 || result.NotRun != 1 || result.Interrupted || result.Err().Error() != "create machine/a: killed" {
		t.Fatalf("the result is %+v: %v", result, result.Err())
	}
}

func TestInterruptLetsRunningStepsFinish(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r recorder
		stop := make(chan struct{})
		time.AfterFunc(time.Second, func() { close(stop) })
		result := r.apply(t, stop, []engine.Resource{
			r.resource("machine/a", engine.Create, time.Minute), r.resource("node/a", engine.Create, 0, "machine/a"),
		}, "create machine/a")
		if result.NotRun != 1 || !errors.Is(result.Err(), engine.ErrInterrupted) {
			t.Fatalf("the result is %+v", result)
		}
	})
}

func TestInterruptEndsAMereWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r recorder
		stop := make(chan struct{})
		time.AfterFunc(time.Second, func() { close(stop) })
		waiting := r.resource("host/a", engine.Update, 0)
		waiting.Up = func(ctx context.Context, step *engine.Step) error {
			ctx, done := step.Waiting(ctx)
			defer done()
			<-ctx.Done()
			return context.Cause(ctx)
		}
		if err := r.apply(t, stop, []engine.Resource{waiting}).Err(); !errors.Is(err, engine.ErrInterrupted) {
			t.Fatalf("got %v", err)
		}
	})
}

func TestReplacementOrders(t *testing.T) {
	t.Run("old first", func(t *testing.T) {
		var r recorder
		r.apply(t, nil, []engine.Resource{
			r.resource("machine/a", engine.Replace, 0), r.resource("node/a", engine.Replace, 0, "machine/a"),
		}, "delete node/a", "delete machine/a", "create machine/a", "create node/a")
	})
	t.Run("new first", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			var r recorder
			machine := r.resource("machine/a", engine.Replace, time.Minute)
			node := r.resource("node/a", engine.Replace, time.Second, "host/a")
			machine.UpFirst, node.After = true, []engine.Address{"host/a"}
			r.apply(t, nil, []engine.Resource{machine, r.resource("host/a", engine.Create, 0, "machine/a"), node},
				"create machine/a", "create host/a", "delete node/a", "create node/a", "delete machine/a")
		})
	})
}

func TestBadGraphsAreRefused(t *testing.T) {
	var r recorder
	for want, resources := range map[string][]engine.Resource{
		"a/a → b/b → a/a":                    {r.resource("a/a", engine.Create, 0, "b/b"), r.resource("b/b", engine.Create, 0, "a/a")},
		"two resources have the address a/a": {r.resource("a/a", engine.Create, 0), r.resource("a/a", engine.Create, 0)},
	} {
		if _, err := engine.NewPlan("demo", resources, engine.Addons); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestPlanJSONAndUntil(t *testing.T) {
	plan, err := engine.NewPlan("demo", []engine.Resource{
		{Address: "node/a", Layer: engine.Kubernetes, Diff: engine.Diff{Action: engine.Create}},
		{Address: "host/a", Layer: engine.Hosts, Diff: engine.Diff{Action: engine.Create, Reason: "new"}},
		{Address: "network/a", Layer: engine.Infrastructure},
		{Address: "machine/a", Layer: engine.Infrastructure, Diff: engine.Diff{
			Action: engine.Replace, Reason: "the image changed", Fields: []engine.Field{{Path: "image", From: "x", To: "y"}},
		}},
	}, engine.Hosts)
	if err != nil {
		t.Fatal(err)
	}
	got, err := json.Marshal(plan)
	want := `{"formatVersion":1,"cluster":"demo","changes":[` +
		`{"address":"machine/a","layer":"infrastructure","action":"replace","reason":"the image changed","fields":[{"path":"image","from":"x","to":"y"}]},` +
		`{"address":"host/a","layer":"hosts","action":"create","reason":"new","fields":[]}],` +
		`"summary":{"create":1,"update":0,"replace":1,"delete":0}}`
	if err != nil || string(got) != want {
		t.Fatalf("got %s, %v", got, err)
	}
}

func TestSavedPlanIsRefusedOnceItsObjectsChanged(t *testing.T) {
	simulation := func(id string, a, b engine.Action) *engine.Plan {
		return mustPlan(t,
			engine.Resource{Address: "machine/a", Layer: engine.Infrastructure, Identity: id, Diff: engine.Diff{Action: a}},
			engine.Resource{Address: "machine/b", Layer: engine.Infrastructure, Diff: engine.Diff{Action: b}})
	}
	saved := simulation("i-1", engine.None, engine.Create)
	if err := simulation("i-1", engine.None, engine.Create).Matches(saved.Changes, saved.Identities()); err != nil {
		t.Fatal(err)
	}
	for want, now := range map[string]*engine.Plan{
		"machine/a is not as it was":         simulation("i-2", engine.None, engine.Create),
		"machine/a now needs a change too":   simulation("i-1", engine.Update, engine.Create),
		"machine/b now needs another change": simulation("i-1", engine.None, engine.Replace),
		"machine/b no longer needs":          simulation("i-1", engine.None, engine.None),
	} {
		if err := now.Matches(saved.Changes, saved.Identities()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestSavedPlanIsJudgedByEffectsAndNotByWording(t *testing.T) {
	planOf := func(edit func(*engine.Diff)) *engine.Plan {
		diff := engine.Diff{
			Action: engine.Update, Reason: "it grows", Disruption: "unmounts it", Scope: "/data",
			Fields: []engine.Field{{Path: "size", From: "1", To: "2"}},
		}
		edit(&diff)
		return mustPlan(t, engine.Resource{Address: "disk/a", Layer: engine.Hosts, Diff: diff})
	}
	saved := planOf(func(*engine.Diff) {})
	reworded := planOf(func(d *engine.Diff) { d.Reason, d.Disruption = "its size changed", "takes it offline" })
	if err := reworded.Matches(saved.Changes, saved.Identities()); err != nil {
		t.Error(err)
	}
	for name, edit := range map[string]func(*engine.Diff){
		"action":      func(d *engine.Diff) { d.Action = engine.Replace },
		"field":       func(d *engine.Diff) { d.Fields[0].To = "3" },
		"destructive": func(d *engine.Diff) { d.Destructive = true },
		"disruption":  func(d *engine.Diff) { d.Disruption = "" },
		"scope":       func(d *engine.Diff) { d.Scope = "/data /logs" },
	} {
		if planOf(edit).Matches(saved.Changes, saved.Identities()) == nil {
			t.Errorf("a plan with another %s matches", name)
		}
	}
}
