package identity

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/sandboxtest"
	"github.com/strake-k8s/strake/internal/testenv"
)

var record = flag.String("record", "", "record testdata anew with this `program`, a Strake from before clusters had ids")

// The states in a recording. The first two are those of the recorded cluster, and the others have only its name.
const (
	appliedOnce  = "applied once"
	appliedTwice = "applied twice"
	denied       = "denied"
	destroyed    = "destroyed"
)

// released is a user of a file in testdata, whose cluster a Strake from before clusters had ids has made.
type released struct {
	*account

	file   string
	states map[string]string
}

func newReleased(a *account, cloud string) *released {
	file, err := os.ReadFile(filepath.Join("testdata", cloud+".yaml"))
	testenv.Must(a.t, err)
	a.Write("cluster.yaml", string(file))
	return &released{account: a, file: string(file)}
}

func (r *released) statePath() string { return filepath.Join(r.Dir, ".strake/demo/state.json") }

func (r *released) try(command string) sandboxtest.Result {
	return r.inProcess(command + " -f " + filepath.Join(r.Dir, "cluster.yaml"))
}

// oldApply applies with the old program, and returns the state that it leaves.
func (r *released) oldApply(status int) string {
	r.t.Helper()
	run := exec.CommandContext(r.t.Context(), *record, strings.Fields(apply)...)
	run.Dir = r.Dir
	if output, _ := run.CombinedOutput(); run.ProcessState.ExitCode() != status {
		r.t.Fatalf("%s", output)
	}
	state, err := os.ReadFile(r.statePath())
	testenv.Must(r.t, err)
	return string(state)
}

func recordRelease(t *testing.T, cloud, path string) {
	states := map[string]string{}
	before := newReleased(newAccount(t), cloud)
	before.Inject(denial)
	states[denied] = before.oldApply(1)
	before.ClearFaults()
	testenv.Must(t, os.RemoveAll(filepath.Dir(before.statePath())))
	states[destroyed] = before.oldApply(0)
	if cloud == "decort" {
		// A platform never gives two clusters one id, as two simulators do.
		states[destroyed] = strings.Replace(states[destroyed], `"id":5`, `"id":4`, 1)
	}

	tape := &recorder{entropy: interceptEntropy(t)}
	r := newReleased(newAccountBehind(t, func(_ *sandbox.Sandbox, s sandbox.Simulator) sandbox.Simulator { return recorded{s, tape} }), cloud)
	states[appliedOnce], states[appliedTwice] = r.oldApply(0), r.oldApply(0)
	for name, state := range states {
		states[name] = strings.ReplaceAll(state, before.URL, r.URL)
	}
	tape.URL, tape.States = r.URL, states
	tape.write(t, path)
	// The objects are the old program's own here, and played back in the other tests.
	r.wantTakenOver()
}

func onEachRelease(t *testing.T, states []string, test func(*released)) {
	for _, cloud := range clouds {
		for _, state := range states {
			t.Run(cloud+"/"+state, func(t *testing.T) {
				r := newReleased(newAccount(t), cloud)
				r.states = r.playBack(filepath.Join("testdata", cloud+".json.gz"))
				r.Write(".strake/demo/state.json", r.states[state])
				test(r)
			})
		}
	}
}

func TestAClusterFromBeforeIDsGetsOne(t *testing.T) {
	if *record != "" {
		for _, cloud := range clouds {
			t.Run("record/"+cloud, func(t *testing.T) { recordRelease(t, cloud, filepath.Join("testdata", cloud+".json.gz")) })
		}
	}
	onEachRelease(t, []string{appliedOnce, appliedTwice}, (*released).wantTakenOver)
}

