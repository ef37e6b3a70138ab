package identity

import (
	"fmt"
	"slices"

	"github.com/strake-k8s/strake/internal/cluster/records"
	"github.com/strake-k8s/strake/internal/provider"
)

func (id *Identity) newRecord(bootstrapped bool) records.Cluster {
	record := records.Cluster{ID: id.ownership.ID, Provider: id.File.ProviderName, Place: id.place, Bootstrapped: bootstrapped, Simulated: id.Simulated}
	for _, object := range id.census.Unmarked {
		if object.ClusterID == "" && id.ownership.TakesUnmarked {
			record.Unmarked = append(record.Unmarked, fingerprint(object))
		}
		if slices.Contains(id.ownership.Inherits, object.ClusterID) && !slices.Contains(record.Inherits, object.ClusterID) {
			record.Inherits = append(record.Inherits, object.ClusterID)
		}
	}
	return record
}

// Save writes the cluster's record.
func (id *Identity) Save(bootstrapped bool) error {
	return records.Clusters.Put(id.Store, id.File.Name, id.newRecord(bootstrapped))
}

// Begin is Save before a plan's first step. A later plan of the same run then goes by what it saved.
func (id *Identity) Begin(bootstrapped bool) error {
	id.accept(id.census.Unmarked)
	return id.Save(bootstrapped)
}

// accept takes objects without an id as the cluster's, on the state's evidence or the user's word.
func (id *Identity) accept(objects []provider.Object) {
	id.legacy = nil
	for _, object := range objects {
		id.proven.Insert(fingerprint(object))
	}
}

// SaveDestroyed records that the cluster is gone, and that the next one made with this state inherits its kept volumes.
// That one gets a new id, so that a copy of this one's state cannot pass for its own.
func (id *Identity) SaveDestroyed() error {
	record := id.newRecord(false)
	if id.census.Marked {
		record.Inherits = append(record.Inherits, record.ID)
	}
	record.ID, record.Unmarked = "", nil
	return records.Clusters.Put(id.Store, id.File.Name, record)
}

// refuseSandboxMix keeps a trial in the sandbox from erasing a real cluster's keys, and its state from misleading a real run.
func (id *Identity) refuseSandboxMix(record records.Cluster) error {
	switch {
	case record.Simulated == id.Simulated:
		return nil
	case record.Simulated:
		return fmt.Errorf("the state of %s was made in the sandbox: delete %s to begin on the real cloud", id.File.Name, id.Folder)
	default:
		return fmt.Errorf("the state of %s is that of a real cluster: in the sandbox, use a copy of the file in another folder", id.File.Name)
	}
}
