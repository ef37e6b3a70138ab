package decortk8s

import (
	"cmp"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/strake-k8s/strake/internal/provider/decort"
	"github.com/strake-k8s/strake/internal/provider/decort/api"
)

func number(n int) types.Int64 { return types.Int64Value(int64(n)) }

// readBack keeps a configured 0, which means the platform's default.
func readBack(value *types.Int64, actual int) {
	if value.IsNull() || value.ValueInt64() != 0 {
		*value = number(actual)
	}
}

// fill sets what the platform computes.
func (m *model) fill(r *decort.Report, diags *diag.Diagnostics) {
	if r.KubeconfigErr != nil {
		diags.AddWarning("The kubeconfig stays as it was until the next refresh", r.KubeconfigErr.Error())
	}
	text := types.StringValue
	m.ID, m.Status, m.TechStatus = text(r.ID), text(r.Status), text(r.TechStatus)
	m.AccountID, m.AccountName, m.RGName, m.CatalogName = number(r.AccountID), text(r.AccountName), text(r.RGName), text(r.CatalogName)
	m.BServiceID, m.BalancerID, m.BalancerIP, m.DefaultGroup = number(r.BServiceID), number(r.BalancerID), text(r.BalancerIP), number(r.DefaultGroup)
	m.CreatedBy, m.CreatedTime = text(r.CreatedBy), types.Int64Value(r.CreatedTime)
	m.UpdatedBy, m.UpdatedTime = text(r.UpdatedBy), types.Int64Value(r.UpdatedTime)
	m.DeletedBy, m.DeletedTime = text(r.DeletedBy), types.Int64Value(r.DeletedTime)
	m.Kubeconfig, m.ACL = text(cmp.Or(r.Kubeconfig, m.Kubeconfig.ValueString())), []decort.ACL{r.ACL}
	readBack(&m.ExternalNetwork, r.ExternalNetwork)
	readBack(&m.VINS, r.VINS)
	for i := range m.Masters {
		block := &m.Masters[i]
		block.ID, block.Name, block.Nodes = number(r.Masters.ID), text(r.Masters.Name), r.Masters.Nodes
	}
	for _, group := range r.Workers {
		if block := m.block(group.Name); block != nil {
			block.ID, block.GUID, block.Nodes = number(group.ID), text(group.GUID), group.Nodes
		}
	}
}

// imported gives a model that has only its id a block for each group, and the defaults.
func (m *model) imported(r *decort.Report) {
	m.Masters, m.Workers = make([]masters, 1), make([]workers, len(r.Workers))
	for i, group := range r.Workers {
		m.Workers[i].Name = types.StringValue(group.Name)
	}
	if len(r.Workers) > 0 {
		m.FirstGroup = m.Workers[0].Name
	}
	if r.Description != "" {
		m.Description = types.StringValue(r.Description)
	}
	m.Permanently, m.ExternalOnly, m.HA = types.BoolValue(true), types.BoolValue(false), types.BoolValue(false)
}

// refresh sets what can be configured to what the platform has, in the way it was written where that means the same.
func (m *model) refresh(r *decort.Report) {
	m.Name, m.ResourceGroup, m.CatalogItem = types.StringValue(r.Name), number(r.ResourceGroup), number(r.CatalogItem)
	m.Plugin = types.StringValue(cmp.Or(r.Plugin, m.Plugin.ValueString()))
	m.Balancer, m.Start = types.BoolValue(r.BalancerID != 0), types.BoolValue(r.TechStatus == api.Started)
	if r.HA != nil {
		m.HA = types.BoolValue(*r.HA)
	}
	if m.Description.ValueString() != "" {
		m.Description = types.StringValue(r.Description)
	}
	for i := range m.Masters {
		m.Masters[i].refresh(r.Masters.Machines)
	}
	m.Workers = slices.DeleteFunc(m.Workers, func(block workers) bool { return r.Group(block.Name.ValueString()) == nil })
	for _, group := range r.Workers {
		var written []*marks
		if group.Name == m.FirstGroup.ValueString() {
			written = append(written, &m.marks)
		}
		if block := m.block(group.Name); block != nil {
			block.refresh(group.Machines)
			written = append(written, &block.marks)
		}
		share(group.Labels, written, func(m *marks) *[]string { return &m.Labels })
		share(group.Taints, written, func(m *marks) *[]string { return &m.Taints })
		share(group.Annotations, written, func(m *marks) *[]string { return &m.Annotations })
	}
}

func (m *machines) refresh(actual decort.Machines) {
	m.Num, m.CPU, m.RAM = number(actual.Num), number(actual.CPU), number(actual.RAM)
	readBack(&m.Disk, actual.Disk)
}

// share takes out of each written list what the group lacks, and puts into the last what none of them has.
func share(actual []string, written []*marks, list func(*marks) *[]string) {
	has := func(items []string, item string) bool {
		return slices.Contains(decort.Set(items), decort.Set([]string{item})[0])
	}
	var all []string
	for i, place := range written {
		items := list(place)
		*items = slices.DeleteFunc(*items, func(item string) bool { return !has(actual, item) })
		all = append(all, *items...)
		for _, item := range actual {
			if i == len(written)-1 && !has(all, item) {
				*items = append(*items, item)
			}
		}
	}
}
