// Package snapshottest builds snapshots from plain values, for tests that contact nothing. A test starts from Empty or
// Running, changes what was observed, and takes a snapshot for another file. Package clustertest runs whole applies.
package snapshottest

import (
	"fmt"
	"maps"
	"net/netip"
	"strings"

	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/cluster/identity"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/cluster/observe"
	"github.com/strake-k8s/strake/internal/cluster/records"
	"github.com/strake-k8s/strake/internal/cluster/source"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/node/access"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/release/bundle"
	"github.com/strake-k8s/strake/internal/secret"
	"github.com/strake-k8s/strake/internal/state"
)

// T is what testing.T and rapid.T share.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
}

// Must ends the test at an error.
func Must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Scenario is what observing a cluster would give.
type Scenario struct {
	T        T
	Store    *state.Store
	Machines []provider.Machine
	// Hosts has what reading each machine gives, by the machine's ID. Running makes that the node's name.
	Hosts map[string]*model.State
	// API is nil if it does not answer.
	API                                   *model.API
	Bootstrapped, NewMachinesHaveCgroupV1 bool
	LocalVolumes                          map[string][]kube.LocalVolume
}

// Empty returns a cluster that has not been made.
func Empty(t T) *Scenario {
	return &Scenario{T: t, Store: state.Memory(), Hosts: map[string]*model.State{}}
}

// Running returns the cluster that applying a file leaves, but for the parts of its hosts.
func Running(t T, text string) *Scenario {
	t.Helper()
	s := Empty(t)
	env, snapshot := s.MustObserve(text)
	s.Bootstrapped = true
	Must(t, env.Identity.Save(true))
	Must(t, records.BundleSources.Put(s.Store, env.File.Name, snapshot.Profile.From))
	s.API = &model.API{
		Nodes: map[string]kube.Node{}, Shared: snapshot.Settings.Shared(), System: snapshot.Settings.System(),
		Granted: map[kube.Agent]bool{kube.PodNetworkAgent: true, kube.AddressAgent: true, kube.ApproverAgent: true},
		Etcd:    model.Etcd{Healthy: map[uint64]bool{}},
	}
	for i, node := range env.File.Nodes {
		s.addJoined(snapshot, i, node)
	}
	return s
}

func (s *Scenario) addJoined(snapshot *model.Snapshot, i int, node config.Node) {
	address, settings := netip.AddrFrom4([4]byte{10, 77, byte(i / 200), byte(11 + i%200)}), snapshot.Settings
	s.Machines = append(s.Machines, provider.Machine{
		ID: node.Name, Node: node.Name, Pool: node.Pool, ControlPlane: node.ControlPlane(), Token: node.Image,
		Status: provider.Running, Address: address.String(), PrivateAddress: address, Protected: node.Protected(),
	})
	Must(s.T, records.Nodes.Put(s.Store, node.Name,
		model.NodeRecord{Pool: node.Pool, ControlPlane: node.ControlPlane(), Protect: node.Protected(), Address: address}))

	status := kubeadm.Status{
		Began: true, Done: true, HasKubeconfig: true, KubeletActive: true, KubeletVersion: settings.Version(),
		Kubelet: settings.Kubelet(kubeadm.Node{Name: node.Name, Address: address, Kubelet: node.Kubelet}, false),
	}
	if node.ControlPlane() {
		status.ControlPlane, status.APIServerVersion = settings.ControlPlane(), settings.Version()
		status.Credentials.Admin = []byte("admin")
		id := uint64(1000 + i)
		s.API.Etcd.Healthy[id] = true
		s.API.Etcd.Members = append(s.API.Etcd.Members, model.EtcdMember{ID: id, Name: node.Name, PeerAddress: address, Started: true})
	}
	if status.ControlPlane.Encrypts() {
		keys := kubeadm.Keyring{{Name: "key-1-test"}}
		status.Keys = kubeadm.Keys{Written: keys, Loaded: keys}
	}
	s.Hosts[node.Name] = &model.State{Status: status, Facts: &host.Facts{
		Arch: "amd64", MachineID: node.Name, Owner: host.Owner{Cluster: snapshot.File.Name, Node: node.Name, ID: snapshot.ID},
	}}
	if r := snapshot.Profile.Runtime; r.Bundled() {
		s.SetBundledRuntime(fmt.Sprint(r.Containerd, " ", r.Runc, " ", r.CNIPlugins), node.Name)
	}
	s.API.Nodes[node.Name] = registered(node.Name, address, snapshot.View().Metadata(&model.Machine{Config: node, Observed: model.State{Address: address}}))
}

