package decortk8s

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/tfsdk"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/decort"
	"github.com/strake-k8s/strake/internal/provider/decort/api"
	"github.com/strake-k8s/strake/internal/tfprovider/replacement"
)

// fixedAttributes returns those that only a new cluster can change, by the beginning of the manager's path for each.
func fixedAttributes() map[string]string {
	return map[string]string{
		"resourceGroupID": "rg_id", "catalogItemID": "k8sci_id", "networkPlugin": "network_plugin",
		"externalNetworkID": "extnet_id", "externalNetworkOnly": "extnet_only", "vinsID": "vins_id",
		"loadBalancer.enabled": "with_lb", "loadBalancer.highlyAvailable": "ha_mode",
		"pools.": "masters", "control-plane storage": "masters", "oidcCertificate": "oidc_cert", "kubernetes.apiServer": "additional_sans",
		"kubernetes.kubeadm.init": "init_config", "kubernetes.kubeadm.cluster": "cluster_config", "kubernetes.kubeadm.join": "join_config",
		"kubernetes.kubeadm.kubelet": "kubelet_config", "kubernetes.kubeadm.kubeProxy": "kube_proxy_config",
	}
}

// lasting are the computed attributes that no update changes.
const lasting = "id account_id account_name rg_name k8s_ci_name bservice_id lb_id lb_ip created_by created_time extnet_id vins_id kubeconfig"

func at(value tftypes.Value, where *tftypes.AttributePath) (tftypes.Value, bool) {
	found, _, err := tftypes.WalkAttributePath(value, where)
	inner, ok := found.(tftypes.Value)
	return inner, ok && err == nil
}

// resolve replaces each unknown with what from has there, or else with null. In a list or a map it becomes empty text.
func resolve(value tftypes.Value, from *tftypes.Value, diags *diag.Diagnostics) tftypes.Value {
	resolved, err := tftypes.Transform(value, func(where *tftypes.AttributePath, v tftypes.Value) (tftypes.Value, error) {
		if v.IsKnown() {
			return v, nil
		}
		if from != nil {
			if other, ok := at(*from, where); ok {
				return other, nil
			}
		}
		if _, attribute := where.LastStep().(tftypes.AttributeName); !attribute && v.Type().Is(tftypes.String) {
			return tftypes.NewValue(v.Type(), ""), nil
		}
		return tftypes.NewValue(v.Type(), nil), nil
	})
	failed(diags, "plan", err)
	return resolved
}

// known returns a plan as a model.
func known(ctx context.Context, plan tfsdk.Plan, from *tftypes.Value, diags *diag.Diagnostics) *model {
	var m model
	plan.Raw = resolve(plan.Raw, from, diags)
	diags.Append(plan.Get(ctx, &m)...)
	return &m
}

// ModifyPlan asks the manager what the change takes. It only reads.
func (k *k8s) ModifyPlan(ctx context.Context, request resource.ModifyPlanRequest, response *resource.ModifyPlanResponse) {
	diags, certain := &response.Diagnostics, request.Config.Raw.IsFullyKnown()
	if request.Plan.Raw.IsNull() || certain && failed(diags, "plan", known(ctx, request.Plan, nil, diags).check()) {
		return
	}
	if !request.State.Raw.IsNull() {
		k.planChange(ctx, request, response)
		return
	}
	if certain && !k.unknown {
		manager, err := k.manager(known(ctx, request.Plan, nil, diags).spec())
		if !failed(diags, "plan", err) && !failed(diags, "plan", manager.Survey(ctx)) {
			_, err = manager.Plan(provider.Request{})
			failed(diags, "plan", err)
		}
	}
}

