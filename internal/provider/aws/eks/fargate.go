package eks

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"k8s.io/apimachinery/pkg/labels"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/aws"
	"github.com/strake-k8s/strake/internal/provider/aws/role"
	"github.com/strake-k8s/strake/internal/provider/aws/vpc"
)

func fargateAddress(name string) engine.Address { return engine.At("fargate-profile", name) }

// fargateProfiles plans them one after another, as EKS demands, and returns their addresses. New ones come first, since
// a pod that starts while no profile takes it stays Pending for good.
func (p *planner) fargateProfiles() (all []engine.Address) {
	add := func(r engine.Resource) {
		r.After, r.Needs = slices.Clone(all), append(p.routeAddresses(), p.clusterAddress(), role.Address(fargateRole))
		all = append(all, r.Address)
		p.add(r)
	}
	rest := maps.Clone(p.seen.profiles)
	for _, key := range sortedKeys(p.eks.Fargate) {
		if !p.Destroy {
			r, current := p.fargateProfile(key)
			delete(rest, current)
			add(r)
		}
	}
	for _, name := range sortedKeys(rest) {
		address := fargateAddress(name)
		if slices.Contains(all, address) {
			address += "/old"
		}
		if p.owns(rest[name].Tags) {
			add(engine.Resource{
				Address: address, Down: fargate{cloud: p.cloud, name: name}.delete,
				Diff: engine.Diff{Action: engine.Delete, Reason: p.unwanted(), Disruption: "ends its pods"},
			})
		} else if p.Destroy {
			p.refuse("the cluster has a Fargate profile %s that Strake did not make: delete it first", name)
		}
	}
	return all
}

// fargateProfile plans one that the file has, and returns the name of the profile that stands for it now.
func (p *planner) fargateProfile(key string) (r engine.Resource, current string) {
	f := fargate{cloud: p.cloud, EKSFargate: p.eks.Fargate[key], key: key, name: key}
	f.subnets = func() []string { return p.fargateSubnets(p.eks.Fargate[key]) }
	if len(f.subnets()) == 0 || slices.ContainsFunc(f.subnets(), p.isPublic) {
		p.refuse("the Fargate profile %s needs private subnets, and can have no others", key)
	}
	if seen := p.seen.profiles[key]; seen != nil && !p.owns(seen.Tags) {
		p.refuse("the cluster has a Fargate profile %s that Strake did not make: delete it first", key)
	}
	r = engine.Resource{Address: fargateAddress(key), Diff: creating(engine.DifferSets("selectors", nil, selectorTexts(f.selectors()))), UpFirst: true}
	for _, name := range sortedKeys(p.seen.profiles) {
		if seen := p.seen.profiles[name]; p.owns(seen.Tags) && aws.Tags(seen.Tags).Address() == r.Address {
			current, r.Identity, r.Diff = name, sdk.ToString(seen.FargateProfileArn), f.compare(seen)
			if f.name = name; r.Action != engine.Replace {
				r.Up = f.update
				return r, current
			}
		}
	}
	r.Down = f.delete
	// A successor stands beside the old profile for a while, and so needs another name.
	f.name = key
	for n := 2; p.seen.profiles[f.name] != nil || f.name != key && p.eks.Fargate[f.name].Selectors != nil; n++ {
		f.name = fmt.Sprintf("%.59s-%d", key, n)
	}
	r.Up = f.create
	return r, current
}

type fargate struct {
	*cloud
	v1.EKSFargate

	// key is its name in the file, and name that in EKS.
	key, name string
	// subnets is a function, since a new subnet has no id until its step has run.
	subnets func() []string
}

func (p *planner) fargateSubnets(f v1.EKSFargate) []string {
	if len(f.Subnets) > 0 {
		return f.Subnets
	}
	return p.subnetIDs(vpc.Private)
}

func (f fargate) role() string { return cmp.Or(f.Role, f.roleARN(fargateRole)) }

func (f fargate) selectors() []types.FargateProfileSelector {
	var all []types.FargateProfileSelector
	for _, s := range f.Selectors {
		all = append(all, types.FargateProfileSelector{Namespace: &s.Namespace, Labels: s.Labels})
	}
	return all
}

