package local

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/provider"
)

// planVolumes returns the deletions of volumes, and names those that stay without a machine.
func (l *local) planVolumes(seen *observed, request provider.Request) (changes provider.Changes) {
	for _, v := range seen.volumes {
		node, inFile := findNode(l.cluster.Nodes, v.Node)
		_, stays := findNode(request.Nodes, v.Node)
		_, listed := node.Disks[v.Disk]
		reason := "no machine has it, and it does not have keep"
		switch {
		case node.Skipped(), stays && listed && (l.retention(v).OutlivesMachine() || seen.machine(v.Machine) != nil):
			continue
		case v.attached && stays && l.cluster.Stopped:
			// A stopped machine's changes wait, so it still has the disk after this plan.
			continue
		case l.retention(v).Lifted():
			reason = "it was kept, and the file now lifts that with `keep: false`"
		case l.retention(v).OutlivesMachine():
			removal := fmt.Sprintf("To delete it and its data, run `rm -r %s`", remote.Quote(v.folder))
			if request.Destroy {
				changes.Kept = append(changes.Kept, fmt.Sprintf("%s, which has keep. %s", v, removal))
			} else {
				changes.Warnf("%s is kept, since it has keep, and no machine is to have it. %s", v, removal)
			}
			continue
		case v.attached && !inFile && !request.Destroy:
			// It goes with its machine, whose deletion may be held back for a later plan.
			continue
		case v.attached && stays:
			reason = "it has left the file, and does not have keep"
		case v.attached:
			reason = "its machine is deleted, and it does not have keep"
		}
		changes.Resources = append(changes.Resources, l.volumeDeletion(v, reason, changes.Resources))
	}
	return changes
}

func (l *local) volumeDeletion(v *volume, reason string, earlier []engine.Resource) engine.Resource {
	address := engine.At("volume", v.Node, v.Disk)
	if slices.ContainsFunc(earlier, func(r engine.Resource) bool { return r.Address == address }) {
		address = engine.At("volume", v.Node, v.Disk, filepath.Base(v.folder))
	}
	return engine.Resource{
		Address: address, Layer: engine.Infrastructure, Identity: v.folder,
		After: []engine.Address{provider.MachineAddress(v.Node)},
		Diff: engine.Diff{
			Action: engine.Delete, Reason: reason, Destructive: true,
			Fields: []engine.Field{{Path: "id", From: v.folder}},
		},
		Down: func(ctx context.Context, _ *engine.Step) error { return l.deleteVolume(ctx, v) },
	}
}

// checkVolumes refuses what no volume can do: shrink, or be one of two for a disk.
func (l *local) checkVolumes(seen *observed, nodes []config.Node) error {
	var errs []error
	for _, node := range nodes {
		if node.Skipped() {
			continue
		}
		// A machine that stays keeps the volumes that it has. A new one gets only those that are kept.
		machineID := ""
		for _, record := range seen.machines {
			if record.Node == node.Name && compareImmutable(node, record).Action == engine.None {
				machineID = record.ID
			}
		}
		sizes := hardwareOf(node).Disks
		for _, disk := range slices.Sorted(maps.Keys(sizes)) {
			v, err := l.volumeFor(node.Name, disk, machineID, seen.volumes)
			if v != nil && sizes[disk] < v.data.Size() {
				err = fmt.Errorf("the disk %s of %s cannot shrink from %s to %s: put its size back, or give it a new name to start an empty one",
					disk, node.Name, showBytes(v.data.Size()), showBytes(sizes[disk]))
			}
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}
