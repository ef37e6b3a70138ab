package remote

import (
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"
	"unicode"
)

const (
	// keptBytes is far more than is shown, so that the redactor sees whole secrets.
	keptBytes  = 64 << 10
	shownLines = 15
	shownWidth = 1000
)

// markerLine does not take group 0 or 1, which kill would read as its own group or as every process.
var markerLine = regexp.MustCompile(marker + `([2-9]|[1-9]\d+)\n`)

type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) {
	f(p)
	return len(p), nil
}

// output takes what a command prints: stdout from the marker on, and the end of stderr.
type output struct {
	abort func(error)
	// group gets the script's process group, once it has begun.
	group chan string

	mu       sync.Mutex
	to       io.Writer // nil once nothing more may be written
	begun    bool
	preamble []byte
	tail     []byte
	cut      bool
}

func (o *output) stdout(p []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.begun {
		o.preamble = append(o.preamble[max(0, len(o.preamble)-keptBytes):], p...)
		at := markerLine.FindSubmatchIndex(o.preamble)
		if at == nil {
			return
		}
		o.group <- string(o.preamble[at[2]:at[3]])
		o.preamble, p, o.begun = nil, o.preamble[at[1]:], true
	}
	if o.to == nil || len(p) == 0 {
		return
	}
	if _, err := o.to.Write(p); err != nil {
		o.to = nil
		o.abort(fmt.Errorf("write its output: %w", err))
	}
}

func (o *output) stderr(p []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.tail = append(o.tail, p...)
	if excess := len(o.tail) - keptBytes; excess > 0 {
		o.tail, o.cut = o.tail[excess:], true
	}
}

// finish stops all writing, and returns whether the script began and what there is to say if it failed.
func (o *output) finish() (begun bool, stderr string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.to, stderr = nil, string(o.tail)
	if o.cut {
		// The first word may be the end of a secret, which the redactor would not know.
		stderr = strings.TrimLeftFunc(stderr, func(r rune) bool { return !unicode.IsSpace(r) })
	}
	if !o.begun {
		// This is not the script's stdout. nologin and forced commands give their reasons here.
		stderr = string(o.preamble) + "\n" + stderr
	}
	return o.begun, stderr
}

// lastLines returns the end of text, fit for a terminal.
func lastLines(text string) string {
	lines := strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' })
	lines = lines[max(0, len(lines)-shownLines):]
	for i, line := range lines {
		if len(line) > shownWidth {
			line = line[:shownWidth/2] + " ... " + line[len(line)-shownWidth/2:]
		}
		lines[i] = Printable(line)
	}
	return strings.Join(lines, "\n")
}

// Printable drops the characters with which a host could drive the user's terminal.
func Printable(line string) string {
	return strings.Map(func(r rune) rune {
		if r != '\t' && unicode.IsControl(r) {
			return -1
		}
		return r
	}, line)
}
