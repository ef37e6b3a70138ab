// Package tfprovider is the provider for Terraform and OpenTofu. One program serves under three names, strake, decort
// and k8s, since a type's first word selects its provider. So its arguments are those of all three.
package tfprovider

import (
	"context"
	"maps"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-framework/resource"

	strake "github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/tfprovider/decortk8s"
	"github.com/strake-k8s/strake/internal/tfprovider/nodeclass"
)

// Serve answers Terraform until it hangs up.
func Serve(ctx context.Context, definitions []strake.Definition) error {
	return providerserver.Serve(ctx, func() provider.Provider { return New(definitions) },
		providerserver.ServeOpts{Address: "terraform.local/strake/strake"})
}

// New returns the Terraform provider. Its strake_cluster resource supports the given Strake providers.
func New(definitions []strake.Definition) provider.Provider { return plugin{definitions} }

type plugin struct{ definitions []strake.Definition }

func (plugin) Metadata(_ context.Context, _ provider.MetadataRequest, response *provider.MetadataResponse) {
	response.TypeName = "strake"
}

func (plugin) Schema(_ context.Context, _ provider.SchemaRequest, response *provider.SchemaResponse) {
	arguments := decortk8s.Arguments()
	maps.Copy(arguments, nodeclass.Arguments())
	response.Schema = schema.Schema{Attributes: arguments}
}

func (plugin) Configure(ctx context.Context, request provider.ConfigureRequest, response *provider.ConfigureResponse) {
	response.ResourceData = decortk8s.Configure(ctx, request.Config, &response.Diagnostics)
}

func (p plugin) Resources(context.Context) []func() resource.Resource {
	return []func() resource.Resource{func() resource.Resource { return clusterResource(p) }, decortk8s.New}
}

func (plugin) DataSources(context.Context) []func() datasource.DataSource {
	return []func() datasource.DataSource{nodeclass.New}
}
