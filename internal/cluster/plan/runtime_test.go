package plan

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/cluster/model"
	st "github.com/strake-k8s/strake/internal/cluster/snapshottest"
	"github.com/strake-k8s/strake/internal/cluster/source"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	stageagent "github.com/strake-k8s/strake/internal/node/stage/agent"
	"github.com/strake-k8s/strake/internal/release"
)

// packaged is the version of a distribution's containerd.
const packaged = "1.6.20"

func threeAndOne(kubernetes string) string {
	return st.File(kubernetes, st.Planes("c1: {}, c2: {}, c3: {}"), st.Workers("w1: {}"))
}

func wantWarning(t *testing.T, p *planned, want string) {
	t.Helper()
	if found := p.warningsWith(want); len(found) != 1 {
		t.Errorf("want one warning with %q among %q", want, p.Warnings)
	}
}

func TestDistributionsRuntimeStaysUntilAnUpgrade(t *testing.T) {
	s := running(t, threeAndOne("version: 1.34.2"))
	s.SetPackagedRuntime(packaged, "c1", "c2", "c3", "w1")
	s.expect(threeAndOne("version: 1.34.2"))
	p := s.plan(threeAndOne("version: 1.34.2"))
	wantWarning(t, p, "c1, c2, c3, w1: the distribution's containerd 1.6.20 stays until the next upgrade")
	if p.byAddress["runtime-files/w1"] != nil {
		t.Error("the runtime is sent before it is needed")
	}

	p = s.plan(threeAndOne(st.V134))
	want := engine.Field{Path: "runtime.containerd", From: "the distribution's 1.6.20", To: p.snapshot.Profile.Runtime.Containerd}
	if r := p.byAddress["node/c2"]; !slices.Contains(r.Fields, want) || !strings.Contains(r.Disruption, "drains the node, and restarts") {
		t.Errorf("the node's change is %+v", r.Diff)
	}
	if fields := fmt.Sprint(p.byAddress["runtime/c2"].Fields); strings.Contains(fields, "containerd") {
		t.Errorf("the runtime changes before the drain: %s", fields)
	}
	line, _ := p.simulate(t, func(*engine.Step) error { return nil })
	line.inOrder(t, "create runtime-files/c1", "update node/c1", "update node/c2", "update node/c3", "update node/w1")
}

func TestNewerRuntimeIsADrainedChangeThatKeepsTheQuorum(t *testing.T) {
	s := running(t, threeAndOne(st.V134))
	s.SetBundledRuntime("2.0.0 1.0.0 1.0.0", "c2", "w1")
	s.expect(threeAndOne(st.V134), "update node/c2", "update node/w1")
	if r := s.plan(threeAndOne(st.V134)).byAddress["node/w1"]; r.Reason != "the bundle has a newer runtime" || !strings.HasPrefix(r.Disruption, "drains") {
		t.Errorf("the change is %+v", r.Diff)
	}
	s.BreakEtcd("c3")
	s.refuses(threeAndOne(st.V134), request{}, "c2 cannot be restarted for its new runtime")
}

func TestRuntimeIsNeverLowered(t *testing.T) {
	s := running(t, threeAndOne(st.V134))
	s.SetBundledRuntime("99.0.0 1.0.0 1.0.0", "w1")
	s.expect(threeAndOne(st.V134))
	wantWarning(t, s.plan(threeAndOne(st.V134)), "w1: containerd 99.0.0")
}

func TestInterruptedSwitchIsFinishedWithoutTheAPI(t *testing.T) {
	text := st.File(st.V134, st.Planes("c1: {}"))
	s := running(t, text)
	r := release.Newest().Runtime
	s.SetBundledRuntime(fmt.Sprint(r.Containerd, " ", r.Runc, " ", r.CNIPlugins, " switching"), "c1")
	s.Hosts["c1"].Status.KubeletActive, s.API = false, nil
	p := s.plan(text)
	if diff := p.byAddress["runtime/c1"].Diff; diff.Disruption != model.RestartsAllPods {
		t.Errorf("the change is %+v", diff)
	}
	line, _ := p.simulate(t, func(*engine.Step) error { return nil })
	line.inOrder(t, "update runtime/c1", "update node/c1")
}

