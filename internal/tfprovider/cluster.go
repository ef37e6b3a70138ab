package tfprovider

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringdefault"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/state"
	"github.com/strake-k8s/strake/internal/tfprovider/replacement"
)

// clusterResource is strake_cluster.
type clusterResource struct{ definitions []provider.Definition }

type clusterModel struct {
	Content    types.String `tfsdk:"content"`
	Directory  types.String `tfsdk:"directory"`
	Replace    types.String `tfsdk:"replace_cluster"`
	ID         types.String `tfsdk:"id"`
	Changes    types.List   `tfsdk:"changes"`
	Kubeconfig types.String `tfsdk:"kubeconfig"`
	Nodes      types.List   `tfsdk:"nodes"`
}

type node struct {
	Name    string `tfsdk:"name"`
	Pool    string `tfsdk:"pool"`
	Role    string `tfsdk:"role"`
	Address string `tfsdk:"address"`
}

func nodeType() attr.Type {
	text := types.StringType
	return types.ObjectType{AttrTypes: map[string]attr.Type{"name": text, "pool": text, "role": text, "address": text}}
}

func lines(texts []string) types.List {
	values := make([]attr.Value, len(texts))
	for i, text := range texts {
		values[i] = types.StringValue(text)
	}
	return types.ListValueMust(types.StringType, values)
}

func (clusterResource) Metadata(_ context.Context, _ resource.MetadataRequest, response *resource.MetadataResponse) {
	response.TypeName = "strake_cluster"
}

func (clusterResource) Schema(_ context.Context, _ resource.SchemaRequest, response *resource.SchemaResponse) {
	response.Schema = schema.Schema{
		Description: "A cluster that Strake keeps as a cluster file says.",
		Attributes: map[string]schema.Attribute{
			"content": schema.StringAttribute{Required: true, Sensitive: true,
				Description: "The text of a cluster file, which can hold secrets such as a chart's values."},
			replacement.Attribute: replacement.Schema(),
			"directory": schema.StringAttribute{Optional: true, Computed: true, Default: stringdefault.StaticString("."),
				Description: "Where the file would be: its paths start here, and Strake's state is in .strake here."},
			"id":         schema.StringAttribute{Computed: true, Description: "The cluster's name."},
			"changes":    schema.ListAttribute{Computed: true, ElementType: types.StringType, Description: "Strake's plan, a line for each change."},
			"kubeconfig": schema.StringAttribute{Computed: true, Sensitive: true, Description: "An administrator's kubeconfig."},
			"nodes":      schema.ListAttribute{Computed: true, ElementType: nodeType(), Description: "The nodes, by name."},
		},
	}
}

func (r clusterResource) open(m clusterModel, diags *diag.Diagnostics) (file, bool) {
	if diags.HasError() {
		return file{}, false
	}
	f, err := parse(r.definitions, m.Directory.ValueString(), m.Content.ValueString())
	if err != nil {
		// With the attribute's path, Terraform would print its source, and any secret in it.
		diags.AddError("The cluster file has mistakes", err.Error())
	}
	return f, err == nil
}

