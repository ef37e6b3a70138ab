package plan

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/cluster/observe"
	st "github.com/strake-k8s/strake/internal/cluster/snapshottest"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/testenv"
)

func TestAWrongClockStopsOnlyANewCluster(t *testing.T) {
	s := running(t, st.Small())
	for _, v := range s.Hosts {
		v.Facts.Skew = -time.Hour
	}
	p := s.plan(st.Small())
	const problem = "its clock is 1h0m0s behind"
	if !slices.ContainsFunc(p.Warnings, func(w string) bool { return strings.Contains(w, problem) }) {
		t.Errorf("the warnings are %q", p.Warnings)
	}
	// A machine that replaces a lost one is new to a cluster that runs.
	session := observe.NewSession(p.env, p.snapshot)
	newHost := session.Machines()[0]
	newHost.Observed.Facts.Owner = host.Owner{}
	if err := session.CheckHosts(session.Machines()...); err != nil && strings.Contains(err.Error(), problem) {
		t.Errorf("a running cluster is refused: %v", err)
	}
	p.snapshot.Bootstrapped = false
	testenv.WantError(t, session.CheckHosts(newHost), problem)
}
