package importer

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config/document"
)

// Field is a part of the input. Reading its value counts it as mapped, so read only what goes into the output, and
// Skip the rest with a reason. What is neither is listed as unknown. A value of the wrong type is a mistake.
//
// A nil Field is one that is absent or null. Every method takes it, and returns the zero value.
type Field struct {
	File string
	// Position is that of the key.
	document.Position
	// Key is the key in a map, or the index in a list.
	Key  string
	Kind document.Kind

	im       *Import
	parent   *Field
	origin   *document.Value
	text     string
	children []*Field
	index    map[string]*Field
	used     bool
	// reason says why the field is left out, and altered why a part of what it means is.
	reason, altered string
}

// Get follows a path of keys. It does not find a field that was skipped.
func (f *Field) Get(path ...string) *Field {
	for _, key := range path {
		if !f.is(document.Map, "a map") {
			return nil
		}
		f.open()
		if f = f.index[key]; f != nil && (f.Kind == document.Null || f.reason != "") {
			f.used = true
			return nil
		}
	}
	return f
}

// Lookup returns a map's field, even one that is null or was skipped.
func (f *Field) Lookup(key string) *Field {
	if f == nil {
		return nil
	}
	return f.index[key]
}

// Skipped reports whether a map has a key that was skipped.
func (f *Field) Skipped(key string) bool { return f.Lookup(key) != nil && f.Lookup(key).reason != "" }

// Incomplete reports whether the field, or anything in it, was skipped.
func (f *Field) Incomplete() bool {
	return f != nil && (f.reason != "" || slices.ContainsFunc(f.children, (*Field).Incomplete))
}

// Children returns all the fields of a map or list, with the skipped ones, and counts none as mapped.
func (f *Field) Children() []*Field {
	if f == nil {
		return nil
	}
	return f.children
}

// Origin returns the value that Track made the field from.
func (f *Field) Origin() *document.Value {
	if f == nil {
		return nil
	}
	return f.origin
}

// Reclaim counts an Unreadable value as mapped, for a format that has found out what it stands for.
func (f *Field) Reclaim() {
	if f != nil {
		f.reason, f.used = "", true
	}
}

// Entries returns a map's fields in the file's order, with null ones and without skipped ones.
func (f *Field) Entries() []*Field { return f.parts(document.Map, "a map") }

// Items returns a list's fields, with null ones and without skipped ones.
func (f *Field) Items() []*Field { return f.parts(document.List, "a list") }

func (f *Field) parts(kind document.Kind, what string) []*Field {
	if !f.is(kind, what) {
		return nil
	}
	f.open()
	var parts []*Field
	for _, child := range f.children {
		if child.reason == "" {
			parts = append(parts, child)
		}
	}
	return parts
}

// open counts an empty map or list as mapped, and makes a full one's fields count each by itself.
func (f *Field) open() { f.used = true }

func (f *Field) is(kind document.Kind, what string) bool {
	switch {
	case f == nil:
	case f.Kind == document.Null:
		f.used = true
	case f.Kind == kind, kind == document.String && f.Kind < document.List:
		return true
	default:
		f.Reject("must be %s", what)
	}
	return false
}

// IsMap reports whether the field is a map.
func (f *Field) IsMap() bool { return f != nil && f.Kind == document.Map }

// IsList reports whether the field is a list.
func (f *Field) IsList() bool { return f != nil && f.Kind == document.List }

// Peek returns a single value as it was written, and does not count it as mapped.
func (f *Field) Peek() string {
	if f == nil {
		return ""
	}
	return f.text
}

// Text returns a single value as it was written.
func (f *Field) Text() string {
	if !f.is(document.String, "a single value") {
		return ""
	}
	f.used = true
	return f.text
}

// Int returns a whole number, which may be in quotes. Empty text is 0.
func (f *Field) Int() int {
	text := strings.TrimSpace(f.Text())
	n, err := strconv.Atoi(strings.TrimSuffix(text, ".0"))
	if err != nil && text != "" {
		f.Reject("must be a whole number")
	}
	return n
}

// Bool returns true or false, which may be in quotes or spelled as in YAML 1.1.
func (f *Field) Bool() bool {
	switch strings.ToLower(f.Text()) {
	case "true", "yes", "y", "on", "1":
		return true
	case "false", "no", "n", "off", "0", "":
	default:
		f.Reject("must be true or false")
	}
	return false
}

// BoolOr is Bool with a default for a field that is absent.
func (f *Field) BoolOr(absent bool) bool {
	if f == nil {
		return absent
	}
	return f.Bool()
}

