package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/strake-k8s/strake/internal/engine"
)

// slow is how long a step of a folded row runs before a log, which has no live lines, gets its notes.
const slow = 30 * time.Second

// Progress shows an apply: on a terminal as a live line for each row that is under way, elsewhere as plain lines.
type Progress struct {
	screen  Screen
	redact  func(string) string
	verbose bool
	total   int
	began   time.Time
	stop    chan struct{}

	mu     sync.Mutex
	folded map[engine.Address]*row
	rows   map[*engine.Step]*row
	live   []*row
	ended  int
	// drawn is the number of live lines on the screen.
	drawn int
}

// Progress starts showing an apply. With verbose, every step has a line, and the end says where the time went.
func (s Screen) Progress(plan *engine.Plan, verbose bool, redact func(string) string) *Progress {
	p := &Progress{
		screen: s, redact: redact, verbose: verbose, total: plan.Steps(), began: time.Now(),
		stop: make(chan struct{}), rows: map[*engine.Step]*row{},
	}
	if !verbose {
		p.folded = nodeRows(plan)
	}
	if s.Terminal() {
		go p.animate()
	}
	return p
}

func (p *Progress) animate() {
	tick := time.NewTicker(100 * time.Millisecond)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			p.mu.Lock()
			p.draw("")
			p.mu.Unlock()
		case <-p.stop:
			return
		}
	}
}

func label(step *engine.Step) string { return string(step.Action) + " " + string(step.Address) }

// Began implements engine.Progress.
func (p *Progress) Began(step *engine.Step) {
	p.mu.Lock()
	defer p.mu.Unlock()
	r := cmp.Or(p.folded[step.Address], &row{label: label(step), left: 1})
	p.rows[step], r.running = r, append(r.running, step)
	if r.began.IsZero() {
		r.began, p.live = step.Began, append(p.live, r)
		p.plainf("%s: started", r.label)
	}
}

// Noted implements engine.Progress.
func (p *Progress) Noted(step *engine.Step, note string) {
	note = OneLine(p.redact(note))
	p.mu.Lock()
	defer p.mu.Unlock()
	r := p.rows[step]
	if r == nil || r.note == note || r.folded && !p.screen.Terminal() && time.Since(step.Began) < slow {
		return
	}
	r.note = note
	p.plainf("%s: %s", label(step), note)
}

// Ended implements engine.Progress.
func (p *Progress) Ended(step *engine.Step, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	r := p.rows[step]
	delete(p.rows, step)
	r.running, r.note = slices.DeleteFunc(r.running, func(other *engine.Step) bool { return other == step }), ""
	p.ended++
	name, outcome, took := label(step), "failed after", step.Took()
	if err == nil {
		if r.left--; r.left > 0 {
			return
		}
		name, outcome, took = r.label, "done in", step.Ended.Sub(r.began)
	}
	p.live = slices.DeleteFunc(p.live, func(other *row) bool { return other == r })
	p.plainf("%s: %s %s (%d/%d)", name, outcome, seconds(took), p.ended, p.total)
	if p.screen.Terminal() {
		p.draw(fmt.Sprintf("%s %s %s\n", p.screen.Mark(err == nil), name, p.screen.paint(dim, seconds(took))))
	}
}

func (p *Progress) plainf(format string, args ...any) {
	if !p.screen.Terminal() {
		p.screen.Linef("[%6s] %s", seconds(time.Since(p.began)), fmt.Sprintf(format, args...))
	}
}

// Aside clears the live lines and runs show, which may print or prompt.
func (p *Progress) Aside(show func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	fmt.Fprint(p.screen, p.erase())
	show()
}

func (p *Progress) erase() string {
	lines := p.drawn
	if p.drawn = 0; lines == 0 {
		return ""
	}
	// The first line is erased by itself: tmux copies a screen that is erased from its top into the history.
	return fmt.Sprintf("\r\x1b[%dA\x1b[K\x1b[B\x1b[J\x1b[A", lines)
}

// draw replaces the live lines, in one write, with lasting text and new live lines.
func (p *Progress) draw(lasting string) {
	if len(p.rows) == 0 {
		fmt.Fprint(p.screen, p.erase()+lasting)
		return
	}
	// The cursor goes back up by rows, so no line may wrap or scroll off.
	width, height, _ := term.GetSize(p.screen.fd)
	width, height = cmp.Or(width, 80), cmp.Or(height, 24)
	fit := func(text string) string { return fmt.Sprintf("%.*s", width-1, text) }
	spinner := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
	elapsed := time.Since(p.began)
	var lines []string
	// Where not all fit, those that wait give way.
	live := slices.SortedStableFunc(slices.Values(p.live), func(a, b *row) int {
		if len(p.live) <= height-2 {
			return 0
		}
		return min(len(b.running), 1) - min(len(a.running), 1)
	})
	for _, r := range live[:min(len(live), max(height-2, 0))] {
		head := fit(fmt.Sprintf("%c %s", spinner[int(elapsed/(100*time.Millisecond))%len(spinner)], r.label))
		whole := fit(head + " " + seconds(time.Since(r.began)) + " " + r.doing())
		lines = append(lines, head+p.screen.paint(dim, whole[len(head):]))
	}
	summary := fmt.Sprintf("%d of %d steps done, %d running, %s", p.ended, p.total, len(p.rows), seconds(elapsed))
	lines = append(lines, p.screen.paint(bold, fit(summary)))
	fmt.Fprint(p.screen, p.erase()+lasting+strings.Join(lines, "\n")+"\n")
	p.drawn = len(lines)
}

// Close ends the display, and says how long it took if all went well.
func (p *Progress) Close(result *engine.Result) {
	close(p.stop)
	if result == nil || result.Err() != nil {
		return
	}
	total := time.Since(p.began)
	p.Aside(func() {
		p.screen.Linef("\nDone in %s.", seconds(total))
		long := slices.DeleteFunc(slices.Clone(result.CriticalPath), func(step *engine.Step) bool { return step.Took() < total/50 })
		if p.verbose && len(long) > 1 {
			p.screen.Linef("The time went into these steps, each of which waited for the one before:")
			for _, step := range long {
				p.screen.Linef("  %7s  %s", seconds(step.Took()), label(step))
			}
		}
	})
}
