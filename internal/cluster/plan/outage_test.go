package plan

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/strake-k8s/strake/internal/cluster/model"
	st "github.com/strake-k8s/strake/internal/cluster/snapshottest"
	"github.com/strake-k8s/strake/internal/engine"
)

// TestMain fixes the seed. -rapid.seed and -rapid.checks explore further.
func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "300")); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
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
	return st.File(version+extra, st.Planes(nodes("c", 1, 3, 3, 5)),
		fmt.Sprintf("workers: {maxUnavailable: %d, nodes: {%s}}", width, nodes("w", 1, 2, 4, 5)))
}

// Whatever the edit, the damage and the speed of each step, a plan is refused or runs to its end, and never takes down
// more than one control plane or maxUnavailable workers.
func TestAnyEditTakesDownLittleAtATime(t *testing.T) {
	accepted, disruptive := 0, map[string]bool{}
	rapid.Check(t, func(t *rapid.T) {
		width := rapid.IntRange(1, 3).Draw(t, "maxUnavailable")
		s := running(t, drawFile(t, rapid.SampledFrom([]string{st.V133, st.V134, st.V134}).Draw(t, "version"), width))
		for _, machine := range s.Machines {
			s.SetParts(rapid.SampledFrom([]st.Parts{nil, nil, st.OldRuntime(), st.OldService()}).Draw(t, "host"), machine.ID)
		}
		damaged := rapid.SampledFrom(s.Machines).Draw(t, "damaged").ID
		rapid.SampledFrom([]func(string){
			func(string) {}, func(string) {}, func(string) {}, s.Lose, s.Reset, func(name string) { s.CutOff(name, model.ErrStopped) },
			func(name string) { s.Hosts[name].Status.KubeletActive = false },
			func(name string) { s.Hosts[name].Status.Drifted = []string{"config.yaml"} },
		}).Draw(t, "damage")(damaged)
		p, err := s.compare(drawFile(t, st.V134, width), request{})
		if err != nil {
			return
		}
		accepted++
		seed := rapid.Uint64().Draw(t, "speeds")
		rapid.SyncTest(t, func(t *rapid.T) {
			line, result := p.simulate(t, func(step *engine.Step) error {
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
			for _, step := range line {
				if p.byAddress[step.Address].Disruption != "" {
					disruptive[string(step.Action)+" "+step.Address.Kind()] = true
				}
			}
		})
	})
	if accepted < 100 {
		t.Fatalf("only %d edits were not refused", accepted)
	}
	// The property covers machines and hosts as well as nodes.
	for _, kind := range []string{"update machine", "update runtime", "delete service", "update node", "delete node", "update controlplane"} {
		if !disruptive[kind] {
			t.Errorf("no edit led to a disruptive %q", kind)
		}
	}
}

func checkOutages(t st.T, p *planned, line timeline, width int) {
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
		if p.Partial && !newPlanner(p.snapshot, Request{}).isDown(p.snapshot.Node(node)) {
			t.Fatalf("%s takes a node down while another is unreachable", step.Address)
		}
		if o := outages[step.Address]; o == nil {
			outages[step.Address] = &outage{node, step.Began, step.Ended}
		} else if step.Began.Before(o.from) {
			o.from = step.Began
		} else {
			o.to = step.Ended
		}
		if machine := line["delete machine/"+node]; step.Address == model.NodeAddress(node) && step.Action == engine.Delete &&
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
