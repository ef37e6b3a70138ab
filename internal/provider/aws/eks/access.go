package eks

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/aws"
	"github.com/strake-k8s/strake/internal/provider/aws/role"
	"github.com/strake-k8s/strake/internal/state"
)

const (
	masters     = "system:masters"
	adminPolicy = "AmazonEKSClusterAdminPolicy"
	nodeEntry   = "EC2_LINUX"
)

// grant is what an access entry gives.
type grant struct {
	Username string   `json:"username,omitempty"`
	Groups   []string `json:"groups,omitempty"`
	// Policies holds the namespaces of each, by name. One for the whole cluster has none.
	Policies map[string][]string `json:"policies,omitempty"`
}

// adopted holds, by principal, what an entry that Strake did not make gave before the file added to it. That stays,
// so that the cluster's creator is never shut out, and is all that is left once the principal leaves the file.
const adopted state.Table[grant] = "eks-adopted"

func grantOf(p v1.EKSPrincipal) grant {
	g := grant{Username: p.Username, Policies: map[string][]string{}}
	for name, scope := range p.Policies {
		g.Policies[name] = scope.Namespaces
	}
	for _, group := range p.Groups {
		if group == masters {
			g.Policies[adminPolicy] = nil
		} else {
			g.Groups = append(g.Groups, group)
		}
	}
	return g
}

// plus returns all that either gives.
func (g grant) plus(other grant) grant {
	sum := grant{Username: cmp.Or(other.Username, g.Username), Groups: set(slices.Concat(g.Groups, other.Groups)), Policies: map[string][]string{}}
	maps.Copy(sum.Policies, g.Policies)
	for name, namespaces := range other.Policies {
		if had, ok := sum.Policies[name]; len(namespaces) == 0 || ok && len(had) == 0 {
			sum.Policies[name] = nil
		} else {
			sum.Policies[name] = slices.Concat(had, namespaces)
		}
	}
	return sum
}

func (g grant) scopes() map[string]string {
	scopes := map[string]string{}
	for name, namespaces := range g.Policies {
		scopes[name] = cmp.Or(strings.Join(set(namespaces), ", "), "the whole cluster")
	}
	return scopes
}

// accessEntry is one as EKS has it.
type accessEntry struct {
	grant

	arn  *string
	kind string
	tags aws.Tags
}

func principalAddress(arn string) engine.Address { return engine.At("principal", arn) }

// principals returns the file's, and the roles of the nodes that EKS does not let in by itself.
func (c *cloud) principals() map[string]v1.EKSPrincipal {
	all := map[string]v1.EKSPrincipal{}
	for _, p := range c.pools() {
		if !p.managed {
			all[c.poolRoleARN(p)] = v1.EKSPrincipal{Node: true}
		}
	}
	if c.eks.Karpenter != nil {
		all[c.roleARN(karpenterRole)] = v1.EKSPrincipal{Node: true}
	}
	maps.Copy(all, c.eks.Principals)
	return all
}

// principal is an access entry as it should be.
type principal struct {
	*cloud

	arn  string
	spec v1.EKSPrincipal
}

func (e principal) kind() string {
	if e.spec.Node {
		return nodeEntry
	}
	return "STANDARD"
}

func (e principal) describe(ctx context.Context) (*accessEntry, error) {
	out, err := e.api.DescribeAccessEntry(ctx, &eks.DescribeAccessEntryInput{ClusterName: &e.Name, PrincipalArn: &e.arn})
	if err != nil {
		return nil, err
	}
	got := out.AccessEntry
	entry := &accessEntry{arn: got.AccessEntryArn, kind: sdk.ToString(got.Type), tags: got.Tags}
	if entry.kind != "STANDARD" {
		return entry, nil
	}
	entry.grant = grant{Username: sdk.ToString(got.Username), Groups: got.KubernetesGroups, Policies: map[string][]string{}}
	policies, err := aws.All(ctx, eks.NewListAssociatedAccessPoliciesPaginator(e.api, &eks.ListAssociatedAccessPoliciesInput{ClusterName: &e.Name, PrincipalArn: &e.arn}),
		func(page *eks.ListAssociatedAccessPoliciesOutput) []types.AssociatedAccessPolicy {
			return page.AssociatedAccessPolicies
		})
	for _, policy := range policies {
		entry.Policies[path.Base(sdk.ToString(policy.PolicyArn))] = policy.AccessScope.Namespaces
	}
	return entry, err
}

