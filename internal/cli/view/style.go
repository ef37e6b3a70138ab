// Package view shows plans, progress and tables to people.
package view

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"
	"text/tabwriter"
	"time"

	"golang.org/x/term"
)

// style is a colour or weight, as the terminal's code for it.
type style string

const (
	bold   style = "1"
	dim    style = "2"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
)

// Screen is an output that may be a terminal.
type Screen struct {
	to io.Writer
	// fd is that of the terminal, or negative.
	fd     int
	colour bool
	failed *atomic.Pointer[error]
}

// NewScreen finds out what w can show.
func NewScreen(w io.Writer) Screen {
	s := Screen{to: w, fd: -1, failed: &atomic.Pointer[error]{}}
	if file, ok := w.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		s.fd, s.colour = int(file.Fd()), os.Getenv("NO_COLOR") == ""
	}
	return s
}

func (s Screen) Write(data []byte) (int, error) {
	n, err := s.to.Write(data)
	if err != nil {
		s.failed.CompareAndSwap(nil, &err)
	}
	return n, err
}

// Err returns the error of the first write that failed.
func (s Screen) Err() error {
	if err := s.failed.Load(); err != nil {
		return *err
	}
	return nil
}

// Terminal reports whether the output is a terminal.
func (s Screen) Terminal() bool { return s.fd >= 0 }

func (s Screen) paint(with style, text string) string {
	if !s.colour || text == "" {
		return text
	}
	return "\x1b[" + string(with) + "m" + text + "\x1b[0m"
}

// Linef prints one line.
func (s Screen) Linef(format string, args ...any) { fmt.Fprintf(s, format+"\n", args...) }

// Passing shows a temporary line, on a terminal only. The next call replaces it, and empty text erases it.
func (s Screen) Passing(text string) {
	if s.Terminal() {
		fmt.Fprint(s, "\r\x1b[K"+s.paint(dim, fmt.Sprintf("%.*s", cmp.Or(s.width(), 80)-1, text)))
	}
}

// Warning prints a problem that does not stop the command.
func (s Screen) Warning(text string) { s.Wrapf(2, "%s %s", s.paint(yellow, "warning:"), text) }

// Error prints a failure, with its further lines indented.
func (s Screen) Error(text string) {
	s.Wrapf(2, "%s %s", s.paint(red, "error:"), strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n  "))
}

// Mark returns the sign for an outcome.
func (s Screen) Mark(ok bool) string {
	if ok {
		return s.paint(green, "✓")
	}
	return s.paint(red, "✗")
}

// Table prints rows in columns.
func (s Screen) Table(rows [][]string) error {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	if err := table.Flush(); err != nil {
		return err
	}
	for line := range strings.Lines(text.String()) {
		s.Wrapf(4, "%s", strings.TrimRight(line, " \n"))
	}
	return nil
}

// OneLine makes text, which may come from a remote program, safe to show within a line.
func OneLine(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r <= ' ' || r == 0x7f }), " ")
}

func seconds(d time.Duration) string {
	if d >= time.Minute {
		return d.Round(time.Second).String()
	}
	return fmt.Sprintf("%.1fs", d.Seconds())
}
