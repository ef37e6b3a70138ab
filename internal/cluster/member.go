package cluster

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/provider"
)

// member is a node's name with the machines that answer to it.
type member struct {
	config.Node

	// site is the machine that the file wants, which may not exist yet. It is nil for a node that has left the file.
	site *site
	// outgoing are the machines to delete.
	outgoing []*site
	// diff is what the machine needs, apart from being started or stopped.
	diff engine.Diff
	// refusal says why the machine cannot become what the file asks. It stops only a command that would try.
	refusal error
}

// managed reports whether the node is in the file and Strake may touch it.
func (m *member) managed() bool { return m.site != nil && !m.Skipped() }

// keepMachine undoes a replacement that has not begun, for a command that works on the machines as they are.
func (m *member) keepMachine() {
	if m.site != nil && !m.site.get().exists() && len(m.outgoing) > 0 {
		m.site, m.outgoing = m.outgoing[0], m.outgoing[1:]
	}
}

// site is one machine of a node. Steps learn more of it as they run.
type site struct {
	node config.Node

	mu   sync.Mutex
	view view

	// following serialises the items that follow other nodes' addresses.
	following sync.Mutex
}

// view is what is known of a machine at one moment.
type view struct {
	// machine has no ID until it exists, and none again once it is deleted.
	machine provider.Machine
	// address is the one that Kubernetes uses. It is not valid until it is known.
	address netip.Addr
	// facts is nil for a machine that has not been read: it is new, skipped or away.
	facts  *host.Facts
	status kubeadm.Status
	// standing marks a control plane that this command has started together with the founder.
	standing bool
	// away says why a machine that has been set up cannot be read.
	away error
}

func (v view) exists() bool { return v.machine.ID != "" }

func (s *site) get() view {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.view
}

func (s *site) began() bool { return s.get().status.Began }

func (s *site) set(change func(*view)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.view)
}

func (s *site) setMachine(machine provider.Machine) {
	s.set(func(v *view) {
		v.machine = machine
		if machine.PrivateAddress.IsValid() {
			v.address = machine.PrivateAddress
		}
	})
}

func newSite(node config.Node, machine provider.Machine, known netip.Addr) *site {
	s := &site{node: node}
	if s.view.address = known; !known.IsValid() {
		s.view.address, _ = netip.ParseAddr(node.PrivateAddress)
	}
	s.setMachine(machine)
	return s
}

func roleOf(controlPlane bool) v1.Role {
	if controlPlane {
		return v1.RoleControlPlane
	}
	return v1.RoleWorker
}

// match pairs the file's nodes, and those that have left it, with machines. The result is sorted by name.
func (c *Cluster) match(machines []provider.Machine, replace []string) ([]*member, error) {
	byNode := map[string][]provider.Machine{}
	for _, name := range nodeRecords.Keys(c.Store) {
		byNode[name] = nil
	}
	for _, machine := range machines {
		byNode[machine.Node] = append(byNode[machine.Node], machine)
	}
	members := map[string]*member{}
	for _, node := range c.File.Nodes {
		if other := members[node.Name]; other != nil {
			return nil, fmt.Errorf("the pools %s and %s would both have a node %s, since one was renamed from the other: "+
				"give the new pool another name", other.Pool, node.Pool, node.Name)
		}
		m, err := c.wantedMember(node, byNode[node.Name], slices.Contains(replace, node.Name))
		if err != nil {
			return nil, err
		}
		members[node.Name] = m
	}
	for _, name := range replace {
		if m := members[name]; m == nil || !m.managed() {
			return nil, fmt.Errorf("--replace %s: the file has no such node, or skips it", name)
		}
	}
	for name, machines := range byNode {
		if members[name] == nil {
			members[name] = c.departedMember(name, machines)
		}
	}
	sorted := make([]*member, 0, len(members))
	for _, name := range slices.Sorted(maps.Keys(members)) {
		sorted = append(sorted, members[name])
	}
	return sorted, nil
}

