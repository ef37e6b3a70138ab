package cli

import (
	"context"
	"fmt"

	"github.com/strake-k8s/strake/internal/app"
	"github.com/strake-k8s/strake/internal/cli/view"
	"github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/engine"
)

// Planning implements app.UI.
func (inv *invocation) Planning() func(error) { return inv.trace.Phase("observe and plan") }

// ShowPlan implements app.UI.
func (inv *invocation) ShowPlan(plan *cluster.Plan) {
	switch {
	case !plan.Waiting:
		inv.out.Plan(plan.Plan)
	case plan.Empty():
		inv.out.Linef("The machines of %s are stopped. Other edits to the file wait until they run again.", plan.Cluster)
	default:
		inv.out.Plan(plan.Plan)
		inv.out.Linef("With `stopped: true`, other edits to the file wait until the machines run again.")
	}
	inv.showWarnings(plan)
}

// ShowNothingToDestroy implements app.UI.
func (inv *invocation) ShowNothingToDestroy(plan *cluster.Plan) {
	inv.out.Linef("Nothing of %s exists.", plan.Cluster)
	inv.showWarnings(plan)
}

func (inv *invocation) showWarnings(plan *cluster.Plan) {
	for _, warning := range plan.Warnings {
		inv.err.Warning(warning)
	}
}

// Confirm implements app.UI.
func (inv *invocation) Confirm(ctx context.Context, question string, plan *cluster.Plan) error {
	// With stdout redirected, the user has not seen the plan yet.
	if plan != nil && !inv.yes && inv.interactive() && !inv.out.Terminal() {
		inv.err.Plan(plan.Plan)
	}
	return inv.ask(ctx, question)
}

// Announce implements app.UI.
func (inv *invocation) Announce(text string) { fmt.Fprintf(inv.err, "\n%s\n", text) }

// Note implements app.UI.
func (inv *invocation) Note(text string) {
	inv.err.Linef("%s", view.OneLine(inv.redactor.Redact(text)))
}

// Applying implements app.UI.
func (inv *invocation) Applying(plan *cluster.Plan) app.Progress {
	running := &runningApply{
		invocation: inv, display: inv.err.Progress(plan.Steps(), inv.redactor.Redact), stop: make(chan struct{}),
		endPhase: inv.trace.Phase("apply"),
	}
	running.Progress = running.display
	if inv.traceFile.Load() != nil {
		running.Progress = multiProgress{inv.trace, running.display}
	}
	inv.applying.Store(running)
	return running
}

// runningApply shows and traces the steps of one plan. An interrupt closes stop.
type runningApply struct {
	engine.Progress

	invocation *invocation
	display    *view.Progress
	stop       chan struct{}
	endPhase   func(error)
}

func (r *runningApply) Stop() <-chan struct{} { return r.stop }

func (r *runningApply) Finish(result *engine.Result, err error) {
	inv := r.invocation
	r.endPhase(err)
	if result != nil {
		inv.trace.MarkCritical(result.CriticalPath)
	}
	inv.applying.Store(nil)
	r.display.Close(result)
	if err != nil || result.Err() == nil {
		return
	}
	// Failures are shown here, since the error that is returned omits them if the lock was lost.
	for _, failure := range result.Failures {
		inv.fail(failure)
	}
	inv.err.Linef("\n%s", result.Summary())
}
