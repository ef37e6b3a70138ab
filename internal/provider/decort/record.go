package decort

import (
	"slices"

	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/decort/api"
	"github.com/strake-k8s/strake/internal/state"
)

// record names the cluster on the platform, and holds the inputs that no call reads back.
type record struct {
	Controller string `json:"controller"`
	// ID is 0 until a create has shown its cluster. Created tells it from one with that id on another platform.
	ID      int   `json:"id,omitempty"`
	Created int64 `json:"created,omitempty"`
	// Owner is Strake's id of the cluster, once that is known to be this one. Inherited is the id that a cluster had
	// when it was recovered from the recycle bin.
	Owner     string `json:"owner,omitempty"`
	Inherited string `json:"inherited,omitempty"`
	// Building is set from before the create is sent until the cluster is complete.
	Building *building `json:"building,omitempty"`
	// Task is the write that the platform may still be working on.
	Task api.TaskID `json:"task,omitempty"`

	Unread    map[string]string `json:"unread,omitempty"`
	Sysctls   string            `json:"sysctls,omitempty"`
	Described bool              `json:"described,omitempty"`
	Protected bool              `json:"protected,omitempty"`
	// Groups are those that are Strake's to delete, by name. Each is here before it is made.
	Groups map[string]groupRecord `json:"groups,omitempty"`
}

// building finds the cluster of a create whose reply was lost: it has this name and the cluster's id in its mark.
// Before are those that had the name already, since a cluster that was replaced has that id too.
type building struct {
	Name          string `json:"name"`
	ResourceGroup int    `json:"resourceGroup"`
	Before        []int  `json:"before,omitempty"`
	Sent          int64  `json:"sent"`
	Failure       string `json:"failure,omitempty"`
}

func (b *building) made(cluster api.Listing, id string) bool {
	return id != "" && idOf(cluster) == id && !slices.Contains(b.Before, cluster.ID)
}

type groupRecord struct {
	// ID is 0 until the group has been seen. It tells the group from a later one of its name.
	ID        int    `json:"id,omitempty"`
	Pool      string `json:"pool"`
	Storage   string `json:"storage,omitempty"`
	UserData  string `json:"userData,omitempty"`
	Protected bool   `json:"protected,omitempty"`
}

const records state.Table[record] = "decort"

const recordKey = "cluster"

func (g Group) record(id int) groupRecord {
	return groupRecord{ID: id, Pool: g.Pool, Storage: storage(g.Size), UserData: provider.Digest(g.UserData), Protected: g.Protection.asked()}
}

func (s *Spec) record(controller string, groups []Group) record {
	r := record{
		Controller: controller, Owner: s.ClusterID, Unread: s.unread(), Sysctls: set(pairs(s.Sysctls...)),
		Described: s.Description != "", Protected: s.Protection.asked(), Groups: map[string]groupRecord{},
	}
	for _, group := range groups {
		r.Groups[group.Name] = group.record(0)
	}
	return r
}

func (m *Manager) record() record {
	r, _ := records.Get(m.store, recordKey)
	if r.Groups == nil {
		r.Groups = map[string]groupRecord{}
	}
	return r
}

func (m *Manager) amend(edit func(*record)) error {
	r := m.record()
	edit(&r)
	return records.Put(m.store, recordKey, r)
}

// Adopt takes over an existing cluster, and assumes that it was made from the given spec.
func (m *Manager) Adopt(id int, madeFrom *Spec) error {
	r := madeFrom.record(m.client.Controller(), madeFrom.Groups)
	r.ID = id
	return records.Put(m.store, recordKey, r)
}

// ID returns the cluster's id, which a create that failed has too if it left something. Otherwise it is 0.
func (m *Manager) ID() int { return m.record().ID }
