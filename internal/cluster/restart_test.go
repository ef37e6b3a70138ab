package cluster

import (
	"slices"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/engine"
)

func TestResizedMachinesAreDrainedAndGoOneAtATime(t *testing.T) {
	const bigger = "{machine: {cpu: 4}}"
	resized := file(v134+", kubeadm: {kubelet: {maxPods: 9}}", planes("c1: "+bigger+", c2: {}, c3: {}"), workers("a: "+bigger+", b: {}"))
	s := running(t, ha())
	p, err := s.compare(resized, Request{})
	must(t, err)
	if got := p.byAddress["machine/a"].Disruption; !strings.HasSuffix(got, "after a drain") {
		t.Errorf("the disruption is %q", got)
	}
	rehearsal(t, s, resized).inOrder(t, "update machine/a", "update machine/c1", "update node/c1")

	s.refuses(resized, Request{Until: engine.Infrastructure}, "stops short of draining it")
	s.spoilEtcd("c2")
	s.refuses(resized, Request{}, "c1 cannot be restarted")
	s.cutOff("b", errSilent)
	if changes := s.changes(resized); slices.Contains(changes, "update machine/a") {
		t.Errorf("while a node is away, the plan is %v", changes)
	}
}

func TestAResizeIsLeftAloneByAPlanThatDoesNotAskTheAPI(t *testing.T) {
	resized := file(v134, planes("c1: {machine: {cpu: 4}}, c2: {}, c3: {}"), workers("a: {}, b: {}"))
	for _, partial := range []bool{true, false} {
		p, err := running(t, ha()).compare(resized, Request{})
		must(t, err)
		// A restore plans so, and is partial. A file with kubernetes.install turned off is refused afterwards.
		p.api = nil
		p = p.newPlanner(engine.Addons)
		p.partial = partial
		must(t, p.infrastructure())
		if p.changes("machine/c1") == partial {
			t.Errorf("with partial %v, the machine gets %+v", partial, p.byAddress["machine/c1"].Diff)
		}
	}
}