// Texts returns a list of single values.
func (f *Field) Texts() []string {
	var texts []string
	for _, item := range f.Items() {
		if text := item.Text(); item.Kind != document.Null {
			texts = append(texts, text)
		}
	}
	return texts
}

// TextMap returns a map of single values.
func (f *Field) TextMap() map[string]string {
	var texts map[string]string
	for _, entry := range f.Entries() {
		Put(&texts, entry.Key, entry.Text())
	}
	return texts
}

// Object returns a free-form map.
func (f *Field) Object() v1.Object {
	if !f.is(document.Map, "a map") {
		return nil
	}
	object := v1.Object{}
	for _, entry := range f.Entries() {
		object[entry.Key] = entry.Value()
	}
	return object
}

// Value returns a free-form value: nil, bool, int64, float64, string, []any or v1.Object.
func (f *Field) Value() any {
	if f == nil {
		return nil
	}
	f.used = true
	switch f.Kind {
	case document.Null:
		return nil
	case document.Map:
		return f.Object()
	case document.List:
		items := []any{}
		for _, item := range f.Items() {
			items = append(items, item.Value())
		}
		return items
	case document.Bool:
		return f.Bool()
	case document.Number:
		if whole, err := strconv.ParseInt(f.text, 0, 64); err == nil {
			return whole
		}
		if fraction, err := strconv.ParseFloat(f.text, 64); err == nil && !strings.ContainsAny(f.text, "nN") {
			return fraction
		}
	}
	return f.text
}

// Use counts the field and all in it as mapped. It is for what the output does without saying so.
func (f *Field) Use() {
	if f != nil {
		f.walk(func(part *Field) { part.used = true })
	}
}

// Skip lists the field and all in it as left out, even if it was read. The reason is a clause that holds no secret.
func (f *Field) Skip(format string, args ...any) {
	if f != nil && f.reason == "" {
		f.reason = fmt.Sprintf(format, args...)
	}
}

// Alter lists a field that the output honours only in part. What is in it is accounted for as usual.
func (f *Field) Alter(format string, args ...any) {
	if f != nil {
		f.altered = fmt.Sprintf(format, args...)
	}
}

// SkipRest gives the reason for each field of a map or list that has been neither read nor skipped.
func (f *Field) SkipRest(format string, args ...any) {
	if f == nil {
		return
	}
	f.open()
	for _, child := range f.children {
		if !child.used && child.Kind != document.Null {
			child.Skip(format, args...)
		}
	}
}

// Reject reports a mistake in the field. The import fails, and the format goes on to find the other mistakes.
// The message follows the field's path.
func (f *Field) Reject(format string, args ...any) {
	_ = f.Fail(format, args...) // Run returns all mistakes.
}

// Fail is Reject for a format that cannot go on.
func (f *Field) Fail(format string, args ...any) error {
	if f == nil {
		return fmt.Errorf(format, args...)
	}
	return f.im.Fail(f.File, f.Position, "%s %s", f.Path(), fmt.Sprintf(format, args...))
}

// Path returns the keys that lead to the field.
func (f *Field) Path() string {
	key := f.Key
	if runes := []rune(key[:min(len(key), 400)]); len(runes) > 100 {
		key = string(runes[:100]) + "…"
	}
	switch {
	case f.parent == nil:
		return "the file"
	case f.parent.Kind == document.List:
		return f.parent.Path() + "[" + key + "]"
	case f.parent.parent == nil:
		return key
	default:
		return f.parent.Path() + "." + key
	}
}

func (f *Field) walk(visit func(*Field)) {
	visit(f)
	for _, child := range f.children {
		child.walk(visit)
	}
}

func (f *Field) remark(text string) Remark {
	return Remark{File: f.File, Position: f.Position, Field: f.Path(), Text: text}
}

// account counts the fields, and lists the outermost of those that are left out. A null says nothing, so none is lost.
func (f *Field) account(result *Result, left bool) {
	if reason := f.reason; !left && (reason != "" || !f.used && f.Kind != document.Null) {
		if reason == "" {
			reason = "Strake knows no such setting"
		}
		result.Left, left = append(result.Left, f.remark("not imported: "+reason)), true
	}
	if f.altered != "" && !left {
		result.Left = append(result.Left, f.remark("not imported in full: "+f.altered))
	}
	if len(f.children) == 0 || f.altered != "" {
		if result.Fields++; !left && f.altered == "" {
			result.Mapped++
		}
	}
	for _, child := range f.children {
		child.account(result, left)
	}
}
