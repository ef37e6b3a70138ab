package upcloud

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"golang.org/x/sync/errgroup"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/upcloud/client"
)

// readsAtOnce bounds the calls in flight. UpCloud publishes no rate limit, and the client backs off when it is throttled.
const readsAtOnce = 16

// observed is all that the cluster owns.
type observed struct {
	// network has no UUID until it exists.
	network client.Network
	// neighbours are all the networks that the account sees. They are read only while the cluster has none.
	neighbours []client.Network
	// groups and balancers are by name, and servers by UUID.
	groups    map[string]client.Group
	balancers map[string]client.Balancer
	servers   map[string]*server
	storages  []client.Storage
	// otherServers are the rest of the account's.
	otherServers []client.Server
	left         leftovers
	// catalog is nil while nothing needs it.
	catalog *catalog
	// here are this computer's public addresses.
	here []netip.Addr
}

// server is one that was read in full.
type server struct {
	client.Server

	rules []client.Rule
}

func (s *server) label(key string) string { return s.Labels.Get(key) }

func (s *server) unbooted() bool { return s.label(unbootedLabel) != "" }

// address returns the IPv4 address on an interface.
func (s *server) address(kind string) string { return s.addressIn(kind, client.IPv4) }

func (s *server) addressIn(kind, family string) string {
	for _, link := range s.Networking.Interfaces.List {
		for _, a := range link.Addresses.List {
			if link.Type == kind && a.Family == family && a.Floating != client.Yes {
				return a.Address
			}
		}
	}
	return ""
}

// holds reports whether a storage is attached to it.
func (s *server) holds(storage client.Storage) bool {
	return slices.ContainsFunc(s.Storage.Devices, func(d client.Device) bool { return d.Storage == storage.UUID })
}

// owns reports whether a storage was made for it, or has passed to it.
func (s *server) owns(storage client.Storage) bool {
	return storage.Labels.Get(serverLabel) == s.label(tokenLabel)
}

func (s *server) machine(storages []client.Storage) provider.Machine {
	m := provider.Machine{
		ID: s.UUID, Node: s.label(nodeLabel), Pool: s.label(poolLabel), ControlPlane: s.label(roleLabel) == string(v1.RoleControlPlane),
		Token: s.label(tokenLabel), BootToken: s.label(tokenLabel), Protected: s.label(protectLabel) == client.Yes,
		Status: provider.Running, Image: s.label(imageLabel), Address: s.address(client.Public), Disks: map[string]string{},
		Placement: s.placement(),
	}
	m.PrivateAddress, _ = netip.ParseAddr(s.address(client.Private))
	if s.State == client.Stopped || s.unbooted() {
		m.Status = provider.Stopped
	}
	for name, storage := range s.disks(storages) {
		if name != rootDisk && s.holds(storage) {
			m.Disks[name] = devicePath(storage.UUID)
		}
	}
	return m
}

func (u *upcloud) Observe(ctx context.Context, request provider.Request) (provider.Observation, error) {
	if u.api == nil {
		return provider.Observation{}, errNoCredentials
	}
	// This call goes first and alone, so that a wrong password is tried once.
	account, err := u.api.Account(ctx)
	if err != nil {
		return provider.Observation{}, explain(err)
	}
	u.askPrices(ctx, account.Username)
	w, err := u.list(ctx)
	if err == nil {
		err = u.readServers(ctx, &w)
	}
	if err == nil && request.Destroy {
		w.left, err = u.readLeftovers(ctx)
	}
	if err == nil && u.needsCatalog(&w) {
		w.catalog, err = u.readCatalog(ctx)
	}
	if err == nil && w.network.UUID == "" {
		w.neighbours, err = u.api.Networks(ctx)
	}
	if err != nil {
		return provider.Observation{}, explain(err)
	}
	if w.here, err = publicAddresses(); err != nil {
		return provider.Observation{}, err
	}
	seen := w.observation()
	// The API tells only who is calling. Another user of the account is let in because the cluster's objects are found.
	seen.Place = "the UpCloud account of " + account.Username
	u.mu.Lock()
	u.observed = w
	u.mu.Unlock()
	seen.Endpoint = u.endpoint()
	seen.Outputs, err = u.outputs()
	return seen, err
}

