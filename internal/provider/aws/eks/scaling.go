package eks

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/aws"
)

// scalingPool is a self-managed pool: an Auto Scaling group on a launch template.
type scalingPool struct {
	*cloud

	pool pool
	// newTemplate says that the plan gives its launch template a new version.
	newTemplate bool
	drains      bool
	// subnets is a function, since a new subnet has no id until its step has run.
	subnets func() []string
}

// ownTags include those by which Kubernetes and Cluster Autoscaler find the group.
func (s scalingPool) ownTags() aws.Tags {
	tags := map[string]string{s.ownedTag(): "owned"}
	if s.pool.scaled {
		tags["k8s.io/cluster-autoscaler/enabled"], tags["k8s.io/cluster-autoscaler/"+s.Name] = "true", "owned"
	}
	return s.groupTags(s.pool, tags)
}

// scalingTags passes on to instances the cluster's id and what is not Strake's own. The template gives them the pool's tags and their name.
func (s scalingPool) scalingTags(name string, tags map[string]string) []astypes.Tag {
	var all []astypes.Tag
	for _, key := range sortedKeys(tags) {
		_, given := s.pool.GroupTags[key]
		all = append(all, astypes.Tag{
			ResourceId: &name, ResourceType: new("auto-scaling-group"), Key: &key, Value: new(tags[key]),
			PropagateAtLaunch: new(given || key == s.ownedTag() || key == aws.TagID),
		})
	}
	return all
}

func scalingGroup(g *astypes.AutoScalingGroup) group {
	tags := aws.Tags{}
	for _, tag := range g.Tags {
		tags[sdk.ToString(tag.Key)] = sdk.ToString(tag.Value)
	}
	return group{pool: tags.Address().Name(), name: sdk.ToString(g.AutoScalingGroupName), tags: tags, scaling: g}
}

func (s scalingPool) template() *astypes.LaunchTemplateSpecification {
	id, version := s.currentTemplate(s.pool.name)
	return &astypes.LaunchTemplateSpecification{LaunchTemplateId: &id, Version: &version}
}

func templateText(t *astypes.LaunchTemplateSpecification) string {
	if t == nil {
		return ""
	}
	return sdk.ToString(t.LaunchTemplateId) + " version " + sdk.ToString(t.Version)
}

func (s scalingPool) incompatibility(g group) engine.Diff {
	switch {
	case g.scaling == nil:
		return engine.Diff{Action: engine.Replace, Reason: "it becomes a self-managed group", Fields: engine.Differ("eks.managed", true, false)}
	case g.scaling.Status != nil:
		return engine.Diff{Action: engine.Replace, Reason: "its group is being deleted"}
	}
	return engine.Diff{}
}

func (s scalingPool) compare(g group) engine.Diff {
	template, want := templateText(s.template()), s.pool.sizeFor(g)
	if s.newTemplate {
		template = engine.Unknown
	}
	diff := updating(slices.Concat(g.size().fields(want), engine.Differ("launchTemplate", templateText(g.scaling.LaunchTemplate), template),
		engine.DifferSets("eks.subnets", strings.Split(sdk.ToString(g.scaling.VPCZoneIdentifier), ","), s.subnets()),
		engine.Differ(rebalancing, rebalances(g), false), g.tags.Drift(s.ownTags()).Fields))
	switch surplus := g.size().count - want.count; {
	case surplus > 0 && s.drains:
		diff.Disruption = fmt.Sprintf("drains and ends %d of its nodes", surplus)
	case surplus > 0:
		diff.Disruption = fmt.Sprintf("ends %d of its nodes without draining them", surplus)
	}
	diff.Destructive = diff.Disruption != ""
	return diff
}

