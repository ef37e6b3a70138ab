package cluster

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/release"
)

const packaged = "packaged 1.6.20"

func threeAndOne(kubernetes string) string {
	return file(kubernetes, planes("c1: {}, c2: {}, c3: {}"), workers("w1: {}"))
}

func (s *scene) plan(text string) *planner {
	s.t.Helper()
	p, err := s.compare(text, Request{})
	must(s.t, err)
	return p
}

func wantWarning(t *testing.T, p *planner, want string) {
	t.Helper()
	if found := filter(p.warnings, func(text string) bool { return strings.Contains(text, want) }); len(found) != 1 {
		t.Errorf("want one warning with %q among %q", want, p.warnings)
	}
}

func TestDistributionsRuntimeStaysUntilAnUpgrade(t *testing.T) {
	s := running(t, threeAndOne("version: 1.34.2"))
	s.runs(packaged, "c1", "c2", "c3", "w1")
	s.expect(threeAndOne("version: 1.34.2"))
	p := s.plan(threeAndOne("version: 1.34.2"))
	wantWarning(t, p, "c1, c2, c3, w1: the distribution's containerd 1.6.20 stays until the next upgrade")
	if p.byAddress["runtime-files/w1"] != nil {
		t.Error("the runtime is sent before it is needed")
	}

	p = s.plan(threeAndOne(v134))
	want := engine.Field{Path: "runtime.containerd", From: "the distribution's 1.6.20", To: p.profile.Runtime.Containerd}
	if r := p.byAddress["node/c2"]; !slices.Contains(r.Fields, want) || !strings.Contains(r.Disruption, "drains the node, and restarts") {
		t.Errorf("the node's change is %+v", r.Diff)
	}
	if fields := fmt.Sprint(p.byAddress["runtime/c2"].Fields); strings.Contains(fields, "containerd") {
		t.Errorf("the runtime changes before the drain: %s", fields)
	}
	line, _ := p.rehearse(t, func(*engine.Step) error { return nil })
	line.inOrder(t, "create runtime-files/c1", "update node/c1", "update node/c2", "update node/c3", "update node/w1")
}

func TestNewerRuntimeIsADrainedChangeThatKeepsTheQuorum(t *testing.T) {
	s := running(t, threeAndOne(v134))
	s.runs("runtime 2.0.0 1.0.0 1.0.0", "c2", "w1")
	s.expect(threeAndOne(v134), "update node/c2", "update node/w1")
	if r := s.plan(threeAndOne(v134)).byAddress["node/w1"]; r.Reason != "the bundle has a newer runtime" || !strings.HasPrefix(r.Disruption, "drains") {
		t.Errorf("the change is %+v", r.Diff)
	}
	s.spoilEtcd("c3")
	s.refuses(threeAndOne(v134), Request{}, "c2 cannot be restarted for its new runtime")
}

func TestRuntimeIsNeverLowered(t *testing.T) {
	s := running(t, threeAndOne(v134))
	s.runs("runtime 99.0.0 1.0.0 1.0.0", "w1")
	s.expect(threeAndOne(v134))
	wantWarning(t, s.plan(threeAndOne(v134)), "w1: containerd 99.0.0")
}

func TestInterruptedSwitchIsFinishedWithoutTheAPI(t *testing.T) {
	text := file(v134, planes("c1: {}"))
	s := running(t, text)
	r := release.Newest().Runtime
	s.runs(fmt.Sprint("runtime ", r.Containerd, " ", r.Runc, " ", r.CNIPlugins, " switching"), "c1")
	s.views["c1"].status.KubeletActive, s.api = false, nil
	p := s.plan(text)
	if diff := p.byAddress["runtime/c1"].Diff; diff.Disruption != restartsAllPods {
		t.Errorf("the change is %+v", diff)
	}
	line, _ := p.rehearse(t, func(*engine.Step) error { return nil })
	line.inOrder(t, "update runtime/c1", "update node/c1")
}

func TestPlanWarnsOfAContainerdThatIsTooOld(t *testing.T) {
	t.Setenv(sourceVariable, "packages")
	s := running(t, threeAndOne(v134))
	s.runs(packaged, "w1")
	s.runs("packaged 2.2.1", "c1", "c2", "c3")
	p := s.plan(threeAndOne(v134))
	wantWarning(t, p, "too old for Kubernetes 1.34")
	wantWarning(t, p, "w1: the distribution's containerd 1.6.20")

	p = empty(t).plan(file(v134, planes("c1: {}"), workers("w1: {image: debian-12}")))
	wantWarning(t, p, "too old")
	wantWarning(t, p, "w1: the distribution's containerd 1.6.20 is too old")
}

func TestNewClusterAndRejoiningNodeShowTheirRuntime(t *testing.T) {
	p := empty(t).plan(threeAndOne(v134))
	want := engine.Field{Path: "runtime.runc", To: p.profile.Runtime.Runc}
	if fields := p.byAddress["cluster/demo"].Fields; !slices.Contains(fields, want) {
		t.Errorf("a new cluster shows %v", fields)
	}
	s := running(t, threeAndOne(v134))
	s.runs(packaged, "w1")
	s.wipe("w1")
	p, want.From = s.plan(threeAndOne(v134)), "the distribution's"
	if fields := p.byAddress["node/w1"].Fields; !slices.Contains(fields, want) || !p.changes("runtime-files/w1") {
		t.Errorf("a node that joins again shows %v", fields)
	}
}

func TestNewerPackagedContainerdStays(t *testing.T) {
	s := running(t, threeAndOne("version: 1.34.2"))
	s.runs("packaged 99.0.1", "w1")
	for _, began := range []bool{true, false} {
		if !began {
			s.views["w1"].status = kubeadm.Status{}
		}
		p := s.plan(threeAndOne(v134))
		wantWarning(t, p, "w1: the host's own containerd 99.0.1 stays")
		if fields := fmt.Sprint(p.byAddress["node/w1"].Fields, p.byAddress["runtime/w1"].Fields); strings.Contains(fields, "containerd") {
			t.Errorf("began %v: the plan shows %s", began, fields)
		}
	}
}

func TestNewHostShowsThePackagedContainerdThatGivesWay(t *testing.T) {
	s := running(t, threeAndOne(v134))
	s.views["w1"].status = kubeadm.Status{}
	for survey, disrupted := range map[string]bool{packaged: false, packaged + "\ncontainerd": true} {
		s.runs(survey, "w1")
		p := s.plan(threeAndOne(v134))
		want := engine.Field{Path: "containerd", From: "the distribution's 1.6.20", To: p.profile.Runtime.Containerd}
		if diff := p.byAddress["runtime/w1"].Diff; !slices.Contains(diff.Fields, want) || disrupts(diff) != disrupted {
			t.Errorf("with %q, the change is %+v", survey, diff)
		}
	}
}

func TestPlanRefusesAServiceThatWritesTheNextRuntimesFiles(t *testing.T) {
	for _, path := range []string{"/etc/systemd/system/containerd.service", "/usr/local/bin/runc"} {
		text := func(version string) string {
			return file(version, planes("c1: {}"), workers("w1: {services: {own: {files: {"+path+": {content: x}}}}}"))
		}
		s := running(t, file("version: 1.34.2", planes("c1: {}"), workers("w1: {}")))
		s.runs(packaged, "w1")
		s.plan(text("version: 1.34.2"))
		s.refuses(text(v134), Request{}, "runtime/w1 and service/w1/own both write "+path)
	}
}
