package sandbox

import (
	"errors"
	"net/netip"
)

// The addresses of the sandbox's command, as machines see it. Its connections come from Client unless they are bound
// to Outsider, which no example allows.
const (
	Client   = "198.51.100.7"
	Outsider = "192.0.2.5"
)

// ErrPending means that what was asked for is under way.
var ErrPending = errors.New("still under way")

// Machines stands behind simulated servers and load balancers. A simulator says how each should be, whole, whenever
// that may have changed. No method waits or calls back, so a simulator can hold its lock.
type Machines interface {
	// Real reports whether anything boots. If not, the other methods do nothing, and need not be called.
	Real() bool

	SetServer(Server)
	// RemoveServer keeps the contents of its disks.
	RemoveServer(id string)
	// RemoveDisk erases a disk that no server has any more.
	RemoveDisk(id string)
	// Converged returns nil once a server is as it was last set, or gone; until then ErrPending, or what went wrong.
	// A server counts as started before its cloud-init has run, as on a cloud.
	Converged(id string) error

	SetBalancer(Balancer)
	RemoveBalancer(id string)
	// Healthy reports whether a balancer's last check reached a target.
	Healthy(id string, target netip.AddrPort) bool
}

// Server is a machine. Only IPv4 is real: IPv6 addresses and ranges are passed over.
type Server struct {
	// ID, like a disk's, is made of letters, digits and hyphens.
	ID      string
	Running bool

	// Hostname, User, Keys and UserData are read at the first boot. User is the image's default account, "admin" or
	// "ubuntu", and Keys are those that the cloud's metadata gives it. UserData is not in base64.
	Hostname string
	User     string
	Keys     []string
	UserData []byte

	// Interfaces are attached, changed and detached while the server runs. Its default route is chosen at each start.
	Interfaces []Interface
	// Disks leave out the root disk. They are attached, grown and detached while the server runs.
	Disks []Disk
}

// Internet is the Network of an interface that has a public address as its own, as on UpCloud.
const Internet = "internet"

// Interface is a network interface. The default route goes by the first that has a public address, or else the first.
type Interface struct {
	// Network is any id, such as a VPC's. Interfaces with the same one reach each other, and ranges may overlap
	// between networks.
	Network string
	// Address has the length of the whole network's range: 10.0.1.5/16 in a VPC. On the Internet it is a /32.
	Address netip.Prefix
	// Public, if valid, is translated to and from Address outside the machine, as on EC2.
	Public netip.Addr
	// Firewall is enforced outside the machine. The zero value lets everything through.
	Firewall Firewall
}

// Firewall is a list of rules for each direction. The first that matches decides, and without one a packet passes.
type Firewall struct {
	// Stateful lets through the rest of a connection that the rules let begin.
	Stateful bool
	In, Out  []Rule
}

// Rule matches packets. A field that is left out matches all, so Rule{Drop: true} ends a list that denies by default.
type Rule struct {
	Drop bool
	// Protocol is an IP protocol's number: 1 for ICMP, 6 for TCP, 17 for UDP.
	Protocol                      uint8
	Source, Destination           Addresses
	SourcePorts, DestinationPorts Ports
}

// Addresses is a range with both of its ends.
type Addresses struct{ First, Last netip.Addr }

// Within returns the addresses of a prefix.
func Within(prefix netip.Prefix) Addresses {
	first := prefix.Masked().Addr()
	raw := first.AsSlice()
	for bit := prefix.Bits(); bit < first.BitLen(); bit++ {
		raw[bit/8] |= 0x80 >> (bit % 8)
	}
	last, _ := netip.AddrFromSlice(raw)
	return Addresses{first, last}
}

// Ports is a range with both of its ends, for TCP or UDP.
type Ports struct{ First, Last uint16 }

// Disk is a volume. Its contents go with its ID, from one server to the next.
type Disk struct {
	ID string
	// Link is its name under /dev/disk/by-id: "nvme-Amazon_Elastic_Block_Store_vol0123", "virtio-0123456789ab4cde8f01".
	Link  string
	Bytes int64
}

// Balancer is a TCP load balancer. Targets see connections come from its private address.
type Balancer struct {
	ID string
	// Hostname resolves for the sandbox's command, to the public address. It should end in .invalid.
	Hostname string
	// Interface is its place on the targets' network, with its Public address and its own Firewall.
	Interface Interface
	// Listeners are the targets, by the port that leads to them.
	Listeners map[uint16][]netip.AddrPort
}

type noMachines struct{}

func (noMachines) Real() bool                          { return false }
func (noMachines) SetServer(Server)                    {}
func (noMachines) RemoveServer(string)                 {}
func (noMachines) RemoveDisk(string)                   {}
func (noMachines) Converged(string) error              { return nil }
func (noMachines) SetBalancer(Balancer)                {}
func (noMachines) RemoveBalancer(string)               {}
func (noMachines) Healthy(string, netip.AddrPort) bool { return true }
