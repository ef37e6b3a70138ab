package stage_test

import (
	"fmt"
	"slices"
	"testing"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/node/stage"
	"github.com/strake-k8s/strake/internal/node/stage/agent"
)

func TestANewSandboxImageComesBeforeContainerdIsToldOfIt(t *testing.T) {
	for _, c := range []struct {
		running     bool
		field, want string
	}{
		{true, "sandboxImage", "[bundle/a] []"},
		{true, "cgroupDriver", "[] [runtime/a]"},
		{false, "sandboxImage", "[] [runtime/a]"},
	} {
		runtime := host.Item{Address: "runtime/a", Diff: engine.Diff{Action: engine.Update, Fields: []engine.Field{{Path: c.field}}}}
		facts := &host.Facts{}
		host.SetSection(facts, agent.Survey, agent.Inventory{Running: c.running})
		items := stage.Add([]host.Item{runtime}, stage.Spec{Node: config.Node{Name: "a"}}, facts)
		if got := fmt.Sprint(items[0].Needs, items[1].Needs); got != c.want {
			t.Errorf("%+v: the runtime and the bundle need %s", c, got)
		}
	}
}

func TestServiceThatRestartsContainerdWaitsForTheImages(t *testing.T) {
	spec := host.Spec{Cluster: &config.Cluster{}, Node: config.Node{Name: "a"}, Runtime: host.Runtime{Containerd: "2.3.7"}}
	spec.Node.Services = map[string]v1.Service{"tune": {Units: []string{"containerd"}}, "web": {Units: []string{"nginx"}}}
	items, err := host.Items(spec, nil)
	if err != nil {
		t.Fatal(err)
	}
	items = slices.DeleteFunc(stage.Add(items, stage.Spec{Node: spec.Node}, nil), func(item host.Item) bool {
		return !slices.Contains(item.Needs, "bundle/a")
	})
	if len(items) != 1 || items[0].Address != "service/a/tune" {
		t.Errorf("these wait for the images: %+v", items)
	}
}
