package decort

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/decort/api"
)

// placeOf names the platform behind a controller's URL. It leaves out the port, since each run of the sandbox has its own.
func placeOf(controller string) string {
	parsed, err := url.Parse(controller)
	if err != nil || controller == "" {
		return ""
	}
	return "the DECORT platform at " + parsed.Hostname()
}

// unrecorded are the clusters that have this one's name or id, and that the record does not name. Each list is oldest first.
type unrecorded struct {
	// own and foreign are outside the recycle bin.
	own, foreign []api.Listing
	// binned are in the recycle bin. They block nothing, so their ownership is not checked.
	binned []api.Listing
}

func objectName(id int, name string) string { return fmt.Sprintf("the cluster %d (%s)", id, name) }

// claim asks the owner about the recorded cluster and about the others. It forgets a recorded one that is refused.
func (m *managed) claim(all []api.Listing) {
	r, recorded := m.record(), m.seen.ID
	m.others = unrecorded{}
	if !m.seen.gone() && !m.ownsRecorded(r) {
		m.others.foreign = append(m.others.foreign, api.Listing{ID: recorded})
		m.seen.snapshot = snapshot{Cluster: &api.Cluster{Status: api.Destroyed}}
	}
	// The task of a create has yet to say which cluster it is making.
	if recorded == 0 && m.seen.task != nil {
		return
	}
	for _, other := range all {
		id := idOf(other)
		related := id == m.ClusterID || other.Name == m.Name && other.RGID == m.ResourceGroup
		switch {
		case !related, other.ID == recorded, other.Status == api.Destroying:
		case other.Status == api.Deleted, other.Status == api.Deleting:
			m.others.binned = append(m.others.binned, other)
		case id == "" && !m.seen.gone():
			// The record names another cluster, so this is not the one from before ids, which the owner would take it for.
			m.others.foreign = append(m.others.foreign, other)
		case m.owner.Owns(provider.Object{Name: objectName(other.ID, other.Name), ClusterID: id, Mark: refuseMark}):
			m.others.own = append(m.others.own, other)
		default:
			m.others.foreign = append(m.others.foreign, other)
		}
	}
}

// refuseMark is the Mark of a cluster that only its name ties to this one, which is not enough to take it over.
func refuseMark(context.Context) error {
	return errors.New("the state does not name it: `strake state recover` takes it over")
}

// ownsRecorded relies on look, which shows a cluster only if its id and creation time are those in the record.
func (m *managed) ownsRecorded(r record) bool {
	id := m.seen.mark.id
	// Anyone can overwrite a description, and a cluster in the recycle bin takes no new one. The plan repairs both.
	if r.Owner == m.ClusterID && (id == "" || id == r.Inherited) {
		id = m.ClusterID
	}
	owns := m.owner.Owns(provider.Object{Name: objectName(m.seen.ID, m.seen.Name), ClusterID: id, Recorded: true, Mark: m.putMark})
	if owns && id != m.ClusterID {
		m.seen.mark = m.presentMark()
		m.seen.mark.id = m.ClusterID
	}
	return owns
}

// putMark marks the recorded cluster. One that takes no write now is marked by the first plan that finds it at rest
// or enables it.
func (m *managed) putMark(ctx context.Context) error {
	return m.updating(func(ctx context.Context, step *engine.Step) error {
		now, err := m.look(ctx)
		if err == nil && now.idle() && m.seen.listed() && now.Status == api.Enabled {
			err = m.describe(ctx, step, m.seen.Name, m.seen.mark, func(text string) string { return text })
		}
		if err != nil {
			return err
		}
		return m.amend(func(r *record) { r.Owner = m.ClusterID })
	})(ctx, engine.Aside(func(string) {}))
}

func (m *managed) live() bool { return !m.seen.gone() && m.seen.Status != api.Deleted }

// successor returns the cluster that has taken the recorded one's place since the state was written.
func (m *managed) successor() (api.Listing, bool) {
	recorded := m.record().ID
	for _, other := range slices.Backward(m.others.own) {
		if !m.live() || other.ID > recorded && idOf(other) == m.ClusterID {
			return other, true
		}
	}
	// A replacement leaves the old cluster in the recycle bin with the same id, so only a newer one there counts.
	for _, other := range slices.Backward(m.others.binned) {
		if !m.live() && recorded != 0 && other.ID > recorded && idOf(other) == m.ClusterID {
			return other, true
		}
	}
	return api.Listing{}, false
}

// checkState refuses state that is older than the cluster. A plan on it would make or restore a second one.
func (m *managed) checkState() error {
	newer, stale := m.successor()
	if !stale {
		return nil
	}
	named := "does not name it"
	if id := m.record().ID; id != 0 {
		named = fmt.Sprintf("names cluster %d in its place", id)
	}
	return fmt.Errorf("the state is older than the cluster: %s is this one, and the state %s. "+
		"Put the newest state back, or run `strake state recover`", objectName(newer.ID, newer.Name), named)
}

// Recover implements provider.Managed. What cannot be read back is taken to be as the file says.
func (m *managed) Recover(context.Context) error {
	newer, stale := m.successor()
	var live []int
	if m.live() {
		live = append(live, m.seen.ID)
	}
	for _, other := range slices.Concat(m.others.own, m.others.foreign) {
		live = append(live, other.ID)
	}
	switch {
	case stale && len(live) > 1:
		return fmt.Errorf("the clusters %v all have the name %s or this cluster's id. On the platform, rename those that are "+
			"not this one, and take [strake:...] out of their descriptions", live, m.Name)
	case stale:
		return m.takeOver(newer)
	case !m.live() && len(m.others.foreign) == 1 && idOf(m.others.foreign[0]) == "":
		return m.takeOver(m.others.foreign[0])
	case !m.seen.gone() && m.record().Owner != m.ClusterID:
		return m.amend(func(r *record) { r.Owner = m.ClusterID })
	case !m.seen.gone() || m.seen.task != nil:
		return errors.New("there is nothing to recover: the cluster is in its state")
	case len(live) > 0:
		return fmt.Errorf("the clusters %v have the name %s, and belong to another state", live, m.Name)
	case len(m.others.binned) > 0:
		return m.takeOver(m.others.binned[len(m.others.binned)-1])
	}
	return fmt.Errorf("there is nothing to recover: resource group %d has no cluster called %s", m.ResourceGroup, m.Name)
}

func (m *managed) takeOver(cluster api.Listing) error {
	if err := m.Adopt(cluster.ID, m.Spec); err != nil {
		return err
	}
	return m.amend(func(r *record) {
		if r.Created = cluster.CreatedTime; idOf(cluster) != m.ClusterID {
			r.Inherited = idOf(cluster)
		}
	})
}
