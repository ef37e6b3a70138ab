package host

import (
	"net/netip"
	"time"
)

// Facts are what Observe found on a host.
type Facts struct {
	// System and Release are ID and VERSION_ID of os-release: debian, 12.
	System, Release string
	// Arch is amd64, arm64, or the kernel's name for any other.
	Arch string
	// Container marks a machine that shares its kernel.
	Container           bool
	Hostname, MachineID string
	// Owner is zero on a host that no cluster has claimed.
	Owner Owner
	// ResolvConf is the resolver file for the kubelet. It is PodResolvConf on every host.
	ResolvConf string
	// Memory is in bytes.
	Memory int64
	Cores  int
	// Skew is how far the host's clock is known to be ahead of this computer's.
	Skew      time.Duration
	Addresses []Address
	Routes    []Route
	// Sections holds what each Section printed, by its name.
	Sections map[string]string
}

// Owner is the mark of the cluster that a host belongs to.
type Owner struct {
	Cluster string `json:"cluster"`
	Node    string `json:"node"`
}

// Address is one of a host's own IP addresses. Device is empty where the host does not tell.
type Address struct {
	IP     netip.Addr
	Device string
}

// Route is one entry of a host's routing table.
type Route struct {
	To     netip.Prefix
	Device string
}
