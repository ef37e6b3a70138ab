package config

import (
	"reflect"
	"slices"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config/document"
)

// choice lists the ways to say one thing, each by its keys. The nearer level that uses any of them decides.
type choice [][]string

// choices hold for inheritance and for includes alike.
var choices = map[reflect.Type][]choice{
	reflect.TypeFor[v1.Machine](): {{{"type"}, {"cpu", "memory"}}},
	reflect.TypeFor[v1.EC2Node](): {{{"zone"}, {"subnet"}}, {{"keyPair"}, {"keyPairFile"}}, {{"instanceProfile"}, {"policies"}}},
	reflect.TypeFor[v1.Pool]():    {{{"count"}, {"nodes"}}},
	reflect.TypeFor[v1.Addon]():   {{{"helm"}, {"manifests"}}},
	reflect.TypeFor[v1.Backup]():  {{{"folder"}, {"s3"}}},
}

// displaced returns the keys of a section that a level does not inherit, since it says the same in another way.
func displaced(section reflect.Type, uses func(key string) bool) (keys []string) {
	for _, ways := range choices[section] {
		if used := slices.IndexFunc(ways, func(way []string) bool { return slices.ContainsFunc(way, uses) }); used >= 0 {
			keys = slices.Concat(keys, slices.Concat(ways[:used]...), slices.Concat(ways[used+1:]...))
		}
	}
	return keys
}

// inherit returns near's settings, with far's where near has none.
func inherit(near, far v1.Settings) v1.Settings { return merge(near, far) }

// merge fills in what near lacks from far: a section field by field, and a map key by key, with each entry taken whole.
// A list is taken whole, so an empty one overrides. Neither argument is changed, but the result shares parts with both.
func merge[T any](near, far T) T {
	mergeValue(reflect.ValueOf(&near).Elem(), reflect.ValueOf(far))
	return near
}

func mergeValue(near, far reflect.Value) {
	switch kind := near.Kind(); {
	case kind == reflect.Struct:
		mergeFields(near, far)
	case near.IsZero():
		near.Set(far)
	case kind == reflect.Map && far.Len() > 0:
		merged := reflect.MakeMapWithSize(near.Type(), near.Len()+far.Len())
		for _, level := range []reflect.Value{far, near} {
			for key, value := range level.Seq2() {
				merged.SetMapIndex(key, value)
			}
		}
		near.Set(merged)
	case kind == reflect.Pointer && !far.IsNil() && near.Elem().Kind() == reflect.Struct:
		merged := reflect.New(near.Type().Elem())
		merged.Elem().Set(near.Elem())
		mergeValue(merged.Elem(), far.Elem())
		near.Set(merged)
	}
	// Nodes share a list, so appending to one node's must not write into the others'.
	if near.Kind() == reflect.Slice {
		near.SetCap(near.Len())
	}
}

func mergeFields(near, far reflect.Value) {
	var left []int
	// Most sections of most nodes are empty, and this runs for each.
	if t := near.Type(); choices[t] != nil && !near.IsZero() {
		fields := clusterShapes()[t].fields
		for _, key := range displaced(t, func(key string) bool { return !near.FieldByIndex(fields[key].Index).IsZero() }) {
			left = append(left, fields[key].Index[0])
		}
	}
	for i := range near.NumField() {
		if !slices.Contains(left, i) {
			mergeValue(near.Field(i), far.Field(i))
		}
	}
}

// overlay is merge for what files say, which keeps each value's position and can tell false from unset. In a node's
// settings it does just what merge does. Pools, nodes, add-ons and charts' values, which nothing inherits, merge at
// every depth.
func overlay(near, far *document.Value, t reflect.Type, inSettings bool) *document.Value {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if near.Kind == document.Null && t.Kind() != reflect.Interface {
		return far
	}
	if far.Kind != document.Map || isSecret(far) {
		return near
	}
	if near.Kind == document.Bool && near.Text == "true" && isSwitch(t) {
		near = document.NewMap(near.Position, &document.Entry{Position: near.Position, Key: "enabled", Value: near})
	}
	if near.Kind != document.Map || isSecret(near) {
		return near
	}
	left := displaced(t, func(key string) bool { return near.Entry(key) != nil && near.Entry(key).Value.Kind != document.Null })
	entries := make([]*document.Entry, 0, len(far.Entries)+len(near.Entries))
	for _, inherited := range far.Entries {
		own := near.Entry(inherited.Key)
		switch {
		case own != nil:
			entries = append(entries, &document.Entry{Position: own.Position, Key: own.Key, Value: overlayEntry(own, inherited, t, inSettings)})
		// A file has one provider, so naming another leaves the base's out.
		case t == reflect.TypeFor[v1.Provider]() && len(near.Entries) > 0:
		case !slices.Contains(left, inherited.Key):
			entries = append(entries, inherited)
		}
	}
	return document.NewMap(near.Position, append(entries, near.Entries...)...)
}

func overlayEntry(near, far *document.Entry, of reflect.Type, inSettings bool) *document.Value {
	switch kind := of.Kind(); {
	case kind == reflect.Interface:
		return overlay(near.Value, far.Value, of, false)
	case kind == reflect.Map && !inSettings && of.Elem() != reflect.TypeFor[v1.Rule]():
		return overlay(near.Value, far.Value, of.Elem(), false)
	case kind == reflect.Struct:
		if f, known := clusterShapes()[of].fields[near.Key]; known {
			return overlay(near.Value, far.Value, f.Type, inSettings || declaring(of, f) == reflect.TypeFor[v1.Settings]())
		}
	}
	return near.Value
}

// declaring returns the struct that has a field as its own: of, or one that it embeds.
func declaring(of reflect.Type, f reflect.StructField) reflect.Type {
	if len(f.Index) > 1 {
		return of.FieldByIndex(f.Index[:len(f.Index)-1]).Type
	}
	return of
}
