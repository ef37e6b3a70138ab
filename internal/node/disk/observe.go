package disk

import (
	_ "embed"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/strake-k8s/strake/internal/node/remote"
)

var (
	//go:embed lines.sh
	linesScript string
	//go:embed guard.sh
	guardScript string
	//go:embed probe.sh
	probeScript string
)

// sysSector is the unit of /sys and partx, whatever the disk's own.
const sysSector = 512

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
	// identity is the part of the probe's output that must be the same just before a write.
	identity       string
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
	points []string
	// taken are those that have someone else's line in /etc/fstab.
	taken []string
	// guards are those beneath which nothing can be written.
	guards []string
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
	case c.filesystem == "mixed":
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

// probes returns the calls that print the host's lines and the disks.
func probes(disks ...disk) string {
	script := "lines\n"
	for _, d := range disks {
		script += remote.Call("probe", append([]string{d.name, d.path}, d.mounts()...)...)
	}
	return script
}

func parse(output string) (observation, error) {
	o := observation{disks: map[string]*device{}}
	head, rest, complete := strings.Cut("\n"+output+"\n", "\nlisted\n")
	if !complete {
		return o, errors.New("cannot read /etc/fstab")
	}
	for text := range strings.Lines(head) {
		table, text, _ := strings.Cut(text, " ")
		switch l, ok := parseLine(strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" \t\n", r) })); {
		case ok && table == "fstab":
			o.fstab = append(o.fstab, l)
		case ok && table == "guarded":
			o.guarded = append(o.guarded, l)
		case ok:
			o.mounted = append(o.mounted, l)
		}
	}
	for _, block := range strings.Split("\n"+rest, "\ndisk ")[1:] {
		name, body, _ := strings.Cut(block, "\n")
		o.disks[name] = parseDevice(body)
	}
	return o, nil
}

func parseDevice(body string) *device {
	d := &device{failure: "its output was cut short", ranges: map[int]*contents{}}
	d.identity, _, _ = strings.Cut(body, "\nidentified\n")
	d.identity = strings.TrimRight(d.identity, "\n")
	c := d.at(0)
	for text := range strings.SplitSeq(body, "\n") {
		key, value, _ := strings.Cut(text, " ")
		var err error
		switch key {
		case "probed":
			d.failure = ""
		case "failed":
			d.failure = "the probe failed: " + value
		case "range":
			var n int
			n, err = strconv.Atoi(value)
			c = d.at(n)
		default:
			c.read(key, value)
			err = d.read(key, value)
		}
		if err != nil {
			d.failure = fmt.Sprintf("the probe printed %q: %v", text, err)
			break
		}
	}
	return d
}

func (d *device) read(key, value string) (err error) {
	var p partition
	switch key {
	case "device":
		_, err = fmt.Sscan(value, &d.number, &d.size, &d.sector)
	case "serial":
		d.serial = value
	case "indivisible":
		d.indivisible = true
	case "online":
		d.online = true
	case "entry":
		_, err = fmt.Sscan(value, &p.n, &p.start, &p.size, &p.guid, &p.kind)
		p.start, p.size = p.start*sysSector, p.size*sysSector
		d.entries = append(d.entries, p)
	case "kernel":
		_, err = fmt.Sscan(value, &p.n, &p.start, &p.size, &p.number)
		p.start, p.size = p.start*sysSector, p.size*sysSector
		d.kernel = append(d.kernel, p)
	case "spans":
		_, err = fmt.Sscan(value, &p.n, &p.size)
		d.at(p.n).spans = p.size
	case "use":
		n, use, _ := strings.Cut(value, " ")
		p.n, err = strconv.Atoi(n)
		d.at(p.n).uses = append(d.at(p.n).uses, use)
	case "taken":
		d.taken = append(d.taken, value)
	case "guard":
		d.guards = append(d.guards, value)
	case "point":
		d.points = append(d.points, value)
	}
	return err
}

func (c *contents) read(key, value string) {
	switch key {
	case "TYPE":
		c.filesystem = value
	case "UUID":
		c.id = value
	case "PTTYPE":
		c.table = value
	case "PTUUID":
		c.tableID = value
	case "mark":
		c.mark = value
	case "unfinished":
		c.unfinished = true
	case "zeros":
		c.zeros = true
	case "checksum":
		c.checksum = value
	}
}
