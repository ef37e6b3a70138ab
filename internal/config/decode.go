package config

import (
	"cmp"
	"errors"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/goccy/go-yaml/token"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config/document"
)

// decoder fills the types of api/v1 by their json tags. It reports each value of the wrong shape and goes on.
type decoder struct {
	shapes map[reflect.Type]*shape
	loader *loader
}

// slot is what a field allows of all the text in it.
type slot struct {
	multiline bool
	secrecy   secrecy
	// section is the top-level key above it.
	section string
}

// shape is what a struct accepts.
type shape struct {
	keys     []string
	required []string
	fields   map[string]reflect.StructField
	slots    map[string]slot
}

func (l *loader) decoder() decoder { return decoder{shapes: map[reflect.Type]*shape{}, loader: l} }

func (l *loader) decode() {
	l.mergeValuesFiles()
	l.rebaseForProviders()
	l.decoder().value(l.root, reflect.ValueOf(&l.Cluster.Cluster).Elem(), slot{})
}

func (d decoder) shape(t reflect.Type) *shape {
	if s := d.shapes[t]; s != nil {
		return s
	}
	s := &shape{fields: map[string]reflect.StructField{}, slots: map[string]slot{}}
	for _, f := range reflect.VisibleFields(t) {
		if f.Anonymous {
			continue
		}
		key, _, optional := strings.Cut(f.Tag.Get("json"), ",omit")
		s.keys = append(s.keys, key)
		s.fields[key] = f
		s.slots[key] = slot{multiline: f.Tag.Get("strake") == "multiline", secrecy: secrecyOf(t, f)}
		if !optional {
			s.required = append(s.required, key)
		}
	}
	d.shapes[t] = s
	return s
}

// value decodes one value. Text may hold line breaks only under a field that is tagged strake:"multiline", so that a
// new field is safe in a shell, a unit or a configuration file unless it says otherwise.
func (d decoder) value(at location, into reflect.Value, in slot) {
	t := into.Type()
	if at.value == nil {
		d.null(at, into)
		return
	}
	if t.Kind() == reflect.Pointer {
		into.Set(reflect.New(t.Elem()))
		d.value(at, into.Elem(), in)
		return
	}
	if !d.loader.resolve(at, in, t.Kind() == reflect.String) {
		return
	}
	if section, ok := into.Addr().Interface().(v1.Switch); ok && at.value.Kind < document.List {
		section.Set(boolean(at))
		return
	}
	if !fits(at.value, t) {
		at.reject("%s must be %s, not %s", label(at.name), expected(t), found(at.value))
		return
	}
	switch t.Kind() {
	case reflect.Struct:
		d.fields(at, into, in.section)
	case reflect.Map:
		d.entries(at, into, in)
	case reflect.Slice:
		into.Set(reflect.MakeSlice(t, len(at.value.Items), len(at.value.Items)))
		for i := range at.value.Items {
			item := at.item(i)
			if item.value == nil {
				item.fail("%s has an empty item", label(at.name))
			}
			d.value(item, into.Index(i), in)
		}
	case reflect.Bool:
		into.SetBool(boolean(at))
	case reflect.Int, reflect.Int64:
		into.SetInt(integer(at))
	default:
		into.SetString(text(at, t, in.multiline))
	}
}

// null reads a key with no value. It counts as an empty section where the key alone has a meaning, and otherwise as unset.
func (d decoder) null(at location, into reflect.Value) {
	switch t := into.Type(); {
	case t.Kind() == reflect.Struct:
		d.require(at, t)
	case t.Kind() == reflect.Pointer && t.Elem().Kind() == reflect.Struct && len(d.shape(t.Elem()).required) == 0:
		into.Set(reflect.New(t.Elem()))
	}
}

func (d decoder) fields(at location, into reflect.Value, section string) {
	s := d.shape(into.Type())
	for _, entry := range at.value.Entries {
		key := entry.Key
		if _, known := s.fields[key]; !known {
			if key = s.misspelt(at, entry); key == "" {
				continue
			}
		}
		f, value := s.fields[key], at.at(key)
		switch {
		case value.value == nil && slices.Contains(s.required, key):
		case value.ok() && f.Type.Kind() == reflect.String && value.value.Kind == document.String && value.text() == "":
			value.reject("%s is empty: give it a value or leave it out", key)
		default:
			in := s.slots[key]
			in.section = cmp.Or(section, key)
			d.value(value, into.FieldByIndex(f.Index), in)
		}
	}
	d.require(at, into.Type())
}

func (d decoder) require(at location, t reflect.Type) {
	for _, key := range d.shape(t).required {
		if missing := at.at(key); !missing.written() {
			missing.fail("%s is required", key)
		}
	}
}

