package eks

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/aws"
	"github.com/strake-k8s/strake/internal/provider/aws/role"
)

// instanceProfile is one that Strake made to hold a role which the file gives.
type instanceProfile struct {
	tags    aws.Tags
	roles   []iamtypes.Role
	created *time.Time
}

func (p *instanceProfile) roleNames() []string {
	var names []string
	for _, held := range p.roles {
		names = append(names, sdk.ToString(held.RoleName))
	}
	return names
}

func profileAddress(name string) engine.Address { return engine.At("instance-profile", name) }

func (c *cloud) profilePath() string { return c.roles.Path() + "given/" }

func (c *cloud) profileName(p pool) string {
	return cmp.Or(p.InstanceProfile, c.roles.Name(cmp.Or(c.ownRole(p), "given/"+path.Base(c.poolRoleARN(p)))))
}

func (c *cloud) describeProfile(ctx context.Context, name string) (*instanceProfile, error) {
	out, err := c.session.IAM.GetInstanceProfile(ctx, &iam.GetInstanceProfileInput{InstanceProfileName: &name})
	if err != nil {
		return nil, err
	}
	return &instanceProfile{aws.FromIAM(out.InstanceProfile.Tags), out.InstanceProfile.Roles, out.InstanceProfile.CreateDate}, nil
}

// profilesUnder returns the instance profiles under a path, by name.
func (c *cloud) profilesUnder(ctx context.Context, prefix string) (map[string]*instanceProfile, error) {
	names, err := aws.All(ctx, iam.NewListInstanceProfilesPaginator(c.session.IAM, &iam.ListInstanceProfilesInput{PathPrefix: &prefix}),
		func(page *iam.ListInstanceProfilesOutput) (names []string) {
			for _, profile := range page.InstanceProfiles {
				if strings.HasPrefix(sdk.ToString(profile.Path), prefix) {
					names = append(names, *profile.InstanceProfileName)
				}
			}
			return names
		})
	if err != nil {
		return nil, err
	}
	return describeEach(ctx, names, c.describeProfile)
}

func (c *cloud) readProfiles(ctx context.Context, w *observed) (err error) {
	w.instanceProfiles, err = c.profilesUnder(ctx, c.profilePath())
	for name, profile := range w.instanceProfiles {
		if !c.own(w, aws.Object{Name: "the instance profile " + name, Tags: profile.tags, Tag: role.TagProfile(c.session, name)}) {
			delete(w.instanceProfiles, name)
		}
	}
	return err
}

func (c *cloud) readGivenProfiles(ctx context.Context, w *observed) (err error) {
	var names []string
	for _, p := range c.pools() {
		if p.InstanceProfile != "" {
			names = append(names, p.InstanceProfile)
		}
	}
	w.givenProfiles, err = describeEach(ctx, set(names), func(ctx context.Context, name string) (string, error) {
		profile, err := c.describeProfile(ctx, name)
		if err != nil || len(profile.roles) == 0 {
			return "", err
		}
		return sdk.ToString(profile.roles[0].Arn), nil
	})
	return err
}

// instanceProfile plans one that holds a role, or with no role its deletion.
func (p *planner) instanceProfile(name, roleName string) {
	seen, client := p.seen.instanceProfiles[name], p.session.IAM
	r := engine.Resource{Address: profileAddress(name), Diff: creating(engine.Differ("role", "", roleName))}
	if roleName == "" {
		r.Down = func(ctx context.Context, _ *engine.Step) error { return p.deleteProfile(ctx, name, seen) }
		p.remove(r)
		return
	}
	var drift aws.TagChange
	if seen != nil {
		drift = seen.tags.Drift(p.tags(r.Address))
		r.Diff = updating(slices.Concat(engine.DifferSets("role", seen.roleNames(), []string{roleName}), drift.Fields))
	}
	r.Up = func(ctx context.Context, step *engine.Step) (err error) {
		if seen == nil {
			err = p.createProfile(ctx, step, name)
		} else {
			err = drift.Make(func(keys []string) error {
				return aws.Failed(client.UntagInstanceProfile(ctx, &iam.UntagInstanceProfileInput{InstanceProfileName: &name, TagKeys: keys}))
			}, func(tags aws.Tags) error { return role.TagProfile(p.session, name)(ctx, tags) })
			if err == nil && !slices.Contains(seen.roleNames(), roleName) {
				err = p.emptyProfile(ctx, name, seen)
			}
		}
		if err != nil {
			return err
		}
		// A profile holds one role, so a repeated call meets that limit.
		_, err = client.AddRoleToInstanceProfile(ctx, &iam.AddRoleToInstanceProfileInput{InstanceProfileName: &name, RoleName: &roleName})
		return aws.Ignore(err, "LimitExceeded", "EntityAlreadyExists")
	}
	p.add(r)
}

func (c *cloud) createProfile(ctx context.Context, step *engine.Step, name string) error {
	_, err := c.session.IAM.CreateInstanceProfile(ctx, &iam.CreateInstanceProfileInput{
		InstanceProfileName: &name, Path: new(c.profilePath()), Tags: c.tags(step.Address).WithToken(step).IAM(),
	})
	if !aws.Is(err, "EntityAlreadyExists") {
		return err
	}
	have, err := c.describeProfile(ctx, name)
	if err != nil {
		return err
	}
	return c.owner().Adopt("the instance profile "+name, have.tags)
}

func (c *cloud) emptyProfile(ctx context.Context, name string, profile *instanceProfile) error {
	for _, held := range profile.roles {
		_, err := c.session.IAM.RemoveRoleFromInstanceProfile(ctx, &iam.RemoveRoleFromInstanceProfileInput{InstanceProfileName: &name, RoleName: held.RoleName})
		if aws.Gone(err) != nil {
			return fmt.Errorf("the instance profile %s: %w", name, err)
		}
	}
	return nil
}

func (c *cloud) deleteProfile(ctx context.Context, name string, profile *instanceProfile) error {
	if err := c.emptyProfile(ctx, name, profile); err != nil {
		return err
	}
	return aws.Gone(aws.Failed(c.session.IAM.DeleteInstanceProfile(ctx, &iam.DeleteInstanceProfileInput{InstanceProfileName: &name})))
}
