package role

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/iam/types"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/aws"
	"github.com/strake-k8s/strake/internal/wait"
)

const inlineName = "strake"

// fix is one change to a role.
type fix struct {
	fields []engine.Field
	do     func(context.Context) error
}

func change(path, from, to string, do func(context.Context) error) fix {
	return fix{[]engine.Field{{Path: path, From: from, To: to}}, do}
}

// Plan compares the cluster's roles with those that are wanted, and deletes the others.
func (s *Set) Plan(roles []Role) []engine.Resource {
	var resources []engine.Resource
	surplus, spare := maps.Clone(s.roles), maps.Clone(s.profiles)
	for _, role := range roles {
		resources = append(resources, s.resource(role))
		delete(surplus, s.Name(role.Name))
		delete(spare, s.Name(role.Name))
	}
	for _, name := range slices.Sorted(maps.Keys(surplus)) {
		have := surplus[name]
		resources = append(resources, engine.Resource{
			Address: have.tags.Address(), Layer: engine.Infrastructure, Identity: have.id,
			Diff: engine.Diff{Action: engine.Delete, Reason: "the cluster no longer needs it"},
			Down: func(ctx context.Context, _ *engine.Step) error { return s.remove(ctx, name, have) },
		})
		delete(spare, name)
	}
	// These have lost their role to someone who deleted it by hand.
	for _, name := range slices.Sorted(maps.Keys(spare)) {
		resources = append(resources, engine.Resource{
			Address: spare[name].tags.Address(), Layer: engine.Infrastructure, Identity: name,
			Diff: engine.Diff{Action: engine.Delete, Reason: "the cluster no longer needs its instance profile"},
			Down: func(ctx context.Context, _ *engine.Step) error { return s.removeProfile(ctx, name) },
		})
	}
	return resources
}

func (s *Set) resource(role Role) engine.Resource {
	name, tags := s.Name(role.Name), s.owner.Tags(Address(role.Name), role.Tags)
	have, exists := s.roles[name]
	var fixes []fix
	if exists {
		fixes = s.ownFixes(name, role, have, tags)
	} else {
		have = &found{}
	}
	fixes = slices.Concat(fixes, s.policyFixes(name, role, have), s.profileFixes(name, role.Profile, tags))
	r := engine.Resource{Address: Address(role.Name), Layer: engine.Infrastructure, Needs: role.Needs, Identity: have.id}
	for _, fix := range fixes {
		r.Fields = append(r.Fields, fix.fields...)
	}
	switch {
	case !exists:
		r.Action = engine.Create
	case len(fixes) > 0:
		r.Action, r.Reason = engine.Update, "it is not as the file says"
	}
	r.Up = aws.Refusable(func(ctx context.Context, step *engine.Step) error {
		if !exists {
			if err := s.create(ctx, name, role.Trust(), tags.WithToken(step)); err != nil {
				return err
			}
		}
		return s.run(ctx, fixes)
	})
	return r
}

