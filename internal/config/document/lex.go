package document

import (
	"errors"
	"strings"

	"github.com/goccy/go-yaml/scanner"
	"github.com/goccy/go-yaml/token"
)

// Unicode noncharacters stand in for characters that the scanner must take as plain text.
const (
	maskedColon rune = 0xFDD0 + iota
	maskedLess
	maskedTab
	// maskedBlock starts the stand-in for a block scalar.
	maskedBlock
)

// mask hides what the scanner gets wrong. Inside braces it splits text at any colon, so that {a: [b:c]} would hold a
// map, and it takes quadratic time over a run of < and over a line with many tabs.
func mask(text string) string {
	const maxTabs = 2 * MaxDepth
	var (
		out      strings.Builder
		previous rune
		tabs     int
	)
	out.Grow(len(text))
	for i, r := range text {
		masked := r
		switch r {
		case ':':
			// After a quote, as in compact JSON, a colon needs no space to end a key.
			if i+1 < len(text) && !strings.ContainsRune(" \t\n,[]{}", rune(text[i+1])) && previous != '"' && previous != '\'' {
				masked = maskedColon
			}
		case '<':
			if strings.HasSuffix(text[:i], "<<") {
				masked = maskedLess
			}
		case '\t':
			if tabs++; tabs > maxTabs {
				masked = maskedTab
			}
		case '\n':
			tabs = 0
		}
		if r != ' ' && r != '\t' && r != '\n' {
			previous = r
		}
		out.WriteRune(masked)
	}
	return out.String()
}

func unmask(text string) string {
	return strings.Map(func(r rune) rune {
		if r >= maskedColon && r <= maskedTab {
			return rune(":<\t"[r-maskedColon])
		}
		return r
	}, text)
}

// lex returns the outline of a text. The scanner cannot be interrupted, and 4 MiB of brackets would cost it most of a
// gigabyte. So it gets ever longer beginnings of the text, and each is held to the limits before the next.
func lex(text string) (*outline, *Mistake) {
	for end, seen := 0, 0; ; {
		end += stride(text[end:], max(maxTokens-seen, MaxValues))
		var s scanner.Scanner
		s.Init(text[:end])
		tokens, err := s.Scan()
		var invalid *scanner.InvalidTokenError
		if errors.As(err, &invalid) {
			tokens = tokens[:len(tokens)-1]
		}
		found, fatal := survey(tokens)
		switch {
		case fatal != nil:
			return nil, fatal
		case end < len(text):
			seen = len(found.tokens)
		case invalid != nil:
			return nil, syntaxMistake(invalid.Token, invalid.Token.Error)
		default:
			return found, nil
		}
	}
}

// stride returns the length of a beginning of text that has no more tokens than about budget.
func stride(text string, budget int) int {
	for i := range len(text) {
		switch c := text[i]; c {
		case ',', ':', '[', ']', '{', '}', '&', '*', '|', '>', '%', '!':
			budget -= 2
		case '"', '\'', '?':
			budget--
		case '\n':
			if i > 0 && text[i-1] != c {
				budget--
			}
		case '-', '#':
			if i == 0 || text[i-1] != c {
				budget--
			}
		}
		if budget < 0 {
			return i
		}
	}
	return len(text)
}

func syntaxMistake(at *token.Token, message string) *Mistake {
	switch {
	case strings.Contains(message, "'\t'"), strings.Contains(message, "tab character"):
		message = "a tab cannot indent a line: use spaces"
	case at != nil && strings.ContainsRune(at.Origin, '\u00a0'):
		message = "there is a no-break space (U+00A0) here: use an ordinary one"
	case at != nil && strings.HasPrefix(strings.TrimSpace(at.Origin), "//"):
		message = "a comment starts with #"
	// The scanner's words for these quote a character of the value.
	case strings.Contains(message, "is a reserved character"):
		message = "a text cannot start with this character: put it in quotes"
	case strings.Contains(message, "invalid tag character"):
		message = "this is not a valid tag; if it is text, put it in quotes"
	case strings.Contains(message, "unknown escape character"):
		message = `a backslash in double quotes starts an escape: write \\, or use single quotes`
	case strings.Contains(message, "cannot assign default value"):
		message = "this tag needs a value; if it is text, put it in quotes"
	case message == "unexpected key name", message == "non-map value is specified":
		message = "a key is expected here, with a colon and a space after it"
	case strings.Contains(message, "value is not allowed in this context"):
		message = "this does not fit with the lines around it: check their indentation, and quote text that has a colon or begins with * or &"
	}
	return &Mistake{position(at), "not valid YAML: " + unmask(message)}
}

func position(of *token.Token) Position {
	if of == nil || of.Position == nil {
		return top
	}
	return Position{Line: max(of.Position.Line, 1), Column: max(of.Position.Column, 1)}
}
