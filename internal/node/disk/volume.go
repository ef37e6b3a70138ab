package disk

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/node/disk/agent"
)

// filesystem compares what one volume holds. One that is not kept is in a place that has just been cleared for it.
func (c *comparison) filesystem(v volume, p partition, kept bool) error {
	if v.filesystem == v1.RawDisk {
		return nil
	}
	tools, held := toolsOf(v.filesystem), c.device.at(p.n)
	from := ""
	switch {
	case !kept:
	case held.empty(v.id):
		c.requireUnused(p)
	case held.holds(v.id) && held.filesystem == string(v.filesystem):
		// Its UUID derives from names alone, so any cluster of this name may have made it.
		if v.mount != "" && !c.host.knows(v.id) {
			c.note(v.String()+" already holds data, from an earlier machine or cluster with the same names, and the node gets that data",
				v.field("contents"), "", "the existing "+held.String())
		}
		c.grow(v, p)
		return nil
	case c.disk.wipe:
		from = held.filesystem
		c.lose(v.field("contents"), held.String())
		c.releaseVolume(v)
		c.requireUnused(p)
	case held.holds(v.id):
		return fmt.Errorf("%s is %s, and making it %s erases it: undo the change, or set wipe: true", v, held.filesystem, v.filesystem)
	default:
		return fmt.Errorf("%s holds %s, which Strake did not put there: set wipe: true to erase it", v, held)
	}
	if p.size < tools.least {
		return fmt.Errorf("%s has %s, and %s needs %s: make it larger", v, sized(p.size), v.filesystem, sized(tools.least))
	}
	c.note(v.String()+" is formatted", v.field("filesystem"), from, string(v.filesystem))
	c.format(v, p)
	return nil
}

func (c *comparison) format(v volume, p partition) {
	c.add(checking, agent.Step{Action: agent.RequireProgram, Name: toolsOf(v.filesystem).mkfs})
	c.add(formatting, agent.Step{Action: agent.Format, Partition: p.n, Filesystem: string(v.filesystem), UUID: v.id})
}

// requireUnused makes sure that nothing uses a volume. Nothing can if the kernel does not have it yet.
func (c *comparison) requireUnused(p partition) {
	if _, ok := known(c.device.kernel, p); ok || p.n == 0 {
		c.add(guarding, agent.Step{Action: agent.RequireUnused, Partition: p.n})
	}
}

func (c *comparison) releaseVolume(v volume) {
	if l, ok := v.line(c.disk.name); ok {
		c.release(l)
	}
	for _, l := range slices.Concat(c.host.fstab, c.host.mounted) {
		if l.id == v.id {
			c.release(l)
		}
	}
}

// grow makes a file system of ours fill its volume.
func (c *comparison) grow(v volume, p partition) {
	held := c.device.at(p.n)
	old, _ := find(c.device.entries, p.guid)
	if held.mark == v.id && (p.n == 0 || old.size == p.size) {
		c.note("an earlier apply was cut off", "", "", "")
		c.add(formatting, agent.Step{Action: agent.Unmark, Partition: p.n})
	}
	// A file system leaves out a last group of blocks that is too small to be worth its bookkeeping.
	if p.size-held.spans <= min(8*mib+p.size/1024, 64*mib) {
		return
	}
	c.note("the file system grows", v.field("filesystem.size"), sized(roundUp(held.spans, mib)), sized(p.size))
	if v.filesystem == v1.SwapFS {
		c.releaseVolume(v)
		c.requireUnused(p)
		c.format(v, p)
		return
	}
	c.add(checking, agent.Step{Action: agent.RequireProgram, Name: toolsOf(v.filesystem).grow})
	switch {
	case v.filesystem != v1.Ext4 || c.device.online:
		c.add(formatting, agent.Step{Action: agent.Grow, Partition: p.n, Filesystem: string(v.filesystem)})
	case c.mounted(v, p):
		c.paused = append(c.paused, v.mount)
		c.add(formatting, agent.Step{Action: agent.GrowUnmounted, Partition: p.n, UUID: v.id, Target: v.mount})
	default:
		c.add(formatting, agent.Step{Action: agent.GrowUnmounted, Partition: p.n, UUID: v.id})
	}
}

// point returns what the probe found at the volume's mount point.
func (c *comparison) point(v volume) agent.Point {
	if i := slices.Index(c.disk.mounts(), v.mount); i >= 0 && i < len(c.device.points) {
		return c.device.points[i]
	}
	return agent.Point{State: agent.Free}
}

