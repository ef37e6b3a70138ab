package eks

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"sigs.k8s.io/yaml"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube/addon/object"
	"github.com/strake-k8s/strake/internal/provider/aws"
	"github.com/strake-k8s/strake/internal/provider/aws/eks/node"
	"github.com/strake-k8s/strake/internal/provider/aws/role"
)

// kubernetesTag names the Kubernetes version that an add-on's version was chosen for. It is written after the update,
// so that an upgrade that was cut off goes on.
const kubernetesTag = aws.TagPrefix + "kubernetes"

func addonAddress(name string) engine.Address { return engine.At("eks-addon", name) }

// beforeNodes lists the add-ons that nodes need. Any other has pods that need nodes.
var beforeNodes = []string{vpcCNI, kubeProxy, identityAgent}

// managedAddons plans them, and returns those that are updated in place, which come before any node is rolled.
func (p *planner) managedAddons(compute []engine.Address) (updated []engine.Address) {
	p.checkAddonVersions()
	wanted := p.addons()
	for _, name := range sortedKeys(wanted) {
		a := managedAddon{cloud: p.cloud, EKSAddon: wanted[name], name: name, awaited: true}
		if name == ebsDriver {
			a.Configuration = node.Merge(p.ebsDefaults(p.seen.addons[name]), a.Configuration)
		}
		r := engine.Resource{Address: addonAddress(name), Needs: []engine.Address{p.clusterAddress()}, Up: a.create}
		if key := addonAccounts()[name]; key != "" {
			r.Needs = append(r.Needs, identityAddress(key), role.Address(accountRole(key)))
			if account := p.accounts()[key]; account.IRSA && a.Role == "" {
				a.Role = p.accountRoleARN(key)
			}
		}
		if a.Role != "" {
			r.Needs = append(r.Needs, p.oidcAddress())
		}
		if !slices.Contains(beforeNodes, name) {
			r.Needs = slices.Concat(r.Needs, compute, []engine.Address{addonAddress(identityAgent)})
			a.awaited = p.runsPods()
		}
		seen := p.seen.addons[name]
		if seen == nil {
			r.Diff, r.Up = creating(engine.Differ("version", "", a.Version)), a.create
			p.add(r)
			continue
		}
		if !p.owns(seen.Tags) {
			p.refuse("the cluster has an add-on %s that Strake did not make: set provider.eks.addons.%s.enabled to false, or hand it over with "+
				"`aws eks delete-addon --preserve`, which leaves its pods running", name, name)
		}
		a.hops, a.Version = p.route(seen)
		r.Identity, r.Diff, r.Up, r.Down = sdk.ToString(seen.AddonArn), updating(fieldsOf(a.changes(), seen)), a.update, a.delete
		switch seen.Status {
		case types.AddonStatusCreateFailed, types.AddonStatusDeleting, types.AddonStatusDeleteFailed:
			r.Diff, r.Up = engine.Diff{Action: engine.Replace, Reason: "EKS has it as " + string(seen.Status)}, a.create
		case types.AddonStatusCreating, types.AddonStatusUpdating:
			if a.awaited {
				r.Diff = unfinished(r.Diff, seen.Status)
			}
		case types.AddonStatusActive:
		default:
			p.warn("the add-on %s is %s: %s", name, seen.Status, addonIssues(seen))
		}
		if r.Action == engine.Update {
			updated = append(updated, r.Address)
		}
		p.add(r)
	}
	for _, name := range sortedKeys(p.seen.addons) {
		if _, kept := wanted[name]; !kept && p.owns(p.seen.addons[name].Tags) {
			p.remove(engine.Resource{
				Address: addonAddress(name), Diff: engine.Diff{Disruption: removal(name)}, Down: managedAddon{cloud: p.cloud, name: name}.delete,
			})
		}
	}
	return updated
}

// removal says what the cluster loses with an add-on, which may have come in only for the sake of another setting.
func removal(name string) string {
	return cmp.Or(map[string]string{
		vpcCNI:        "new pods get no address from it",
		kubeProxy:     "Services stop following their pods",
		coreDNS:       "the cluster's DNS stops",
		ebsDriver:     "pods can no longer attach EBS volumes, those that exist included. No volume is deleted",
		metricsServer: "`kubectl top` and autoscalers get no metrics",
	}[name], "ends its pods")
}

// runsPods reports whether nodes will be there to run an add-on's pods without anything above the infrastructure layer.
func (f file) runsPods() bool {
	return f.onFargate(nil) || slices.ContainsFunc(f.pools(), func(p pool) bool {
		return p.systemNodes() > 0 && (p.managed || f.authentication() != v1.EKSAuthConfigMap)
	})
}

func addonIssues(a *types.Addon) string {
	var issues []string
	for _, issue := range cmp.Or(a.Health, &types.AddonHealth{}).Issues {
		issues = append(issues, sdk.ToString(issue.Message))
	}
	return cmp.Or(strings.Join(issues, "; "), "EKS gives no reason")
}

type managedAddon struct {
	*cloud
	v1.EKSAddon

	name string
	// hops are the versions on the way to its own.
	hops []string
	// awaited is false where the add-on cannot become ACTIVE yet.
	awaited bool
}

func (a managedAddon) values() string {
	if len(a.Configuration) == 0 {
		return "{}"
	}
	data, _ := json.Marshal(a.Configuration) // The file's decoder lets in only what JSON can hold.
	return string(data)
}

func (a managedAddon) ownTags() aws.Tags {
	return a.tags(addonAddress(a.name), map[string]string{kubernetesTag: a.Kubernetes.Version})
}

