package view

import (
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"
)

var (
	escapeCode = regexp.MustCompile("\x1b\\[[0-9;]*m")
	// word matches with the spaces before it. A command between backquotes is one word, so that it can be copied.
	word = regexp.MustCompile(" *(`[^`]{1,60}`|[^ ])+")
)

// width returns the terminal's columns, or zero for an output that has no limit.
func (s Screen) width() int {
	if !s.Terminal() {
		return 0
	}
	width, _, _ := term.GetSize(s.fd)
	return width
}

func columns(text string) int { return utf8.RuneCountInString(escapeCode.ReplaceAllString(text, "")) }

// wrap breaks a line between words, and indents its further rows. A word that is longer than a row stays whole.
func wrap(line string, indent, width int) string {
	if width <= 0 || columns(line) <= width {
		return line
	}
	var rows strings.Builder
	used := 0
	for _, next := range word.FindAllString(line, -1) {
		if used > indent && used+columns(next) > width {
			next, used = strings.Repeat(" ", indent)+strings.TrimLeft(next, " "), 0
			rows.WriteString("\n")
		}
		rows.WriteString(next)
		used += columns(next)
	}
	return rows.String()
}

// Wrapf prints one line, which on a terminal goes on in indented rows.
func (s Screen) Wrapf(indent int, format string, args ...any) {
	for line := range strings.SplitSeq(fmt.Sprintf(format, args...), "\n") {
		s.Linef("%s", wrap(line, indent, s.width()))
	}
}
