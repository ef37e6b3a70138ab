package importer

import (
	"strings"
	"unicode"

	"github.com/strake-k8s/strake/internal/config/document"
)

// Word is a word of a command line, without its quotes.
type Word struct {
	Text string
	// Offset counts the characters before it.
	Offset int
}

// Words splits a line, and reports whether its quotes are closed.
// It follows Python's shlex, in which a # starts a comment even inside a word.
func Words(line string) (words []Word, closed bool) {
	var (
		text    strings.Builder
		quote   rune
		escaped bool
		start   = -1
	)
	for i, r := range []rune(line + " ") {
		switch {
		case escaped:
			if escaped = false; quote == '"' && r != '"' && r != '\\' {
				text.WriteByte('\\')
			}
			text.WriteRune(r)
		case quote == 0 && (r == '#' || r < unicode.MaxASCII && unicode.IsSpace(r)):
			if start >= 0 {
				words = append(words, Word{text.String(), start})
			}
			if text.Reset(); r == '#' || len(words) > document.MaxValues {
				return words, true
			}
			start = -1
			continue
		case r == '\\' && quote != '\'':
			escaped = true
		case r == quote:
			quote = 0
		case quote == 0 && (r == '"' || r == '\''):
			quote = r
		default:
			text.WriteRune(r)
		}
		if start < 0 {
			start = i
		}
	}
	return words, start < 0
}
