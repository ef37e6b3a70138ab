package decort_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/decort"
	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/decortsim"
	"github.com/strake-k8s/strake/internal/sandbox/sandboxtest"
	"github.com/strake-k8s/strake/internal/testenv"
)

const lag = 2 * time.Second

func TestMain(m *testing.M) {
	sandboxtest.Main(m, decort.DefinitionAt(decort.Pace{Poll: 5 * time.Millisecond, Lag: lag}))
}

const threeGroups = `apiVersion: strake/v1
kind: Cluster
name: shop
provider:
  decort:
    resourceGroupID: 1
    catalogItemID: 1
    deletePermanently: true
kubernetes:
  # No API server stands behind most tests.
  drain: {force: true, timeout: 1ms}
  cni: calico
pools:
  control: {role: control-plane, count: 1}
  alpha: {count: 1, labels: {tier: web}}
  beta: {count: 2, taints: ["spot:NoSchedule"]}
  gamma: {count: 1, machine: {cpu: 2}}
`

// fixture is a platform and a file.
type fixture struct {
	*sandboxtest.Fixture

	sim  *decortsim.Sim
	file string
	t    *testing.T
}

func start(t *testing.T, file string) *fixture {
	t.Helper()
	t.Parallel()
	return startWith(t, sandbox.Options{}, file)
}

func startWith(t *testing.T, options sandbox.Options, file string) *fixture {
	t.Helper()
	w := &fixture{Fixture: sandboxtest.Start(t, options), file: file, t: t}
	w.sim = decortsim.New(w.Sandbox)
	w.Add(w.sim)
	w.Write("cluster.yaml", file)
	return w
}

// edit takes pairs of an old text and a new one.
func (w *fixture) edit(pairs ...string) {
	w.t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		if !strings.Contains(w.file, pair[0]) {
			w.t.Fatalf("the file has no %q", pair[0])
		}
		w.file = strings.Replace(w.file, pair[0], pair[1], 1)
	}
	w.Write("cluster.yaml", w.file)
}

// set adds a line under provider.decort.
func (w *fixture) set(line string) { w.t.Helper(); w.edit("  decort:\n", "  decort:\n    "+line+"\n") }

// plans checks the plan's changes, and that making it changes nothing.
func (w *fixture) plans(want ...string) {
	w.t.Helper()
	result := w.Strake(0, "plan -o json")
	var plan engine.Plan
	testenv.Must(w.t, json.Unmarshal([]byte(result.Stdout), &plan))
	var got []string
	for _, change := range plan.Changes {
		got = append(got, fmt.Sprintf("%s %s", change.Action, change.Address))
	}
	if !slices.Equal(got, want) || len(result.Calls.Mutating()) > 0 {
		w.t.Fatalf("want %q and no write, and the plan made %v:\n%s", want, result.Calls.Mutating(), result.Stdout)
	}
}

// applies checks an apply's writes, and that it leaves nothing to do.
func (w *fixture) applies(flags string, writes ...string) {
	w.t.Helper()
	var got []string
	result := w.Strake(0, "apply --yes "+flags)
	for _, call := range result.Calls.Mutating() {
		got = append(got, call.Action[strings.Index(call.Action, "/")+1:])
	}
	if !slices.Equal(got, writes) {
		w.t.Fatalf("apply sent %q, want %q\n%s%s", got, writes, result.Stdout, result.Stderr)
	}
	w.plans()
}

func (w *fixture) create() {
	w.t.Helper()
	w.Strake(0, "apply --yes")
}

func (w *fixture) cluster() decortsim.Cluster {
	w.t.Helper()
	all := w.sim.Clusters()
	if len(all) != 1 {
		w.t.Fatalf("there are %d clusters", len(all))
	}
	return all[0]
}

func (w *fixture) groups() map[string]decortsim.Group {
	w.t.Helper()
	groups := map[string]decortsim.Group{}
	for _, group := range w.cluster().Workers {
		groups[group.Name] = *group
	}
	return groups
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("(-want +got)\n%s", diff)
	}
}