// misspelt reports an unknown key. Where it is clear what was meant, it returns the key to read the entry as, so that
// the mistakes inside it are found too and its absence causes no others.
func (s *shape) misspelt(at location, entry *document.Entry) string {
	here := at.below(entry.Key, entry.Position, entry.Value)
	at.report.unknown[entry] = true
	if at.report.more {
		return ""
	}
	word, _, joined := strings.Cut(entry.Key, ":")
	best := Meant(word, s.keys)
	switch {
	case best == "" && len(s.keys) == 0:
		here.failKey("unknown key %s: %s has no settings", quoted(entry.Key), label(at.name))
	case best == "":
		here.failKey("unknown key %s: the keys here are %s", quoted(entry.Key), strings.Join(s.keys, ", "))
	case joined:
		here.failKey("unknown key %s; did you mean %q, with a space after the colon?", quoted(entry.Key), best)
	default:
		here.failKey("unknown key %s; did you mean %q?", quoted(entry.Key), best)
	}
	if other := at.entry(best); best == "" || (other != nil && other != entry) {
		return ""
	}
	at.report.meant[field{at.value, best}] = entry
	if joined || !fits(entry.Value, s.fields[best].Type) {
		at.report.broken[entry.Value] = true
		return ""
	}
	return best
}

func (d decoder) entries(at location, into reflect.Value, in slot) {
	t := into.Type()
	if t == reflect.TypeFor[v1.Object]() {
		d.loader.resolveAll(at, in)
		into.Set(reflect.ValueOf(object(at)))
		return
	}
	into.Set(reflect.MakeMapWithSize(t, len(at.value.Entries)))
	for _, entry := range at.value.Entries {
		element := reflect.New(t.Elem()).Elem()
		d.value(at.at(entry.Key), element, in)
		into.SetMapIndex(reflect.ValueOf(entry.Key), element)
	}
}

func fits(v *document.Value, t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Pointer:
		return fits(v, t.Elem())
	case reflect.Struct, reflect.Map:
		return v.Kind == document.Map || v.Kind == document.Null || v.Kind < document.List && isSwitch(t)
	case reflect.Slice:
		return v.Kind == document.List || v.Kind == document.Null
	default:
		return v.Kind < document.List
	}
}

// isSwitch reports whether a section may also be written as true or false.
func isSwitch(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[v1.Switch]())
}

func expected(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Struct:
		if isSwitch(t) {
			return "true, false or a map of settings"
		}
		return "a map of settings"
	case reflect.Map:
		return "a map (name: value)"
	case reflect.Slice:
		return "a list ([a, b])"
	case reflect.Bool:
		return "true or false"
	case reflect.Int, reflect.Int64:
		return "a whole number"
	default:
		return "a single value"
	}
}

func found(v *document.Value) string {
	switch v.Kind {
	case document.Map:
		return "a map"
	case document.List:
		return "a list"
	default:
		return quoted(v.Text).String()
	}
}

func boolean(at location) bool {
	word := strings.ToLower(at.value.Text)
	if word != "true" && word != "false" {
		at.reject("%s must be true or false, not %s%s", label(at.name), quoted(at.value.Text), didYouMean{word, []string{"true", "false"}})
	}
	return word == "true"
}

func integer(at location) int64 {
	n, ok := wholeNumber(at.value.Text)
	if !ok {
		at.reject("%s must be a whole number, not %s", label(at.name), quoted(at.value.Text))
	}
	return int64(n)
}

// wholeNumber reads 22 or, as some programs write JSON, 22.0. A number out of range is clamped, so that the field's own
// range check reports it.
func wholeNumber(text string) (int, bool) {
	n, err := strconv.Atoi(strings.TrimSuffix(text, ".0"))
	return n, err == nil || errors.Is(err, strconv.ErrRange)
}

func text(at location, t reflect.Type, multiline bool) string {
	written := at.value.Text
	if enum, ok := reflect.Zero(t).Interface().(v1.Enum); ok && !slices.Contains(enum.Options(), written) {
		options := enum.Options()
		at.reject("%s must be %s, not %s%s", at.name, oneOf(options), quoted(written), didYouMean{written, options})
		return ""
	}
	if !multiline && hasControl(written) {
		at.reject("%s must be one line without control characters, not %s", label(at.name), quoted(written))
		return ""
	}
	return written
}

func hasControl(text string) bool {
	return strings.ContainsFunc(text, func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp) })
}

func object(at location) map[string]any {
	values := make(map[string]any, len(at.value.Entries))
	for _, entry := range at.value.Entries {
		values[entry.Key] = freeForm(at.at(entry.Key))
	}
	return values
}

// freeForm returns a value with YAML's own type: nil, bool, int64, float64, string, []any or map[string]any.
func freeForm(at location) any {
	if at.value == nil {
		return nil
	}
	switch at.value.Kind {
	case document.Map:
		return object(at)
	case document.List:
		items := make([]any, len(at.value.Items))
		for i := range items {
			items[i] = freeForm(at.item(i))
		}
		return items
	case document.Bool:
		return strings.EqualFold(at.value.Text, "true")
	case document.Number:
		return number(at)
	default:
		return at.value.Text
	}
}

func number(at location) any {
	written := at.value.Text
	if n := token.ToNumber(written); n != nil && n.Type != token.NumberTypeFloat {
		if whole, err := strconv.ParseInt(strings.ReplaceAll(written, "_", ""), 0, 64); err == nil {
			return whole
		}
	} else if !strings.ContainsAny(written, "nN") {
		if fraction, err := strconv.ParseFloat(strings.ReplaceAll(written, "_", ""), 64); err == nil {
			return fraction
		}
	}
	at.reject("%s is not a number that JSON can hold; if it is text, put it in quotes", quoted(written))
	return nil
}
