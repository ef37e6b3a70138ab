package disk

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/disk/agent"
)

// phase orders the steps of a change. All that can refuse comes before the first write.
type phase int

const (
	checking phase = iota
	releasing
	guarding
	partitioning
	formatting
	mounting
	phases
)

// change is the outcome of comparing one disk: what the plan shows, and the steps that bring it about.
type change struct {
	// fresh says that nothing on the disk is Strake's yet.
	fresh   bool
	reasons []string
	fields  []engine.Field
	// losses describe the data that is erased.
	losses   []string
	released []line
	// obsolete are the guarded mount points that the file no longer has. Releasing one lifts its guard.
	obsolete []string
	// paused are the mount points that are unmounted for a moment.
	paused []string
	steps  [phases][]agent.Step
}

// add appends a step to a phase, unless it is there already.
func (c *change) add(in phase, step agent.Step) {
	if !slices.Contains(c.steps[in], step) {
		c.steps[in] = append(c.steps[in], step)
	}
}

// record makes these the lines of a disk in one of the host's tables.
func (c *change) record(action agent.Action, disk string, lines []line) {
	c.add(mounting, agent.Step{Action: action, Name: disk, Text: strings.Join(texts(lines), "\n")})
}

// note records one difference.
func (c *change) note(reason, field, from, to string) {
	if !slices.Contains(c.reasons, reason) {
		c.reasons = append(c.reasons, reason)
	}
	if field != "" {
		c.fields = append(c.fields, engine.Field{Path: field, From: from, To: to})
	}
}

func (c *change) lose(field, what string) {
	c.losses = append(c.losses, what)
	c.note("wipe: true erases data", field, what, "")
}

// release unmounts what the lines name, or turns it off, before anything is written.
func (c *change) release(lines ...line) {
	for _, l := range lines {
		if !slices.ContainsFunc(c.released, l.same) {
			c.released = append(c.released, l)
		}
	}
}

// orderedSteps returns the steps of all phases.
func (c *change) orderedSteps() []agent.Step {
	steps := c.steps
	// A mount goes before the one that it lies in.
	for _, l := range slices.SortedFunc(slices.Values(c.released), func(a, b line) int { return cmp.Compare(b.target, a.target) }) {
		if l.target == noTarget {
			steps[releasing] = append(steps[releasing], agent.Step{Action: agent.SwapOff, UUID: l.id})
		} else {
			steps[releasing] = append(steps[releasing], agent.Step{Action: agent.Unmount, UUID: l.id, Target: l.target})
		}
		if slices.Contains(c.obsolete, l.target) {
			steps[releasing] = append(steps[releasing], agent.Step{Action: agent.Unguard, Target: l.target})
		}
	}
	return slices.Concat(steps[:]...)
}

func (c *change) diff() engine.Diff {
	if len(c.reasons) == 0 {
		return engine.Diff{}
	}
	diff := engine.Diff{Action: engine.Update, Reason: strings.Join(c.reasons, "; "), Fields: c.fields, Destructive: len(c.losses) > 0}
	if c.fresh {
		diff.Action, diff.Reason = engine.Create, "it is not set up yet"
		if diff.Destructive {
			diff.Reason = "wipe: true erases what it holds"
		}
	}
	var effects []string
	for _, l := range c.released {
		if l.target == noTarget {
			effects = append(effects, "turns swap off")
		} else {
			effects = append(effects, "unmounts "+l.target)
		}
	}
	for _, target := range c.paused {
		effects = append(effects, fmt.Sprintf("unmounts %s while it grows", target))
	}
	diff.Disruption = strings.Join(effects, ", ")
	return diff
}
