// Package decort is the provider for managed clusters on a DECORT platform. Its Manager also serves the Terraform
// resource, which makes its Spec from other input.
package decort

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/strake-k8s/strake/internal/provider/decort/api"
	"github.com/strake-k8s/strake/internal/state"
)

// Pace says how often the platform is asked, and how long a write may take to show.
type Pace struct{ Poll, Lag time.Duration }

// UsualPace suits a real platform.
func UsualPace() Pace { return Pace{Poll: time.Second, Lag: 20 * time.Second} }

// Manager brings one cluster to its Spec. The platform accepts one write to a cluster at a time, so the steps run in
// sequence.
type Manager struct {
	*Spec

	client *api.Client
	store  *state.Store
	pace   Pace
	// drain, if set, runs before workers are removed.
	drain drainer
	// deleteFirst, if set, says how to have a pool's workers removed before their successors are made.
	deleteFirst func(pool string) string
	seen        observed
}

// NewManager returns a manager that keeps its record in store.
func NewManager(spec *Spec, client *api.Client, store *state.Store, pace Pace) *Manager {
	return &Manager{Spec: spec, client: client, store: store, pace: pace}
}

// snapshot is the cluster at one moment. Where there is none, its status is Destroyed.
type snapshot struct {
	*api.Cluster

	// task is the one that is still running, and failure why one has failed.
	task    *api.Task
	failure string
}

func (s snapshot) gone() bool { return s.Status == api.Destroyed }
func (s snapshot) idle() bool { return s.task == nil && s.Idle() }

func (s snapshot) condition() string {
	switch {
	case s.task != nil:
		return "the platform's task says: " + cmp.Or(s.task.Stage, s.task.Status)
	case s.ID == 0:
		return "the platform does not list the cluster"
	}
	return fmt.Sprintf("the cluster is %s and %s", s.Status, cmp.Or(s.TechStatus, "has no technical status"))
}

type observed struct {
	snapshot

	listing api.Listing
	// description is the user's part of the listing's, and mark is Strake's.
	description string
	mark        mark
	// balancer is nil where there is none to read.
	balancer *api.Balancer
	catalog  []api.CatalogItem
	// unusable says which prerequisites of a new cluster are missing or unusable.
	unusable []error
}

// listed is false while a new cluster is missing from listings, so that its description is not known.
func (o observed) listed() bool { return o.listing.Status != api.Destroyed }

// look reads the cluster, and notes in the record what has become of an earlier write.
func (m *Manager) look(ctx context.Context) (snapshot, error) {
	now := snapshot{Cluster: &api.Cluster{Status: api.Destroyed}}
	r, known := records.Get(m.store, recordKey)
	if !known {
		return now, nil
	}
	if err := m.follow(ctx, &r, &now); err != nil {
		return now, err
	}
	if r.ID != 0 {
		cluster, err := m.client.Cluster(ctx, r.ID)
		if err != nil {
			return now, err
		}
		if r.Created = cmp.Or(r.Created, cluster.CreatedTime); cluster.CreatedTime == r.Created || cluster.CreatedTime == 0 {
			now.Cluster = cluster
		}
	}
	if r.Building != nil && r.ID != 0 && now.idle() && now.Status != api.Modeled {
		r.Building = nil
	}
	if r.Building != nil {
		now.failure = r.Building.Failure
	}
	return now, records.Put(m.store, recordKey, r)
}

// follow reads the record's task, and finds the cluster that a create is making.
func (m *Manager) follow(ctx context.Context, r *record, now *snapshot) error {
	if r.Task != "" {
		switch task, err := m.client.Task(ctx, r.Task); {
		case api.Is(err, http.StatusNotFound):
			r.Task = ""
		case err != nil:
			return err
		case !task.Ended():
			now.task = &task
		default:
			r.Task, now.failure = "", task.Failure()
			if r.Building != nil {
				r.ID, r.Building.Failure = cmp.Or(task.ID(), r.ID), task.Failure()
			}
		}
	}
	if r.Building == nil {
		return nil
	}
	// Without its task, a create shows that it has failed only by a bare record that nothing is working on.
	idle := false
	if r.Task == "" && r.Building.Failure == "" {
		busy, err := m.client.Busy(ctx)
		if err != nil {
			return err
		}
		idle = !busy
	}
	if r.ID != 0 && !idle {
		return nil
	}
	named, err := m.client.Named(ctx, r.Building.ResourceGroup, r.Building.Name)
	for _, listing := range named {
		if r.ID == 0 && r.Building.made(listing, r.Owner) {
			r.ID = listing.ID
		} else if listing.ID == r.ID && idle && listing.Status == api.Modeled {
			r.Building.Failure = "it stopped before it had made any machine"
		}
	}
	return err
}

