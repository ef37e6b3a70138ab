// Package records defines the rows that the state keeps of a cluster, its nodes, pools and volumes.
package records

import (
	"encoding/json"
	"slices"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/state"
)

// Cluster exists from the first apply on.
type Cluster struct {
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
	// Bootstrapped is set once kubeadm has made the cluster. From then on, empty control planes mean loss, not a new start.
	Bootstrapped bool `json:"founded,omitempty"`
	// Simulated marks a cluster in the sandbox.
	Simulated bool `json:"simulated,omitempty"`
	// Login stood for the Place on UpCloud before clusters had ids.
	Login string `json:"login,omitempty"`
}

// The tables.
const (
	Clusters state.Table[Cluster]          = "cluster"
	Nodes    state.Table[model.NodeRecord] = "node"
	// PoolAliases holds, for a pool that was renamed, the name that its nodes' names are still made from.
	PoolAliases state.Table[string] = "pool"
	// Volumes has a row, at NODE/DISK, for each data disk that has had a volume, so that one which is gone is not
	// taken for a new one. It holds the volume's id once a listing has shown that.
	Volumes state.Table[string] = "volume"
	// BundleSources has the source of the bundle under the cluster's name.
	BundleSources state.Table[v1.Source] = "bundle"
	// Builtins has, under the cluster's name, the built-in add-ons that the last apply set out to give it.
	Builtins state.Table[map[config.Builtin]bool] = "builtins"
)

// Exists reports whether a state is that of a cluster which an apply has begun and no destroy has ended.
func Exists(store *state.Store, name string) bool {
	record, stored := Clusters.Get(store, name)
	return stored && (record.ID != "" || record.Provider == "")
}

// IDOf returns the id of a state's cluster, or "" if it has none.
func IDOf(store *state.Store, name string) string {
	record, _ := Clusters.Get(store, name)
	return record.ID
}

// Read copies the rows that a plan needs.
func Read(store *state.Store, cluster string) model.Records {
	source, _ := BundleSources.Get(store, cluster)
	return model.Records{Nodes: all(store, Nodes), Volumes: all(store, Volumes), PoolAliases: all(store, PoolAliases), BundleSource: source}
}

func all[T any](store *state.Store, table state.Table[T]) map[string]T {
	rows := map[string]T{}
	for _, key := range table.Keys(store) {
		rows[key], _ = table.Get(store, key)
	}
	return rows
}

// AmendNode changes a node's record. The steps of one node that do so never run at the same time.
func AmendNode(store *state.Store, node string, change func(*model.NodeRecord)) error {
	record, _ := Nodes.Get(store, node)
	change(&record)
	return Nodes.Put(store, node, record)
}

// DropTablesBut empties every table that is not named.
func DropTablesBut(store *state.Store, kept ...string) error {
	for name := range store.Snapshot().Tables {
		if table := state.Table[json.RawMessage](name); !slices.Contains(kept, name) {
			if err := table.Delete(store, table.Keys(store)...); err != nil {
				return err
			}
		}
	}
	return nil
}

// BackupFolder is where the backups go that Strake takes by itself.
func BackupFolder(folder state.Folder) string { return folder.Path("backups") }

// SSHFolder holds the files that an inventory names.
func SSHFolder(folder state.Folder) string { return folder.Path("ssh") }
