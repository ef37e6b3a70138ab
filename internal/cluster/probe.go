package cluster

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/node/podnet"
	"github.com/strake-k8s/strake/internal/node/probe"
)

// thoroughProbes is how many workers of one apply are probed against every control plane. Later ones get one control
// plane each, in turn, so that a large cluster does not queue for the control planes' SSH sessions.
const thoroughProbes = 16

// prober remembers an apply's probes, to spread them over the nodes.
type prober struct {
	workers atomic.Int64
	// lastWorker is the latest to have reached the control planes. It is prepared, so its firewall is as it will stay.
	lastWorker atomic.Pointer[site]
}

// probeControlPlanes probes between each two of the control planes that start together.
func (w *world) probeControlPlanes(ctx context.Context, step *engine.Step, planes []*site) error {
	return each(ctx, planes, func(ctx context.Context, s *site) error {
		return w.probe(ctx, step, s, planes[:slices.Index(planes, s)])
	})
}

// probeNewNode probes between a node and the control planes, and between it and one worker.
func (w *world) probeNewNode(ctx context.Context, step *engine.Step, s *site) error {
	if err := w.probe(ctx, step, s, w.controlPlanesToProbe(s)); err != nil {
		return err
	}
	return w.probe(ctx, step, s, w.workerToProbe(s))
}

func (w *world) controlPlanesToProbe(s *site) []*site {
	planes := filter(sitesOf(w.followed), func(other *site) bool {
		v := other.get()
		return other != s && other.node.ControlPlane() && (v.status.Done || v.standing)
	})
	// A control plane may be leaving because of its network.
	if staying := filter(planes, func(other *site) bool { return !w.isOutgoing(other) }); len(staying) > 0 {
		planes = staying
	}
	if s.node.ControlPlane() || len(planes) == 0 {
		return planes
	}
	if n := int(w.prober.workers.Add(1)); n > thoroughProbes {
		return []*site{planes[n%len(planes)]}
	}
	return planes
}

// workerToProbe returns at most one: the worker that came before s in this apply, or else one that is Ready and stays.
func (w *world) workerToProbe(s *site) []*site {
	if !s.node.ControlPlane() {
		if last := w.prober.lastWorker.Swap(s); last != nil && last != s {
			return []*site{last}
		}
	}
	if w.api == nil {
		return nil
	}
	for _, m := range w.members {
		if m.managed() && !m.ControlPlane() && m.site != s && len(m.outgoing) == 0 && w.api.nodes[m.Name].Ready && m.site.get().status.Joined() {
			return []*site{m.site}
		}
	}
	return nil
}

// probe fails only on evidence that packets are lost. A peer that cannot be asked must not keep a node from joining.
func (w *world) probe(ctx context.Context, step *engine.Step, s *site, peers []*site) error {
	return each(ctx, peers, func(ctx context.Context, peer *site) error {
		err := w.probePair(ctx, s, peer)
		if _, blocked := errors.AsType[*probe.BlockedError](err); err == nil || blocked || ctx.Err() != nil {
			return err
		}
		step.Notef("the network between %s and %s was not probed: %v", s.node.Name, peer.node.Name, err)
		return nil
	})
}

func (w *world) probePair(ctx context.Context, a, b *site) error {
	k := w.File.Kubernetes
	var nodes [2]probe.Node
	var conns [2]node.Node
	for i, pair := range [][2]*site{{a, b}, {b, a}} {
		s, v := pair[0], pair[0].get()
		conn, err := w.connect(ctx, s)
		if err != nil {
			return err
		}
		ports := neededPorts(k, pair[1].node.ControlPlane(), s.node.ControlPlane(), v.status.Joined())
		nodes[i], conns[i] = probe.Node{Name: s.node.Name, Address: v.address, Ports: ports}, conn
	}
	options := probe.Options{PodMTU: k.VXLAN.MTU}
	if k.CNI == v1.CNIVXLAN {
		options.MTUField = "kubernetes.vxlan.mtu"
	}
	return conns[0].Probe(ctx, nodes[0], conns[1], nodes[1], options)
}

// neededPorts returns the ports at which one node has to reach another, which may have joined already.
func neededPorts(k v1.Kubernetes, fromControlPlane, toControlPlane, joined bool) []probe.Port {
	var ports []probe.Port
	if toControlPlane {
		ports = append(ports, probe.Port{Number: kubeadm.APIPort, Purpose: "the API", Listening: joined})
	}
	if toControlPlane && fromControlPlane {
		ports = append(ports, probe.Port{Number: 2379, Purpose: "etcd"}, probe.Port{Number: 2380, Purpose: "etcd"})
	}
	if fromControlPlane {
		ports = append(ports, probe.Port{Number: 10250, Purpose: "the kubelet"})
	}
	tunnel := probe.Port{Purpose: "the pod network", Tunnel: true}
	switch k.CNI {
	case v1.CNIVXLAN:
		tunnel.Number = k.VXLAN.UDPPort()
	case v1.CNICilium, v1.CNIFlannel:
		tunnel.Number = 8472
	case v1.CNICalico:
		ports = append(ports, probe.Port{Number: 5473, Purpose: "Calico's Typha"})
		// A running Calico drops VXLAN from hosts that are not nodes yet.
		if !joined {
			tunnel.Number = probe.CalicoPort
		}
	}
	if tunnel.Number != 0 {
		ports = append(ports, tunnel)
	}
	return ports
}

// warnOfNewTunnelPort tells of the one change to the pod network's agent that pods notice.
func (p *planner) warnOfNewTunnelPort() {
	for _, r := range p.resources {
		if r.Action == engine.Update && r.Address.Kind() == "podnet" &&
			slices.ContainsFunc(r.Fields, func(f engine.Field) bool { return f.Path == podnet.PortField }) {
			p.warnf("the pod network's port changes to %d/udp, and pods on two nodes cannot reach each other until both have it. "+
				"Allow it in any firewall of your own first", p.File.Kubernetes.VXLAN.UDPPort())
			return
		}
	}
}
