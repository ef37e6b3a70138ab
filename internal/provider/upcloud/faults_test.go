package upcloud

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/sandboxtest"
	"github.com/strake-k8s/strake/internal/sandbox/upcloudsim"
	"github.com/strake-k8s/strake/internal/state"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/wait"
)

func TestInterruptedAtEveryCall(t *testing.T) {
	t.Parallel()
	sandboxtest.Interrupt(t, sandboxtest.Interruptions{
		Setup: func(t *testing.T, w *sandboxtest.Fixture) {
			w.Add(upcloudsim.New(w.Sandbox))
			w.Write("cluster.yaml", replaced(t, base, "count: 1", "count: 3", "      b: {}\n", "", "          data:", "          kept: {size: 1Gi}\n          data:"))
		},
		Flags: until, Lag: testLag, Stride: 8,
	})
}

// A change has calls that neither a create nor a destroy makes.
func TestKilledInAChange(t *testing.T) {
	for _, action := range []string{
		"StopServer", "ModifyServer", "ModifyStorage", "DetachStorage", "DeleteStorage", "CreateStorage", "AttachStorage", "StartServer",
		"AddServerToGroup", "DeleteFrontend", "DeleteBackend", "CreateBackend", "CreateFrontend",
	} {
		t.Run(action, func(t *testing.T) {
			a := start(t, "          data:", "          old: {size: 1Gi, keep: false}\n          data:", "      b: {}\n", "")
			a.Strake(0, "apply --yes"+until)
			a.edit("old:", "new:", "size: 10Gi", "size: 11Gi", "cpu: 2", "cpu: 4",
				"zone: fi-hel1", "zone: fi-hel1\n    proxyProtocol: [http]\n    serverGroups: {web: {pools: [web]}}")
			a.SetListingLag(testLag)
			ctx, kill := context.WithCancel(t.Context())
			defer kill()
			ended := make(chan struct{})
			a.Inject(sandbox.Fault{Kind: sandbox.Lose, Action: action, Then: func(sandbox.Call) { kill(); <-ended }})
			killed := a.Run(ctx, "apply --yes"+until)
			if close(ended); killed.Status != -1 {
				t.Fatalf("apply made no such call:\n%s", killed.Stderr)
			}
			a.applies()
			a.shows("server", "demo-a", `"core_number":"4"`, `"storage_size":11`, "demo-a-new", `"state":"started"`)
			a.holds("upcloud:load-balancer demo-lb", "upcloud:network demo-network", "upcloud:server demo-a", "upcloud:server demo-control-1",
				"upcloud:server-group demo-control-plane", "upcloud:server-group demo-web",
				"upcloud:storage demo-a-data", "upcloud:storage demo-a-new", "upcloud:storage demo-a-root", "upcloud:storage demo-control-1-root")
		})
	}
}

func TestLostCreateIsLookedUp(t *testing.T) {
	a := start(t)
	a.SetListingLag(testLag)
	want := map[string]int{"CreateNetwork": 1, "CreateServerGroup": 1, "CreateLoadBalancer": 1, "CreateServer": 3, "CreateStorage": 1}
	for action := range want {
		a.Inject(sandbox.Fault{Kind: sandbox.Lose, Action: action, Times: -1})
	}
	counts := a.applies().Calls.Counts()
	for action, n := range want {
		if got := counts["upcloud:"+action]; got != n {
			t.Errorf("%s was sent %d times, want %d", action, got, n)
		}
	}
}

func TestCredentials(t *testing.T) {
	a := start(t)
	a.Env = []string{"UPCLOUD_PASSWORD=not-the-password"}
	if calls := a.Strake(1, "plan", "AUTHENTICATION_FAILED", "check UPCLOUD_TOKEN", "allows API access").Calls; len(calls) != 1 {
		t.Errorf("a wrong password was tried in %v", calls)
	}
	a.Strake(1, "doctor", "check UPCLOUD_TOKEN")
	a.Env = []string{"UPCLOUD_PASSWORD="}
	a.Strake(1, "plan", "set UPCLOUD_TOKEN, or UPCLOUD_USERNAME and UPCLOUD_PASSWORD")
	a.Strake(0, "validate")
	a.Env = []string{"UPCLOUD_USERNAME=", "UPCLOUD_PASSWORD=", "UPCLOUD_TOKEN=" + upcloudsim.Token}
	a.Strake(0, "plan"+until)
}

