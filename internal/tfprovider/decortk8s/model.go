package decortk8s

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/types"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/provider/decort"
	"github.com/strake-k8s/strake/internal/provider/decort/api"
)

// model is the resource's data. Its lists cannot hold unknown values, so a plan is converted by known first.
type model struct {
	Name            types.String        `tfsdk:"name"`
	Description     types.String        `tfsdk:"desc"`
	ResourceGroup   types.Int64         `tfsdk:"rg_id"`
	CatalogItem     types.Int64         `tfsdk:"k8sci_id"`
	Plugin          types.String        `tfsdk:"network_plugin"`
	FirstGroup      types.String        `tfsdk:"wg_name"`
	CloudInit       types.String        `tfsdk:"cloud_init"`
	ExternalNetwork types.Int64         `tfsdk:"extnet_id"`
	ExternalOnly    types.Bool          `tfsdk:"extnet_only"`
	VINS            types.Int64         `tfsdk:"vins_id"`
	Balancer        types.Bool          `tfsdk:"with_lb"`
	HA              types.Bool          `tfsdk:"ha_mode"`
	Sysctls         []map[string]string `tfsdk:"lb_sysctl_params"`
	SANs            []string            `tfsdk:"additional_sans"`
	OIDCCertificate types.String        `tfsdk:"oidc_cert"`
	Init            types.String        `tfsdk:"init_config"`
	Cluster         types.String        `tfsdk:"cluster_config"`
	Join            types.String        `tfsdk:"join_config"`
	Kubelet         types.String        `tfsdk:"kubelet_config"`
	KubeProxy       types.String        `tfsdk:"kube_proxy_config"`
	Start           types.Bool          `tfsdk:"start"`
	Permanently     types.Bool          `tfsdk:"permanently"`
	Replace         types.String        `tfsdk:"replace_cluster"`
	Timeouts        *timeouts           `tfsdk:"timeouts"`
	Masters         []masters           `tfsdk:"masters"`
	Workers         []workers           `tfsdk:"workers"`
	marks

	ID           types.String `tfsdk:"id"`
	Status       types.String `tfsdk:"status"`
	TechStatus   types.String `tfsdk:"tech_status"`
	AccountID    types.Int64  `tfsdk:"account_id"`
	AccountName  types.String `tfsdk:"account_name"`
	RGName       types.String `tfsdk:"rg_name"`
	CatalogName  types.String `tfsdk:"k8s_ci_name"`
	BServiceID   types.Int64  `tfsdk:"bservice_id"`
	BalancerID   types.Int64  `tfsdk:"lb_id"`
	BalancerIP   types.String `tfsdk:"lb_ip"`
	DefaultGroup types.Int64  `tfsdk:"default_wg_id"`
	CreatedBy    types.String `tfsdk:"created_by"`
	CreatedTime  types.Int64  `tfsdk:"created_time"`
	UpdatedBy    types.String `tfsdk:"updated_by"`
	UpdatedTime  types.Int64  `tfsdk:"updated_time"`
	DeletedBy    types.String `tfsdk:"deleted_by"`
	DeletedTime  types.Int64  `tfsdk:"deleted_time"`
	Kubeconfig   types.String `tfsdk:"kubeconfig"`
	ACL          []decort.ACL `tfsdk:"acl"`
}

// marks are on a workers block, and at the top for the first group.
type marks struct {
	Labels      []string `tfsdk:"labels"`
	Taints      []string `tfsdk:"taints"`
	Annotations []string `tfsdk:"annotations"`
}

type timeouts struct {
	Create  types.String `tfsdk:"create"`
	Read    types.String `tfsdk:"read"`
	Update  types.String `tfsdk:"update"`
	Delete  types.String `tfsdk:"delete"`
	Default types.String `tfsdk:"default"`
}

type machines struct {
	Name    types.String        `tfsdk:"name"`
	Num     types.Int64         `tfsdk:"num"`
	CPU     types.Int64         `tfsdk:"cpu"`
	RAM     types.Int64         `tfsdk:"ram"`
	Disk    types.Int64         `tfsdk:"disk"`
	SEP     types.Int64         `tfsdk:"sep_id"`
	SEPPool types.String        `tfsdk:"sep_pool"`
	Nodes   []decort.NodeReport `tfsdk:"detailed_info"`
}

type masters struct {
	machines
	ID types.Int64 `tfsdk:"master_id"`
}

type workers struct {
	machines
	marks
	ID   types.Int64  `tfsdk:"id"`
	GUID types.String `tfsdk:"guid"`
}

func whole(n types.Int64) int { return int(n.ValueInt64()) }

func (m machines) size() api.Size {
	return api.Size{Num: whole(m.Num), CPU: whole(m.CPU), RAM: whole(m.RAM), Disk: whole(m.Disk), SEP: whole(m.SEP), SEPPool: m.SEPPool.ValueString()}
}

func (m *model) block(name string) *workers {
	if i := slices.IndexFunc(m.Workers, func(w workers) bool { return w.Name.ValueString() == name }); i >= 0 {
		return &m.Workers[i]
	}
	return nil
}

