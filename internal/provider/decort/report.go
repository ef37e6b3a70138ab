package decort

import (
	"context"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/strake-k8s/strake/internal/provider/decort/api"
)

// Report is all that can be read of a cluster. The tfsdk tags are the names of the Terraform resource's attributes.
type Report struct {
	Facts

	Name            string        `json:"name"`
	Description     string        `json:"desc"`
	ResourceGroup   int           `json:"rgId"`
	CatalogItem     int           `json:"k8sciId"`
	Plugin          string        `json:"networkPlugin"`
	ExternalNetwork int           `json:"extnetId"`
	VINS            int           `json:"vinsId"`
	HA              *bool         `json:"haMode,omitempty"`
	ACL             ACL           `json:"acl"`
	Masters         MastersReport `json:"masters"`
	Workers         []GroupReport `json:"workers"`
	// Kubeconfig is empty unless the cluster runs. KubeconfigErr says why one that runs gave none.
	Kubeconfig    string `json:"kubeconfig"`
	KubeconfigErr error  `json:"-"`
}

// Facts are a cluster's plain read-only attributes.
type Facts struct {
	ID           string `json:"id"`
	Status       string `json:"status"`
	TechStatus   string `json:"techStatus"`
	AccountID    int    `json:"accountId"`
	AccountName  string `json:"accountName"`
	RGName       string `json:"rgName"`
	CatalogName  string `json:"k8sCiName"`
	BServiceID   int    `json:"bserviceId"`
	BalancerID   int    `json:"lbId"`
	BalancerIP   string `json:"lbIp"`
	DefaultGroup int    `json:"defaultWgId"`
	CreatedBy    string `json:"createdBy"`
	CreatedTime  int64  `json:"createdTime"`
	UpdatedBy    string `json:"updatedBy"`
	UpdatedTime  int64  `json:"updatedTime"`
	DeletedBy    string `json:"deletedBy"`
	DeletedTime  int64  `json:"deletedTime"`
}

// ACL says who has rights to a cluster, and through what.
type ACL struct {
	Account []Right `json:"accountAcl" tfsdk:"account_acl"`
	Cluster []Right `json:"k8sAcl"     tfsdk:"k8s_acl"`
	RG      []Right `json:"rgAcl"      tfsdk:"rg_acl"`
}

// Right is an entry of an ACL.
type Right struct {
	Explicit    bool     `json:"explicit"    tfsdk:"explicit"`
	GUID        api.Text `json:"guid"        tfsdk:"guid"`
	Right       string   `json:"right"       tfsdk:"right"`
	Status      string   `json:"status"      tfsdk:"status"`
	Type        string   `json:"type"        tfsdk:"type"`
	UserGroupID string   `json:"userGroupId" tfsdk:"user_group_id"`
}

// Machines are those of one group.
type Machines struct {
	Name  string       `json:"name"`
	Num   int          `json:"num"`
	CPU   int          `json:"cpu"`
	RAM   int          `json:"ram"`
	Disk  int          `json:"disk"`
	Nodes []NodeReport `json:"detailedInfo"`
}

// MastersReport describes the masters.
type MastersReport struct {
	ID int `json:"masterId"`
	Machines
}

// GroupReport describes a group of workers.
type GroupReport struct {
	ID   int    `json:"id"`
	GUID string `json:"guid"`
	Machines
	Labels      []string `json:"labels"`
	Taints      []string `json:"taints"`
	Annotations []string `json:"annotations"`
}

// NodeReport describes a machine.
type NodeReport struct {
	ID          int         `json:"computeId"          tfsdk:"compute_id"`
	Name        string      `json:"name"               tfsdk:"name"`
	Status      string      `json:"status"             tfsdk:"status"`
	TechStatus  string      `json:"techStatus"         tfsdk:"tech_status"`
	VINSAddress string      `json:"natableVinsIp"      tfsdk:"natable_vins_ip"`
	VINSNetwork string      `json:"natableVinsNetwork" tfsdk:"natable_vins_network"`
	Interfaces  []Interface `json:"interfaces"         tfsdk:"interfaces"`
}

