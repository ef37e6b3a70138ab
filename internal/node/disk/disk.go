// Package disk partitions, formats, grows and mounts a host's data disks.
//
// Whether a disk is Strake's is written on the disk alone: its UUIDs derive from the names of cluster, node, disk and
// partition, and a volume that is being formatted carries a mark in its last MiB.
package disk

import (
	"errors"
	"fmt"
	"slices"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/disk/agent"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/node/rpc"
)

// Spec is what the disks of one node are compared with.
type Spec struct {
	Cluster string
	Node    config.Node
	// Attached has the stable paths of the disks that the provider attached, by name. A disk with a device needs none.
	// For one that the provider has yet to attach, the items are made again once its path is known.
	Attached map[string]string
}

// Section reads the node's disks along with its other facts. Every node needs it, to find disks that left the file.
func Section(node config.Node, attached map[string]string) rpc.Invocation {
	return agent.Survey.With(queries(wanted(Spec{Node: node, Attached: attached})...))
}

// Packages returns the apt packages that the node's disks need, sorted.
func Packages(node config.Node) []string {
	var packages []string
	for _, d := range wanted(Spec{Node: node}) {
		if d.partitioned {
			packages = append(packages, "fdisk")
		}
		if len(d.mounts()) > 0 {
			// It has chattr, which guards mount points.
			packages = append(packages, "e2fsprogs")
		}
		for _, v := range d.volumes {
			if name := toolsOf(v.filesystem).pkg; name != "" {
				packages = append(packages, name)
			}
		}
	}
	slices.Sort(packages)
	return slices.Compact(packages)
}

// Items compares the node's disks with the host's facts, which are nil if it cannot be read yet. It returns an item
// for each disk in the file and for each that has left it, or all that it refuses.
func Items(spec Spec, f *host.Facts) ([]host.Item, error) {
	found, err := host.SectionIn(f, agent.Survey)
	if err != nil {
		return nil, fmt.Errorf("node %s: %w", spec.Node.Name, err)
	}
	o := newObservation(found)
	o.unclaimed = f != nil && f.Owner.Cluster == ""
	disks := wanted(spec)
	stale := o.stale(disks)
	var items []host.Item
	var refusals []error
	for _, d := range disks {
		item, err := diskItem(spec.Node.Name, d, disks, o, f != nil && f.Container)
		if err != nil {
			refusals = append(refusals, fmt.Errorf("%s: %w", item.Address, err))
		}
		items = append(items, item)
	}
	if len(refusals) > 0 {
		return nil, errors.Join(refusals...)
	}
	var gone []string
	for _, l := range stale {
		if _, ok := spec.Node.Disks[l.disk]; !ok {
			gone = append(gone, l.disk)
		}
	}
	slices.Sort(gone)
	for _, name := range slices.Compact(gone) {
		items = append(items, removal(spec.Node.Name, name, disks, o))
	}
	return items, nil
}

func address(node, name string) engine.Address { return engine.At("disk", node, name) }

func diskItem(node string, d disk, disks []disk, o observation, container bool) (host.Item, error) {
	item := host.Item{Address: address(node, d.name), Needs: []engine.Address{engine.At("packages", node)}}
	if err := d.check(container); err != nil {
		return item, err
	}
	seen := o.disks[d.name]
	for _, other := range disks {
		if other.name == d.name {
			continue
		}
		if twin := o.disks[other.name]; seen != nil && twin != nil && seen.size > 0 && seen.number == twin.number {
			return item, fmt.Errorf("%s is the same device as disk %s: give each its own", d.path, other.name)
		}
		if d.inside(other) {
			item.Needs = append(item.Needs, address(node, other.name))
		}
	}
	if d.reaches(d, disks, len(disks)) {
		return item, errors.New("it shares a mount point with another disk, or each has one inside the other's: choose other paths")
	}
	planned, err := compare(d, disks, seen, o)
	if err != nil {
		return item, err
	}
	item.Diff = planned.diff()
	item.Change = approval{disk: d, disks: disks, seen: seen, losses: planned.losses}
	return item, nil
}

// inside reports whether one of the disk's mount points lies in one of the other's.
func (d disk) inside(other disk) bool {
	return slices.ContainsFunc(d.mounts(), func(path string) bool {
		return slices.ContainsFunc(other.mounts(), func(parent string) bool { return within(path, parent) })
	})
}

// reaches reports whether the disk has to be mounted after goal, through at most steps other disks.
func (d disk) reaches(goal disk, disks []disk, steps int) bool {
	return steps > 0 && slices.ContainsFunc(disks, func(other disk) bool {
		return other.name != d.name && d.inside(other) && (other.name == goal.name || other.reaches(goal, disks, steps-1))
	})
}
