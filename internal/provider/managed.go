package provider

import (
	"context"
	"encoding/json"
	"errors"

	"k8s.io/client-go/rest"
)

// ErrNotServing means that a managed cluster does not exist yet, or is stopped.
var ErrNotServing = errors.New("the cluster is not running")

// Managed yields a whole cluster.
type Managed interface {
	Planner

	// Connect returns access to the cluster's API as it is now, also after a step has made it, or ErrNotServing.
	Connect(ctx context.Context) (*rest.Config, error)
	// Kubeconfig returns an administrator's kubeconfig, whose context has the cluster's name.
	Kubeconfig(ctx context.Context, as Identity) ([]byte, error)
	// Status reads the nodes of the observed cluster. A cluster that does not exist has none, which is no error.
	Status(ctx context.Context) (ManagedStatus, error)
	// Recover rebuilds the provider's own records in the state from what was observed, and changes nothing else.
	// An Untagged provider takes over the cluster that has the file's name, or fails if there is none.
	Recover(ctx context.Context) error
}

// ManagedStatus is a cluster as its platform sees it.
type ManagedStatus struct {
	Nodes []ManagedNode
	// Outputs is the JSON object that `strake status` shows beside the nodes.
	Outputs json.RawMessage
}

// Identity is who a kubeconfig acts as. A provider refuses a field that it has no use for.
type Identity struct{ Profile, Role string }

// TokenRequest holds the flags of `strake token`: --cluster, --region, --profile and --role.
type TokenRequest struct {
	Cluster, Region string
	Identity
}

// ManagedNode is a node as its platform sees it.
type ManagedNode struct {
	// Name is the one in Kubernetes.
	Name, Pool, Address string
	ControlPlane        bool
	// Problem says why the platform does not count it as running.
	Problem string
}
