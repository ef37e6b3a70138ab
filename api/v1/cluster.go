// Package v1 holds the types of the cluster file. The JSON Schema and the field reference are generated from them,
// so a field's comment is its documentation.
package v1

// The values that mark a document as a cluster file.
const (
	APIVersion = "strake/v1"
	Kind       = "Cluster"
)

// Cluster is one cluster file.
type Cluster struct {
	// Always strake/v1.
	APIVersion string `json:"apiVersion"`
	// Always Cluster.
	Kind string `json:"kind"`
	// Files that are merged beneath this one, in order. Any of them may supply a required field.
	Include []string `json:"include,omitempty"`
	// The cluster's name: lower-case letters, digits and hyphens. Everything that Strake makes is tagged with it.
	Name string `json:"name"`
	// Where the machines come from. Exactly one key.
	Provider Provider `json:"provider"`
	// The network that the nodes share.
	Network Network `json:"network,omitzero"`
	// Who may reach the API and sshd. Required on a cloud that has a firewall.
	Access Access `json:"access,omitzero"`
	// How Strake reaches the machines.
	SSH SSH `json:"ssh,omitzero"`
	// Where the binaries and images come from, and how they get to the nodes.
	Bundle Bundle `json:"bundle,omitzero"`
	// The Kubernetes cluster itself. Required unless the cluster is a managed one.
	Kubernetes Kubernetes `json:"kubernetes,omitzero"`
	// Settings for every node, unless its pool or the node itself says otherwise.
	Defaults Settings `json:"defaults,omitzero"`
	// Groups of alike nodes, by name. Required unless the cluster is a managed one.
	Pools map[string]Pool `json:"pools,omitempty"`
	// The cloud's load balancers in front of nodes, by name.
	LoadBalancers map[string]LoadBalancer `json:"loadBalancers,omitempty"`
	// Helm charts and manifests to keep installed, by name.
	Addons map[string]Addon `json:"addons,omitempty"`
	// An Ansible inventory to write after each apply.
	Inventory *Inventory `json:"inventory,omitempty"`
	// When backups are made, where they go, and how they are encrypted.
	Backup Backup `json:"backup,omitzero"`
	// Where the state is kept, and how it is encrypted.
	State State `json:"state,omitzero"`
	// Stops every machine and keeps its disks. False brings the cluster back.
	Stopped bool `json:"stopped,omitempty"`
}

// Provider selects one provider and holds its settings.
type Provider struct {
	// Machines as system containers on this computer. Needs Linux and root.
	Local *Local `json:"local,omitempty"`
	// Machines that you already have, reached over SSH.
	Hosts *Hosts `json:"hosts,omitempty"`
	// Machines on Amazon EC2.
	EC2 *EC2 `json:"ec2,omitempty"`
	// A managed cluster on Amazon EKS.
	EKS *EKS `json:"eks,omitempty"`
	// Machines on UpCloud.
	UpCloud *UpCloud `json:"upcloud,omitempty"`
	// A managed cluster on a DECORT platform.
	DECORT *DECORT `json:"decort,omitempty"`
}

// Local holds the settings of the local provider.
type Local struct {
	// Whether the machines get a route out, through NAT. The default is true.
	Egress *bool `json:"egress,omitempty"`
	// NodePorts, by the TCP port of this computer's 127.0.0.1 that leads to each.
	Ports map[string]int `json:"ports,omitempty"`
}

// Hosts selects the hosts provider. Each node gives its own address.
type Hosts struct{}

// Network is the nodes' network.
type Network struct {
	// The range of the nodes' addresses. The local provider picks a free one by default. On existing hosts it selects
	// the address that Kubernetes uses where a host has several.
	CIDR string `json:"cidr,omitempty"`
}

// Source says where a bundle's contents come from.
type Source string

// The sources of a bundle.
const (
	FromUpstream Source = "upstream"
	FromPackages Source = "packages"
)

// Transfer says how a bundle gets to the nodes.
type Transfer string

// The ways for a bundle to get to the nodes.
const (
	TransferPush     Transfer = "push"
	TransferDownload Transfer = "download"
)

// Bundle says where the nodes' binaries and images come from.
type Bundle struct {
	// upstream (the default) takes Kubernetes' own releases. packages assembles the bundle from conda-forge and Debian.
	// Where this is not set, a cluster keeps the source that it has, and a new one takes STRAKE_BUNDLE_FROM.
	From Source `json:"from,omitempty"`
	// An archive from `strake bundle create -o`. With it, nothing is downloaded anywhere.
	Path string `json:"path,omitempty"`
	// push (the default) sends the bundle over SSH. download has each node fetch an upstream bundle itself.
	Transfer Transfer `json:"transfer,omitempty"`
	// Stand-ins for the upstream servers.
	Mirrors Mirrors `json:"mirrors,omitzero"`
}

// Mirrors replace the servers that an upstream bundle comes from.
type Mirrors struct {
	// A URL that stands for https://dl.k8s.io.
	Binaries string `json:"binaries,omitempty"`
	// A registry, with an optional path, that stands for registry.k8s.io.
	Images string `json:"images,omitempty"`
	// A registry, with an optional path, that stands for docker.io, quay.io and ghcr.io, where some built-in add-ons are.
	OtherImages string `json:"otherImages,omitempty"`
	// A URL that stands for https://github.com, where containerd, runc, the CNI plugins and crictl are released.
	Runtime string `json:"runtime,omitempty"`
}

// InventoryFormat is a syntax of Ansible's inventory.
type InventoryFormat string

// The syntaxes of an inventory.
const (
	InventoryINI  InventoryFormat = "ini"
	InventoryYAML InventoryFormat = "yaml"
)

// Inventory asks for an Ansible inventory with Kubespray's groups.
type Inventory struct {
	// The file to write.
	Path string `json:"path"`
	// ini or yaml. The default is yaml for a path that ends in .yaml or .yml, else ini.
	Format InventoryFormat `json:"format,omitempty"`
}

// Backup holds the settings of every backup: those on a schedule, `strake backup`, and the one that precedes an upgrade.
type Backup struct {
	// age public keys. With any, backups are encrypted to all of them.
	Recipients []string `json:"recipients,omitempty"`
	// When the control planes make a backup by themselves: cron's five fields, in UTC, such as "0 3 * * *". It needs
	// recipients, here or in state.
	Schedule string `json:"schedule,omitempty"`
	// How many scheduled backups to keep. The default is 14.
	Keep *int `json:"keep,omitempty"`
	// The folder on each control plane that scheduled backups go to, unless s3 is set. The default is /var/backups/strake.
	Folder string `json:"folder,omitempty"`
	// The bucket that scheduled backups go to.
	S3 *BackupS3 `json:"s3,omitempty"`
}

// BackupS3 is a place for backups in a bucket. On EC2 the control planes write there with their instance role. Elsewhere,
// and with an endpoint, they get the key in STRAKE_BACKUP_ACCESS_KEY_ID and STRAKE_BACKUP_SECRET_ACCESS_KEY.
type BackupS3 struct {
	// The bucket, which has to exist.
	Bucket string `json:"bucket"`
	// The bucket's region.
	Region string `json:"region"`
	// The backups are under PREFIX/NAME/. The default is strake-backups.
	Prefix string `json:"prefix,omitempty"`
	// The URL of another store with S3's API, which the control planes have to reach too.
	Endpoint string `json:"endpoint,omitempty"`
	// A profile in AWS's configuration files, with which you list and restore backups. No node gets it.
	Profile string `json:"profile,omitempty"`
	// The ARN of a role that you assume to list and restore backups. No node gets it.
	Role string `json:"role,omitempty"`
}
