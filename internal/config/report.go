package config

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/strake-k8s/strake/internal/config/document"
)

// maxDiagnostics caps the time and memory spent on a file that is full of mistakes.
const maxDiagnostics = 1000

// source is a file that has been read.
type source struct {
	// name is what diagnostics call it, and dir its folder as a path that the cluster file could have.
	name, dir, text string
	// exposes says which of its words a diagnostic may show.
	exposes func(document.Word) bool
}

// report collects the mistakes in a file and in those that it takes in.
type report struct {
	// sources are by the Part of a position.
	sources  []source
	mistakes []document.Mistake
	more     bool
	seen     map[mistakeID]bool
	// references has the values that came from $env or $file, which no message may quote.
	references map[*document.Value]reference
	// broken values could not be read or may not be there, so nothing more is said about them or what they hold.
	broken map[*document.Value]bool
	// reported holds the places that have a diagnostic.
	reported map[locationID]bool
	// unknown holds the entries whose key means nothing where it stands.
	unknown map[*document.Entry]bool
	// meant holds the entries that are read under the key that they misspell.
	meant map[field]*document.Entry
}

// mistakeID identifies a mistake, however many nodes inherit it and however many aliases repeat it.
type mistakeID struct {
	at           document.Position
	name, format string
}

// locationID identifies a location, written or not.
type locationID struct {
	key  document.Position
	name string
}

func (s location) locationID() locationID { return locationID{s.key, s.name} }

type field struct {
	of  *document.Value
	key string
}

func newReport(mistakes []document.Mistake) *report {
	r := &report{
		references: map[*document.Value]reference{},
		seen:       map[mistakeID]bool{},
		broken:     map[*document.Value]bool{},
		reported:   map[locationID]bool{},
		unknown:    map[*document.Entry]bool{},
		meant:      map[field]*document.Entry{},
	}
	r.keep(mistakes)
	return r
}

// keep takes the mistakes that a parser found.
func (r *report) keep(mistakes []document.Mistake) {
	room := maxDiagnostics - len(r.mistakes)
	r.mistakes, r.more = append(r.mistakes, mistakes[:min(len(mistakes), room)]...), r.more || len(mistakes) > room
}

// bare returns a diagnostic with no excerpt.
func (r *report) bare(at document.Position, message string) Diagnostic {
	return Diagnostic{File: r.sources[at.Part].name, Line: at.Line, Column: at.Column, Message: message}
}

// shownPath returns a path that is relative to the cluster file as one from where the user stands.
func (r *report) shownPath(path string) string {
	if !isRelative(path) {
		return path
	}
	return filepath.Join(filepath.Dir(r.sources[0].name), path)
}

func (r *report) diagnostics() (all Diagnostics) {
	slices.SortStableFunc(r.mistakes, func(a, b document.Mistake) int {
		return cmp.Or(a.Line-b.Line, a.Column-b.Column)
	})
	for part, from := range r.sources {
		if own := slices.DeleteFunc(slices.Clone(r.mistakes), func(m document.Mistake) bool { return m.Part != part }); len(own) > 0 {
			all = append(all, show(from.name, from.text, own, from.exposes)...)
		}
	}
	if r.more {
		last := all[len(all)-1]
		all = append(all, Diagnostic{File: last.File, Line: last.Line, Column: 1,
			Message: fmt.Sprintf("there are more mistakes than the %d that are shown", maxDiagnostics)})
	}
	return all
}

// location is a place in the file. One that was never written stands at the nearest key above it that was.
type location struct {
	report *report
	// value is nil where nothing, or null, was written.
	value *document.Value
	key   document.Position
	// name is the last key on the way here.
	name   string
	broken bool
}

func (r *report) root(value *document.Value) location {
	return location{report: r, key: value.Position}.below("the file", value.Position, value)
}

func (s location) below(name string, key document.Position, value *document.Value) location {
	next := location{report: s.report, key: key, name: name, broken: s.broken || s.report.broken[value]}
	if value != nil && value.Kind != document.Null {
		next.value = value
	}
	return next
}

