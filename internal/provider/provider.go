// Package provider is the contract between Strake and the places where machines come from. Each provider is a
// folder below it, and none imports another.
package provider

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/secret"
	"github.com/strake-k8s/strake/internal/state"
)

// Definition is what all.Providers lists for a provider.
type Definition struct {
	config.Rules

	// Starter is the commented file that `strake init` writes.
	Starter string
	// ExistingHosts marks a provider whose machines exist without Strake. They keep their own SSH keys, and what Strake put
	// on one is taken off again before it is let go.
	ExistingHosts bool
	// Containers marks a provider whose machines share a kernel with their host.
	Containers bool
	// SpareAddresses marks a provider whose control planes have Machine.Spare.
	SpareAddresses bool
	// Untagged marks a managed provider whose platform has no tags, so that only its own record in the state says what
	// is the cluster's.
	Untagged bool
	// ListingLag is the longest that a new object stays out of Observe.
	ListingLag time.Duration
	// Open returns the provider for one cluster. It contacts nothing.
	Open func(Env) (Provider, error)
	// OpenManaged takes the place of Open where Rules.Managed is set.
	OpenManaged func(Env) (Managed, error)
	// UserData, if set, returns what a new machine of the node would be given, offline. The Boot holds placeholders.
	UserData func(Env, config.Node, Boot) ([]byte, error)
	// Renderers return, by the name that `strake render` takes, YAML that an apply would send to the cluster. They work offline.
	Renderers map[string]func(Env) ([]byte, error)
	// Token, if set, returns the ExecCredential that `strake token` prints for kubectl. It has no cluster file.
	Token func(context.Context, TokenRequest) ([]byte, error)
	// Prepare, if set, downloads what creating the cluster's machines would, so that apply downloads nothing.
	Prepare func(ctx context.Context, env Env, note func(string)) error
	// Doctor, if set, checks what the provider needs of this computer. Env.Cluster is nil where there is no file.
	Doctor func(ctx context.Context, env Env) []Finding
	// List, if set, returns the clusters on this computer. It has no cluster file.
	List func() ([]Listed, error)
	// RecordFile, if set, notes for List where the cluster's file is. It is called after each apply.
	RecordFile func(ctx context.Context, env Env) error
}

// Env is what a provider works with.
type Env struct {
	Cluster *config.Cluster
	State   *state.Store
	// Owner tells the cluster's objects from others that carry its name.
	Owner    *Owner
	CacheDir string
	// Redactor has to be told of each credential and token.
	Redactor *secret.Redactor
}

// Finding is the outcome of one of doctor's checks.
type Finding struct {
	// Subject is what was checked, and Detail what was found.
	Subject, Detail string
	// Remedy says how to get what is missing. It is empty where all is well.
	Remedy string
}

// Provider yields the machines of one cluster. The methods that act are called concurrently, for different machines.
type Provider interface {
	Planner

	// Compare says whether a machine needs an Update or a Replace to fit its node, leaving aside whether it runs.
	// It is pure, and an error refuses the plan.
	Compare(node config.Node, machine Machine) (engine.Diff, error)

	// Create makes and starts a machine, without waiting for its sshd. Called again with the same step.Token, it
	// finishes the same machine. The node may still have an older machine, which this one is to replace.
	Create(ctx context.Context, step *engine.Step, node config.Node, boot Boot) (Machine, error)
	// Update does what Compare asked for, brings the machine's pool tag up to date, and starts it if it is stopped.
	Update(ctx context.Context, step *engine.Step, node config.Node, machine Machine) (Machine, error)
	// Start starts a stopped machine as it is. Its node may have left the file.
	Start(ctx context.Context, step *engine.Step, machine Machine) (Machine, error)
	// Stop shuts a machine down and keeps its disks.
	Stop(ctx context.Context, step *engine.Step, machine Machine) error
	// Delete removes a machine, or what is left of it. The request is that of the step's plan: what the same plan deletes
	// need not be detached from the machine first.
	Delete(ctx context.Context, step *engine.Step, machine Machine, request Request) error
	// Protect sets or removes a machine's protection mark, which holds even if the state is lost or old, and changes
	// nothing else. Create marks a new machine whose node is protected; Compare and Update leave the mark alone.
	// It is not called on a provider with ExistingHosts, whose hosts keep the mark on their disks.
	Protect(ctx context.Context, machine Machine, protected bool) error

	// Dial connects to a machine, or to the bastion in front of it.
	Dial(ctx context.Context, network, address string) (net.Conn, error)
}

// Rules returns what each provider asks of a file.
func Rules(definitions []Definition) []config.Rules {
	rules := make([]config.Rules, len(definitions))
	for i, definition := range definitions {
		rules[i] = definition.Rules
	}
	return rules
}

