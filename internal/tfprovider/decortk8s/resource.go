// Package decortk8s is the resource decort_k8s, with the schema of the vendor's and the behaviour of Strake's provider.
package decortk8s

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/strake-k8s/strake/internal/provider/decort"
	"github.com/strake-k8s/strake/internal/provider/decort/api"
	"github.com/strake-k8s/strake/internal/state"
)

// complete is the key in private state which says that this provider wrote the state, so that an empty attribute was
// empty when the cluster was made.
const complete = "complete"

// New returns the resource.
func New() resource.Resource { return new(k8s) }

type k8s struct{ *Platform }

func (*k8s) Metadata(_ context.Context, _ resource.MetadataRequest, response *resource.MetadataResponse) {
	response.TypeName = "decort_k8s"
}

func (*k8s) Schema(_ context.Context, _ resource.SchemaRequest, response *resource.SchemaResponse) {
	response.Schema = resourceSchema()
}

func (k *k8s) Configure(_ context.Context, request resource.ConfigureRequest, _ *resource.ConfigureResponse) {
	k.Platform, _ = request.ProviderData.(*Platform)
}

func (*k8s) ImportState(ctx context.Context, request resource.ImportStateRequest, response *resource.ImportStateResponse) {
	resource.ImportStatePassthroughID(ctx, path.Root("id"), request, response)
}

// note goes to Terraform's log.
func note(text string) { fmt.Fprintln(os.Stderr, "[INFO] decort_k8s:", text) }

// failed reports whether there is an error, this one or an earlier one.
func failed(diags *diag.Diagnostics, doing string, err error) bool {
	if err != nil {
		diags.AddError("Cannot "+doing+" the cluster", err.Error())
	}
	return diags.HasError()
}

func (k *k8s) manager(spec *decort.Spec) (*decort.Manager, error) {
	if k.unknown {
		return nil, errors.New("the provider's arguments are not known yet: apply what they depend on first, with -target")
	}
	client, err := k.client()
	return decort.NewManager(spec, client, state.Memory(), decort.UsualPace()), err
}

// adopt returns a manager that is to take the cluster in prior, which was made from was, to spec.
func (k *k8s) adopt(prior *model, was, spec *decort.Spec) (*decort.Manager, error) {
	id, err := strconv.Atoi(prior.ID.ValueString())
	if err != nil || id < 1 {
		return nil, fmt.Errorf("%s is not the id of a cluster, which is a number", prior.ID)
	}
	manager, err := k.manager(spec)
	if err != nil {
		return nil, err
	}
	return manager, manager.Adopt(id, was)
}

// read returns a manager that has read the cluster in m.
func (k *k8s) read(ctx context.Context, private privateState, m *model) (*decort.Manager, error) {
	manager, err := k.adopt(m, m.spec(), m.spec())
	if err != nil {
		return nil, err
	}
	if err := manager.Read(ctx); err != nil {
		return nil, err
	}
	return manager, checkPlatform(ctx, private, m, manager)
}

// changing returns a manager for a change from prior to m. What has no block in m stays as it is.
func (k *k8s) changing(ctx context.Context, private privateState, prior, m *model) (*decort.Manager, error) {
	was, spec := prior.spec(), m.spec()
	if len(m.Masters) == 0 {
		spec.Masters = api.Size{SEP: was.Masters.SEP, SEPPool: was.Masters.SEPPool}
	}
	if len(m.Workers) == 0 {
		was.Groups = was.Groups[:1]
	}
	// An update that failed may have left one.
	for _, group := range was.Groups {
		name := group.Name + decort.StandIn
		was.Groups = append(was.Groups, decort.Group{Pool: name, NewGroup: api.NewGroup{Name: name}})
	}
	manager, err := k.adopt(prior, was, spec)
	if err != nil {
		return nil, err
	}
	if err := manager.Survey(ctx); err != nil {
		return nil, err
	}
	if err := checkPlatform(ctx, private, prior, manager); err != nil || len(m.Workers) > 0 {
		return manager, err
	}
	old := was.Groups[0]
	if live := cmp.Or(manager.Seen().Group(spec.Groups[0].Name), manager.Seen().Group(old.Name)); live != nil {
		spec.Groups[0].Size = api.Size{Num: live.Num, CPU: live.CPU, RAM: live.RAM, Disk: live.Disk, SEP: old.SEP, SEPPool: old.SEPPool}
	}
	return manager, nil
}

