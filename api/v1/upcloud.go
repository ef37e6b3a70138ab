package v1

// UpCloud holds the settings of the upcloud provider.
type UpCloud struct {
	// The zone, such as fi-hel1.
	Zone string `json:"zone"`
	// UpCloud's firewall on each server's public interface.
	Firewall UpCloudFirewall `json:"firewall,omitzero"`
	// The root disks of all servers. machine.rootDisk has their size.
	RootDisk UpCloudRootDisk `json:"rootDisk,omitzero"`
	// The plan of the managed load balancers, such as production-small. The default is development.
	LoadBalancerPlan string `json:"loadBalancerPlan,omitempty"`
	// Names under loadBalancers that tell the nodes each client's address, by version 2 of the PROXY protocol.
	ProxyProtocol []string `json:"proxyProtocol,omitempty"`
	// Groups of servers to keep on separate hosts, by name. Control planes that are in none are in the group
	// control-plane, which can be given here to change its antiAffinity.
	ServerGroups map[string]UpCloudServerGroup `json:"serverGroups,omitempty"`
}

// UpCloudRootDisk holds the settings of root disks that only UpCloud has.
type UpCloudRootDisk struct {
	// Whether UpCloud encrypts them. If it is left out, new ones are encrypted and existing ones stay as they are.
	// If it is given, a server whose root disk differs is replaced.
	Encrypted *bool `json:"encrypted,omitempty"`
}

// UpCloudFirewall holds the switches of UpCloud's firewall.
type UpCloudFirewall struct {
	// Whether the rules act. The default is true. False opens every port of every server to the world.
	Enabled *bool `json:"enabled,omitempty"`
	// Drops all that comes in and that no rule allows. The default is true. With false, only SSH and the ports of
	// Kubernetes itself are closed to other sources.
	DenyInbound *bool `json:"denyInbound,omitempty"`
	// Drops all that goes out, but for replies, DNS, NTP, HTTP and HTTPS.
	DenyOutbound bool `json:"denyOutbound,omitempty"`
}

// UpCloudAntiAffinity says how hard UpCloud tries to keep servers on separate hosts.
type UpCloudAntiAffinity string

// The degrees of anti-affinity.
const (
	AntiAffinityStrict     UpCloudAntiAffinity = "strict"
	AntiAffinityBestEffort UpCloudAntiAffinity = "best-effort"
	AntiAffinityNone       UpCloudAntiAffinity = "none"
)

// Options lists the degrees.
func (UpCloudAntiAffinity) Options() []string {
	return options(AntiAffinityStrict, AntiAffinityBestEffort, AntiAffinityNone)
}

// UpCloudServerGroup is a group of servers. A server is in one at most.
type UpCloudServerGroup struct {
	// best-effort (the default), none, or strict, with which a server does not start unless it has a host to itself.
	AntiAffinity UpCloudAntiAffinity `json:"antiAffinity,omitempty"`
	// Pools whose nodes are in it.
	Pools []string `json:"pools,omitempty"`
	// Nodes that are in it.
	Nodes []string `json:"nodes,omitempty"`
}
