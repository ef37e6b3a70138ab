package plan

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/strake-k8s/strake/internal/cluster/model"
	st "github.com/strake-k8s/strake/internal/cluster/snapshottest"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/testenv"
)

func (s scenario) reboots(text string, r model.RebootRequest) (*planned, error) {
	env, snapshot := s.MustObserve(text)
	plan, err := Reboots(snapshot, r)
	return &planned{Plan: plan, env: env, snapshot: snapshot}, err
}

// rebootsInOrder fails unless the plan has just those steps, one after the other.
func (s scenario) rebootsInOrder(t *testing.T, text string, r model.RebootRequest, steps ...string) *planned {
	t.Helper()
	p, err := s.reboots(text, r)
	testenv.Must(t, err)
	var line timeline
	synctest.Test(t, func(t *testing.T) { line, _ = p.simulate(t, aSecond) })
	if len(line) != len(steps) {
		t.Fatalf("the steps are %q, want %q", slices.Sorted(maps.Keys(line)), steps)
	}
	for i := range steps {
		steps[i] = "update " + steps[i]
	}
	line.inOrder(t, steps...)
	return p
}

func (s scenario) editNode(name string, edit func(*model.KubeNode)) {
	node := s.API.Nodes[name]
	edit(&node)
	s.API.Nodes[name] = node
}

func rebootOf(names ...string) model.RebootRequest { return model.RebootRequest{Names: names} }

func TestRebootsTakeTurns(t *testing.T) {
	s, all := running(t, st.HA()), model.RebootRequest{All: true}
	s.rebootsInOrder(t, st.HA(), all, "reboot/c1", "reboot/c2", "reboot/c3", "reboot/a", "reboot/b")
	s.rebootsInOrder(t, st.HA(), rebootOf("workers", "c2", "a"), "reboot/c2", "reboot/a", "reboot/b")

	s.Hosts["b"].Facts.RebootRequired = true
	s.rebootsInOrder(t, st.HA(), model.RebootRequest{All: true, IfRequired: true}, "reboot/b")

	// What is down already goes first, and a node that a killed run left cordoned is only waited for.
	s.BreakEtcd("c3")
	s.editNode("b", func(n *model.KubeNode) { n.Unschedulable, n.CordonedByStrake = true, true })
	p := s.rebootsInOrder(t, st.HA(), rebootOf("control"), "reboot/b", "reboot/c3", "reboot/c1", "reboot/c2")
	if first := p.Changes[0]; first.Disruption != "" || !first.Up.(model.Reboot).Done {
		t.Errorf("b is rebooted: %+v", first)
	}
}

func TestAStoppedMachineIsStartedInPlaceOfAReboot(t *testing.T) {
	s := running(t, st.HA())
	s.CutOff("a", model.ErrStopped)
	if p := s.rebootsInOrder(t, st.HA(), rebootOf("workers"), "machine/a", "reboot/a"); !p.Partial {
		t.Error("the plan is not partial")
	}
	rest := model.RebootRequest{Names: []string{"workers"}, Started: []engine.Address{"machine/a"}}
	running(t, st.HA()).rebootsInOrder(t, st.HA(), rest, "reboot/b")
}

// withoutKubernetes returns two machines that are set up, and their file.
func withoutKubernetes(t *testing.T) (scenario, string) {
	text := st.File("install: false", st.Workers("a: {}, b: {}"))
	s := running(t, text)
	s.Bootstrapped = false
	for _, host := range s.Hosts {
		host.Status = kubeadm.Status{}
	}
	return s, text
}

func TestRebootsWithoutKubernetes(t *testing.T) {
	s, text := withoutKubernetes(t)
	s.rebootsInOrder(t, text, rebootOf("workers"), "reboot/a", "reboot/b")
}