func (k *k8s) planChange(ctx context.Context, request resource.ModifyPlanRequest, response *resource.ModifyPlanResponse) {
	diags := &response.Diagnostics
	var prior model
	diags.Append(request.State.Get(ctx, &prior)...)
	m := known(ctx, request.Plan, &request.State.Raw, diags)
	var assumed []string
	if mark, _ := request.Private.GetKey(ctx, complete); mark == nil {
		assumed = prior.assume(m)
	}
	manager, err := k.changing(ctx, request.Private, &prior, m)
	if failed(diags, "plan", err) {
		return
	}
	var consent types.String
	var cause string
	diags.Append(request.Config.GetAttribute(ctx, path.Root(replacement.Attribute), &consent)...)
	response.RequiresReplace, cause = replacing(request.Config.Raw, manager)
	replacement.Check(consent, cause, diags, prior.Name.ValueString(), prior.ID.ValueString())
	if len(response.RequiresReplace) > 0 {
		diags.Append(response.Plan.SetAttribute(ctx, path.Root("id"), types.StringUnknown())...)
		return
	}
	if len(assumed) > 0 {
		diags.AddWarning("Some attributes of "+m.Name.String()+" cannot be read back",
			"The state has no value for these, so the cluster is taken to have them already: "+strings.Join(assumed, ", ")+".")
	}
	keepLasting(ctx, request, response)
	if !request.Config.Raw.IsFullyKnown() {
		return
	}
	changes, err := manager.Plan(provider.Request{})
	if failed(diags, "plan", err) {
		return
	}
	warn(m, changes, diags)
	// Some work shows in no attribute that can be configured, such as enabling the cluster.
	if slices.ContainsFunc(changes.Resources, func(r engine.Resource) bool { return r.Action != engine.None }) {
		for _, name := range []string{"status", "tech_status"} {
			diags.Append(response.Plan.SetAttribute(ctx, path.Root(name), types.StringUnknown())...)
		}
	}
}

// replacing returns the attributes that call for a new cluster, or may once they are known, and a sentence that names
// them. There is no sentence for what a failed create has left, since that holds nothing.
func replacing(config tftypes.Value, manager *decort.Manager) (paths path.Paths, cause string) {
	if manager.Seen().Status == api.Modeled {
		return path.Paths{path.Root("id")}, ""
	}
	var names []string
	changed := manager.FixedChanges()
	for prefix, name := range fixedAttributes() {
		value, _ := at(config, tftypes.NewAttributePath().WithAttributeName(name))
		switch {
		case slices.ContainsFunc(changed, func(f engine.Field) bool { return strings.HasPrefix(f.Path, prefix) }):
			names = append(names, name)
		case !value.IsFullyKnown():
			names = append(names, name+" (not known until apply)")
		default:
			continue
		}
		paths.Append(path.Root(name))
	}
	if len(names) == 0 {
		return nil, ""
	}
	slices.Sort(names)
	return paths, "The platform cannot change " + strings.Join(slices.Compact(names), ", ")
}

// keepLasting lets what depends on the cluster, such as a provider that has its kubeconfig, plan during an update.
func keepLasting(ctx context.Context, request resource.ModifyPlanRequest, response *resource.ModifyPlanResponse) {
	for name := range strings.FieldsSeq(lasting) {
		var planned, prior attr.Value
		response.Diagnostics.Append(request.Plan.GetAttribute(ctx, path.Root(name), &planned)...)
		response.Diagnostics.Append(request.State.GetAttribute(ctx, path.Root(name), &prior)...)
		if !response.Diagnostics.HasError() && planned.IsUnknown() && !prior.IsNull() && !prior.Equal(types.StringValue("")) {
			response.Diagnostics.Append(response.Plan.SetAttribute(ctx, path.Root(name), prior)...)
		}
	}
}

// warn says what Terraform shows as a mere update, and by position.
func warn(m *model, changes provider.Changes, diags *diag.Diagnostics) {
	var lines []string
	for _, r := range changes.Resources {
		if r.Destructive {
			lines = append(lines, fmt.Sprintf("%s the group %s (%s): %s.", r.Action, r.Address.Name(), r.Reason, r.Disruption))
		}
	}
	if len(lines) > 0 {
		diags.AddWarning("This update of "+m.Name.String()+" removes workers", strings.Join(lines, "\n"))
	}
}
