package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"

	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/state"
)

// clusterRecord exists from the first apply on.
type clusterRecord struct {
	// ID is on all that the cluster owns. A destroy that keeps volumes leaves a record without one.
	ID string `json:"id,omitempty"`
	// Provider is empty in a state from before clusters had ids.
	Provider string `json:"provider,omitempty"`
	// Place is the provider's name for where the cluster is.
	Place string `json:"place,omitempty"`
	// Inherits are the ids of destroyed clusters whose kept volumes are this one's, and have yet to get its id.
	Inherits []string `json:"inherits,omitempty"`
	// Unmarked are the objects from before ids that were shown to be this cluster's, and have yet to get its id.
	Unmarked []string `json:"unmarked,omitempty"`
	// Founded is set once kubeadm has made the cluster. From then on, empty control planes mean loss, not a new start.
	Founded bool `json:"founded,omitempty"`
	// Simulated marks a cluster in the sandbox.
	Simulated bool `json:"simulated,omitempty"`
	// Login stood for the Place on UpCloud before clusters had ids.
	Login string `json:"login,omitempty"`
}

// nodeRecord is what must be known of a node when it cannot be asked, or has left the file.
type nodeRecord struct {
	Pool         string `json:"pool"`
	ControlPlane bool   `json:"controlPlane,omitempty"`
	Protect      bool   `json:"protect,omitempty"`
	// Address is the one that Kubernetes uses.
	Address netip.Addr `json:"address,omitzero"`
	// Machine is the ID of its machine. It is empty from the start of an apply that makes one until that is made.
	Machine string `json:"machine,omitempty"`
	// Outgoing tells the old machine from the new while the node has two.
	Outgoing string `json:"outgoing,omitempty"`
	// Unmarked says that the node is an existing host which was claimed before clusters had ids, and has none yet.
	Unmarked bool `json:"unmarked,omitempty"`
}

const (
	clusterRecords state.Table[clusterRecord] = "cluster"
	nodeRecords    state.Table[nodeRecord]    = "node"
	// poolAliases holds, for a pool that was renamed, the name that its nodes' names are still made from.
	poolAliases state.Table[string] = "pool"
)

// Exists reports whether a state is that of a cluster which an apply has begun and no destroy has ended.
func Exists(store *state.Store, name string) bool {
	record, stored := clusterRecords.Get(store, name)
	return stored && (record.ID != "" || record.Provider == "")
}

// IDOf returns the id of a state's cluster, or "" if it has none.
func IDOf(store *state.Store, name string) string {
	record, _ := clusterRecords.Get(store, name)
	return record.ID
}

func (c *Cluster) record() (record clusterRecord, exists bool) {
	record, _ = clusterRecords.Get(c.Store, c.File.Name)
	return record, Exists(c.Store, c.File.Name)
}

func (c *Cluster) newRecord(founded bool) clusterRecord {
	record := clusterRecord{ID: c.ownership.ID, Provider: c.File.ProviderName, Place: c.place, Founded: founded, Simulated: c.simulated()}
	for _, object := range c.census.Unmarked {
		if object.ClusterID == "" && c.ownership.TakesUnmarked {
			record.Unmarked = append(record.Unmarked, fingerprint(object))
		}
		if slices.Contains(c.ownership.Inherits, object.ClusterID) && !slices.Contains(record.Inherits, object.ClusterID) {
			record.Inherits = append(record.Inherits, object.ClusterID)
		}
	}
	return record
}

func (c *Cluster) putRecord(founded bool) error {
	return clusterRecords.Put(c.Store, c.File.Name, c.newRecord(founded))
}

// saveIdentity is putRecord before a plan's first step. A later plan of the same run then goes by what it saved.
func (c *Cluster) saveIdentity(founded bool) error {
	c.accept(c.census.Unmarked)
	return c.putRecord(founded)
}

// accept takes objects without an id as the cluster's, on the state's evidence or the user's word.
func (c *Cluster) accept(objects []provider.Object) {
	c.legacy = nil
	for _, object := range objects {
		c.proven.Insert(fingerprint(object))
	}
}

func (c *Cluster) markFounded() error { return c.putRecord(true) }

// putDestroyed records that the cluster is gone, and that the next one made with this state inherits its kept volumes.
// That one gets a new id, so that a copy of this one's state cannot pass for its own.
func (c *Cluster) putDestroyed() error {
	record := c.newRecord(false)
	if c.census.Marked {
		record.Inherits = append(record.Inherits, record.ID)
	}
	record.ID, record.Unmarked = "", nil
	return clusterRecords.Put(c.Store, c.File.Name, record)
}

func (c *Cluster) dropTablesBut(kept ...string) error {
	for name := range c.Store.Snapshot().Tables {
		if table := state.Table[json.RawMessage](name); !slices.Contains(kept, name) {
			if err := table.Delete(c.Store, table.Keys(c.Store)...); err != nil {
				return err
			}
		}
	}
	return nil
}

// simulated reports whether the provider is a cloud, and the sandbox stands in for it.
func (c *Cluster) simulated() bool {
	return !c.Provider.Adopts && !c.Provider.Containers && os.Getenv("STRAKE_SANDBOX_URL") != ""
}

// refuseSandboxMix keeps a trial in the sandbox from erasing a real cluster's keys, and its state from misleading a real run.
func (c *Cluster) refuseSandboxMix(record clusterRecord) error {
	switch {
	case record.Simulated == c.simulated():
		return nil
	case record.Simulated:
		return fmt.Errorf("the state of %s was made in the sandbox: delete %s to begin on the real cloud", c.File.Name, c.Folder)
	default:
		return fmt.Errorf("the state of %s is that of a real cluster: in the sandbox, use a copy of the file in another folder", c.File.Name)
	}
}

// amend changes a node's record. The steps of one node that do so never run at the same time.
func (c *Cluster) amend(node string, change func(*nodeRecord)) error {
	record, _ := nodeRecords.Get(c.Store, node)
	change(&record)
	return nodeRecords.Put(c.Store, node, record)
}

// remember brings the state up to what was observed and what the file says, before the first step. Protection
// changes only for the nodes in protect, since a plan has to show that.
func (w *world) remember(protect map[string]bool) error {
	records := map[string]nodeRecord{}
	var gone []string
	for _, m := range w.members {
		r, known := nodeRecords.Get(w.Store, m.Name)
		r.Unmarked = slices.ContainsFunc(m.sites(), w.claimedWithoutID)
		switch {
		case m.site != nil:
			r.Pool, r.ControlPlane, r.Machine = m.Pool, m.ControlPlane(), m.site.get().machine.ID
			if protect[m.Name] || !known {
				r.Protect = m.Protected()
			}
			if address := m.site.get().address; address.IsValid() && len(m.outgoing) == 0 {
				r.Address = address
			}
			records[m.Name] = r
		case r.Unmarked:
			records[m.Name] = r
		case len(m.outgoing) == 0 && (!w.founded || w.api != nil && !w.api.has(m.Name)):
			gone = append(gone, m.Name)
		}
	}
	// Once the state has an id, only these records tell which hosts without one are its own, so they go first.
	if w.legacy != nil {
		if err := nodeRecords.PutAll(w.Store, records); err != nil {
			return err
		}
	}
	if err := w.saveIdentity(w.founded); err != nil {
		return err
	}
	return errors.Join(nodeRecords.PutAll(w.Store, records), nodeRecords.Delete(w.Store, gone...), w.rememberVolumes())
}
