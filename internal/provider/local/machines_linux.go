package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"slices"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/local/lock"
	"github.com/strake-k8s/strake/internal/provider/local/machine"
	"github.com/strake-k8s/strake/internal/provider/local/network"
)

func userOf(node config.Node) string { return cmp.Or(node.SSH.User, "root") }

func (l *local) Create(ctx context.Context, step *engine.Step, node config.Node, boot provider.Boot) (provider.Machine, error) {
	root, err := rootFor(ctx, l.cacheDir, l.cluster, node, step.Note)
	if err != nil {
		return provider.Machine{}, err
	}
	var record *machineRecord
	err = lock.With(ctx, recordLock, func() error {
		on, err := l.readNetwork()
		if err != nil {
			return err
		}
		records, err := l.readMachines()
		if err != nil {
			return err
		}
		for _, record = range records {
			if record.Node == node.Name && record.Token == step.Token && !record.Erasing && l.ownsMachine(record) {
				return nil
			}
		}
		address, err := l.address(node, on.Subnet, records)
		if err != nil {
			return err
		}
		record = &machineRecord{
			ID: newID(), Cluster: l.cluster.Name, ClusterID: l.owner.ID,
			Node: node.Name, Pool: node.Pool, ControlPlane: node.ControlPlane(), Protected: node.Protected(),
			Token: step.Token, Address: address, Image: node.Image, ImageRoot: root, User: userOf(node),
			Hardware: hardwareOf(node),
			FirstBoot: &machine.FirstBoot{
				Hostname: cmp.Or(node.Hostname, node.Name), AuthorizedKey: boot.AuthorizedKey,
				HostKey: boot.HostKey(step.Token), Resolvers: l.resolvers,
			},
		}
		// CoreDNS does not start without a resolver, even one that never answers.
		if !wantsEgress(l.cluster) || len(l.resolvers) == 0 {
			record.FirstBoot.Resolvers = []netip.Addr{network.Gateway(on.Subnet)}
		}
		return writeRecord(l.machineFile(record.ID), record)
	})
	if err != nil {
		return provider.Machine{}, err
	}
	return l.Update(ctx, step, node, provider.Machine{ID: record.ID})
}

func (l *local) readNetwork() (*networkRecord, error) {
	record, err := l.ownNetwork()
	if err == nil && record == nil {
		err = errors.New("the cluster has no network: apply again")
	}
	return record, err
}

// address returns a new machine's. It keeps clear of those that the file has promised to other nodes.
func (l *local) address(node config.Node, subnet netip.Prefix, records []*machineRecord) (netip.Addr, error) {
	if fixed := fixedAddress(node); fixed.IsValid() {
		if i := slices.IndexFunc(records, func(record *machineRecord) bool { return record.Address == fixed }); i >= 0 {
			return netip.Addr{}, addressTaken(node, records[i])
		}
		return fixed, nil
	}
	var taken []netip.Addr
	for _, record := range records {
		taken = append(taken, record.Address)
	}
	for _, other := range l.cluster.Nodes {
		taken = append(taken, fixedAddress(other))
	}
	for {
		address, err := network.FreeAddress(subnet, taken)
		if err != nil || !l.cluster.Shares(address) {
			return address, err
		}
		taken = append(taken, address)
	}
}

// errGone is for a machine that has no record.
var errGone = errors.New("the machine no longer exists: apply again")

func unlessGone(err error) error {
	if errors.Is(err, errGone) {
		return nil
	}
	return err
}

// hold runs work on a machine of the cluster that nobody else is working on, with its record as it is then.
func (l *local) hold(ctx context.Context, id string, on *networkRecord, work func(machine.Held, *machineRecord) error) error {
	read := func() (*machineRecord, error) {
		record, err := readRecord[machineRecord](l.machineFile(id))
		switch {
		case err != nil:
			return nil, err
		case record == nil:
			return nil, errGone
		case !l.ownsMachine(record):
			return nil, l.errTaken("the machine of " + record.Node)
		}
		return record, nil
	}
	record, err := read()
	if err != nil {
		return err
	}
	return l.machine(record, on).Hold(ctx, func(held machine.Held) error {
		if record, err = read(); err != nil {
			return err
		}
		return work(held, record)
	})
}

