package disk

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/node/disk/agent"
)

// comparison decides what one disk needs. It is pure, and the plan and Apply both use it.
type comparison struct {
	change

	disk disk
	host observation
	// stale are the host's lines that the file no longer asks for.
	stale  []line
	device *device
	// size is the disk's once the provider has attached or grown it.
	size int64
	// places are where the volumes will be, in their order. Partition 0 is the whole disk.
	places []partition
	// kept says which volumes are already in their places.
	kept []bool
}

// compare takes a nil device for a disk that cannot be read yet.
func compare(d disk, disks []disk, seen *device, o observation) (*change, error) {
	c := &comparison{disk: d, host: o, stale: o.stale(disks), device: seen, kept: make([]bool, len(d.volumes))}
	c.obsolete = o.obsoleteGuards(disks)
	if err := c.measure(); err != nil {
		return nil, err
	}
	compareLayout := c.whole
	if d.partitioned {
		compareLayout = c.partitions
	}
	if err := compareLayout(); err != nil {
		return nil, err
	}
	for i, v := range d.volumes {
		if err := c.filesystem(v, c.places[i], c.kept[i]); err != nil {
			return nil, err
		}
	}
	return &c.change, c.mounts()
}

// unseenSize stands for the size of an existing host's disk until it is read. Everything fits in it.
const unseenSize = 1 << 60

// measure works out the disk's size. One that is not there yet is taken as blank, which Apply checks.
func (c *comparison) measure() error {
	d, seen := c.disk, c.device
	switch {
	case seen != nil && seen.failure != "":
		return fmt.Errorf("cannot tell what %s holds, so it is left alone: %s", d.path, seen.failure)
	case seen != nil && seen.size == 0 && !d.provided:
		return fmt.Errorf("the host has no disk at %s: see ls -l /dev/disk/by-id there", d.path)
	case seen == nil || seen.size == 0:
		c.device = &device{sector: defaultSector, ranges: map[int]*contents{0: {zeros: true}}}
		if seen != nil {
			c.device.points = seen.points
		}
		c.size, c.fresh = d.size, true
		if d.size == 0 {
			c.size = unseenSize
			c.note("it is not set up yet", "device", "", d.path)
		} else {
			c.note("it is not set up yet", "size", "", sized(d.size))
		}
		if d.wipe {
			c.lose("contents", "whatever it holds")
		}
	case d.size > 0 && seen.size > roundUp(d.size, gib):
		// Providers round up, to a GiB at most.
		return fmt.Errorf("it has %s and cannot shrink to %s: restore its size in the file", sized(seen.size), sized(d.size))
	default:
		c.size = max(seen.size, d.size)
		if seen.size < d.size {
			c.note("the disk grows", "size", sized(seen.size), sized(d.size))
		}
	}
	return nil
}

// holds reports whether the contents are a file system that Strake made for the volume, of whichever type.
func (c *contents) holds(id string) bool { return c.id == id && c.table == "" }

// empty reports whether there is nothing to lose: the range is blank, or Strake was cut off while formatting it.
func (c *contents) empty(id string) bool {
	return c.zeros || c.mark == id && (!c.signed() || c.holds(id) && c.unfinished)
}

func (c *comparison) ownTable() bool {
	whole := c.device.at(0)
	return whole.table == "gpt" && whole.tableID == c.disk.id && whole.filesystem == ""
}

func (c *comparison) whole() error {
	c.places = []partition{{size: c.size}}
	if whole := c.device.at(0); c.disk.raw() || whole.holds(c.disk.id) && !whole.empty(c.disk.id) {
		c.kept[0] = true
		return nil
	}
	return c.take()
}

// take clears the way for a new table, or a file system on the whole disk.
func (c *comparison) take() error {
	d, whole := c.disk, c.device.at(0)
	empty := whole.empty(d.id)
	ours := c.ownTable() || whole.holds(d.id) && !empty
	if !ours {
		c.fresh = true
		for _, n := range slices.Sorted(maps.Keys(c.device.ranges)) {
			if uses := c.device.at(n).uses; len(uses) > 0 {
				return fmt.Errorf("%s is in use (%s), and Strake takes no such disk, even with wipe: true: "+
					"check that it is the disk that you mean, and free it", d.path, uses[0])
			}
		}
	}
	switch {
	case empty:
	case d.wipe:
		c.lose("contents", whole.String())
		c.release(of(d.name, slices.Concat(c.host.fstab, c.host.mounted))...)
	case ours:
		return errors.New("a change between a whole disk and partitions erases it: undo the change, or set wipe: true")
	default:
		return fmt.Errorf("%s holds %s, which Strake did not put there for this disk: "+
			"check that it is the disk that you mean, and set wipe: true to erase it", d.path, whole)
	}
	c.add(guarding, agent.Step{Action: agent.RequireUnused})
	for _, p := range c.device.kernel {
		c.add(partitioning, agent.Step{Action: agent.DeleteInKernel, Partition: p.n})
	}
	return nil
}