func (s scalingPool) create(ctx context.Context, step *engine.Step, generation int, size size) error {
	name := s.resourceName(fmt.Sprintf("%s-%d", s.pool.name, generation))
	err := s.retry(ctx, step, func(ctx context.Context) error {
		_, err := s.scaling.CreateAutoScalingGroup(ctx, &autoscaling.CreateAutoScalingGroupInput{
			AutoScalingGroupName: &name, LaunchTemplate: s.template(), VPCZoneIdentifier: new(strings.Join(s.subnets(), ",")),
			DesiredCapacity: &size.count, MinSize: &size.min, MaxSize: &size.max, Tags: s.scalingTags(name, s.ownTags().WithToken(step)),
		})
		return aws.Ignore(err, "AlreadyExists")
	})
	if err != nil {
		return err
	}
	if err := s.until(ctx, step, consistencyTimeout, func(ctx context.Context) error { return s.stopRebalancing(ctx, name) }); err != nil {
		return err
	}
	g, err := s.awaitInstances(ctx, step, name)
	if err == nil && s.succeeds() {
		err = s.withNodes(ctx, step, func(n nodes) error { return n.awaitReady(ctx, serving(g)) })
	}
	return err
}

// succeeds reports whether another group is drained once this one is made, so that its nodes have to be Ready first.
func (s scalingPool) succeeds() bool {
	return s.drains && slices.ContainsFunc(s.seen.groups, func(g group) bool {
		_, kept := s.Pools[g.pool]
		return !kept || g.pool == s.pool.name
	})
}

func (s scalingPool) update(ctx context.Context, step *engine.Step, g group) error {
	g, err := s.describeScalingGroup(ctx, g.name)
	if err != nil {
		return err
	}
	if rebalances(g) {
		if err := s.stopRebalancing(ctx, g.name); err != nil {
			return err
		}
	}
	want := s.pool.sizeFor(g)
	if want.count < g.size().count && s.drains {
		if err := s.shrink(ctx, step, g, want); err != nil {
			return err
		}
	}
	in := &autoscaling.UpdateAutoScalingGroupInput{
		AutoScalingGroupName: &g.name, LaunchTemplate: s.template(), VPCZoneIdentifier: new(strings.Join(s.subnets(), ",")),
		MinSize: &want.min, MaxSize: &want.max,
	}
	if want.count != g.size().count {
		in.DesiredCapacity = &want.count
	}
	err = s.retry(ctx, step, func(ctx context.Context) error {
		return aws.Failed(s.scaling.UpdateAutoScalingGroup(ctx, in))
	})
	if err != nil {
		return err
	}
	if err := s.retag(ctx, g); err != nil {
		return err
	}
	_, err = s.awaitInstances(ctx, step, g.name)
	return err
}

// rebalancing is the process by which Auto Scaling evens out zones. It ends nodes without a drain.
const rebalancing = "AZRebalance"

func rebalances(g group) bool {
	return !slices.ContainsFunc(g.scaling.SuspendedProcesses, func(p astypes.SuspendedProcess) bool { return sdk.ToString(p.ProcessName) == rebalancing })
}

func (s scalingPool) stopRebalancing(ctx context.Context, name string) error {
	if _, err := s.describeScalingGroup(ctx, name); err != nil {
		return err
	}
	return aws.Failed(s.scaling.SuspendProcesses(ctx, &autoscaling.SuspendProcessesInput{AutoScalingGroupName: &name, ScalingProcesses: []string{rebalancing}}))
}

func (s scalingPool) retag(ctx context.Context, g group) error {
	return g.tags.Drift(s.ownTags()).Make(func(keys []string) error {
		old := aws.Tags{}
		for _, key := range keys {
			old[key] = g.tags[key]
		}
		return aws.Failed(s.scaling.DeleteTags(ctx, &autoscaling.DeleteTagsInput{Tags: s.scalingTags(g.name, old)}))
	}, func(tags aws.Tags) error { return s.tagger(g.name)(ctx, tags) })
}

func (s scalingPool) tagger(name string) aws.Tagger {
	return func(ctx context.Context, tags aws.Tags) error {
		return absent(aws.Failed(s.scaling.CreateOrUpdateTags(ctx, &autoscaling.CreateOrUpdateTagsInput{Tags: s.scalingTags(name, tags)})))
	}
}

// errNoGroup is pending, since a new group can stay out of listings for a moment.
var errNoGroup = notYet("the Auto Scaling group does not exist")

