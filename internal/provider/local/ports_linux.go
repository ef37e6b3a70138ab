package local

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/local/network"
)

// portsView is what a plan has to know about this computer's ports.
type portsView struct {
	published network.Published
	refusal   error
	warnings  []string
}

// wantedPorts returns the NodePort for each port. A stopped cluster leaves its ports to others.
func (l *local) wantedPorts() map[uint16]uint16 {
	wanted := map[uint16]uint16{}
	for port, to := range portsOf(l.cluster) {
		if !l.cluster.Stopped {
			wanted[parsePort(port)] = uint16(to)
		}
	}
	return wanted
}

// portsAddress is the API's. A control plane that works holds it, so no rule has to change when a node is lost.
func (l *local) portsAddress(subnet netip.Prefix) netip.Addr {
	if spare := spareAddresses(l.cluster, subnet); len(spare) > 0 {
		return cmp.Or(l.cluster.APIAddress(), spare[0])
	}
	return l.cluster.APIAddress()
}

func (l *local) published(subnet netip.Prefix) network.Published {
	published := network.Published{}
	for port, to := range l.wantedPorts() {
		published[port] = netip.AddrPortFrom(l.portsAddress(subnet), to)
	}
	return published
}

func (l *local) readPorts() (portsView, error) {
	loopback, err := l.network(nil).ReadLoopback()
	view := portsView{published: loopback.Own}
	for _, port := range slices.Sorted(maps.Keys(l.wantedPorts())) {
		_, ours := loopback.Own[port]
		switch other := loopback.Others[port]; {
		case other != "":
			view.refusal = errors.Join(view.refusal,
				fmt.Errorf("the port %d in provider.local.ports belongs to the cluster %s: choose another, or stop that cluster", port, other))
		case !network.Listens(port):
		case ours:
			view.warnings = append(view.warnings, fmt.Sprintf("a program listens on the port %d, but 127.0.0.1:%[1]d leads to this cluster", port))
		default:
			view.refusal = errors.Join(view.refusal, fmt.Errorf("the port %d in provider.local.ports is in use on this computer: "+
				"choose another, or end the program that `ss -ltnp sport = %[1]d` shows", port))
		}
	}
	return view, err
}

// deadEndWarnings is for a cluster whose control planes run without the API's address.
func (l *local) deadEndWarnings(on *networkRecord, controlPlanes []network.Port) []string {
	if on == nil || len(controlPlanes) == 0 || len(l.wantedPorts()) == 0 {
		return nil
	}
	address := l.portsAddress(on.Subnet)
	if slices.ContainsFunc(controlPlanes, func(port network.Port) bool { return port.Holds(address) }) {
		return nil
	}
	return []string{fmt.Sprintf("provider.local.ports lead to %s, which no control plane holds now. "+
		"If this cluster has never had one address for its API, set kubernetes.apiServer.address", address)}
}

// publish looks again, since a port may have been taken after the plan. The caller holds the lock.
func (l *local) publish(record *networkRecord) error {
	view, err := l.readPorts()
	if err := cmp.Or(err, view.refusal); err != nil {
		return err
	}
	return l.network(record).Publish()
}

// withPorts adds the ports that differ from the file to the network's change.
func (l *local) withPorts(diff engine.Diff, have network.Published) engine.Diff {
	show := func(nodePort uint16) string {
		if nodePort == 0 {
			return ""
		}
		return fmt.Sprint("NodePort ", nodePort)
	}
	want := l.wantedPorts()
	var lost []string
	for _, port := range slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(have)), maps.Keys(want))))) {
		from, to := have[port].Port(), want[port]
		if from == to {
			continue
		}
		diff.Fields = append(diff.Fields, engine.Field{Path: fmt.Sprint("ports.", port), From: show(from), To: show(to)})
		if to == 0 {
			lost = append(lost, fmt.Sprint("127.0.0.1:", port))
		}
		if diff.Action == engine.None || diff.Reason == network.PortsDrift {
			diff.Action, diff.Reason = engine.Update, "this computer's ports are not as the file says"
		}
	}
	if len(lost) > 0 {
		diff.Disruption = "ends connections to " + strings.Join(lost, ", ")
	}
	return diff
}
