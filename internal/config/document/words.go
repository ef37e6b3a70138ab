package document

import (
	"iter"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/strake-k8s/strake/internal/secret"
)

// Role is the part that a word plays.
type Role int

// The roles.
const (
	// RoleStray is text that fits nowhere, or that has several lines.
	RoleStray Role = iota
	RoleKey
	RoleValue
	// RoleBare is an entry of a map in braces that has no colon.
	RoleBare
	RoleComment
)

// Word is a piece of a file that is not white space or punctuation.
type Word struct {
	// Start and End are offsets in the text. They leave out the quotes.
	Start, End int
	Text       string
	Role       Role

	under *step
}

// Item stands in a path for an item of a list.
const Item = "[]"

// Continued stands in a path after a key that has a value on its line, and yet has further lines indented below it.
const Continued = "..."

// Path returns the keys that lead to the word. A key is not part of its own path.
func (w Word) Path() []string {
	var path []string
	for s := w.under; s != nil; s = s.above {
		path = append(path, s.key)
	}
	slices.Reverse(path)
	return path
}

var nameShape = regexp.MustCompile(`^[\pL\pN_./*<-]+$`)

// IsName reports whether a key is a plain name, and so can be shown.
func IsName(key string) bool {
	return utf8.RuneCountInString(key) <= 80 && nameShape.MatchString(key) && !secret.Holds(key)
}

// step is a key or a list that is open.
type step struct {
	above *step
	key   string
	depth int
	// column is that of the key or the dash. In brackets it is that of the last one outside them.
	column int
	filled bool
}

// Words yields the words of a text in order, each with the place that its indentation and brackets give it. Unlike
// Parse it goes on after any mistake, so that a diagnostic can tell what is safe to show of a broken file.
func Words(text string) iter.Seq[Word] {
	return func(yield func(Word) bool) {
		s := splitter{text: text, top: &step{column: -1}}
		for count := 0; s.at < len(text); count++ {
			if s.top.depth > 4*MaxDepth || count > 4*maxTokens {
				yield(s.word(RoleStray, len(text)))
				return
			}
			if w := s.next(); w.End > w.Start && !yield(w) {
				return
			}
		}
	}
}

type splitter struct {
	text string
	// at is the next byte, and lineStart the first of its line.
	at, lineStart int
	top           *step
	// flows holds, for each bracket that is open, the step that was on top before it.
	flows []flow
	// keyed says that this line or entry has had its key, and valued its value.
	keyed, valued bool
}

type flow struct {
	outside, inside *step
	list            bool
}

func (s *splitter) push(key string) {
	next := &step{key: key, depth: s.top.depth + 1, column: s.top.column}
	if s.top.depth > 0 {
		next.above = s.top
	}
	if len(s.flows) == 0 {
		next.column = s.at - s.lineStart
	}
	s.top = next
}

func (s *splitter) pop() {
	if s.top = s.top.above; s.top == nil {
		s.top = &step{column: -1}
	}
}

// word returns the text up to end, and moves there.
func (s *splitter) word(role Role, end int) Word {
	w := Word{Start: s.at, End: end, Text: s.text[s.at:end], Role: role}
	if s.top.depth > 0 {
		w.under = s.top
	}
	s.at = end
	return w
}

func (s *splitter) lineEnd(from int) int {
	if i := strings.IndexByte(s.text[from:], '\n'); i >= 0 {
		return from + i
	}
	return len(s.text)
}

func (s *splitter) blank(i int) bool {
	return i < 0 || i >= len(s.text) || s.text[i] == ' ' || s.text[i] == '\t' || s.text[i] == '\n'
}

// next reads a word, or passes over something else and returns an empty one.
func (s *splitter) next() Word {
	if s.at == s.lineStart && s.startLine() {
		return Word{}
	}
	switch c := s.text[s.at]; {
	case c == '\n':
		s.lineStart = s.at + 1
	case c == ' ' || c == '\t':
	case c == '#' && s.blank(s.at-1):
		return s.word(RoleComment, s.lineEnd(s.at))
	case len(s.flows) > 0 && (c == ',' || c == '}' || c == ']'):
		s.endEntry(c != ',')
	case s.valued:
		return s.word(RoleStray, max(s.plainEnd(false), s.at+1))
	case c == '{' || c == '[':
		s.open(c == '[')
	case c == '-' && s.blank(s.at+1) && len(s.flows) == 0 && !s.keyed:
		s.push(Item)
	case (c == '|' || c == '>') && len(s.flows) == 0:
		return s.block()
	default:
		return s.scalar()
	}
	s.at++
	return Word{}
}

