package decort_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/decortsim"
	"github.com/strake-k8s/strake/internal/testenv"
)

const replaceCluster = "--replace-cluster shop"

var markedID = regexp.MustCompile(`\[strake:id=\w+`)

// unmarked returns a description with ID in place of the cluster's id.
func unmarked(description string) string {
	return markedID.ReplaceAllString(description, "[strake:id=ID")
}

func (w *fixture) loseState() {
	w.t.Helper()
	testenv.Must(w.t, os.RemoveAll(filepath.Join(w.Dir, ".strake")))
}

// copyState returns a function that puts the present state back.
func (w *fixture) copyState() (restore func()) {
	w.t.Helper()
	copied := w.t.TempDir()
	testenv.Must(w.t, os.CopyFS(copied, os.DirFS(filepath.Join(w.Dir, ".strake"))))
	return func() {
		w.loseState()
		testenv.Must(w.t, os.CopyFS(filepath.Join(w.Dir, ".strake"), os.DirFS(copied)))
	}
}

// refuses checks that neither an apply nor a destroy writes anything.
func (w *fixture) refuses(want ...string) {
	w.t.Helper()
	for _, command := range []string{"apply --yes " + replaceCluster, "destroy --yes"} {
		same(w.t, len(w.Strake(1, command, want...).Calls.Mutating()), 0)
	}
}

// removeIDs makes the state and the cluster what a release without ids left.
func (w *fixture) removeIDs(description string) {
	w.t.Helper()
	data, err := os.ReadFile(filepath.Join(w.Dir, ".strake/shop/state.json"))
	testenv.Must(w.t, err)
	var snapshot map[string]any
	testenv.Must(w.t, json.Unmarshal(data, &snapshot))
	tables := snapshot["tables"].(map[string]any)
	tables["cluster"] = map[string]any{"shop": map[string]any{"simulated": true}}
	delete(tables["decort"].(map[string]any)["cluster"].(map[string]any), "owner")
	data, err = json.Marshal(snapshot)
	testenv.Must(w.t, err)
	w.Write(".strake/shop/state.json", string(data))
	w.sim.Describe(description)
}

func TestLeftoverStateDoesNotTouchAnotherClusterOfTheName(t *testing.T) {
	for name, fault := range map[string]sandbox.Fault{
		"refused":  {Kind: sandbox.Error, Action: "k8s/create", Status: 403},
		"in doubt": {Kind: sandbox.Error, Action: "k8s/create"},
	} {
		t.Run(name, func(t *testing.T) {
			w := start(t, oneGroup())
			w.Inject(fault)
			w.Strake(1, "apply --yes")
			w.Write("other/cluster.yaml", w.file)
			w.Strake(0, "apply --yes -f other/cluster.yaml")
			w.refuses("no state for it here", "state recover")
		})
	}
}

func TestStateOlderThanTheClusterMakesNoDuplicate(t *testing.T) {
	for name, edits := range map[string][]string{
		"replaced":                 {"calico", "flannel"},
		"replaced through the bin": {"calico", "flannel", "deletePermanently: true", "deletePermanently: false"},
		"moved under another name": {"resourceGroupID: 1", "resourceGroupID: 2\n    name: store"},
	} {
		t.Run(name, func(t *testing.T) {
			w := start(t, oneGroup())
			w.create()
			restore, older := w.copyState(), w.file
			w.edit(edits...)
			w.applies(replaceCluster, "delete", "create")
			restore()
			w.Write("cluster.yaml", older)
			w.refuses("the state is older than the cluster", "state recover")
			w.edit()
			w.Strake(0, "state recover --yes")
			w.plans()
		})
	}
}

func TestOlderStateNeitherReplacesNorDeletesALaterGroup(t *testing.T) {
	w := start(t, threeGroups)
	w.create()
	restore := w.copyState()
	w.edit("beta: {", "beta: {decort: {storageEndpointID: 2}, ")
	w.create()
	restore()
	w.applies("")
	restore()
	w.edit("  beta:", "  # beta:")
	w.applies("")
}

func TestStateFromBeforeTheCreateMakesNoDuplicate(t *testing.T) {
	w := start(t, oneGroup())
	w.Inject(sandbox.Fault{Kind: sandbox.Error, Action: "k8s/create", Status: 403})
	w.Strake(1, "apply --yes")
	restore := w.copyState()
	w.create()
	restore()
	w.refuses("the state is older than the cluster", "does not name it")
}

