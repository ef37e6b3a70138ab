package plan

import (
	"slices"
	"strings"
	"testing"

	st "github.com/strake-k8s/strake/internal/cluster/snapshottest"
	"github.com/strake-k8s/strake/internal/engine"
)

func TestResizedMachinesAreDrainedAndGoOneAtATime(t *testing.T) {
	const bigger = "{machine: {cpu: 4}}"
	resized := st.File(st.V134+", kubeadm: {kubelet: {maxPods: 9}}", st.Planes("c1: "+bigger+", c2: {}, c3: {}"), st.Workers("a: "+bigger+", b: {}"))
	s := running(t, st.HA())
	p := s.plan(resized)
	if got := p.byAddress["machine/a"].Disruption; !strings.HasSuffix(got, "after a drain") {
		t.Errorf("the disruption is %q", got)
	}
	timelineOf(t, s, resized).inOrder(t, "update machine/a", "update machine/c1", "update node/c1")

	s.refuses(resized, request{Until: engine.Infrastructure}, "stops short of draining it")
	s.BreakEtcd("c2")
	s.refuses(resized, request{}, "c1 cannot be restarted")
	s.CutOff("b", errNoRoute)
	if changes := s.changes(resized); slices.Contains(changes, "update machine/a") {
		t.Errorf("while a node is unreachable, the plan is %v", changes)
	}
}

func TestAResizeIsLeftAloneByAPlanThatDoesNotAskTheAPI(t *testing.T) {
	resized := st.File(st.V134, st.Planes("c1: {machine: {cpu: 4}}, c2: {}, c3: {}"), st.Workers("a: {}, b: {}"))
	for _, partial := range []bool{true, false} {
		_, snapshot := running(t, st.HA()).MustObserve(resized)
		// A restore plans so, and is partial. A file with kubernetes.install turned off is refused afterwards.
		snapshot.API = nil
		p := newPlanner(snapshot, Request{Until: engine.Addons})
		p.partial = partial
		st.Must(t, p.infrastructure())
		if p.changes("machine/c1") == partial {
			t.Errorf("with partial %v, the machine gets %+v", partial, p.byAddress["machine/c1"].Diff)
		}
	}
}

func TestPlanRefusesANewMachineThatTheArchiveCannotPrepare(t *testing.T) {
	archive := st.ReleasedArchive(t)
	text := func(nodes string) string {
		return st.WithBundle(st.File(st.V134, st.Planes(nodes)), "path: "+archive)
	}
	empty(t).refuses(text("a: {image: debian-13}"), request{Until: engine.Infrastructure}, "a would be made from debian-13")
	for _, nodes := range []string{"a: {}", "a: {image: debian-12}", "a: {image: ami-12345678}"} {
		empty(t).plan(text(nodes))
	}
	running(t, text("a: {image: debian-13}")).plan(text("a: {image: debian-13}"))
}
