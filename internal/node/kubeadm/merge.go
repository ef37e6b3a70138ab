package kubeadm

import (
	"maps"
	"slices"

	v1 "github.com/strake-k8s/strake/api/v1"
)

// object is a mapping as it comes out of YAML or JSON.
type object = map[string]any

func arg(name, value string) object { return object{"name": name, "value": value} }

func list[T any](items []T) []any {
	converted := make([]any, len(items))
	for i, item := range items {
		converted[i] = item
	}
	return converted
}

// merge returns base with over laid on top, and changes neither.
func merge(base, over v1.Object) v1.Object {
	merged := object{}
	maps.Copy(merged, base)
	for key, value := range over {
		switch value := value.(type) {
		case nil:
			delete(merged, key)
		case object:
			under, _ := merged[key].(object)
			merged[key] = object(merge(under, value))
		case []any:
			under, _ := merged[key].([]any)
			merged[key] = mergeList(key, under, value)
		default:
			merged[key] = value
		}
	}
	return merged
}

func mergeList(key string, base, over []any) []any {
	// Dropping these would break what the file asks for elsewhere.
	adds := key == "certSANs" || key == "ignorePreflightErrors" || key == "skipPhases"
	if !adds && !allNamed(over) {
		return over
	}
	kept := slices.DeleteFunc(slices.Clone(base), func(item any) bool {
		return slices.ContainsFunc(over, func(other any) bool { return nameOf(other) == nameOf(item) })
	})
	return append(kept, over...)
}

func allNamed(items []any) bool {
	return len(items) > 0 && !slices.ContainsFunc(items, func(item any) bool {
		mapping, _ := item.(object)
		return mapping["name"] == nil
	})
}

// nameOf returns a string itself, or a mapping's name.
func nameOf(item any) string {
	if mapping, ok := item.(object); ok {
		item = mapping["name"]
	}
	name, _ := item.(string)
	return name
}

// lookup returns the value at a path of keys, or the zero value.
func lookup[T any](doc object, path ...string) T {
	var value any = doc
	for _, key := range path {
		mapping, _ := value.(object)
		value = mapping[key]
	}
	typed, _ := value.(T)
	return typed
}
