package model

import (
	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/provider/cost"
)

// Change is an engine.Resource whose steps are data. engine.Resource describes the fields.
type Change struct {
	Address      engine.Address
	Layer        engine.Layer
	Needs, After []engine.Address
	Barrier      bool
	Identity     string
	engine.Diff

	// Up and Down are nil where they take no work.
	Up, Down Op
	UpFirst  bool
}

// Op is one step of a plan, for ops.Runner to execute.
type Op interface{ isOp() }

// op makes the struct that embeds it an Op.
type op struct{}

func (op) isOp() {}

// The ops on infrastructure.
type (
	// Delegate is a step that the provider or an add-on has planned, and runs by itself.
	Delegate struct {
		op
		Act engine.Act
	}
	// EnsureMachine creates a node's machine, or updates and starts it.
	EnsureMachine struct {
		op
		Node *Node
	}
	// DrainAndUpdateMachine is EnsureMachine for an update that takes the machine down. It ends when the node works again.
	DrainAndUpdateMachine struct {
		op
		Node *Node
	}
	// StartMachine starts an outgoing machine, and reads it.
	StartMachine struct {
		op
		Machine *Machine
	}
	// StopMachine shuts a machine down.
	StopMachine struct {
		op
		Machine *Machine
	}
	// DeleteMachines deletes a node's outgoing machines.
	DeleteMachines struct {
		op
		Node *Node
	}
	// Protect sets or removes a machine's mark of protection.
	Protect struct {
		op
		Machine   *Machine
		Protected bool
	}
)

// The ops on hosts.
type (
	// PrepareHost waits for a machine, checks it, and marks it as this cluster's.
	PrepareHost struct {
		op
		Node *Node
	}
	// ApplyItem applies one item of a host. The item is made again as the step runs, so a plan need not hold them all.
	ApplyItem struct {
		op
		Machine    *Machine
		Address    engine.Address
		Disruptive bool
		// Approved is set for an item that loses data: the user approved only the loss that the plan showed.
		Approved *host.Item
	}
)

// The ops on the cluster as a whole.
type (
	// Bootstrap makes the cluster on the first of the control planes, or on all of them together.
	Bootstrap struct {
		op
		ControlPlanes []*Machine
		Together      bool
	}
	// Restore makes the cluster of a backup on the first control plane.
	Restore struct {
		op
		Backup *Backup
	}
	// Configure uploads the shared settings, after a backup if there is a label for one.
	Configure struct {
		op
		BackupLabel string
	}
	// UpdateSystem waits for kube-proxy and CoreDNS, after bringing them to the settings if RollOut is set.
	UpdateSystem struct {
		op
		RollOut, RestartProxy bool
	}
	// AwaitAPI waits until an API server answers.
	AwaitAPI struct{ op }
	// AwaitControlPlanes waits until every API server answers.
	AwaitControlPlanes struct{ op }
	// AwaitAPIAddress waits until an API server answers at the address that moves.
	AwaitAPIAddress struct{ op }
	// RemoveEtcdMember removes a member that is on none of the cluster's machines.
	RemoveEtcdMember struct {
		op
		Member EtcdMember
	}
)

// The ops on a node in Kubernetes.
type (
	// Join makes a machine a node, from whatever an earlier try left on it.
	Join struct {
		op
		Node *Node
	}
	// Leave takes a node's outgoing machines out of the cluster.
	Leave struct {
		op
		Node *Node
	}
	// ClaimNode marks a Node as Strake's.
	ClaimNode struct {
		op
		Node KubeNode
	}
	// RepairNode puts back what has drifted, and waits until the node takes pods.
	RepairNode struct {
		op
		Machine        *Machine
		WasUnreachable bool
	}
	// StartKubelet starts the kubelet of an outgoing control plane. It needs no API.
	StartKubelet struct {
		op
		Machine *Machine
	}
	// UpdateKubelet upgrades or reconfigures a kubelet, after switching the runtime if that is due.
	UpdateKubelet struct {
		op
		Machine *Machine
		Drain   bool
	}
	// UpdateControlPlane brings a control plane's certificate and static pods to the settings.
	UpdateControlPlane struct {
		op
		Machine *Machine
	}
	// RaiseEtcdQuota restarts a control plane's etcd with the file's quota, and needs no write.
	RaiseEtcdQuota struct {
		op
		Machine *Machine
	}
	// RenewKubelet gives a kubelet a new certificate.
	RenewKubelet struct {
		op
		Machine *Machine
	}
	// RenewControlPlane renews a control plane's certificates, and with Await waits until it serves again.
	RenewControlPlane struct {
		op
		Machine *Machine
		Await   bool
	}
)

// StateChanges are what a plan has the state take up once the user has agreed, beside what was observed.
type StateChanges struct {
	// Protection has the nodes whose protection the plan changes.
	Protection map[string]bool
	// BundleSource is recorded unless it is empty.
	BundleSource v1.Source
	// Builtins are recorded unless they are nil.
	Builtins map[config.Builtin]bool
	// Forget names nodes that have left the file, and whose Node is someone else's now.
	Forget []string
}

// Proposal is a plan that is ready for the engine, as both kinds of cluster hand it to package cluster.
type Proposal struct {
	Resources []engine.Resource
	Until     engine.Layer
	Warnings  []string
	// Partial says that the rest can be planned only after this plan.
	Partial bool
	// Kept names what a destroy leaves.
	Kept []string
	// Bill is that of provider.Changes.
	Bill *cost.Bill
	// Begin runs before the first step, and Finish after every step has succeeded.
	Begin, Finish func() error
}
