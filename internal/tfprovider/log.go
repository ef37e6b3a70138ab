package tfprovider

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/strake-k8s/strake/internal/app"
	"github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/secret"
)

// logUI is an app.UI that only logs. Terraform has shown the plan and asked for confirmation already.
type logUI struct {
	to       io.Writer
	redactor *secret.Redactor
}

func (logUI) Planning() func(error) { return func(error) {} }

func (logUI) Confirm(context.Context, string, *cluster.Plan) error { return nil }

func (l logUI) ShowPlan(plan *cluster.Plan) {
	for _, warning := range plan.Warnings {
		l.Note("warning: " + warning)
	}
}

func (l logUI) ShowNothingToDestroy(plan *cluster.Plan) { l.ShowPlan(plan) }

func (l logUI) Announce(text string) { l.Note(text) }

func (l logUI) Note(text string) {
	fmt.Fprintln(l.to, strings.Join(strings.Fields(l.redactor.Redact(text)), " "))
}

func (l logUI) Applying(*cluster.Plan) app.Progress { return &logProgress{log: l} }

type logProgress struct {
	log logUI
	// lastNote has each running step's latest note, since a step that polls repeats it.
	lastNote sync.Map
}

func (p *logProgress) logf(step *engine.Step, format string, args ...any) {
	p.log.Note(fmt.Sprintf("%s %s: %s", step.Action, step.Address, fmt.Sprintf(format, args...)))
}

func (p *logProgress) Began(step *engine.Step) { p.logf(step, "started") }

func (p *logProgress) Noted(step *engine.Step, note string) {
	if last, _ := p.lastNote.Swap(step, note); last != note {
		p.logf(step, "%s", note)
	}
}

func (p *logProgress) Ended(step *engine.Step, err error) {
	p.lastNote.Delete(step)
	if took := step.Took().Round(100 * time.Millisecond); err != nil {
		p.logf(step, "failed after %s: %v", took, err)
	} else {
		p.logf(step, "done in %s", took)
	}
}

// Stop is nil, since Terraform stops an apply by cancelling its context.
func (*logProgress) Stop() <-chan struct{} { return nil }

func (*logProgress) Finish(*engine.Result, error) {}
