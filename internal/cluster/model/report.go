package model

import (
	"encoding/json"
	"time"

	"github.com/strake-k8s/strake/internal/node/kubeadm"
)

// ReportFormatVersion is the version of the JSON forms of Status, EtcdReport and CertificateReport.
const ReportFormatVersion = 1

// Status is the condition of a cluster.
type Status struct {
	FormatVersion int    `json:"formatVersion"`
	Cluster       string `json:"cluster"`
	// Healthy says that there are no Problems.
	Healthy  bool     `json:"healthy"`
	Problems []string `json:"problems,omitempty"`
	// Problem says why the API could not be asked.
	Problem string       `json:"problem,omitempty"`
	Nodes   []NodeStatus `json:"nodes"`
	// Etcd has the members, where Strake runs them and one answers.
	Etcd []EtcdMemberStatus `json:"etcd,omitempty"`
	// CertificatesExpire is the day on which the first of the nodes' certificates does.
	CertificatesExpire string `json:"certificatesExpire,omitempty"`
	// Backup is set where the file has a schedule.
	Backup *BackupStatus `json:"backup,omitempty"`
	// EndOfSupport is the day on which the support of the running version ends, if that is known.
	EndOfSupport string `json:"endOfSupport,omitempty"`
	// Warnings need attention, and do not count against Healthy.
	Warnings []string `json:"warnings,omitempty"`
	// Outputs is a cloud's own account of what was made, as a JSON object.
	Outputs json.RawMessage `json:"outputs,omitempty"`
}

// NodeStatus is the condition of one node.
type NodeStatus struct {
	Name    string `json:"name"`
	Pool    string `json:"pool"`
	Role    string `json:"role"`
	Address string `json:"address"`
	// Ready means Ready in Kubernetes, on a machine that answers. Without Kubernetes it means the latter.
	Ready   bool   `json:"ready"`
	Version string `json:"version"`
	// Problem says why the node is not ready.
	Problem        string `json:"problem,omitempty"`
	Cordoned       bool   `json:"cordoned,omitempty"`
	RebootRequired bool   `json:"rebootRequired,omitempty"`
	// Pressure is that of kube.Node.
	Pressure string `json:"pressure,omitempty"`
	// Disk says what is left of the disks that are full, or else nearly so.
	Disk string `json:"disk,omitempty"`
}

// BackupStatus is the LastBackup of a cluster that has a schedule.
type BackupStatus struct {
	Last    time.Time `json:"last,omitzero"`
	Overdue bool      `json:"overdue"`
	Failure string    `json:"failure,omitempty"`
}

// NewStatus returns the status of a healthy cluster with no nodes.
func NewStatus(cluster string) *Status {
	return &Status{FormatVersion: ReportFormatVersion, Cluster: cluster, Healthy: true, Nodes: []NodeStatus{}}
}

// Certificate is one certificate on one node.
type Certificate struct {
	Node string `json:"node"`
	kubeadm.Certificate
}

// CertificateReport lists the certificates of every node that answers.
type CertificateReport struct {
	FormatVersion int           `json:"formatVersion"`
	Cluster       string        `json:"cluster"`
	Certificates  []Certificate `json:"certificates"`
	// Silent are the nodes that do not answer.
	Silent []string `json:"silent,omitempty"`
}

// Recovery is what Recover has found, for the user to agree to.
type Recovery struct {
	Machines []RecoveredMachine
	// Objects names some of what was not the state's before.
	Objects string
	// Volumes names the kept volumes that the cluster takes over.
	Volumes []string
}

// RecoveredMachine is a machine that Recover got back into.
type RecoveredMachine struct {
	Node, Address string
	// Fingerprint is that of the host key which is now pinned. It is empty for a stopped machine.
	Fingerprint string
}
