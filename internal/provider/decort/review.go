package decort

import (
	"cmp"
	"slices"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/cost"
	"github.com/strake-k8s/strake/internal/provider/decort/api"
)

// showExposure says who can reach what a plan makes. The platform's Kubernetes service has no list of sources, so what
// is on the external network is open to all that can reach that.
func (m *managed) showExposure(changes *provider.Changes) {
	const everyone = "everyone who can reach the external network"
	direct, grows := !m.Balancer || m.ExternalOnly, changes.Fresh
	for i, r := range changes.Resources {
		if r.Action != engine.Create {
			continue
		}
		if r.Address.Kind() == "cluster" {
			r.Fields = append(r.Fields, engine.Field{Path: "access.api", To: everyone})
		}
		switch {
		case direct:
			r.Fields = append(r.Fields, engine.Field{Path: "publicAddress", To: "each machine"}, engine.Field{Path: "access.ssh", To: everyone})
		case r.Address.Kind() == "cluster":
			r.Fields = append(r.Fields, engine.Field{Path: "publicAddress", To: "the load balancer"})
		default:
			r.Fields = append(r.Fields, engine.Field{Path: "publicAddress", To: "none"})
		}
		changes.Resources[i], grows = r, true
	}
	if changes.Fresh {
		changes.Warnf("this plan leaves %s open to the world if the external network is public, since DECORT limits no sources. "+
			"To avoid that, name a closed network in provider.decort.externalNetworkID", provider.API)
	}
	grows = grows || slices.ContainsFunc(m.Groups, func(g Group) bool { return m.present(g.Name).Num < g.Num })
	if direct && grows {
		changes.Warnf("this plan leaves %s and every other port of its new machines open to the world if the external network is public, "+
			"since each gets an address there. A cluster with a load balancer and without externalNetworkOnly keeps them on its own network", provider.SSH)
	}
}

// present returns a group of workers as it is, or an empty one.
func (m *managed) present(name string) *api.Group {
	return cmp.Or(m.seen.Group(name), new(api.Group))
}

// usage is what machines take of the platform. RAM is in MiB and disk in GiB.
type usage struct{ cores, ram, disk int }

func (u *usage) add(size api.Size, runs bool) {
	if u.disk += size.Num * size.Disk; runs {
		u.cores, u.ram = u.cores+size.Num*size.CPU, u.ram+size.Num*size.RAM
	}
}

func sizeSeen(g api.Group) api.Size {
	return api.Size{Num: g.Num, CPU: g.CPU, RAM: g.RAM, Disk: g.Disk}
}

// bill has the totals of cores, memory and disk, since the platform publishes no prices. Stopped machines have only disks.
func (m *managed) bill(request provider.Request, changes provider.Changes) *cost.Bill {
	var now, after usage
	bill := &cost.Bill{}
	if !m.seen.gone() {
		for _, g := range append([]api.Group{m.seen.Groups.Masters}, m.seen.Groups.Workers...) {
			now.add(sizeSeen(g), m.seen.Running())
		}
	}
	want := func(pool string, size api.Size, present api.Group) {
		if size.Disk == 0 && !changes.Fresh {
			size.Disk = present.Disk
		}
		after.add(size, !m.Stopped)
		bill.Add(false, size.Disk == 0, cost.Line{Name: "the disks of pool " + pool, Unpriced: "the platform chooses their size, which the total lacks"})
	}
	switch {
	case request.Destroy && changes.KeepState:
		after.disk = now.disk
		bill.Add(true, true, cost.Line{Name: "the cluster in the recycle bin", Unpriced: "its disks stay until it is deleted for good"})
	case request.Destroy:
	case m.Stopped && !changes.Fresh && !m.seen.gone() && !m.seen.Running():
		// Edits to the workers wait until the cluster runs again.
		after = now
	default:
		want(m.MastersPool, m.Masters, m.seen.Groups.Masters)
		for _, g := range m.Groups {
			want(g.Pool, g.Size, *m.present(g.Name))
		}
		for _, g := range m.seen.Groups.Workers {
			if _, ours := m.record().Groups[g.Name]; !ours && !m.hasGroup(g.Name) && !changes.Fresh {
				after.add(sizeSeen(g), !m.Stopped)
			}
		}
	}
	bill.Sizes = []cost.Size{
		{Name: "cores", Total: float64(after.cores), Change: float64(after.cores - now.cores)},
		{Name: "memory", Unit: "GiB", Total: float64(after.ram) / 1024, Change: float64(after.ram-now.ram) / 1024},
		{Name: "disk", Unit: "GiB", Total: float64(after.disk), Change: float64(after.disk - now.disk)},
	}
	return bill
}
