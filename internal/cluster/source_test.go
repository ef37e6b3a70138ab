package cluster

import (
	"slices"
	"strings"
	"testing"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/host"
	stageagent "github.com/strake-k8s/strake/internal/node/stage/agent"
	"github.com/strake-k8s/strake/internal/secret"
	"github.com/strake-k8s/strake/internal/testenv"
)

func (s *scene) offline(text string) *Cluster {
	parsed, err := config.Parse("/cluster.yaml", []byte(text), []config.Rules{{Name: "local"}})
	must(s.t, err)
	return Offline(Options{File: parsed, Store: s.store, Redactor: &secret.Redactor{}})
}

// consent plans a file, does what comes before the first step, and returns the source that the state then has.
func (s *scene) consent(text string, until engine.Layer) v1.Source {
	s.t.Helper()
	p, err := s.compare(text, Request{Until: until})
	must(s.t, err)
	must(s.t, p.remember(nil))
	for _, record := range p.before {
		must(s.t, record())
	}
	source, _ := bundleSources.Get(s.store, "demo")
	return source
}

// fromPackages returns a cluster whose file names no source, and which has none recorded.
func fromPackages(t *testing.T, text string) *scene {
	s := running(t, withSource(text, "packages"))
	must(t, bundleSources.Delete(s.store, "demo"))
	return s
}

func TestTheEnvironmentOnlySeedsANewCluster(t *testing.T) {
	t.Setenv(sourceVariable, "packages")
	s := empty(t)
	if got := s.consent(ha(), engine.Infrastructure); got != v1.FromPackages {
		t.Fatalf("the state has %q", got)
	}
	var digests []string
	for _, value := range []string{"packages", "", "upstream", "nonsense"} {
		t.Setenv(sourceVariable, value)
		digest, err := digestOf(s.open(ha()).File)
		must(t, err)
		digests = append(digests, digest)
		if text, err := s.offline(ha()).RenderKubeadm(""); err != nil || !strings.Contains(text, "strake.invalid") {
			t.Errorf("with %q: %v\n%s", value, err, text)
		}
	}
	if len(slices.Compact(digests)) != 1 {
		t.Error("the digest depends on the environment")
	}
}

func TestASeedThatCannotBeUsedIsRefused(t *testing.T) {
	t.Setenv(sourceVariable, "conda")
	_, err := empty(t).offline(ha()).RenderKubeadm("")
	testenv.WantError(t, err, `STRAKE_BUNDLE_FROM must be upstream or packages, not "conda"`)
	t.Setenv(sourceVariable, "packages")
	_, err = empty(t).offline(strings.Replace(ha(), "name: demo", "name: demo, bundle: {transfer: download}", 1)).RenderKubeadm("")
	testenv.WantError(t, err, "STRAKE_BUNDLE_FROM says packages")
}

func TestAnUnrecordedSourceIsLearntFromTheNodes(t *testing.T) {
	t.Setenv(sourceVariable, "upstream")
	s := fromPackages(t, ha())
	s.expect(ha())
	if text, err := s.offline(ha()).RenderKubeadm(""); !strings.HasPrefix(text, "# No state at hand tells the bundle's source, so upstream") {
		t.Errorf("render gave %v and\n%s", err, text)
	}
	if got := s.consent(ha(), engine.Infrastructure); got != "" {
		t.Errorf("a plan that read no node recorded %q", got)
	}
	if got := s.consent(ha(), engine.Addons); got != v1.FromPackages {
		t.Errorf("the state has %q", got)
	}
}

func TestTheKubeletTellsTheSourceWhereTheRepositoryDoesNot(t *testing.T) {
	text := file(v134+", kubeadm: {cluster: {imageRepository: mirror.invalid}}", planes("c1: {}"))
	s := fromPackages(t, text)
	s.refuses(text, Request{}, "set bundle.from")
	host.SetSection(s.views["c1"].facts, stageagent.Survey, stageagent.Inventory{Versions: map[string]stageagent.Version{
		"1.33.4": {Sources: map[string]string{"kubelet": "upstream"}},
		"1.34.3": {Sources: map[string]string{"kubeadm": "upstream", "kubelet": "packages"}},
	}})
	s.expect(text)
}

func TestNoHostIsChangedUntilAStoppedClusterHasToldItsSource(t *testing.T) {
	s := fromPackages(t, small())
	for name := range s.views {
		s.cutOff(name, errStopped)
	}
	s.api = nil
	grown := strings.Replace(small(), "c: {}", "c: {}, d: {}", 1)
	if line := rehearsal(t, s, grown); line["create host/d"] == nil || line["create bundle/d"] != nil || s.consent(grown, engine.Addons) != "" {
		t.Error("a source was guessed")
	}
}

func TestAnotherSourceInTheFileShowsInThePlan(t *testing.T) {
	text := strings.Replace(ha(), v134, v133, 1)
	for _, s := range []*scene{running(t, withSource(text, "packages")), fromPackages(t, text)} {
		p, err := s.compare(withSource(text, "upstream"), Request{})
		must(t, err)
		want := []engine.Field{{Path: "bundle.from", From: "packages", To: "upstream"}}
		if r := p.byAddress["bundle-source/demo"]; r == nil || !slices.Equal(r.Fields, want) {
			t.Errorf("got %+v", r)
		}
		if got := s.consent(withSource(text, "upstream"), engine.Addons); got != v1.FromUpstream {
			t.Errorf("the state has %q", got)
		}
	}
}
