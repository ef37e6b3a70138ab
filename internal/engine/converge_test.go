package engine_test

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/state"
)

// TestMain fixes the seed. -rapid.seed and -rapid.checks explore further.
func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "500")); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func thing(i int) engine.Address { return engine.At("thing", fmt.Sprint(i)) }

// drawGraph returns, for each object, those that it needs.
func drawGraph(t *rapid.T) [][]engine.Address {
	graph := make([][]engine.Address, rapid.IntRange(1, 10).Draw(t, "objects"))
	for i := range graph {
		for j := range i {
			if rapid.IntRange(0, 3).Draw(t, "edge") == 0 {
				graph[i] = append(graph[i], thing(j))
			}
		}
	}
	return graph
}

func drawFile(t *rapid.T, graph [][]engine.Address) file {
	f := file{}
	for i, needs := range graph {
		lacks := slices.ContainsFunc(needs, func(need engine.Address) bool { _, ok := f[need]; return !ok })
		if lacks || rapid.IntRange(0, 5).Draw(t, "left out") == 0 {
			continue
		}
		f[thing(i)] = spec{
			needs: needs, image: rapid.IntRange(0, 1).Draw(t, "image"), size: rapid.IntRange(0, 1).Draw(t, "size"),
			upFirst: rapid.Bool().Draw(t, "up first"),
		}
	}
	return f
}

// For any graph, any series of edits and any crash points, the next apply converges and destroy leaves nothing.
func TestApplyConvergesAfterAnyCrash(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			w := newWorld()
			w.idempotent = rapid.Bool().Draw(t, "the API has tokens")
			w.lag = time.Duration(rapid.IntRange(0, 1).Draw(t, "listings lag")) * 5 * time.Second
			graph := drawGraph(t)
			for _, f := range []file{drawFile(t, graph), drawFile(t, graph), {}} {
				// The run that is killed may be for another file than the one that follows it.
				for _, killed := range rapid.SliceOfN(rapid.SampledFrom([]file{f, drawFile(t, graph)}), 0, 3).Draw(t, "killed runs") {
					if err := w.apply(t.Context(), killed, rapid.IntRange(0, 40).Draw(t, "crash point")); err != nil && !errors.Is(err, errKilled) {
						t.Fatal(err)
					}
				}
				if err := errors.Join(w.apply(t.Context(), f, -1), w.mismatch(f)); err != nil {
					t.Fatal(err)
				}
				store, err := state.Read(w)
				if err != nil {
					t.Fatal(err)
				}
				if plan, err := w.plan(t.Context(), store, f); err != nil || !plan.Empty() {
					t.Fatalf("the second plan is %+v, %v", plan, err)
				}
			}
		})
	})
}

func TestKillAroundEveryCallWhileListingsLag(t *testing.T) {
	f := file{
		"network/a": {},
		"machine/a": {needs: []engine.Address{"network/a"}},
		"machine/b": {needs: []engine.Address{"network/a"}},
	}
	for name, next := range map[string]file{"apply again": f, "destroy": {}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				point := 0
				for killed := true; killed; point++ {
					w := newWorld()
					w.lag = 5 * time.Second
					killed = w.apply(t.Context(), f, point) != nil
					if err := errors.Join(w.apply(t.Context(), next, -1), w.mismatch(next)); err != nil {
						t.Fatalf("killed at point %d: %v", point, err)
					}
				}
				// Three creates, each between two journal entries, have eighteen points.
				if point < 18 {
					t.Fatalf("only %d points were tried", point)
				}
			})
		})
	}
}

func TestCutOffCreateKeepsItsToken(t *testing.T) {
	store := state.Memory()
	var tokens []string
	for _, outcome := range []error{errKilled, nil, nil} {
		r := engine.Resource{Address: "machine/a", Layer: engine.Infrastructure, Diff: engine.Diff{Action: engine.Create}}
		r.Up = act(func(step *engine.Step) error {
			if intent, _ := engine.Intents.Get(store, "machine/a"); intent.Token != step.Token {
				t.Errorf("the journal has %q while the step has %q", intent.Token, step.Token)
			}
			tokens = append(tokens, step.Token)
			return outcome
		})
		if _, err := mustPlan(t, r).Apply(t.Context(), store, silent{}, nil); err != nil {
			t.Fatal(err)
		}
	}
	if tokens[0] == "" || tokens[0] != tokens[1] || tokens[1] == tokens[2] {
		t.Fatalf("want one token until the create succeeds and a new one after; got %q", tokens)
	}
}
