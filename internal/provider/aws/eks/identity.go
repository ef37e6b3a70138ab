package eks

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/aws"
	"github.com/strake-k8s/strake/internal/provider/aws/role"
)

// audience is that of the tokens which pods trade for a role.
const audience = "sts.amazonaws.com"

func issuerOf(cluster *types.Cluster) string {
	if cluster == nil || cluster.Identity == nil || cluster.Identity.Oidc == nil {
		return ""
	}
	return strings.TrimPrefix(sdk.ToString(cluster.Identity.Oidc.Issuer), "https://")
}

// issuer returns the cluster's, without its scheme, or "" until the cluster has one.
func (c *cloud) issuer() string { return issuerOf(c.live.Load()) }

func (c *cloud) issuerARN() string { return c.iamARN("oidc-provider/" + c.issuer()) }

func (f file) oidcAddress() engine.Address { return engine.At("oidc-provider", f.Name) }

// readIssuers reads all of the region's, since one of Strake's can outlive its cluster. IAM lists no tags.
func (c *cloud) readIssuers(ctx context.Context, w *observed) error {
	out, err := c.session.IAM.ListOpenIDConnectProviders(ctx, &iam.ListOpenIDConnectProvidersInput{})
	if err != nil {
		return err
	}
	var arns []string
	for _, listed := range out.OpenIDConnectProviderList {
		if arn := *listed.Arn; strings.Contains(arn, "."+c.eks.Region+".") || strings.HasSuffix(arn, "/"+issuerOf(w.cluster)) {
			arns = append(arns, arn)
		}
	}
	w.issuers, err = describeEach(ctx, arns, func(ctx context.Context, arn string) (issuer, error) {
		out, err := c.session.IAM.GetOpenIDConnectProvider(ctx, &iam.GetOpenIDConnectProviderInput{OpenIDConnectProviderArn: &arn})
		if err != nil {
			return issuer{}, err
		}
		tags := aws.FromIAM(out.Tags)
		c.own(w, aws.Object{Name: "the OIDC provider " + arn, Tags: tags, Tag: c.tagIssuer(arn)})
		return issuer{tags, out.ClientIDList}, nil
	})
	return err
}

// issuer is an OIDC provider as IAM has it.
type issuer struct {
	tags      aws.Tags
	audiences []string
}

func (c *cloud) tagIssuer(arn string) aws.Tagger {
	return func(ctx context.Context, tags aws.Tags) error {
		return aws.Failed(c.session.IAM.TagOpenIDConnectProvider(ctx, &iam.TagOpenIDConnectProviderInput{OpenIDConnectProviderArn: &arn, Tags: tags.IAM()}))
	}
}

func (p *planner) oidcProvider() {
	client, wanted := p.session.IAM, p.needsOIDC() && !p.Destroy
	for _, arn := range sortedKeys(p.seen.issuers) {
		if p.owns(p.seen.issuers[arn].tags) && (!wanted || arn != p.issuerARN()) {
			p.remove(engine.Resource{Address: engine.At("oidc-provider", p.Name, path.Base(arn)), Down: func(ctx context.Context, _ *engine.Step) error {
				return aws.Gone(aws.Failed(client.DeleteOpenIDConnectProvider(ctx, &iam.DeleteOpenIDConnectProviderInput{OpenIDConnectProviderArn: &arn})))
			}})
		}
	}
	if !wanted {
		return
	}
	r, tags := engine.Resource{Address: p.oidcAddress(), Needs: []engine.Address{p.clusterAddress()}}, p.tags(p.oidcAddress())
	// One that someone else has registered serves as well.
	if have, exists := p.seen.issuers[p.issuerARN()]; !exists {
		r.Diff, r.Up = creating(), func(ctx context.Context, step *engine.Step) error {
			// IAM fetches the thumbprint itself.
			_, err := client.CreateOpenIDConnectProvider(ctx, &iam.CreateOpenIDConnectProviderInput{
				Url: new("https://" + p.issuer()), ClientIDList: []string{audience}, Tags: tags.WithToken(step).IAM(),
			})
			return aws.Ignore(err, "EntityAlreadyExists")
		}
	} else if drift, arn := have.tags.Drift(tags), p.issuerARN(); !slices.Contains(have.audiences, audience) {
		p.refuse("no pod can take its role, since the OIDC provider %s lacks the audience %s: add that in IAM", arn, audience)
	} else if p.owns(have.tags) {
		r.Diff, r.Up = updating(drift.Fields), func(ctx context.Context, _ *engine.Step) error {
			return drift.Make(func(keys []string) error {
				return aws.Failed(client.UntagOpenIDConnectProvider(ctx, &iam.UntagOpenIDConnectProviderInput{OpenIDConnectProviderArn: &arn, TagKeys: keys}))
			}, func(tags aws.Tags) error { return p.tagIssuer(arn)(ctx, tags) })
		}
	}
	p.add(r)
}

func identityAddress(key string) engine.Address { return engine.At("pod-identity", key) }

