package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/cli"
	"github.com/strake-k8s/strake/internal/provider/all"
	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/awssim"
	"github.com/strake-k8s/strake/internal/sandbox/decortsim"
	"github.com/strake-k8s/strake/internal/sandbox/ekssim"
	"github.com/strake-k8s/strake/internal/sandbox/sandboxtest"
	"github.com/strake-k8s/strake/internal/sandbox/upcloudsim"
	"github.com/strake-k8s/strake/internal/testenv"
)

const withoutLag = "without-lag"

// mainWithoutLag is the program for simulators whose listings do not lag, so that no run waits for one.
func mainWithoutLag() {
	providers := all.Providers()
	for i := range providers {
		providers[i].ListingLag = min(providers[i].ListingLag, 100*time.Millisecond)
	}
	// With a fixed day, no cost changes when a version's support ends.
	os.Exit(cli.Program{Providers: providers, Now: time.Date(2027, time.January, 2, 0, 0, 0, 0, time.UTC)}.Main())
}

// watched is a cluster whose plans are checked.
type watched struct {
	*sandboxtest.Fixture

	t     *testing.T
	flags string
	// outside, if set, describes what the cluster has that is in no simulator.
	outside func() string
}

// anyStatus is for a state in which a plan may be refused.
const anyStatus = -2

func (w watched) snapshot() string {
	w.t.Helper()
	// A plan keeps prices in the cache.
	files, err := exec.CommandContext(w.t.Context(), "sh", "-c", "find \"$0\" -type f ! -path '*/strake/prices/*' -exec cksum {} + | sort", w.Dir).Output()
	testenv.Must(w.t, err)
	if w.outside == nil {
		return string(files)
	}
	return string(files) + w.outside()
}

// plan checks that a plan makes no mutating call, and leaves the user's files, state and machines as they are.
func (w watched) plan(state string, status int) {
	w.t.Helper()
	before := w.snapshot()
	result := w.Run(w.t.Context(), "plan --detailed-exitcode "+w.flags)
	if calls := result.Calls.Mutating(); len(calls) > 0 {
		w.t.Errorf("%s: plan called %v", state, calls.Counts())
	}
	if after := w.snapshot(); after != before {
		w.t.Errorf("%s: plan changed\n%s\ninto\n%s", state, before, after)
	}
	if status != anyStatus && result.Status != status {
		w.t.Errorf("%s: plan ended with %d, want %d\n%s%s", state, result.Status, status, result.Stdout, result.Stderr)
	}
}

// edited plans the file with one change, calls then, and puts the file back.
func (w watched) edited(old, replacement string, then func()) {
	w.t.Helper()
	file, err := os.ReadFile(filepath.Join(w.Dir, "cluster.yaml"))
	testenv.Must(w.t, err)
	w.Write("cluster.yaml", strings.Replace(string(file), old, replacement, 1))
	w.plan("with "+replacement, 2)
	then()
	w.Write("cluster.yaml", string(file))
}

func (w watched) stopped() {
	w.t.Helper()
	w.edited("kind: Cluster", "kind: Cluster\nstopped: true", func() {
		w.Strake(0, "apply --yes "+w.flags)
		w.plan("stopped", 0)
	})
	w.plan("stopped against the file", 2)
	w.Strake(0, "apply --yes "+w.flags)
}

