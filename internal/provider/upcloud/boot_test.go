package upcloud

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/sandbox/upcloudsim"
	"github.com/strake-k8s/strake/internal/testenv"
)

func (a *account) bootedOnceBehindItsFirewall() {
	a.t.Helper()
	if got := a.sim.Boots(); !slices.Equal(got, []upcloudsim.Boot{{Hostname: "demo-control-1", Public: true, Filtered: true}}) {
		a.t.Errorf("the boots were %+v", got)
	}
}

func TestFirstBootIsFilteredWhereverStrakeIsKilled(t *testing.T) {
	clean := start(t, base, single)
	calls := clean.Strake(0, "apply --yes"+until).Calls.Mutating()
	clean.bootedOnceBehindItsFirewall()
	for i, call := range calls {
		if call.Action == "upcloud:CreateNetwork" || call.Action == "upcloud:CreateServerGroup" {
			continue
		}
		t.Run(fmt.Sprint(i+1, "-", call.Action), func(t *testing.T) {
			a := start(t, base, single)
			a.KillAt(i+1, "apply --yes"+until)
			a.applies()
			a.bootedOnceBehindItsFirewall()
			a.shows("server", "demo-control-1", `"state":"started"`, `"family":"IPv6"`, "demo-control-1-data")
			a.holds(clean.Holdings()...)
		})
	}
}

func TestStartGivesAnUnbootedServerItsRulesFirst(t *testing.T) {
	a := startAlone(t, base, single)
	a.KillAt(3, "apply --yes"+until)
	a.StartsStopped(definition(testPace), "demo-control-1")
	a.bootedOnceBehindItsFirewall()
}

func TestABootWithOnlyThePrivateInterfaceIsHeldAndForgotten(t *testing.T) {
	// With no PATH, the script can run nothing but these functions.
	const programs = `PATH=/nonexistent
ls() { :; }; wc() { echo "$interfaces"; }
cloud-init() { echo cloud-init "$@"; }; rm() { echo rm; }; sync() { echo sync; }; sleep() { echo sleep "$@"; }
`
	for interfaces, want := range map[string]string{"1": "cloud-init clean\nrm\nsync\nsleep infinity\n", "3": "", "0": ""} {
		got, err := exec.CommandContext(t.Context(), "bash", "-c", "interfaces="+interfaces+"\n"+programs+holdScript).CombinedOutput()
		if err != nil || string(got) != want {
			t.Errorf("with %s interfaces it ran %q, %v", interfaces, got, err)
		}
	}
	node := load(t, "zone: fi-hel1", "zone: fi-hel1\n    firewall: {enabled: false}").Nodes[0]
	data, err := userData(node, provider.Boot{HostKey: func(string) []byte { return nil }}, "")
	testenv.Must(t, err)
	if _, commands, _ := strings.Cut(string(data), "bootcmd:"); !strings.Contains(commands, "cloud-init clean") {
		t.Errorf("nothing holds the boot in\n%s", data)
	}
}