func (w *observed) observation() provider.Observation {
	var seen provider.Observation
	note := func(labels client.Labels) { seen.Tokens = append(seen.Tokens, labels.Get(tokenLabel)) }
	holders := map[string]string{}
	for _, s := range w.sortedServers() {
		note(s.Labels.Labels)
		for _, device := range s.Storage.Devices {
			holders[device.Storage] = s.UUID
		}
		seen.Machines = append(seen.Machines, s.machine(w.storages))
	}
	if w.network.UUID != "" {
		note(w.network.Labels)
	}
	for _, group := range w.groups {
		note(group.Labels.Labels)
	}
	for _, balancer := range w.balancers {
		note(balancer.Labels)
	}
	for _, storage := range w.storages {
		// A root disk has its server's token, and may be listed before the server is. It must not pass for the server,
		// or the plan would make a second one.
		if name := storage.Labels.Get(nameLabel); name != rootDisk {
			note(storage.Labels)
			seen.Volumes = append(seen.Volumes, provider.Volume{
				ID: storage.UUID, Node: storage.Labels.Get(nodeLabel), Disk: name, Keep: markedKeep(storage), Machine: holders[storage.UUID],
			})
		}
	}
	return seen
}

// sortedServers has the control planes first.
func (w *observed) sortedServers() []*server {
	return slices.SortedFunc(maps.Values(w.servers), func(a, b *server) int {
		return cmp.Or(cmp.Compare(a.label(roleLabel), b.label(roleLabel)), cmp.Compare(a.label(nodeLabel), b.label(nodeLabel)), cmp.Compare(a.UUID, b.UUID))
	})
}

// list makes one listing of each kind, and leaves out what is not the cluster's.
func (u *upcloud) list(ctx context.Context) (observed, error) {
	w := observed{groups: map[string]client.Group{}, balancers: map[string]client.Balancer{}, servers: map[string]*server{}}
	var (
		networks  []client.Network
		servers   []client.Server
		groups    []client.Group
		balancers []client.Balancer
	)
	all, listing := errgroup.WithContext(ctx)
	all.Go(func() (err error) { networks, err = u.api.Networks(listing, u.ours()); return err })
	// All servers are listed, since any of them may have a node's host name.
	all.Go(func() (err error) { servers, err = u.api.Servers(listing); return err })
	all.Go(func() (err error) { w.storages, err = u.api.Storages(listing, u.ours()); return err })
	all.Go(func() (err error) { groups, err = u.api.Groups(listing, u.ours()); return err })
	all.Go(func() (err error) { balancers, err = u.api.Balancers(listing, u.ours()); return err })
	if err := all.Wait(); err != nil {
		return w, err
	}

	for _, network := range only(networks, u.ownsNetwork) {
		if w.network.UUID != "" {
			return w, u.duplicateError("networks", w.network.UUID, network.UUID)
		}
		w.network = network
	}
	for _, group := range only(groups, u.ownsGroup) {
		name := group.Labels.Get(nameLabel)
		if other, ok := w.groups[name]; ok {
			return w, u.duplicateError("server groups", other.UUID, group.UUID)
		}
		w.groups[name] = group
	}
	for _, balancer := range only(balancers, u.ownsBalancer) {
		name := balancer.Labels.Get(nameLabel)
		if other, ok := w.balancers[name]; ok {
			return w, u.duplicateError("load balancers", other.UUID, balancer.UUID)
		}
		w.balancers[name] = balancer
	}
	for _, s := range servers {
		if s.Labels.Get(clusterLabel) == u.Cluster.Name && u.ownsServer(s) {
			w.servers[s.UUID] = &server{Server: s}
		} else {
			w.otherServers = append(w.otherServers, s)
		}
	}
	w.storages = only(w.storages, u.ownsStorage)
	return w, nil
}

func (u *upcloud) duplicateError(kind, a, b string) error {
	return fmt.Errorf("the %s %s and %s have the same labels of the cluster %s: delete the one that is not in use", kind, a, b, u.Cluster.Name)
}

func only[T any](all []T, wanted func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(one T) bool { return !wanted(one) })
}

// readServers adds what a listing of servers lacks: addresses, disks, the firewall's switch and its rules.
func (u *upcloud) readServers(ctx context.Context, w *observed) error {
	all, ctx := errgroup.WithContext(ctx)
	all.SetLimit(readsAtOnce)
	for _, s := range w.servers {
		all.Go(func() (err error) {
			if s.Server, err = u.api.Server(ctx, s.UUID); err != nil {
				return err
			}
			s.rules, err = u.api.Rules(ctx, s.UUID)
			return err
		})
	}
	return all.Wait()
}