// spec gives the masters and the first group their default sizes where there is no block for them.
func (m *model) spec() *decort.Spec {
	first := m.FirstGroup.ValueString()
	spec := &decort.Spec{
		NewCluster: api.NewCluster{
			Name: m.Name.ValueString(), Description: m.Description.ValueString(), Plugin: m.Plugin.ValueString(),
			ResourceGroup: whole(m.ResourceGroup), CatalogItem: whole(m.CatalogItem), Masters: decort.DefaultMasters(),
			ExternalNetwork: whole(m.ExternalNetwork), VINS: whole(m.VINS), ExternalOnly: m.ExternalOnly.ValueBool(),
			Balancer: m.Balancer.ValueBool(), HA: m.HA.ValueBool(), Sysctls: m.Sysctls, SANs: m.SANs,
			OIDCCertificate: m.OIDCCertificate.ValueString(),
			Documents: api.Documents{
				Init: m.Init.ValueString(), Cluster: m.Cluster.ValueString(), Join: m.Join.ValueString(),
				Kubelet: m.Kubelet.ValueString(), KubeProxy: m.KubeProxy.ValueString(),
			},
		},
		Label: m.Name.ValueString(), MastersPool: "masters", DefaultGroup: first, StartsForWorkers: true,
		// The vendor's earlier releases left this null, and always deleted permanently.
		Stopped: !m.Start.ValueBool(), Permanently: m.Permanently.IsNull() || m.Permanently.ValueBool(),
		Groups: []decort.Group{{Pool: first, NewGroup: api.NewGroup{Name: first, Size: decort.DefaultWorkers(), UserData: m.CloudInit.ValueString()}}},
	}
	if t := m.Timeouts; t != nil {
		limit := func(text types.String) v1.Duration { return v1.Duration(text.ValueString()) }
		spec.Timeouts = v1.DECORTTimeouts{Create: limit(t.Create), Read: limit(t.Read), Update: limit(t.Update), Delete: limit(t.Delete), Default: limit(t.Default)}
	}
	if len(m.Masters) > 0 {
		spec.Masters = m.Masters[0].size()
	}
	m.addTo(&spec.Groups[0])
	for _, block := range m.Workers {
		group := &spec.Groups[0]
		if name := block.Name.ValueString(); name != first {
			spec.Groups = append(spec.Groups, decort.Group{Pool: name, NewGroup: api.NewGroup{Name: name}})
			group = &spec.Groups[len(spec.Groups)-1]
		}
		group.Size = block.size()
		block.addTo(group)
	}
	return spec
}

func (m marks) addTo(group *decort.Group) {
	add := func(to *[]string, items []string) {
		for _, item := range items {
			if !slices.Contains(*to, item) {
				*to = append(*to, item)
			}
		}
	}
	add(&group.Labels, m.Labels)
	add(&group.Taints, m.Taints)
	add(&group.Annotations, m.Annotations)
}

// check validates the rules that span several attributes.
func (m *model) check() error {
	var errs []error
	if len(m.Workers) > 0 && m.block(m.FirstGroup.ValueString()) == nil {
		errs = append(errs, fmt.Errorf("wg_name is %s, and no workers block has that name: name the group that is made with the cluster", m.FirstGroup))
	}
	for i := range m.Workers {
		if block := &m.Workers[i]; m.block(block.Name.ValueString()) != block {
			errs = append(errs, fmt.Errorf("two workers blocks have the name %s: rename one", block.Name))
		}
	}
	if !m.Balancer.ValueBool() && (m.HA.ValueBool() || len(m.Sysctls) > 0) {
		errs = append(errs, errors.New("ha_mode and lb_sysctl_params need with_lb: remove them"))
	}
	return errors.Join(errs...)
}

// assume takes from the configuration what cannot be read back, where a state that came from an import or from the
// vendor's provider is silent. It returns the names of those attributes.
func (m *model) assume(config *model) (names []string) {
	note := func(name string, taken bool) bool {
		if taken {
			names = append(names, name)
		}
		return taken
	}
	for name, pair := range map[string][2]*types.String{
		"oidc_cert": {&m.OIDCCertificate, &config.OIDCCertificate}, "init_config": {&m.Init, &config.Init},
		"cluster_config": {&m.Cluster, &config.Cluster}, "join_config": {&m.Join, &config.Join},
		"kubelet_config": {&m.Kubelet, &config.Kubelet}, "kube_proxy_config": {&m.KubeProxy, &config.KubeProxy},
	} {
		if note(name, pair[0].ValueString() == "" && pair[1].ValueString() != "") {
			*pair[0] = *pair[1]
		}
	}
	if note("additional_sans", len(m.SANs) == 0 && len(config.SANs) > 0) {
		m.SANs = config.SANs
	}
	if note("extnet_only", !m.ExternalOnly.ValueBool() && config.ExternalOnly.ValueBool()) {
		m.ExternalOnly = config.ExternalOnly
	}
	storage := func(name string, was *machines, now machines) {
		if note("the sep_id and sep_pool of "+name, whole(was.SEP) == 0 && whole(now.SEP) != 0) {
			was.SEP, was.SEPPool = now.SEP, now.SEPPool
		}
	}
	if len(m.Masters) > 0 && len(config.Masters) > 0 {
		storage("the masters", &m.Masters[0].machines, config.Masters[0].machines)
	}
	for _, block := range config.Workers {
		if was := m.block(block.Name.ValueString()); was != nil {
			storage(block.Name.String(), &was.machines, block.machines)
		}
	}
	slices.Sort(names)
	return names
}
