package provider

import (
	"cmp"

	"github.com/strake-k8s/strake/internal/config"
)

// Retention decides whether a data volume is kept when its machine is deleted.
type Retention struct {
	// marked is the volume's own keep mark, and inFile the file's `keep`, or nil if the file does not have its disk.
	marked bool
	inFile *bool
}

// RetentionOf returns that of a node's disk, whose volume has the keep mark or not. A node that has left the file is the
// zero Node.
func RetentionOf(node config.Node, disk string, marked bool) Retention {
	return Retention{marked: marked, inFile: node.Disks[disk].Keep}
}

// Keep reports whether the volume should have the mark. The file decides while it has that very node and disk, and
// after that the mark stays as it is.
func (r Retention) Keep() bool { return *cmp.Or(r.inFile, &r.marked) }

// Lifted reports whether the volume has the mark, and the file now says `keep: false`.
func (r Retention) Lifted() bool { return r.marked && !r.Keep() }

// OutlivesMachine reports whether deleting the machine leaves the volume. That also holds where the mark is being
// lifted: only a step that names such a volume may delete it.
func (r Retention) OutlivesMachine() bool { return r.marked || r.Keep() }