func (c *Cluster) wantedMember(node config.Node, machines []provider.Machine, replace bool) (*member, error) {
	record, _ := nodeRecords.Get(c.Store, node.Name)
	m := &member{Node: node}
	switch len(machines) {
	case 0:
		m.site = newSite(node, provider.Machine{}, netip.Addr{})
		m.diff = engine.Diff{Action: engine.Create, Reason: "it is in the file"}
		if record.Address.IsValid() {
			m.diff.Reason = "its machine is gone"
		}
		return m, nil
	case 1:
		m.site = newSite(node, machines[0], record.Address)
	default:
		old := slices.IndexFunc(machines, func(machine provider.Machine) bool { return machine.ID == record.Outgoing })
		if old < 0 || len(machines) > 2 {
			return nil, fmt.Errorf("the machines %s and %s are both tagged as node %s: delete the one that is not in use",
				machines[0].ID, machines[1].ID, node.Name)
		}
		m.site, m.outgoing = newSite(node, machines[1-old], netip.Addr{}), []*site{outgoingSite(node, machines[old], record)}
		m.diff = engine.Diff{Action: engine.Replace, Reason: "an earlier apply began to replace it"}
		return m, nil
	}
	if node.Skipped() {
		return m, nil
	}
	diff, err := c.provider.Compare(node, machines[0])
	if err != nil {
		m.refusal = fmt.Errorf("%s: %w", machineAddress(node.Name), err)
		return m, nil
	}
	switch m.diff = diff; {
	case m.diff.Action == engine.Create: // an existing host that is yet to be taken in
	case machines[0].ControlPlane != node.ControlPlane():
		m.diff.Action, m.diff.Reason = engine.Replace, "its role changed"
		m.diff.Fields = append(m.diff.Fields,
			engine.Field{Path: "role", From: string(roleOf(machines[0].ControlPlane)), To: string(node.Role)})
	case replace && m.diff.Action != engine.Replace:
		m.diff.Action, m.diff.Reason = engine.Replace, "--replace names it"
	case m.diff.Action == engine.None && machines[0].Pool != node.Pool:
		m.diff = engine.Diff{Action: engine.Update, Reason: "it is in another pool", Fields: []engine.Field{
			{Path: "pool", From: machines[0].Pool, To: node.Pool},
		}}
	}
	if m.diff.Action == engine.Replace {
		m.site, m.outgoing = newSite(node, provider.Machine{}, netip.Addr{}), []*site{outgoingSite(node, machines[0], record)}
	}
	return m, nil
}

func (c *Cluster) departedMember(name string, machines []provider.Machine) *member {
	record, _ := nodeRecords.Get(c.Store, name)
	m := &member{Node: config.Node{Name: name, Pool: record.Pool, Role: roleOf(record.ControlPlane)}}
	for _, machine := range machines {
		m.Pool, m.Role = machine.Pool, roleOf(machine.ControlPlane)
		m.outgoing = append(m.outgoing, outgoingSite(m.Node, machine, record))
	}
	if len(machines) > 0 {
		m.diff = engine.Diff{Action: engine.Delete, Reason: "it is not in the file"}
	}
	return m
}

// outgoingSite gives an old machine the role that it has, whatever the file now says of its node.
func outgoingSite(node config.Node, machine provider.Machine, record nodeRecord) *site {
	node.Role = roleOf(machine.ControlPlane)
	return newSite(node, machine, record.Address)
}

func machineAddress(node string) engine.Address      { return provider.MachineAddress(node) }
func hostAddress(node string) engine.Address         { return engine.At("host", node) }
func nodeAddress(node string) engine.Address         { return engine.At("node", node) }
func controlPlaneAddress(node string) engine.Address { return engine.At("controlplane", node) }

// sites returns all of a node's machines, the old ones first.
func (m *member) sites() []*site {
	if m.site == nil {
		return m.outgoing
	}
	return append(slices.Clone(m.outgoing), m.site)
}
