package decort

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/decort/api"
)

// create makes the cluster with its first group. The record is durable before the call, and the task's id right after.
func (m *Manager) create(ctx context.Context, step *engine.Step) error {
	namesakes, err := m.client.Named(ctx, m.ResourceGroup, m.Name)
	if err != nil {
		return err
	}
	r := m.Spec.record(m.client.Controller(), m.Groups[:1])
	r.Building = &building{Name: m.Name, ResourceGroup: m.ResourceGroup, Sent: time.Now().Unix()}
	for _, other := range namesakes {
		r.Building.Before = append(r.Building.Before, other.ID)
	}
	if err := records.Put(m.store, recordKey, r); err != nil {
		return err
	}

	cluster := m.NewCluster
	cluster.Documents, cluster.Description = m.documents(m.item().Version), m.mark().after(m.Description)
	r.Task, err = m.client.Create(ctx, cluster, m.Groups[0].NewGroup)
	if err != nil && !api.Uncertain(err) {
		return errors.Join(engine.NothingMade{Err: err}, records.Delete(m.store, recordKey))
	}
	if err := records.Put(m.store, recordKey, r); err != nil {
		return err
	}
	if r.Task == "" {
		if _, unseen := m.await(ctx, step, m.pace.Lag, func(s snapshot) bool { return s.ID != 0 }); unseen != nil {
			return errors.Join(err, fmt.Errorf("no cluster has appeared (%w). The next apply looks for it again before it makes one", unseen))
		}
	}
	now, err := m.built(ctx, step)
	if err == nil && now.gone() {
		err = errors.New("the platform's task has ended, and there is no cluster")
	}
	if err != nil {
		return err
	}
	return m.restarting(true)(ctx, step)
}

// finish waits for what the platform was doing when the plan was made.
func (m *Manager) finish(ctx context.Context, step *engine.Step) error {
	_, err := m.built(ctx, step)
	return err
}

func (m *Manager) built(ctx context.Context, step *engine.Step) (snapshot, error) {
	now, err := m.await(ctx, step, untilLimit, func(s snapshot) bool {
		return s.failure != "" || s.idle() && (s.Status != api.Modeled || m.record().Building == nil)
	})
	if err == nil && now.failure != "" {
		err = taskFailed(now)
	}
	return now, err
}

// restarting restores and enables the cluster, as far as it needs that, and may start it.
func (m *Manager) restarting(start bool) engine.Act {
	return func(ctx context.Context, step *engine.Step) error {
		_, err := m.ensure(ctx, step, api.Restore(), func(c *api.Cluster) bool { return c.Status != api.Deleted })
		if err == nil {
			_, err = m.ensure(ctx, step, api.Enable(), func(c *api.Cluster) bool { return c.Status == api.Enabled })
		}
		if err == nil && start {
			_, err = m.ensure(ctx, step, api.Start(), (*api.Cluster).Running)
		}
		return err
	}
}

func (m *Manager) stop(ctx context.Context, step *engine.Step) error {
	_, err := m.ensure(ctx, step, api.Stop(), func(c *api.Cluster) bool { return c.TechStatus == api.Stopped })
	return err
}

// updateCluster makes the changes that the platform can make in place.
func (m *Manager) updateCluster(ctx context.Context, step *engine.Step) error {
	wanted := m.wantedMark()
	if err := m.describe(ctx, step, m.Name, wanted, m.wantedText); err != nil {
		return err
	}
	sysctls := set(pairs(m.Sysctls...))
	if sysctls != m.record().Sysctls {
		_, err := m.sendWrite(ctx, step, write{send: func(ctx context.Context, now *api.Cluster) (api.TaskID, error) {
			return m.client.SetSysctls(ctx, now.LBID, m.Sysctls)
		}})
		if err != nil {
			return err
		}
	}
	return m.amend(func(r *record) {
		r.Sysctls, r.Described, r.Protected, r.Inherited = sysctls, m.Description != "", wanted.masters, ""
		for name, group := range r.Groups {
			group.Protected = wanted.protects(name)
			r.Groups[name] = group
		}
	})
}

// remove deletes the cluster. It waits first only if it has to, since a cluster that is stuck must be deletable.
func (m *Manager) remove(ctx context.Context, step *engine.Step) error {
	now, err := m.await(ctx, step, untilLimit, func(s snapshot) bool {
		return s.idle() || s.ID != 0 && !slices.Contains([]string{api.Deleting, api.Destroying}, s.Status)
	})
	permanently := m.Permanently || now.Cluster != nil && now.Status == api.Modeled && now.task == nil
	done := func(c *api.Cluster) bool { return c.Status == api.Destroyed || c.Status == api.Deleted && !permanently }
	if err != nil || done(now.Cluster) {
		return err
	}
	if !now.idle() {
		task, err := m.client.Send(ctx, now.ID, api.Delete(permanently))
		if err == nil {
			_, err = m.outcome(ctx, step, task, done)
		}
		if !api.Is(err, http.StatusConflict) {
			return err
		}
	}
	_, err = m.ensure(ctx, step, api.Delete(permanently), done)
	return err
}

// discard removes the cluster to make way for another.
func (m *Manager) discard(ctx context.Context, step *engine.Step) error {
	if err := m.remove(ctx, step); err != nil {
		return err
	}
	return records.Delete(m.store, recordKey)
}
