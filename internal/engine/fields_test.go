package engine

import (
	"slices"
	"testing"
)

func TestOnlyDifferencesBecomeFields(t *testing.T) {
	got := slices.Concat(
		Differ("same", 1, 1), Differ("count", 1, 2),
		DifferSets("reordered", []string{"b", "a", "a"}, []string{"a", "b"}), DifferSets("zones", []string{"b", "a"}, nil),
		DifferMaps("tags.", map[string]string{"same": "x", "gone": "y"}, map[string]string{"same": "x", "empty": ""}),
	)
	want := []Field{{"count", "1", "2"}, {"zones", "a, b", ""}, {"tags.empty", "", ""}, {"tags.gone", "y", ""}}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestComparisonNamesEachChangedSubjectOnce(t *testing.T) {
	var c Comparison
	changed := []bool{
		c.Compare("the size", "cpu", "1", "2"), c.Compare("the image", "image", "a", "a"), c.Compare("the size", "memory", "1Gi", "2Gi"),
	}
	if !slices.Equal(changed, []bool{true, false, true}) || !slices.Equal(c.Subjects, []string{"the size"}) || len(c.Fields) != 2 {
		t.Errorf("got %v and %+v", changed, c)
	}
}
