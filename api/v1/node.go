package v1

// Role is what a pool's nodes do.
type Role string

// The roles.
const (
	RoleControlPlane Role = "control-plane"
	RoleWorker       Role = "worker"
)

// Pool is a group of alike nodes. It has exactly one of count and nodes.
type Pool struct {
	// control-plane or worker. The default is worker.
	Role Role `json:"role,omitempty"`
	// That many nodes, named CLUSTER-POOL-N from 1.
	Count *int `json:"count,omitempty"`
	// Nodes by name.
	Nodes map[string]Node `json:"nodes,omitempty"`
	// How many of the pool's workers may be disrupted at once. The default is 1.
	MaxUnavailable int `json:"maxUnavailable,omitempty"`
	// Whether ordinary pods run on these control planes. The default is true only in a cluster with no worker.
	Schedulable *bool `json:"schedulable,omitempty"`
	// The range that an autoscaler may keep the pool in. A count within it is no drift.
	Scale *Scale `json:"scale,omitempty"`
	// Settings that only EKS has.
	EKS EKSPool `json:"eks,omitzero"`
	// Settings that only DECORT has.
	DECORT DECORTPool `json:"decort,omitzero"`

	Settings
}

// Node is one named node.
type Node struct {
	// The name or IP address at which SSH reaches an existing host.
	Address string `json:"address,omitempty"`
	// The IP address that Kubernetes and the other nodes use.
	PrivateAddress string `json:"privateAddress,omitempty"`
	// The host name. The default is the node's name, which is always its name in Kubernetes.
	Hostname string `json:"hostname,omitempty"`
	// More names for this node. Every node of the cluster resolves them.
	ExtraHostnames []string `json:"extraHostnames,omitempty"`

	Settings
}

// Settings are what a node takes from itself, then its pool, then defaults. Maps and nested settings are merged key
// by key; a list, a user, a rule, a disk, a mount or a service is taken whole from the nearest place that sets it.
type Settings struct {
	// The operating system. Without it, a new machine gets debian-13 and an existing one keeps what it has.
	Image string `json:"image,omitempty"`
	// The size of a new machine.
	Machine Machine `json:"machine,omitzero"`
	// The cloud's tags or labels for the machine and its disks. Those under defaults also go on all else that is made.
	Tags map[string]string `json:"tags,omitempty"`
	// Rules of the cloud's firewall, by name, beside those for access and for Kubernetes.
	Firewall map[string]Rule `json:"firewall,omitempty"`
	// A cloud-config document or a script for the machine's first boot, beside Strake's own.
	UserData string `json:"userData,omitempty" strake:"multiline"`
	// Settings that only EC2 has.
	EC2 EC2Node `json:"ec2,omitzero"`
	// How Strake reaches the machine. The top-level ssh supplies what is not set here.
	SSH SSH `json:"ssh,omitzero"`
	// How Strake tells that the machine is up.
	Liveness Liveness `json:"liveness,omitzero"`
	// Makes any plan fail that would delete or replace the node.
	Protect *bool `json:"protect,omitempty"`
	// Leaves the node exactly as it is. Strake does not contact it.
	Skip *bool `json:"skip,omitempty"`

	// Labels of the Node object.
	Labels map[string]string `json:"labels,omitempty"`
	// Annotations of the Node object.
	Annotations map[string]string `json:"annotations,omitempty" strake:"multiline"`
	// Taints of the Node object, as KEY[=VALUE]:EFFECT.
	Taints []string `json:"taints,omitempty"`

	// Fields of KubeletConfiguration, merged over kubernetes.kubeadm.kubelet.
	Kubelet Object `json:"kubelet,omitempty"`
	// A time zone such as Europe/Madrid. By default the host's is left alone.
	TimeZone string `json:"timeZone,omitempty"`
	// Resolvers and domains. By default the host's are left alone.
	DNS DNS `json:"dns,omitzero"`
	// Accounts, by name, that get public keys. A missing account is created.
	Users map[string]User `json:"users,omitempty"`
	// off (the default) turns off all swap but that of disks in this file, now and at boot. keep leaves it on.
	Swap Swap `json:"swap,omitempty"`
	// Kernel modules to load, beside those that Kubernetes needs.
	Modules []string `json:"modules,omitempty"`
	// Kernel settings, beside those that Kubernetes needs.
	Sysctls map[string]string `json:"sysctls,omitempty"`
	// Mirrors' URLs for containerd, by the registry that they stand for.
	RegistryMirrors map[string][]string `json:"registryMirrors,omitempty"`
	// Logins and CAs for containerd, by the host of a registry or of a mirror.
	Registries map[string]Registry `json:"registries,omitempty"`
	// An HTTP proxy for apt, downloads and containerd.
	Proxy Proxy `json:"proxy,omitzero"`
	// Data disks, by name.
	Disks map[string]Disk `json:"disks,omitempty"`
	// Folders of this computer, by the path at which a local machine has each.
	Mounts map[string]Mount `json:"mounts,omitempty"`
	// Host services, by name.
	Services map[string]Service `json:"services,omitempty"`
}

// Mount is a folder of this computer that a local machine shares. Pods reach it as a hostPath volume.
type Mount struct {
	// The folder, which must exist.
	Source string `json:"source"`
	// Keeps the machine and all of its pods from writing to it.
	ReadOnly bool `json:"readOnly,omitempty"`
}

// Machine is the size of a machine.
type Machine struct {
	// The cloud's name for a size, such as t3.medium or 2xCPU-4GB, in place of cpu and memory.
	Type string `json:"type,omitempty"`
	// Processor cores, such as 2 or 500m.
	CPU Quantity `json:"cpu,omitempty"`
	// Memory, such as 4Gi.
	Memory Quantity `json:"memory,omitempty"`
	// x86_64 (the default, unless type says otherwise) or arm64.
	Arch Arch `json:"arch,omitempty"`
	// The size of the system's disk.
	RootDisk Quantity `json:"rootDisk,omitempty"`
	// Whether it runs on spare capacity, which the cloud may take back.
	Spot *bool `json:"spot,omitempty"`
}
