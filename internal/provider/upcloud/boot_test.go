package upcloud

import (
	"fmt"
	"slices"
	"testing"

	"github.com/strake-k8s/strake/internal/sandbox/upcloudsim"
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