// ModifyPlan makes Strake's plan, so that drift shows although the content is the same. Terraform plans again just
// before it applies, and stops if the changes are no longer those that it showed.
func (r clusterResource) ModifyPlan(ctx context.Context, request resource.ModifyPlanRequest, response *resource.ModifyPlanResponse) {
	diags := &response.Diagnostics
	var m, prior clusterModel
	if request.Plan.Raw.IsNull() {
		return
	}
	if diags.Append(request.Plan.Get(ctx, &m)...); m.Content.IsUnknown() || m.Directory.IsUnknown() {
		return
	}
	f, ok := r.open(m, diags)
	if !ok {
		return
	}
	m.ID = types.StringValue(f.Name)
	defer func() { diags.Append(response.Plan.Set(ctx, m)...) }()
	if request.State.Raw.IsNull() {
		m.Changes = planCreate(ctx, f, diags)
		return
	}

	diags.Append(request.State.Get(ctx, &prior)...)
	// The earlier content may name files that are gone, and then only its name is known.
	old, err := parse(r.definitions, prior.Directory.ValueString(), prior.Content.ValueString())
	cause := ""
	if !prior.ID.Equal(m.ID) {
		cause = "Its name changes to " + f.Name + ", and a cluster cannot be renamed"
	} else if err == nil && old.ProviderName != f.ProviderName {
		cause = fmt.Sprintf("Its provider changes from %s to %s, and a cluster cannot move", old.ProviderName, f.ProviderName)
	}
	if cause != "" {
		replacement.Check(m.Replace, cause, diags, prior.ID.ValueString())
		response.RequiresReplace = path.Paths{path.Root("content")}
		return
	}
	if err == nil && old.Path != f.Path && leavesState(ctx, old, f) {
		diags.AddAttributeError(path.Root("directory"), "Strake's state would stay behind",
			fmt.Sprintf("Move %s to %s, and plan again.", state.Beside(old.Path, old.Name), state.Beside(f.Path, f.Name)))
		return
	}
	plan, ok := makePlan(ctx, f, diags)
	if !ok {
		return
	}
	replacement.Check(m.Replace, whyReplaced(plan), diags, f.Name)
	m.Changes, m.Kubeconfig, m.Nodes = prior.Changes, prior.Kubeconfig, prior.Nodes
	if !plan.Empty() {
		m.Changes = lines(describe(plan.Changes))
	}
	// A kubeconfig that stays known lets the providers that are configured with it plan too.
	if slices.ContainsFunc(plan.Changes, func(c engine.Change) bool { return c.Layer != engine.Addons }) ||
		prior.Nodes.IsNull() || prior.Kubeconfig.IsNull() && f.serves() {
		m.Kubeconfig, m.Nodes = types.StringUnknown(), types.ListUnknown(nodeType())
	}
}

// leavesState reports whether only the earlier file finds a state. The plan reports a state that cannot be read.
func leavesState(ctx context.Context, old, f file) bool {
	had, _ := old.hasState(ctx)
	has, err := f.hasState(ctx)
	return had && !has && err == nil
}

func (f file) serves() bool { return f.InstallsKubernetes() && !f.Stopped }

// whyReplaced returns why a plan replaces the whole cluster, or "" if it does not.
func whyReplaced(plan engine.Plan) string {
	for _, change := range plan.Changes {
		if change.Action == engine.Replace && change.Address == engine.At("cluster", plan.Cluster) {
			return "Strake's plan says: " + describe([]engine.Change{change})[0]
		}
	}
	return ""
}

func makePlan(ctx context.Context, f file, diags *diag.Diagnostics) (engine.Plan, bool) {
	plan, err := f.plan(ctx)
	if err != nil {
		diags.AddError("Strake cannot plan "+f.Name, err.Error())
	}
	if len(plan.Warnings) > 0 {
		diags.AddWarning("Strake warns of "+f.Name, strings.Join(plan.Warnings, "\n"))
	}
	if losses := slices.DeleteFunc(slices.Clone(plan.Changes), func(c engine.Change) bool { return !c.Destructive }); len(losses) > 0 {
		diags.AddWarning("Changes to "+f.Name+" lose data", strings.Join(describe(losses), "\n"))
	}
	return plan, err == nil
}

// planCreate leaves the changes unknown if Strake already has state. Terraform does not say whether it will destroy that
// cluster first, as in a replacement, or take it over as it is.
func planCreate(ctx context.Context, f file, diags *diag.Diagnostics) types.List {
	if exists, err := f.hasState(ctx); err != nil || !exists {
		plan, _ := makePlan(ctx, f, diags)
		return lines(describe(plan.Changes))
	}
	detail := "Unless this plan destroys the cluster first, it is taken over "
	switch plan, err := f.plan(ctx); {
	case err != nil:
		detail += "once this is fixed: " + err.Error()
	case plan.Empty():
		detail += "as it is."
	default:
		detail += "with these changes:\n" + strings.Join(describe(plan.Changes), "\n")
		if whyReplaced(plan) != "" {
			detail += fmt.Sprintf("\nThat replaces the cluster, so the apply fails unless %s = %q.", replacement.Attribute, f.Name)
		}
	}
	diags.AddWarning("Strake has state for "+f.Name, detail)
	return types.ListUnknown(types.StringType)
}