func TestUnsafeRebootsAreRefused(t *testing.T) {
	for want, c := range map[string]struct {
		names  string
		damage func(scenario)
	}{
		`"d" is neither a node nor a pool`:                {"a d", func(scenario) {}},
		"a does not answer":                               {"a", func(s scenario) { s.CutOff("a", errors.New("no route")) }},
		"b is down: no route":                             {"a", func(s scenario) { s.CutOff("b", errors.New("no route")) }},
		"b is down: its machine is gone":                  {"a", func(s scenario) { s.Lose("b") }},
		"b cannot be rebooted: it has no machine":         {"b", func(s scenario) { s.Lose("b") }},
		"b is down: it is not Ready":                      {"c1", func(s scenario) { s.editNode("b", func(n *model.KubeNode) { n.Ready = false }) }},
		"c2 is down: its etcd member is not healthy":      {"c1", func(s scenario) { s.BreakEtcd("c2") }},
		"a cannot be rebooted: it is the computer that S": {"workers", func(s scenario) { s.Hosts["a"].Facts.ThisComputer = true }},
		"would cost etcd its quorum": {"c1", func(s scenario) {
			s.BreakEtcd("c2")
			s.editNode("c1", func(n *model.KubeNode) { n.Ready = false })
		}},
	} {
		t.Run(want, func(t *testing.T) {
			s := running(t, st.HA())
			c.damage(s)
			_, err := s.reboots(st.HA(), rebootOf(strings.Fields(c.names)...))
			testenv.WantError(t, err, want)
		})
	}
}

// patched is a file whose nodes have two disruptive services, one that comes after the second, and one on its own.
func patched(text string) string {
	return strings.Replace(text, "pools:", `defaults: {services: {firmware: {script: a, disruptive: true},
  patch: {script: b, disruptive: true}, later: {script: c, after: [patch]}, plain: {script: d}}}, pools:`, 1)
}

func TestDisruptiveServicesRunAloneInTheirNodesTurn(t *testing.T) {
	s, text := running(t, st.HA()), patched(st.HA())
	p := s.plan(text)
	if patch, plain := p.byAddress["service/a/patch"], p.byAddress["service/a/plain"]; patch.Disruption != "drains the node" || plain.Disruption != "" {
		t.Errorf("the disruptions are %q and %q", patch.Disruption, plain.Disruption)
	}
	line := timelineOf(t, s, text)
	var steps []string
	for _, node := range []string{"c1", "c2", "c3", "a", "b"} {
		line.inOrder(t, "create service/"+node+"/plain", "create service/"+node+"/firmware")
		steps = append(steps, "create service/"+node+"/firmware", "create service/"+node+"/patch", "create service/"+node+"/later")
	}
	line.inOrder(t, steps...)
	s.refuses(text, request{Until: engine.Hosts}, "stops short of draining")
}

func TestADisruptiveServiceJustRunsOnANewNode(t *testing.T) {
	s, text := empty(t), patched(st.HA())
	if got := s.plan(text).byAddress["service/a/patch"]; got.Action != engine.Create || got.Disruption != "" {
		t.Errorf("got %+v", got.Diff)
	}
	line := timelineOf(t, s, text)
	line.inOrder(t, "create kubelet/a", "create service/a/patch", "create node/a")
	if a, b := line["create service/a/patch"], line["create service/b/patch"]; !a.Began.Equal(b.Began) {
		t.Error("new nodes take turns")
	}
}

func TestADisruptiveServiceWaitsForAWholeCluster(t *testing.T) {
	s, text := running(t, st.HA()), patched(st.HA())
	s.CutOff("b", errors.New("no route"))
	// A node that is down gets the changes that may repair it.
	s.Hosts["a"].Status.KubeletActive = false
	if p := s.plan(text); p.changes("service/a/patch") || p.changes("service/a/later") || !p.changes("service/a/plain") {
		t.Error("a disruptive service and what comes after it have to wait, and no other")
	}
	s = running(t, st.HA())
	s.BreakEtcd("c2")
	s.refuses(text, request{}, "c1 cannot run its disruptive service")
}

func TestDisruptiveServicesTakeTurnsWithoutKubernetes(t *testing.T) {
	s, text := withoutKubernetes(t)
	timelineOf(t, s, patched(text)).inOrder(t, "create service/a/patch", "create service/b/firmware")
}
