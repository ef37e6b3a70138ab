package local

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/local/cgroup"
	"github.com/strake-k8s/strake/internal/provider/local/machine"
	"github.com/strake-k8s/strake/internal/provider/local/network"
)

// local is the provider for one cluster.
type local struct {
	cluster  *config.Cluster
	owner    *provider.Owner
	cacheDir string
	// folder holds the cluster's records and machines.
	folder    string
	resolvers []netip.Addr
	// seen is what the pure methods compare with. Those that act read the records again.
	seen atomic.Pointer[observed]
}

type observed struct {
	// hasNetworkFiles says that the cluster's folder is there for more than kept volumes. It may be so with no record,
	// after a kill just before the first was written or after the last went.
	hasNetworkFiles bool
	network         *networkRecord
	drift           string
	// claims are the ranges that the cluster's subnet must keep out of.
	claims   []network.Claim
	machines []*machineRecord
	volumes  []*volume
	host     hostView
	ports    portsView
	// sources says why a folder that the file mounts cannot be used, or has nil for it.
	sources map[string]error
	// mounted holds, by a running machine's id, those of its record's folders that it still has.
	mounted map[string]map[string]v1.Mount
	// memory holds, by a running machine's id, the bytes that a lower limit could not take from it.
	memory map[string]int64
}

// machine returns nil for an id that none of the cluster's machines has.
func (o *observed) machine(id string) *machineRecord {
	if i := slices.IndexFunc(o.machines, func(record *machineRecord) bool { return record.ID == id }); i >= 0 {
		return o.machines[i]
	}
	return nil
}

func open(env provider.Env) (provider.Provider, error) { return newLocal(env) }

func newLocal(env provider.Env) (*local, error) {
	root, err := rootFolder()
	if err != nil {
		return nil, err
	}
	cacheDir, err := filepath.Abs(env.CacheDir)
	if err != nil {
		return nil, err
	}
	l := &local{
		cluster: env.Cluster, owner: env.Owner, cacheDir: cacheDir, folder: filepath.Join(root, env.Cluster.Name),
		resolvers: network.Resolvers(network.ResolverFiles()),
	}
	l.seen.Store(&observed{})
	return l, nil
}

func needRoot() error {
	if os.Geteuid() != 0 {
		return errors.New("the local provider needs root: run Strake with sudo")
	}
	return nil
}

// readAll returns all that is in the cluster's folder, whoever owns it.
func (l *local) readAll() (seen *observed, err error) {
	seen = &observed{memory: map[string]int64{}, mounted: map[string]map[string]v1.Mount{}}
	if seen.network, err = readRecord[networkRecord](l.networkFile()); err != nil {
		return nil, err
	}
	if seen.machines, err = l.readMachines(); err != nil {
		return nil, err
	}
	slices.SortFunc(seen.machines, func(a, b *machineRecord) int {
		return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.ID, b.ID))
	})
	if seen.volumes, err = l.readVolumes(seen.machines...); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(l.folder)
	seen.hasNetworkFiles = err == nil && (len(seen.volumes) == 0 || len(entries) > 1)
	seen.claims, err = l.claims()
	return seen, err
}

func (l *local) Observe(ctx context.Context, _ provider.Request) (provider.Observation, error) {
	if err := needRoot(); err != nil {
		return provider.Observation{}, err
	}
	seen, err := l.readAll()
	if err != nil {
		return provider.Observation{}, err
	}
	l.dropForeign(seen)
	found := provider.Observation{Place: l.place()}
	for _, v := range seen.volumes {
		described := provider.Volume{ID: v.folder, Node: v.Node, Disk: v.Disk, Keep: v.Keep}
		if v.attached {
			described.Machine = v.Machine
		}
		found.Volumes = append(found.Volumes, described)
	}
	var ports, controlPlanes []network.Port
	running := map[string]bool{}
	for _, record := range seen.machines {
		found.Machines = append(found.Machines, l.describe(record))
		if m := l.machine(record, seen.network); m.Running() {
			ports = append(ports, m.Port())
			seen.memory[record.ID], running[record.Node] = cgroup.MemoryInUse(record.ID), true
			seen.mounted[record.ID] = m.Mounted(record.Mounts)
			if record.ControlPlane {
				controlPlanes = append(controlPlanes, m.Port())
			}
		}
	}
	if seen.ports, err = l.readPorts(); err != nil {
		return provider.Observation{}, err
	}
	seen.host = readHost(ctx, l.cluster, running)
	seen.sources = l.readSources()
	seen.host.warnings = slices.Concat(seen.host.warnings, seen.ports.warnings, l.deadEndWarnings(seen.network, controlPlanes))
	if seen.network != nil {
		found.Tokens = []string{seen.network.Token}
		if seen.drift, err = l.network(seen.network).Drift(ports); err != nil {
			return provider.Observation{}, err
		}
	}
	l.seen.Store(seen)
	return found, nil
}

func (l *local) describe(record *machineRecord) provider.Machine {
	described := provider.Machine{
		ID: record.ID, Node: record.Node, Pool: record.Pool, ControlPlane: record.ControlPlane,
		Token: record.Token, BootToken: record.Token, Status: provider.Stopped, Protected: record.Protected,
		Image: record.Image, Address: record.Address.String(), PrivateAddress: record.Address, Disks: map[string]string{},
	}
	// A machine whose stop was interrupted is neither running nor stopped. It is reported in the state that the file does
	// not want, so that the plan repairs it.
	if m := l.machine(record, nil); m.Running() || (m.Halting() && l.cluster.Stopped) {
		described.Status = provider.Running
	}
	// A record that cannot be read has failed the observation already.
	if on, _ := readRecord[networkRecord](l.networkFile()); on != nil && record.ControlPlane {
		described.Spare = spareAddresses(l.cluster, on.Subnet)
	}
	for name := range record.Disks {
		described.Disks[name] = machine.DiskPath(name)
	}
	return described
}

// machine needs the network's record only to start.
func (l *local) machine(record *machineRecord, on *networkRecord) machine.Machine {
	return machine.Machine{
		ID: record.ID, Folder: l.machineFolder(record.ID), Image: record.ImageRoot, Address: record.Address,
		Network: l.network(on),
	}
}

func (l *local) Plan(request provider.Request) (provider.Changes, error) {
	seen := l.seen.Load()
	changes := l.planVolumes(seen, request)
	if !request.NothingStays() {
		changes.Warnings = append(changes.Warnings, seen.host.warnings...)
	}
	networks, err := l.planNetwork(seen, request.Nodes)
	changes.Resources = append(networks, changes.Resources...)
	changes.Machines = request.EachMachine(func(node config.Node) provider.MachinePlan {
		return provider.MachinePlan{Needs: []engine.Address{l.networkAddress()}, Fields: l.mountFields(nil, node.Mounts)}
	})
	return changes, errors.Join(err, l.checkVolumes(seen, request.Nodes))
}

func (l *local) Dial(ctx context.Context, kind, address string) (net.Conn, error) {
	return l.network(nil).Dial(ctx, kind, address)
}
