// Package hosts is the provider for machines that the user already has. It makes and contacts nothing: it only
// records which hosts the cluster has taken in, so that one that leaves the file can be cleaned.
package hosts

import (
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/state"
)

//go:embed starter.yaml
var starter string

// Definition returns the provider.
func Definition() provider.Definition {
	return provider.Definition{
		Rules: config.Rules{
			Name: "hosts",
			Honours: []config.Feature{
				config.FeatureAddress, config.FeaturePrivateAddress, config.FeatureDiskDevice, config.FeatureSSHPort,
				config.FeatureHostKeys, config.FeatureKnownHosts, config.FeatureBastion, config.FeatureInstallerUser,
				config.FeatureAPIAddress, config.FeatureServiceAddresses,
			},
			Check: check,
		},
		Starter:       starter,
		ExistingHosts: true,
		Open:          func(env provider.Env) (provider.Provider, error) { return hosts{env}, nil },
	}
}

// record stands for the tags that an existing host cannot carry.
type record struct {
	Token          string `json:"token"`
	Address        string `json:"address"`
	PrivateAddress string `json:"privateAddress,omitempty"`
	Pool           string `json:"pool"`
	ControlPlane   bool   `json:"controlPlane,omitempty"`
}

// records are by node name.
const records state.Table[record] = "host"

func recordOf(node config.Node, token string) record {
	return record{
		Token: token, Address: node.Address, PrivateAddress: node.PrivateAddress,
		Pool: node.Pool, ControlPlane: node.ControlPlane(),
	}
}

func (r record) machine(node config.Node) provider.Machine {
	private, _ := netip.ParseAddr(r.PrivateAddress) // Without one, it is chosen from the host's own.
	m := provider.Machine{
		ID: node.Name, Node: node.Name, Pool: r.Pool, ControlPlane: r.ControlPlane, Token: r.Token,
		Status: provider.Running, Address: r.Address, PrivateAddress: private, Disks: map[string]string{},
	}
	for name, disk := range node.Disks {
		m.Disks[name] = disk.Device
	}
	return m
}

type hosts struct{ env provider.Env }

func (h hosts) Observe(context.Context, provider.Request) (provider.Observation, error) {
	var seen provider.Observation
	inFile := map[string]bool{}
	for _, node := range h.env.Cluster.Nodes {
		inFile[node.Name] = true
		// The file has the host's current address, and the record what the host was added as.
		current := recordOf(node, "")
		if was, ok := records.Get(h.env.State, node.Name); ok {
			current.Token, current.Pool, current.ControlPlane = was.Token, was.Pool, was.ControlPlane
		}
		seen.Machines = append(seen.Machines, current.machine(node))
	}
	for _, name := range records.Keys(h.env.State) {
		if was, ok := records.Get(h.env.State, name); ok && !inFile[name] {
			seen.Machines = append(seen.Machines, was.machine(config.Node{Name: name}))
		}
	}
	return seen, nil
}

// Plan is empty: existing hosts depend on nothing that Strake makes.
func (hosts) Plan(provider.Request) (provider.Changes, error) { return provider.Changes{}, nil }

func (h hosts) Compare(node config.Node, _ provider.Machine) (engine.Diff, error) {
	was, ok := records.Get(h.env.State, node.Name)
	if !ok {
		return engine.Diff{Action: engine.Create, Reason: "take in the existing host",
			Fields: []engine.Field{{Path: "address", To: node.Address}}}, nil
	}
	fields := slices.Concat(engine.Differ("address", was.Address, node.Address),
		engine.Differ("privateAddress", was.PrivateAddress, node.PrivateAddress), engine.Differ("pool", was.Pool, node.Pool))
	if len(fields) == 0 {
		return engine.Diff{}, nil
	}
	return engine.Diff{Action: engine.Update, Reason: "its entry in the file changed", Fields: fields}, nil
}

func (h hosts) Create(_ context.Context, step *engine.Step, node config.Node, _ provider.Boot) (provider.Machine, error) {
	return h.keep(node, step.Token)
}

func (h hosts) Update(_ context.Context, _ *engine.Step, node config.Node, m provider.Machine) (provider.Machine, error) {
	return h.keep(node, m.Token)
}

func (h hosts) keep(node config.Node, token string) (provider.Machine, error) {
	// An empty token would say that the host has not been taken in.
	current := recordOf(node, cmp.Or(token, rand.Text()))
	return current.machine(node), records.Put(h.env.State, node.Name, current)
}

func (hosts) Start(_ context.Context, _ *engine.Step, m provider.Machine) (provider.Machine, error) {
	return m, fmt.Errorf("%s is an existing host: start it yourself", m.Node)
}

func (hosts) Stop(_ context.Context, _ *engine.Step, m provider.Machine) error {
	return fmt.Errorf("%s is an existing host, which Strake could not start again: stop it yourself", m.Node)
}

func (h hosts) Delete(_ context.Context, _ *engine.Step, m provider.Machine, _ provider.Request) error {
	return records.Delete(h.env.State, m.ID)
}

func (hosts) Protect(_ context.Context, m provider.Machine, _ bool) error {
	return fmt.Errorf("%s is an existing host, which has no tags: its protection mark is a file on it", m.Node)
}

func (hosts) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, network, address)
}
