package v1

// Access says who may reach a cluster on a cloud. Each entry is an address, a CIDR, or a range as FIRST-LAST.
type Access struct {
	// Sources that may reach the Kubernetes API. Without any, only the nodes can. A managed cluster requires it.
	API []string `json:"api,omitempty"`
	// Sources that may reach sshd. Strake itself has to be among them, or its bastion. Required where it has machines.
	SSH []string `json:"ssh,omitempty"`
}

// Protocol is an IP protocol.
type Protocol string

// The protocols of a firewall rule.
const (
	TCP  Protocol = "tcp"
	UDP  Protocol = "udp"
	ICMP Protocol = "icmp"
	// AnyProtocol takes no ports.
	AnyProtocol Protocol = "all"
)

// Options lists the protocols.
func (Protocol) Options() []string { return options(TCP, UDP, ICMP, AnyProtocol) }

// Rule lets traffic in to a node.
type Rule struct {
	// tcp (the default), udp, icmp or all.
	Protocol Protocol `json:"protocol,omitempty"`
	// A port, or a range as FIRST-LAST. Required for tcp and udp.
	Ports Ports `json:"ports,omitempty"`
	// The sources, written as under access.
	From []string `json:"from"`
}

// LoadBalancer forwards a TCP port to nodes. It has pools, nodes or both. It admits the sources that their firewall
// admits at the target port.
type LoadBalancer struct {
	// The port that it listens on.
	Port int `json:"port"`
	// The port on the nodes. The default is port.
	TargetPort int `json:"targetPort,omitempty"`
	// Pools whose nodes it forwards to.
	Pools []string `json:"pools,omitempty"`
	// Nodes that it forwards to.
	Nodes []string `json:"nodes,omitempty"`
}

// Scale is the range in which an autoscaler may keep a pool.
type Scale struct {
	// The fewest nodes.
	Min int `json:"min"`
	// The most nodes.
	Max int `json:"max"`
}

// Arch is a processor architecture.
type Arch string

// The architectures. amd64 and aarch64 are read as the same.
const (
	X8664 Arch = "x86_64"
	ARM64 Arch = "arm64"
)

// Options lists the architectures, under both of their names.
func (Arch) Options() []string { return options(X8664, ARM64, "amd64", "aarch64") }

// Canonical returns the name that the constants have.
func (a Arch) Canonical() Arch {
	switch a {
	case "amd64":
		return X8664
	case "aarch64":
		return ARM64
	default:
		return a
	}
}
