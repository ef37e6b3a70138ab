// Package observe reads a cluster into a model.Snapshot, in three stages: one listing from the provider, one call on
// each host, and a few lists from the API and etcd. It changes nothing there.
package observe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/cluster/identity"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/cluster/records"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/access"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/release/bundle"
	"github.com/strake-k8s/strake/internal/state"
)

// Env is all that a self-managed cluster is reached and recorded with.
type Env struct {
	File       *config.Cluster
	Definition provider.Definition
	Provider   provider.Provider
	Identity   *identity.Identity
	Store      *state.Store
	Folder     state.Folder
	// Access has the SSH keys. Machines are reached through Machines.
	Access   *access.Access
	Machines connect.Machines
	Clients  connect.Clients
	Bundles  *bundle.Store
	// Note tells the user something outside a plan's steps.
	Note func(string)
	// SourceRefusal says why a cluster with no state cannot be made from the source that the environment names. It counts
	// only once a listing has shown that the cluster is new, and has not just lost its state.
	SourceRefusal error
}

// Listing is how the cluster's objects are found.
func (e *Env) Listing(request provider.Request) identity.Listing {
	return identity.Listing{
		// A recovery opens the provider anew between two listings.
		Observe:         func(ctx context.Context) (provider.Observation, error) { return e.Provider.Observe(ctx, request) },
		ProvesOwnership: func(seen provider.Observation) bool { return slices.ContainsFunc(seen.Machines, e.Access.Pinned) },
		// Of machines that it has never logged in to, a state has only the addresses.
		MatchesState: func(seen provider.Observation, _ string) bool {
			return len(seen.Machines) > 0 && !e.Access.PinsAny() && !slices.ContainsFunc(seen.Machines, func(m provider.Machine) bool {
				record, _ := records.Nodes.Get(e.Store, m.Node)
				return !record.Address.IsValid() || record.Address != m.PrivateAddress
			})
		},
	}
}

// list begins a snapshot with the provider's machines, and contacts none.
func list(ctx context.Context, env *Env, request provider.Request) (*Session, error) {
	seen, err := env.Identity.List(ctx, env.Listing(request))
	if err != nil {
		return nil, err
	}
	snapshot, err := NewSnapshot(env, seen, request.Replace)
	if err != nil {
		return nil, err
	}
	return NewSession(env, snapshot), nil
}

// listToChange is list for a command that makes the machines fit the file.
func listToChange(ctx context.Context, env *Env, replace []string) (*Session, error) {
	s, err := list(ctx, env, provider.Request{Replace: replace})
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(env.Identity.RefuseForeign(), s.RefuseStaleState(), env.SourceRefusal); err != nil {
		return nil, err
	}
	for _, n := range s.Nodes {
		if n.Refusal != nil {
			return nil, n.Refusal
		}
	}
	return s, nil
}

// ForPlan observes up to the request's layer. It uses addons only if that includes Kubernetes.
func ForPlan(ctx context.Context, env *Env, request model.Request, addons Addons) (*model.Snapshot, error) {
	s, err := listToChange(ctx, env, request.Replace)
	if err != nil {
		return nil, err
	}
	if request.Until.Reaches(engine.Hosts) {
		how := strict
		if request.WaitForNewHosts {
			how = patient
		}
		if err := s.examineHosts(ctx, how); err != nil {
			return nil, err
		}
	}
	if request.Until.Reaches(engine.Kubernetes) && env.File.InstallsKubernetes() {
		if err := s.observeKubernetes(ctx, addons); err != nil {
			return nil, err
		}
		s.observeFullEtcd(ctx)
	}
	snapshot := s.finish()
	return snapshot, CompareMachines(env, snapshot, request.Until)
}

// observeFullEtcd asks etcd itself if the API does not answer, since an API server may not start without writing.
func (s *Session) observeFullEtcd(ctx context.Context) {
	var seen model.Etcd
	if s.API != nil {
		seen = s.API.Etcd
	} else if len(s.ControlPlanes()) > 0 {
		seen, _ = s.ObserveEtcd(ctx) // The plan brings back one that is silent.
	}
	if seen.Full() {
		s.FullEtcd = &seen
	}
}

// ForRestore observes the machines and their hosts.
func ForRestore(ctx context.Context, env *Env, archive *model.Backup) (*model.Snapshot, error) {
	s, err := listToChange(ctx, env, nil)
	if err != nil {
		return nil, err
	}
	s.Restoring = archive
	if err := s.examineHosts(ctx, patient); err != nil {
		return nil, err
	}
	snapshot := s.finish()
	compareInfrastructure(env, snapshot, provider.Request{Until: engine.Addons, Nodes: env.File.Nodes})
	return snapshot, nil
}