// run gives a new role only a short while to become known, since IAM has the same code for a policy that is misspelt.
func (s *Set) run(ctx context.Context, fixes []fix) error {
	for _, fix := range fixes {
		err := wait.Until(ctx, s.session.Lag+5*s.session.Poll, s.session.Poll, func(context.Context) error {
			err := fix.do(ctx)
			if err == nil || aws.NotFound(err) {
				return err
			}
			return wait.Final(err)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Set) create(ctx context.Context, name, trust string, tags aws.Tags) error {
	_, err := s.session.IAM.CreateRole(ctx, &iam.CreateRoleInput{
		RoleName: &name, Path: new(s.Path()), AssumeRolePolicyDocument: &trust, Tags: tags.IAM(),
	})
	if !aws.Is(err, "EntityAlreadyExists") {
		return err
	}
	var have found
	if err := s.session.Retry(ctx, func(ctx context.Context) error { return s.read(ctx, &name, &have) }); err != nil {
		return err
	}
	return s.owner.Adopt("the role "+name, have.tags)
}

func (s *Set) ownFixes(name string, role Role, have *found, tags aws.Tags) (fixes []fix) {
	client := s.session.IAM
	if from, to := Canonical(have.trust), Canonical(role.Trust()); from != to {
		fixes = append(fixes, change("trust", from, cmp.Or(to, engine.Unknown), func(ctx context.Context) error {
			return aws.Failed(client.UpdateAssumeRolePolicy(ctx, &iam.UpdateAssumeRolePolicyInput{RoleName: &name, PolicyDocument: new(role.Trust())}))
		}))
	}
	if drift := have.tags.Drift(tags); !drift.Empty() {
		fixes = append(fixes, fix{drift.Fields, func(ctx context.Context) error {
			return drift.Make(func(keys []string) error {
				return aws.Failed(client.UntagRole(ctx, &iam.UntagRoleInput{RoleName: &name, TagKeys: keys}))
			}, func(tags aws.Tags) error { return s.tagRole(name)(ctx, tags) })
		}})
	}
	return fixes
}

func (s *Set) policyFixes(name string, role Role, have *found) (fixes []fix) {
	client := s.session.IAM
	var wanted []string
	for _, policy := range role.Policies {
		arn := PolicyARN(s.session.Region(), policy)
		if !slices.Contains(have.attached, arn) && !slices.Contains(wanted, arn) {
			fixes = append(fixes, change("policy", "", arn, func(ctx context.Context) error {
				return aws.Failed(client.AttachRolePolicy(ctx, &iam.AttachRolePolicyInput{RoleName: &name, PolicyArn: &arn}))
			}))
		}
		wanted = append(wanted, arn)
	}
	for _, arn := range have.attached {
		if !slices.Contains(wanted, arn) {
			fixes = append(fixes, change("policy", arn, "", func(ctx context.Context) error {
				return aws.Gone(aws.Failed(client.DetachRolePolicy(ctx, &iam.DetachRolePolicyInput{RoleName: &name, PolicyArn: &arn})))
			}))
		}
	}
	if from, to := Canonical(have.inline[inlineName]), Canonical(role.Inline); to != "" && from != to {
		fixes = append(fixes, change("inlinePolicy", digest(from), digest(to), func(ctx context.Context) error {
			return aws.Failed(client.PutRolePolicy(ctx, &iam.PutRolePolicyInput{RoleName: &name, PolicyName: new(inlineName), PolicyDocument: &role.Inline}))
		}))
	}
	for _, policy := range slices.Sorted(maps.Keys(have.inline)) {
		if policy != inlineName || role.Inline == "" {
			fixes = append(fixes, change("inlinePolicy", policy, "", func(ctx context.Context) error {
				return aws.Gone(aws.Failed(client.DeleteRolePolicy(ctx, &iam.DeleteRolePolicyInput{RoleName: &name, PolicyName: &policy})))
			}))
		}
	}
	return fixes
}

// digest stands for a document that is too long for a plan.
func digest(document string) string {
	if len(document) <= 200 {
		return document
	}
	return fmt.Sprintf("%d bytes, %s", len(document), aws.Hash(8, document))
}

func (s *Set) profileFixes(name string, wanted bool, tags aws.Tags) []fix {
	client := s.session.IAM
	have, exists := s.profiles[name]
	switch {
	case wanted && !slices.Contains(have.roles, name):
		return []fix{change("instanceProfile", "", name, func(ctx context.Context) error {
			if !exists {
				if err := s.createProfile(ctx, name, tags); err != nil {
					return err
				}
			}
			// A profile holds one role, so a repeated call meets that limit.
			_, err := client.AddRoleToInstanceProfile(ctx, &iam.AddRoleToInstanceProfileInput{InstanceProfileName: &name, RoleName: &name})
			return aws.Ignore(err, "LimitExceeded", "EntityAlreadyExists")
		})}
	case !wanted && exists:
		return []fix{change("instanceProfile", name, "", func(ctx context.Context) error { return s.removeProfile(ctx, name) })}
	}
	return nil
}

func (s *Set) createProfile(ctx context.Context, name string, tags aws.Tags) error {
	_, err := s.session.IAM.CreateInstanceProfile(ctx, &iam.CreateInstanceProfileInput{InstanceProfileName: &name, Path: new(s.Path()), Tags: tags.IAM()})
	if !aws.Is(err, "EntityAlreadyExists") {
		return err
	}
	have, err := s.readProfile(ctx, name)
	if err != nil {
		return err
	}
	return s.owner.Adopt("the instance profile "+name, have.tags)
}

func (s *Set) leaveProfile(ctx context.Context, profile, role string) error {
	return aws.Gone(aws.Failed(s.session.IAM.RemoveRoleFromInstanceProfile(ctx, &iam.RemoveRoleFromInstanceProfileInput{
		InstanceProfileName: &profile, RoleName: &role,
	})))
}

func (s *Set) removeProfile(ctx context.Context, name string) error {
	for _, role := range s.profiles[name].roles {
		if err := s.leaveProfile(ctx, name, role); err != nil {
			return err
		}
	}
	return aws.Gone(aws.Failed(s.session.IAM.DeleteInstanceProfile(ctx, &iam.DeleteInstanceProfileInput{InstanceProfileName: &name})))
}

// remove deletes a role last of all, so that whatever a kill leaves is found through it.
func (s *Set) remove(ctx context.Context, name string, have *found) error {
	if err := s.run(ctx, s.policyFixes(name, Role{}, have)); err != nil {
		return err
	}
	// Others, such as Karpenter and EKS, put the role into profiles of their own.
	profiles, err := aws.All(ctx, iam.NewListInstanceProfilesForRolePaginator(s.session.IAM, &iam.ListInstanceProfilesForRoleInput{RoleName: &name}),
		func(page *iam.ListInstanceProfilesForRoleOutput) []types.InstanceProfile {
			return page.InstanceProfiles
		})
	if err != nil {
		return aws.Gone(err)
	}
	for _, profile := range profiles {
		if err := s.leaveProfile(ctx, *profile.InstanceProfileName, name); err != nil {
			return err
		}
	}
	// Its own profile may be too new to be listed.
	own, listed := s.profiles[name]
	if !listed {
		own, err = s.readProfile(ctx, name)
	}
	if s.owner.Owns(own.tags) {
		_, err = s.session.IAM.DeleteInstanceProfile(ctx, &iam.DeleteInstanceProfileInput{InstanceProfileName: &name})
	}
	if aws.Gone(err) != nil {
		return err
	}
	return s.session.Retry(ctx, func(ctx context.Context) error {
		return aws.Gone(aws.Failed(s.session.IAM.DeleteRole(ctx, &iam.DeleteRoleInput{RoleName: &name})))
	}, "DeleteConflict")
}
