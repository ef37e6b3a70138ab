package engine_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/state"
)

// turns returns two changes and one that has none, a barrier after them, and a change after that.
func (r *recorder) turns() []engine.Resource {
	then := r.resource("node/then", engine.Delete, 0)
	then.After = []engine.Address{"turn/1"}
	return []engine.Resource{
		then,
		r.resource("node/quick", engine.Update, time.Second),
		r.resource("node/slow", engine.Delete, time.Minute),
		r.resource("node/same", engine.None, 0, "host/slowest"),
		r.resource("host/slowest", engine.Update, time.Hour),
		{Address: "turn/1", Layer: engine.Hosts, Barrier: true, After: []engine.Address{"node/quick", "node/slow", "node/same"}},
	}
}

func TestABarrierStandsForTheChangesBeforeIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r recorder
		if plan := mustPlan(t, r.turns()...); plan.Steps() != 4 || len(plan.Changes) != 4 {
			t.Fatalf("the barrier shows among %+v", plan.Changes)
		}
		r.apply(t, nil, r.turns(), "update node/quick", "delete node/slow", "delete node/then", "update host/slowest")
	})
}

func TestAFailureStopsAtABarrier(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r recorder
		resources := r.turns()
		resources[1].Up = act(func(*engine.Step) error { return errKilled })
		if result := r.apply(t, nil, resources, "delete node/slow", "update host/slowest"); result.NotRun != 1 || result.Interrupted {
			t.Fatalf("the result is %+v", result)
		}
	})
}

func TestAllMachinesBootFirstAndEachHostIsThenFinishedInOneGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const nodes = 300
		began := make([][3]time.Time, nodes)
		var resources []engine.Resource
		for i := range nodes {
			var needs []engine.Address
			for j, layer := range []engine.Layer{engine.Infrastructure, engine.Hosts, engine.Hosts} {
				address := engine.At(fmt.Sprint("step", j), fmt.Sprint(i))
				resources = append(resources, engine.Resource{
					Address: address, Layer: layer, Needs: needs, Diff: engine.Diff{Action: engine.Update},
					Up: act(func(step *engine.Step) error { began[i][j] = step.Began; time.Sleep(time.Second); return nil }),
				})
				needs = []engine.Address{address}
			}
		}
		result, err := mustPlan(t, resources...).Apply(t.Context(), state.Memory(), silent{}, nil)
		if err != nil || result.Done != len(resources) {
			t.Fatalf("%+v, %v", result, err)
		}
		lastBoot := began[nodes-1][0]
		for i, at := range began {
			if at[0].After(lastBoot) || at[1].Before(lastBoot) || at[2].Sub(at[1]) != time.Second {
				t.Fatalf("the steps of node %d began at %v, and the last machine at %v", i, at, lastBoot)
			}
		}
	})
}
