package view

import "testing"

func TestLinesBreakBetweenWordsAndNotInACommand(t *testing.T) {
	for line, want := range map[string]string{
		"  one two":                             "  one two",
		"  one two three four five":             "  one two three four\n    five",
		"\x1b[2mone two three four\x1b[0m five": "\x1b[2mone two three four\x1b[0m\n    five",
		"first run `strake apply`.":             "first run\n    `strake apply`.",
		"  a-word-that-is-longer-than-a-row b":  "  a-word-that-is-longer-than-a-row\n    b",
	} {
		if got := wrap(line, 4, 20); got != want {
			t.Errorf("%q is wrapped as %q, want %q", line, got, want)
		}
	}
}