// ForRenewal reads the hosts, refuses a foreign or stale state, and finds out whether the API answers.
func ForRenewal(ctx context.Context, env *Env) (*model.Snapshot, error) {
	s, err := readKubernetes(ctx, env)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(env.Identity.RefuseForeign(), s.RefuseStaleState()); err != nil {
		return nil, err
	}
	_, s.APIErr = s.AskAPI(ctx)
	return s.finish(), nil
}

// ForDestroy returns a snapshot in which every machine is outgoing, but for those of the skipped nodes.
func ForDestroy(ctx context.Context, env *Env) (snapshot *model.Snapshot, skipped []config.Node, err error) {
	s, err := list(ctx, env, provider.Request{Destroy: true})
	if err != nil {
		return nil, nil, err
	}
	if err := cmp.Or(s.RefuseStaleState(), s.refuseLostHosts(ctx)); err != nil {
		return nil, nil, err
	}
	if s.Bootstrapped && s.KeepsVolumesOnMachines() {
		s.LocalVolumes = s.glimpseLocalVolumes(ctx)
	}
	skipped = s.markForDeletion()
	// A machine that is deleted takes all on it along. An existing host has to be cleaned.
	if s.ExistingHosts {
		if err := s.observeHosts(ctx, strict); err != nil {
			return nil, nil, err
		}
	}
	snapshot = s.finish()
	compareInfrastructure(env, snapshot, provider.Request{Until: engine.Addons, Destroy: true, Nodes: skipped})
	return snapshot, skipped, nil
}

// markForDeletion makes every machine outgoing, but for those of skipped nodes, which it returns.
func (s *Session) markForDeletion() (skipped []config.Node) {
	for _, n := range s.Nodes {
		// A host of the file that was never claimed is not Strake's to touch.
		ours := model.Filter(n.Machines(), func(m *model.Machine) bool { return s.State(m).Instance.Token != "" })
		if n.Skipped() {
			if len(ours) > 0 {
				skipped = append(skipped, n.Node)
			}
			continue
		}
		n.Current, n.Outgoing = nil, ours
		n.Diff = engine.Diff{Action: engine.Delete, Reason: "the cluster is destroyed"}
	}
	return skipped
}

// Machines lists the machines as they are, whatever the file would replace. It contacts none.
func Machines(ctx context.Context, env *Env) (*model.Snapshot, error) {
	s, err := list(ctx, env, provider.Request{})
	if err != nil {
		return nil, err
	}
	for _, n := range s.Nodes {
		keepMachine(n)
	}
	return s.finish(), nil
}

// keepMachine undoes a replacement that has not begun, for a command that works on the machines as they are.
func keepMachine(n *model.Node) {
	if n.Current != nil && !n.Current.Observed.Exists() && len(n.Outgoing) > 0 {
		n.Current, n.Outgoing = n.Outgoing[0], n.Outgoing[1:]
	}
}

// Hosts is Machines with each host read, for a command that plans nothing.
func Hosts(ctx context.Context, env *Env) (*model.Snapshot, error) {
	s, err := readHosts(ctx, env)
	if err != nil {
		return nil, err
	}
	return s.finish(), nil
}

func readHosts(ctx context.Context, env *Env) (*Session, error) {
	s, err := list(ctx, env, provider.Request{})
	if err != nil {
		return nil, err
	}
	if err := s.refuseLostHosts(ctx); err != nil {
		return nil, err
	}
	if !s.HasState {
		return nil, model.NotCreatedError(env.File.Name)
	}
	for _, n := range s.Nodes {
		keepMachine(n)
		// An existing host that is yet to be claimed is not the cluster's.
		if n.Current != nil && n.Current.Observed.Instance.Token == "" {
			n.Current.Observed = model.State{}
		}
	}
	return s, s.observeHosts(ctx, lenient)
}

// Kubernetes is Hosts for a command that needs a control plane to answer.
func Kubernetes(ctx context.Context, env *Env) (*model.Snapshot, error) {
	s, err := readKubernetes(ctx, env)
	if err != nil {
		return nil, err
	}
	return s.finish(), nil
}

func readKubernetes(ctx context.Context, env *Env) (*Session, error) {
	if !env.File.InstallsKubernetes() {
		return nil, model.ErrNoKubernetes
	}
	s, err := readHosts(ctx, env)
	if err != nil || len(s.ControlPlanes()) > 0 {
		return s, err
	}
	errs := []error{model.ErrNoControlPlane}
	if !s.Bootstrapped {
		errs[0] = model.ErrNotInstalled
	}
	for _, m := range s.Machines() {
		if unreachable := s.State(m).Unreachable; unreachable != nil && m.Config.ControlPlane() {
			errs = append(errs, fmt.Errorf("%s: %w", m.Config.Name, unreachable))
		}
	}
	return nil, errors.Join(errs...)
}
