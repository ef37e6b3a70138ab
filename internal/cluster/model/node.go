package model

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/provider"
)

// Node is a node's name with the machines that have it.
type Node struct {
	config.Node

	// Current is the machine that the file wants, which may not exist yet. It is nil for a node that has left the file.
	Current *Machine
	// Outgoing are the machines to delete.
	Outgoing []*Machine
	// Diff is what the machine needs, apart from being started or stopped.
	Diff engine.Diff
	// Refusal says why the machine cannot become what the file asks. It stops only a command that would try.
	Refusal error
}

// Phase returns that of the machine which the file wants, as it was observed.
func (n *Node) Phase() Phase {
	if n.Current == nil {
		return Removed
	}
	return n.Current.Observed.Phase()
}

// Active reports whether the node is in the file and Strake may touch it.
func (n *Node) Active() bool { return n.Current != nil && !n.Skipped() }

// Machines returns all of a node's machines, the old ones first.
func (n *Node) Machines() []*Machine {
	if n.Current == nil {
		return n.Outgoing
	}
	return append(slices.Clone(n.Outgoing), n.Current)
}

// HasOutgoingControlPlane reports whether a machine to be deleted is a control plane, whatever role the node has now.
func (n *Node) HasOutgoingControlPlane() bool {
	return len(Filter(n.Outgoing, func(m *Machine) bool { return m.Config.ControlPlane() })) > 0
}

// Machine is one machine of a node. Its address in memory identifies it, also before it exists.
type Machine struct {
	// Config is the node, with the role that this machine has.
	Config config.Node
	// Observed is the machine as the plan saw it. View.State has what an apply has learnt since.
	Observed State
}

// State is what is known of a machine at one moment.
type State struct {
	// Instance has no ID until it exists, and none again once it is deleted.
	Instance provider.Machine
	// Address is the one that Kubernetes uses. It is not valid until it is known.
	Address netip.Addr
	// Facts is nil for a machine that has not been read: it is new, skipped or unreachable. Facts are shared, and never changed.
	Facts  *host.Facts
	Status kubeadm.Status
	// Unreachable says why a machine that has been set up cannot be read.
	Unreachable error
}

// Exists reports whether the provider has the machine.
func (s State) Exists() bool { return s.Instance.ID != "" }

// WithInstance returns the state with what the provider now says of the machine.
func (s State) WithInstance(instance provider.Machine) State {
	s.Instance = instance
	if instance.PrivateAddress.IsValid() {
		s.Address = instance.PrivateAddress
	}
	return s
}

// Phase is how far a node has come.
type Phase int

// A node passes through the phases from Absent to Joined in order.
const (
	// Absent has no machine yet.
	Absent Phase = iota
	// Booted has a machine that has not been read: it is new, or skipped.
	Booted
	// Blank has been read, and kubeadm has not run on it.
	Blank
	// Joining is between the start of an init or a join and its end, or has lost what that left.
	Joining
	// Joined has finished its init or join.
	Joined
	// Unreachable has been set up, and cannot be read.
	Unreachable
	// Removed has left the file.
	Removed
)

// Phase returns how far the machine has come.
func (s State) Phase() Phase {
	switch {
	case s.Unreachable != nil:
		return Unreachable
	case !s.Exists():
		return Absent
	case s.Status.Joined():
		return Joined
	case s.Status.Began:
		return Joining
	case s.Facts == nil:
		return Booted
	}
	return Blank
}

// RoleOf returns the role of a control plane, or else of a worker.
func RoleOf(controlPlane bool) v1.Role {
	if controlPlane {
		return v1.RoleControlPlane
	}
	return v1.RoleWorker
}

// MachineAddress is that of a node's machine in a plan.
func MachineAddress(node string) engine.Address { return provider.MachineAddress(node) }

// HostAddress is that of the first login to a node's machine.
func HostAddress(node string) engine.Address { return engine.At("host", node) }

// NodeAddress is that of a node's place in Kubernetes.
func NodeAddress(node string) engine.Address { return engine.At("node", node) }

// ControlPlaneAddress is that of a control plane's certificate and static pods.
func ControlPlaneAddress(node string) engine.Address { return engine.At("controlplane", node) }

// NodeMarkAddress is that of the annotation which shows a Node to be Strake's.
func NodeMarkAddress(node string) engine.Address { return engine.At("node-mark", node) }

// PoolInName returns the middle of a node's name such as CLUSTER-POOL-1: its pool, or the pool's alias.
func PoolInName(cluster, node string) string {
	rest, ours := strings.CutPrefix(node, cluster+"-")
	if cut := strings.LastIndex(rest, "-"); ours && cut > 0 {
		return rest[:cut]
	}
	return ""
}

// PoolOf returns the pool that a node's name is made from, also if that pool has been renamed.
func (r Records) PoolOf(cluster, node string) string {
	name := PoolInName(cluster, node)
	for _, pool := range slices.Sorted(maps.Keys(r.PoolAliases)) {
		if r.PoolAliases[pool] == name {
			return pool
		}
	}
	return name
}
