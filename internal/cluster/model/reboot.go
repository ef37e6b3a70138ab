package model

import "github.com/strake-k8s/strake/internal/engine"

// RebootRequest says which nodes to reboot.
type RebootRequest struct {
	// Names are those of nodes and of pools.
	Names []string
	All   bool
	// IfRequired leaves out the nodes whose packages have not asked for it.
	IfRequired bool
	// Started are the machines that the partial plan before this one has started, which was their reboot.
	Started []engine.Address
}

// Reboot drains a node, reboots its machine, and ends when the node works again.
type Reboot struct {
	op
	Node *Node
	// Done says that the machine has booted already, and only the wait for the node is left.
	Done bool
}

// RebootAddress is that of a node's reboot in a plan.
func RebootAddress(node string) engine.Address { return engine.At("reboot", node) }

// InService reports whether a machine was seen to be a whole node of a cluster whose API answers.
func (v View) InService(m *Machine) bool {
	if v.API == nil || !m.Observed.Status.Joined() {
		return false
	}
	_, inEtcd := v.API.Etcd.At(m.Observed.Address)
	return inEtcd || !m.Config.ControlPlane()
}
