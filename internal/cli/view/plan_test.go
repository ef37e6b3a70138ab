package view_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/cli/view"
	"github.com/strake-k8s/strake/internal/engine"
)

func TestAPlanFoldsAlikeChangesAndMarksLosses(t *testing.T) {
	resources := []engine.Resource{
		{Address: "node/old", Layer: engine.Kubernetes, Diff: engine.Diff{
			Action: engine.Update, Reason: "a\nreason", Disruption: "drains the node",
			Fields: []engine.Field{{Path: "annotations.a", To: "\x1b[2J\n"}},
		}},
		{Address: "disk/old/data", Layer: engine.Hosts, Diff: engine.Diff{Action: engine.Create, Reason: "wipe", Destructive: true}},
	}
	for i := range 100 {
		name := fmt.Sprint("w", i)
		resources = append(resources,
			engine.Resource{Address: engine.At("machine", name), Layer: engine.Infrastructure, Diff: engine.Diff{Action: engine.Create, Reason: "new"}},
			engine.Resource{Address: engine.At("host", name), Layer: engine.Hosts, Diff: engine.Diff{Action: engine.Create}},
			engine.Resource{Address: engine.At("hostname", name), Layer: engine.Hosts, Diff: engine.Diff{
				Action: engine.Create, Fields: []engine.Field{{Path: "name", To: name}},
			}})
	}
	plan, err := engine.NewPlan("demo", resources, engine.Addons)
	if err != nil {
		t.Fatal(err)
	}
	var got strings.Builder
	view.NewScreen(&got).Plan(plan)
	const want = `infrastructure
  + machine/w0, w1, w2, w3, w4 and 95 more (see -o json)  (new)
hosts
  + w0, w1, w2, w3, w4 and 95 more (see -o json)
      host, hostname
  + disk/old/data  (wipe)
      ! destructive: data is lost
kubernetes
  ~ node/old  (a reason)
      annotations.a: (none) → "\x1b[2J\n"
      ! drains the node

Plan for demo: 301 to create, 1 to update. Destructive: 1.
`
	if got.String() != want {
		t.Fatalf("got\n%s", got.String())
	}
}