func (r *released) wantTakenOver() {
	t := r.t
	before := r.Resources()
	changes := r.changes(r.try(plan + " -o json"))
	for _, change := range changes {
		if change.Action != engine.Update || change.Destructive {
			t.Errorf("the first plan has %+v", change)
		}
	}
	if len(changes) == 0 || changes[0].Address != "identity/demo" {
		t.Fatalf("the first plan is %+v", changes)
	}
	r.expect(r.try(apply), 0)
	r.expect(r.try(plan+" --detailed-exitcode"), 0)
	wantOneID(t, r.account)
	after := r.Resources()
	for i := range before {
		if len(after) != len(before) || after[i].ID != before[i].ID {
			t.Fatalf("the objects were %v, and are %v", before, after)
		}
	}
	r.Write("cluster.yaml", strings.ReplaceAll(r.file, "keep: true", "keep: false"))
	if r.expect(r.try(destroy), 0); len(r.Resources()) > 0 {
		t.Errorf("destroy left %q", r.Holdings())
	}
}

func TestStateFromBeforeIDsTakesNothingByName(t *testing.T) {
	onEachRelease(t, []string{denied, destroyed}, func(r *released) {
		for _, command := range []string{apply, destroy} {
			if calls := r.expect(r.try(command), 1, "state recover").Calls.Mutating(); len(calls) > 0 {
				r.t.Errorf("%s made %v", command, calls)
			}
		}
	})
}

func TestStateWithoutProofOnlyGivesItsClusterAnID(t *testing.T) {
	onEachRelease(t, []string{appliedTwice}, func(r *released) {
		// DECORT's state has the platform's own id of the cluster.
		if strings.Contains(r.file, "  decort:") {
			r.expect(r.try(destroy), 0)
			return
		}
		r.expect(r.try(plan), 0, "go on only if they are yours")
		r.expect(r.try(destroy), 1, "cannot prove that it may")
		r.Write("cluster.yaml", strings.Replace(r.file, "count: 2", "count: 3", 1))
		r.expect(r.try(apply), 1, "cannot prove that it may")
		if strings.Contains(r.file, "  eks:") {
			r.Write("cluster.yaml", r.file)
			testenv.Must(r.t, os.Chtimes(r.statePath(), time.Time{}, time.Now().Add(-time.Hour)))
			r.expect(r.try(apply), 1, "does not show that it made")
			r.expect(r.try("state recover --yes"), 0)
			r.wantTakenOver()
		}
	})
}

func TestAFailedDestroyDoesNotLeaveAStateThatTakesByName(t *testing.T) {
	for _, cloud := range []string{"ec2", "upcloud", "eks"} {
		t.Run(cloud, func(t *testing.T) {
			r := newReleased(newAccount(t), cloud)
			r.Write(".strake/demo/state.json", r.playBack(filepath.Join("testdata", cloud+".json.gz"))[appliedOnce])
			r.Inject(denial)
			r.expect(r.try(destroy), 1)
			r.ClearFaults()
			r.expect(r.try(plan), 0, "identity/demo")

			// With other tokens, these are the objects of a later cluster that has no id either.
			state, err := os.ReadFile(r.statePath())
			testenv.Must(t, err)
			r.Write(".strake/demo/state.json", regexp.MustCompile(` [A-Z2-7]{26}"`).ReplaceAllString(string(state), ` OTHER"`))
			r.expect(r.try(destroy), 1, "does not show that it made")
		})
	}
}

func TestAnInheritedVolumeProvesNothingOfTheClusterThatHasIt(t *testing.T) {
	r := newReleased(newAccount(t), "upcloud")
	states := r.playBack("testdata/upcloud.json.gz")
	i := slices.IndexFunc(r.Resources(), isKept)
	token := regexp.MustCompile(`[A-Z2-7]{26}`).FindString(states[destroyed])
	r.Write(".strake/demo/state.json", strings.Replace(states[destroyed], token, r.Resources()[i].Tags["strake-token"], 1))
	r.expect(r.try(destroy), 1, "does not show that it made")
}

func TestStateFromBeforeIDsKnowsItsProvider(t *testing.T) {
	onEachRelease(t, []string{appliedTwice}, func(r *released) {
		for _, cloud := range clouds {
			if !strings.Contains(r.file, "  "+cloud+":") {
				r.Write("cluster.yaml", demo(cloud).String())
				r.expect(r.try(destroy), 1, "A cluster cannot move")
			}
		}
	})
}
