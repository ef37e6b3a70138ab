// Package document reads one YAML or JSON document into values that know where they were written, within the limits
// that hold for every file that Strake reads.
package document

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	utf "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits of a file.
const (
	MaxBytes  = 4 << 20
	MaxDepth  = 64
	MaxValues = 100_000
	// maxText stops a long text from being multiplied by aliases, each of which is only one value.
	maxText = 64 << 20
)

const (
	tooLarge    = "the file is larger than the limit of 4 MiB"
	tooDeep     = "the nesting is deeper than the limit of 64 levels"
	tooMany     = "the file has more than the limit of 100,000 values, with aliases expanded"
	tooMuchText = "the file's aliases expand to more than the limit of 64 MiB of text"
	together    = "together with the files before it, "
	empty       = "the file is empty"
)

// top is where a file begins.
var top = Position{Line: 1, Column: 1}

// Kind is the type that YAML gives a value.
type Kind int

// The kinds of value.
const (
	Null Kind = iota
	Bool
	Number
	String
	List
	Map
)

// Position is a place in a file.
type Position struct {
	// Line and Column count from 1, and columns count characters.
	Line, Column int
	// Part counts the files that the same Series read before this one.
	Part int
}

// Value is a part of a document. Aliases share the value of their anchor, and merge keys are already merged.
type Value struct {
	Position

	Kind Kind
	// Text is a scalar as it was written, without its quotes. It is empty for null.
	Text string
	// Plain says that a string has neither quotes nor a tag.
	Plain   bool
	Items   []*Value
	Entries []*Entry
	// Repeats are the entries whose key an earlier one has. Each is among the mistakes.
	Repeats []*Entry

	index map[string]*Entry
}

// Entry is a key of a map, with its position and its value.
type Entry struct {
	Position

	Key   string
	Value *Value
}

// Entry returns a map's entry for a key, or nil.
func (v *Value) Entry(key string) *Entry { return v.index[key] }

// NewMap returns a map of the entries. Of those that have one key, it takes the first.
func NewMap(at Position, entries ...*Entry) *Value {
	m := &Value{Position: at, Kind: Map, index: make(map[string]*Entry, len(entries))}
	for _, entry := range entries {
		m.add(entry)
	}
	return m
}

// Set puts an entry into a map, in the place of the one with its key or else last.
func (v *Value) Set(entry *Entry) {
	if old := v.add(entry); old != entry {
		v.Entries[slices.Index(v.Entries, old)], v.index[entry.Key] = entry, entry
	}
}

// Mistake is something wrong at one place in a file. Those that this package finds quote no value.
type Mistake struct {
	Position

	Message string
}

// Document is a file as far as it could be read.
type Document struct {
	// Text is the file in UTF-8 with Unix line ends. Positions refer to it.
	Text string
	// Root is nil if a mistake made the file unreadable.
	Root     *Value
	Mistakes []Mistake
}

// Empty reports whether the file has nothing but comments, which is then its only mistake.
func (d Document) Empty() bool { return len(d.Mistakes) == 1 && d.Mistakes[0].Message == empty }

// Parse reads a file.
func Parse(data []byte) Document { return new(Series).Parse(data) }

// Series reads files that make one whole, so that the limits of size hold for all of them together.
type Series struct {
	parts, bytes int
	total        weight
}

// Parse reads the next file.
func (s *Series) Parse(data []byte) Document {
	var doc Document
	if fatal := s.read(&doc, data); fatal != nil {
		if s.parts > 0 && slices.Contains([]string{tooLarge, tooMany, tooMuchText}, fatal.Message) {
			fatal.Message = together + fatal.Message
		}
		doc.Mistakes = append(doc.Mistakes, *fatal)
	}
	for i := range doc.Mistakes {
		doc.Mistakes[i].Part = s.parts
	}
	s.parts++
	return doc
}

// Spent reports whether a limit of size has been passed, so that every further file would be refused too.
func (s *Series) Spent() bool {
	return s.bytes > MaxBytes || s.total.values > MaxValues || s.total.text > maxText
}

// Text returns a file of any syntax in UTF-8 with Unix line ends, and the mistake if it is too large or not text.
func Text(data []byte) (string, *Mistake) {
	if len(data) > MaxBytes {
		return "", &Mistake{top, tooLarge}
	}
	data, _, err := transform.Bytes(utf.BOMOverride(encoding.Nop.NewDecoder()), data)
	if err != nil {
		return "", &Mistake{top, "the file is not text: " + err.Error()}
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	return text, checkCharacters(text)
}

func (s *Series) read(d *Document, data []byte) (fatal *Mistake) {
	if s.bytes += len(data); s.bytes > MaxBytes {
		return &Mistake{top, tooLarge}
	}
	if d.Text, fatal = Text(data); fatal != nil {
		return fatal
	}
	tree, fatal := parse(d.Text)
	if fatal != nil {
		return fatal
	}
	b := builder{syntax: tree, anchors: map[string]*anchor{}, part: s.parts, total: s.total}
	root := b.value(tree.root, 0)
	d.Mistakes, s.total = b.mistakes, b.total
	if b.fatal == nil {
		d.Root = root
	}
	return b.fatal
}

func checkCharacters(text string) *Mistake {
	at := top
	for i, r := range text {
		switch {
		case r == '\n':
			at = Position{Line: at.Line + 1}
		case r == utf8.RuneError && !strings.HasPrefix(text[i:], string(utf8.RuneError)):
			return &Mistake{at, "this is not UTF-8: save the file in that encoding"}
		case unicode.IsControl(r) && r != '\t', r >= maskedColon && r <= maskedBlock:
			return &Mistake{at, fmt.Sprintf("the control character %U is not allowed in the file", r)}
		}
		at.Column++
	}
	return nil
}
