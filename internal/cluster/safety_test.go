package cluster

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/testenv"
)

func TestAWrongClockStopsOnlyANewCluster(t *testing.T) {
	s := running(t, small())
	for _, v := range s.views {
		v.facts.Skew = -time.Hour
	}
	p, err := s.compare(small(), Request{})
	must(t, err)
	const problem = "its clock is 1h0m0s behind"
	if !slices.ContainsFunc(p.warnings, func(w string) bool { return strings.Contains(w, problem) }) {
		t.Errorf("the warnings are %q", p.warnings)
	}
	// A machine that replaces a lost one is new to a cluster that runs.
	newcomer := p.sites()[0]
	newcomer.get().facts.Owner = host.Owner{}
	if err := p.check(p.sites()...); err != nil && strings.Contains(err.Error(), problem) {
		t.Errorf("a running cluster is refused: %v", err)
	}
	p.founded = false
	testenv.WantError(t, p.check(newcomer), problem)
}

func TestAMachinesMarkProtectsItWhereTheFileIsSilent(t *testing.T) {
	text := func(fields string) string { return file(v134, planes("cp: {}"), workers("w: {"+fields+"}")) }
	s := running(t, text(""))
	s.machines[1].Protected = true
	s.refuses(text(""), Request{Replace: []string{"w"}}, "w is protected, and would be replaced")
	s.refuses(file(v134, planes("cp: {}")), Request{}, "w is protected, and has left the file")
	s.expect(text(""))
	must(t, s.open(text("")).amend("w", func(r *nodeRecord) { r.Protect = true }))
	s.expect(text(""), "update protection/w")
	if changes := s.changes(text("protect: false"), "w"); !slices.Contains(changes, "replace machine/w") {
		t.Errorf("the plan is %q", changes)
	}
}

func TestAPartialPlanLiftsNoProtection(t *testing.T) {
	text := file(v134, planes("cp: {}"), workers("v: {}, w: {}"))
	s := running(t, text)
	s.machines[2].Protected = true
	must(t, s.open(text).amend("w", func(r *nodeRecord) { r.Protect = true }))
	s.cutOff("v", errStopped)
	if changes := s.changes(text); slices.Contains(changes, "update protection/w") {
		t.Errorf("the plan is %q", changes)
	}
}

func TestAWorkerThatIsDownIsUpgradedFirst(t *testing.T) {
	s := running(t, file(v133, planes("cp: {}"), workers("v: {}, w: {}")))
	s.views["w"].status.KubeletActive = false
	p, err := s.compare(file(v134, planes("cp: {}"), workers("v: {}, w: {}")), Request{})
	must(t, err)
	line, _ := p.rehearse(t, func(*engine.Step) error { return nil })
	line.inOrder(t, "update node/w", "update node/v")
}

func TestAProtectedNodesDiskIsNotErased(t *testing.T) {
	text := file(v134, planes("cp: {}"), workers("w: {protect: true}"))
	p, err := running(t, text).compare(text, Request{})
	must(t, err)
	p.add(engine.Resource{Address: "disk/w/data", Layer: engine.Hosts, Diff: engine.Diff{Action: engine.Update, Destructive: true}})
	_, err = p.result(nil)
	testenv.WantError(t, err, "w is protected, and would lose data: update disk/w/data")
}