func (c *cloud) readEntries(ctx context.Context, w *observed) error {
	if modeOf(w.cluster) == 0 {
		return nil
	}
	arns, err := aws.All(ctx, eks.NewListAccessEntriesPaginator(c.api, &eks.ListAccessEntriesInput{ClusterName: &c.Name}),
		func(page *eks.ListAccessEntriesOutput) []string { return page.AccessEntries })
	if err != nil {
		return err
	}
	w.entries, err = describeEach(ctx, arns, func(ctx context.Context, arn string) (*accessEntry, error) {
		return principal{cloud: c, arn: arn}.describe(ctx)
	})
	for arn, entry := range w.entries {
		c.own(w, c.eksObject("the access entry of "+arn, entry.arn, entry.tags))
	}
	return err
}

// target returns what an entry should give.
func (e principal) target(have *accessEntry) grant {
	base := grant{Username: have.Username}
	if before, ok := adopted.Get(e.store, e.arn); !e.owns(have.tags) && ok {
		base = before
	} else if !e.owns(have.tags) {
		base = have.grant
	}
	return base.plus(grantOf(e.spec))
}

func (e principal) changes() []change[accessEntry] {
	tagged := retag(e.cloud, e.tags(principalAddress(e.tagARN())), func(have *accessEntry) (*string, aws.Tags) { return have.arn, have.tags })
	return []change[accessEntry]{
		{func(have *accessEntry) []engine.Field {
			want := e.target(have)
			return slices.Concat(engine.Differ("username", have.Username, want.Username), engine.DifferSets("groups", have.Groups, want.Groups))
		}, func(ctx context.Context, have *accessEntry) (*types.Update, error) {
			want := e.target(have)
			in := &eks.UpdateAccessEntryInput{ClusterName: &e.Name, PrincipalArn: &e.arn, KubernetesGroups: append([]string{}, want.Groups...), Username: &want.Username}
			return nil, aws.Failed(e.api.UpdateAccessEntry(ctx, in))
		}},
		{func(have *accessEntry) []engine.Field {
			return engine.DifferMaps("policies.", have.scopes(), e.target(have).scopes())
		}, e.sendPolicies},
		{func(have *accessEntry) []engine.Field {
			if !e.owns(have.tags) {
				return nil
			}
			return tagged.fields(have)
		}, tagged.send},
	}
}

// tagARN is short enough for a tag's value.
func (e principal) tagARN() string { return e.arn[:min(len(e.arn), 240)] }

func (e principal) sendPolicies(ctx context.Context, have *accessEntry) (_ *types.Update, err error) {
	want := e.target(have)
	for _, field := range engine.DifferMaps("", have.scopes(), want.scopes()) {
		policy := "arn:" + aws.Partition(e.eks.Region) + ":eks::aws:cluster-access-policy/" + field.Path
		if namespaces, wanted := want.Policies[field.Path]; wanted {
			scope := &types.AccessScope{Type: types.AccessScopeTypeCluster}
			if len(namespaces) > 0 {
				scope = &types.AccessScope{Type: types.AccessScopeTypeNamespace, Namespaces: set(namespaces)}
			}
			_, err = e.api.AssociateAccessPolicy(ctx, &eks.AssociateAccessPolicyInput{ClusterName: &e.Name, PrincipalArn: &e.arn, PolicyArn: &policy, AccessScope: scope})
		} else {
			err = aws.Gone(aws.Failed(e.api.DisassociateAccessPolicy(ctx, &eks.DisassociateAccessPolicyInput{ClusterName: &e.Name, PrincipalArn: &e.arn, PolicyArn: &policy})))
		}
		if err != nil {
			return nil, err
		}
	}
	return nil, nil
}