func (a managedAddon) fields(seen *types.Addon) []engine.Field {
	fields := slices.Concat(engine.Differ("version", sdk.ToString(seen.AddonVersion), a.Version), engine.Differ("role", sdk.ToString(seen.ServiceAccountRoleArn), a.Role))
	var before, after map[string]any
	// Values that cannot be read count as none, and so are written anew.
	_ = yaml.Unmarshal([]byte(cmp.Or(sdk.ToString(seen.ConfigurationValues), "{}")), &before)
	_ = yaml.Unmarshal([]byte(a.values()), &after)
	// The values may be secret, so only their places are shown.
	for _, ch := range object.Changes("configuration", before, after) {
		field := engine.Field{Path: ch.Path}
		if ch.Before {
			field.From = "(old value)"
		}
		if ch.After {
			field.To = "(new value)"
		}
		fields = append(fields, field)
	}
	return fields
}

func (a managedAddon) changes() []change[types.Addon] {
	var changes []change[types.Addon]
	for _, hop := range a.hops {
		changes = append(changes, change[types.Addon]{
			func(seen *types.Addon) []engine.Field {
				if sdk.ToString(seen.AddonVersion) == hop {
					return nil
				}
				return engine.Differ("through", "", hop)
			},
			func(ctx context.Context, _ *types.Addon) (*types.Update, error) {
				out, err := a.api.UpdateAddon(ctx, &eks.UpdateAddonInput{
					ClusterName: &a.Name, AddonName: &a.name, AddonVersion: &hop, ResolveConflicts: types.ResolveConflictsOverwrite,
				})
				return cmp.Or(out, &eks.UpdateAddonOutput{}).Update, err
			},
		})
	}
	return append(changes, []change[types.Addon]{
		{a.fields, func(ctx context.Context, seen *types.Addon) (*types.Update, error) {
			in := &eks.UpdateAddonInput{
				ClusterName: &a.Name, AddonName: &a.name, AddonVersion: &a.Version,
				ServiceAccountRoleArn: optional(a.Role), ResolveConflicts: types.ResolveConflictsOverwrite,
			}
			// Some add-ons take no configuration at all.
			if len(a.Configuration) > 0 || sdk.ToString(seen.ConfigurationValues) != "" {
				in.ConfigurationValues = new(a.values())
			}
			if seen.ServiceAccountRoleArn != nil {
				in.ServiceAccountRoleArn = &a.Role
			}
			out, err := a.api.UpdateAddon(ctx, in)
			return cmp.Or(out, &eks.UpdateAddonOutput{}).Update, err
		}},
		retag(a.cloud, a.ownTags(), func(seen *types.Addon) (*string, aws.Tags) { return seen.AddonArn, seen.Tags }),
	}...)
}

func (a managedAddon) ownAddon(ctx context.Context) (*types.Addon, error) {
	out, err := a.api.DescribeAddon(ctx, &eks.DescribeAddonInput{ClusterName: &a.Name, AddonName: &a.name})
	if err != nil {
		return nil, err
	}
	return out.Addon, a.mustOwn("the add-on "+a.name, out.Addon.Tags)
}

func (a managedAddon) idle(ctx context.Context) (*types.Addon, error) {
	seen, err := a.ownAddon(ctx)
	if err == nil && (seen.Status == types.AddonStatusCreating || seen.Status == types.AddonStatusUpdating) {
		return nil, notYet("the add-on is %s", seen.Status)
	}
	return seen, err
}

func (a managedAddon) update(ctx context.Context, step *engine.Step) error {
	return converge(ctx, a.cloud, step, eks.DescribeUpdateInput{Name: &a.Name, AddonName: &a.name}, a.idle, a.changes())
}

func (a managedAddon) create(ctx context.Context, step *engine.Step) error {
	in := &eks.CreateAddonInput{
		ClusterName: &a.Name, AddonName: &a.name, AddonVersion: optional(a.Version), ServiceAccountRoleArn: optional(a.Role),
		ResolveConflicts: types.ResolveConflictsOverwrite, ClientRequestToken: requestToken(step), Tags: a.ownTags().WithToken(step),
	}
	if len(a.Configuration) > 0 {
		in.ConfigurationValues = new(a.values())
	}
	err := a.make(ctx, step, func(ctx context.Context) error {
		_, err := a.api.CreateAddon(ctx, in)
		return err
	}, func(ctx context.Context) error {
		_, err := a.ownAddon(ctx)
		return err
	})
	if err != nil || !a.awaited {
		return err
	}
	return a.await(ctx, step, workTimeout/2, func(ctx context.Context) error {
		switch seen, err := a.idle(ctx); {
		case err != nil:
			return unlisted(err)
		case seen.Status == types.AddonStatusActive:
			return nil
		case seen.Status == types.AddonStatusDegraded:
			return notYet("the add-on is %s: %s", seen.Status, addonIssues(seen))
		default:
			return fmt.Errorf("the add-on is %s: %s", seen.Status, addonIssues(seen))
		}
	})
}

func (a managedAddon) delete(ctx context.Context, step *engine.Step) error {
	return a.until(ctx, step, workTimeout, func(ctx context.Context) error {
		seen, err := a.ownAddon(ctx)
		if err == nil && seen.Status != types.AddonStatusDeleting {
			_, err = a.api.DeleteAddon(ctx, &eks.DeleteAddonInput{ClusterName: &a.Name, AddonName: &a.name})
		}
		return gone(err, "the add-on")
	})
}
