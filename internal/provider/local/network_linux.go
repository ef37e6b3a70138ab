package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/local/lock"
	"github.com/strake-k8s/strake/internal/provider/local/machine"
	"github.com/strake-k8s/strake/internal/provider/local/mounts"
	"github.com/strake-k8s/strake/internal/provider/local/network"
)

func (l *local) networkAddress() engine.Address { return engine.At("network", l.cluster.Name) }

// network returns the network as the file wants it. Without a record it can only be dialled and taken apart.
func (l *local) network(record *networkRecord) network.Network {
	wanted := network.Network{Folder: l.folder, Egress: wantsEgress(l.cluster)}
	if record == nil {
		return wanted
	}
	wanted.Subnet, wanted.Published = record.Subnet, l.published(record.Subnet)
	// Machines without Kubernetes may be given it later, as existing hosts, most likely with the usual range.
	if services, _ := netip.ParsePrefix(cmp.Or(l.cluster.Kubernetes.ServiceCIDR, "10.96.0.0/16")); !services.Overlaps(record.Subnet) {
		wanted.Services = services
	}
	if len(l.resolvers) > 0 {
		wanted.Resolver = l.resolvers[0]
	}
	return wanted
}

// claims returns the ranges that are in use by anything but this cluster's network.
func (l *local) claims() ([]network.Claim, error) {
	var claims []network.Claim
	root := filepath.Dir(l.folder)
	clusters, err := readFolder(root)
	if err != nil {
		return nil, err
	}
	for _, other := range clusters {
		if !other.IsDir() || other.Name() == l.cluster.Name {
			continue
		}
		// Another cluster's damaged record must not stop this one. If that cluster is up, its range shows in the routes.
		if record, _ := readRecord[networkRecord](filepath.Join(root, other.Name(), networkFile)); record != nil {
			claims = append(claims, network.Claim{Range: record.Subnet, By: "the cluster " + other.Name()})
		}
	}
	pods, _ := netip.ParsePrefix(l.cluster.Kubernetes.PodCIDR)
	services, _ := netip.ParsePrefix(l.cluster.Kubernetes.ServiceCIDR)
	claims = append(claims, network.Claim{Range: pods, By: "kubernetes.podCIDR"}, network.Claim{Range: services, By: "kubernetes.serviceCIDR"})
	for _, resolver := range l.resolvers {
		claims = append(claims, network.Claim{Range: netip.PrefixFrom(resolver, 32), By: "this computer's resolver"})
	}
	routes, err := l.network(nil).HostClaims()
	return append(claims, routes...), err
}

// subnet returns the range that the network has or is to get.
func (l *local) subnet(record *networkRecord, nodes int, claims []network.Claim) (netip.Prefix, error) {
	asked, _ := netip.ParsePrefix(l.cluster.Network.CIDR)
	switch {
	case record != nil && (asked == record.Subnet || !asked.IsValid()):
		if err := network.Conflict(record.Subnet, claims); err != nil {
			return netip.Prefix{}, fmt.Errorf("the cluster's network %w: remove that, or destroy the cluster and make it again", err)
		}
		return record.Subnet, nil
	case asked.IsValid():
		if err := network.Conflict(asked, claims); err != nil {
			return netip.Prefix{}, fmt.Errorf("network.cidr %w: choose another range, or leave it out", err)
		}
		return asked, nil
	}
	return network.FreeSubnet(nodes, claims)
}

func (l *local) planNetwork(seen *observed, nodes []config.Node) ([]engine.Resource, error) {
	resource := engine.Resource{
		Address: l.networkAddress(), Layer: engine.Infrastructure,
		Up:   func(ctx context.Context, step *engine.Step) error { return l.networkUp(ctx, step, len(nodes)) },
		Down: func(ctx context.Context, _ *engine.Step) error { return l.networkDown(ctx) },
	}
	if seen.network != nil {
		resource.Identity = seen.network.ID
	}
	if len(nodes) == 0 {
		if !seen.hasNetworkFiles {
			return nil, nil
		}
		resource.Diff = engine.Diff{Action: engine.Delete, Reason: "no machine needs it"}
		return []engine.Resource{resource}, nil
	}
	var err error
	if resource.Diff, err = l.compareNetwork(seen, nodes); err != nil {
		return nil, err
	}
	resource.Diff = l.withPorts(resource.Diff, seen.ports.published)
	if seen.host.loadsBridgeModule {
		resource.Diff = withBridgeModule(resource.Diff)
	}
	return []engine.Resource{resource}, l.preflight(seen, nodes)
}

// withBridgeModule adds to the network's change that apply loads a module into this computer's kernel.
func withBridgeModule(diff engine.Diff) engine.Diff {
	if diff.Action == engine.None {
		diff.Action, diff.Reason = engine.Update, "Services need a kernel module that this computer has not loaded"
	}
	diff.Fields = append(diff.Fields, engine.Field{Path: "host.modules." + network.BridgeModule, From: "not loaded", To: "loaded"})
	return diff
}

