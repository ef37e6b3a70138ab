package observe

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/cluster/records"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/release/bundle"
)

// NewSnapshot begins a snapshot with a provider's listing and the state.
func NewSnapshot(env *Env, seen provider.Observation, replace []string) (*model.Snapshot, error) {
	record, _ := records.Clusters.Get(env.Store, env.File.Name)
	snapshot := &model.Snapshot{
		File: env.File, Time: time.Now(), ID: env.Identity.Owner().ID, ExistingHosts: env.Definition.ExistingHosts, Bundles: env.Bundles,
		SpareAddresses: env.Definition.SpareAddresses, Containers: env.Definition.Containers,
		HasState: env.Identity.Exists(), Bootstrapped: record.Bootstrapped,
		Endpoint: seen.Endpoint, Outputs: seen.Outputs,
		Volumes: model.VolumesByNode(seen.Volumes), Records: records.Read(env.Store, env.File.Name),
	}
	snapshot.Records.LegacyLogins = env.Identity.LegacyLogins()
	nodes, err := matcher{env.File, snapshot.Records.Nodes, env.Provider}.match(seen.Machines, replace)
	if err != nil {
		return nil, err
	}
	snapshot.SetNodes(nodes)
	return snapshot, nil
}

// matcher pairs nodes with machines.
type matcher struct {
	file     *config.Cluster
	records  map[string]model.NodeRecord
	provider provider.Provider
}

// match pairs the file's nodes, and those that have left it, with machines. The result is sorted by name.
func (x matcher) match(machines []provider.Machine, replace []string) ([]*model.Node, error) {
	byNode := map[string][]provider.Machine{}
	for name := range x.records {
		byNode[name] = nil
	}
	for _, machine := range machines {
		byNode[machine.Node] = append(byNode[machine.Node], machine)
	}
	nodes := map[string]*model.Node{}
	for _, node := range x.file.Nodes {
		if other := nodes[node.Name]; other != nil {
			return nil, fmt.Errorf("the pools %s and %s would both have a node %s, since one was renamed from the other: "+
				"give the new pool another name", other.Pool, node.Pool, node.Name)
		}
		n, err := x.wanted(node, byNode[node.Name], slices.Contains(replace, node.Name))
		if err != nil {
			return nil, err
		}
		nodes[node.Name] = n
	}
	for _, name := range replace {
		if n := nodes[name]; n == nil || !n.Active() {
			return nil, fmt.Errorf("--replace %s: the file has no such node, or skips it", name)
		}
	}
	for name, machines := range byNode {
		if nodes[name] == nil {
			nodes[name] = x.removed(name, machines)
		}
	}
	sorted := make([]*model.Node, 0, len(nodes))
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		sorted = append(sorted, nodes[name])
	}
	return sorted, nil
}