func (c *cloud) describeScalingGroup(ctx context.Context, name string) (group, error) {
	out, err := c.scaling.DescribeAutoScalingGroups(ctx, &autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{name}})
	if err != nil || len(out.AutoScalingGroups) == 0 {
		return group{}, cmp.Or(err, errNoGroup)
	}
	g := scalingGroup(&out.AutoScalingGroups[0])
	return g, c.mustOwn("the Auto Scaling group "+name, g.tags)
}

// serving returns the ids of a group's instances that are in service.
func serving(g group) []string {
	var ids []string
	for _, instance := range g.scaling.Instances {
		if instance.LifecycleState == astypes.LifecycleStateInService {
			ids = append(ids, sdk.ToString(instance.InstanceId))
		}
	}
	return ids
}

// remaining returns the ids of those that are not ending. One that is starting or on standby can run pods too.
func remaining(g group) []string {
	var ids []string
	for _, instance := range g.scaling.Instances {
		if !strings.HasPrefix(string(instance.LifecycleState), "Terminat") {
			ids = append(ids, sdk.ToString(instance.InstanceId))
		}
	}
	return ids
}

// starting returns the ids of those that are on their way into service.
func starting(g group) []string {
	var ids []string
	for _, instance := range g.scaling.Instances {
		if strings.HasPrefix(string(instance.LifecycleState), string(astypes.LifecycleStatePending)) {
			ids = append(ids, sdk.ToString(instance.InstanceId))
		}
	}
	return ids
}

// launchFailure returns the end of a sentence that says why a group's last launch failed, or "".
func (c *cloud) launchFailure(ctx context.Context, g group) string {
	if len(starting(g)) > 0 {
		return ""
	}
	out, err := c.scaling.DescribeScalingActivities(ctx, &autoscaling.DescribeScalingActivitiesInput{AutoScalingGroupName: &g.name, MaxRecords: new(int32(1))})
	if err != nil || len(out.Activities) == 0 || sdk.ToString(out.Activities[0].StatusMessage) == "" {
		return ""
	}
	return ": " + *out.Activities[0].StatusMessage
}

// awaitInstances waits until a group has as many instances in service as it wants, leaving aside those that are ending.
func (c *cloud) awaitInstances(ctx context.Context, step *engine.Step, name string, ending ...string) (g group, err error) {
	err = c.await(ctx, step, workTimeout/2, func(ctx context.Context) error {
		if g, err = c.describeScalingGroup(ctx, name); err != nil {
			return err
		}
		g.scaling.Instances = slices.DeleteFunc(g.scaling.Instances, func(i astypes.Instance) bool { return slices.Contains(ending, *i.InstanceId) })
		if have, want := len(serving(g)), int(g.size().count); have < want {
			return notYet("%d of %d instances are in service%s", have, want, c.launchFailure(ctx, g))
		}
		return nil
	})
	return g, err
}

func (c *cloud) deleteScalingGroup(ctx context.Context, step *engine.Step, name string, drain bool) error {
	drained := !drain
	return c.until(ctx, step, updateTimeout, func(ctx context.Context) error {
		g, err := c.describeScalingGroup(ctx, name)
		switch {
		case g.scaling == nil && isPending(err):
			return nil
		case err != nil:
			return err
		case g.scaling.Status != nil:
			return notYet("%s still has %d instances", name, len(g.scaling.Instances))
		}
		if ids := remaining(g); !drained && len(ids) > 0 {
			if err := c.withNodes(ctx, step, func(n nodes) error { return n.drain(ctx, ids) }); err != nil {
				return err
			}
		}
		drained = true
		_, err = c.scaling.DeleteAutoScalingGroup(ctx, &autoscaling.DeleteAutoScalingGroupInput{AutoScalingGroupName: &name, ForceDelete: new(true)})
		if err = absent(err); err == nil || aws.Is(err, "ScalingActivityInProgress", "ResourceInUse") {
			return notYet("%s is being deleted", name)
		}
		return err
	})
}

// absent drops Auto Scaling's answer for what is gone already, which has no code of its own.
func absent(err error) error {
	if aws.Is(err, "ValidationError") && strings.Contains(err.Error(), "not found") {
		return nil
	}
	return err
}
