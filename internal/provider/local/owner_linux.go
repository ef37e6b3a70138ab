package local

import (
	"cmp"
	"context"
	"errors"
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

// dropForeign asks the owner about all that was read, and leaves only what is the cluster's.
func (l *local) dropForeign(seen *observed) {
	if record := seen.network; record != nil && !l.owner.Owns(provider.Object{
		Name: "the network in " + l.folder, ClusterID: record.ClusterID, Address: l.networkAddress(), Token: record.Token,
		Mark: func(ctx context.Context) error { return l.markNetwork(ctx, record) },
	}) {
		seen.network, seen.hasNetworkFiles = nil, false
	}
	seen.machines = slices.DeleteFunc(seen.machines, func(record *machineRecord) bool {
		owned := l.owner.Owns(provider.Object{
			Name: fmt.Sprintf("the machine %s of %s", record.ID, record.Node), ClusterID: record.ClusterID,
			Address: provider.MachineAddress(record.Node), Token: record.Token,
			Mark: func(ctx context.Context) error { return l.markMachine(ctx, record) },
		})
		seen.hasNetworkFiles = seen.hasNetworkFiles && (owned || seen.network != nil)
		return !owned
	})
	seen.volumes = slices.DeleteFunc(seen.volumes, func(v *volume) bool {
		// It has no record to hold an id, and gets one when its machine is marked.
		if v.unrecorded {
			return seen.machine(v.Machine) == nil
		}
		return !l.owner.Owns(provider.Object{
			Name: v.String(), ClusterID: v.ClusterID, Address: provider.MachineAddress(v.Node), Token: v.Token, Kept: v.Keep,
			Mark: func(ctx context.Context) error { return l.markVolume(ctx, v) },
		})
	})
}

// errTaken is for something that another cluster made or marked after this run had looked.
func (l *local) errTaken(what string) error {
	return fmt.Errorf("another cluster named %s has just taken %s, so it was left alone: give one of the two another name, or another %s",
		l.cluster.Name, what, FolderVariable)
}

// mark sets the id in a record that has just been read under its lock, unless it no longer has the one that was seen.
func (l *local) mark(id *string, seen, what string) error {
	if *id != seen && *id != l.owner.ID {
		return l.errTaken(what)
	}
	*id = l.owner.ID
	return nil
}

func (l *local) markNetwork(ctx context.Context, seen *networkRecord) error {
	return lock.With(ctx, recordLock, func() error {
		record, err := readRecord[networkRecord](l.networkFile())
		if err != nil || record == nil || record.ID != seen.ID {
			return err
		}
		if err := l.mark(&record.ClusterID, seen.ClusterID, "the network"); err != nil {
			return err
		}
		return writeRecord(l.networkFile(), record)
	})
}

func (l *local) markMachine(ctx context.Context, seen *machineRecord) error {
	err := l.holdAny(ctx, seen.ID, nil, func(held machine.Held, record *machineRecord) error {
		if err := l.mark(&record.ClusterID, seen.ClusterID, "the machine of "+record.Node); err != nil {
			return err
		}
		return l.withVolumes(ctx, held, record, func([]*volume) error { return writeRecord(l.machineFile(record.ID), record) })
	})
	if errors.Is(err, errGone) {
		return nil
	}
	return err
}

func (l *local) markVolume(ctx context.Context, seen *volume) error {
	return lock.With(ctx, recordLock, func() error {
		v, err := readVolume(seen.folder)
		if err != nil || v == nil {
			return err
		}
		if err := l.mark(&v.ClusterID, seen.ClusterID, v.String()); err != nil {
			return err
		}
		return v.write()
	})
}

func (l *local) Protect(ctx context.Context, m provider.Machine, protected bool) error {
	return l.hold(ctx, m.ID, nil, func(_ machine.Held, record *machineRecord) error {
		record.Protected = protected
		return writeRecord(l.machineFile(record.ID), record)
	})
}