func selectorTexts(selectors []types.FargateProfileSelector) []string {
	var all []string
	for _, s := range selectors {
		all = append(all, fmt.Sprintf("%s{%s}", sdk.ToString(s.Namespace), labels.Set(s.Labels)))
	}
	return all
}

func (f fargate) changes() []change[types.FargateProfile] {
	return []change[types.FargateProfile]{retag(f.cloud, f.tags(fargateAddress(f.key)),
		func(seen *types.FargateProfile) (*string, aws.Tags) { return seen.FargateProfileArn, seen.Tags })}
}

func (f fargate) compare(seen *types.FargateProfile) engine.Diff {
	fixed := slices.Concat(engine.DifferSets("selectors", selectorTexts(seen.Selectors), selectorTexts(f.selectors())),
		engine.DifferSets("subnets", seen.Subnets, f.subnets()), engine.Differ("role", sdk.ToString(seen.PodExecutionRoleArn), f.role()))
	diff := updating(fieldsOf(f.changes(), seen))
	switch {
	case len(fixed) > 0:
		return engine.Diff{Action: engine.Replace, Reason: "a Fargate profile cannot change", Fields: fixed, Disruption: "makes a new profile, then ends the pods of the old"}
	case seen.Status == types.FargateProfileStatusCreating:
		return unfinished(diff, seen.Status)
	case seen.Status != types.FargateProfileStatusActive:
		return engine.Diff{Action: engine.Replace, Reason: "EKS has it as " + string(seen.Status)}
	}
	return diff
}

func (f fargate) describe(ctx context.Context) (*types.FargateProfile, error) {
	out, err := f.api.DescribeFargateProfile(ctx, &eks.DescribeFargateProfileInput{ClusterName: &f.Name, FargateProfileName: &f.name})
	return cmp.Or(out, &eks.DescribeFargateProfileOutput{}).FargateProfile, err
}

func (f fargate) ownProfile(ctx context.Context) (*types.FargateProfile, error) {
	seen, err := f.describe(ctx)
	if err != nil {
		return nil, err
	}
	return seen, f.mustOwn("the Fargate profile "+f.name, seen.Tags)
}

func (f fargate) idle(ctx context.Context) (*types.FargateProfile, error) {
	switch seen, err := f.ownProfile(ctx); {
	case err != nil:
		return nil, err
	case seen.Status == types.FargateProfileStatusActive:
		return seen, nil
	case seen.Status == types.FargateProfileStatusCreating:
		return nil, notYet("the profile is %s", seen.Status)
	default:
		return nil, fmt.Errorf("EKS has the profile as %s: apply again to replace it", seen.Status)
	}
}

func (f fargate) update(ctx context.Context, step *engine.Step) error {
	return converge(ctx, f.cloud, step, eks.DescribeUpdateInput{}, f.idle, f.changes())
}

func (f fargate) create(ctx context.Context, step *engine.Step) error {
	err := f.make(ctx, step, func(ctx context.Context) error {
		_, err := f.api.CreateFargateProfile(ctx, &eks.CreateFargateProfileInput{
			ClusterName: &f.Name, FargateProfileName: &f.name, PodExecutionRoleArn: new(f.role()), Selectors: f.selectors(),
			Subnets: f.subnets(), ClientRequestToken: requestToken(step), Tags: f.tags(step.Address).WithToken(step),
		})
		return err
	}, func(ctx context.Context) error {
		_, err := f.ownProfile(ctx)
		return err
	})
	if err != nil {
		return err
	}
	return f.await(ctx, step, workTimeout, func(ctx context.Context) error {
		_, err := f.idle(ctx)
		return unlisted(err)
	})
}

func (f fargate) delete(ctx context.Context, step *engine.Step) error {
	return f.until(ctx, step, workTimeout, func(ctx context.Context) error {
		seen, err := f.ownProfile(ctx)
		if err == nil && seen.Status != types.FargateProfileStatusDeleting {
			_, err = f.api.DeleteFargateProfile(ctx, &eks.DeleteFargateProfileInput{ClusterName: &f.Name, FargateProfileName: &f.name})
		}
		return gone(err, "the profile")
	})
}
