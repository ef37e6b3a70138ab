package engine_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/state"
	"github.com/strake-k8s/strake/internal/testenv"
)

type unwatched struct{}

func (unwatched) Began(*engine.Step)         {}
func (unwatched) Noted(*engine.Step, string) {}
func (unwatched) Ended(*engine.Step, error)  {}

func TestAnIntentEndsWithARefusalUnlessAnEarlierRunMayHaveMadeItsObject(t *testing.T) {
	store, refusal := state.Memory(), fmt.Errorf("create: %w", engine.NothingMade{Err: errors.New("403")})
	for i, run := range []struct {
		failure error
		intents int
	}{{refusal, 0}, {errors.New("no reply"), 1}, {refusal, 1}} {
		plan, err := engine.NewPlan("demo", []engine.Resource{{
			Address: "network/demo", Layer: engine.Infrastructure, Diff: engine.Diff{Action: engine.Create},
			Up: func(context.Context, *engine.Step) error { return run.failure },
		}}, engine.Infrastructure)
		testenv.Must(t, err)
		result, err := plan.Apply(t.Context(), store, unwatched{}, nil)
		testenv.Must(t, err)
		if got := engine.Intents.Keys(store); !errors.Is(result.Err(), run.failure) || len(got) != run.intents {
			t.Errorf("run %d ended with %v and the intents %q", i, result.Err(), got)
		}
	}
}