// Digest stands for text that may hold secrets. Clouds and states keep it, so its form never changes.
func Digest(text string) string {
	if text == "" {
		return ""
	}
	return fmt.Sprintf("sha256:%.8x", sha256.Sum256([]byte(text)))
}

// Observation is what a provider found.
type Observation struct {
	// Machines has two for one node while it is being replaced.
	Machines []Machine
	// Volumes are the data disks that the provider made, attached or not.
	Volumes []Volume
	// Tokens are those that objects other than machines were created with.
	Tokens []string
	// Place, if set, names where it looked, such as an account and a region. The state keeps it, so it is never reworded.
	// Another place than the state's stops the run, unless an object with the cluster's id is found there.
	Place string
	// RecordedPlace is the Place that a table of the provider's own names, for state that has no other.
	RecordedPlace string

	// Endpoint is the host and port of the API's load balancer, or "" while there is none that serves.
	Endpoint string
	// Outputs, if set, is the JSON object that `strake status` shows beside the nodes. A managed provider's is in ManagedStatus.
	Outputs json.RawMessage
	// KubernetesVersion is the one that a managed provider's platform runs or would run, if that is known.
	KubernetesVersion string
}

// Volume is a data disk that a provider made. The resource that deletes one has the address volume/NODE/DISK, which may
// go on with a slash, and is marked Destructive.
type Volume struct {
	// ID is what the user would look for in the provider's console, or a path.
	ID         string
	Node, Disk string
	// Keep is the volume's own mark, whatever the file says now.
	Keep bool
	// Machine is the ID of the machine that has it, or "".
	Machine string
}

// MachineAddress returns the address of a node's machine, for resources that depend on it.
func MachineAddress(node string) engine.Address { return engine.At("machine", node) }

// Status is the condition of a machine.
type Status string

// The conditions of a machine.
const (
	Running Status = "running"
	// Stopped covers a machine that was shut down, was killed, or has not been started yet.
	Stopped Status = "stopped"
)

// Machine is a machine as its provider sees it.
type Machine struct {
	// ID is never used for another machine, even one with the same name and address.
	ID string
	// Node, Pool and ControlPlane come from its tags.
	Node         string
	Pool         string
	ControlPlane bool
	// Token is the one that it was created with, and BootToken the one that its one-time host key was made from.
	Token, BootToken string
	Status           Status
	// Image is the one that it was made from, as the file or the default named it. An existing host has none.
	Image string
	// Protected is the machine's own mark, whatever the file says now.
	Protected bool
	// Address is the name or IP address at which SSH reaches it.
	Address string
	// PrivateAddress is the one for Kubernetes. If it is not valid, it is chosen from the host's own.
	PrivateAddress netip.Addr
	// Spare, on a control plane, has addresses of its network that no machine gets and the file does not name.
	Spare []netip.Addr
	// Placement is zero outside a cloud.
	Placement
	// Disks maps the names of the disks that the provider attached to stable device paths on the machine.
	Disks map[string]string
}

// Placement is where in a cloud a machine is, in the words of that cloud's controller for Kubernetes.
type Placement struct{ ProviderID, Region, Zone, Type string }

// Cloud is a Provider whose controllers run in the cluster.
type Cloud interface {
	// Controllers returns what those are told, as far as it is known now.
	Controllers() Controllers
}

// Controllers are the settings of a cloud's controller and of its storage driver.
type Controllers struct {
	// Region is UpCloud's zone.
	Region string
	// Network and Subnet are the ids of a VPC and of a subnet in it, once they exist.
	Network, Subnet string
	// LoadBalancerPlan is UpCloud's.
	LoadBalancerPlan string
	// Credentials are secret. A cluster keeps those that it has, unless OwnCredentials says that these are meant for it.
	Credentials    map[string]string
	OwnCredentials bool
}

// WantedImage returns the image that a node's machine should have, given the one that it has. Where the file names
// none, that is the same: a new default replaces no machine.
func WantedImage(node config.Node, have string) string {
	if node.DefaultImage {
		return have
	}
	return node.Image
}

// Boot is what a new machine needs to let Strake in. A provider with ExistingHosts gets none.
type Boot struct {
	// AuthorizedKey is the line for the authorized_keys of the node's SSH user.
	AuthorizedKey string
	// HostKey returns the one-time host key for a token, as an OpenSSH private key, to be installed at HostKeyPath.
	// The same token gives the same bytes, so a repeated request is identical, and a batch can share one.
	HostKey func(token string) []byte
}

// HostKeyPath is the only host key that a new machine's sshd may offer. Strake replaces it on first contact.
const HostKeyPath = "/etc/ssh/ssh_host_ed25519_key"
