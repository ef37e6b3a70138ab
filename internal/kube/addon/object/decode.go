package object

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
)

// declared returns the objects in one JSON document from a user's file, ready to apply.
func declared(source string, document []byte) ([]Object, error) {
	objects, err := decode(source, document)
	if err != nil {
		return nil, err
	}
	for _, o := range objects {
		if o.GetKind() == "Kustomization" && strings.HasPrefix(o.GetAPIVersion(), "kustomize.config.k8s.io/") {
			return nil, fmt.Errorf("%s: this is a Kustomization: call its file kustomization.yaml, and name its folder", o.Source)
		}
		if o.GetName() == "" {
			return nil, fmt.Errorf("%s: this %s needs a metadata.name, as text", o.Source, o.GetKind())
		}
		if namespace, _, _ := unstructured.NestedFieldNoCopy(o.Object, "metadata", "namespace"); !isText(namespace) {
			return nil, fmt.Errorf("%s: metadata.namespace must be text: put it in quotes", o.Source)
		}
		if err := errors.Join(o.holdsText("metadata", "labels"), o.holdsText("metadata", "annotations")); err != nil {
			return nil, err
		}
		// The output of `kubectl get` has these, and the server refuses to apply them.
		for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"} {
			unstructured.RemoveNestedField(o.Object, "metadata", field)
		}
		o.encodeStringData()
	}
	return objects, nil
}

// encodeStringData moves a Secret's stringData into its data. The server does not track the keys of stringData, so it
// would keep one that the file has dropped.
func (o Object) encodeStringData() {
	plain, _ := o.Object["stringData"].(map[string]any)
	if len(plain) == 0 || !o.Ref().is("", "Secret") {
		return
	}
	data, _ := o.Object["data"].(map[string]any)
	if data == nil {
		data = map[string]any{}
	}
	for key, value := range plain {
		text, _ := value.(string)
		data[key] = base64.StdEncoding.EncodeToString([]byte(text))
	}
	o.Object["data"] = data
	delete(o.Object, "stringData")
}

func decode(source string, document []byte) ([]Object, error) {
	var value any
	if len(document) > 0 {
		if err := json.Unmarshal(document, &value); err != nil {
			return nil, fmt.Errorf("%s: %w", source, err)
		}
	}
	return flatten(source, value)
}

// flatten returns an object, the items of a list, or nothing for an empty document.
func flatten(source string, value any) ([]Object, error) {
	if value == nil {
		return nil, nil
	}
	fields, ok := value.(map[string]any)
	if !ok {
		return nil, fmt.Errorf("%s: this is not a Kubernetes object, which is a map with apiVersion, kind and metadata", source)
	}
	o := Object{Unstructured: &unstructured.Unstructured{Object: fields}, Source: source}
	if kind := o.GroupVersionKind(); kind.Version == "" || kind.Kind == "" {
		return nil, fmt.Errorf("%s: this object needs an apiVersion, such as apps/v1, and a kind", source)
	}
	if items, listed := fields["items"]; listed && strings.HasSuffix(o.GetKind(), "List") {
		return o.items(items)
	}
	// The server's own refusal would quote the value.
	if o.Ref().is("", "Secret") {
		if err := errors.Join(o.holdsText("data"), o.holdsText("stringData")); err != nil {
			return nil, err
		}
	}
	return []Object{o}, nil
}

func (o Object) items(value any) ([]Object, error) {
	items, ok := value.([]any)
	if !ok && value != nil {
		return nil, fmt.Errorf("%s: the items of a %s must be a list", o.Source, o.GetKind())
	}
	var objects []Object
	for i, item := range items {
		// The items of a ConfigMapList need not repeat their kind.
		if fields, ok := item.(map[string]any); ok && fields["kind"] == nil && fields["apiVersion"] == nil {
			fields["apiVersion"], fields["kind"] = o.GetAPIVersion(), strings.TrimSuffix(o.GetKind(), "List")
		}
		found, err := flatten(fmt.Sprintf("%s: item %d", o.Source, i+1), item)
		if err != nil {
			return nil, err
		}
		objects = append(objects, found...)
	}
	return objects, nil
}

func (o Object) holdsText(path ...string) error {
	value, _, _ := unstructured.NestedFieldNoCopy(o.Object, path...)
	entries, ok := value.(map[string]any)
	if !ok && value != nil {
		return fmt.Errorf("%s: %s must be a map", o.Source, strings.Join(path, "."))
	}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		if !isText(entries[key]) {
			return fmt.Errorf("%s: %s.%s must be text: put it in quotes", o.Source, strings.Join(path, "."), key)
		}
	}
	return nil
}

func isText(value any) bool {
	_, text := value.(string)
	return text || value == nil
}

// Mark adds labels and annotations to an object.
func Mark(u *unstructured.Unstructured, labels, annotations map[string]string) {
	if len(labels) > 0 {
		u.SetLabels(merged(u.GetLabels(), labels))
	}
	if len(annotations) > 0 {
		u.SetAnnotations(merged(u.GetAnnotations(), annotations))
	}
}

func merged(base, over map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, base)
	maps.Copy(all, over)
	return all
}
