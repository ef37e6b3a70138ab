package decort

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
)

// Converge makes or changes the cluster under one time limit, for a caller that has no engine. It never replaces the
// cluster, and makes none in place of one that it was given.
func (m *Manager) Converge(ctx context.Context, note func(string)) error {
	adopted := m.ID() != 0
	operation, limit := "create", m.Timeouts.Create
	if adopted {
		operation, limit = "update", m.Timeouts.Update
	}
	return within(ctx, operation, m.limit(limit, 30*time.Minute), func(ctx context.Context) error {
		for range 3 {
			if err := m.Survey(ctx); err != nil {
				return err
			}
			changes, err := m.Plan(provider.Request{})
			if err != nil {
				return err
			}
			if adopted && changes.Fresh {
				return fmt.Errorf("the cluster would have to be made anew (%s): plan again", cmp.Or(changes.Resources[0].Reason, "it does not exist"))
			}
			if err := run(ctx, changes, note); err != nil || !changes.Partial {
				return err
			}
		}
		return errors.New("the cluster does not stay running: " + m.seen.condition())
	})
}

// Destroy deletes the cluster that Read saw unless it is protected, for a caller that has no engine.
func (m *Manager) Destroy(ctx context.Context, note func(string)) error {
	changes, err := m.Plan(provider.Request{Destroy: true})
	if err != nil {
		return err
	}
	return run(ctx, changes, note)
}

func run(ctx context.Context, changes provider.Changes, note func(string)) error {
	for _, r := range changes.Resources {
		for _, act := range []engine.Act{r.Down, r.Up} {
			if act == nil {
				continue
			}
			if err := act(ctx, engine.Aside(note)); err != nil {
				return fmt.Errorf("%s %s: %w", r.Action, r.Address, err)
			}
		}
	}
	return nil
}