func (x matcher) wanted(node config.Node, machines []provider.Machine, replace bool) (*model.Node, error) {
	record := x.records[node.Name]
	n := &model.Node{Node: node}
	switch len(machines) {
	case 0:
		n.Current = newMachine(node, provider.Machine{}, netip.Addr{})
		n.Diff = engine.Diff{Action: engine.Create}
		if record.Address.IsValid() {
			n.Diff.Reason = "its machine is gone"
		}
		return n, nil
	case 1:
		n.Current = newMachine(node, machines[0], record.Address)
	default:
		old := slices.IndexFunc(machines, func(machine provider.Machine) bool { return machine.ID == record.Outgoing })
		if old < 0 || len(machines) > 2 {
			return nil, fmt.Errorf("the machines %s and %s are both tagged as node %s: delete the one that is not in use",
				machines[0].ID, machines[1].ID, node.Name)
		}
		n.Current, n.Outgoing = newMachine(node, machines[1-old], netip.Addr{}), []*model.Machine{outgoingMachine(node, machines[old], record)}
		n.Diff = engine.Diff{Action: engine.Replace, Reason: "an earlier apply began to replace it"}
		return n, nil
	}
	if node.Skipped() {
		return n, nil
	}
	diff, err := x.provider.Compare(node, machines[0])
	if err != nil {
		n.Refusal = fmt.Errorf("%s: %w", model.MachineAddress(node.Name), err)
		return n, nil
	}
	switch n.Diff = diff; {
	case n.Diff.Action == engine.Create: // an existing host that is yet to be claimed
	case machines[0].ControlPlane != node.ControlPlane():
		n.Diff.Action, n.Diff.Reason = engine.Replace, "its role changed"
		n.Diff.Fields = append(n.Diff.Fields,
			engine.Field{Path: "role", From: string(model.RoleOf(machines[0].ControlPlane)), To: string(node.Role)})
	case replace && n.Diff.Action != engine.Replace:
		n.Diff.Action, n.Diff.Reason = engine.Replace, "--replace names it"
	case n.Diff.Action == engine.None && machines[0].Pool != node.Pool:
		n.Diff = engine.Diff{Action: engine.Update, Reason: "it is in another pool", Fields: []engine.Field{
			{Path: "pool", From: machines[0].Pool, To: node.Pool},
		}}
	}
	if n.Diff.Action == engine.Replace {
		n.Current, n.Outgoing = newMachine(node, provider.Machine{}, netip.Addr{}), []*model.Machine{outgoingMachine(node, machines[0], record)}
	}
	return n, nil
}

func (x matcher) removed(name string, machines []provider.Machine) *model.Node {
	record := x.records[name]
	n := &model.Node{Node: config.Node{Name: name, Pool: record.Pool, Role: model.RoleOf(record.ControlPlane)}}
	for _, machine := range machines {
		n.Pool, n.Role = machine.Pool, model.RoleOf(machine.ControlPlane)
		n.Outgoing = append(n.Outgoing, outgoingMachine(n.Node, machine, record))
	}
	if len(machines) > 0 {
		n.Diff = engine.Diff{Action: engine.Delete, Reason: "it is not in the file"}
	}
	return n
}

// outgoingMachine gives an old machine the role that it has, whatever the file now says of its node.
func outgoingMachine(node config.Node, machine provider.Machine, record model.NodeRecord) *model.Machine {
	node.Role = model.RoleOf(machine.ControlPlane)
	return newMachine(node, machine, record.Address)
}

func newMachine(node config.Node, instance provider.Machine, address netip.Addr) *model.Machine {
	if !address.IsValid() {
		address, _ = netip.ParseAddr(node.PrivateAddress)
	}
	return &model.Machine{Config: node, Observed: model.State{Address: address}.WithInstance(instance)}
}

// CompareMachines ends a snapshot for a plan with what the provider and the bundle's archive say of the file's machines.
func CompareMachines(env *Env, snapshot *model.Snapshot, until engine.Layer) error {
	compareInfrastructure(env, snapshot, provider.Request{Until: until, Nodes: env.File.Nodes})
	// A provider that prepares its own images puts the packages in them.
	if env.File.Bundle.Path == "" || !env.File.InstallsKubernetes() || env.Definition.ExistingHosts || env.Definition.Prepare != nil {
		return nil
	}
	systems, err := bundle.ArchiveSystems(env.File.Bundle.Path)
	snapshot.Archive = &model.Archive{Systems: systems}
	return err
}

// compareInfrastructure gets the provider's part of a plan, for the request's nodes and for those that leave.
func compareInfrastructure(env *Env, snapshot *model.Snapshot, request provider.Request) {
	for _, n := range snapshot.Nodes {
		if n.Current == nil {
			request.Leaving = append(request.Leaving, n.Node)
		}
	}
	changes, err := env.Provider.Plan(request)
	snapshot.Infrastructure = model.Infrastructure{Changes: changes, Request: request, Refusal: err}
}
