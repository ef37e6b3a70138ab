package model

import (
	"fmt"
	"slices"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/provider"
)

// View answers the questions that planning and applying share. A plan asks them of the snapshot alone, and an apply of
// the snapshot with what it has learnt since.
type View struct {
	*Snapshot
	Latest
}

// Latest has the values that change during an apply.
type Latest interface {
	State(m *Machine) State
	Record(node string) (NodeRecord, bool)
	// LegacyLogin reports whether a machine is among Records.LegacyLogins, while those count.
	LegacyLogin(machineID string) bool
}

// View returns the cluster as it was observed.
func (s *Snapshot) View() View { return View{s, observed{s}} }

type observed struct{ *Snapshot }

func (observed) State(m *Machine) State { return m.Observed }

func (o observed) Record(node string) (NodeRecord, bool) {
	record, ok := o.Records.Nodes[node]
	return record, ok
}

func (o observed) LegacyLogin(id string) bool { return slices.Contains(o.Records.LegacyLogins, id) }

// Machines returns the machines that exist and may be contacted, those that stay first.
func (v View) Machines() []*Machine { return v.machinesOf(v.Nodes) }

func (v View) machinesOf(nodes []*Node) []*Machine {
	var staying, outgoing []*Machine
	for _, n := range nodes {
		if n.Active() {
			staying = append(staying, n.Current)
		}
		if !n.Skipped() {
			outgoing = append(outgoing, n.Outgoing...)
		}
	}
	return Filter(append(staying, outgoing...), func(m *Machine) bool { return v.State(m).Exists() })
}

// Staying returns those of Machines that the file still wants.
func (v View) Staying() []*Machine {
	return slices.DeleteFunc(v.Machines(), v.IsOutgoing)
}

// ControlPlanes returns the machines that hold the cluster and have answered, those that stay first.
func (v View) ControlPlanes() []*Machine {
	return Filter(v.machinesOf(v.AddressBookNodes), func(m *Machine) bool {
		status := v.State(m).Status
		return m.Config.ControlPlane() && status.Done && len(status.Credentials.Admin) > 0
	})
}

// EtcdMachines returns the machines on which a member may run. One votes well before its join has ended.
func (v View) EtcdMachines() []*Machine {
	return Filter(v.machinesOf(v.AddressBookNodes), func(m *Machine) bool { return m.Config.ControlPlane() && v.State(m).Status.Began })
}

// WellKnownMachines is Machines for the well-known nodes.
func (v View) WellKnownMachines() []*Machine { return v.machinesOf(v.AddressBookNodes) }

// IsOutgoing reports whether a machine is to be deleted.
func (v View) IsOutgoing(m *Machine) bool {
	n := v.Node(m.Config.Name)
	return n != nil && slices.Contains(n.Outgoing, m)
}

// BastionOf returns the node through which a node is reached, or nil.
func (v View) BastionOf(node config.Node) *Node {
	if node.SSH.Bastion == nil || v.ExistingHosts {
		return nil
	}
	return v.Node(node.SSH.Bastion.Address)
}

// ClusterAddress is that of the cluster as a whole in a plan.
func (v View) ClusterAddress() engine.Address { return engine.At("cluster", v.File.Name) }

// SystemAddress is that of kube-proxy and CoreDNS.
func (v View) SystemAddress() engine.Address { return engine.At("system", v.File.Name) }

// UsesVXLAN reports whether the pod network is Strake's own, whose agents read the Nodes.
func (v View) UsesVXLAN() bool { return v.File.Kubernetes.CNI == v1.CNIVXLAN }

// HasPodNetwork reports whether a node can be expected to become Ready by itself.
func (v View) HasPodNetwork() bool {
	if v.UsesVXLAN() || v.API == nil {
		return v.UsesVXLAN()
	}
	for _, node := range v.API.Nodes {
		if node.Ready {
			return true
		}
	}
	return false
}

// DrainsFirst reports whether a node is registered, and its pods have another Node to go to.
func (v View) DrainsFirst(n *Node) bool {
	return v.API != nil && v.API.Has(n.Name) && len(v.API.Nodes) > 1
}

// LosesPodsToReset reports whether a machine that has to join again ran pods when it was observed.
func (v View) LosesPodsToReset(n *Node) bool {
	return v.DrainsFirst(n) && v.API.Nodes[n.Name].Ready && v.CanDrainBeforeReset(n)
}

// CanDrainBeforeReset reports whether a machine that has to join again has a kubelet that would end its pods.
func (v View) CanDrainBeforeReset(n *Node) bool {
	status := v.State(n.Current).Status
	// A control plane that never finished joining may be needed for etcd's quorum before anything can be evicted.
	return status.HasKubeconfig && status.KubeletActive && (status.Done || !n.ControlPlane())
}

// HasCgroupV1 reports whether a machine is known to have cgroup v1. A cloud's new machine tells only once it has booted.
func (v View) HasCgroupV1(m *Machine) bool {
	if known := v.State(m); known.Facts != nil {
		return known.Status.CgroupV1
	}
	return v.NewMachinesHaveCgroupV1
}

// KubeadmNode describes a machine to kubeadm.
func (v View) KubeadmNode(m *Machine) kubeadm.Node {
	return kubeadm.Node{
		Name: m.Config.Name, Address: v.State(m).Address, ControlPlane: m.Config.ControlPlane(), Taints: Metadata(v.File, m.Config).Taints,
		CgroupV1: v.HasCgroupV1(m), Kubelet: m.Config.Kubelet, KubeletArgs: v.cloudKubeletArgs(m), Services: m.Config.Services,
	}
}

// Certificates returns those of every machine that has been read.
func (v View) Certificates() []Certificate {
	all := []Certificate{}
	for _, m := range v.Machines() {
		for _, certificate := range v.State(m).Status.Certificates {
			// Every node has a copy of the cluster's CA.
			if m.Config.ControlPlane() || !certificate.Authority {
				all = append(all, Certificate{Node: m.Config.Name, Certificate: certificate})
			}
		}
	}
	return all
}

// VolumesOf returns those of one of a node's disks. There are two while its machine is being replaced.
func (v View) VolumesOf(node, disk string) []provider.Volume {
	return Filter(v.Volumes[node], func(volume provider.Volume) bool { return volume.Disk == disk })
}

// Keeps reports whether a volume outlives its machine: as the file says of that very disk, or else as its mark says.
func (v View) Keeps(volume provider.Volume) bool {
	if n := v.Node(volume.Node); n != nil && n.Disks[volume.Disk].Keep != nil {
		return *n.Disks[volume.Disk].Keep
	}
	return volume.Keep
}

// KeepsVolumesOnMachines reports whether the built-in storage, on or since turned off, would have its data on machines
// that Strake may delete.
func (v View) KeepsVolumesOnMachines() bool {
	return !v.File.OnCloud() && !v.ExistingHosts
}

// CgroupRefusal is the error for nodes with cgroup v1 where a setting forbids it.
func CgroupRefusal(setting string, nodes ...string) error {
	return fmt.Errorf("the kubelet would not start on %s: cgroup v1 is in use there, and %s is true. "+
		"Boot with cgroup v2, or take that setting out", strings.Join(nodes, ", "), setting)
}

// CgroupWarning is the warning for nodes that are let in with cgroup v1.
func CgroupWarning(nodes ...string) string {
	return fmt.Sprintf("cgroup v1 is in use on %s, so the kubelet there gets failCgroupV1: false and kubeadm skips its SystemVerification. "+
		"Kubernetes is going to drop cgroup v1: boot with cgroup v2 (systemd.unified_cgroup_hierarchy=1)", strings.Join(nodes, ", "))
}
