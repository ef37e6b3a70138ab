package disk

import (
	"fmt"
	"slices"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
)

const (
	nameOption = "x-strake.name="
	// noTarget stands in fstab where swap has no mount point.
	noTarget = "none"
)

// line is one of Strake's lines, in /etc/fstab or in its lists of what it has mounted and guarded.
type line struct {
	disk, id string
	// target is unescaped.
	target string
	// text is the whole line, with single spaces.
	text string
}

// line returns the volume's line, if it is mounted or is swap.
func (v volume) line(disk string) (line, bool) {
	l := line{disk: disk, id: v.id, target: v.mount}
	// Without the ordering, nofail lets services start before their data is there.
	options, pass := "nofail,x-systemd.before=local-fs.target", 0
	switch {
	case v.filesystem == v1.SwapFS:
		l.target, options = noTarget, "nofail"
	case v.mount == "":
		return line{}, false
	case v.filesystem == v1.Ext4:
		pass = 2
	}
	target := strings.NewReplacer(`\`, `\134`, " ", `\040`).Replace(l.target)
	l.text = fmt.Sprintf("UUID=%s %s %s %s,x-strake.disk,%s%s 0 %d", v.id, target, v.filesystem, options, nameOption, disk, pass)
	return l, true
}

// parseLines returns those of Strake's lines that name a disk.
func parseLines(texts []string) []line {
	var lines []line
	for _, text := range texts {
		if l, ok := parseLine(strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || r == '\t' })); ok {
			lines = append(lines, l)
		}
	}
	return lines
}

// parseLine reads a line's fields. One that has lost its name is no disk's, and is left alone.
func parseLine(fields []string) (line, bool) {
	if len(fields) < 4 {
		return line{}, false
	}
	l := line{
		id:     strings.TrimPrefix(fields[0], "UUID="),
		target: strings.NewReplacer(`\134`, `\`, `\040`, " ").Replace(fields[1]),
		text:   strings.Join(fields, " "),
	}
	for option := range strings.SplitSeq(fields[3], ",") {
		if name, ok := strings.CutPrefix(option, nameOption); ok {
			l.disk = name
		}
	}
	return l, plainName.MatchString(l.disk)
}

// same reports whether both lines put one file system in one place.
func (l line) same(other line) bool { return l.id == other.id && l.target == other.target }

// lines returns the lines of the disk's volumes: all of them, and those that belong in /etc/fstab.
func (d disk) lines() (all, fstab []line) {
	for _, v := range d.volumes {
		if l, ok := v.line(d.name); ok {
			all = append(all, l)
			if v.fstab {
				fstab = append(fstab, l)
			}
		}
	}
	return all, fstab
}

// stale returns the host's lines that the file no longer asks for.
func (o observation) stale(disks []disk) []line {
	var asked, stale []line
	for _, d := range disks {
		all, _ := d.lines()
		asked = append(asked, all...)
	}
	for _, l := range slices.Concat(o.fstab, o.mounted, o.guarded) {
		if !slices.ContainsFunc(asked, l.same) && !slices.ContainsFunc(stale, l.same) {
			stale = append(stale, l)
		}
	}
	return stale
}

// obsoleteGuards returns the guarded mount points that none of the file's disks has.
func (o observation) obsoleteGuards(disks []disk) []string {
	var targets []string
	for _, l := range o.guarded {
		if !slices.ContainsFunc(disks, func(d disk) bool { return slices.Contains(d.mounts(), l.target) }) {
			targets = append(targets, l.target)
		}
	}
	return targets
}

// knows reports whether the node has a record of a file system. The lines in fstab outlast a cluster, so on a host
// that is no cluster's they are not one.
func (o observation) knows(id string) bool {
	records := o.guarded
	if !o.unclaimed {
		records = slices.Concat(records, o.fstab, o.mounted)
	}
	return slices.ContainsFunc(records, func(l line) bool { return l.id == id })
}

// of returns the lines of one disk.
func of(disk string, lines []line) []line {
	return slices.DeleteFunc(slices.Clone(lines), func(l line) bool { return l.disk != disk })
}

func texts(lines []line) []string {
	var all []string
	for _, l := range lines {
		all = append(all, l.text)
	}
	slices.Sort(all)
	return all
}
