package decort

import (
	"cmp"
	"maps"
	"slices"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/provider/decort/api"
)

// unnamedMasters stands for the pool of a file that has none for its masters. No pool can have this name.
const unnamedMasters = "(masters)"

func specOf(c *config.Cluster) *Spec {
	d := c.Provider.DECORT
	spec := &Spec{
		NewCluster: api.NewCluster{
			Name: cmp.Or(d.Name, c.Name), Description: d.Description, ResourceGroup: d.ResourceGroupID, CatalogItem: d.CatalogItemID,
			Plugin: cmp.Or(d.NetworkPlugin, string(c.Kubernetes.CNI)), Masters: DefaultMasters(),
			ExternalNetwork: d.ExternalNetworkID, ExternalOnly: d.ExternalNetworkOnly, VINS: d.VINSID,
			Balancer: hasBalancer(d), HA: d.LoadBalancer.HighlyAvailable,
			SANs: c.Kubernetes.APIServer.ExtraSANs, OIDCCertificate: d.OIDCCertificate,
		},
		Label: c.Name, MastersPool: unnamedMasters, Version: c.Kubernetes.Version, Sections: c.Kubernetes.Kubeadm,
		Stopped: c.Stopped, Permanently: d.DeletePermanently, Timeouts: d.Timeouts,
	}
	for _, key := range slices.Sorted(maps.Keys(d.LoadBalancer.Sysctls)) {
		spec.Sysctls = append(spec.Sysctls, map[string]string{key: d.LoadBalancer.Sysctls[key]})
	}
	for _, name := range slices.Sorted(maps.Keys(c.Pools)) {
		pool, settings := c.Pools[name], c.PoolSettings(name)
		protection := protectionOf(settings.Protect)
		if pool.Role == v1.RoleControlPlane {
			spec.Masters, spec.MastersPool, spec.Protection = sizeOf(pool, settings.Machine, DefaultMasters()), name, protection
			continue
		}
		group := Group{Pool: name, Protection: protection, NewGroup: api.NewGroup{
			Name: cmp.Or(pool.DECORT.GroupName, name), Size: sizeOf(pool, settings.Machine, DefaultWorkers()),
			Labels: pairs(settings.Labels), Taints: settings.Taints, Annotations: pairs(settings.Annotations), UserData: settings.UserData,
		}}
		at := len(spec.Groups)
		if name == d.FirstPool {
			at, spec.DefaultGroup = 0, group.Name
		}
		spec.Groups = slices.Insert(spec.Groups, at, group)
	}
	return spec
}

func protectionOf(protect *bool) Protection {
	switch {
	case protect == nil:
		return Unsaid
	case *protect:
		return Protected
	}
	return Unprotected
}

func hasBalancer(d *v1.DECORT) bool { return d.LoadBalancer.Enabled == nil || *d.LoadBalancer.Enabled }

func sizeOf(pool v1.Pool, machine v1.Machine, otherwise api.Size) api.Size {
	roundUp := func(q v1.Quantity, unit int64) int { return int((q.Value() + unit - 1) / unit) }
	return api.Size{
		Num: *pool.Count, CPU: cmp.Or(roundUp(machine.CPU, 1), otherwise.CPU), RAM: cmp.Or(roundUp(machine.Memory, 1<<20), otherwise.RAM),
		Disk: roundUp(machine.RootDisk, 1<<30), SEP: pool.DECORT.StorageEndpointID, SEPPool: pool.DECORT.StoragePool,
	}
}