// Interface is a machine's place in a network.
type Interface struct {
	Gateway string `json:"defGw"     tfsdk:"def_gw"`
	Address string `json:"ipAddress" tfsdk:"ip_address"`
}

// Group returns the worker group of a name, or nil.
func (r *Report) Group(name string) *GroupReport {
	if i := slices.IndexFunc(r.Workers, func(g GroupReport) bool { return g.Name == name }); i >= 0 {
		return &r.Workers[i]
	}
	return nil
}

// Report adds the machines and the kubeconfig to what Read saw. Its workers are oldest first.
func (m *Manager) Report(ctx context.Context) (*Report, error) {
	c, listing := m.seen.Cluster, m.seen.listing
	r := &Report{
		Facts: Facts{
			ID: strconv.Itoa(c.ID), Status: c.Status, TechStatus: c.TechStatus, AccountID: c.AccountID, AccountName: c.AccountName,
			RGName: c.RGName, CatalogName: c.CIName, BServiceID: c.BServiceID, BalancerID: c.LBID,
			CreatedBy: c.CreatedBy, CreatedTime: c.CreatedTime, UpdatedBy: c.UpdatedBy, UpdatedTime: c.UpdatedTime,
			DeletedBy: c.DeletedBy, DeletedTime: c.DeletedTime,
		},
		Name: c.Name, Description: m.seen.description, ResourceGroup: c.RGID, CatalogItem: c.CIID, Plugin: c.NetworkPlugin,
		ExternalNetwork: listing.ExtNetID, VINS: listing.VINSID,
		ACL:     ACL{Account: rights(c.ACL.Account), Cluster: rights(c.ACL.Cluster), RG: rights(c.ACL.RG)},
		Masters: MastersReport{ID: c.Groups.Masters.ID, Machines: machines(c.Groups.Masters)}, Workers: []GroupReport{},
	}
	if balancer := m.seen.balancer; balancer != nil {
		r.BalancerIP, r.HA = balancer.Address(), &balancer.HA
	}
	all := [][]NodeReport{r.Masters.Nodes}
	for _, g := range slices.SortedFunc(slices.Values(c.Groups.Workers), func(a, b api.Group) int { return a.ID - b.ID }) {
		group := GroupReport{
			ID: g.ID, GUID: string(g.GUID), Machines: machines(g), Labels: append([]string{}, g.OwnLabels()...),
			Taints: append([]string{}, g.Taints...), Annotations: append([]string{}, g.Annotations...),
		}
		r.Workers, all = append(r.Workers, group), append(all, group.Nodes)
		if r.DefaultGroup == 0 || g.Name == m.DefaultGroup {
			r.DefaultGroup = g.ID
		}
	}
	return r, m.reading(ctx, func(ctx context.Context) error {
		if err := m.addInterfaces(ctx, all...); err != nil || !c.Running() {
			return err
		}
		r.Kubeconfig, r.KubeconfigErr = m.client.Kubeconfig(ctx, c.ID)
		return nil
	})
}

func rights(from []api.Right) []Right {
	all := make([]Right, len(from))
	for i, right := range from {
		all[i] = Right(right)
	}
	return all
}

func machines(g api.Group) Machines {
	nodes := make([]NodeReport, len(g.Nodes))
	for i, n := range g.Nodes {
		nodes[i] = NodeReport{ID: n.ID, Name: n.Name, Status: n.Status, TechStatus: n.TechStatus, Interfaces: []Interface{}}
	}
	return Machines{Name: g.Name, Num: g.Num, CPU: g.CPU, RAM: g.RAM, Disk: g.Disk, Nodes: nodes}
}

// addInterfaces takes a call for each machine.
func (m *Manager) addInterfaces(ctx context.Context, groups ...[]NodeReport) error {
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(8)
	for _, nodes := range groups {
		for i := range nodes {
			calls.Go(func() error {
				node := &nodes[i]
				compute, err := m.client.Compute(ctx, node.ID)
				node.VINSAddress, node.VINSNetwork = compute.VINSAddress, compute.VINSNetwork
				for _, network := range compute.Interfaces {
					node.Interfaces = append(node.Interfaces, Interface(network))
				}
				return unlessMissing(err)
			})
		}
	}
	return calls.Wait()
}