// startLine closes what the line's indentation ends, and reports whether it has moved on.
func (s *splitter) startLine() bool {
	line := s.text[s.at:s.lineEnd(s.at)]
	content := strings.TrimLeft(line, " \t")
	column := len(line) - len(content)
	switch {
	case content == "" || content[0] == '#':
	case isMarker(line):
		s.top, s.flows, s.keyed, s.valued = &step{column: -1}, nil, false, false
		column = len("---")
	case len(s.flows) > 0 && (column > s.top.column || content[0] == '}' || content[0] == ']'):
	default:
		// A bracket that is still open here was never closed.
		s.flows, s.keyed, s.valued = nil, false, false
		dash := content[0] == '-' && blankAt(content, 1)
		for s.top.column > column || s.top.column == column && (!dash || s.top.key == Item || s.top.filled) {
			s.pop()
		}
		if s.top.filled {
			column := s.top.column
			s.push(Continued)
			s.top.column = column
		}
	}
	s.at += column
	return column > 0
}

func (s *splitter) open(list bool) {
	f := flow{outside: s.top, list: list}
	s.top.filled = true
	if s.flows = append(s.flows, f); list {
		s.push(Item)
	} else if len(s.flows) > 4*MaxDepth {
		s.top.depth = len(s.flows)
	}
	s.flows[len(s.flows)-1].inside = s.top
	s.keyed = false
}

func (s *splitter) endEntry(closes bool) {
	f := s.flows[len(s.flows)-1]
	s.top, s.keyed, s.valued = f.inside, false, closes
	if closes {
		s.top, s.flows = f.outside, s.flows[:len(s.flows)-1]
	}
}

// block returns a block scalar, with its header, as one word.
func (s *splitter) block() Word {
	end := s.lineEnd(s.at)
	for end < len(s.text) {
		line := s.text[end+1 : s.lineEnd(end+1)]
		if strings.TrimSpace(line) != "" && indentation(line) <= s.top.column && line[indentation(line)] != '\t' {
			break
		}
		end += 1 + len(line)
	}
	s.top.filled = true
	return s.word(RoleStray, end)
}

// plainEnd returns where unquoted text ends. With key, a colon and a space end it too.
func (s *splitter) plainEnd(key bool) int {
	end := s.at
	for i := s.at; i < len(s.text); i++ {
		switch c := s.text[i]; {
		case c == '\n', c == '#' && s.blank(i-1), len(s.flows) > 0 && strings.IndexByte(",]}", c) >= 0:
			return end
		case key && c == ':' && (s.blank(i+1) || len(s.flows) > 0 && strings.IndexByte(",[]{}", s.text[i+1]) >= 0):
			return end
		case c != ' ' && c != '\t':
			end = i + 1
		}
	}
	return end
}

// quoteEnd returns the offset of the quote that closes the one at s.at, or the end of the text.
func (s *splitter) quoteEnd() int {
	quote := s.text[s.at]
	for i := s.at + 1; i < len(s.text); i++ {
		switch {
		case quote == '"' && s.text[i] == '\\', quote == '\'' && strings.HasPrefix(s.text[i:], "''"):
			i++
		case s.text[i] == quote:
			return i
		}
	}
	return len(s.text)
}

// property matches an anchor or a tag before a value.
var property = regexp.MustCompile(`^(?:&[\w.-]+|!![a-z]+)(?:[ \t\n]|$)`)

func (s *splitter) scalar() Word {
	start := s.at
	if c := s.text[start]; c == '&' || c == '!' {
		if found := property.FindString(s.text[start:min(start+200, len(s.text))]); found != "" {
			return s.word(RoleValue, start+len(strings.TrimSpace(found)))
		}
	}
	var w Word
	if c := s.text[start]; c == '"' || c == '\'' {
		end := s.quoteEnd()
		s.at++
		w = s.word(RoleValue, end)
		s.at = min(end+1, len(s.text))
	} else {
		w = s.word(RoleValue, max(s.plainEnd(!s.keyed), start+1))
	}
	rest := strings.TrimLeft(s.text[s.at:], " \t")
	switch {
	case strings.Contains(w.Text, "\n"):
		w.Role = RoleStray
	case !s.keyed && strings.HasPrefix(rest, ":"):
		w.Role, s.keyed, s.at = RoleKey, true, start
		s.push(w.Text)
		s.at = len(s.text) - len(rest) + 1
		return w
	case !s.keyed && len(s.flows) > 0 && !s.flows[len(s.flows)-1].list:
		w.Role = RoleBare
	}
	s.valued, s.top.filled = true, true
	return w
}