// at follows a path of keys, and of indexes into lists.
func (s location) at(path ...string) location {
	for _, key := range path {
		if entry := s.entry(key); entry != nil {
			s = s.below(key, entry.Position, entry.Value)
		} else if i, ok := s.index(key); ok {
			s = s.item(i)
		} else {
			s = s.below(key, s.key, nil)
		}
	}
	return s
}

func (s location) index(key string) (int, bool) {
	if s.value == nil || s.value.Kind != document.List {
		return 0, false
	}
	i, err := strconv.Atoi(key)
	return i, err == nil && i >= 0 && i < len(s.value.Items)
}

func (s location) entry(key string) *document.Entry {
	if s.value == nil {
		return nil
	}
	return cmp.Or(s.value.Entry(key), s.report.meant[field{s.value, key}])
}

func (s location) item(i int) location {
	item := s.value.Items[i]
	return s.below(s.name, item.Position, item)
}

// each returns the items of a list or the values of a map, in the file's order.
func (s location) each() []location {
	if !s.ok() {
		return nil
	}
	all := make([]location, 0, len(s.value.Items)+len(s.value.Entries))
	for i := range s.value.Items {
		all = append(all, s.item(i))
	}
	for _, entry := range s.value.Entries {
		all = append(all, s.below(entry.Key, entry.Position, entry.Value))
	}
	return all
}

// written reports whether the file says anything here, readable or not.
func (s location) written() bool { return s.value != nil || s.broken }

// ok reports whether the file has a value of the right shape here.
func (s location) ok() bool { return s.value != nil && !s.broken }

func (s location) text() string {
	if !s.ok() {
		return ""
	}
	return s.value.Text
}

func (s location) position() document.Position {
	if s.value != nil && s.value.Kind < document.List {
		return s.value.Position
	}
	return s.key
}

// line names the line of a position for a message, and its file where there are several.
func (r *report) line(at document.Position) string {
	if len(r.sources) > 1 {
		return fmt.Sprintf("line %d of %s", at.Line, r.sources[at.Part].name)
	}
	return fmt.Sprintf("line %d", at.Line)
}

func (s location) line() string { return s.report.line(s.position()) }

// follows reports whether the value was written after another. A file counts as written after those that it includes.
func (s location) follows(other location) bool {
	a, b := s.position(), other.position()
	return cmp.Or(b.Part-a.Part, a.Line-b.Line) > 0
}

// fail reports a mistake in the value.
func (s location) fail(format string, args ...any) {
	s.add(s.position(), format, func() string { return fmt.Sprintf(format, args...) })
}

// failKey reports a mistake in the key.
func (s location) failKey(format string, args ...any) {
	s.add(s.key, format, func() string { return fmt.Sprintf(format, args...) })
}

// reject reports a value that cannot be read.
func (s location) reject(format string, args ...any) {
	s.fail(format, args...)
	s.discard()
}

// forbid reports a key that may not be there.
func (s location) forbid(format string, args ...any) {
	if s.ok() {
		s.failKey(format, args...)
		s.discard()
	}
}

func (s location) discard() {
	if s.value != nil {
		s.report.broken[s.value] = true
	}
}

func (s location) add(at document.Position, kind string, message func() string) {
	r, id := s.report, mistakeID{at, s.name, kind}
	if s.broken || r.seen[id] {
		return
	}
	if len(r.mistakes) == maxDiagnostics {
		r.more = true
		return
	}
	r.seen[id] = true
	r.reported[s.locationID()] = true
	text := message()
	if ref, secret := r.references[s.value]; secret {
		text = quotation.ReplaceAllLiteralString(text, "the text in "+ref.name)
	}
	r.mistakes = append(r.mistakes, document.Mistake{Position: s.quotedItem(text, at), Message: text})
}

// quotedItem returns the position of the item that a message about a list of flags quotes, or else at. A message is
// masked as the value at its position is.
func (s location) quotedItem(message string, at document.Position) document.Position {
	if s.value == nil || s.value.Kind != document.List || !namesFreeText(s.name) {
		return at
	}
	start, _ := strconv.Unquote(quotation.FindString(message))
	for _, item := range s.value.Items {
		if start != "" && strings.HasPrefix(item.Text, start) {
			return item.Position
		}
	}
	return at
}
