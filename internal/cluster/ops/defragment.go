package ops

import (
	"context"
	"slices"

	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
)

func (r *Runner) defragmentEtcd(ctx context.Context, step *engine.Step, _ model.DefragmentEtcd) error {
	var done []*model.Machine
	for {
		seen, err := r.awaitEtcd(ctx, step, model.Etcd.CanDefragment)
		if err != nil {
			return err
		}
		m := r.nextToDefragment(seen, done)
		if m == nil {
			return r.allowWrites(ctx, step, seen, done)
		}
		step.Notef("defragmenting etcd on %s, which has %s", m.Config.Name, model.EtcdUsage(seen.Status[r.State(m).Address]))
		err = r.WithEtcd(ctx, m, func(client connect.Etcd) error {
			// Each member compacts at its own pace, and only the one that is asked is waited for.
			if err := client.Compact(ctx); err != nil {
				return err
			}
			return client.Defragment(ctx)
		})
		if err != nil {
			return err
		}
		done = append(done, m)
	}
}

// nextToDefragment returns a healthy member's machine that is not done, the leader's last, or nil.
func (r *Runner) nextToDefragment(seen model.Etcd, done []*model.Machine) (next *model.Machine) {
	for _, m := range r.EtcdMachines() {
		address := r.State(m).Address
		if member, _ := seen.At(address); !seen.Healthy[member.ID] || slices.Contains(done, m) {
			continue
		}
		if next = m; !seen.Status[address].Leader {
			break
		}
	}
	return next
}

// allowWrites clears a full etcd's alarm through one of the machines, unless the next write would raise it again.
func (r *Runner) allowWrites(ctx context.Context, step *engine.Step, seen model.Etcd, machines []*model.Machine) error {
	if !seen.Full() {
		return nil
	}
	if err := seen.CheckRoom(); err != nil {
		return err
	}
	step.Note("clearing etcd's NOSPACE alarm")
	return r.WithEtcd(ctx, machines[0], func(client connect.Etcd) error { return client.AllowWrites(ctx) })
}
