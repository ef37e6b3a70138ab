// Package model has the plain values that pass between observing, planning and applying: a Snapshot of what was seen,
// the questions that can be asked of it, and the Changes and Ops that a plan consists of. Nothing here does any I/O.
package model

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/release/bundle"
)

// Request is what a plan is asked for beside the file.
type Request struct {
	Until engine.Layer `json:"until"`
	// Replace names nodes to replace although they fit the file.
	Replace []string `json:"replace,omitempty"`
	// ReplaceCluster is the cluster's name, if the plan may delete it and make a new one.
	ReplaceCluster string `json:"replaceCluster,omitempty"`
	// WaitForNewHosts waits for an existing host that is new to the cluster, as its liveness says.
	WaitForNewHosts bool `json:"-"`
}

// Snapshot is the file and all that was observed for one plan. Once package observe has returned it, nothing changes it.
type Snapshot struct {
	File *config.Cluster
	// Time is when the observation began.
	Time time.Time
	// ID is the cluster's id.
	ID string
	// ExistingHosts says that the machines exist without Strake, as provider.Definition has it.
	ExistingHosts bool
	// SpareAddresses is that of provider.Definition. Containers is too, or else a host has shown it.
	SpareAddresses, Containers bool

	// Nodes are those of the file and those that have left it, sorted by name.
	Nodes []*Node
	// AddressBookNodes are the few that others have to know of. Steps look among these, so none costs more in a large cluster.
	AddressBookNodes []*Node
	// Volumes are the data disks that the provider made, by node.
	Volumes map[string][]provider.Volume
	// Endpoint and Outputs are those of provider.Observation.
	Endpoint       string
	Outputs        json.RawMessage
	Infrastructure Infrastructure
	Records        Records

	// HasState says that there was state before this command.
	HasState bool
	// Bootstrapped says that kubeadm has made this cluster, by the state or by a node.
	Bootstrapped bool
	// Restoring is the backup that a restore is planned from.
	Restoring *Backup
	// NewMachinesHaveCgroupV1 is set where that is known before they exist.
	NewMachinesHaveCgroupV1 bool

	// Profile and Settings are set once the hosts have been read.
	Profile  bundle.Profile
	Settings *kubeadm.Settings
	// Bundles goes into the items of hosts, which open it only when they are applied.
	Bundles *bundle.Store
	// Archive is set where new machines can get packages only from a bundle's archive.
	Archive *Archive

	// API is nil if the API was not asked, or with APIErr if it did not answer.
	API    *API
	APIErr error
	// FullEtcd is set while etcd takes no writes. It is read also if the API does not answer.
	FullEtcd *Etcd
	// LocalVolumes are read only if a machine is to be deleted. They are by node, and nil if they are not known.
	LocalVolumes map[string][]kube.LocalVolume
	// BuiltinsSettled says that the file's Builtins take account of what the cluster has, and Notes why one is off.
	BuiltinsSettled bool
	Notes           []string
}

// Infrastructure is the provider's part of a plan.
type Infrastructure struct {
	provider.Changes

	// Request is what the provider was asked.
	Request provider.Request
	// Refusal says why the provider cannot do what the file asks. It stops only a command that would try.
	Refusal error
}

// Archive is what a plan needs to know of a bundle's archive.
type Archive struct {
	// Systems are those that it has packages for.
	Systems []string
}

// Records are the rows of the state that a plan reads.
type Records struct {
	Nodes map[string]NodeRecord
	// Volumes has the id of each data disk's volume, by VolumeKey.
	Volumes map[string]string
	// PoolAliases has, for a pool that was renamed, the name that its nodes' names are still made from.
	PoolAliases map[string]string
	// BundleSource is empty if none is recorded.
	BundleSource v1.Source
	// LegacyLogins are the IDs of the machines that a state from before clusters had ids has logged in to.
	LegacyLogins []string
}

// NodeRecord is what must be known of a node when it cannot be asked, or has left the file.
type NodeRecord struct {
	Pool         string `json:"pool"`
	ControlPlane bool   `json:"controlPlane,omitempty"`
	Protect      bool   `json:"protect,omitempty"`
	// Address is the one that Kubernetes uses.
	Address netip.Addr `json:"address,omitzero"`
	// Machine is the ID of its machine. It is empty from the start of an apply that makes one until that is made.
	Machine string `json:"machine,omitempty"`
	// Outgoing tells the old machine from the new while the node has two.
	Outgoing string `json:"outgoing,omitempty"`
	// Unmarked says that the node is an existing host which was claimed before clusters had ids, and has none yet.
	Unmarked bool `json:"unmarked,omitempty"`
}

// VolumeKey names a node's data disk in the state.
func VolumeKey(node, disk string) string { return node + "/" + disk }

// VolumesByNode groups volumes, each node's sorted by disk.
func VolumesByNode(volumes []provider.Volume) map[string][]provider.Volume {
	byNode := map[string][]provider.Volume{}
	for _, volume := range slices.SortedFunc(slices.Values(volumes), func(a, b provider.Volume) int {
		return cmp.Or(strings.Compare(a.Disk, b.Disk), strings.Compare(a.ID, b.ID))
	}) {
		byNode[volume.Node] = append(byNode[volume.Node], volume)
	}
	return byNode
}

// SetNodes sets Nodes and AddressBookNodes, while the snapshot is being built.
func (s *Snapshot) SetNodes(nodes []*Node) {
	s.Nodes = nodes
	s.AddressBookNodes = Filter(nodes, func(n *Node) bool { return InAddressBook(n.Node) || n.HasOutgoingControlPlane() })
}

// Node returns the node of that name, or nil.
func (s *Snapshot) Node(name string) *Node {
	i, found := slices.BinarySearchFunc(s.Nodes, name, func(n *Node, name string) int { return strings.Compare(n.Name, name) })
	if !found {
		return nil
	}
	return s.Nodes[i]
}

// Errors that more than one stage gives or looks for.
var (
	ErrStopped        = errors.New("it is stopped")
	ErrNoControlPlane = errors.New("no control plane answers")
	ErrNoKubernetes   = errors.New("this cluster has no Kubernetes: kubernetes.install is false")
	ErrNotInstalled   = errors.New("no apply has installed Kubernetes yet")
)

// NotCreatedError is that of a command which needs the cluster to exist.
func NotCreatedError(cluster string) error {
	return fmt.Errorf("the cluster %s has not been made yet: run `strake apply`", cluster)
}

// OlderStateError is that of a state which a later run has overtaken. did says what that run has done.
func OlderStateError(cluster, did string) error {
	return fmt.Errorf("the state of %s is older than the cluster: a later run has %s. Use the state that it left, or run `strake state recover`",
		cluster, did)
}