func TestTooManyLabelsPointsAtTheTags(t *testing.T) {
	a := start(t, base, single)
	a.Inject(sandbox.Fault{Kind: sandbox.Error, Action: "upcloud:CreateNetwork", Status: 409, Code: "LABEL_LIMIT_REACHED"})
	a.Strake(1, "apply --yes"+until, "use fewer tags")
}

func TestQuota(t *testing.T) {
	a := start(t)
	a.sim.SetCoreQuota(4)
	failed := a.Strake(1, "apply --yes"+until, "the account's server core quota is used up", "ask UpCloud's support")
	if n := failed.Calls.Counts()["upcloud:CreateServer"]; n != 3 {
		t.Errorf("three servers took %d calls", n)
	}
	a.sim.SetCoreQuota(6)
	a.applies()
}

func TestTrialAccount(t *testing.T) {
	a := start(t)
	a.Inject(sandbox.Fault{Kind: sandbox.Error, Action: "CreateServer", Status: 403, Code: "TRIAL_PLAN"})
	a.Strake(1, "apply --yes"+until, "a trial account cannot do this")
}

func TestZoneOutOfCapacity(t *testing.T) {
	a := start(t)
	full := sandbox.Fault{Kind: sandbox.Error, Action: "CreateServer", Code: "SERVER_RESOURCES_UNAVAILABLE", Times: -1}
	a.Inject(full)
	a.Strake(1, "apply --yes"+until, "the zone is out of capacity", "choose another size or zone")
	a.ClearFaults()
	full.Times = 1
	a.Inject(full)
	a.applies()
}

func TestTemporaryErrorsAreRetried(t *testing.T) {
	a := start(t)
	a.Inject(
		sandbox.Fault{Kind: sandbox.Error, Action: "CreateServer", Code: "SERVER_CREATING_LIMIT_REACHED", Times: 9},
		sandbox.Fault{Kind: sandbox.Error, Action: "CreateNetwork", Status: 502},
		sandbox.Fault{Kind: sandbox.Throttle, Action: "CreateStorage", Times: 3},
		sandbox.Fault{Kind: sandbox.Error, Action: "ListServers", Status: 503, Times: 3},
		sandbox.Fault{Kind: sandbox.Lose, Action: "GetServer", Times: 10},
	)
	a.applies()
}

func TestServerInMaintenance(t *testing.T) {
	a := start(t)
	a.applies()
	server := a.object("server", "demo-b").ID
	a.edit("      b: {}", "      b: {tags: {team: red}}")
	a.sim.Hold(server, "error")
	a.Strake(1, "apply --yes"+until, "reports a fault in the server "+server, "apply again later")

	a.sim.Hold(server, "maintenance")
	a.ResetCalls()
	ended := make(chan error)
	go func() {
		defer a.sim.Hold(server, "")
		ended <- wait.Until(t.Context(), time.Minute, wait.Interval, func(context.Context) error {
			if calls := a.Calls(); len(calls.Mutating()) > 0 {
				return wait.Final(fmt.Errorf("%v did not wait", calls.Mutating()))
			} else if calls.Counts()["upcloud:GetServer"] < 6 {
				return errors.New("apply is not asking after the server")
			}
			a.sim.Hold(server, "")
			return nil
		})
	}()
	a.applies("has the server of b in maintenance")
	testenv.Must(t, <-ended)
}

