package ops

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/node/probe"
)

// thoroughProbes is how many workers of one apply are probed against every control plane. Later ones get one control
// plane each, in turn, so that a large cluster does not queue for the control planes' SSH sessions.
const thoroughProbes = 16

// prober remembers an apply's probes, to spread them over the nodes.
type prober struct {
	workers atomic.Int64
	// lastWorker is the latest to have reached the control planes. It is prepared, so its firewall is as it will stay.
	lastWorker atomic.Pointer[model.Machine]
}

// probeControlPlanes probes between each two of the control planes that start together.
func (r *Runner) probeControlPlanes(ctx context.Context, step *engine.Step, planes []*model.Machine) error {
	return connect.Each(ctx, planes, func(ctx context.Context, m *model.Machine) error {
		return r.probe(ctx, step, m, planes[:slices.Index(planes, m)])
	})
}

// probeNewNode probes between a node and the control planes, and between it and one worker.
func (r *Runner) probeNewNode(ctx context.Context, step *engine.Step, m *model.Machine) error {
	if err := r.probe(ctx, step, m, r.controlPlanesToProbe(m)); err != nil {
		return err
	}
	return r.probe(ctx, step, m, r.workerToProbe(m))
}

func (r *Runner) controlPlanesToProbe(m *model.Machine) []*model.Machine {
	planes := model.Filter(r.WellKnownMachines(), func(other *model.Machine) bool {
		_, started := r.startedTogether.Load(other)
		return other != m && other.Config.ControlPlane() && (r.State(other).Status.Done || started)
	})
	// A control plane may be leaving because of its network.
	if staying := model.Filter(planes, func(other *model.Machine) bool { return !r.IsOutgoing(other) }); len(staying) > 0 {
		planes = staying
	}
	if m.Config.ControlPlane() || len(planes) == 0 {
		return planes
	}
	if count := int(r.prober.workers.Add(1)); count > thoroughProbes {
		return []*model.Machine{planes[count%len(planes)]}
	}
	return planes
}

// workerToProbe returns at most one: the worker that came before m in this apply, or else one that is Ready and stays.
func (r *Runner) workerToProbe(m *model.Machine) []*model.Machine {
	if !m.Config.ControlPlane() {
		if last := r.prober.lastWorker.Swap(m); last != nil && last != m {
			return []*model.Machine{last}
		}
	}
	if r.API == nil {
		return nil
	}
	for _, n := range r.Nodes {
		if n.Active() && !n.ControlPlane() && n.Current != m && len(n.Outgoing) == 0 && r.API.Nodes[n.Name].Ready && r.State(n.Current).Status.Joined() {
			return []*model.Machine{n.Current}
		}
	}
	return nil
}

// probe fails only on evidence that packets are lost. A peer that cannot be asked must not keep a node from joining.
func (r *Runner) probe(ctx context.Context, step *engine.Step, m *model.Machine, peers []*model.Machine) error {
	return connect.Each(ctx, peers, func(ctx context.Context, peer *model.Machine) error {
		err := r.probePair(ctx, m, peer)
		if _, blocked := errors.AsType[*probe.BlockedError](err); err == nil || blocked || ctx.Err() != nil {
			return err
		}
		step.Notef("the network between %s and %s was not probed: %v", m.Config.Name, peer.Config.Name, err)
		return nil
	})
}

func (r *Runner) probePair(ctx context.Context, a, b *model.Machine) error {
	k := r.File.Kubernetes
	var nodes [2]probe.Node
	var conns [2]node.Node
	for i, pair := range [][2]*model.Machine{{a, b}, {b, a}} {
		m, v := pair[0], r.State(pair[0])
		conn, err := r.Connect(ctx, m)
		if err != nil {
			return err
		}
		ports := neededPorts(k, pair[1].Config.ControlPlane(), m.Config.ControlPlane(), v.Status.Joined())
		nodes[i], conns[i] = probe.Node{Name: m.Config.Name, Address: v.Address, Ports: ports}, conn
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
