package main

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/wait"
)

const greeting = `services: {greet: {files: {/etc/greeting: {content: "it's $(hello)\n"}}}}`

func TestLifeOfExistingHosts(t *testing.T) {
	p, machines, describe := rack(t)
	one, two := machines[0], machines[1]
	describe(greeting)

	p.strake(2, "plan --detailed-exitcode", "+ machine/one, two", "service/one/greet")
	p.strake(1, "apply", "--yes")
	if one.Exists("/var/lib/strake") {
		t.Fatal("a plan or a refused apply changed a host")
	}
	p.strake(0, "apply --yes --until infrastructure")
	p.strake(0, "apply --yes", "create host/one: done")
	if got := two.Sh("cat /etc/greeting; hostname; getent hosts first"); !strings.HasPrefix(got, "it's $(hello)\ntwo\n192.0.2.11") {
		t.Fatalf("got %q", got)
	}
	if !strings.Contains(p.read("inventory.ini"), "192.0.2.12") {
		t.Fatal("the inventory lacks a host's address")
	}

	one.connections.Store(0)
	one.Sh(": >/run/sshd.log")
	p.strake(0, "plan --detailed-exitcode", "No changes")
	if connections, commands := one.connections.Load(), strings.Count(one.Read("/run/sshd.log"), "Starting session"); connections != 1 || commands != 1 {
		t.Fatalf("an empty plan took %d connections and %d commands", connections, commands)
	}

	one.Sh("echo other >/etc/greeting")
	var plan engine.Plan
	testenv.Must(t, json.Unmarshal(p.strake(0, "plan -o json").stdout.Bytes(), &plan))
	if plan.Summary != (engine.Summary{Update: 1}) || plan.Changes[0].Address != "service/one/greet" {
		t.Fatalf("got %+v", plan)
	}
	p.strake(0, "apply --yes")

	var status cluster.Status
	testenv.Must(t, json.Unmarshal(p.strake(0, "status -o json").stdout.Bytes(), &status))
	if !status.Healthy || status.Nodes[1] != (cluster.NodeStatus{Name: "two", Pool: "all", Role: "worker", Address: "192.0.2.12", Ready: true}) {
		t.Fatalf("got %+v", status)
	}
	p.strake(0, "ssh one -- cat /etc/greeting", "it's $(hello)")
	p.strake(1, "ssh one -- exit 3", "exit status 3")
	p.strake(1, "ssh three", "one, two")

	p.strake(0, "destroy --yes", "Kept: the hosts")
	if _, err := os.Stat(p.path(".strake/rack/state.json")); err == nil || one.Exists("/etc/greeting") || two.Exists("/var/lib/strake") {
		t.Fatal("destroy left something")
	}
	p.strake(0, "destroy --yes", "Nothing of rack exists")
}

func TestRemovingAHostTouchesNoOther(t *testing.T) {
	p, machines, describe := rack(t)
	describe(greeting)
	p.strake(0, "apply --yes")
	kept, _, _ := strings.Cut(p.read("cluster.yaml"), "      two:")
	p.write("cluster.yaml", kept)
	p.strake(0, "apply --yes", "- machine/two", "Plan for rack: 1 to delete.")
	if !machines[0].Exists("/etc/greeting") || machines[1].Exists("/etc/greeting") {
		t.Fatal("the wrong host was cleaned")
	}
	p.strake(0, "plan --detailed-exitcode")
}

func TestSavedPlans(t *testing.T) {
	p, machines, describe := rack(t)
	describe(greeting)
	p.strake(0, "plan --out first.json")
	p.write("cluster.yaml", "# a comment\n"+p.read("cluster.yaml"))
	p.strake(0, "apply first.json --yes")
	p.strake(1, "apply first.json --yes", "stale")

	machines[0].Sh("rm /etc/greeting")
	p.strake(0, "plan --out second.json")
	machines[1].Sh("rm /etc/greeting")
	p.strake(1, "apply second.json --yes", "service/two/greet now needs a change too")

	p.strake(0, "plan --out third.json")
	describe(strings.Replace(greeting, "hello", "bye", 1))
	p.strake(1, "apply third.json --yes", "the cluster file has changed")
	p.strake(1, "apply cluster.yaml --yes", "-f")
	if machines[0].Exists("/etc/greeting") {
		t.Fatal("a stale plan was applied")
	}
}

// paused starts an apply, and returns once a script of it waits on each host for /run/go-on.
func paused(t *testing.T) (project, [2]*machine, *run) {
	t.Helper()
	p, machines, describe := rack(t)
	describe(`services: {slow: {script: "touch /run/began; until [ -e /run/go-on ]; do sleep 0.05; done; touch /run/ended"},
    next: {after: [slow], script: "touch /run/next"}}`)
	first := p.start("apply", "--yes")
	testenv.Must(t, wait.Until(t.Context(), 2*time.Minute, wait.Interval, func(context.Context) error {
		if !machines[0].Exists("/run/began") || !machines[1].Exists("/run/began") {
			return errors.New("the script has not begun")
		}
		return nil
	}))
	return p, machines, first
}

