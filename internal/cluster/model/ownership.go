package model

import (
	"fmt"
	"slices"

	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/kube/etcd"
)

// HasOurName reports whether a host that has been read is marked as this node of a cluster with this name.
func (v View) HasOurName(m *Machine) bool {
	facts := v.State(m).Facts
	return facts != nil && facts.Owner.Cluster == v.File.Name && facts.Owner.Node == m.Config.Name
}

// IsOurs reports whether a host that has been read is marked as this node of this very cluster.
func (v View) IsOurs(m *Machine) bool { return v.HasOurName(m) && v.HasOurID(m) }

// HasOurID reports whether the mark of a host that has been read fits this cluster's id.
func (v View) HasOurID(m *Machine) bool {
	id := v.State(m).Facts.Owner.ID
	// A machine that Strake made is known by its tags.
	return id == v.ID || id == "" && (!v.ExistingHosts || v.ClaimedWithoutID(m))
}

// ClaimedWithoutID reports whether the state shows that it claimed an existing host before clusters had ids.
func (v View) ClaimedWithoutID(m *Machine) bool {
	known := v.State(m)
	if !v.ExistingHosts || known.Instance.Token == "" || known.Facts != nil && known.Facts.Owner.ID != "" {
		return false
	}
	record, _ := v.Record(m.Config.Name)
	return record.Unmarked || v.LegacyLogin(known.Instance.ID) && record.Address.IsValid()
}

// Protects reports whether a node's machine and disks must stay. The file's word holds; where it has none, a mark on
// the machine or in the state does.
func (v View) Protects(n *Node) bool {
	if n.Protect != nil {
		return *n.Protect
	}
	record, _ := v.Record(n.Name)
	return record.Protect || slices.ContainsFunc(n.Machines(), func(m *Machine) bool { marked, _ := v.ProtectMark(v.State(m)); return marked })
}

// ProtectMark returns a machine's own mark, and whether that could be read. An existing host has it on its disk.
func (v View) ProtectMark(known State) (marked, read bool) {
	if !v.ExistingHosts {
		return known.Instance.Protected, known.Exists()
	}
	if known.Facts == nil || known.Facts.Owner.Cluster != v.File.Name {
		return false, false
	}
	return known.Facts.Owner.Protect, true
}

// OwnsNode reports whether the Node with a node's name is one that Strake joined. The name proves nothing.
func (v View) OwnsNode(n *Node, node kube.Node) bool {
	for _, m := range n.Machines() {
		known := v.State(m)
		sameAddress := known.Address.IsValid() && known.Address == node.InternalIP
		if known.Exists() && sameAddress || known.Facts != nil && node.MachineID != "" && known.Facts.MachineID == node.MachineID {
			// A kubelet that works on a machine where Strake has run no kubeadm was joined by hand.
			byHand := len(n.Outgoing) == 0 && known.Facts != nil && !known.Status.Began && node.Ready
			return !byHand || node.Claimed()
		}
	}
	if node.Claimed() || node.TakenOver() {
		return node.Claimed()
	}
	// What is left is an unmarked Node, whose machine is gone if it was ours.
	record, recorded := v.Record(n.Name)
	switch {
	case node.InternalIP.IsValid() && record.Address == node.InternalIP:
		return true
	case recorded && record == NodeRecord{}:
		// Only a restore makes an empty record, for a node that the backup lists as Strake's.
		return true
	}
	// A kubelet that works on another machine may have taken over a Node that was ours.
	return node.HasMetadata() && (!node.Ready || !node.InternalIP.IsValid())
}

// HasOurNode reports whether the plan saw a Node of ours with a node's name.
func (v View) HasOurNode(n *Node) bool {
	return v.API.Has(n.Name) && v.OwnsNode(n, v.API.Nodes[n.Name])
}

// OwnsEtcdMember reports whether a member that is on none of the cluster's machines is one that Strake may remove.
func (v View) OwnsEtcdMember(stale etcd.Member) bool {
	// One that never started holds no data, and is what a join that failed leaves.
	if !stale.Started {
		return true
	}
	if node, registered := v.API.Nodes[stale.Name]; registered {
		n := v.Node(stale.Name)
		return n == nil && node.Claimed() || n != nil && v.OwnsNode(n, node)
	}
	return slices.ContainsFunc(v.Nodes, func(n *Node) bool {
		record, recorded := v.Record(n.Name)
		return recorded && (n.Name == stale.Name || stale.PeerAddress.IsValid() && record.Address == stale.PeerAddress)
	})
}

// ForeignNodeError is that of a Node which has the name of one of the file's, and which Strake did not join.
func ForeignNodeError(node kube.Node) error {
	where := "no known machine"
	if node.InternalIP.IsValid() {
		where = node.InternalIP.String()
	}
	return fmt.Errorf("the cluster has a Node %s that Strake did not join, on %s. Give the file's node another name, "+
		"or, if that Node is not needed, remove it with `kubectl drain %[1]s` and `kubectl delete node %[1]s`", node.Name, where)
}