func (l *local) compareNetwork(seen *observed, nodes []config.Node) (engine.Diff, error) {
	have, asked, egress := seen.network, l.cluster.Network.CIDR, wantsEgress(l.cluster)
	moves := have != nil && asked != "" && asked != have.Subnet.String()
	if moves && len(seen.machines) > 0 {
		return engine.Diff{}, fmt.Errorf("network.cidr cannot change from %s to %s under the cluster's machines: put it back, or destroy the cluster first",
			have.Subnet, asked)
	}
	// A route that appears beside a working network, as a VPN's may, is no reason to refuse other changes.
	claims := seen.claims
	if have != nil && !moves && seen.drift == "" {
		claims = nil
	}
	subnet, err := l.subnet(have, len(nodes), claims)
	switch {
	case err != nil:
		return engine.Diff{}, err
	case !fits(subnet, nodes):
		return engine.Diff{}, fmt.Errorf("the cluster's network %s has %d addresses, too few for %d nodes: make the cluster again with a larger network.cidr",
			subnet, network.Capacity(subnet), len(nodes))
	case have == nil:
		return engine.Diff{Action: engine.Create, Fields: []engine.Field{
			{Path: "cidr", To: cmp.Or(asked, engine.Unknown)}, {Path: "egress", To: strconv.FormatBool(egress)},
		}}, nil
	case moves:
		return engine.Diff{Action: engine.Replace, Reason: "the range changed", Fields: []engine.Field{
			{Path: "cidr", From: have.Subnet.String(), To: asked},
		}}, nil
	case have.Egress != egress:
		return engine.Diff{Action: engine.Update, Reason: "egress changed", Fields: []engine.Field{
			{Path: "egress", From: strconv.FormatBool(have.Egress), To: strconv.FormatBool(egress)},
		}}, nil
	case seen.drift != "":
		return engine.Diff{Action: engine.Update, Reason: seen.drift}, nil
	}
	return engine.Diff{}, nil
}

// preflight finds, before anything is made, what would otherwise fail half way.
func (l *local) preflight(seen *observed, nodes []config.Node) error {
	preflight := append(sourceRefusals(seen, nodes), seen.ports.refusal)
	for _, refusal := range seen.host.refusals {
		preflight = append(preflight, errors.New(refusal))
	}
	for _, record := range seen.machines {
		holder := slices.IndexFunc(nodes, func(n config.Node) bool { return n.Name == record.Node })
		asker := slices.IndexFunc(nodes, func(n config.Node) bool { return fixedAddress(n) == record.Address })
		if holder >= 0 && asker >= 0 && holder != asker && nodes[holder].PrivateAddress == "" {
			preflight = append(preflight, addressTaken(nodes[asker], record))
		}
	}
	return errors.Join(preflight...)
}

func addressTaken(node config.Node, holder *machineRecord) error {
	return fmt.Errorf("the privateAddress of %s, %s, belongs to a machine of %s: choose another, or remove that machine first",
		node.Name, holder.Address, holder.Node)
}

// ownNetwork returns the network's record as it is now, or nil if there is none. Another cluster's is an error.
func (l *local) ownNetwork() (*networkRecord, error) {
	record, err := readRecord[networkRecord](l.networkFile())
	if record != nil && !l.ownsNetwork(record) {
		return nil, l.errTaken("the network in " + l.folder)
	}
	return record, err
}

func (l *local) networkUp(ctx context.Context, step *engine.Step, nodes int) error {
	if l.seen.Load().host.loadsBridgeModule {
		if err := network.LoadBridgeModule(ctx); err != nil {
			return err
		}
	}
	var record *networkRecord
	err := lock.With(ctx, recordLock, func() (err error) {
		// Of two clusters of one name, the first to write this record has the name.
		if record, err = l.ownNetwork(); err != nil {
			return err
		}
		if record == nil {
			// Another cluster may have taken a range since the plan.
			claims, err := l.claims()
			if err != nil {
				return err
			}
			record = &networkRecord{ID: newID(), ClusterID: l.owner.ID}
			if step != nil {
				record.Token = step.Token
			}
			if record.Subnet, err = l.subnet(nil, nodes, claims); err != nil {
				return err
			}
		}
		record.Egress, record.File = wantsEgress(l.cluster), l.cluster.Path
		if err := writeRecord(l.networkFile(), record); err != nil {
			return err
		}
		return l.publish(record)
	})
	if err != nil {
		return err
	}
	if err := l.network(record).Ensure(); err != nil {
		return err
	}
	records, err := l.readMachines()
	for _, each := range records {
		if m := l.machine(each, record); l.ownsMachine(each) && m.Running() {
			err = errors.Join(err, m.Hold(ctx, replug))
		}
	}
	return err
}

func replug(m machine.Held) error {
	// It may have been stopped while this waited for it.
	if !m.Running() {
		return nil
	}
	return m.Network.Plug(m.Port())
}

func (l *local) networkDown(ctx context.Context) error {
	// The lock keeps another cluster of this name from beginning in the folder meanwhile.
	return machine.InTurn(ctx, func() error { return lock.With(ctx, recordLock, l.removeNetwork) })
}

// removeNetwork removes the network, and all of the cluster's folder but its volumes.
func (l *local) removeNetwork() error {
	if _, err := l.ownNetwork(); err != nil {
		return err
	}
	records, err := l.readMachines()
	if err != nil {
		return err
	}
	if len(records) > 0 {
		return fmt.Errorf("a machine of %s is still on the network: run the command again", records[0].Node)
	}
	if err := errors.Join(l.network(nil).Delete(), l.removeUnfinishedVolumes()); err != nil {
		return err
	}
	entries, err := readFolder(l.folder)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.Name() == volumesFolder {
			continue
		}
		if err := mounts.RemoveAll(filepath.Join(l.folder, entry.Name())); err != nil {
			return err
		}
	}
	l.removeEmptyFolders()
	return nil
}