func TestOneApplyAtATimeAndAKillFreesTheLock(t *testing.T) {
	p, machines, first := paused(t)
	holder := fmt.Sprint("process ", first.Process.Pid)
	p.strake(1, "apply --yes", "`strake apply`", holder)
	p.strake(1, "state unlock", holder)
	p.strake(0, "status")

	testenv.Must(t, first.Process.Kill())
	first.ends(-1)
	for _, m := range machines {
		m.Write("/run/go-on", "")
	}
	p.strake(0, "apply --yes")
	p.strake(0, "plan --detailed-exitcode")
	p.write(".strake/rack/lock", `{"use`)
	p.strake(0, "state unlock", "not locked")
}

func TestTheFirstInterruptLetsStepsFinish(t *testing.T) {
	p, machines, first := paused(t)
	testenv.Must(t, first.Process.Signal(os.Interrupt))
	// Signals are handled in order, and a run of the program takes far longer than that.
	p.strake(0, "status")
	for _, m := range machines {
		m.Write("/run/go-on", "")
	}
	first.ends(1, "letting the running steps finish", "0 failed, 2 not run")
	if !machines[0].Exists("/run/ended") || machines[0].Exists("/run/next") {
		t.Fatal("the running step did not finish, or another began")
	}
	p.strake(0, "apply --yes", "2 to create")
}

func TestLostStateIsRecovered(t *testing.T) {
	p, _, describe := rack(t)
	describe(greeting)
	p.strake(1, "state recover --yes", "nothing to recover")
	p.strake(0, "apply --yes")
	for _, lose := range []func(){
		func() { testenv.Must(t, os.RemoveAll(p.path(".strake"))) },
		func() { p.write(".strake/rack/state.json", "") },
		func() { p.write(".strake/rack/state.json", `{"formatVersion":1,"tab`) },
	} {
		lose()
		for _, command := range []string{"plan", "apply --yes", "destroy --yes", "status"} {
			p.strake(1, command, "strake state recover")
		}
		p.strake(0, "state recover --yes", "SHA256:")
		p.strake(0, "plan --detailed-exitcode")
	}
	p.strake(0, "destroy --yes", "2 to delete")
}

func TestAPasswordReachesTheHostAndNothingElse(t *testing.T) {
	const password = "pl4nted-s3cret"
	p, machines, describe := rack(t)
	describe(`proxy: {http: "http://bob:` + password + `@proxy.invalid:3128"},
    services: {leak: {script: "grep -rh proxy.invalid /etc/apt/apt.conf.d >&2; printf bob:` + password + ` | base64 >&2; exit 1"}}`)
	var seen strings.Builder
	for _, r := range []*run{
		p.strake(0, "plan -o json --out plan.json"), p.strake(0, "plan"),
		p.strake(1, "apply --yes", "create service/one/leak", "[redacted]"), p.strake(0, "state show"),
	} {
		seen.WriteString(r.stdout.String() + r.stderr.String())
	}
	seen.WriteString(p.read("plan.json") + p.read(".strake/rack/state.json") + machines[0].Read("/run/sshd.log"))
	for _, form := range []string{password, base64.RawStdEncoding.EncodeToString([]byte("bob:" + password))} {
		if strings.Contains(seen.String(), form) {
			t.Errorf("%s is in\n%s", form, seen.String())
		}
	}
	if !strings.Contains(machines[0].Sh("cat /etc/apt/apt.conf.d/*"), password) {
		t.Error("the proxy did not reach apt")
	}
}

func TestASkippedHostOutlivesDestroyWithItsState(t *testing.T) {
	p, machines, describe := rack(t)
	describe(greeting)
	p.strake(0, "apply --yes")
	p.write("cluster.yaml", strings.Replace(p.read("cluster.yaml"), "two: {", "two: {skip: true, ", 1))
	machines[1].connections.Store(0)
	p.strake(0, "status", "it is skipped")
	p.strake(0, "destroy --yes", "Kept: two")
	if machines[1].connections.Load() != 0 {
		t.Fatal("a skipped host was contacted")
	}
	describe(greeting)
	if p.strake(0, "destroy --yes", "- machine/two"); machines[1].Exists("/etc/greeting") {
		t.Fatal("the host was not cleaned")
	}
}

func TestAChangedHostKeyStopsAPlanAndIsOneRowOfStatus(t *testing.T) {
	p, machines, describe := rack(t)
	describe("")
	p.strake(0, "apply --yes")
	machines[1].Sh("rm /run/host_key*; ssh-keygen -q -t ed25519 -N '' -f /run/host_key")
	p.strake(1, "plan", "SHA256:")
	p.strake(0, "status", "192.0.2.11", "NotReady", "SHA256:")
	p.strake(1, "kubeconfig", "kubernetes.install is false")
}

func TestAServiceIsNotDoneWhileItsCheckFails(t *testing.T) {
	p, _, describe := rack(t)
	describe(`services: {broken: {script: "true", check: "echo no luck >&2; false"}}`)
	p.strake(1, "apply --yes", "create service/one/broken", "no luck")
}
