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

func TestMarkdownShowsAFieldOnceAndKeepsTextInItsBlock(t *testing.T) {
	fields := []engine.Field{{Path: "flag", From: "a", To: "``` <b>"}}
	plan, err := engine.NewPlan("demo", []engine.Resource{
		{Address: "cluster/demo", Layer: engine.Kubernetes, Diff: engine.Diff{Action: engine.Update, Fields: fields}},
		{Address: "controlplane/a", Layer: engine.Kubernetes, Diff: engine.Diff{Action: engine.Update, Fields: fields}},
		{Address: "node/b", Layer: engine.Kubernetes, Diff: engine.Diff{Action: engine.Delete, Reason: "it has left"}},
		{Address: "addon/c", Layer: engine.Kubernetes, Diff: engine.Diff{Action: engine.Delete, Reason: "it has left"}},
	}, engine.Addons)
	if err != nil {
		t.Fatal(err)
	}
	plan.Warnings = []string{"ask @someone"}
	var got strings.Builder
	view.NewScreen(&got).Markdown(plan, []string{"A note."})
	want := strings.ReplaceAll(`### Plan for demo: 2 to update, 2 to delete

''''diff
kubernetes
~ cluster/demo
      flag: a → ''' <b>
~ controlplane/a
- node/b  (it has left)
- addon/c
''''

'''text
A note.
'''

**Warnings**

'''text
- ask @someone
'''
`, "'", "`")
	if got.String() != want {
		t.Fatalf("got\n%s", got.String())
	}
}
