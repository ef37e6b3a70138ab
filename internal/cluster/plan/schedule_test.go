package plan

import (
	"strings"
	"testing"
	"testing/synctest"

	"github.com/strake-k8s/strake/internal/cluster/model"
	st "github.com/strake-k8s/strake/internal/cluster/snapshottest"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
)

func TestOrderOfANewCluster(t *testing.T) {
	line := timelineOf(t, empty(t), st.HA())
	for _, plane := range []string{"c1", "c3"} {
		line.inOrder(t, "create machine/"+plane, "create host/"+plane, "create bundle/"+plane, "create cluster/demo",
			"create node/"+plane, "create system/demo")
	}
	line.inOrder(t, "create host/c3", "create apiproxy/a", "create node/a")
	for _, node := range []string{"b", "c2", "c3"} {
		if !line["create node/a"].Began.Equal(line["create node/"+node].Began) {
			t.Errorf("%s did not join together with a", node)
		}
	}
}

func TestControlPlanesJoinOneByOneWhereTheyCannotStartTogether(t *testing.T) {
	cutOff := running(t, st.HA())
	for _, v := range cutOff.Hosts {
		v.Status = kubeadm.Status{}
	}
	cutOff.API, cutOff.Bootstrapped, cutOff.Hosts["c2"].Status.Began = nil, false, true
	ownPhases := st.File(st.V134+", kubeadm: {join: {skipPhases: [check-etcd]}}", st.Planes("c1: {}, c2: {}, c3: {}"))
	for _, line := range []timeline{timelineOf(t, cutOff, st.HA()), timelineOf(t, empty(t), ownPhases)} {
		line.inOrder(t, "create cluster/demo", "create node/c2", "create node/c3", "create system/demo")
	}
}

func TestOrderOfAnUpgrade(t *testing.T) {
	timelineOf(t, running(t, st.HAWith(st.V133)), st.HA()).inOrder(t,
		"update cluster/demo", "update controlplane/c1", "update controlplane/c2", "update controlplane/c3",
		"update node/c1", "update node/c2", "update node/c3", "update node/a", "update node/b", "update system/demo")
}

func TestOrderOfReplacements(t *testing.T) {
	line := timelineOf(t, running(t, st.HA()), st.HA(), "c1", "a")
	line.inOrder(t, "create machine/c1", "create bundle/c1", "delete node/c1", "create node/c1", "create machine/a", "delete node/a")
	line.inOrder(t, "delete node/c1", "delete machine/c1")

	fixed := strings.Replace(st.HA(), "a: {}", "a: {privateAddress: 10.77.0.11}", 1)
	timelineOf(t, running(t, fixed), fixed, "a").inOrder(t, "delete node/a", "delete machine/a", "create machine/a", "create node/a")
}

func TestOneControlPlaneBecomesThreeAndOneAgain(t *testing.T) {
	one := st.File(st.V134, st.Planes("c1: {}"), st.Workers("a: {}, b: {}"))
	timelineOf(t, running(t, one), st.HA()).inOrder(t, "create node/c2", "create node/c3")
	timelineOf(t, running(t, st.HA()), one).inOrder(t, "delete node/c2", "delete machine/c2", "delete node/c3", "delete machine/c3")

	// The only control plane hands over to another.
	other := strings.Replace(one, "c1", "c9", 1)
	timelineOf(t, running(t, one), other).inOrder(t, "create node/c9", "delete node/c1")
}

func TestAFailedDrainTouchesNoFurtherNode(t *testing.T) {
	p := running(t, st.Small()).plan(st.File(st.V134, st.Planes("c1: {}")))
	line, result := p.simulate(t, func(step *engine.Step) error {
		if step.Address == "node/a" {
			return errNoRoute
		}
		return nil
	})
	for _, step := range []string{"delete machine/a", "delete node/b", "delete node/c"} {
		if line[step] != nil {
			t.Errorf("%s ran", step)
		}
	}
	if len(result.Failures) != 1 {
		t.Fatalf("failures: %v", result.Err())
	}
}

