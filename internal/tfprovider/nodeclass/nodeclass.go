// Package nodeclass is the data source that renders a Karpenter EC2NodeClass.
package nodeclass

import (
	"context"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"sigs.k8s.io/yaml"

	"github.com/strake-k8s/strake/internal/provider/aws/karpenter"
)

// New returns the data source.
func New() datasource.DataSource { return manifest{} }

type manifest struct{}

type model struct {
	YAML     types.String `tfsdk:"yaml"`
	Metadata types.Object `tfsdk:"metadata"`
	Spec     types.Object `tfsdk:"spec"`
}

func (manifest) Metadata(_ context.Context, _ datasource.MetadataRequest, response *datasource.MetadataResponse) {
	response.TypeName = "k8s_karpenter_k8s_aws_ec2_node_class_v1_manifest"
}

func (manifest) Schema(_ context.Context, _ datasource.SchemaRequest, response *datasource.SchemaResponse) {
	response.Schema = manifestSchema()
}

func (manifest) Read(ctx context.Context, request datasource.ReadRequest, response *datasource.ReadResponse) {
	diags := &response.Diagnostics
	var m model
	if diags.Append(request.Config.Get(ctx, &m)...); diags.HasError() {
		return
	}
	metadata := fields(m.Metadata.Attributes(), key)
	for name, value := range metadata {
		if inner, ok := value.(map[string]any); ok && len(inner) == 0 {
			delete(metadata, name)
		}
	}
	class := map[string]any{"apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": metadata}
	if !m.Spec.IsNull() {
		class["spec"] = plain(m.Spec)
	}
	rendered, err := yaml.Marshal(class)
	if err != nil {
		diags.AddError("The EC2NodeClass cannot be rendered", err.Error())
		return
	}
	m.YAML = types.StringValue(string(rendered))
	diags.Append(response.State.Set(ctx, m)...)

	var lines []string
	for _, mistake := range karpenter.CheckObject(class) {
		lines = append(lines, strings.Join(mistake.Path, ".")+": "+mistake.Message)
	}
	if len(lines) > 0 {
		// Terraform folds warnings that have one summary.
		diags.AddAttributeWarning(path.Root("spec"),
			"An API server would refuse the EC2NodeClass "+m.Metadata.Attributes()["name"].String(), strings.Join(lines, "\n"))
	}
}

// plain returns a value as the manifest has it. What is null is left out, and what is empty stays.
func plain(value attr.Value) any {
	switch value := value.(type) {
	case types.Object:
		return fields(value.Attributes(), key)
	case types.Map:
		return fields(value.Elements(), func(name string) string { return name })
	case types.List:
		items := []any{}
		for _, item := range value.Elements() {
			if !item.IsNull() {
				items = append(items, plain(item))
			}
		}
		return items
	case types.Bool:
		return value.ValueBool()
	case types.Int64:
		return value.ValueInt64()
	case types.String:
		return value.ValueString()
	}
	return nil
}

func fields(values map[string]attr.Value, key func(string) string) map[string]any {
	all := map[string]any{}
	for name, value := range values {
		if !value.IsNull() {
			all[key(name)] = plain(value)
		}
	}
	return all
}

// key returns the CRD's name for an attribute.
func key(attribute string) string {
	words := strings.Split(attribute, "_")
	for i := 1; i < len(words); i++ {
		switch words[i] {
		case "ip", "id", "dns", "cfs", "gc":
			words[i] = strings.ToUpper(words[i])
		default:
			words[i] = strings.ToUpper(words[i][:1]) + words[i][1:]
		}
	}
	return strings.Join(words, "")
}
