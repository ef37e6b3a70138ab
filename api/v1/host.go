package v1

// DNS holds a host's resolver settings.
type DNS struct {
	// IP addresses of up to three resolvers.
	Servers []string `json:"servers,omitempty"`
	// Domains to search for short names.
	Search []string `json:"search,omitempty"`
	// The host's own domain. It completes the host's name and is searched first.
	Domain string `json:"domain,omitempty"`
}

// User is an account on a host.
type User struct {
	// Lines for its authorized_keys. Other lines in that file are kept.
	PublicKeys []string `json:"publicKeys"`
}

// Swap says what becomes of a host's swap.
type Swap string

// The ways to treat swap.
const (
	SwapOff  Swap = "off"
	SwapKeep Swap = "keep"
)

// Registry is how a node pulls images from one registry.
type Registry struct {
	// The user to log in as.
	Username string `json:"username,omitempty"`
	// That user's password or token. Every pod on the node can use the images that it opens.
	Password string `json:"password,omitempty"`
	// The CA that signed the registry's certificate: PEM text, or the path of a PEM file.
	CACertificate string `json:"caCertificate,omitempty" strake:"multiline"`
}

// Proxy is an HTTP proxy.
type Proxy struct {
	// The proxy's URL for http.
	HTTP string `json:"http,omitempty"`
	// The proxy's URL for https.
	HTTPS string `json:"https,omitempty"`
	// Names and ranges to reach directly, beside loopback and the cluster's own.
	NoProxy []string `json:"noProxy,omitempty"`
}

// Filesystem is what a disk or partition holds.
type Filesystem string

// The contents of a disk or partition.
const (
	Ext4    Filesystem = "ext4"
	XFS     Filesystem = "xfs"
	Btrfs   Filesystem = "btrfs"
	SwapFS  Filesystem = "swap"
	RawDisk Filesystem = "raw"
)

// Volume is the use of a whole disk or of a partition.
type Volume struct {
	// ext4, xfs, btrfs, swap or raw. The default is ext4 with a mount, else raw.
	Filesystem Filesystem `json:"filesystem,omitempty"`
	// Where to mount it.
	Mount string `json:"mount,omitempty"`
	// Whether it goes into /etc/fstab, by UUID, and so comes back after a restart. The default is true.
	Fstab *bool `json:"fstab,omitempty"`
}

// Disk is a data disk. It has partitions, or is used whole.
type Disk struct {
	// The size of a disk that the provider makes. It can grow, and never shrink.
	Size Quantity `json:"size,omitempty"`
	// The cloud's kind of disk, such as gp3 or maxiops.
	Type string `json:"type,omitempty"`
	// Whether the cloud encrypts it. EC2 and UpCloud encrypt a new disk by default, and leave one that exists as it is.
	Encrypted *bool `json:"encrypted,omitempty"`
	// Whether a disk that the provider makes outlives its machine and the cluster, and passes to a replacement. The default is true.
	Keep *bool `json:"keep,omitempty"`
	// Settings that only EC2 has.
	EC2 EC2Disk `json:"ec2,omitzero"`
	// The disk of an existing host, by a path that does not change at boot, such as one under /dev/disk/by-id.
	Device string `json:"device,omitempty"`
	// Allows formatting a disk that holds data which Strake did not put there.
	Wipe bool `json:"wipe,omitempty"`
	// Partitions, by name.
	Partitions map[string]Partition `json:"partitions,omitempty"`

	Volume
}

// Partition is a part of a disk.
type Partition struct {
	// Its size. One partition may leave it out, and takes the rest of the disk.
	Size Quantity `json:"size,omitempty"`

	Volume
}

// Service is a named unit of work on a host, done in this order: packages, files, script, units. It is done again
// when its content changes or its check fails.
type Service struct {
	// Services that come first.
	After []string `json:"after,omitempty"`
	// Packages to install with apt.
	Packages []string `json:"packages,omitempty"`
	// Files, by absolute path.
	Files map[string]File `json:"files,omitempty"`
	// A bash script, run as root.
	Script string `json:"script,omitempty" strake:"multiline"`
	// systemd units to enable and start.
	Units []string `json:"units,omitempty"`
	// A bash script that changes nothing, and fails when the service needs doing again. Each plan runs it.
	Check string `json:"check,omitempty" strake:"multiline"`
	// Running work would notice it. On a node that has joined, it then runs in that node's turn, after a drain.
	// Its script may reboot the machine.
	Disruptive *bool `json:"disruptive,omitempty"`
}

// File is a file on a host. It has exactly one of content and source.
type File struct {
	// Its text.
	Content *string `json:"content,omitempty" strake:"multiline"`
	// A local file to copy.
	Source string `json:"source,omitempty"`
	// Its permissions, in octal. The default is 0644.
	Mode string `json:"mode,omitempty"`
	// Its owner, as USER or USER:GROUP. The default is root.
	Owner string `json:"owner,omitempty"`
}
