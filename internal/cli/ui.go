package cli

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/strake-k8s/strake/internal/app"
	"github.com/strake-k8s/strake/internal/cli/view"
	"github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/engine"
)

// Planning implements app.UI.
func (inv *invocation) Planning() func(error) { return inv.trace.Phase("observe and plan") }

// ShowPlan implements app.UI.
func (inv *invocation) ShowPlan(plan *cluster.Plan) {
	if inv.events != nil {
		inv.events.write(event{Type: "plan", Plan: plan})
		return
	}
	if !plan.Waiting || !plan.Empty() {
		inv.out.Plan(plan.Plan)
	}
	showNotes(inv.out, plan)
	inv.showWarnings(plan)
}

func showNotes(screen view.Screen, plan *cluster.Plan) {
	for _, note := range planNotes(plan) {
		screen.Wrapf(4, "%s", note)
	}
}

// planNotes returns the lines that follow a plan's summary.
func planNotes(plan *cluster.Plan) (notes []string) {
	switch {
	case plan.Waiting && plan.Empty():
		notes = append(notes, "The machines of "+plan.Cluster+" are stopped. Other edits to the file wait until they run again.")
	case plan.Waiting:
		notes = append(notes, "With `stopped: true`, other edits to the file wait until the machines run again.")
	}
	return append(notes, plan.Cost.Lines()...)
}

// ShowNothingToDestroy implements app.UI.
func (inv *invocation) ShowNothingToDestroy(plan *cluster.Plan) {
	if inv.events != nil {
		inv.ShowPlan(plan)
		return
	}
	inv.out.Linef("Nothing of %s exists.", plan.Cluster)
	showNotes(inv.out, plan)
	inv.showWarnings(plan)
}

func (inv *invocation) showWarnings(plan *cluster.Plan) {
	for _, warning := range plan.Warnings {
		inv.err.Warning(warning)
	}
}

// Confirm implements app.UI.
func (inv *invocation) Confirm(ctx context.Context, question string, plan *cluster.Plan) error {
	// With stdout redirected or in JSON, the user has not seen the plan yet.
	if plan != nil && !inv.yes && inv.interactive() && (!inv.out.Terminal() || inv.events != nil) {
		inv.err.Plan(plan.Plan)
		showNotes(inv.err, plan)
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
	screen := inv.err
	if inv.events != nil {
		screen = view.NewScreen(io.Discard)
	}
	if slices.ContainsFunc(plan.Changes, func(c engine.Change) bool {
		return c.Address == engine.At("cluster", plan.Cluster) && c.Action == engine.Create
	}) {
		inv.made = plan.Cluster
	}
	running := &runningApply{
		invocation: inv, display: screen.Progress(plan.Plan, inv.verbose, inv.redactor.Redact), stop: make(chan struct{}),
		endPhase: inv.trace.Phase("apply"),
	}
	listeners := multiProgress{running.display}
	if inv.traceFile.Load() != nil {
		listeners = append(listeners, inv.trace)
	}
	if inv.events != nil {
		listeners = append(listeners, inv.events)
	}
	running.Progress = listeners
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
