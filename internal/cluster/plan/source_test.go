package plan

import (
	"slices"
	"strings"
	"testing"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/cluster/records"
	st "github.com/strake-k8s/strake/internal/cluster/snapshottest"
	"github.com/strake-k8s/strake/internal/cluster/source"
	"github.com/strake-k8s/strake/internal/engine"
	stageagent "github.com/strake-k8s/strake/internal/node/stage/agent"
)

func withSource(text, from string) string { return st.WithBundle(text, "from: "+from) }

// fromPackages returns a cluster whose file names no source, and which has none recorded.
func fromPackages(t *testing.T, text string) scenario {
	s := running(t, withSource(text, "packages"))
	st.Must(t, records.BundleSources.Delete(s.Store, "demo"))
	return s
}

func TestTheEnvironmentChoosesTheSourceOnlyForANewCluster(t *testing.T) {
	t.Setenv(source.Variable, "packages")
	s := empty(t)
	if got := s.begin(st.HA(), engine.Infrastructure); got != v1.FromPackages {
		t.Fatalf("the state has %q", got)
	}
	t.Setenv(source.Variable, "upstream")
	if got := s.begin(st.HA(), engine.Infrastructure); got != v1.FromPackages {
		t.Fatalf("after a second apply, the state has %q", got)
	}
}

func TestAnUnrecordedSourceIsLearntFromTheNodes(t *testing.T) {
	t.Setenv(source.Variable, "upstream")
	s := fromPackages(t, st.HA())
	s.expect(st.HA())
	if got := s.begin(st.HA(), engine.Infrastructure); got != "" {
		t.Errorf("a plan that read no node recorded %q", got)
	}
	if got := s.begin(st.HA(), engine.Addons); got != v1.FromPackages {
		t.Errorf("the state has %q", got)
	}
}

func TestTheKubeletTellsTheSourceWhereTheRepositoryDoesNot(t *testing.T) {
	text := st.File(st.V134+", kubeadm: {cluster: {imageRepository: mirror.invalid}}", st.Planes("c1: {}"))
	s := fromPackages(t, text)
	s.refuses(text, request{}, "set bundle.from")
	s.SetStaged(stageagent.Inventory{Versions: map[string]stageagent.Version{
		"1.33.4": {Sources: map[string]string{"kubelet": "upstream"}},
		"1.34.3": {Sources: map[string]string{"kubeadm": "upstream", "kubelet": "packages"}},
	}}, "c1")
	s.expect(text)
}

func TestNoHostIsChangedUntilAStoppedClusterHasToldItsSource(t *testing.T) {
	s := fromPackages(t, st.Small())
	for name := range s.Hosts {
		s.CutOff(name, model.ErrStopped)
	}
	s.API = nil
	grown := strings.Replace(st.Small(), "c: {}", "c: {}, d: {}", 1)
	if line := timelineOf(t, s, grown); line["create host/d"] == nil || line["create bundle/d"] != nil || s.begin(grown, engine.Addons) != "" {
		t.Error("a source was guessed")
	}
}

func TestAnotherSourceInTheFileShowsInThePlan(t *testing.T) {
	text := st.HAWith(st.V133)
	for _, s := range []scenario{running(t, withSource(text, "packages")), fromPackages(t, text)} {
		p := s.plan(withSource(text, "upstream"))
		want := []engine.Field{{Path: "bundle.from", From: "packages", To: "upstream"}}
		if r := p.byAddress["bundle-source/demo"]; r == nil || !slices.Equal(r.Fields, want) {
			t.Errorf("got %+v", r)
		}
		if got := s.begin(withSource(text, "upstream"), engine.Addons); got != v1.FromUpstream {
			t.Errorf("the state has %q", got)
		}
	}
}
