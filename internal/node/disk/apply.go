package disk

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/disk/agent"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/wait"
)

const (
	// attachTimeout is how long the machine may take to see what the provider did to a disk.
	attachTimeout  = 2 * time.Minute
	attachInterval = 500 * time.Millisecond
)

// approval is what the plan showed of a disk. Apply reads the disk again, and erases no more than this.
type approval struct {
	disk  disk
	disks []disk
	// seen is nil, or has no size, if the plan could not read the disk.
	seen   *device
	losses []string
}

// Apply implements host.Change.
func (a approval) Apply(ctx context.Context, step *engine.Step, node rpc.Caller) error {
	d := a.disk
	if d.path == "" {
		return fmt.Errorf("the provider has not attached disk %s: apply again", d.name)
	}
	o, err := a.await(ctx, step, node)
	if err != nil {
		return err
	}
	now := o.disks[d.name]
	c, err := compare(d, a.disks, now, o)
	if err != nil || len(c.reasons) == 0 {
		return err
	}
	if err := a.covers(now, c); err != nil {
		return err
	}
	step.Notef("%s", c.diff().Reason)
	request := agent.ChangeRequest{Steps: c.orderedSteps()}
	if !d.raw() {
		request.Path, request.Identity = d.path, now.identity
	}
	_, err = agent.Change.Call(ctx, node, request, rpc.Step("set up disk "+d.name), rpc.Notes(step.Notef))
	return err
}

// await reads the disk, once the machine sees it as the provider left it.
func (a approval) await(ctx context.Context, step *engine.Step, node rpc.Caller) (o observation, err error) {
	d := a.disk
	// A read may wait for the lock for longer than the disk may take to appear, so it has the outer context.
	err = wait.Until(ctx, attachTimeout, attachInterval, func(context.Context) error {
		found, err := agent.SurveyLocked.Call(ctx, node, queries(d), rpc.Step("read disk "+d.name))
		o = newObservation(found)
		now := o.disks[d.name]
		switch {
		case err != nil:
			return wait.Final(err)
		case now == nil:
			return wait.Final(fmt.Errorf("the host's answer says nothing of disk %s", d.name))
		case now.failure != "" || !d.provided:
			return nil
		case now.size == 0:
			step.Notef("waiting for %s", d.path)
			return fmt.Errorf("the machine has no disk at %s", d.path)
		case now.size < d.size:
			step.Notef("waiting for %s to grow", d.path)
			return fmt.Errorf("%s has %s, not yet %s", d.path, sized(now.size), sized(d.size))
		}
		return nil
	})
	return o, err
}

// covers refuses another disk than the one that the plan saw, and a loss that it did not show.
func (a approval) covers(now *device, c *change) error {
	if a.seen == nil || a.seen.size == 0 {
		// The plan showed that wipe erases whatever is there. Without wipe, compare has refused any loss.
		return nil
	}
	if now.serial != a.seen.serial {
		return fmt.Errorf("%s was the disk %s in the plan and is now %s, so nothing was written to it: plan again",
			a.disk.path, a.seen.serial, now.serial)
	}
	for _, loss := range c.losses {
		if !slices.Contains(a.losses, loss) {
			return fmt.Errorf("%s now holds %s, which the plan did not show, so nothing was written to it: plan again", a.disk.path, loss)
		}
	}
	return nil
}

// removal is the item of a disk that has left the file.
func removal(node, name string, disks []disk, o observation) host.Item {
	c, stale := change{obsolete: o.obsoleteGuards(disks)}, o.stale(disks)
	for _, own := range of(name, stale) {
		c.note("it is no longer in the file, and its data stays", "mount", own.target, "")
		// Another disk that has left the file may be mounted inside this one.
		for _, l := range stale {
			if l == own || own.target != noTarget && within(l.target, own.target) {
				c.release(l)
			}
		}
	}
	c.record(agent.RecordMounted, name, nil)
	c.record(agent.RecordGuards, name, nil)
	c.record(agent.RecordFstab, name, nil)
	diff := c.diff()
	diff.Action = engine.Delete
	return host.Item{Address: address(node, name), Diff: diff, Change: release{name, c.orderedSteps()}}
}

// release unmounts a disk and removes its lines. It writes nothing to the disk.
type release struct {
	name  string
	steps []agent.Step
}

// Apply implements host.Change.
func (r release) Apply(ctx context.Context, step *engine.Step, node rpc.Caller) error {
	_, err := agent.Change.Call(ctx, node, agent.ChangeRequest{Steps: r.steps}, rpc.Step("release disk "+r.name), rpc.Notes(step.Notef))
	return err
}

// Clean lifts the guards of a host that leaves its cluster. Its disks stay mounted, and keep their lines in fstab.
func Clean(ctx context.Context, node rpc.Caller) error {
	_, err := agent.LiftGuards.Call(ctx, node, rpc.None{})
	return err
}
