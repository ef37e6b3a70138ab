package kube

import (
	"maps"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"pgregory.net/rapid"
)

func drawMetadata(t *rapid.T) Metadata {
	key, value := rapid.SampledFrom([]string{"a", "b", "example.com/c"}), rapid.SampledFrom([]string{"", "1", "2"})
	taint := rapid.Custom(func(t *rapid.T) corev1.Taint {
		effect := rapid.SampledFrom([]corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute})
		return corev1.Taint{Key: key.Draw(t, "key"), Value: value.Draw(t, "value"), Effect: effect.Draw(t, "effect")}
	})
	return Metadata{
		Labels:      rapid.MapOfN(key, value, 0, 2).Draw(t, "labels"),
		Annotations: rapid.MapOfN(key, value, 0, 2).Draw(t, "annotations"),
		Taints:      rapid.SliceOfNDistinct(taint, 0, 2, taintPath).Draw(t, "taints"),
	}
}

// Between two applies, someone sets the node to anything at all.
func TestCompareForetellsWhatIsSet(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		earlier, byHand, want := drawMetadata(t), drawMetadata(t), drawMetadata(t)
		var n corev1.Node
		earlier.applyTo(&n)
		mark, marked := n.Annotations[ownedMark]
		expected := byHand.byPath()
		n.Labels, n.Annotations, n.Spec.Taints = byHand.Labels, byHand.Annotations, byHand.Taints
		if marked {
			n.Annotations[ownedMark] = mark
		}
		for path := range earlier.byPath() {
			delete(expected, path)
		}
		maps.Copy(expected, want.byPath())

		before, fields := n.DeepCopy(), describe(&n).Compare(want)
		want.applyTo(&n)
		if changed := !equality.Semantic.DeepEqual(before, &n); changed != (len(fields) > 0) {
			t.Fatalf("changed is %t, but the plan said %v", changed, fields)
		}
		got := Metadata{Labels: n.Labels, Annotations: n.Annotations, Taints: n.Spec.Taints}.byPath()
		delete(got, annotationPath+ownedMark)
		if !maps.Equal(got, expected) {
			t.Fatalf("got %v, want %v", got, expected)
		}
		if again := describe(&n).Compare(want); again != nil {
			t.Fatalf("a second plan says %v", again)
		}
	})
}

func TestANodeGetsAProviderIDOnlyIfItHasNone(t *testing.T) {
	for had, want := range map[string]string{"": "ours", "theirs": "theirs"} {
		node, metadata := &corev1.Node{Spec: corev1.NodeSpec{ProviderID: had}}, Metadata{ProviderID: "ours"}
		shown := describe(node).Compare(metadata)
		if metadata.applyTo(node); node.Spec.ProviderID != want || (len(shown) == 1) != (had == "") {
			t.Errorf("with %q, the plan shows %v and the Node gets %q", had, shown, node.Spec.ProviderID)
		}
	}
}