func report(ctx context.Context, manager *decort.Manager) (*decort.Report, error) {
	if err := manager.Read(ctx); err != nil {
		return nil, err
	}
	return manager.Report(ctx)
}

func (k *k8s) Create(ctx context.Context, request resource.CreateRequest, response *resource.CreateResponse) {
	diags := &response.Diagnostics
	m := known(ctx, request.Plan, nil, diags)
	spec := m.spec()
	// The id finds the cluster if the reply to the create is lost.
	spec.ClusterID = strings.ToLower(rand.Text()[:16])
	manager, err := k.manager(spec)
	if failed(diags, "create", err) {
		return
	}
	converged := !failed(diags, "create", manager.Converge(ctx, note))
	if !converged {
		// A create that was cut off may have made a cluster which no look has shown yet. The first error says more.
		_ = manager.Read(context.WithoutCancel(ctx))
	}
	if manager.ID() == 0 {
		return
	}
	// With its id saved, Terraform can destroy a cluster that is half built.
	m.ID = types.StringValue(strconv.Itoa(manager.ID()))
	diags.Append(rememberPlace(ctx, response.Private, manager)...)
	if converged {
		m.fillFrom(ctx, manager, diags)
	}
	diags.Append(response.State.Set(ctx, m)...)
	diags.Append(response.Private.SetKey(ctx, complete, []byte("true"))...)
}

// fillFrom only warns: the change has been made, and an error after a create would have the cluster replaced.
func (m *model) fillFrom(ctx context.Context, manager *decort.Manager, diags *diag.Diagnostics) {
	r, err := report(ctx, manager)
	if err != nil {
		diags.AddWarning("The cluster's attributes are missing until the next refresh", err.Error())
		return
	}
	m.fill(r, diags)
}

func (k *k8s) Read(ctx context.Context, request resource.ReadRequest, response *resource.ReadResponse) {
	diags := &response.Diagnostics
	var m model
	diags.Append(request.State.Get(ctx, &m)...)
	manager, err := k.read(ctx, request.Private, &m)
	if failed(diags, "read", err) {
		return
	}
	switch manager.Seen().Status {
	case api.Deleted, api.Deleting:
		diags.AddWarning(fmt.Sprintf("Cluster %s is in the recycle bin", m.ID.ValueString()),
			"It counts as gone, so an apply makes a new one. To keep it, restore it on the platform before you apply.")
		fallthrough
	case api.Destroyed, api.Destroying:
		response.State.RemoveResource(ctx)
		return
	}
	r, err := manager.Report(ctx)
	if failed(diags, "read", err) {
		return
	}
	if m.Name.IsNull() {
		m.imported(r)
	}
	diags.Append(rememberPlace(ctx, response.Private, manager)...)
	m.refresh(r)
	m.fill(r, diags)
	diags.Append(response.State.Set(ctx, m)...)
}

func (k *k8s) Update(ctx context.Context, request resource.UpdateRequest, response *resource.UpdateResponse) {
	diags := &response.Diagnostics
	var prior model
	diags.Append(request.State.Get(ctx, &prior)...)
	m := known(ctx, request.Plan, nil, diags)
	if mark, _ := request.Private.GetKey(ctx, complete); mark == nil {
		prior.assume(m)
	}
	manager, err := k.changing(ctx, request.Private, &prior, m)
	if failed(diags, "update", err) || failed(diags, "update", manager.Converge(ctx, note)) {
		return
	}
	m.Kubeconfig = prior.Kubeconfig
	m.fillFrom(ctx, manager, diags)
	diags.Append(response.State.Set(ctx, m)...)
	// What the plan showed as known has to stay so, until the next refresh.
	response.State.Raw = resolve(request.Plan.Raw, &response.State.Raw, diags)
	diags.Append(response.Private.SetKey(ctx, complete, []byte("true"))...)
}

func (k *k8s) Delete(ctx context.Context, request resource.DeleteRequest, response *resource.DeleteResponse) {
	diags := &response.Diagnostics
	var m model
	diags.Append(request.State.Get(ctx, &m)...)
	if manager, err := k.read(ctx, request.Private, &m); !failed(diags, "delete", err) {
		failed(diags, "delete", manager.Destroy(ctx, note))
	}
}
