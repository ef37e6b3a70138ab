// Package probe finds out whether packets pass between two nodes, before Kubernetes depends on that.
//
// Each node sends to the other and reports what arrives through its own firewall. So a probe needs no ICMP, no port but
// those that it tests, and no running server. It writes nothing, and ends with its SSH session.
package probe

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/strake-k8s/strake/internal/node/probe/agent"
	"github.com/strake-k8s/strake/internal/node/rpc"
)

// Node is one end of a probe.
type Node struct {
	Name    string
	Address netip.Addr
	Caller  rpc.Caller
	// Ports are those at which the other node must reach this one.
	Ports []Port
}

// Port is a port that a cluster needs.
type Port struct {
	Number int
	// Purpose completes "which ... needs".
	Purpose string
	// Tunnel marks the UDP port of a pod network, which must pass packets of full size. Any other port is TCP.
	Tunnel bool
	// Listening marks a TCP port whose server runs already, so that its replies must come back too.
	Listening bool
}

// Options tune a probe.
type Options struct {
	// PodMTU is the MTU that the file gives pods, or 0 if it follows the nodes' interfaces.
	PodMTU int
	// MTUField names the field that sets PodMTU, if the pod network has one.
	MTUField string

	// interval replaces the time between rounds.
	interval time.Duration
}

// BlockedError says that packets do not pass. Any other error means that the probe could not tell.
type BlockedError struct{ error }

const (
	// Rounds are counted once both nodes have sent, so a slow node does not pass for a blocked one.
	rounds   = 25
	interval = 200 * time.Millisecond
	// overhead is what VXLAN adds to a pod's packet.
	overhead = 50
	smallest = 100
)

// commonMTUs are tried beside the full size, to tell the user what would pass.
var commonMTUs = []int{9000, 8950, 1500, 1492, 1480, 1460, 1450, 1420, 1400, 1380, 1350, 1300, 1280, 1200, 1000, 626, smallest}

// Between probes both directions between two nodes. It returns as soon as all has arrived.
func Between(ctx context.Context, a, b Node, options Options) error {
	if options.interval == 0 {
		options.interval = interval
	}
	x := begin(ctx, a, b)
	size, err := x.run(options)
	x.end()
	if err != nil {
		return err
	}
	var problems, doubts []error
	for _, ends := range x.directions() {
		found, doubt := explain(ctx, ends[0], ends[1], size, options)
		problems, doubts = append(problems, found...), append(doubts, doubt)
	}
	if len(problems) > 0 {
		return &BlockedError{errors.Join(problems...)}
	}
	return errors.Join(doubts...)
}

// run sends until all has arrived or the rounds are over, and returns the size that the tunnel has to pass.
func (x *exchange) run(options Options) (size int, err error) {
	a, b := x.ends[0], x.ends[1]
	if err := x.await(nil, func() bool { return a.ready && b.ready }); err != nil {
		return 0, err
	}
	for _, ends := range x.directions() {
		if ends[0].mtu == 0 {
			return 0, &BlockedError{fmt.Errorf("%s has no route to %s: give the nodes addresses at which they reach each other, "+
				"with privateAddress or network.cidr", ends[0], ends[1])}
		}
	}
	// TCP between two pods keeps to the smaller of their MTUs.
	size = min(a.mtu, b.mtu)
	if options.PodMTU > 0 {
		size = min(size, options.PodMTU+overhead)
	}
	passed := func() bool { return len(missing(a, b, size))+len(missing(b, a, size)) == 0 }
	for round := 1; round <= rounds && !passed(); round++ {
		a.send(packetsTo(b, size))
		b.send(packetsTo(a, size))
		err := x.await(nil, func() bool { return a.sent == round && b.sent == round })
		if err == nil {
			err = x.await(time.After(options.interval), passed)
		}
		if err != nil {
			return 0, err
		}
	}
	return size, nil
}

func packetsTo(to *end, size int) (packets []agent.Packet) {
	for _, port := range to.Ports {
		if !port.Tunnel {
			packets = append(packets, agent.Packet{Kind: agent.TCP, Port: port.Number})
			continue
		}
		packets = append(packets, agent.Packet{Kind: agent.UDP, Port: port.Number, Size: size})
		for _, smaller := range commonMTUs {
			if smaller < size {
				packets = append(packets, agent.Packet{Kind: agent.UDP, Port: port.Number, Size: smaller})
			}
		}
	}
	return packets
}

// missing returns the ports of to that from has not been shown to reach.
func missing(from, to *end, size int) []Port {
	return slices.DeleteFunc(slices.Clone(to.Ports), func(port Port) bool {
		if port.Tunnel {
			return to.largest[port.Number] >= size
		}
		// Behind source NAT a connection comes from another address, and its reply shows that it arrived. A rule that rejects
		// can reply too, but lets no connection in.
		if from.answered[port.Number] && to.open[port.Number] {
			return true
		}
		return to.called[port.Number] && (!port.Listening || from.answered[port.Number])
	})
}
