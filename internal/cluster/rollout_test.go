package cluster

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
)

// TestMain fixes the seed. -rapid.seed and -rapid.checks explore further.
func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "300")); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func aSecond(*engine.Step) error { time.Sleep(time.Second); return nil }

func rehearsal(t *testing.T, s *scene, text string, replace ...string) (line timeline) {
	t.Helper()
	p, err := s.compare(text, Request{Replace: replace})
	must(t, err)
	synctest.Test(t, func(t *testing.T) { line, _ = p.rehearse(t, aSecond) })
	return line
}

func TestOrderOfANewCluster(t *testing.T) {
	line := rehearsal(t, empty(t), ha())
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
	cutOff := running(t, ha())
	for _, v := range cutOff.views {
		v.status = kubeadm.Status{}
	}
	cutOff.api, cutOff.founded, cutOff.views["c2"].status.Began = nil, false, true
	ownPhases := file(v134+", kubeadm: {join: {skipPhases: [check-etcd]}}", planes("c1: {}, c2: {}, c3: {}"))
	for _, line := range []timeline{rehearsal(t, cutOff, ha()), rehearsal(t, empty(t), ownPhases)} {
		line.inOrder(t, "create cluster/demo", "create node/c2", "create node/c3", "create system/demo")
	}
}

func TestP9OrderOfAnUpgrade(t *testing.T) {
	rehearsal(t, running(t, strings.Replace(ha(), v134, v133, 1)), ha()).inOrder(t,
		"update cluster/demo", "update controlplane/c1", "update controlplane/c2", "update controlplane/c3",
		"update node/c1", "update node/c2", "update node/c3", "update node/a", "update node/b", "update system/demo")
}

func TestOrderOfReplacements(t *testing.T) {
	line := rehearsal(t, running(t, ha()), ha(), "c1", "a")
	line.inOrder(t, "create machine/c1", "create bundle/c1", "delete node/c1", "create node/c1", "create machine/a", "delete node/a")
	line.inOrder(t, "delete node/c1", "delete machine/c1")

	fixed := strings.Replace(ha(), "a: {}", "a: {privateAddress: 10.77.0.11}", 1)
	rehearsal(t, running(t, fixed), fixed, "a").inOrder(t, "delete node/a", "delete machine/a", "create machine/a", "create node/a")
}

func TestP11OneToThreeAndBack(t *testing.T) {
	one := file(v134, planes("c1: {}"), workers("a: {}, b: {}"))
	rehearsal(t, running(t, one), ha()).inOrder(t, "create node/c2", "create node/c3")
	rehearsal(t, running(t, ha()), one).inOrder(t, "delete node/c2", "delete machine/c2", "delete node/c3", "delete machine/c3")

	// The only control plane hands over to another.
	other := strings.Replace(one, "c1", "c9", 1)
	rehearsal(t, running(t, one), other).inOrder(t, "create node/c9", "delete node/c1")
}

