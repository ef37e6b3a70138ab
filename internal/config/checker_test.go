package config

import (
	"reflect"
	"testing"
)

func TestDerivedCheckersShareProblemsButNotPositions(t *testing.T) {
	root := NewChecker()
	disks := root.Node("a").At("disks").At("data")
	size, kind := disks.At("size"), disks.At("type")
	size.Failf("at most %dGi", 4)
	kind.FailIf(true, "unknown")
	kind.FailIf(false, "not reported")
	kind.Require(true, "not reported")
	disks.Pool("web").At("count").Require(false, "too many")
	want := []Problem{
		{Node: "a", Path: []string{"disks", "data", "size"}, Message: "at most 4Gi"},
		{Node: "a", Path: []string{"disks", "data", "type"}, Message: "unknown"},
		{Pool: "web", Path: []string{"count"}, Message: "too many"},
	}
	if got := root.Problems(); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
