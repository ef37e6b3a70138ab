package upcloud

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/cost"
	"github.com/strake-k8s/strake/internal/provider/upcloud/client"
)

const (
	// UpCloud bills a server for at most 28 days of a month, and quotes all else for 30.
	serverHours, otherHours = 672, 720
	// includedStorage, followed by a plan's name, is the entry of the list with the GiB that the plan's price includes.
	includedStorage = "included_storage_"
)

// askPrices has the zone's prices read in the background. They are in the currency of the user's account.
func (u *upcloud) askPrices(ctx context.Context, user string) {
	u.priceList = fmt.Sprintln(u.api.URL(), user, u.settings.Zone)
	cost.Ask(ctx, u.priceList, func(ctx context.Context) (cost.List, error) {
		var prices client.Prices
		var plans []client.Plan
		both, ctx := errgroup.WithContext(ctx)
		both.Go(func() (err error) { prices, err = u.api.Prices(ctx, u.settings.Zone); return err })
		both.Go(func() (err error) { plans, err = u.api.Plans(ctx); return err })
		if err := both.Wait(); err != nil {
			return cost.List{}, fmt.Errorf("UpCloud's price list cannot be read: %w", err)
		}
		list := cost.List{Currency: prices.Currency, Rates: map[string]float64{}}
		for name, item := range prices.Items {
			hours := float64(otherHours)
			if strings.HasPrefix(name, "server_") {
				hours = serverHours
			}
			list.Rates[name] = item.Price / item.Amount / 100 * hours
		}
		// Memory is listed by the MiB, and shown by the GiB.
		if _, listed := list.Rates["server_memory"]; listed {
			list.Rates["server_memory"] *= 1024
		}
		for _, plan := range plans {
			list.Rates[includedStorage+plan.Name] = float64(plan.Storage)
		}
		return list, nil
	})
}

// billed is a server, as far as its price goes.
type billed struct {
	pool, plan        string
	size              client.Size
	stopped, firewall bool
	// disks has the root disk under its name.
	disks map[string]client.Storage
}

// bundled reports whether the plan comes with a disk and an address, and in return is billed also while it is stopped.
func (b billed) bundled() bool {
	return b.plan != client.CustomPlan && !strings.HasPrefix(b.plan, "CLOUDNATIVE-") && !strings.HasPrefix(b.plan, "GPU-")
}

func (b billed) lines() (lines []cost.Line) {
	pool := " (pool " + b.pool + ")"
	switch {
	case b.plan == client.CustomPlan && b.stopped:
		lines = append(lines, cost.Line{Name: "stopped custom server" + pool, Quantity: 1, Unpriced: "the list does not say what a stopped one costs"})
	case b.plan == client.CustomPlan:
		lines = append(lines,
			cost.Line{Name: "core" + pool, Quantity: float64(b.size.Cores), Rate: "server_core"},
			cost.Line{Name: "memory" + pool, Quantity: float64(b.size.Memory) / 1024, Unit: "GiB", Rate: "server_memory"})
	case b.bundled() || !b.stopped:
		lines = append(lines, cost.Line{Name: b.plan + pool, Quantity: 1, Rate: "server_plan_" + b.plan})
	}
	if !b.bundled() {
		lines = append(lines, cost.Line{Name: "public IPv4 address", Quantity: 1, Rate: "ipv4_address"})
	}
	if b.firewall {
		lines = append(lines, cost.Line{Name: "firewall", Quantity: 1, Rate: "firewall"})
	}
	for _, name := range slices.Sorted(maps.Keys(b.disks)) {
		line := storageLine(b.disks[name], "")
		if name == rootDisk {
			line.Allowance = includedStorage + b.plan
		}
		lines = append(lines, line)
	}
	return lines
}

// storageLine has a remark for a storage that is shown by itself.
func storageLine(s client.Storage, remark string) cost.Line {
	line := cost.Line{Name: s.Tier + " storage", Quantity: float64(s.Size), Unit: "GiB", Rate: "storage_" + s.Tier}
	if remark != "" {
		line.Name += " (" + s.UUID + ", " + remark + ")"
	}
	return line
}

func balancerLine(name string) cost.Line {
	return cost.Line{Name: name, Quantity: 1, Unpriced: "not in the price list"}
}

// asItIs leaves out the storages in idle, which are billed by themselves.
func (u *upcloud) asItIs(s *server, idle map[string]bool) billed {
	disks := s.disks(u.storages)
	maps.DeleteFunc(disks, func(_ string, storage client.Storage) bool { return idle[storage.UUID] })
	return billed{
		pool: s.label(poolLabel), plan: s.Plan, size: client.Size{Cores: s.Cores, Memory: s.Memory},
		stopped: s.State == client.Stopped, firewall: s.Firewall == client.On, disks: disks,
	}
}

// asWanted returns a node's running server as the file has it.
func (u *upcloud) asWanted(node config.Node) billed {
	return billed{
		pool: node.Pool, plan: cmp.Or(node.Machine.Type, client.CustomPlan), size: customSize(node.Machine),
		firewall: *u.settings.Firewall.Enabled, disks: u.wantedDisks(node),
	}
}