func (c *comparison) partitions() error {
	d := c.disk
	if c.device.indivisible {
		return fmt.Errorf("%s is a partition or a mapped device, and takes no partitions: name a whole disk, or use it whole", d.path)
	}
	var existing, kernel []partition
	if c.ownTable() {
		existing, kernel = c.device.entries, c.device.kernel
		if c.device.at(0).mark == d.id {
			c.note("an earlier apply was cut off", "", "", "")
			c.add(partitioning, agent.Step{Action: agent.Unmark})
		}
	} else {
		if err := c.take(); err != nil {
			return err
		}
		c.add(partitioning, agent.Step{Action: agent.Wipe, UUID: d.id})
	}
	if err := c.arrange(existing); err != nil {
		return err
	}
	if err := c.dropPartitions(existing, kernel); err != nil {
		return err
	}
	c.writeTable(existing)
	for i, p := range c.places {
		known, ok := known(kernel, p)
		if !ok || !c.kept[i] || known.size != p.size {
			c.add(partitioning, agent.Step{Action: agent.UpdateInKernel, Partition: p.n})
			if slices.Contains(existing, p) {
				c.note("the kernel does not have the disk's partitions", "", "", "")
			}
		}
	}
	return nil
}

// known returns the kernel's partition that stands for p.
func known(kernel []partition, p partition) (partition, bool) {
	i := slices.IndexFunc(kernel, func(k partition) bool { return k.n == p.n && k.start == p.start })
	if i < 0 {
		return partition{}, false
	}
	return kernel[i], true
}

// arrange places the partitions. Where they do not fit as they lie, wipe lets the last ones move, as few as will do.
func (c *comparison) arrange(existing []partition) error {
	var staying []partition
	for _, v := range c.disk.volumes {
		if p, ok := find(existing, v.entry); ok {
			if v.size != 0 && v.size < p.size {
				return fmt.Errorf("%s has %s and cannot shrink to %s: restore its size in the file", v, sized(p.size), sized(v.size))
			}
			staying = append(staying, p)
		}
	}
	if _, err := arrange(c.disk.volumes, nil, c.size); err != nil {
		return fmt.Errorf("%w (the table takes 2Mi): make the partitions smaller or the disk larger", err)
	}
	slices.SortFunc(staying, byStart)
	for {
		var err error
		if c.places, err = arrange(c.disk.volumes, staying, c.size); err == nil {
			break
		}
		if !c.disk.wipe {
			return fmt.Errorf("%w, and moving a partition erases it: undo the change, or set wipe: true", err)
		}
		staying = staying[:len(staying)-1]
	}
	for i, p := range c.places {
		_, c.kept[i] = find(staying, p.guid)
	}
	return nil
}

// dropPartitions deals with those that go or move, and with any that only the kernel has.
func (c *comparison) dropPartitions(existing, kernel []partition) error {
	var staying []partition
	for _, p := range existing {
		i := slices.IndexFunc(c.disk.volumes, func(v volume) bool { return v.entry == p.guid })
		if i >= 0 && c.kept[i] {
			staying = append(staying, p)
			continue
		}
		what := fmt.Sprintf("partition %d of %s", p.n, sized(p.size))
		if held := c.device.at(p.n); !held.zeros {
			what += " with " + held.String()
		}
		if !c.disk.wipe {
			return fmt.Errorf("%s is not in the file: put it back there, or set wipe: true to erase it", what)
		}
		c.lose("partitions", what)
		if i >= 0 {
			c.releaseVolume(c.disk.volumes[i])
		}
		c.add(partitioning, agent.Step{Action: agent.ZeroEnds, Offset: p.start, Size: p.size})
	}
	for _, p := range kernel {
		if _, ok := known(staying, p); !ok {
			c.note("the partitions change", "", "", "")
			c.add(guarding, agent.Step{Action: agent.RequireUnused, Partition: p.n})
			c.add(partitioning, agent.Step{Action: agent.DeleteInKernel, Partition: p.n})
		}
	}
	return nil
}

func (c *comparison) writeTable(existing []partition) {
	changed := len(existing) != len(c.places)
	for i, p := range c.places {
		v := c.disk.volumes[i]
		to := sized(p.size)
		if c.size == unseenSize && v.size == 0 {
			to = "the rest of the disk"
		}
		switch old, _ := find(existing, p.guid); {
		case !c.kept[i]:
			c.note("the partitions change", v.field("size"), "", to)
			if c.ownTable() && !c.disk.wipe {
				c.add(checking, agent.Step{Action: agent.RequireFree, Offset: p.start, Size: p.size})
			}
			c.add(partitioning, agent.Step{Action: agent.ZeroEnds, Offset: p.start, Size: p.size})
			if v.filesystem != v1.RawDisk {
				c.add(partitioning, agent.Step{Action: agent.MarkRange, Offset: p.start, Size: p.size, UUID: v.id})
			}
		case old.size != p.size:
			c.note(v.String()+" grows", v.field("size"), sized(old.size), to)
		default:
			continue
		}
		changed = true
	}
	if changed {
		c.add(checking, agent.Step{Action: agent.RequireProgram, Name: "sfdisk"})
		c.add(partitioning, agent.Step{Action: agent.WriteTable, Text: sfdiskInput(c.disk, c.places, c.device.sector)})
		if !c.ownTable() {
			c.add(partitioning, agent.Step{Action: agent.Unmark})
		}
	}
}