// life takes a cluster through the states that all providers share, and through the provider's own while it is intact.
func (w watched) life(own func()) {
	w.t.Helper()
	simulated := w.outside == nil
	w.plan("absent", 2)
	for _, n := range []int{1, 3, 6} {
		if simulated && w.KillAt(n, "apply --yes "+w.flags).Status != 0 {
			w.plan(fmt.Sprint("killed in create, at call ", n), anyStatus)
		}
	}
	w.Strake(0, "apply --yes "+w.flags)
	w.plan("whole", 0)

	state, aside := filepath.Join(w.Dir, ".strake"), filepath.Join(w.t.TempDir(), "state")
	testenv.Must(w.t, os.Rename(state, aside))
	w.plan("with its state lost", 1)
	testenv.Must(w.t, os.Rename(aside, state))
	if simulated {
		w.Inject(sandbox.Fault{Kind: sandbox.Error, Nth: 3, Times: -1, Status: 400})
		w.plan("with its cloud failing", 1)
		w.ClearFaults()
	}
	own()

	for _, n := range []int{1, 3} {
		if simulated && w.KillAt(n, "destroy --yes").Status != 0 {
			w.plan(fmt.Sprint("killed in destroy, at call ", n), anyStatus)
		}
	}
	w.Strake(0, "destroy --yes")
	w.plan("destroyed", 2)
}

func (w watched) example(name string) {
	w.t.Helper()
	file, err := os.ReadFile("../../examples/" + name)
	testenv.Must(w.t, err)
	w.Write("cluster.yaml", string(file))
}

func TestPlanChangesNothingInAnyState(t *testing.T) {
	lives := map[string]func(watched){
		"local": localLife, "hosts": hostsLife, "ec2": ec2Life, "eks": eksLife, "upcloud": upcloudLife, "decort": decortLife,
	}
	for _, definition := range all.Providers() {
		t.Run(definition.Name, func(t *testing.T) {
			t.Parallel()
			// No machine stands behind a simulated server, so none may be contacted.
			w := watched{Fixture: sandboxtest.Start(t, sandbox.Options{}), t: t, flags: "--until infrastructure"}
			w.Env = []string{"BE_STRAKE=" + withoutLag}
			lives[definition.Name](w)
		})
	}
}

func ec2Life(w watched) {
	w.Add(awssim.New(w.Sandbox))
	w.example("ec2.yaml")
	w.life(func() {
		w.edited("count: 2", "count: 1", func() {})
		w.stopped()
	})
}

func eksLife(w watched) {
	aws := awssim.New(w.Sandbox)
	sim := ekssim.New(w.t.Context(), aws)
	w.Add(aws)
	w.example("eks.yaml")
	w.life(func() {
		w.edited("rootDisk: 80Gi", "rootDisk: 90Gi", func() {})
		sim.Patch("eu-west-1", "shop", time.Second)
		w.plan("while EKS updates it", 0)
	})
}

func upcloudLife(w watched) {
	sim := upcloudsim.New(w.Sandbox)
	w.Add(sim)
	w.example("upcloud.yaml")
	w.life(func() {
		w.edited("count: 2", "count: 1", func() {})
		w.stopped()
		for _, state := range []string{"maintenance", "error", ""} {
			for _, resource := range w.Resources() {
				if resource.Kind == "upcloud:server" {
					sim.Hold(resource.ID, state)
				}
			}
			w.plan("with its servers in "+state, anyStatus)
		}
	})
}

func decortLife(w watched) {
	sim := decortsim.New(w.Sandbox)
	w.Add(sim)
	w.example("decort.yaml")
	w.flags = ""
	w.life(func() {
		w.edited("count: 2", "count: 1", func() {})
		w.stopped()
		for _, state := range decortsim.States() {
			sim.Force(state)
			w.plan(fmt.Sprint(state), anyStatus)
		}
		sim.Force(decortsim.State{Status: "ENABLED", TechStatus: "STARTED"})
	})
}

func hostsLife(w watched) {
	p, machines, describe := rack(w.t)
	describe(greeting)
	w.Dir, w.flags = p.dir, ""
	w.outside = func() (changed string) {
		for _, m := range machines {
			changed += m.Sh(`shopt -s nullglob; find /etc /var/lib/strake* -cnewer /run/sshd_config -printf '%p %C@\n' | sort; hostname`)
		}
		return changed
	}
	w.life(func() {
		machines[0].Sh("echo other >/etc/greeting; hostname other")
		w.plan("with drift", 2)
	})
}
