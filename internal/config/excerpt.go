package config

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/strake-k8s/strake/internal/config/document"
	"github.com/strake-k8s/strake/internal/secret"
)

// reach is how many characters an excerpt has on each side of the mistake.
const reach = 100

// show turns mistakes, which are in the file's order, into diagnostics. Of the text they have only punctuation and the
// words that exposes accepts.
func show(file, text string, mistakes []document.Mistake, exposes func(document.Word) bool) Diagnostics {
	all := make(Diagnostics, len(mistakes))
	windows := locate(text, mistakes)
	first := 0
	for word := range document.Words(text) {
		for first < len(windows) && windows[first].to < word.Start {
			first++
		}
		if first == len(windows) {
			break
		}
		if windows[first].from > word.End {
			continue
		}
		if p := (piece{word, shown(word, exposes)}); p.shown != word.Text {
			for i := first; i < len(windows) && windows[i].from <= word.End; i++ {
				windows[i].masked = append(windows[i].masked, p)
			}
		}
	}
	for i, m := range mistakes {
		all[i] = Diagnostic{File: file, Line: m.Line, Column: m.Column, Message: windows[i].message(m.Message)}
		all[i].Source, all[i].Caret = windows[i].excerpt(text)
	}
	return all
}

// piece is a word of the file, and what is shown in its place.
type piece struct {
	document.Word

	shown string
}

func shown(word document.Word, exposes func(document.Word) bool) string {
	switch {
	case word.Role == document.RoleComment:
		return ""
	case len(word.Text) == 1 && strings.ContainsAny(word.Text, "[]{},:"):
		return word.Text
	case word.Role == document.RoleStray, len(word.Text) > longestValue:
		return secret.Mask
	case exposes(word):
		return withoutCredentials(word.Text)
	}
	// A key that lacks its colon, or the space after it, is worth showing without its value.
	if end := strings.IndexAny(word.Text, ": ="); end > 0 && word.Role != document.RoleKey {
		key := word
		if key.Text, key.Role = word.Text[:end], document.RoleBare; exposes(key) {
			return word.Text[:end+1] + secret.Mask
		}
	}
	return secret.Mask
}

// window is the part of a line around a mistake, as offsets in the text.
type window struct {
	from, at, to   int
	cutFrom, cutTo bool
	masked         []piece
}

func locate(text string, mistakes []document.Mistake) []window {
	windows := make([]window, len(mistakes))
	at, here := 0, document.Position{Line: 1, Column: 1}
	// forward returns the offset of the character n further on, or of the line's end.
	forward := func(at, n int) int {
		for ; n > 0 && at < len(text) && text[at] != '\n'; n-- {
			_, size := utf8.DecodeRuneInString(text[at:])
			at += size
		}
		return at
	}
	for i, m := range mistakes {
		for ; here.Line < m.Line; here.Line++ {
			line, _, _ := strings.Cut(text[at:], "\n")
			at, here.Column = min(at+len(line)+1, len(text)), 1
		}
		at, here.Column = forward(at, m.Column-here.Column), m.Column
		w := window{from: at, at: at, to: forward(at, reach)}
		for n := reach; n > 0 && w.from > 0 && text[w.from-1] != '\n'; n-- {
			_, size := utf8.DecodeLastRuneInString(text[:w.from])
			w.from -= size
		}
		w.cutFrom, w.cutTo = w.from > 0 && text[w.from-1] != '\n', w.to < len(text) && text[w.to] != '\n'
		windows[i] = w
	}
	return windows
}

// excerpt returns the window's text, and the mistake's column in it.
func (w window) excerpt(text string) (source string, caret int) {
	var out []rune
	if w.cutFrom {
		out = append(out, '…')
	}
	next := w.from
	add := func(shown string, end int, verbatim bool) {
		if next <= w.at {
			if caret = len(out) + 1; verbatim {
				caret += utf8.RuneCountInString(text[next:min(w.at, end)])
			}
		}
		out, next = append(out, []rune(shown)...), end
	}
	for _, p := range w.masked {
		if start, end := max(p.Start, w.from), min(p.End, w.to); start < end {
			add(text[next:start], start, true)
			add(p.shown, end, false)
		}
	}
	add(text[next:w.to], w.to, true)
	if w.cutTo {
		out = append(out, '…')
	}
	return strings.TrimRight(strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, string(out)), " "), caret
}

var (
	quotation = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
	// parserEcho matches how YAML parsers quote their input.
	parserEcho = regexp.MustCompile(" `[^`]+`| '[^']+'| (?:map\\[|\\[\\]).*")
	oneWord    = regexp.MustCompile(`^"[\w.-]*"$`)
)

// message masks in a message what the excerpt masks at the mistake. Any check may quote the value that it refuses, or a
// part of it, so only a word that is not in the value stays in quotes: a suggestion, say.
func (w window) message(message string) string {
	for _, p := range w.masked {
		// The position of a value in quotes is that of the opening one.
		if w.at < p.Start-1 || w.at >= p.End || p.Role == document.RoleComment {
			continue
		}
		message = quotation.ReplaceAllStringFunc(message, func(found string) string {
			word := strings.Trim(found, `"`)
			if oneWord.MatchString(found) && (strings.Contains(strings.ReplaceAll(p.shown, secret.Mask, ""), word) || !strings.Contains(p.Text, word) && !strings.Contains(p.Text, `\`)) {
				return found
			}
			return strconv.Quote(p.shown)
		})
		if strings.Contains(message, "yaml: ") {
			message = parserEcho.ReplaceAllString(message, " "+secret.Mask)
		}
		if !commonWord.MatchString(p.Text) {
			message = strings.ReplaceAll(message, p.Text, p.shown)
		}
	}
	return new(secret.Redactor).Redact(message)
}

// commonWord matches a value that a message may have among its own words.
var commonWord = regexp.MustCompile(`^(?:.{0,3}|[a-z]{4,7})$`)