// Read looks at the cluster alone.
func (m *Manager) Read(ctx context.Context) error {
	return m.reading(ctx, func(ctx context.Context) (err error) {
		m.seen = observed{}
		if m.seen.snapshot, err = m.look(ctx); err != nil {
			return err
		}
		if m.seen.gone() {
			return nil
		}
		if m.seen.listing, err = m.client.Listing(ctx, m.seen.ID); err != nil {
			return err
		}
		m.seen.description, m.seen.mark = splitDescription(m.seen.listing.Description)
		if m.seen.LBID == 0 || m.seen.Status == api.Deleted {
			return nil
		}
		balancer, err := m.client.Balancer(ctx, m.seen.LBID)
		if err == nil {
			m.seen.balancer = &balancer
		}
		return unlessMissing(err)
	})
}

// Survey reads all that Plan needs, and changes nothing on the platform.
func (m *Manager) Survey(ctx context.Context) error {
	if err := m.Read(ctx); err != nil {
		return err
	}
	return m.reading(ctx, func(ctx context.Context) (err error) {
		if m.seen.catalog, err = m.client.Catalog(ctx); err != nil {
			return err
		}
		return m.surveyPrerequisites(ctx)
	})
}

// surveyPrerequisites reads the resource group and networks that a new cluster needs, except those that the present one
// uses.
func (m *Manager) surveyPrerequisites(ctx context.Context) error {
	for _, prerequisite := range []struct {
		kind        string
		id, present int
		read        func(context.Context, int) (api.Object, error)
	}{
		{"resource group", m.ResourceGroup, m.seen.listing.RGID, m.client.ResourceGroup},
		{"external network", m.ExternalNetwork, m.seen.listing.ExtNetID, m.client.ExternalNetwork},
		{"ViNS", m.VINS, m.seen.listing.VINSID, m.client.VINS},
	} {
		if prerequisite.id == 0 || prerequisite.id == prerequisite.present {
			continue
		}
		switch object, err := prerequisite.read(ctx, prerequisite.id); {
		case api.Is(err, http.StatusNotFound, http.StatusForbidden):
			m.seen.unusable = append(m.seen.unusable, fmt.Errorf("check the id of the %s, %d: %w", prerequisite.kind, prerequisite.id, err))
		case err != nil:
			return err
		case slices.Contains([]string{api.Disabled, api.Deleted, api.Destroyed}, object.Status):
			m.seen.unusable = append(m.seen.unusable, fmt.Errorf("the %s %d is %s: use another", prerequisite.kind, prerequisite.id, object.Status))
		}
	}
	return nil
}

func unlessMissing(err error) error {
	if api.Is(err, http.StatusNotFound) {
		return nil
	}
	return err
}

func (m *Manager) reading(ctx context.Context, read func(context.Context) error) error {
	return within(ctx, "read", m.limit(m.Timeouts.Read, 5*time.Minute), read)
}

// within runs work under one of the time limits.
func within(ctx context.Context, operation string, limit time.Duration, work func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := work(limited)
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		return fmt.Errorf("gave up after %s, the limit of timeouts.%s: %w. What the platform has begun goes on, "+
			"and the next apply takes it from there", limit, operation, err)
	}
	return err
}

// Place names the platform.
func (m *Manager) Place() string { return placeOf(m.client.Controller()) }

// Seen returns the cluster as it was last read. Where there is none, its status is Destroyed.
func (m *Manager) Seen() *api.Cluster { return m.seen.Cluster }
