// Package faults runs each operation on a cluster against clustertest, with a failure, a lost reply and a kill at its
// calls. After each fault the command runs again, and then the plan has to be empty, the cluster as its file says, and no
// invariant broken on the way.
//
// The quick tests take every call in one scenario of each operation, and a fixed sample in the others. The build tag
// long takes them all.
package faults

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"flag"
	"maps"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/strake-k8s/strake/internal/cluster/clustertest"
)

var (
	history = flag.Bool("history", false, "print every call of a test that fails")
	sample  = flag.Int("sample", defaultSample, "how many faults each scenario meets")
	seed    = flag.String("seed", "", "choose another sample of faults")
)

func TestMain(m *testing.M) {
	// With one thread, concurrent steps nearly always take the same order, so a failure can be repeated.
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(400)
	m.Run()
}

// scenario is one command on one cluster.
type scenario struct {
	name string
	// from is the file that has been applied, if any, and to the one that the command gets.
	from, to string
	// before happens in between.
	before func(*trial)
	// command is apply if it is nil.
	command command
	// backsUp is a record that the command has to leave in a backup, if any.
	backsUp string
	// maxDown is how many nodes may be out of service at once, if more than one.
	maxDown int
	// everyCall has the quick tests too try every fault.
	everyCall bool
}

// kept is a record that the user writes once the cluster runs, and that no scenario may lose.
const kept = "written at the start"

// applied has the worlds that files have made, since many scenarios begin alike.
var applied = map[string]*clustertest.World{"": {}}

func worldOf(t *testing.T, file string) *clustertest.World {
	if applied[file] == nil {
		synctest.Test(t, func(t *testing.T) {
			tr := &trial{World: &clustertest.World{}, t: t, folder: t.TempDir()}
			tr.mustRun("make the cluster", file, apply)
			tr.must("write a record", tr.Write(kept))
			tr.AwaitIdle()
			applied[file] = tr.World
		})
	}
	return applied[file]
}

func (s scenario) test(t *testing.T) {
	if s.command == nil {
		s.command = apply
	}
	t.Run(s.name, func(t *testing.T) {
		start := &trial{World: worldOf(t, s.from), folder: t.TempDir()}
		if s.before != nil {
			synctest.Test(t, func(t *testing.T) {
				start.World, start.t = start.Clone(), t
				s.before(start)
				start.AwaitIdle()
			})
		}
		var calls []clustertest.Call
		s.try(t, *start, func(tr *trial) { calls = tr.mustRun("with no fault", s.to, s.command) })
		faults, missed := shuffledFaults(t.Name(), calls), 0
		if !s.everyCall {
			faults = faults[:min(*sample, len(faults))]
		}
		for _, f := range faults {
			t.Run(f.String(), func(t *testing.T) {
				s.try(t, *start, func(tr *trial) {
					// This run may fail, or get over the fault.
					if calls, _ := tr.run(s.to, s.command, f.Fault); !slices.Contains(calls, f.Call) {
						missed++
					}
					s.finish(tr, f.hurried)
				})
			})
		}
		// Another order of concurrent steps can spare a wait its last try.
		if t.Logf("%d calls, %d faults, %d of them not reached", len(calls), len(faults), missed); missed > len(faults)/10 {
			t.Error("too many faults were not reached")
		}
	})
}

// finish runs the command again. In a hurry it meets calls that still run and pods that still start, and may refuse to
// begin for as long as it changes nothing.
func (s scenario) finish(tr *trial, hurried bool) {
	if hurried {
		calls, err := tr.run(s.to, s.command, clustertest.Fault{})
		if err == nil || slices.ContainsFunc(calls, func(c clustertest.Call) bool { return c.Changes }) {
			tr.must("the next run", err)
			return
		}
	}
	tr.AwaitIdle()
	tr.mustRun("the next run", s.to, s.command)
}

// try runs commands on a copy of a trial, and checks what they did on the way and what they left.
func (s scenario) try(t *testing.T, tr trial, commands func(*trial)) {
	folder := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		tr.World, tr.t, tr.folder = tr.Clone(), t, folder
		tr.MaxDown = s.maxDown
		defer func() {
			if t.Failed() && *history {
				t.Log("\n" + tr.History())
			}
		}()
		commands(&tr)
		tr.AwaitIdle()
		tr.mustRun("the last plan is not empty", s.to, planNothing)

		for _, problem := range slices.Concat(tr.Violations(), tr.Differences(tr.parse(s.to))) {
			t.Error(problem)
		}
		if records := tr.Records(); s.from != "" && !slices.Equal(records, []string{kept}) {
			t.Errorf("the user's records are %q, want only %q", records, kept)
		}
		if s.backsUp != "" && !tr.BackedUp(s.backsUp) {
			t.Errorf("no backup has the record %q", s.backsUp)
		}
	})
}

// fault is what goes wrong in one run, and how soon the next follows.
type fault struct {
	clustertest.Fault
	hurried bool
}

func (f fault) String() string {
	if f.hurried {
		return f.Fault.String() + " and the next run is at once"
	}
	return f.Fault.String() + " and the next run is later"
}

// shuffledFaults returns every fault of every call, in an order that the seed fixes. Calls that change something tend to come first.
func shuffledFaults(scenario string, calls []clustertest.Call) []fault {
	// A rank that depends only on the names keeps the sample as it is when other calls come or go.
	rank := map[fault]uint64{}
	for _, call := range calls {
		for _, mode := range []clustertest.Mode{clustertest.Fail, clustertest.LoseReply, clustertest.Kill} {
			for _, hurried := range []bool{true, false} {
				// A read leaves nothing behind to wait for.
				if !hurried && !call.Changes {
					continue
				}
				f := fault{clustertest.Fault{Call: call, Mode: mode}, hurried}
				hash := sha256.Sum256([]byte(*seed + scenario + f.String()))
				if rank[f] = uint64(binary.BigEndian.Uint32(hash[:])); !call.Changes {
					rank[f] *= 8
				}
			}
		}
	}
	return slices.SortedFunc(maps.Keys(rank), func(a, b fault) int { return cmp.Compare(rank[a], rank[b]) })
}
