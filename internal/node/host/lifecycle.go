package host

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/host/agent"
	"github.com/strake-k8s/strake/internal/node/rpc"
)

const bootTimeout = 15 * time.Minute

// AwaitBoot waits until systemd has finished booting and cloud-init has ended. That sshd answers means neither.
func AwaitBoot(ctx context.Context, step *engine.Step, node rpc.Caller) error {
	_, err := agent.AwaitBoot.Call(ctx, node, bootTimeout, rpc.Timeout(bootTimeout+5*time.Minute), rpc.Notes(step.Notef))
	return err
}

// Claim marks a host as a cluster's. It comes before any other change, and fails on a host of another cluster.
func Claim(ctx context.Context, node rpc.Caller, owner Owner) error {
	_, err := agent.Claim.Call(ctx, node, owner)
	return err
}

// Clean takes all that Strake put there off a host, apart from packages, accounts and data disks. The owner's mark goes
// last, so a Clean that was cut off can be finished.
func Clean(ctx context.Context, step *engine.Step, node rpc.Caller) error {
	f, err := Observe(ctx, node)
	if err != nil {
		return err
	}
	for _, key := range f.removalOrder() {
		item := removal(cmp.Or(f.Owner.Node, f.Hostname), key, f.record(key), claims{})
		step.Notef("removing %s", item.Address)
		if err := item.Change.Apply(ctx, step, node); err != nil {
			return err
		}
	}
	_, err = agent.Clean.Call(ctx, node, rpc.None{})
	return err
}

// removalOrder puts each record before those that it needs.
func (f *Facts) removalOrder() []string {
	var order []string
	seen := map[string]bool{}
	var visit func(key string)
	visit = func(key string) {
		if !f.recorded(key) || seen[key] {
			return
		}
		seen[key] = true
		for _, need := range f.record(key).Needs {
			visit(need)
		}
		order = append(order, key)
	}
	// The host's name must resolve for sudo until the end.
	visit(hostsfileKey)
	for _, key := range slices.Sorted(maps.Keys(f.records)) {
		visit(key)
	}
	slices.Reverse(order)
	return order
}
