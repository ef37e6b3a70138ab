package decort

import (
	"context"
	"fmt"
	"slices"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/decort/api"
)

// drainer moves the pods off workers that are about to go.
type drainer func(context.Context, *engine.Step, []api.Node) error

func (m *Manager) addGroup(ctx context.Context, step *engine.Step, group Group) error {
	if err := m.amend(func(r *record) { r.Groups[group.Name] = group.record(0) }); err != nil {
		return err
	}
	now, err := m.ensure(ctx, step, api.AddGroup(group.NewGroup), func(c *api.Cluster) bool { return c.Group(group.Name) != nil })
	if err != nil {
		return err
	}
	return m.amend(func(r *record) { r.Groups[group.Name] = group.record(now.Group(group.Name).ID) })
}

func (m *Manager) dropGroup(ctx context.Context, step *engine.Step, name string) error {
	now, err := m.await(ctx, step, untilLimit, snapshot.idle)
	if err != nil {
		return err
	}
	if group := now.Group(name); group != nil {
		if err := m.vacate(ctx, step, group.Nodes); err != nil {
			return err
		}
		if _, err := m.ensure(ctx, step, api.DeleteGroup(group.ID), func(c *api.Cluster) bool { return c.Group(name) == nil }); err != nil {
			return err
		}
	}
	return m.amend(func(r *record) { delete(r.Groups, name) })
}

// replaceGroup needs a stand-in to hold the pods meanwhile, since names are unique and no call renames a group. The
// record owns it like any other group, so a later run removes it if this one is cut off. With deleteFirst only a
// cluster's last group gets one, as the platform may refuse to delete that.
func (m *Manager) replaceGroup(ctx context.Context, step *engine.Step, group Group, deleteFirst bool) error {
	now, err := m.await(ctx, step, untilLimit, snapshot.idle)
	if err != nil {
		return err
	}
	standIn, needed := group.standIn(), !deleteFirst || len(now.Groups.Workers) == 1
	if limit := m.item().MaxWorkers; needed && deleteFirst && limit > 0 {
		standIn.Num = max(min(group.Num, limit-max(group.Num, now.Groups.Workers[0].Num)), 1)
	}
	if needed {
		step.Notef("adding the temporary group %s", standIn.Name)
		err := m.addGroup(ctx, step, standIn)
		if err != nil && !deleteFirst {
			return fmt.Errorf("add the temporary group %s: %w. The old workers are untouched. If a quota is in the way: %s",
				standIn.Name, err, m.roomAdvice(group.Pool))
		} else if err != nil {
			return err
		}
	}
	if err := m.dropGroup(ctx, step, group.Name); err != nil {
		return err
	}
	if err := m.addGroup(ctx, step, group); err != nil || !needed {
		return err
	}
	return m.dropGroup(ctx, step, standIn.Name)
}

// roomAdvice says what to do where a pool's new workers do not fit beside the old ones.
func (m *Manager) roomAdvice(pool string) string {
	const advice = "Make room first, by applying fewer workers"
	if m.deleteFirst == nil {
		return advice
	}
	return advice + "; or " + m.deleteFirst(pool)
}

// updateGroup also replaces the workers with the named ids.
func (m *Manager) updateGroup(ctx context.Context, step *engine.Step, group Group, was groupRecord, named []int) error {
	id := m.seen.Group(group.Name).ID
	if was.UserData != provider.Digest(group.UserData) {
		if _, err := m.ensure(ctx, step, api.SetUserData(id, group.UserData), nil); err != nil {
			return err
		}
	}
	if err := m.amend(func(r *record) { r.Groups[group.Name] = group.record(id) }); err != nil {
		return err
	}

	// How many to add is worked out from what is there at the moment, since the call is relative.
	most := group.Num + len(named)
	now, err := m.sendWrite(ctx, step, write{
		done: func(c *api.Cluster) bool { return c.Group(group.Name) == nil || c.Group(group.Name).Num >= most },
		send: m.sending(func(c *api.Cluster) api.Change { return api.AddWorkers(id, most-c.Group(group.Name).Num) }),
	})
	if err != nil {
		return err
	}
	seen := now.Group(group.Name)
	if seen == nil {
		return fmt.Errorf("the worker group %s has been deleted meanwhile: plan again", group.Name)
	}
	leaving := surplus(seen.Nodes, group.Num, named)
	if err := m.vacate(ctx, step, leaving); err != nil {
		return err
	}
	for _, node := range leaving {
		_, err := m.ensure(ctx, step, api.DeleteWorker(id, node.ID), func(c *api.Cluster) bool {
			now := c.Group(group.Name)
			return now == nil || !slices.ContainsFunc(now.Nodes, func(n api.Node) bool { return n.ID == node.ID })
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// surplus returns the nodes beyond those to keep: the named ones, then those that do not run, then the newest.
func surplus(nodes []api.Node, keep int, named []int) []api.Node {
	rank := func(n api.Node) int {
		switch {
		case slices.Contains(named, n.ID):
			return 2
		case n.TechStatus != api.Started:
			return 1
		}
		return 0
	}
	sorted := slices.SortedFunc(slices.Values(nodes), func(a, b api.Node) int {
		if rank(a) != rank(b) {
			return rank(a) - rank(b)
		}
		return a.ID - b.ID
	})
	return sorted[min(keep, len(sorted)):]
}

func (m *Manager) vacate(ctx context.Context, step *engine.Step, nodes []api.Node) error {
	if m.drain == nil || len(nodes) == 0 {
		return nil
	}
	return m.drain(ctx, step, nodes)
}
