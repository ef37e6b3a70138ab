// Package cluster turns a file into its resources. It is the front of the packages below it:
//
//   - observe reads the provider, the hosts and the API into a model.Snapshot;
//   - plan compares that snapshot with the file, touching nothing, and returns changes whose steps are data;
//   - ops executes those steps, through the interfaces of connect.
//
// selfmanaged puts the three together for machines that Strake sets up, and managed stands in for all of them where a
// platform runs the cluster. Both use identity to tell what is the cluster's, and records for the state.
package cluster

import (
	"cmp"
	"context"
	"os"

	"github.com/strake-k8s/strake/internal/cluster/builtins"
	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/cluster/identity"
	"github.com/strake-k8s/strake/internal/cluster/managed"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/cluster/observe"
	"github.com/strake-k8s/strake/internal/cluster/records"
	"github.com/strake-k8s/strake/internal/cluster/selfmanaged"
	"github.com/strake-k8s/strake/internal/cluster/source"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/release/bundle"
	"github.com/strake-k8s/strake/internal/secret"
	"github.com/strake-k8s/strake/internal/state"
)

// The values that commands take and return.
type (
	// Request is what a plan is asked for beside the file.
	Request = model.Request
	// Status is the condition of a cluster.
	Status = model.Status
	// NodeStatus is the condition of one node.
	NodeStatus = model.NodeStatus
	// CertificateReport lists the certificates of every node that answers.
	CertificateReport = model.CertificateReport
	// Certificate is one certificate on one node.
	Certificate = model.Certificate
	// KubeconfigRequest says whose kubeconfig is wanted.
	KubeconfigRequest = model.KubeconfigRequest
	// Kubeconfig is one with its credentials.
	Kubeconfig = model.Kubeconfig
	// Found is a machine that Recover got back into.
	Found = model.RecoveredMachine
	// Recovery is what Recover has found, for the user to agree to.
	Recovery = model.Recovery
)

// Options are what a command hands to Open.
type Options struct {
	File     *config.Cluster
	Provider provider.Definition
	// Store may be one that keeps its changes in memory. Folder takes the files that go with it.
	Store    *state.Store
	Folder   state.Folder
	CacheDir string
	// KeyDir keeps a copy of the cluster's SSH key, away from the state.
	KeyDir   string
	Redactor *secret.Redactor
	// Storage are changes to how the state is stored, which every plan shows beside its own.
	Storage []engine.Resource
	// Warnings go with every plan.
	Warnings []string
	// Note tells the user of a wait outside a plan's steps.
	Note func(string)
	// Passphrase asks for that of a key file. It is nil with no terminal.
	Passphrase func(keyFile string) ([]byte, error)

	// Sandbox says that simulators stand in for the clouds. The state of such a run and that of a real one never mix.
	Sandbox bool

	// Machines reaches the machines. If it is nil, SSH does.
	Machines connect.Machines
	// Clients reach the API and etcd on those machines. If it is nil, connect.Network does.
	Clients connect.Clients
}

// Cluster is a file, its state and its provider, for the length of one command.
type Cluster struct {
	Options

	// identity and backend are nil in what Offline returns.
	identity *identity.Identity
	backend  backend
	bundles  *bundle.Store
}

// backend is what self-managed and managed clusters both do.
type backend interface {
	Plan(ctx context.Context, request Request) (*model.Proposal, error)
	NextRequest(request Request) Request
	PlanDestroy(ctx context.Context) (*model.Proposal, error)
	Status(ctx context.Context) (*Status, error)
	Verify(ctx context.Context, step *engine.Step, report func(kube.Check)) error
	Kubeconfig(ctx context.Context, request KubeconfigRequest) (Kubeconfig, error)
	Recover(ctx context.Context) (Recovery, error)
	KubernetesVersion() string
	Close() error
}

// Open prepares to work on a cluster. It contacts nothing.
func Open(options Options) (*Cluster, error) {
	c := Offline(options)
	var err error
	c.identity, err = identity.Load(identity.Options{
		File: c.File, Store: c.Store, Folder: c.Folder, ListingLag: c.Provider.ListingLag,
		Simulated: c.Sandbox && !c.Provider.ExistingHosts && !c.Provider.Containers,
	})
	if err != nil {
		return nil, err
	}
	if c.Provider.Managed {
		c.backend, err = managed.Open(c.Provider, c.env(), c.identity)
		return c, err
	}
	refusal := source.Choose(c.File, c.Store)
	if refusal != nil && Exists(c.Store, c.File.Name) {
		return nil, refusal
	}
	builtins.DropUnbundled(c.File)
	env := &observe.Env{
		File: c.File, Definition: c.Provider, Identity: c.identity, Store: c.Store, Folder: c.Folder,
		Clients: cmp.Or[connect.Clients](c.Clients, connect.Network{}), Bundles: c.bundles, Note: c.note, SourceRefusal: refusal,
	}
	c.backend, err = selfmanaged.Open(env, selfmanaged.Options{
		Provider: c.env(), KeyDir: c.KeyDir, Passphrase: c.Passphrase, Machines: c.Machines, AsWritten: options.File,
	})
	return c, err
}

// Offline is Open for rendering and for bundles. It leaves the provider closed, so it needs no credentials, and the
// result needs no Close.
func Offline(options Options) *Cluster {
	options.File = source.WithArchiveImage(records.WithPoolAliases(options.File, options.Store))
	builtins.Expect(options.File, options.Store)
	maskPasswords(options.File, options.Redactor)
	return &Cluster{Options: options, bundles: bundle.NewStore(options.CacheDir, options.File)}
}

func (c *Cluster) env() provider.Env {
	env := provider.Env{Cluster: c.File, State: c.Store, CacheDir: c.CacheDir, Redactor: c.Redactor}
	if c.identity != nil {
		env.Owner = c.identity.Owner()
	}
	return env
}

// note tells the user something outside a plan's steps, if there is a user to tell.
func (c *Cluster) note(text string) {
	if c.Note != nil {
		c.Note(text)
	}
}

// maskPasswords makes the passwords of the file's URLs and registries known to the redactor.
func maskPasswords(file *config.Cluster, redactor *secret.Redactor) {
	urls := map[string]bool{file.Bundle.Mirrors.Binaries: true, file.Bundle.Mirrors.Runtime: true, os.Getenv(bundle.MirrorVariable): true}
	passwords := map[string]bool{}
	for _, addon := range file.Addons {
		if addon.Helm != nil {
			urls[addon.Helm.Repo], urls[addon.Helm.Chart] = true, true
		}
	}
	for _, node := range file.Nodes {
		urls[node.Proxy.HTTP], urls[node.Proxy.HTTPS] = true, true
		for _, registry := range node.Registries {
			passwords[registry.Password] = true
		}
		for _, mirrors := range node.RegistryMirrors {
			for _, mirror := range mirrors {
				urls[mirror] = true
			}
		}
	}
	for url := range urls {
		redactor.AddURL(url)
	}
	for password := range passwords {
		redactor.Add(password)
	}
}

// Close ends the connections.
func (c *Cluster) Close() error { return c.backend.Close() }

// Exists reports whether a state is that of a cluster which an apply has begun and no destroy has ended.
func Exists(store *state.Store, name string) bool { return records.Exists(store, name) }

// IDOf returns the id of a state's cluster, or "" if it has none.
func IDOf(store *state.Store, name string) string { return records.IDOf(store, name) }