func TestP8AFailedDrainTouchesNoFurtherNode(t *testing.T) {
	p, err := running(t, small()).compare(file(v134, planes("c1: {}")), Request{})
	must(t, err)
	line, result := p.rehearse(t, func(step *engine.Step) error {
		if step.Address == "node/a" {
			return errSilent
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

func drawFile(t *rapid.T, version string, width int) string {
	nodes := func(prefix string, counts ...int) string {
		count := rapid.SampledFrom(counts).Draw(t, "count")
		var entries []string
		for _, i := range rapid.Permutation([]int{1, 2, 3, 4, 5}).Draw(t, "names")[:count] {
			settings := rapid.SampledFrom([]string{"", "", "", "image: debian-12", "labels: {a: b}", "machine: {cpu: 4}",
				fmt.Sprintf("extraHostnames: [alias-%s%d]", prefix, i), fmt.Sprintf("privateAddress: 10.77.%d.%d", prefix[0], i+1),
			}).Draw(t, "settings")
			entries = append(entries, fmt.Sprintf("%s%d: {%s}", prefix, i, settings))
		}
		return strings.Join(entries, ", ")
	}
	extra := rapid.SampledFrom([]string{"", ", kubeadm: {kubelet: {maxPods: 50}}", ", apiServer: {extraSANs: [api.invalid]}"}).Draw(t, "extra")
	return file(version+extra, planes(nodes("c", 1, 3, 3, 5)),
		fmt.Sprintf("workers: {maxUnavailable: %d, nodes: {%s}}", width, nodes("w", 1, 2, 4, 5)))
}

// Whatever the edit, the damage and the speed of each step, a plan is refused or runs to its end, and never takes down
// more than one control plane or maxUnavailable workers.
func TestAnyEditTakesDownLittleAtATime(t *testing.T) {
	planned := 0
	rapid.Check(t, func(t *rapid.T) {
		width := rapid.IntRange(1, 3).Draw(t, "maxUnavailable")
		s := running(t, drawFile(t, rapid.SampledFrom([]string{v133, v134, v134}).Draw(t, "version"), width))
		for _, machine := range s.machines {
			s.give(rapid.SampledFrom([]recorded{nil, nil, oldRuntime, oldService}).Draw(t, "host"), machine.ID)
		}
		victim := rapid.SampledFrom(s.machines).Draw(t, "victim").ID
		rapid.SampledFrom([]func(string){
			func(string) {}, func(string) {}, func(string) {}, s.lose, s.wipe, func(name string) { s.cutOff(name, errStopped) },
			func(name string) { s.views[name].status.KubeletActive = false },
			func(name string) { s.views[name].status.Drifted = []string{"config.yaml"} },
		}).Draw(t, "damage")(victim)
		p, err := s.compare(drawFile(t, v134, width), Request{})
		if err != nil {
			return
		}
		planned++
		seed := rapid.Uint64().Draw(t, "speeds")
		rapid.SyncTest(t, func(t *rapid.T) {
			line, result := p.rehearse(t, func(step *engine.Step) error {
				hash := seed
				for _, b := range []byte(string(step.Action) + string(step.Address)) {
					hash = hash*31 + uint64(b)
				}
				time.Sleep(time.Duration(1+hash%97) * time.Second)
				return nil
			})
			if result.Err() != nil || result.NotRun > 0 {
				t.Fatalf("%+v", result)
			}
			checkOutages(t, p, line, width)
		})
	})
	if planned < 100 {
		t.Fatalf("only %d edits were not refused", planned)
	}
}

func checkOutages(t failer, p *planner, line timeline, width int) {
	type outage struct {
		node     string
		from, to time.Time
	}
	outages := map[engine.Address]*outage{}
	for _, step := range line {
		if p.byAddress[step.Address].Disruption == "" || step.Address.Kind() == "system" {
			continue
		}
		node, _, _ := strings.Cut(step.Address.Name(), "/")
		if p.held && !p.isDown(p.member(node)) {
			t.Fatalf("%s takes a node down while another is unreachable", step.Address)
		}
		if o := outages[step.Address]; o == nil {
			outages[step.Address] = &outage{node, step.Began, step.Ended}
		} else if step.Began.Before(o.from) {
			o.from = step.Began
		} else {
			o.to = step.Ended
		}
		if machine := line["delete machine/"+node]; step.Address == nodeAddress(node) && step.Action == engine.Delete &&
			machine != nil && machine.Began.Before(step.Ended) {
			t.Fatalf("the machine of %s was deleted before it was drained", step.Address)
		}
	}
	for _, one := range outages {
		down, limit := map[string]engine.Address{}, width
		for address, other := range outages {
			if !other.from.After(one.from) && other.to.After(one.from) {
				if down[other.node] = address; strings.HasPrefix(other.node, "c") {
					limit = 1
				}
			}
		}
		if len(down) > limit {
			t.Fatalf("down together: %v", down)
		}
	}
}

func TestHostChangesHonourMaxUnavailable(t *testing.T) {
	text := file(v134, planes("c1: {}, c2: {}, c3: {}"), "workers: {maxUnavailable: 2, nodes: {a: {}, b: {}, d: {}}}")
	for _, until := range []engine.Layer{engine.Hosts, engine.Addons} {
		s := running(t, text)
		s.give(oldRuntime, "a", "c1", "d")
		s.give(oldService, "b", "c2")
		p, err := s.compare(text, Request{Until: until})
		must(t, err)
		synctest.Test(t, func(t *testing.T) {
			line, _ := p.rehearse(t, aSecond)
			checkOutages(t, p, line, 2)
			line.inOrder(t, "update runtime/c1", "delete service/c2/old", "update runtime/a", "update runtime/d")
			if !line["delete service/b/old"].Began.Before(line["update runtime/a"].Ended) {
				t.Errorf("until %s, b waited for a", until)
			}
		})
	}
}

func TestALostControlPlaneIsReplacedBeforeAnotherHostIsDisrupted(t *testing.T) {
	s := running(t, ha())
	s.give(oldRuntime, "a", "c1")
	s.lose("c2")
	rehearsal(t, s, strings.Replace(ha(), v134, v134+", apiServer: {extraSANs: [api.invalid]}", 1)).inOrder(t,
		"update cluster/demo", "create node/c2", "update runtime/c1", "update controlplane/c1", "update runtime/a")
}

func TestAnUnreachableNodeHoldsBackHostChangesButNotRepairs(t *testing.T) {
	s := running(t, small())
	s.give(oldRuntime, "b", "c")
	s.cutOff("a", errSilent)
	s.views["c"].status.KubeletActive = false
	s.views["c1"].status.Drifted = []string{"etcd.yaml"}
	line := rehearsal(t, s, small())
	line.inOrder(t, "update runtime/c", "update node/c")
	if line["update runtime/b"] != nil || line["update node/c1"] != nil {
		t.Error("a node that works was disrupted")
	}
}

func TestMachinesWithoutKubernetesAreReplacedInTurn(t *testing.T) {
	text := file("install: false", workers("a: {}, b: {}, d: {}"))
	s := running(t, text)
	s.founded = false
	s.give(oldService, "d")
	rehearsal(t, s, text, "a", "b").inOrder(t, "delete service/d/old", "create machine/a", "create host/a", "create machine/b")
}

func TestAControlPlaneThatLostItsEtcdMemberIsDrainedBeforeItsReset(t *testing.T) {
	s := running(t, ha())
	s.api.etcd.members = s.api.etcd.members[1:]
	p, err := s.compare(ha(), Request{})
	must(t, err)
	if got := p.byAddress["node/c1"].Diff; got.Action != engine.Create || got.Disruption != "drains the node" {
		t.Errorf("got %+v", got)
	}
}

// A joint start that was cut off leaves voters that are not whole members.
func TestAMemberThatIsDownRejoinsBeforeOneThatHoldsTheQuorum(t *testing.T) {
	for _, replace := range [][]string{nil, {"c3"}} {
		s := running(t, ha())
		s.views["c2"].status, s.views["c3"].status = kubeadm.Status{Began: true}, kubeadm.Status{Began: true}
		s.spoilEtcd("c3")
		rehearsal(t, s, ha(), replace...).inOrder(t, "create node/c3", "create node/c2")
	}
}

// Enough workers that wait for the API would leave no room for the steps that bring it back.
func TestStoppedWorkersWaitForTheAPIInThePlan(t *testing.T) {
	text := file(v134, planes("c1: {}"), workers("a: {}"))
	s := running(t, text)
	s.cutOff("a", errStopped)
	s.cutOff("c1", errStopped)
	s.api = nil
	line := rehearsal(t, s, text)
	line.inOrder(t, "update host/c1", "update cluster/demo", "update node/a")
	if !line["update node/c1"].Began.Before(line["update cluster/demo"].Ended) {
		t.Error("the control plane waited for the API, which may need it")
	}
}
