package local

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/local/lock"
	"github.com/strake-k8s/strake/internal/provider/local/machine"
)

// place names this computer and the folder of its machines. States keep the text, so it is never reworded.
func (l *local) place() string {
	read := func(file string) string {
		text, _ := os.ReadFile(file)
		return strings.TrimSpace(string(text))
	}
	// The running name may come from DHCP, and differ after a restart.
	running, _ := os.Hostname()
	computer := cmp.Or(read("/etc/hostname"), running)
	// Many computers share a name, and clones share a machine id, which is also not meant to be shown.
	if id := read("/etc/machine-id"); id != "" {
		computer += " (" + provider.Digest("strake "+id) + ")"
	}
	return fmt.Sprintf("%s on the computer %s", filepath.Dir(l.folder), computer)
}

// Each step asks the owner again about the records that it reads under a lock, since another cluster of this name may
// have run since the plan. A destroy does not mark what it is about to delete, so the id alone would not tell.

func (l *local) ownsNetwork(record *networkRecord) bool {
	return l.owner.Owns(provider.Object{
		Name: "the network in " + l.folder, ClusterID: record.ClusterID, Address: l.networkAddress(), Token: record.Token,
		Folder: record.folder(), Mark: func(ctx context.Context) error { return l.markNetwork(ctx, record) },
	})
}

func (l *local) ownsMachine(record *machineRecord) bool {
	return l.owner.Owns(provider.Object{
		Name: fmt.Sprintf("the machine %s of %s", record.ID, record.Node), ClusterID: record.ClusterID,
		Address: provider.MachineAddress(record.Node), Token: record.Token,
		Mark: func(ctx context.Context) error { return l.markMachine(ctx, record.ID) },
	})
}

func (l *local) ownsVolume(v *volume) bool {
	return l.owner.Owns(provider.Object{
		Name: v.String(), ClusterID: v.ClusterID, Address: provider.MachineAddress(v.Node), Token: v.Token, Kept: v.Keep,
		Mark: func(ctx context.Context) error { return l.markVolume(ctx, v) },
	})
}

// dropForeign leaves, of all that was read, only what is the cluster's.
func (l *local) dropForeign(seen *observed) {
	machines := len(seen.machines)
	seen.machines = slices.DeleteFunc(seen.machines, func(record *machineRecord) bool { return !l.ownsMachine(record) })
	seen.volumes = slices.DeleteFunc(seen.volumes, func(v *volume) bool { return !l.ownsVolume(v) })
	if seen.network != nil && !l.ownsNetwork(seen.network) || seen.network == nil && len(seen.machines) < machines {
		seen.network, seen.hasNetworkFiles = nil, false
	}
}

// errTaken is for something that another cluster made or marked after this run had looked.
func (l *local) errTaken(what string) error {
	return fmt.Errorf("another cluster named %s has just taken %s, so it was left alone: give one of the two another name, or another %s",
		l.cluster.Name, what, FolderVariable)
}

func (l *local) markNetwork(ctx context.Context, seen *networkRecord) error {
	return lock.With(ctx, recordLock, func() error {
		record, err := l.ownNetwork()
		if err != nil || record == nil || record.ID != seen.ID {
			return err
		}
		record.ClusterID = l.owner.ID
		return writeRecord(l.networkFile(), record)
	})
}

func (l *local) markMachine(ctx context.Context, id string) error {
	return unlessGone(l.hold(ctx, id, nil, func(_ machine.Held, record *machineRecord) error {
		record.ClusterID = l.owner.ID
		return writeRecord(l.machineFile(id), record)
	}))
}

func (l *local) markVolume(ctx context.Context, seen *volume) error {
	if seen.unrecorded {
		// It gets the id with its record.
		return unlessGone(l.hold(ctx, seen.Machine, nil, func(held machine.Held, record *machineRecord) error {
			return l.withVolumes(ctx, held, record, func([]*volume) error { return nil })
		}))
	}
	return lock.With(ctx, recordLock, func() error {
		v, err := readVolume(seen.folder)
		if err != nil || v == nil {
			return err
		}
		if !l.ownsVolume(v) {
			return l.errTaken(v.String())
		}
		v.ClusterID = l.owner.ID
		return v.write()
	})
}

func (l *local) Protect(ctx context.Context, m provider.Machine, protected bool) error {
	return l.hold(ctx, m.ID, nil, func(_ machine.Held, record *machineRecord) error {
		record.Protected = protected
		return writeRecord(l.machineFile(record.ID), record)
	})
}