func TestAReplacementGoesOnPastItsPredecessorInTheBin(t *testing.T) {
	w := start(t, oneGroup())
	w.create()
	w.edit("calico", "flannel", "deletePermanently: true", "")
	w.Inject(sandbox.Fault{Kind: sandbox.Error, Action: "k8s/create", Status: 403})
	w.Strake(1, "apply --yes "+replaceCluster)
	same(t, w.interrupted(sandbox.Fault{Action: "k8s/create"}, false).Status, 0)
	w.plans()
	same(t, len(w.sim.Clusters()), 2)
}

func TestNeitherOlderNorLostStateLiftsProtection(t *testing.T) {
	w := start(t, threeGroups)
	w.create()
	restore, older := w.copyState(), w.file
	w.edit("beta: {", "beta: {protect: true, decort: {groupName: beta}, ", "control: {", "control: {protect: true, ")
	w.applies("", "update")
	same(t, unmarked(w.cluster().Description), "[strake:id=ID&protect=beta&protect-masters=true]")

	restore()
	w.file = older
	w.edit()
	w.Strake(1, "destroy --yes", "protected: control, beta")
	w.edit("beta:", "renamed:")
	w.Strake(1, "apply --yes", "the pool beta is protected")

	w.loseState()
	w.Strake(0, "state recover --yes")
	w.Strake(1, "destroy --yes", "protected: control, beta")
}

func TestAnOverwrittenDescriptionGetsItsMarkBack(t *testing.T) {
	w := start(t, oneGroup())
	w.edit("alpha: {", "alpha: {protect: true, ")
	w.create()
	w.sim.Describe("typed in the console")
	w.applies("", "update")
	same(t, unmarked(w.cluster().Description), "typed in the console [strake:id=ID&protect=alpha]")
	for _, command := range []string{"plan -o json", "status -o json"} {
		if output := w.Strake(0, command).Stdout; strings.Contains(output, "[strake:") {
			t.Fatal(output)
		}
	}
	w.set("description: 'copied [strake:id=abc]'")
	w.Strake(1, "validate", "cannot contain [strake:...]")
}

func TestAClusterFromBeforeIDsGetsOne(t *testing.T) {
	w := start(t, oneGroup())
	w.set("description: the shop")
	w.edit("alpha: {", "alpha: {protect: true, ")
	w.create()
	w.removeIDs("the shop")
	w.plans("update identity/shop")
	w.applies("", "update")
	same(t, unmarked(w.cluster().Description), "the shop [strake:id=ID&protect=alpha]")

	// Disabled, or in the recycle bin, it takes no description.
	w.removeIDs("the shop")
	w.sim.Force(decortsim.State{Status: "DISABLED", TechStatus: "STARTED"})
	w.applies("", "enable", "update")
	same(t, unmarked(w.cluster().Description), "the shop [strake:id=ID&protect=alpha]")
	w.removeIDs("the shop")
	w.sim.Force(decortsim.State{Status: "DELETED", TechStatus: "STOPPED"})
	w.applies("", "restore", "enable", "start", "update")

	// Its name alone proves nothing.
	w.removeIDs("the shop")
	restore := w.copyState()
	w.sim.Force(decortsim.State{Status: "DESTROYED", TechStatus: "STOPPED"})
	w.loseState()
	w.create()
	w.sim.Describe("the shop")
	restore()
	w.refuses("does not show that it made", "state recover")
	w.Strake(0, "state recover --yes")
	w.applies("", "update")
}

func TestRecoveryFromTheRecycleBin(t *testing.T) {
	w := start(t, oneGroup())
	w.edit("deletePermanently: true", "")
	w.create()
	w.Strake(0, "destroy --yes")
	restore := w.copyState()
	w.loseState()
	w.Strake(0, "plan", "the recycle bin has a cluster called shop")
	w.Strake(0, "state recover --yes")
	w.applies("", "restore", "enable", "start", "update")

	// The cluster now has the id of the state that recovered it.
	restore()
	w.refuses("no state for it here")
}

func TestAnotherPlatformDoesNotEraseTheState(t *testing.T) {
	w := start(t, oneGroup())
	w.create()
	other := startWith(t, sandbox.Options{}, w.file)
	other.Dir = w.Dir
	other.Env = []string{"DECORT_CONTROLLER_URL=" + strings.Replace(other.URL, "127.0.0.1", "localhost", 1)}
	other.refuses("the DECORT platform at 127.0.0.1", "the DECORT platform at localhost")
	w.plans()
	w.removeIDs("")
	other.refuses("the DECORT platform at 127.0.0.1", "the DECORT platform at localhost")
}
