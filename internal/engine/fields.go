package engine

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Differ returns one field if its sides differ, and otherwise none.
func Differ[T comparable](path string, from, to T) []Field {
	if from == to {
		return nil
	}
	return []Field{{Path: path, From: fmt.Sprint(from), To: fmt.Sprint(to)}}
}

// DifferSets is Differ for lists in which order and repetition mean nothing.
func DifferSets(path string, from, to []string) []Field {
	return Differ(path, strings.Join(sortedSet(from), ", "), strings.Join(sortedSet(to), ", "))
}

// DifferMaps returns a field for each key that is added, removed or changed, in order. Its path is prefix and the key.
func DifferMaps(prefix string, from, to map[string]string) []Field {
	var fields []Field
	for _, key := range sortedSet(slices.AppendSeq(slices.Collect(maps.Keys(from)), maps.Keys(to))) {
		before, had := from[key]
		if after, has := to[key]; had != has || before != after {
			fields = append(fields, Field{Path: prefix + key, From: before, To: after})
		}
	}
	return fields
}

// Differing returns those of fields whose sides differ.
func Differing(fields ...Field) []Field {
	var differing []Field
	for _, f := range fields {
		differing = append(differing, Differ(f.Path, f.From, f.To)...)
	}
	return differing
}

func sortedSet(list []string) []string { return slices.Compact(slices.Sorted(slices.Values(list))) }

// Comparison collects the fields that differ, and what they are about, for a Diff's reason.
type Comparison struct {
	Fields []Field
	// Subjects, such as "the image", are each listed once, in the order in which they were first added.
	Subjects []string
}

// Add keeps those of fields whose sides differ, and reports whether any do.
func (c *Comparison) Add(subject string, fields ...Field) bool {
	fields = Differing(fields...)
	if len(fields) > 0 && !slices.Contains(c.Subjects, subject) {
		c.Subjects = append(c.Subjects, subject)
	}
	c.Fields = append(c.Fields, fields...)
	return len(fields) > 0
}

// Compare is Add for one value.
func (c *Comparison) Compare(subject, path, from, to string) bool {
	return c.Add(subject, Field{Path: path, From: from, To: to})
}
