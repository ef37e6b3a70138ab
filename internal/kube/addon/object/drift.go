package object

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Change is one place where two values differ.
type Change struct {
	Path string
	// Before and After tell whether each side has a value there.
	Before, After bool
}

// Changes compares two decoded JSON values. It names places, never values.
func Changes(path string, before, after any) []Change {
	var changes []Change
	beforeMap, wasMap := before.(map[string]any)
	afterMap, isMap := after.(map[string]any)
	beforeList, _ := before.([]any)
	afterList, _ := after.([]any)
	switch {
	case reflect.DeepEqual(before, after):
	case (wasMap || before == nil) && (isMap || after == nil) && len(beforeMap)+len(afterMap) > 0:
		keys := slices.AppendSeq(slices.Collect(maps.Keys(beforeMap)), maps.Keys(afterMap))
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			at := strings.TrimPrefix(path+"."+key, ".")
			old, had := beforeMap[key]
			now, has := afterMap[key]
			if had != has && old == nil && now == nil {
				// A null among a chart's values removes a default.
				changes = append(changes, Change{Path: at, Before: had, After: has})
			}
			changes = append(changes, Changes(at, old, now)...)
		}
	case len(beforeList) > 0 && len(beforeList) == len(afterList):
		for i := range beforeList {
			changes = append(changes, Changes(path+"["+strconv.Itoa(i)+"]", beforeList[i], afterList[i])...)
		}
	default:
		changes = append(changes, Change{Path: path, Before: before != nil, After: after != nil})
	}
	return changes
}

// Content returns a live object without what changes by itself.
func Content(live *unstructured.Unstructured) map[string]any {
	content := live.DeepCopy().Object
	delete(content, "status")
	for _, field := range []string{"managedFields", "resourceVersion", "generation"} {
		unstructured.RemoveNestedField(content, "metadata", field)
	}
	return content
}

// Compare asks the server, in a dry run, which paths of live would change if manager applied o. For an object that
// does not exist it only finds out whether the server would accept it.
func (c *Client) Compare(ctx context.Context, o Object, live *unstructured.Unstructured, manager string) ([]string, error) {
	// Both sides must have the same resource version and API version, so an object that changes often may need a retry.
	for tries := 5; ; tries-- {
		result, err := c.send(ctx, o, manager, metav1.DryRunAll)
		if err != nil || live == nil {
			return nil, err
		}
		paths := differences(live, result)
		alike := live.GetResourceVersion() == result.GetResourceVersion() && live.GetAPIVersion() == result.GetAPIVersion()
		if len(paths) == 0 || alike || tries == 0 {
			return paths, nil
		}
		if live, err = c.get(ctx, o.Ref(), o.GroupVersionKind().Version); err != nil {
			return nil, err
		}
	}
}

func differences(live, result *unstructured.Unstructured) []string {
	contested := contestedByControllers(live, result)
	var paths []string
	for _, change := range Changes("", Content(live), Content(result)) {
		if !contested || !change.Before {
			paths = append(paths, change.Path)
		}
	}
	return paths
}

// contestedByControllers reports whether an apply takes fields from controllers and from nobody else. They would
// write them again at once (an autoscaler's replicas, an aggregated role's rules), and every plan would show that.
func contestedByControllers(live, result *unstructured.Unstructured) bool {
	contested := false
	after := result.GetManagedFields()
	for _, entry := range live.GetManagedFields() {
		if slices.ContainsFunc(after, func(e metav1.ManagedFieldsEntry) bool {
			return e.Manager == entry.Manager && reflect.DeepEqual(e.FieldsV1, entry.FieldsV1)
		}) {
			continue
		}
		switch {
		case entry.Manager == "kube-controller-manager", entry.Manager == "clusterrole-aggregation-controller":
			contested = true
		case entry.Operation == metav1.ManagedFieldsOperationUpdate:
			return false
		}
	}
	return contested
}

// Invalid reports whether err says that an object is wrong in itself, so that trying again cannot help.
func Invalid(ref Ref, err error) bool {
	if meta.IsNoMatchError(err) {
		return ref.Builtin()
	}
	// The server answers an unknown or mistyped field with status 500.
	return apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) ||
		err != nil && strings.Contains(err.Error(), "failed to create typed patch object")
}

// Untouched reports whether a live object has all that is declared, and nobody but manager has written anything beside
// its status. A dry run would then find no difference, and costs the server far more.
func Untouched(o Object, live *unstructured.Unstructured, manager string) bool {
	writers := live.GetManagedFields()
	return len(writers) > 0 && holds(live.Object, o.Object) && !slices.ContainsFunc(writers, func(w metav1.ManagedFieldsEntry) bool {
		return w.Subresource != "status" && (w.Manager != manager || w.Operation != metav1.ManagedFieldsOperationApply)
	})
}

// holds allows for the keys that the server adds as defaults.
func holds(live, declared any) bool {
	switch declared := declared.(type) {
	case map[string]any:
		have, _ := live.(map[string]any)
		for key, value := range declared {
			if !holds(have[key], value) {
				return false
			}
		}
		return have != nil
	case []any:
		have, _ := live.([]any)
		return slices.EqualFunc(have, declared, holds)
	}
	return live == declared
}
