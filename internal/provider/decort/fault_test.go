package decort_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/decortsim"
	"github.com/strake-k8s/strake/internal/sandbox/sandboxtest"
	"github.com/strake-k8s/strake/internal/testenv"
)

func TestACreateAndADestroySurviveLostRepliesAndKills(t *testing.T) {
	t.Parallel()
	sandboxtest.Interrupt(t, sandboxtest.Interruptions{
		Lag: lag / 2,
		Setup: func(_ *testing.T, w *sandboxtest.Fixture) {
			w.Add(decortsim.New(w.Sandbox))
			w.Write("cluster.yaml", threeGroups)
		},
	})
}

// interrupted runs an apply, of which one call is carried out and gets no reply.
func (w *fixture) interrupted(fault sandbox.Fault, kill bool) sandboxtest.Result {
	ctx, cancel := context.WithCancel(w.t.Context())
	defer cancel()
	ended := make(chan struct{})
	defer close(ended)
	if fault.Kind = sandbox.Lose; kill {
		fault.Then = func(sandbox.Call) {
			cancel()
			<-ended
		}
	}
	w.Inject(fault)
	defer w.ClearFaults()
	return w.Run(ctx, "apply --yes "+replaceCluster)
}

func TestEveryOtherWriteSurvivesALostReplyAndAKill(t *testing.T) {
	t.Parallel()
	everything := func(w *fixture) {
		w.sim.Force(decortsim.State{Status: "DELETED", TechStatus: "STOPPED"})
		w.edit("alpha: {count: 1", "alpha: {userData: 'a: b', count: 3", "beta: {count: 2", "beta: {count: 1", "cpu: 2", "cpu: 4")
		w.set("description: changed")
		w.set("loadBalancer: {sysctls: {vm.swappiness: '1'}}")
	}
	for _, scene := range []struct {
		name, file string
		dialect    decortsim.Dialect
		change     func(*fixture)
		writes     int
	}{
		{"everything", threeGroups, decortsim.Dialect{Async: true}, everything, 12},
		{"stop", oneGroup(), decortsim.Dialect{}, func(w *fixture) { w.edit("pools:", "stopped: true\npools:") }, 1},
		{"stand-in", oneGroup(), decortsim.Dialect{Terse: true}, func(w *fixture) { w.edit("tier: web", "tier: db") }, 4},
		{"replacement", oneGroup(), decortsim.Dialect{Lingering: 2}, func(w *fixture) { w.edit("calico", "flannel") }, 2},
	} {
		prepare := func(t *testing.T) *fixture {
			w := startWith(t, sandbox.Options{}, scene.file)
			w.sim.Speak(scene.dialect)
			w.create()
			scene.change(w)
			return w
		}
		clean := prepare(t)
		same(t, len(clean.Strake(0, "apply --yes "+replaceCluster).Calls.Mutating()), scene.writes)
		for n := range 2 * scene.writes {
			kill := n%2 == 1
			t.Run(fmt.Sprintf("%s/%d/kill=%t", scene.name, n/2+1, kill), func(t *testing.T) {
				t.Parallel()
				w := prepare(t)
				if w.interrupted(sandbox.Fault{Mutating: true, Nth: n/2 + 1}, kill).Status != 0 {
					w.Strake(0, "apply --yes "+replaceCluster)
				}
				same(t, w.Holdings(), clean.Holdings())
				w.plans()
			})
		}
	}
}

func TestAnInterruptedCreateIsPickedUpByItsTask(t *testing.T) {
	w := start(t, threeGroups)
	w.sim.Speak(decortsim.Dialect{Lingering: 30})
	// No listing shows the cluster, so only the task can tell of it.
	w.SetListingLag(time.Hour)
	w.interrupted(sandbox.Fault{Action: "tasks/get"}, true)
	w.Strake(0, "plan", "wait for what the platform has begun")
	w.applies("", "workersGroupAdd", "workersGroupAdd")
	same(t, w.Calls().Counts()["decort:k8s/create"], 1)
}

func TestATaskThatGivesNoID(t *testing.T) {
	w := start(t, oneGroup())
	w.sim.Speak(decortsim.Dialect{Result: "null"})
	w.applies("", "create")
}