// readIdentities reads the Pod Identity associations, and files them by NAMESPACE/NAME.
func (c *cloud) readIdentities(ctx context.Context, w *observed) error {
	ids := map[string]string{}
	listed, err := aws.All(ctx, eks.NewListPodIdentityAssociationsPaginator(c.api, &eks.ListPodIdentityAssociationsInput{ClusterName: &c.Name}),
		func(page *eks.ListPodIdentityAssociationsOutput) []types.PodIdentityAssociationSummary {
			return page.Associations
		})
	if err != nil {
		return err
	}
	for _, a := range listed {
		ids[sdk.ToString(a.Namespace)+"/"+sdk.ToString(a.ServiceAccount)] = sdk.ToString(a.AssociationId)
	}
	w.identities, err = describeEach(ctx, sortedKeys(ids), func(ctx context.Context, key string) (*types.PodIdentityAssociation, error) {
		out, err := c.api.DescribePodIdentityAssociation(ctx, &eks.DescribePodIdentityAssociationInput{ClusterName: &c.Name, AssociationId: new(ids[key])})
		if err != nil {
			return nil, err
		}
		c.own(w, c.eksObject("the Pod Identity association of "+key, out.Association.AssociationArn, out.Association.Tags))
		return out.Association, nil
	})
	return err
}

func (p *planner) podIdentities() {
	accounts := p.accounts()
	for _, key := range set(slices.Concat(sortedKeys(accounts), sortedKeys(p.seen.identities))) {
		account, wanted := accounts[key]
		wanted = wanted && !account.IRSA
		seen, arn := p.seen.identities[key], p.accountRoleARN(key)
		r := engine.Resource{Address: identityAddress(key), Needs: []engine.Address{p.clusterAddress(), role.Address(accountRole(key))}}
		switch {
		case seen == nil && wanted:
			r.Diff, r.Up = creating(engine.Differ("role", "", arn)), func(ctx context.Context, step *engine.Step) error { return p.associate(ctx, step, key, arn) }
			if key == addonAccounts()[vpcCNI] && p.seen.addons[vpcCNI] != nil {
				p.warn("the CNI's running pods lose the nodes' permissions, and get their own only when they start: " +
					"run `kubectl -n kube-system rollout restart daemonset aws-node` after this")
			}
			p.add(r)
		case seen == nil:
		case !p.owns(seen.Tags):
			if wanted && sdk.ToString(seen.RoleArn) != arn {
				p.refuse("the service account %s already has the role %s, through an association that Strake did not make: delete that, or name that role",
					key, sdk.ToString(seen.RoleArn))
			}
		case wanted:
			changes := p.identityChanges(key, arn)
			r.Diff, r.Up = updating(fieldsOf(changes, seen)), func(ctx context.Context, step *engine.Step) error {
				return converge(ctx, p.cloud, step, eks.DescribeUpdateInput{}, func(context.Context) (*types.PodIdentityAssociation, error) { return seen, nil }, changes)
			}
			p.add(r)
		default:
			p.remove(engine.Resource{Address: r.Address, Down: func(ctx context.Context, _ *engine.Step) error {
				return aws.Gone(aws.Failed(p.api.DeletePodIdentityAssociation(ctx, &eks.DeletePodIdentityAssociationInput{ClusterName: &p.Name, AssociationId: seen.AssociationId})))
			}})
		}
	}
}

func (c *cloud) identityChanges(key, arn string) []change[types.PodIdentityAssociation] {
	return []change[types.PodIdentityAssociation]{
		{
			func(a *types.PodIdentityAssociation) []engine.Field {
				return engine.Differ("role", sdk.ToString(a.RoleArn), arn)
			},
			func(ctx context.Context, a *types.PodIdentityAssociation) (*types.Update, error) {
				in := &eks.UpdatePodIdentityAssociationInput{ClusterName: &c.Name, AssociationId: a.AssociationId, RoleArn: &arn}
				return nil, c.retry(ctx, nil, func(ctx context.Context) error { return aws.Failed(c.api.UpdatePodIdentityAssociation(ctx, in)) })
			},
		},
		retag(c, c.tags(identityAddress(key)), func(a *types.PodIdentityAssociation) (*string, aws.Tags) { return a.AssociationArn, a.Tags }),
	}
}

func (c *cloud) associate(ctx context.Context, step *engine.Step, key, arn string) error {
	namespace, name, _ := strings.Cut(key, "/")
	err := c.make(ctx, step, func(ctx context.Context) error {
		return aws.Failed(c.api.CreatePodIdentityAssociation(ctx, &eks.CreatePodIdentityAssociationInput{
			ClusterName: &c.Name, Namespace: &namespace, ServiceAccount: &name, RoleArn: &arn,
			ClientRequestToken: requestToken(step), Tags: c.tags(step.Address).WithToken(step),
		}))
	}, func(ctx context.Context) error {
		out, err := c.api.ListPodIdentityAssociations(ctx, &eks.ListPodIdentityAssociationsInput{ClusterName: &c.Name, Namespace: &namespace, ServiceAccount: &name})
		if err != nil || len(out.Associations) == 0 {
			return cmp.Or(err, notYet("it is not listed"))
		}
		found, err := c.api.DescribePodIdentityAssociation(ctx, &eks.DescribePodIdentityAssociationInput{ClusterName: &c.Name, AssociationId: out.Associations[0].AssociationId})
		if err != nil {
			return err
		}
		return c.mustOwn("the Pod Identity association of "+key, found.Association.Tags)
	})
	if err != nil || c.seen.fresh() {
		return err
	}
	// An association takes some seconds to work, and a pod that is admitted before then never gets the role. In a new
	// cluster that time passes while the nodes start.
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(c.session.Lag):
		return nil
	}
}
