package disk

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const (
	// linuxData is the GPT type of every new partition. systemd would act by itself on some of the others.
	linuxData = "0fc63daf-8483-4772-8e79-3d69d8477de4"
	// A GPT has maxPartitions entries, each with a name of up to maxLabel characters.
	maxPartitions = 128
	maxLabel      = 36
)

// usableEnd is where partitions end. The last whole MiB holds the mark and the table's copy.
func usableEnd(size int64) int64 { return (size/mib - 1) * mib }

func (p partition) end() int64 { return p.start + p.size }

func byStart(a, b partition) int { return cmp.Compare(a.start, b.start) }

// find returns the partition with a GUID.
func find(partitions []partition, guid string) (partition, bool) {
	i := slices.IndexFunc(partitions, func(p partition) bool { return p.guid == guid })
	if i < 0 {
		return partition{}, false
	}
	return partitions[i], true
}

// arrange places the volumes on a disk, in their order. Those among existing keep their number and their start.
func arrange(volumes []volume, existing []partition, size int64) ([]partition, error) {
	if len(volumes) > maxPartitions {
		return nil, fmt.Errorf("a disk takes at most %d partitions", maxPartitions)
	}
	placed := make([]partition, len(volumes))
	for i, v := range volumes {
		placed[i], _ = find(existing, v.entry)
	}
	// room is how far a partition that starts at start can reach.
	room := func(start int64) int64 {
		end := usableEnd(size)
		for _, p := range placed {
			if p.n != 0 && p.start > start {
				end = min(end, p.start)
			}
		}
		return end - start
	}
	for i, v := range volumes {
		if p := &placed[i]; p.n != 0 && v.size > p.size {
			if v.size > room(p.start) {
				return nil, fmt.Errorf("%s cannot grow beyond %s where it is", v, sized(max(room(p.start), p.size)))
			}
			p.size = v.size
		}
	}
	// The one that takes the rest comes last, so that it can follow the disk's growth.
	for _, rest := range []bool{false, true} {
		for i, v := range volumes {
			if placed[i].n == 0 && rest == (v.size == 0) {
				p, err := place(v, volumes, placed, size)
				if err != nil {
					return nil, err
				}
				placed[i] = p
			}
		}
	}
	for i, v := range volumes {
		if p := &placed[i]; v.size == 0 {
			p.size = max(p.size, room(p.start))
		}
	}
	return placed, nil
}

// place finds a number and a gap for a new partition: the first that fits, or the largest for the rest of the disk.
func place(v volume, volumes []volume, placed []partition, size int64) (partition, error) {
	p := partition{n: 1, guid: v.entry, kind: linuxData}
	for slices.ContainsFunc(placed, func(other partition) bool { return other.n == p.n }) {
		p.n++
	}
	taken := slices.DeleteFunc(slices.Clone(placed), func(other partition) bool { return other.n == 0 })
	slices.SortFunc(taken, byStart)
	previous := partition{size: mib}
	for _, next := range append(taken, partition{start: usableEnd(size)}) {
		start, end := roundUp(previous.end(), mib), next.start/mib*mib
		if v.size != 0 && end-start >= v.size {
			p.start, p.size = start, v.size
			// After the partition that takes the rest, the far end leaves it what remains of the gap.
			if slices.ContainsFunc(volumes, func(o volume) bool { return o.entry == previous.guid && o.size == 0 }) {
				p.start = end - v.size
			}
			return p, nil
		}
		if end-start > p.size {
			p.start, p.size = start, end-start
		}
		previous = next
	}
	if v.size != 0 || p.size == 0 {
		return p, fmt.Errorf("%s does not fit: the largest free space on the disk of %s is %s", v, sized(size), sized(p.size))
	}
	return p, nil
}

// sfdiskInput describes the whole table. sfdisk takes a partition's number from the end of its name.
func sfdiskInput(d disk, placed []partition, sector int64) string {
	var input strings.Builder
	fmt.Fprintf(&input, "label: gpt\nlabel-id: %s\nunit: sectors\n", d.id)
	for i, p := range placed {
		name := d.volumes[i].name
		fmt.Fprintf(&input, "p%d : start=%d, size=%d, type=%s, uuid=%s, name=%q\n",
			p.n, p.start/sector, p.size/sector, p.kind, p.guid, name[:min(len(name), maxLabel)])
	}
	return input.String()
}