func TestAFailedTask(t *testing.T) {
	w := start(t, oneGroup())
	w.edit("deletePermanently: true", "")
	w.sim.FailNextTask("The quota of CPUs is used up.")
	w.Strake(1, "apply --yes", "the platform's task failed: The quota of CPUs is used up. Fix the cause")
	w.Strake(0, "plan", "its creation failed: The quota of CPUs is used up")
	w.applies("", "delete", "create")
	same(t, w.cluster().Status, "ENABLED")

	w.sim.Speak(decortsim.Dialect{Async: true})
	w.sim.FailNextTask("No room.")
	w.edit("alpha: {count: 1", "alpha: {count: 2")
	w.Strake(1, "apply --yes", "pool/alpha", "task failed: No room")
	w.applies("", "workerAdd")
}

func TestAFailedTaskWhoseIDWasLost(t *testing.T) {
	w := start(t, oneGroup())
	w.sim.FailNextTask("quota")
	if result := w.interrupted(sandbox.Fault{Action: "k8s/create"}, false); !strings.Contains(result.Stderr, "stopped before it had made any machine") {
		t.Fatal(result.Stderr)
	}
	w.Strake(0, "destroy --yes")
	same(t, w.Holdings(), nil)
}

func TestAClusterThatNoListingShowsIsNotReplaced(t *testing.T) {
	w := start(t, oneGroup())
	w.set("externalNetworkID: 5")
	w.set("vinsID: 33")
	w.create()
	w.SetListingLag(time.Hour)
	w.plans()
}

func TestErrorPages(t *testing.T) {
	w := start(t, oneGroup())
	w.Inject(sandbox.Fault{Kind: sandbox.Error, Action: "k8s/create", Status: 502})
	result := w.Strake(1, "apply --yes", "DECORT answered k8s/create with 502 Bad Gateway: a web page in place of JSON, "+
		"which says Bad Gateway Quote the reference 4711")
	same(t, len(result.Calls.Mutating()), 1)

	// A read is repeated after any server error, and a write after a 503 alone.
	w.Inject(sandbox.Fault{Kind: sandbox.Error, Action: "k8ci/list", Times: 2}, sandbox.Fault{Kind: sandbox.Throttle, Action: "k8s/create"})
	w.applies("", "create", "create")

	// Neither of these means that the cluster is gone.
	for _, status := range []int{403, 404} {
		w.Inject(sandbox.Fault{Kind: sandbox.Error, Action: "k8s/get", Status: status, Message: "No."})
		w.Strake(1, "plan", fmt.Sprintf("k8s/get with %d", status))
	}
}

func TestAnExpiredToken(t *testing.T) {
	w := start(t, oneGroup())
	w.Env = []string{"DECORT_JWT=" + w.sim.Token(-time.Hour)}
	w.Strake(1, "plan", "The token expired at", "put a new one in DECORT_JWT")
	w.Strake(1, "doctor", "The token expired at")

	w.Env = nil
	w.Inject(sandbox.Fault{Kind: sandbox.Lose, Action: "tasks/get", Then: func(sandbox.Call) { w.sim.Age(2 * time.Hour) }})
	same(t, w.Strake(0, "apply --yes").Calls.Counts()["decort:login"], 2)
}

func TestATimeLimit(t *testing.T) {
	w := start(t, oneGroup())
	w.set("timeouts: {update: 5s}")
	w.create()
	w.SetDelayScale(1)
	w.edit("pools:", "stopped: true\npools:")
	w.Strake(1, "apply --yes", "gave up after 5s, the limit of timeouts.update", "ENABLED and STOPPING")
}

func TestNoSecretIsShownOrKept(t *testing.T) {
	w := start(t, oneGroup())
	w.edit("calico", "calico\n  kubeadm: {join: {token: "+decortsim.Marker+"}}", "alpha: {", "alpha: {userData: 'key: "+decortsim.Marker+"', ")
	var all strings.Builder
	w.Inject(sandbox.Fault{Kind: sandbox.Error, Action: "login", Status: 400, Message: "no client with " + decortsim.AppSecret})
	for i, command := range []string{"plan", "plan -o json", "apply --yes", "status", "status -o json", "state show"} {
		result := w.Strake(max(1-i, 0), command)
		all.WriteString(result.Stdout + result.Stderr)
	}
	w.edit("key: ", "other: ")
	w.Inject(sandbox.Fault{Kind: sandbox.Error, Action: "k8s/updateWorkerNodesMetaData", Status: 400, Message: "bad other: " + decortsim.Marker})
	all.WriteString(w.Strake(1, "apply --yes", "bad [redacted]").Stderr)
	saved, err := os.ReadFile(filepath.Join(w.Dir, ".strake/shop/state.json"))
	testenv.Must(t, err)
	if all.Write(saved); strings.Contains(all.String(), decortsim.Marker) {
		t.Fatal(all.String())
	}
}