func TestNoNodeWaitsForALoadBalancer(t *testing.T) {
	a := start(t, "count: 1", "count: 3")
	a.Inject(sandbox.Fault{Kind: sandbox.Error, Action: "CreateLoadBalancer", Code: "LOAD_BALANCER_LIMIT_REACHED", Times: -1})
	a.Strake(1, "apply --yes"+until, "load balancer quota")
	a.ClearFaults()
	a.plans("create load-balancer/demo-api", "create load-balancer/demo-lb")
	a.applies()
}

func TestUnknownNames(t *testing.T) {
	a := start(t)
	for _, c := range [][]string{
		{"fi-hel1", "fi-hell", `no zone "fi-hell"; the nearest: "fi-hel1", "fi-hel2"`},
		{"count: 1", "count: 3, machine: {type: 2xCPU-4G}", `no plan "2xCPU-4G"; the nearest: "2xCPU-4GB"`},
		{"cpu: 2", "cpu: 24", "the nearest has cpu 20 and memory 4Gi"},
		{"debian-12", "Ubuntu Server 24.04", `the nearest: "Ubuntu Server 24.04 LTS (Noble Numbat)"`},
		{"debian-12", "ubuntu-20.04", `"Ubuntu Server 20.04 LTS (Focal Fossa)" has no cloud-init`},
		{"zone: fi-hel1", "zone: fi-hel1\n    loadBalancerPlan: production", `no load balancer plan "production"; the nearest: "production-small"`},
	} {
		a.file = base
		a.edit(c[0], c[1])
		a.Strake(1, "apply --yes"+until, c[2])
	}
	if slices.ContainsFunc(a.Calls(), func(c sandbox.Call) bool { return c.Mutates }) {
		t.Errorf("a refused plan made the calls %v", a.Calls().Mutating())
	}
}

func TestAnotherAccountNeitherErasesTheStateNorMakesASecondCluster(t *testing.T) {
	own := start(t)
	own.applies()
	own.sim.SetUser("colleague")
	own.applies()

	other := startAlone(t)
	other.sim.SetUser("outsider")
	testenv.Must(t, os.CopyFS(filepath.Join(other.Dir, ".strake"), os.DirFS(filepath.Join(own.Dir, ".strake"))))
	for _, command := range []string{"destroy --yes", "apply --yes" + until} {
		other.Strake(1, command, "is in the UpCloud account of colleague", "lead to the UpCloud account of outsider")
	}
	if made := other.Resources(); len(made) > 0 {
		t.Errorf("the other account got %v", made)
	}
}

func TestOnlyACreateThatMadeNothingEndsItsIntent(t *testing.T) {
	quota := func(action string) sandbox.Fault {
		return sandbox.Fault{Kind: sandbox.Error, Action: action, Status: 403, Code: "SOME_LIMIT_REACHED", Times: -1}
	}
	const server = "machine/demo-control-1"
	for name, c := range map[string]struct {
		faults []sandbox.Fault
		open   []string
	}{
		"a refused network":            {faults: []sandbox.Fault{quota("CreateNetwork")}},
		"a refused server":             {faults: []sandbox.Fault{quota("CreateServer")}},
		"a refusal after a 502":        {[]sandbox.Fault{{Kind: sandbox.Error, Action: "CreateServer", Status: 502}, quota("CreateServer")}, []string{server}},
		"a server with refused rules":  {[]sandbox.Fault{quota("ReplaceFirewallRules")}, []string{server}},
		"a server with a refused disk": {[]sandbox.Fault{quota("CreateStorage")}, []string{server}},
	} {
		t.Run(name, func(t *testing.T) {
			a := start(t, base, single)
			a.Inject(c.faults...)
			a.Strake(1, "apply --yes"+until, "quota is used up")
			store, err := state.Read(state.Beside(filepath.Join(a.Dir, "cluster.yaml"), "demo"))
			testenv.Must(t, err)
			open := only(engine.Intents.Keys(store), func(address string) bool {
				intent, _ := engine.Intents.Get(store, address)
				return intent.Ended.IsZero()
			})
			if !slices.Equal(open, c.open) {
				t.Errorf("the creates %q are still open, want %q", open, c.open)
			}
		})
	}
}
