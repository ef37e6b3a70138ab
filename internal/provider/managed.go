package provider

import (
	"context"
	"encoding/json"
	"errors"

	"k8s.io/client-go/rest"

	"github.com/strake-k8s/strake/internal/engine"
)

// ErrNotServing means that a managed cluster does not exist yet, or is stopped.
var ErrNotServing = errors.New("the cluster is not running")

// Managed yields a whole cluster. It touches only the objects that Env.Owner owns. Observe comes first.
type Managed interface {
	// Observe reads all that carries the cluster's name, in bulk, asks Env.Owner about each object, and changes nothing.
	// It asks the cluster's own API only if until reaches the kubernetes layer.
	Observe(ctx context.Context, until engine.Layer) (Observation, error)
	// Plan compares what was observed with the file. It is pure, and an error refuses the plan.
	Plan(Request) (Changes, error)

	// Connect returns access to the cluster's API as it is now, also after a step has made it, or ErrNotServing.
	Connect(ctx context.Context) (*rest.Config, error)
	// Kubeconfig returns an administrator's kubeconfig, whose context has the cluster's name.
	Kubeconfig(ctx context.Context, as Identity) ([]byte, error)
	// Nodes returns the nodes that the platform knows of, with the pool that each is in.
	Nodes(ctx context.Context) ([]ManagedNode, error)
	// Outputs returns what `strake status` shows beside the nodes, as a JSON object.
	Outputs() (json.RawMessage, error)
}

// Recoverer is a Managed on a platform without tags, which only the state ties to its cluster.
type Recoverer interface {
	// Recover takes over the cluster that has the file's name, or fails if there is none. It follows Observe, and
	// changes only the state.
	Recover(ctx context.Context) error
}

// Request is what a managed provider is asked to plan.
type Request struct {
	Until engine.Layer
	// Destroy asks for the deletion of all that Strake made.
	Destroy bool
	// Replace names pools or nodes to replace although they fit the file. A name that cannot be is an error.
	Replace []string
}

// Changes are a managed provider's part of a plan.
type Changes struct {
	Resources []engine.Resource
	// Serving are the resources that must be up before the file's add-ons are installed.
	Serving []engine.Address
	// Fresh says that the cluster is made or replaced by this plan, so that no add-on is in it.
	Fresh bool
	// Partial says that the plan only brings the cluster back, so that apply plans again after it.
	Partial bool
	// KeepState says that a destroy leaves something which only the state can find again.
	KeepState bool
	Notes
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