func (l *local) Update(ctx context.Context, step *engine.Step, node config.Node, m provider.Machine) (provider.Machine, error) {
	return l.run(ctx, step, m, func(held machine.Held, record *machineRecord, volumes []*volume) error {
		record.Pool, record.Hardware = node.Pool, hardwareOf(node)
		return l.attachVolumes(held, record, node, volumes)
	})
}

func (l *local) Start(ctx context.Context, step *engine.Step, m provider.Machine) (provider.Machine, error) {
	return l.run(ctx, step, m, func(_ machine.Held, record *machineRecord, volumes []*volume) error {
		// It starts with the disks that it has. An empty one must not take the place of one that is missing.
		record.Disks = map[string]int64{}
		maps.DeleteFunc(record.Mounts, func(_ string, mount v1.Mount) bool { return l.checkSource(mount.Source) != nil })
		for disk, v := range attachedTo(record.ID, volumes) {
			if v.data.Size() > 0 {
				record.Disks[disk] = v.data.Size()
			}
		}
		return nil
	})
}

// run has a machine run as its record says after edit.
func (l *local) run(ctx context.Context, step *engine.Step, m provider.Machine,
	edit func(machine.Held, *machineRecord, []*volume) error,
) (provider.Machine, error) {
	on, err := l.readNetwork()
	if err != nil {
		return provider.Machine{}, err
	}
	var updated provider.Machine
	err = l.hold(ctx, m.ID, on, func(held machine.Held, record *machineRecord) error {
		if record.Erasing {
			return errors.New("the machine is half deleted: apply again, which replaces it")
		}
		if record.FirstBoot != nil {
			if err := held.Install(ctx, record.User, *record.FirstBoot); err != nil {
				return err
			}
			record.FirstBoot = nil
			if err := writeRecord(l.machineFile(record.ID), record); err != nil {
				return err
			}
		}
		had, mounted := maps.Clone(record.Mounts), held.Mounted(record.Mounts)
		if err := l.withVolumes(ctx, held, record, func(volumes []*volume) error { return edit(held, record, volumes) }); err != nil {
			return err
		}
		change := held.Adjust
		if !held.Running() || !maps.Equal(had, record.Mounts) || !maps.Equal(mounted, record.Mounts) {
			step.Notef("starting at %s", record.Address)
			change = held.Start
		}
		if err := change(ctx, record.Hardware); err != nil {
			return err
		}
		updated = l.describe(record)
		return writeRecord(l.machineFile(record.ID), record)
	})
	return updated, err
}

func (l *local) Stop(ctx context.Context, step *engine.Step, m provider.Machine) error {
	step.Note(shuttingDown)
	return l.hold(ctx, m.ID, nil, func(held machine.Held, _ *machineRecord) error { return held.Stop(ctx) })
}

const shuttingDown = "shutting down, one machine at a time"

func (l *local) Delete(ctx context.Context, step *engine.Step, m provider.Machine, _ provider.Request) error {
	step.Note(shuttingDown)
	return unlessGone(l.hold(ctx, m.ID, nil, func(held machine.Held, record *machineRecord) error {
		if err := held.Stop(ctx); err != nil {
			return err
		}
		// A full disk must not block the operation that frees space on it.
		record.Erasing = true
		_ = writeRecord(l.machineFile(record.ID), record)
		if err := l.withVolumes(ctx, held, record, func(volumes []*volume) error { return l.releaseVolumes(record.ID, volumes) }); err != nil {
			return err
		}
		if err := held.Erase(); err != nil {
			return fmt.Errorf("remove the machine's files: %w", err)
		}
		return os.Remove(l.machineFile(record.ID))
	}))
}
