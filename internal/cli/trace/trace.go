// Package trace records a command's steps in Chrome's trace format, which ui.perfetto.dev shows.
package trace

import (
	"bufio"
	"encoding/json"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/strake-k8s/strake/internal/engine"
)

// The fixed rows. Steps use the rows below, and share one if they do not overlap.
const (
	commandRow = iota
	criticalRow
	firstStepRow
)

type slice struct {
	name, category string
	row            int
	// ended is zero while the slice is open.
	began, ended time.Time
	err          error
	critical     bool
	// note is the slice of a step's latest note.
	note *slice
}

// Trace is an engine.Progress. It is safe for concurrent use.
type Trace struct {
	began time.Time

	mu     sync.Mutex
	slices []*slice
	steps  map[*engine.Step]*slice
	busy   []bool
}

// New starts a trace.
func New() *Trace { return &Trace{began: time.Now(), steps: map[*engine.Step]*slice{}} }

func (t *Trace) add(s slice) *slice {
	t.slices = append(t.slices, &s)
	return &s
}

// Phase begins a slice for work outside the steps.
func (t *Trace) Phase(name string) (end func(error)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.add(slice{name: name, category: "phase", row: commandRow, began: time.Now()})
	return func(err error) {
		t.mu.Lock()
		defer t.mu.Unlock()
		s.ended, s.err = time.Now(), err
	}
}

// Began implements engine.Progress.
func (t *Trace) Began(step *engine.Step) {
	t.mu.Lock()
	defer t.mu.Unlock()
	free := slices.Index(t.busy, false)
	if free < 0 {
		free, t.busy = len(t.busy), append(t.busy, false)
	}
	t.busy[free] = true
	// The times are taken under the lock, so that slices in one row never overlap.
	t.steps[step] = t.add(slice{
		name: string(step.Action) + " " + string(step.Address), category: "step", row: firstStepRow + free, began: time.Now(),
	})
}

// Noted implements engine.Progress. A note lasts until the next.
func (t *Trace) Noted(step *engine.Step, note string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s, now := t.steps[step], time.Now()
	if !s.ended.IsZero() || s.note != nil && s.note.name == note {
		return
	}
	if s.note != nil {
		s.note.ended = now
	}
	s.note = t.add(slice{name: note, category: "note", row: s.row, began: now})
}

// Ended implements engine.Progress.
func (t *Trace) Ended(step *engine.Step, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.steps[step]
	s.ended, s.err, t.busy[s.row-firstStepRow] = time.Now(), err, false
	if s.note != nil {
		s.note.ended = s.ended
	}
}

// MarkCritical marks the steps of a critical path, and repeats them in a row of their own.
func (t *Trace) MarkCritical(path []*engine.Step) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, step := range path {
		s, recorded := t.steps[step]
		if !recorded {
			continue
		}
		s.critical = true
		t.add(slice{name: s.name, category: "critical", row: criticalRow, began: s.began, ended: s.ended})
	}
}

type event struct {
	Name     string `json:"name"`
	Category string `json:"cat,omitempty"`
	Phase    string `json:"ph"`
	// Start and Duration are in microseconds.
	Start    int64   `json:"ts"`
	Duration int64   `json:"dur"`
	Process  int     `json:"pid"`
	Row      int     `json:"tid"`
	Details  details `json:"args,omitzero"`
}

type details struct {
	Name       string `json:"name,omitempty"`
	Error      string `json:"error,omitempty"`
	Critical   bool   `json:"critical,omitempty"`
	Unfinished bool   `json:"unfinished,omitempty"`
}

// JSON returns the trace so far. Its texts pass through redact only now, when the most secrets are known.
func (t *Trace) JSON(redact func(string) string) ([]byte, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var events []event
	for row := range firstStepRow + len(t.busy) {
		name := []string{"command", "critical path", "steps"}[min(row, firstStepRow)]
		events = append(events, event{Name: "thread_name", Phase: "M", Process: 1, Row: row + 1, Details: details{Name: name}})
	}
	now := time.Now()
	for _, s := range t.slices {
		e := event{Name: redact(s.name), Category: s.category, Phase: "X", Process: 1, Row: s.row + 1}
		e.Details = details{Critical: s.critical, Unfinished: s.ended.IsZero()}
		if s.err != nil {
			e.Details.Error = redact(s.err.Error())
		}
		ended := s.ended
		if ended.IsZero() {
			ended = now
		}
		e.Start = s.began.Sub(t.began).Microseconds()
		e.Duration = ended.Sub(t.began).Microseconds() - e.Start
		events = append(events, e)
	}
	return json.Marshal(map[string][]event{eventsKey: events})
}

const eventsKey = "traceEvents"

// Is reports whether r starts as the output of JSON does.
func Is(r io.Reader) bool {
	const prefix = `{"` + eventsKey + `"`
	start, _ := bufio.NewReader(r).Peek(len(prefix))
	return string(start) == prefix
}
