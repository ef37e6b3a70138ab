// Package agent is one end of a probe, as it runs on a node.
package agent

import (
	"net/netip"
	"time"

	"github.com/strake-k8s/strake/internal/node/rpc"
)

// Timeout limits each call.
const Timeout = 30 * time.Second

var (
	// Exchange is a conversation. Each JSON value of its stream is a round, a list of Packets to send, and each of its
	// notes is a Report in JSON. It ends with its stream.
	Exchange = rpc.Method[Request, rpc.None]{Name: "probe.exchange", Step: "probe the network", ReadOnly: true, Timeout: Timeout}
	// ReadFirewall looks for what may drop packets.
	ReadFirewall = rpc.Method[rpc.None, Firewall]{Name: "probe.firewall", Step: "read the firewall", ReadOnly: true, Timeout: Timeout}
)

// Request names the two ends.
type Request struct {
	Own, Peer netip.Addr
	// Nonce marks the UDP packets of both.
	Nonce uint32
}

// Kind is a kind of packet.
type Kind string

// Only TCP and UDP can be sent.
const (
	// TCP is the first packet of a connection from the peer.
	TCP Kind = "tcp"
	// AnyTCP is the first packet of a connection from any address.
	AnyTCP Kind = "any-tcp"
	// Reply is the peer's answer to a connection, with the port that answers.
	Reply Kind = "reply"
	UDP   Kind = "udp"
)

// Packet is one to send, or one that has arrived.
type Packet struct {
	Kind Kind
	Port int
	// Size is that of a UDP packet, with its IP header.
	Size int `json:",omitempty"`
}

// Report tells one event.
type Report struct {
	// Ready comes first, with the MTU of the route to the peer, or 0 if there is none.
	Ready bool `json:",omitempty"`
	MTU   int  `json:",omitempty"`
	// Sent answers a round.
	Sent bool `json:",omitempty"`
	// Arrived is told once for each distinct Packet.
	Arrived Packet `json:",omitzero"`
}

// Firewall is what a node can tell of its own.
type Firewall struct {
	UFW, Firewalld, Calico bool
	// Rules are the policies and rules of iptables' INPUT and OUTPUT chains that drop or reject.
	Rules []string
	// DroppingHooks has "input" or "output" for each nftables chain there whose policy is drop.
	DroppingHooks []string
}
