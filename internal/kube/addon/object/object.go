// Package object reads Kubernetes objects from manifests, and compares, applies and removes them in a cluster.
package object

import (
	"cmp"
	"encoding/base64"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// Owner is the label that names the add-on which an object, a release or a record belongs to.
const Owner = "strake.dev/addon"

// Ref names an object whatever its API version.
type Ref struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// Namespace returns the reference of a namespace.
func Namespace(name string) Ref { return Ref{Kind: "Namespace", Name: name} }

func (r Ref) String() string {
	if r.Namespace == "" {
		return r.Kind + " " + r.Name
	}
	return r.Kind + " " + r.Namespace + "/" + r.Name
}

// Type returns the kind as kubectl takes it.
func (r Ref) Type() string { return strings.ToLower(r.groupKind().String()) }

func (r Ref) groupKind() schema.GroupKind { return schema.GroupKind{Group: r.Group, Kind: r.Kind} }

func (r Ref) is(group, kind string) bool { return r.Group == group && r.Kind == kind }

// IsNamespace reports whether the object is one.
func (r Ref) IsNamespace() bool { return r.is("", "Namespace") }

func (r Ref) isCRD() bool { return r.is(crdGroup, crdKind) }

const crdGroup, crdKind = "apiextensions.k8s.io", "CustomResourceDefinition"

// HoldsData reports whether deleting the object loses more than a manifest can bring back.
func (r Ref) HoldsData() bool {
	return r.IsNamespace() || r.isCRD() || r.is("", "PersistentVolumeClaim") || r.is("", "PersistentVolume") ||
		r.is("karpenter.sh", "NodePool")
}

// ReplacesNodes reports whether a change at a path of the object can make Karpenter replace the nodes made from it.
func (r Ref) ReplacesNodes(path string) bool {
	return r.is("karpenter.k8s.aws", "EC2NodeClass") && strings.HasPrefix(path, "spec.") ||
		r.is("karpenter.sh", "NodePool") && strings.HasPrefix(path, "spec.template.")
}

// Builtin reports whether the kind's group comes with Kubernetes, so that no add-on can define or change it.
func (r Ref) Builtin() bool { return r.isCRD() || scheme.Scheme.IsGroupRegistered(r.Group) }

type stage int

// Objects are applied in this order, and removed in the reverse.
const (
	foundations stage = iota
	settings
	workloads
	// extensions are applied after the workloads that serve them.
	extensions
	// customResources are deleted while their operator still runs and can release their finalizers.
	customResources
)

func (r Ref) stage() stage {
	switch {
	case r.IsNamespace() || r.isCRD():
		return foundations
	case r.Group == "admissionregistration.k8s.io" || r.Group == "apiregistration.k8s.io":
		return extensions
	case r.Group == "apps" || r.Group == "batch" || r.is("", "Pod") || r.is("", "ReplicationController"):
		return workloads
	case r.Builtin():
		return settings
	}
	return customResources
}

// Sorted returns refs once each, in the order in which they are applied.
func Sorted(refs []Ref) []Ref {
	return slices.Compact(slices.SortedFunc(slices.Values(refs), func(a, b Ref) int {
		return cmp.Or(cmp.Compare(a.stage(), b.stage()), cmp.Compare(a.String(), b.String()), cmp.Compare(a.Group, b.Group))
	}))
}

// Object is an object as a manifest or a chart declares it.
type Object struct {
	*unstructured.Unstructured

	// Source is where it is declared, for messages.
	Source string
}

// RefOf returns the reference of an object.
func RefOf(u *unstructured.Unstructured) Ref {
	kind := u.GroupVersionKind()
	return Ref{Group: kind.Group, Kind: kind.Kind, Namespace: u.GetNamespace(), Name: u.GetName()}
}

// Ref returns the object's reference.
func (o Object) Ref() Ref { return RefOf(o.Unstructured) }

// Refs returns the objects' references.
func Refs(objects []Object) []Ref {
	refs := make([]Ref, len(objects))
	for i, o := range objects {
		refs[i] = o.Ref()
	}
	return refs
}

// Secrets returns the values that may be secret: a Secret's data in both encodings, a ConfigMap's data, and the
// environments and arguments of containers.
func (o Object) Secrets() []string {
	if o.Ref().is("", "ConfigMap") {
		return Private("data", o.Object["data"])
	}
	if !o.Ref().is("", "Secret") {
		return passedToPrograms(o.Object)
	}
	var values []string
	for _, field := range []string{"data", "stringData"} {
		entries, _ := o.Object[field].(map[string]any)
		for _, entry := range entries {
			text, _ := entry.(string)
			values = append(values, text)
			if plain, err := base64.StdEncoding.DecodeString(text); err == nil && field == "data" {
				values = append(values, string(plain))
			}
		}
	}
	return values
}

// Images returns those of the workloads among objects, sorted and once each.
func Images(objects []Object) (images []string) {
	for _, o := range objects {
		containers, _, _ := unstructured.NestedSlice(o.Object, "spec", "template", "spec", "containers")
		for _, entry := range containers {
			container, _ := entry.(map[string]any)
			image, _ := container["image"].(string)
			images = append(images, image)
		}
	}
	slices.Sort(images)
	return slices.Compact(images)
}

// Expires reports whether Kubernetes deletes the object by itself when it is done.
func Expires(u *unstructured.Unstructured) bool {
	_, set, _ := unstructured.NestedInt64(u.Object, "spec", "ttlSecondsAfterFinished")
	return set && RefOf(u).is("batch", "Job")
}

// Defines returns the kinds that a CRD defines.
func (o Object) Defines() []schema.GroupVersionKind {
	if !o.Ref().isCRD() {
		return nil
	}
	group, _, _ := unstructured.NestedString(o.Object, "spec", "group")
	kind, _, _ := unstructured.NestedString(o.Object, "spec", "names", "kind")
	versions, _, _ := unstructured.NestedSlice(o.Object, "spec", "versions")
	var kinds []schema.GroupVersionKind
	for _, entry := range versions {
		version, _ := entry.(map[string]any)
		if name, _ := version["name"].(string); version["served"] == true {
			kinds = append(kinds, schema.GroupVersionKind{Group: group, Version: name, Kind: kind})
		}
	}
	return kinds
}
