package model

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/kube/addon"
	"github.com/strake-k8s/strake/internal/kube/backup"
	"github.com/strake-k8s/strake/internal/kube/backup/archive"
	"github.com/strake-k8s/strake/internal/kube/etcd"
	"github.com/strake-k8s/strake/internal/node/approver"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
)

// The plain values of the API's and etcd's clients, so that planning needs no import of those.
type (
	// KubeNode is a Node object.
	KubeNode = kube.Node
	// EtcdMember is an entry of etcd's member list.
	EtcdMember = etcd.Member
	// Backup is an opened backup.
	Backup = backup.Archive
)

// BackupSettingsFile is the name, in a backup, of the settings that its control plane ran with.
const BackupSettingsFile = archive.SettingsFile

// API is what the API and etcd said.
type API struct {
	Nodes map[string]KubeNode
	// Shared and System are the settings that were last uploaded and last rolled out, or nil.
	Shared, System kubeadm.Values
	// Granted has the agents that have their rights.
	Granted map[kube.Agent]bool
	// Policies are read only while the pod network lacks its rights, and so does not enforce them.
	Policies []string
	// LacksKubeletBinding is set only where an API server depends on that binding.
	LacksKubeletBinding bool
	BrokenCoreDNS       bool
	Objects             Objects
	Budgets             []kube.Blocker
	Addons              *addon.Observed
	Etcd                Etcd
	// RemovedAPIs are warnings, and read only for an upgrade to another minor version.
	RemovedAPIs []string
}

// Has reports whether a Node of that name is registered.
func (a *API) Has(node string) bool { _, ok := a.Nodes[node]; return ok }

// ControlPlaneRole is the key of a control plane's label and taint.
const ControlPlaneRole = "node-role.kubernetes.io/control-plane"

// Metadata returns the labels, annotations and taints that Strake owns on a machine's node.
func (v View) Metadata(m *Machine) kube.Metadata {
	known, metadata := v.State(m), Metadata(v.File, m.Config)
	labels := placementLabels(known.Instance.Placement)
	maps.Copy(labels, metadata.Labels)
	cloud := ""
	if v.File.OnCloud() {
		cloud = v.File.ProviderName
	}
	maps.Copy(labels, approver.Labels(known.Address, cloud))
	metadata.Labels, metadata.ProviderID = labels, known.Instance.ProviderID
	return metadata
}

// Metadata returns those of View.Metadata that come from the file.
func Metadata(file *config.Cluster, node config.Node) kube.Metadata {
	metadata := kube.Metadata{Labels: node.Labels, Annotations: node.Annotations}
	for _, text := range node.Taints {
		// The file is valid.
		taint, _ := config.ParseTaint(text)
		metadata.Taints = append(metadata.Taints, taint)
	}
	if !node.ControlPlane() {
		return metadata
	}
	// kubeadm sets the label once, and a Node that is registered again lacks it.
	metadata.Labels = map[string]string{ControlPlaneRole: ""}
	maps.Copy(metadata.Labels, node.Labels)
	own := corev1.Taint{Key: ControlPlaneRole, Effect: corev1.TaintEffectNoSchedule}
	hasWorkers := slices.ContainsFunc(file.Nodes, func(n config.Node) bool { return !n.ControlPlane() })
	if schedulable := *cmp.Or(file.Pools[node.Pool].Schedulable, new(!hasWorkers)); !schedulable &&
		!slices.ContainsFunc(metadata.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&own) }) {
		metadata.Taints = append(metadata.Taints, own)
	}
	return metadata
}