// ClaimMark is the annotation that shows a Node to be Strake's.
const ClaimMark = "strake.dev/machine-id"

// registered returns a Ready Node that Strake has claimed and given its metadata.
func registered(name string, address netip.Addr, metadata kube.Metadata) kube.Node {
	var owned []string
	for _, field := range (kube.Node{}).Compare(metadata) {
		owned = append(owned, field.Path)
	}
	annotations := map[string]string{ClaimMark: name}
	if len(owned) > 0 {
		annotations["strake.dev/owned"] = strings.Join(owned, ",")
	}
	maps.Copy(annotations, metadata.Annotations)
	return kube.Node{
		Name: name, MachineID: name, InternalIP: address, Ready: true,
		Labels: maps.Clone(metadata.Labels), Annotations: annotations, Taints: metadata.Taints,
	}
}

// Env opens the cluster of a file with the scenario's state. It has no way to a machine or a server.
func (s *Scenario) Env(text string) *observe.Env {
	s.T.Helper()
	file := source.WithArchiveImage(records.WithPoolAliases(Parse(s.T, text), s.Store))
	id, err := identity.Load(identity.Options{File: file, Store: s.Store})
	Must(s.T, err)
	Must(s.T, source.Choose(file, s.Store))
	keys := access.New(access.Options{Cluster: file.Name, Store: s.Store, Redactor: &secret.Redactor{}})
	return &observe.Env{
		File: file, Provider: Cloud{}, Identity: id, Store: s.Store, Access: keys, Machines: connect.SSH(keys),
		Bundles: bundle.NewStore("", file), Note: func(string) {},
	}
}

// Observe is observe.ForPlan, with the scenario in the place of all that it would read. No layer stands for all.
func (s *Scenario) Observe(text string, request model.Request) (*observe.Env, *model.Snapshot, error) {
	s.T.Helper()
	if request.Until == "" {
		request.Until = engine.Addons
	}
	env := s.Env(text)
	snapshot, err := observe.NewSnapshot(env, provider.Observation{Machines: s.Machines}, request.Replace)
	if err != nil {
		return nil, nil, err
	}
	snapshot.HasState, snapshot.Bootstrapped, snapshot.NewMachinesHaveCgroupV1 = true, s.Bootstrapped, s.NewMachinesHaveCgroupV1
	for _, m := range snapshot.View().Machines() {
		if seen := s.Hosts[m.Observed.Instance.ID]; seen != nil && request.Until.Reaches(engine.Hosts) {
			m.Observed.Facts, m.Observed.Status, m.Observed.Unreachable = seen.Facts, seen.Status, seen.Unreachable
		}
	}
	if err := observe.DescribeRelease(snapshot); err != nil {
		return nil, nil, err
	}
	if request.Until.Reaches(engine.Kubernetes) && env.File.InstallsKubernetes() {
		if snapshot.API, snapshot.LocalVolumes = s.API, s.LocalVolumes; s.API == nil {
			snapshot.APIErr = model.ErrNoControlPlane
		}
	}
	return env, snapshot, observe.CompareMachines(env, snapshot, request.Until)
}

// MustObserve is Observe of all layers, for a file that is not refused.
func (s *Scenario) MustObserve(text string) (*observe.Env, *model.Snapshot) {
	s.T.Helper()
	env, snapshot, err := s.Observe(text, model.Request{})
	Must(s.T, err)
	return env, snapshot
}

// Settings returns those that a file gives kubeadm.
func (s *Scenario) Settings(text string) *kubeadm.Settings {
	s.T.Helper()
	_, snapshot := s.MustObserve(text)
	return snapshot.Settings
}

// Cloud is the pure half of a provider. It keeps a machine's image as its token, and restarts one that names a CPU count.
type Cloud struct{ provider.Provider }

// Plan implements provider.Provider.
func (Cloud) Plan(request provider.Request) (provider.Changes, error) {
	return provider.Changes{
		Resources: []engine.Resource{{Address: "network/demo", Layer: engine.Infrastructure}},
		Machines: request.EachMachine(func(config.Node) provider.MachinePlan {
			return provider.MachinePlan{Needs: []engine.Address{"network/demo"}}
		}),
	}, nil
}

// Compare implements provider.Provider.
func (Cloud) Compare(node config.Node, machine provider.Machine) (engine.Diff, error) {
	if machine.Token != node.Image {
		return engine.Diff{Action: engine.Replace, Reason: "the image changed"}, nil
	}
	if node.Machine.CPU != "" {
		return engine.Diff{Action: engine.Update, Reason: "its size changed", Disruption: "stops the machine"}, nil
	}
	return engine.Diff{}, nil
}