func TestHostChangesHonourMaxUnavailable(t *testing.T) {
	text := st.File(st.V134, st.Planes("c1: {}, c2: {}, c3: {}"), "workers: {maxUnavailable: 2, nodes: {a: {}, b: {}, d: {}}}")
	for _, until := range []engine.Layer{engine.Hosts, engine.Addons} {
		s := running(t, text)
		s.SetParts(st.OldRuntime(), "a", "c1", "d")
		s.SetParts(st.OldService(), "b", "c2")
		p, err := s.compare(text, request{Until: until})
		st.Must(t, err)
		synctest.Test(t, func(t *testing.T) {
			line, _ := p.simulate(t, aSecond)
			checkOutages(t, p, line, 2)
			line.inOrder(t, "update runtime/c1", "delete service/c2/old", "update runtime/a", "update runtime/d")
			if !line["delete service/b/old"].Began.Before(line["update runtime/a"].Ended) {
				t.Errorf("until %s, b waited for a", until)
			}
		})
	}
}

func TestALostControlPlaneIsReplacedBeforeAnotherHostIsDisrupted(t *testing.T) {
	s := running(t, st.HA())
	s.SetParts(st.OldRuntime(), "a", "c1")
	s.Lose("c2")
	timelineOf(t, s, st.HAWith(st.V134+", apiServer: {extraSANs: [api.invalid]}")).inOrder(t,
		"update cluster/demo", "create node/c2", "update runtime/c1", "update controlplane/c1", "update runtime/a")
}

func TestAnUnreachableNodeHoldsBackHostChangesButNotRepairs(t *testing.T) {
	s := running(t, st.Small())
	s.SetParts(st.OldRuntime(), "b", "c")
	s.CutOff("a", errNoRoute)
	s.Hosts["c"].Status.KubeletActive = false
	s.Hosts["c1"].Status.Drifted = []string{"etcd.yaml"}
	line := timelineOf(t, s, st.Small())
	line.inOrder(t, "update runtime/c", "update node/c")
	if line["update runtime/b"] != nil || line["update node/c1"] != nil {
		t.Error("a node that works was disrupted")
	}
}

func TestMachinesWithoutKubernetesAreReplacedInTurn(t *testing.T) {
	text := st.File("install: false", st.Workers("a: {}, b: {}, d: {}"))
	s := running(t, text)
	s.Bootstrapped = false
	s.SetParts(st.OldService(), "d")
	timelineOf(t, s, text, "a", "b").inOrder(t, "delete service/d/old", "create machine/a", "create host/a", "create machine/b")
}

func TestAControlPlaneThatLostItsEtcdMemberIsDrainedBeforeItsReset(t *testing.T) {
	s := running(t, st.HA())
	s.API.Etcd.Members = s.API.Etcd.Members[1:]
	p := s.plan(st.HA())
	if got := p.byAddress["node/c1"].Diff; got.Action != engine.Create || got.Disruption != "drains the node" {
		t.Errorf("got %+v", got)
	}
}

// A joint start that was cut off leaves voters that have not fully joined.
func TestAMemberThatIsDownRejoinsBeforeOneThatHoldsTheQuorum(t *testing.T) {
	for _, replace := range [][]string{nil, {"c3"}} {
		s := running(t, st.HA())
		s.Hosts["c2"].Status, s.Hosts["c3"].Status = kubeadm.Status{Began: true}, kubeadm.Status{Began: true}
		s.BreakEtcd("c3")
		timelineOf(t, s, st.HA(), replace...).inOrder(t, "create node/c3", "create node/c2")
	}
}

// Enough workers that wait for the API would leave no room for the steps that bring it back.
func TestStoppedWorkersWaitForTheAPIInThePlan(t *testing.T) {
	text := st.File(st.V134, st.Planes("c1: {}"), st.Workers("a: {}"))
	s := running(t, text)
	s.CutOff("a", model.ErrStopped)
	s.CutOff("c1", model.ErrStopped)
	s.API = nil
	line := timelineOf(t, s, text)
	line.inOrder(t, "update host/c1", "update cluster/demo", "update node/a")
	if !line["update node/c1"].Began.Before(line["update cluster/demo"].Ended) {
		t.Error("the control plane waited for the API, which may need it")
	}
}

func TestAWorkerThatIsDownIsUpgradedFirst(t *testing.T) {
	s := running(t, st.File(st.V133, st.Planes("cp: {}"), st.Workers("v: {}, w: {}")))
	s.Hosts["w"].Status.KubeletActive = false
	p := s.plan(st.File(st.V134, st.Planes("cp: {}"), st.Workers("v: {}, w: {}")))
	line, _ := p.simulate(t, func(*engine.Step) error { return nil })
	line.inOrder(t, "update node/w", "update node/v")
}
