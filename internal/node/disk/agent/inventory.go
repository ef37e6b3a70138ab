package agent

// Query names a disk and the mount points that the file has for it. Path is empty until the disk is attached.
type Query struct {
	Path   string
	Mounts []string
}

// Inventory is what Survey finds.
type Inventory struct {
	// These are Strake's lines in /etc/fstab, and in its lists of what it has mounted and guarded.
	Fstab, Mounted, Guarded []string        `json:",omitempty"`
	Disks                   map[string]Disk `json:",omitempty"`
	Spaces                  []Space         `json:",omitempty"`
}

// EtcdDir is where a control plane has etcd's data.
const EtcdDir = "/var/lib/etcd"

// Space is how much room one file system has.
type Space struct {
	// Paths are those that were looked for on it. A data disk has its mount point first.
	Paths         []string
	DataDisk      bool
	Bytes, Inodes Room
}

// Room is an amount of bytes or inodes. Free leaves out what only root may use.
type Room struct{ Used, Free int64 }

// Disk is what is known of one disk.
type Disk struct {
	// Probed says that all of it was read. Otherwise Failure says why not, and the rest means nothing.
	Probed  bool
	Failure string
	// Identity is zero if there is no such disk.
	Identity Identity
	// Usage is by partition number, with 0 for the whole disk.
	Usage map[int]Usage
	// GrowsOnline says that the kernel lets us grow a mounted ext4.
	GrowsOnline bool
	// Points are in the order of Query.Mounts.
	Points []Point
}

// Identity is what decides whether a disk may be written. Ordinary use of the disk does not change it.
type Identity struct {
	// Number is the kernel's major:minor.
	Number, Serial string
	Size, Sector   int64
	// Indivisible is a partition or a mapped device, in which the kernel takes no partitions.
	Indivisible bool
	// Entries are the partitions in the GPT, and Kernel those that the kernel has.
	Entries, Kernel []Partition
	// Contents are by the number of an entry, with 0 for the whole disk.
	Contents map[int]Contents
}

// Partition is a place on a disk, in bytes.
type Partition struct {
	N           int
	Start, Size int64
	// GUID and Type are those of an entry in the GPT.
	GUID, Type string
	// Number is the major:minor of a partition that the kernel has.
	Number string
}

// Mixed is the Filesystem of a range that has the signatures of several.
const Mixed = "mixed"

// Contents is what a disk or a partition holds.
type Contents struct {
	Filesystem, UUID string
	Table, TableID   string
	// Mark is the UUID of the volume that Strake began to make here.
	Mark string
	// Unfinished says that mkfs.xfs did not end. The other kinds of mkfs write their signature last.
	Unfinished bool
	// Zeros says that there is no signature and that both ends are zero. Otherwise Checksum may tell the data apart.
	Zeros    bool
	Checksum string
}

// ActiveSwap is among the Uses of a volume that is on as swap.
const ActiveSwap = "active as swap"

// Usage is how a disk or a partition is used.
type Usage struct {
	// Uses are phrases such as "mounted on /srv".
	Uses []string
	// Spans is the bytes that its file system covers.
	Spans int64
}

// Point is what is at a mount point.
type Point struct {
	State PointState
	// Device is the major:minor of what is Mounted, or "-" if that is no block device.
	Device string
	// Guarded says that nothing can be written beneath it, after a restart too.
	Guarded bool
	// Taken says that it has someone else's line in /etc/fstab.
	Taken bool
}

// PointState says whether a disk can be mounted on a path.
type PointState string

// The states of a mount point.
const (
	// Free is a path with nothing at it but folders.
	Free       PointState = "free"
	Mounted    PointState = "mounted"
	HidesMount PointState = "hides mount"
	HidesFiles PointState = "hides files"
	IsFile     PointState = "file"
)
