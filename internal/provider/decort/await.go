package decort

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"time"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/decort/api"
	"github.com/strake-k8s/strake/internal/wait"
)

// limited joins acts into one step, under one time limit.
func (m *Manager) limited(operation string, own v1.Duration, acts []engine.Act) engine.Act {
	return func(ctx context.Context, step *engine.Step) error {
		return within(ctx, operation, m.limit(own, 30*time.Minute), func(ctx context.Context) error {
			for _, act := range acts {
				if err := act(ctx, step); err != nil {
					return err
				}
			}
			return nil
		})
	}
}

func (m *Manager) creating(acts ...engine.Act) engine.Act {
	return m.limited("create", m.Timeouts.Create, acts)
}

func (m *Manager) updating(acts ...engine.Act) engine.Act {
	return m.limited("update", m.Timeouts.Update, acts)
}

func (m *Manager) deleting(acts ...engine.Act) engine.Act {
	return m.limited("delete", m.Timeouts.Delete, acts)
}

// untilLimit leaves the end of a wait to the step's time limit.
const untilLimit = time.Duration(math.MaxInt64)

// await looks at the cluster until a condition holds.
func (m *Manager) await(ctx context.Context, step *engine.Step, patience time.Duration, holds func(snapshot) bool) (now snapshot, err error) {
	ctx, cancel := step.Waiting(ctx)
	defer cancel()
	var missing error
	backoff := wait.Backoff{Timeout: patience, Interval: m.pace.Poll, Report: func(err error) {
		missing = err
		step.Note(err.Error())
	}}
	err = backoff.Until(ctx, func(ctx context.Context) (err error) {
		switch now, err = m.look(ctx); {
		case ctx.Err() != nil && err != nil:
			return err
		case api.Uncertain(err), api.Is(err, http.StatusServiceUnavailable, http.StatusTooManyRequests):
		case err != nil:
			return wait.Final(err)
		case holds(now):
			return nil
		default:
			err = errors.New(now.condition())
		}
		return err
	})
	if errors.Is(err, context.DeadlineExceeded) && missing != nil {
		err = missing
	}
	return now, err
}

// write is one change to the cluster.
type write struct {
	// done tells whether the change has been made. It is nil for one that cannot be read back, and can be repeated.
	done func(*api.Cluster) bool
	send func(context.Context, *api.Cluster) (api.TaskID, error)
}

// sending returns the send of a change that depends on the cluster as it then is.
func (m *Manager) sending(change func(*api.Cluster) api.Change) func(context.Context, *api.Cluster) (api.TaskID, error) {
	return func(ctx context.Context, now *api.Cluster) (api.TaskID, error) {
		return m.client.Send(ctx, now.ID, change(now))
	}
}

// ensure makes a change unless it has been made, and returns the cluster after it.
func (m *Manager) ensure(ctx context.Context, step *engine.Step, change api.Change, done func(*api.Cluster) bool) (*api.Cluster, error) {
	return m.sendWrite(ctx, step, write{done: done, send: m.sending(func(*api.Cluster) api.Change { return change })})
}

// sendWrite sends a write once the cluster is idle, and waits for its effect. It never repeats a write that may have taken
// effect.
func (m *Manager) sendWrite(ctx context.Context, step *engine.Step, w write) (*api.Cluster, error) {
	now, err := m.await(ctx, step, untilLimit, snapshot.idle)
	switch {
	case err != nil, w.done != nil && w.done(now.Cluster):
		return now.Cluster, err
	case now.gone():
		return nil, errors.New("the cluster has been deleted meanwhile: plan again")
	}
	task, err := w.send(ctx, now.Cluster)
	if api.Is(err, http.StatusConflict) {
		if now, lookErr := m.look(ctx); lookErr == nil && !now.idle() {
			return m.sendWrite(ctx, step, w)
		}
	}
	if api.Uncertain(err) && w.done != nil {
		if _, unseen := m.await(ctx, step, m.pace.Lag, func(s snapshot) bool { return !s.idle() || w.done(s.Cluster) }); unseen == nil {
			err = nil
		}
	}
	if err != nil {
		return nil, err
	}
	return m.outcome(ctx, step, task, w.done)
}

// outcome journals a write's task, and waits for its end.
func (m *Manager) outcome(ctx context.Context, step *engine.Step, task api.TaskID, done func(*api.Cluster) bool) (*api.Cluster, error) {
	if err := m.amend(func(r *record) { r.Task = task }); err != nil {
		return nil, err
	}
	now, err := m.await(ctx, step, untilLimit, func(s snapshot) bool {
		return task != "" && s.failure != "" || s.idle() && (done == nil || done(s.Cluster))
	})
	if err == nil && task != "" && now.failure != "" {
		err = taskFailed(now)
	}
	return now.Cluster, err
}

func taskFailed(now snapshot) error {
	return fmt.Errorf("the platform's task failed: %s. Fix the cause, then apply again", now.failure)
}