func (r clusterResource) Create(ctx context.Context, request resource.CreateRequest, response *resource.CreateResponse) {
	diags := &response.Diagnostics
	var m clusterModel
	diags.Append(request.Plan.Get(ctx, &m)...)
	f, ok := r.open(m, diags)
	if !ok {
		return
	}
	existed, err := f.hasState(ctx)
	if err != nil {
		diags.AddError("Strake cannot read the state of "+f.Name, err.Error())
		return
	}
	// Terraform later destroys what a failed create has saved, so nothing is saved for a cluster that existed before.
	if !apply(ctx, f, &m, diags) {
		if begun, _ := f.hasState(context.WithoutCancel(ctx)); existed || !begun {
			return
		}
	}
	diags.Append(response.State.Set(ctx, m)...)
}

// apply also fills in all that the plan left unknown.
func apply(ctx context.Context, f file, m *clusterModel, diags *diag.Diagnostics) bool {
	asked := m.Nodes.IsUnknown()
	if m.ID = types.StringValue(f.Name); asked {
		m.Kubeconfig, m.Nodes = types.StringNull(), types.ListNull(nodeType())
	}
	if m.Changes.IsUnknown() {
		m.Changes = lines(nil)
	}
	if err := f.apply(ctx, m.Replace.ValueString() == f.Name); err != nil {
		diags.AddError("Strake could not apply "+f.Name, err.Error())
		return false
	}
	if asked {
		// The cluster exists, and an error here would make Terraform replace it, so this only warns.
		if err := readOutputs(ctx, f, m, diags); err != nil {
			diags.AddWarning("Strake could not read "+f.Name, err.Error()+"\nThe next apply tries again.")
		}
	}
	return true
}

func readOutputs(ctx context.Context, f file, m *clusterModel, diags *diag.Diagnostics) error {
	status, err := f.status(ctx)
	if err != nil {
		return err
	}
	nodes := make([]node, len(status.Nodes))
	for i, n := range status.Nodes {
		nodes[i] = node{Name: n.Name, Pool: n.Pool, Role: n.Role, Address: n.Address}
	}
	list, problems := types.ListValueFrom(ctx, nodeType(), nodes)
	diags.Append(problems...)
	if m.Nodes = list; !f.serves() {
		return nil
	}
	kubeconfig, err := f.kubeconfig(ctx)
	if err == nil {
		m.Kubeconfig = types.StringValue(kubeconfig)
	}
	return err
}

// Read only clears the changes that have been made, so that the same ones show again. The plan looks at the cluster.
func (clusterResource) Read(ctx context.Context, _ resource.ReadRequest, response *resource.ReadResponse) {
	response.Diagnostics.Append(response.State.SetAttribute(ctx, path.Root("changes"), lines(nil))...)
}

func (r clusterResource) Update(ctx context.Context, request resource.UpdateRequest, response *resource.UpdateResponse) {
	diags := &response.Diagnostics
	var m clusterModel
	diags.Append(request.Plan.Get(ctx, &m)...)
	if f, ok := r.open(m, diags); ok && apply(ctx, f, &m, diags) {
		diags.Append(response.State.Set(ctx, m)...)
	}
}

func (r clusterResource) Delete(ctx context.Context, request resource.DeleteRequest, response *resource.DeleteResponse) {
	diags := &response.Diagnostics
	var m clusterModel
	diags.Append(request.State.Get(ctx, &m)...)
	f, ok := r.open(m, diags)
	if !ok {
		return
	}
	kept, err := f.destroy(ctx)
	if err != nil {
		diags.AddError("Strake could not destroy "+f.Name, err.Error())
	}
	if len(kept) > 0 {
		diags.AddWarning("Strake has kept parts of "+f.Name, "Kept: "+strings.Join(kept, "\nKept: "))
	}
}