// mounted reports whether the volume is where the file wants it, or is active swap.
func (c *comparison) mounted(v volume, p partition) bool {
	if v.filesystem == v1.SwapFS {
		return slices.Contains(c.device.at(p.n).uses, agent.ActiveSwap)
	}
	number := c.device.number
	if p.n != 0 {
		k, _ := known(c.device.kernel, p)
		number = k.number
	}
	point := c.point(v)
	return point.State == agent.Mounted && point.Device == number
}

// checkPoint refuses a mount that would hide something. What is about to be unmounted is checked after that.
func (c *comparison) checkPoint(v volume) error {
	point := c.point(v)
	related := func(l line) bool { return within(l.target, v.mount) || within(v.mount, l.target) }
	for _, l := range c.stale {
		if related(l) {
			c.release(l)
		}
	}
	switch {
	case point.State == agent.Free || slices.ContainsFunc(c.released, related):
		return nil
	case point.State == agent.IsFile:
		return fmt.Errorf("the mount point %s is a file: move it away, or choose another path", v.mount)
	case point.State == agent.HidesFiles && point.Guarded:
		return fmt.Errorf("%s already holds files, which the disk would hide: run chattr -R -i on it and move them away, or choose another path", v.mount)
	case point.State == agent.HidesFiles:
		return fmt.Errorf("%s already holds files, which the disk would hide: move them away, or choose another path", v.mount)
	default:
		return fmt.Errorf("something else is mounted on or below %s: unmount it, or choose another path", v.mount)
	}
}

// mounts compares mounts, swap and fstab. Each step does nothing where all is well, so all volumes get theirs.
func (c *comparison) mounts() error {
	d := c.disk
	all, fstab := d.lines()
	for _, l := range of(d.name, c.stale) {
		c.note("a mount is no longer in the file", "mount", l.target, "")
		c.release(l)
	}
	// The list is written first, so that nothing is mounted that a later apply would not know to unmount.
	c.record(agent.RecordMounted, d.name, all)
	guarded := slices.DeleteFunc(slices.Clone(all), func(l line) bool { return l.target == noTarget })
	c.record(agent.RecordGuards, d.name, guarded)
	order := make([]int, len(d.volumes))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(d.volumes[a].mount, d.volumes[b].mount) })
	for _, i := range order {
		if err := c.mount(d.volumes[i], c.places[i]); err != nil {
			return err
		}
	}
	if have := of(d.name, c.host.fstab); len(c.reasons) == 0 && !slices.Equal(texts(have), texts(fstab)) {
		c.note("its lines in /etc/fstab differ", "fstab", strings.Join(texts(have), "; "), strings.Join(texts(fstab), "; "))
	}
	c.record(agent.RecordFstab, d.name, fstab)
	return nil
}

func (c *comparison) mount(v volume, p partition) error {
	l, ok := v.line(c.disk.name)
	if !ok {
		return nil
	}
	if v.fstab && c.point(v).Taken {
		return fmt.Errorf("/etc/fstab already has a line for %s that is not Strake's: remove it, or set fstab: false", v.mount)
	}
	mounted := c.mounted(v, p)
	if v.filesystem == v1.SwapFS {
		if !mounted {
			c.note("swap is off", v.field("swap"), "off", "on")
		}
		c.add(mounting, agent.Step{Action: agent.SwapOn, Partition: p.n})
	} else {
		if !mounted {
			if err := c.checkPoint(v); err != nil {
				return err
			}
			c.note(v.mount+" is not mounted", v.field("mount"), "", v.mount)
		} else if !c.point(v).Guarded || !slices.ContainsFunc(c.host.guarded, l.same) {
			c.note("writes to "+v.mount+" would land on the disk beneath if its own were missing", v.field("guard"), "off", "on")
		}
		c.add(mounting, agent.Step{Action: agent.Mount, Partition: p.n, Filesystem: string(v.filesystem), Target: v.mount})
	}
	if listed := slices.ContainsFunc(c.host.fstab, func(other line) bool { return other.id == l.id }); listed != v.fstab {
		from := strconv.FormatBool(listed)
		if c.fresh {
			from = ""
		}
		c.note("its lines in /etc/fstab differ", v.field("fstab"), from, strconv.FormatBool(v.fstab))
	}
	return nil
}
