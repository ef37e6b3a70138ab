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

// Progress shows an apply: on a terminal as a live line for each running step, elsewhere as plain lines.
type Progress struct {
	screen Screen
	redact func(string) string
	total  int
	began  time.Time
	stop   chan struct{}

	mu      sync.Mutex
	running []*engine.Step
	notes   map[*engine.Step]string
	ended   int
	// drawn is the number of live lines on the screen.
	drawn int
}

// Progress starts showing an apply of total steps. Close ends that.
func (s Screen) Progress(total int, redact func(string) string) *Progress {
	p := &Progress{
		screen: s, redact: redact, total: total, began: time.Now(),
		stop: make(chan struct{}), notes: map[*engine.Step]string{},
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
	p.running = append(p.running, step)
	p.plainf("%s: started", label(step))
}

// Noted implements engine.Progress.
func (p *Progress) Noted(step *engine.Step, note string) {
	note = OneLine(p.redact(note))
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.notes[step] != note {
		p.notes[step] = note
		p.plainf("%s: %s", label(step), note)
	}
}

// Ended implements engine.Progress.
func (p *Progress) Ended(step *engine.Step, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running = slices.DeleteFunc(p.running, func(other *engine.Step) bool { return other == step })
	delete(p.notes, step)
	p.ended++
	outcome := "done in"
	if err != nil {
		outcome = "failed after"
	}
	p.plainf("%s: %s %s (%d/%d)", label(step), outcome, seconds(step.Took()), p.ended, p.total)
	if p.screen.Terminal() {
		p.draw(fmt.Sprintf("%s %s %s\n", p.screen.Mark(err == nil), label(step), p.screen.paint(dim, seconds(step.Took()))))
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
	if len(p.running) == 0 {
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
	for _, step := range p.running[:min(len(p.running), max(height-2, 0))] {
		head := fit(fmt.Sprintf("%c %s", spinner[int(elapsed/(100*time.Millisecond))%len(spinner)], label(step)))
		whole := fit(head + " " + seconds(time.Since(step.Began)) + " " + p.notes[step])
		lines = append(lines, head+p.screen.paint(dim, whole[len(head):]))
	}
	summary := fmt.Sprintf("%d of %d steps done, %d running, %s", p.ended, p.total, len(p.running), seconds(elapsed))
	lines = append(lines, p.screen.paint(bold, fit(summary)))
	fmt.Fprint(p.screen, p.erase()+lasting+strings.Join(lines, "\n")+"\n")
	p.drawn = len(lines)
}

// Close ends the display, and says where the time went if there is a result.
func (p *Progress) Close(result *engine.Result) {
	close(p.stop)
	if result == nil || result.Err() != nil {
		return
	}
	total := time.Since(p.began)
	p.Aside(func() {
		p.screen.Linef("\nDone in %s.", seconds(total))
		slow := slices.DeleteFunc(slices.Clone(result.CriticalPath), func(step *engine.Step) bool { return step.Took() < total/50 })
		if len(slow) > 1 {
			p.screen.Linef("The time went into these steps, each of which waited for the one before:")
			for _, step := range slow {
				p.screen.Linef("  %7s  %s", seconds(step.Took()), label(step))
			}
		}
	})
}
