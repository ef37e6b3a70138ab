package decortk8s

import (
	"context"
	"encoding/json"
	"maps"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/mapvalidator"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/booldefault"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/provider/decort"
	"github.com/strake-k8s/strake/internal/tfprovider/replacement"
)

type attributes = map[string]schema.Attribute

// each gives several names one value.
func each[T any](into map[string]T, value T, names string) {
	for name := range strings.FieldsSeq(names) {
		into[name] = value
	}
}

func atLeast(least int64) []validator.Int64 { return []validator.Int64{int64validator.AtLeast(least)} }

func texts() schema.Attribute {
	return schema.ListAttribute{Optional: true, ElementType: types.StringType, Validators: []validator.List{listvalidator.NoNullValues()}}
}

func groupName() schema.Attribute {
	return schema.StringAttribute{Required: true, Validators: []validator.String{stringvalidator.UTF8LengthAtLeast(decort.ShortestGroupName)}}
}

func resourceSchema() schema.Schema {
	a := attributes{
		"wg_name":             groupName(),
		replacement.Attribute: replacement.Schema(),
		"acl":                 schema.ListAttribute{Computed: true, ElementType: aclType()},
		"lb_sysctl_params": schema.ListAttribute{Optional: true, ElementType: types.MapType{ElemType: types.StringType},
			Validators: []validator.List{listvalidator.NoNullValues(), listvalidator.ValueMapsAre(mapvalidator.NoNullValues())}},
	}
	set := func(attribute schema.Attribute, names string) { each(a, attribute, names) }
	set(schema.StringAttribute{Required: true, Validators: []validator.String{stringvalidator.LengthAtLeast(1)}}, "name network_plugin")
	set(schema.Int64Attribute{Required: true, Validators: atLeast(1)}, "rg_id k8sci_id")
	set(schema.Int64Attribute{Optional: true, Computed: true, Validators: atLeast(0)}, "extnet_id vins_id")
	set(schema.StringAttribute{Optional: true}, "oidc_cert")
	set(schema.StringAttribute{Optional: true, Validators: []validator.String{
		rule{decort.MarkRule, func(text string) bool { return !decort.HasMark(text) }},
	}}, "desc")
	document := []validator.String{rule{"must be a JSON object", isObject}}
	set(schema.StringAttribute{Optional: true, Validators: document}, "kubelet_config kube_proxy_config")
	// These can hold join tokens, certificate keys, the API server's secret flags and passwords.
	set(schema.StringAttribute{Optional: true, Sensitive: true, Validators: document}, "init_config cluster_config join_config")
	set(schema.StringAttribute{Optional: true, Sensitive: true}, "cloud_init")
	set(schema.StringAttribute{Computed: true, Sensitive: true}, "kubeconfig")
	set(texts(), "additional_sans labels taints annotations")
	set(schema.BoolAttribute{Optional: true, Computed: true, Default: booldefault.StaticBool(true)}, "with_lb start permanently")
	set(schema.BoolAttribute{Optional: true, Computed: true, Default: booldefault.StaticBool(false)}, "ha_mode extnet_only")
	set(schema.StringAttribute{Computed: true},
		"id account_name rg_name k8s_ci_name lb_ip status tech_status created_by updated_by deleted_by")
	set(schema.Int64Attribute{Computed: true}, "account_id bservice_id lb_id default_wg_id created_time updated_time deleted_time")

	limits := attributes{}
	each[schema.Attribute](limits, schema.StringAttribute{Optional: true, Validators: []validator.String{
		rule{"must be a length of time, such as 30m", func(text string) bool { return v1.Duration(text).Value() > 0 }},
	}}, "create read update delete default")
	return schema.Schema{
		// The vendor's, so that its state loads.
		Version:     1,
		Description: "A managed Kubernetes cluster on a DECORT platform.",
		Attributes:  a,
		Blocks: map[string]schema.Block{
			"timeouts": schema.SingleNestedBlock{Attributes: limits},
			"masters": groupBlock(attributes{
				"num":  schema.Int64Attribute{Required: true, Validators: []validator.Int64{int64validator.OneOf(1, 3, 5)}},
				"name": schema.StringAttribute{Computed: true}, "master_id": schema.Int64Attribute{Computed: true},
			}, listvalidator.SizeAtMost(1)),
			"workers": groupBlock(attributes{
				"num": schema.Int64Attribute{Required: true, Validators: atLeast(1)}, "name": groupName(),
				"labels": texts(), "taints": texts(), "annotations": texts(),
				"id": schema.Int64Attribute{Computed: true}, "guid": schema.StringAttribute{Computed: true},
			}),
		},
	}
}

func groupBlock(own attributes, rules ...validator.List) schema.Block {
	maps.Copy(own, attributes{
		"cpu": schema.Int64Attribute{Required: true, Validators: atLeast(1)}, "ram": schema.Int64Attribute{Required: true, Validators: atLeast(1)},
		"disk":   schema.Int64Attribute{Required: true, Validators: atLeast(0)},
		"sep_id": schema.Int64Attribute{Optional: true, Validators: atLeast(0)}, "sep_pool": schema.StringAttribute{Optional: true},
		"detailed_info": schema.ListAttribute{Computed: true, ElementType: nodeType()},
	})
	return schema.ListNestedBlock{NestedObject: schema.NestedBlockObject{Attributes: own}, Validators: rules}
}

// objectOf returns a type with the named strings beside its other attributes.
func objectOf(textNames string, others map[string]attr.Type) attr.Type {
	each[attr.Type](others, types.StringType, textNames)
	return types.ObjectType{AttrTypes: others}
}

func nodeType() attr.Type {
	return objectOf("name status tech_status natable_vins_ip natable_vins_network", map[string]attr.Type{
		"compute_id": types.Int64Type, "interfaces": types.ListType{ElemType: objectOf("def_gw ip_address", map[string]attr.Type{})},
	})
}

func aclType() attr.Type {
	rights := types.ListType{ElemType: objectOf("guid right status type user_group_id", map[string]attr.Type{"explicit": types.BoolType})}
	return objectOf("", map[string]attr.Type{"account_acl": rights, "k8s_acl": rights, "rg_acl": rights})
}

func isObject(text string) bool {
	return json.Unmarshal([]byte(text), new(map[string]json.RawMessage)) == nil
}

// rule checks text that is not empty, and does not quote it. Its error has no path, since Terraform would then print
// the attribute's source.
type rule struct {
	wants string
	holds func(string) bool
}

func (r rule) Description(context.Context) string         { return r.wants }
func (r rule) MarkdownDescription(context.Context) string { return r.wants }

func (r rule) ValidateString(_ context.Context, request validator.StringRequest, response *validator.StringResponse) {
	if text := request.ConfigValue.ValueString(); text != "" && !r.holds(text) {
		response.Diagnostics.AddError("Invalid value", request.Path.String()+" "+r.wants+".")
	}
}
