package disk

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/strake-k8s/strake/internal/node/disk/agent"
)

// defaultSector is the size of a sector on a disk that has not been read yet.
const defaultSector = 512

// observation is what the probe found on a host.
type observation struct {
	fstab, mounted, guarded []line
	disks                   map[string]*device
	// unclaimed says that the host was no cluster's when it was read for the plan.
	unclaimed bool
}

// device is what the probe found of one disk.
type device struct {
	// failure is empty only if the probe ran to its end.
	failure string
	// identity must be the same just before a write.
	identity       agent.Identity
	number, serial string
	// size is 0 if there is no such disk.
	size, sector int64
	// indivisible is a partition or a mapped device, in which the kernel takes no partitions.
	indivisible bool
	// online says that the kernel lets us grow a mounted ext4.
	online bool
	// entries are in the GPT, and kernel is the kernel's idea of them.
	entries, kernel []partition
	// ranges are by partition number, with 0 for the whole disk.
	ranges map[int]*contents
	// points says what is at each of the disk's mount points, in their order.
	points []agent.Point
}

// partition is a place on a disk, in bytes.
type partition struct {
	n           int
	start, size int64
	guid, kind  string
	// number is the kernel's major:minor.
	number string
}

// contents is what a disk or partition holds.
type contents struct {
	filesystem, id string
	table, tableID string
	// mark is the id of the volume that Strake began to make here.
	mark       string
	unfinished bool
	// zeros says that there is no signature and that both ends are zero. Otherwise checksum may tell the data apart.
	zeros    bool
	checksum string
	spans    int64
	uses     []string
}

func (c *contents) signed() bool { return c.filesystem != "" || c.table != "" }

func (c *contents) String() string {
	switch {
	case c.filesystem == agent.Mixed:
		return "several file systems' signatures"
	case c.table != "":
		return strings.TrimSpace(fmt.Sprintf("a %s partition table %s", c.table, c.tableID))
	case c.filesystem != "":
		return strings.TrimSpace(c.filesystem + " " + c.id)
	case c.checksum != "":
		return "data with no known signature (checksum " + c.checksum + ")"
	default:
		return "data with no known signature"
	}
}

// at returns the contents of a partition, or of the whole disk for 0.
func (d *device) at(n int) *contents {
	if d.ranges[n] == nil {
		d.ranges[n] = &contents{}
	}
	return d.ranges[n]
}

// queries asks for the disks and their mount points.
func queries(disks ...disk) map[string]agent.Query {
	all := map[string]agent.Query{}
	for _, d := range disks {
		all[d.name] = agent.Query{Path: d.path, Mounts: d.mounts()}
	}
	return all
}

func newObservation(found agent.Inventory) observation {
	o := observation{
		fstab: parseLines(found.Fstab), mounted: parseLines(found.Mounted), guarded: parseLines(found.Guarded),
		disks: map[string]*device{},
	}
	for name, d := range found.Disks {
		o.disks[name] = newDevice(d)
	}
	return o
}

func newDevice(found agent.Disk) *device {
	id := found.Identity
	d := &device{
		identity: id, number: id.Number, serial: id.Serial, size: id.Size, sector: id.Sector, indivisible: id.Indivisible,
		online: found.GrowsOnline, entries: newPartitions(id.Entries), kernel: newPartitions(id.Kernel),
		ranges: map[int]*contents{}, points: found.Points,
	}
	if !found.Probed {
		d.failure = "the probe failed: " + cmp.Or(found.Failure, "it did not run to its end")
	}
	for n, c := range id.Contents {
		d.ranges[n] = &contents{
			filesystem: c.Filesystem, id: c.UUID, table: c.Table, tableID: c.TableID,
			mark: c.Mark, unfinished: c.Unfinished, zeros: c.Zeros, checksum: c.Checksum,
		}
	}
	for n, usage := range found.Usage {
		d.at(n).uses, d.at(n).spans = usage.Uses, usage.Spans
	}
	return d
}

func newPartitions(found []agent.Partition) []partition {
	var partitions []partition
	for _, p := range found {
		partitions = append(partitions, partition{n: p.N, start: p.Start, size: p.Size, guid: p.GUID, kind: p.Type, number: p.Number})
	}
	return partitions
}
