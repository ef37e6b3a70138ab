package kube

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/strake-k8s/strake/internal/engine"
)

// ownedMark lists, by path, what Strake has set on a node. Only that is ever removed.
const ownedMark = prefix + "owned"

// Metadata is what the file wants on a node.
type Metadata struct {
	Labels, Annotations map[string]string
	Taints              []corev1.Taint
	// ProviderID is for a Node that has none. A kubelet sets it only as it registers, and it can never change.
	ProviderID string
}

// A path names one entry. Keys hold no comma or colon, so paths can be listed with commas.
const (
	labelPath      = "labels."
	annotationPath = "annotations."
)

func taintPath(t corev1.Taint) string { return "taints." + t.Key + ":" + string(t.Effect) }

func (m Metadata) byPath() map[string]string {
	values := map[string]string{}
	for key, value := range m.Labels {
		values[labelPath+key] = value
	}
	for key, value := range m.Annotations {
		values[annotationPath+key] = value
	}
	for _, taint := range m.Taints {
		values[taintPath(taint)] = taint.Value
	}
	return values
}

func owned(annotations map[string]string) []string {
	return strings.FieldsFunc(annotations[ownedMark], func(r rune) bool { return r == ',' })
}

// Compare returns what SetMetadata would change, sorted by path.
func (n Node) Compare(want Metadata) []engine.Field {
	have, wanted, ours := Metadata{Labels: n.Labels, Annotations: n.Annotations, Taints: n.Taints}.byPath(), want.byPath(), owned(n.Annotations)
	// To a Field an empty string is an absent value.
	show := func(values map[string]string, path string) string {
		if value, ok := values[path]; ok {
			return cmp.Or(value, `""`)
		}
		return ""
	}
	paths := slices.AppendSeq(slices.Clone(ours), maps.Keys(wanted))
	slices.Sort(paths)
	var fields []engine.Field
	for _, path := range slices.Compact(paths) {
		field := engine.Field{Path: path, From: show(have, path), To: show(wanted, path)}
		// A wrong ownership record is a change too, since it decides what a later apply removes.
		switch {
		case field.From != field.To:
		case field.To == "":
			field.From = "(already removed)"
		case !slices.Contains(ours, path):
			field.From += " (not yet managed)"
		default:
			continue
		}
		fields = append(fields, field)
	}
	if n.ProviderID == "" && want.ProviderID != "" {
		fields = append(fields, engine.Field{Path: "providerID", To: want.ProviderID})
	}
	return fields
}

// SetMetadata waits for a node to exist, gives it what is wanted, and removes what Strake set earlier and is no longer.
// It also claims the node.
func (c *Client) SetMetadata(ctx context.Context, name string, want Metadata) error {
	return c.call(ctx, "set the labels, annotations and taints of "+name, func(ctx context.Context) error {
		return c.editNode(ctx, name, want.applyTo)
	})
}

func (m Metadata) applyTo(n *corev1.Node) {
	ours, wanted := owned(n.Annotations), m.byPath()
	merge := func(have, want map[string]string, path string) map[string]string {
		merged := map[string]string{}
		maps.Copy(merged, have)
		maps.DeleteFunc(merged, func(key, _ string) bool { return slices.Contains(ours, path+key) })
		maps.Copy(merged, want)
		return merged
	}
	n.Labels = merge(n.Labels, m.Labels, labelPath)
	n.Annotations = merge(n.Annotations, m.Annotations, annotationPath)

	// A taint that stays is left as it is: its time of adding is what tolerationSeconds count from.
	n.Spec.Taints = slices.DeleteFunc(n.Spec.Taints, func(t corev1.Taint) bool {
		if value, ok := wanted[taintPath(t)]; ok {
			return value != t.Value
		}
		return slices.Contains(ours, taintPath(t))
	})
	for _, taint := range m.Taints {
		if !slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) }) {
			n.Spec.Taints = append(n.Spec.Taints, taint)
		}
	}

	n.Spec.ProviderID = cmp.Or(n.Spec.ProviderID, m.ProviderID)
	claim(n)
	delete(n.Annotations, ownedMark)
	if len(wanted) > 0 {
		n.Annotations[ownedMark] = strings.Join(slices.Sorted(maps.Keys(wanted)), ",")
	}
}
