package eks

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/aws"
)

// fleet finds what this cluster's Karpenter has made. Karpenter tags that with the cluster's name, which an earlier
// cluster, or one that is not on EKS, may have too.
type fleet struct {
	*cloud

	// since is a time before which this cluster's Karpenter cannot have made anything.
	since time.Time
	// spare is called for each object that has the name and is not known to be the cluster's.
	spare func(name string)
}

func (f fleet) filter() []ec2types.Filter {
	return append(aws.Where("tag:"+f.ownedTag(), "owned"), aws.Where("tag-key", nodePoolTag)...)
}

// spares reports whether an object is left alone. One without an id has to be young enough, and to fit the cluster.
func (f fleet) spares(name string, tags aws.Tags, created *time.Time, fits bool) bool {
	ours := fits && !sdk.ToTime(created).Before(f.since)
	if id := tags[aws.TagID]; id != "" {
		ours = id == f.idTag()[aws.TagID]
	}
	if !ours {
		f.spare(name)
	}
	return !ours
}

func (f fleet) instances(ctx context.Context, states ...string) ([]ec2types.Instance, error) {
	all, err := f.session.Instances(ctx, append(f.filter(), aws.Where("instance-state-name", states...)...))
	return slices.DeleteFunc(all, func(i ec2types.Instance) bool {
		return f.spares("the instance "+*i.InstanceId, aws.FromEC2(i.Tags), i.LaunchTime, f.ownsInstance(f.seen, i))
	}), err
}

func (f fleet) templates(ctx context.Context) (ids []string, _ error) {
	all, err := f.launchTemplates(ctx, f.filter())
	if err != nil {
		return nil, err
	}
	for _, t := range all {
		v, err := f.latestVersion(ctx, *t.LaunchTemplateId)
		if aws.NotFound(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		groups := templateGroups(v.LaunchTemplateData)
		if !f.spares("the launch template "+*t.LaunchTemplateId, aws.FromEC2(t.Tags), t.CreateTime, len(groups) == 0 || f.hasOwnGroup(f.seen, groups)) {
			ids = append(ids, *t.LaunchTemplateId)
		}
	}
	return ids, nil
}

func (f fleet) profiles(ctx context.Context) (map[string]*instanceProfile, error) {
	profiles, err := f.profilesUnder(ctx, "/karpenter/"+f.eks.Region+"/"+f.Name+"/")
	maps.DeleteFunc(profiles, func(name string, p *instanceProfile) bool {
		// The controller may pass only the role that Strake makes for its nodes, and those that the file names as nodes'.
		passed := !slices.ContainsFunc(p.roles, func(held iamtypes.Role) bool {
			return *held.Arn != f.roleARN(karpenterRole) && !f.eks.Principals[*held.Arn].Node
		})
		return p.tags[f.ownedTag()] != "owned" || p.tags[nodeClassTag] == "" || f.spares("the instance profile "+name, p.tags, p.created, passed)
	})
	return profiles, err
}

// fleetSince returns when the cluster was made or, if it is gone, the role of Karpenter's nodes, which outlives the sweep.
func (c *cloud) fleetSince(ctx context.Context) (time.Time, error) {
	if c.seen.cluster != nil {
		return sdk.ToTime(c.seen.cluster.CreatedAt), nil
	}
	out, err := c.session.IAM.GetRole(ctx, &iam.GetRoleInput{RoleName: new(c.roles.Name(karpenterRole))})
	if err != nil {
		return time.Time{}, err
	}
	return sdk.ToTime(out.Role.CreateDate), nil
}

// sweepFleet removes what the controller has not, as when it could not be reached.
func (p *planner) sweepFleet(ctx context.Context, step *engine.Step) error {
	since, err := p.fleetSince(ctx)
	if err != nil {
		return err
	}
	told := map[string]bool{}
	f := fleet{cloud: p.cloud, since: since, spare: func(name string) {
		if !told[name] {
			told[name] = true
			step.Notef("leaving %s, since only its tags' cluster name ties it to this cluster", name)
		}
	}}
	if err := p.until(ctx, step, workTimeout, func(ctx context.Context) error { return f.terminate(ctx, step, p.drains()) }); err != nil {
		return err
	}
	templates, err := f.templates(ctx)
	for _, id := range templates {
		err = errors.Join(err, p.deleteTemplate(ctx, id))
	}
	if err != nil {
		return err
	}
	profiles, err := f.profiles(ctx)
	for _, name := range sortedKeys(profiles) {
		err = errors.Join(err, p.deleteProfile(ctx, name, profiles[name]))
	}
	return err
}

// terminate ends the instances, and is pending until they are gone.
func (f fleet) terminate(ctx context.Context, step *engine.Step, drain bool) error {
	instances, err := f.instances(ctx, "pending", "running", "stopping", "stopped", "shutting-down")
	if err != nil || len(instances) == 0 {
		return err
	}
	var ids []string
	for _, instance := range instances {
		if instance.State.Name != ec2types.InstanceStateNameShuttingDown {
			ids = append(ids, *instance.InstanceId)
		}
	}
	if drain && len(ids) > 0 {
		if err := f.withNodes(ctx, step, func(n nodes) error { return n.drain(ctx, ids) }); err != nil {
			return err
		}
	}
	for batch := range slices.Chunk(ids, 500) {
		if _, err := f.session.EC2.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: batch}); aws.Gone(err) != nil {
			return err
		}
	}
	return notYet("%d of Karpenter's instances are ending", len(instances))
}