// wantedDisks returns the size, tier and encryption of a node's disks after the plan. What the file leaves open stays
// as it is on a disk that exists.
func (u *upcloud) wantedDisks(node config.Node) map[string]client.Storage {
	have := map[string]client.Storage{}
	if s := u.serverOf(node.Name); s != nil && len(u.immutableFields(s, node)) == 0 {
		have = s.disks(u.storages)
	}
	for _, storage := range u.storages {
		if name := storage.Labels.Get(nameLabel); have[name].UUID == "" && u.passesOn(storage, node) {
			have[name] = storage
		}
	}
	root := have[rootDisk]
	if root.UUID == "" && u.catalog != nil {
		template, _ := u.catalog.template(node.Image) // Plan has refused one that is unknown.
		root = client.Storage{Size: u.catalog.rootSize(node.Machine, template), Tier: u.catalog.rootTier(node.Machine), Encrypted: encryption(u.settings.RootDisk.Encrypted)}
	}
	root.Size, root.Tier = max(root.Size, gibibytes(node.Machine.RootDisk)), cmp.Or(root.Tier, defaultTier)
	disks := map[string]client.Storage{rootDisk: root}
	for name, disk := range node.Disks {
		disks[name] = client.Storage{
			Size: gibibytes(disk.Size), Tier: cmp.Or(have[name].Tier, disk.Type, defaultTier), Encrypted: cmp.Or(have[name].Encrypted, encryption(disk.Encrypted)),
		}
	}
	return disks
}

// idleStorages returns those that exist after the plan and serve no node, by UUID.
func (u *upcloud) idleStorages(nodes []config.Node) map[string]bool {
	idle, loose := map[string]bool{}, map[string]bool{}
	for _, storage := range u.unownedStorages() {
		loose[storage.UUID] = true
	}
	for _, storage := range u.storages {
		node, stays := nodeOf(storage, nodes)
		_, wanted := wantedSize(node, storage.Labels.Get(nameLabel))
		if loose[storage.UUID] {
			idle[storage.UUID] = !u.needsDeleteStep(storage, true, nodes) && (!stays || node.Skipped() || u.Cluster.Stopped || !u.passesOn(storage, node))
		} else {
			idle[storage.UUID] = u.retention(storage).Keep() && (!stays || !wanted && !node.Skipped())
		}
	}
	return idle
}

func (u *upcloud) bill(request provider.Request, resources []engine.Resource) *cost.Bill {
	bill, idle := &cost.Bill{}, u.idleStorages(request.Nodes)
	for _, s := range u.sortedServers() {
		bill.Add(true, false, u.asItIs(s, idle).lines()...)
	}
	for _, node := range request.Nodes {
		if s := u.serverOf(node.Name); !node.Skipped() && !u.Cluster.Stopped {
			bill.Add(false, true, u.asWanted(node).lines()...)
		} else if s != nil {
			b := u.asItIs(s, idle)
			b.stopped = b.stopped || !node.Skipped()
			bill.Add(false, true, b.lines()...)
		}
	}
	for _, storage := range u.unownedStorages() {
		bill.Add(!idle[storage.UUID], false, storageLine(storage, ""))
	}
	for _, storage := range u.storages {
		whose := cmp.Or(storage.Labels.Get(nameLabel), "the root disk") + " of " + storage.Labels.Get(nodeLabel)
		bill.Add(idle[storage.UUID], idle[storage.UUID], storageLine(storage, whose))
	}
	u.billShared(bill, request, resources)
	for _, lines := range [][]cost.Line{bill.Now, bill.After} {
		for i := range lines {
			lines[i].List = u.priceList
		}
	}
	return bill
}

// billShared adds the network, the load balancers, and what Kubernetes makes.
func (u *upcloud) billShared(bill *cost.Bill, request provider.Request, resources []engine.Resource) {
	bill.Add(u.network.UUID != "", !request.NothingStays(), cost.Line{Name: "private network", Quantity: 1, Rate: "network_private_vlan"})
	for _, name := range slices.Sorted(maps.Keys(u.balancers)) {
		bill.Add(true, false, balancerLine(u.balancers[name].Plan+" load balancer"))
	}
	for _, r := range resources {
		if r.Address.Kind() == "load-balancer" && r.Action != engine.Delete {
			bill.Add(false, true, balancerLine(u.settings.LoadBalancerPlan+" load balancer"))
		}
	}
	for _, volume := range u.left.volumes {
		bill.Add(true, true, storageLine(volume, "which Kubernetes made"))
	}
	for _, b := range u.left.balancers {
		bill.Add(true, !request.NothingStays(), balancerLine("the load balancer "+b.Name))
	}
	if request.Destroy {
		for _, volume := range u.foreignVolumes() {
			bill.Add(true, true, cost.Line{Name: volume, Unpriced: "Strake did not make it"})
		}
		return
	}
	if u.Cluster.Wants(config.Storage) {
		bill.ByUse("volumes of claims")
	}
	if u.Cluster.Wants(config.LoadBalancer) {
		bill.ByUse("load balancers of Services")
	}
}