func TestPlanWarnsOfAContainerdThatIsTooOld(t *testing.T) {
	t.Setenv(source.Variable, "packages")
	s := running(t, threeAndOne(st.V134))
	s.SetPackagedRuntime(packaged, "w1")
	s.SetPackagedRuntime("2.2.1", "c1", "c2", "c3")
	p := s.plan(threeAndOne(st.V134))
	wantWarning(t, p, "too old for Kubernetes 1.34")
	wantWarning(t, p, "w1: the distribution's containerd 1.6.20")

	p = empty(t).plan(st.File(st.V134, st.Planes("c1: {}"), st.Workers("w1: {image: debian-12}")))
	wantWarning(t, p, "too old")
	wantWarning(t, p, "w1: the distribution's containerd 1.6.20 is too old")
}

func TestNewClusterAndRejoiningNodeShowTheirRuntime(t *testing.T) {
	p := empty(t).plan(threeAndOne(st.V134))
	want := engine.Field{Path: "runtime.runc", To: p.snapshot.Profile.Runtime.Runc}
	if fields := p.byAddress["cluster/demo"].Fields; !slices.Contains(fields, want) {
		t.Errorf("a new cluster shows %v", fields)
	}
	s := running(t, threeAndOne(st.V134))
	s.SetPackagedRuntime(packaged, "w1")
	s.Reset("w1")
	p, want.From = s.plan(threeAndOne(st.V134)), "the distribution's"
	if fields := p.byAddress["node/w1"].Fields; !slices.Contains(fields, want) || !p.changes("runtime-files/w1") {
		t.Errorf("a node that joins again shows %v", fields)
	}
}

func TestNewerPackagedContainerdStays(t *testing.T) {
	s := running(t, threeAndOne("version: 1.34.2"))
	s.SetPackagedRuntime("99.0.1", "w1")
	for _, began := range []bool{true, false} {
		if !began {
			s.Hosts["w1"].Status = kubeadm.Status{}
		}
		p := s.plan(threeAndOne(st.V134))
		wantWarning(t, p, "w1: the host's own containerd 99.0.1 stays")
		if fields := fmt.Sprint(p.byAddress["node/w1"].Fields, p.byAddress["runtime/w1"].Fields); strings.Contains(fields, "containerd") {
			t.Errorf("began %v: the plan shows %s", began, fields)
		}
	}
}

func TestNewHostShowsThePackagedContainerdThatGivesWay(t *testing.T) {
	s := running(t, threeAndOne(st.V134))
	s.Hosts["w1"].Status = kubeadm.Status{}
	for _, inUse := range []bool{false, true} {
		s.SetStaged(stageagent.Inventory{Packaged: packaged, Running: inUse}, "w1")
		p := s.plan(threeAndOne(st.V134))
		want := engine.Field{Path: "containerd", From: "the distribution's 1.6.20", To: p.snapshot.Profile.Runtime.Containerd}
		if diff := p.byAddress["runtime/w1"].Diff; !slices.Contains(diff.Fields, want) || disrupts(diff) != inUse {
			t.Errorf("with containerd running: %t, the change is %+v", inUse, diff)
		}
	}
}

func TestPlanRefusesAServiceThatWritesTheNextRuntimesFiles(t *testing.T) {
	for _, path := range []string{"/etc/systemd/system/containerd.service", "/usr/local/bin/runc"} {
		text := func(version string) string {
			return st.File(version, st.Planes("c1: {}"), st.Workers("w1: {services: {own: {files: {"+path+": {content: x}}}}}"))
		}
		s := running(t, st.File("version: 1.34.2", st.Planes("c1: {}"), st.Workers("w1: {}")))
		s.SetPackagedRuntime(packaged, "w1")
		s.plan(text("version: 1.34.2"))
		s.refuses(text(st.V134), request{}, "runtime/w1 and service/w1/own both write "+path)
	}
}
