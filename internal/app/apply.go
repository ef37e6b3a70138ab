package app

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/engine"
)

const (
	applyQuestion = "Apply these changes?"
	// maxPlans bounds the plans of one apply, so that a node that keeps failing cannot make it loop.
	maxPlans = 3
)

// ErrUnstable means that every plan of an apply was partial: what one plan repaired was down again for the next.
var ErrUnstable = errors.New("part of the cluster keeps becoming unreachable; `strake status` shows which")

// StepsError is an apply whose steps failed or were interrupted. Progress.Finish has been given the same result.
type StepsError struct{ Result *engine.Result }

func (e *StepsError) Error() string {
	var text strings.Builder
	for _, failure := range e.Result.Failures {
		fmt.Fprintln(&text, failure)
	}
	return strings.TrimSpace(text.String() + "\n" + e.Result.Summary())
}

// Apply plans, asks for confirmation, and makes the cluster match the file.
func (a *App) Apply(ctx context.Context, request cluster.Request) error {
	return a.applyFile(ctx, func(ctx context.Context, s session) error { return s.converge(ctx, request) })
}

// ApplySaved applies a saved plan, unless it is stale.
func (a *App) ApplySaved(ctx context.Context, saved *cluster.SavedPlan) error {
	return a.applyFile(ctx, func(ctx context.Context, s session) error {
		plan, err := s.plan(ctx, saved.Request)
		if err != nil {
			return err
		}
		if err := saved.Check(plan); err != nil {
			return err
		}
		return s.confirmAndApply(ctx, plan, applyQuestion)
	})
}

// applyFile wraps withLock for apply, the only operation that may also change how the state is stored.
func (a *App) applyFile(ctx context.Context, do func(context.Context, session) error) error {
	return a.withLock(ctx, "strake apply", func(ctx context.Context, s session) error {
		if err := s.planStateStorage(ctx); err != nil {
			return err
		}
		if err := s.draft.CheckKey(); err != nil {
			return err
		}
		if err := do(ctx, s); err != nil {
			return err
		}
		return s.cluster.RecordFile(ctx)
	})
}

// converge plans and applies. After a partial plan, which only makes machines or the API reachable, it plans the rest.
func (s session) converge(ctx context.Context, request cluster.Request) error {
	request.WaitForNewHosts = true
	for range maxPlans {
		plan, err := s.plan(ctx, request)
		if err != nil {
			return err
		}
		err = s.confirmAndApply(ctx, plan, applyQuestion)
		if _, failed := errors.AsType[*StepsError](err); failed && len(request.Replace) > 0 {
			s.UI.Note("Leave out --replace for a node whose machine was created above, or it is replaced again.")
		}
		if err != nil || !plan.Partial {
			return err
		}
		s.UI.Announce("Planning the rest.")
		request, s.cluster.Storage, s.cluster.Warnings = plan.NextRequest(request), nil, nil
	}
	return ErrUnstable
}

// confirmAndApply shows a plan, asks the question, and runs the steps. Unless the plan is empty, nothing is saved before
// the user agrees.
func (s session) confirmAndApply(ctx context.Context, plan *cluster.Plan, question string) error {
	s.UI.ShowPlan(plan)
	if err := plan.Allowed(); err != nil {
		return err
	}
	if plan.Empty() {
		return s.applyEmpty(ctx, plan)
	}
	if err := s.UI.Confirm(ctx, question, plan); err != nil {
		return err
	}
	if err := s.draft.Save(); err != nil {
		return err
	}
	progress := s.UI.Applying(plan)
	result, err := plan.Apply(ctx, progress, progress.Stop())
	progress.Finish(result, err)
	if err == nil && result.Err() != nil {
		return &StepsError{Result: result}
	}
	return err
}

// applyEmpty brings the state up to date, for a plan with no steps.
func (s session) applyEmpty(ctx context.Context, plan *cluster.Plan) error {
	if err := s.draft.Save(); err != nil {
		return err
	}
	_, err := plan.Apply(ctx, nil, nil)
	return err
}
