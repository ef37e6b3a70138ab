package records

import (
	"errors"
	"strings"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/state"
)

// SaveVolumes records the volumes that a node will use or that are kept, and forgets those that go.
func SaveVolumes(store *state.Store, view model.View) error {
	rows := map[string]string{}
	wanted := func(node, disk string) bool {
		n := view.Node(node)
		return n != nil && n.Current != nil && n.Disks[disk].Size != ""
	}
	for node, volumes := range view.Volumes {
		for _, v := range volumes {
			if wanted(node, v.Disk) || view.Keeps(v) {
				rows[model.VolumeKey(node, v.Disk)] = v.ID
			}
		}
	}
	gone := model.Filter(Volumes.Keys(store), func(key string) bool {
		node, disk, _ := strings.Cut(key, "/")
		return rows[key] == "" && !wanted(node, disk)
	})
	return errors.Join(Volumes.PutAll(store, rows), Volumes.Delete(store, gone...))
}