// create adds to an entry that already exists, as that of the cluster's creator does.
func (e principal) create(ctx context.Context, step *engine.Step) error {
	want := grantOf(e.spec)
	in := &eks.CreateAccessEntryInput{
		ClusterName: &e.Name, PrincipalArn: &e.arn, Type: new(e.kind()), Username: optional(want.Username), KubernetesGroups: want.Groups,
		Tags: e.tags(principalAddress(e.tagARN())).WithToken(step),
	}
	err := e.make(ctx, step, func(ctx context.Context) error { return aws.Failed(e.api.CreateAccessEntry(ctx, in)) },
		func(ctx context.Context) error { return aws.Failed(e.describe(ctx)) })
	if err != nil || e.spec.Node {
		return err
	}
	return e.update(ctx, step)
}

func (e principal) update(ctx context.Context, step *engine.Step) error {
	var have *accessEntry
	err := e.until(ctx, step, consistencyTimeout, func(ctx context.Context) (err error) {
		have, err = e.describe(ctx)
		return unlisted(err)
	})
	if _, known := adopted.Get(e.store, e.arn); err == nil && !known && !e.owns(have.tags) {
		err = adopted.Put(e.store, e.arn, have.grant)
	}
	if err != nil {
		return err
	}
	return converge(ctx, e.cloud, step, eks.DescribeUpdateInput{}, func(context.Context) (*accessEntry, error) { return have, nil }, e.changes())
}

func (e principal) delete(ctx context.Context, _ *engine.Step) error {
	return aws.Gone(aws.Failed(e.api.DeleteAccessEntry(ctx, &eks.DeleteAccessEntryInput{ClusterName: &e.Name, PrincipalArn: &e.arn})))
}

// release takes back what the file added to an adopted entry.
func (e principal) release(ctx context.Context, step *engine.Step) error {
	if err := e.update(ctx, step); err != nil {
		return err
	}
	return adopted.Delete(e.store, e.arn)
}

func (p *planner) accessEntries() {
	if p.authentication() == v1.EKSAuthConfigMap {
		return
	}
	wanted := p.principals()
	for _, arn := range set(slices.Concat(sortedKeys(wanted), sortedKeys(p.seen.entries))) {
		spec, kept := wanted[arn]
		e, have := principal{p.cloud, arn, spec}, p.seen.entries[arn]
		r := engine.Resource{Address: principalAddress(arn), Needs: []engine.Address{p.clusterAddress()}, Up: e.create, Down: e.delete}
		newRole := false
		for _, own := range p.resources {
			if own.Address.Kind() == role.Address("").Kind() && p.roleARN(own.Address.Name()) == arn {
				r.Needs, newRole = append(r.Needs, own.Address), own.Action == engine.Create
			}
		}
		_, touched := adopted.Get(p.store, arn)
		switch ours := have != nil && p.owns(have.tags); {
		case have == nil:
			r.Diff = creating(engine.Differ("type", "", e.kind()), fieldsOf(e.changes(), &accessEntry{tags: p.tags(principalAddress(e.tagARN()))}))
		case !kept && ours && !p.managesNodesOf(arn):
			r.Diff, r.Needs = engine.Diff{Action: engine.Delete, Reason: p.unwanted()}, nil
		case !kept && touched:
			r.Diff, r.Up = engine.Diff{Action: engine.Update, Reason: "it goes back to what it was", Fields: fieldsOf(e.changes(), have)}, e.release
		case !kept:
			continue
		case have.kind != e.kind() && !ours:
			p.refuse("%s has an access entry of type %s that Strake did not make, and needs one of type %s: delete it first", arn, have.kind, e.kind())
		case have.kind != e.kind():
			r.Diff = engine.Diff{Action: engine.Replace, Reason: "an entry's type cannot change", Fields: engine.Differ("type", have.kind, e.kind())}
		case newRole:
			r.Diff = engine.Diff{Action: engine.Replace, Reason: "its role is made anew"}
		case ours && !spec.Node && spec.Username == "" && !strings.HasPrefix(have.Username, "arn:"):
			r.Diff = engine.Diff{Action: engine.Replace, Reason: "only a new entry gets EKS's own username", Fields: engine.Differ("username", have.Username, "")}
		default:
			r.Diff, r.Up = updating(fieldsOf(e.changes(), have)), e.update
		}
		p.add(r)
	}
}

// managesNodesOf reports whether a managed pool has the role, and so depends on its entry, whoever made that.
func (c *cloud) managesNodesOf(arn string) bool {
	return slices.ContainsFunc(c.pools(), func(p pool) bool { return p.managed && c.poolRoleARN(p) == arn })
}
