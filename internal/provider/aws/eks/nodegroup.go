package eks

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	corev1 "k8s.io/api/core/v1"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/aws"
)

// managedPool is a pool that is a managed node group.
type managedPool struct {
	*cloud

	pool pool
	// newTemplate says that the plan gives its launch template a new version.
	newTemplate bool
	drains      bool
	// subnets is a function, since a new subnet has no id until its step has run.
	subnets func() []string
}

func (m managedPool) amiType() types.AMITypes {
	switch {
	case m.pool.ownsImage():
		return types.AMITypesCustom
	case m.pool.LaunchTemplate != nil:
		// The user's template may name an image, and EKS then refuses a type.
		return types.AMITypes(m.pool.AMIType)
	}
	return types.AMITypes(m.pool.image)
}

func (m managedPool) capacity() types.CapacityTypes {
	if m.pool.spot {
		return types.CapacityTypesSpot
	}
	return types.CapacityTypesOnDemand
}

func (m managedPool) template() *types.LaunchTemplateSpecification {
	if t := m.pool.LaunchTemplate; t != nil {
		return &types.LaunchTemplateSpecification{Id: optional(t.ID), Name: optional(t.Name), Version: new(strconv.Itoa(t.Version))}
	}
	id, version := m.currentTemplate(m.pool.name)
	return &types.LaunchTemplateSpecification{Id: &id, Version: &version}
}

var effects = map[corev1.TaintEffect]types.TaintEffect{
	corev1.TaintEffectNoSchedule:       types.TaintEffectNoSchedule,
	corev1.TaintEffectNoExecute:        types.TaintEffectNoExecute,
	corev1.TaintEffectPreferNoSchedule: types.TaintEffectPreferNoSchedule,
}

func (m managedPool) taints() []types.Taint {
	var all []types.Taint
	for _, t := range m.pool.taints {
		all = append(all, types.Taint{Key: &t.Key, Value: optional(t.Value), Effect: effects[t.Effect]})
	}
	return all
}

func taintTexts(taints []types.Taint) []string {
	var all []string
	for _, t := range taints {
		all = append(all, fmt.Sprintf("%s=%s:%s", sdk.ToString(t.Key), sdk.ToString(t.Value), t.Effect))
	}
	return all
}

func (m managedPool) incompatibility(g group) engine.Diff {
	diff, have := engine.Diff{Action: engine.Replace, Reason: "a managed group cannot change this"}, g.managed
	if have == nil {
		diff.Reason, diff.Fields = "it becomes a managed group", engine.Differ("eks.managed", false, true)
		return diff
	}
	if slices.Contains([]types.NodegroupStatus{types.NodegroupStatusCreateFailed, types.NodegroupStatusDeleting, types.NodegroupStatusDeleteFailed}, have.Status) {
		diff.Reason = "EKS has its group as " + string(have.Status)
		return diff
	}
	template, wanted := cmp.Or(have.LaunchTemplate, &types.LaunchTemplateSpecification{}), m.template()
	diff.Fields = slices.Concat(
		engine.Differ("eks.role", sdk.ToString(have.NodeRole), m.poolRoleARN(m.pool)),
		engine.DifferSets("eks.subnets", have.Subnets, m.subnets()),
		engine.Differ("eks.amiType", have.AmiType, cmp.Or(m.amiType(), have.AmiType)),
		engine.Differ("capacity", have.CapacityType, m.capacity()),
		engine.Differ("eks.launchTemplate", sdk.ToString(template.Id), sdk.ToString(cmp.Or(wanted.Id, template.Id))),
		engine.Differ("eks.launchTemplate", sdk.ToString(template.Name), sdk.ToString(cmp.Or(wanted.Name, template.Name))),
	)
	if len(m.pool.types) > 0 {
		diff.Fields = append(diff.Fields, engine.DifferSets("machine.type", have.InstanceTypes, m.pool.types)...)
	}
	if release := sdk.ToString(have.ReleaseVersion); have.AmiType != types.AMITypesCustom &&
		(minor(m.pool.Version) < minor(sdk.ToString(have.Version)) || m.pool.Release != "" && semantic(m.pool.Release).LessThan(semantic(release))) {
		diff.Reason, diff.Fields = "a managed group cannot go back", append(diff.Fields, m.rollFields(have)...)
	}
	if len(diff.Fields) == 0 {
		return engine.Diff{}
	}
	return diff
}

func (m managedPool) compare(g group) engine.Diff {
	have := g.managed
	fields := slices.Concat(m.configFields(have), aws.Tags(have.Tags).Drift(m.groupTags(m.pool)).Fields)
	roll := m.rollFields(have)
	if m.newTemplate {
		roll = slices.DeleteFunc(roll, func(f engine.Field) bool { return f.Path == templateVersion })
		roll = append(roll, engine.Differ(templateVersion, sdk.ToString(have.LaunchTemplate.Version), engine.Unknown)...)
	}
	diff := updating(append(fields, roll...))
	if have.Status == types.NodegroupStatusCreating || have.Status == types.NodegroupStatusUpdating {
		diff = unfinished(diff, have.Status)
	}
	var disruptions []string
	switch surplus := g.size().count - m.pool.sizeFor(g).count; {
	case surplus > 0 && m.drains:
		disruptions = append(disruptions, fmt.Sprintf("drains and ends %d of its nodes", surplus))
	case surplus > 0:
		disruptions = append(disruptions, "ends nodes, whatever their pods' disruption budgets say")
	}
	if len(roll) > 0 {
		disruptions = append(disruptions, fmt.Sprintf("drains and replaces its nodes, %d at a time", m.pool.maxUnavailable))
	}
	diff.Disruption, diff.Destructive = strings.Join(disruptions, "; "), len(disruptions) > 0 && g.hasNodes()
	return diff
}

// shrink drains the surplus nodes and ends them through the group's Auto Scaling group, as Cluster Autoscaler does. Left
// to itself, EKS would end them whatever their pods' disruption budgets say.
func (m managedPool) shrink(ctx context.Context, step *engine.Step, name string) error {
	var g group
	err := m.await(ctx, step, updateTimeout, func(ctx context.Context) error {
		have, err := m.idleNodegroup(ctx, name)
		if err == nil {
			g = group{name: name, tags: have.Tags, managed: have}
		}
		return err
	})
	if err != nil {
		return err
	}
	want := m.pool.sizeFor(g)
	if want.count >= g.size().count {
		return nil
	}
	ids, err := m.managedInstances(ctx, g.managed)
	if err != nil || len(ids) <= int(want.count) {
		return err
	}
	return m.withNodes(ctx, step, func(n nodes) error {
		if err := m.converge(ctx, step, name, change[types.Nodegroup]{
			func(have *types.Nodegroup) []engine.Field {
				return engine.Differ("scale.min", *have.ScalingConfig.MinSize, min(*have.ScalingConfig.MinSize, want.min))
			},
			func(ctx context.Context, _ *types.Nodegroup) (*types.Update, error) {
				out, err := m.api.UpdateNodegroupConfig(ctx, &eks.UpdateNodegroupConfigInput{
					ClusterName: &m.Name, NodegroupName: &name, ScalingConfig: &types.NodegroupScalingConfig{MinSize: &want.min},
				})
				return cmp.Or(out, &eks.UpdateNodegroupConfigOutput{}).Update, err
			},
		}); err != nil {
			return err
		}
		return n.thin(ctx, ids, int(want.count), m.pool.maxUnavailable)
	})
}

// managedInstances returns the instances of the Auto Scaling groups that EKS names for a node group, but for those that
// are ending.
func (c *cloud) managedInstances(ctx context.Context, have *types.Nodegroup) (ids []string, _ error) {
	for _, named := range cmp.Or(have.Resources, &types.NodegroupResources{}).AutoScalingGroups {
		out, err := c.scaling.DescribeAutoScalingGroups(ctx, &autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{*named.Name}})
		if err != nil {
			return nil, err
		}
		for i := range out.AutoScalingGroups {
			ids = append(ids, remaining(scalingGroup(&out.AutoScalingGroups[i]))...)
		}
	}
	return ids, nil
}

const templateVersion = "launchTemplate.version"

func (m managedPool) configFields(have *types.Nodegroup) []engine.Field {
	g := group{tags: have.Tags, managed: have}
	unavailable := sdk.ToInt32(cmp.Or(have.UpdateConfig, &types.NodegroupUpdateConfig{MaxUnavailable: new(int32(1))}).MaxUnavailable)
	return slices.Concat(g.size().fields(m.pool.sizeFor(g)), engine.DifferMaps("labels.", have.Labels, m.pool.settings.Labels),
		engine.DifferSets("taints", taintTexts(have.Taints), taintTexts(m.taints())), engine.Differ("maxUnavailable", int(unavailable), m.pool.maxUnavailable))
}

func (m managedPool) rollFields(have *types.Nodegroup) []engine.Field {
	fields := engine.Differ(templateVersion, sdk.ToString(have.LaunchTemplate.Version), *m.template().Version)
	if have.AmiType == types.AMITypesCustom {
		return fields
	}
	release := sdk.ToString(have.ReleaseVersion)
	return slices.Concat(fields, engine.Differ("version", sdk.ToString(have.Version), m.pool.Version), engine.Differ("eks.release", release, cmp.Or(m.pool.Release, release)))
}

func (m managedPool) sendConfig(ctx context.Context, have *types.Nodegroup) (*types.Update, error) {
	in := &eks.UpdateNodegroupConfigInput{
		ClusterName: &m.Name, NodegroupName: have.NodegroupName,
		UpdateConfig: &types.NodegroupUpdateConfig{MaxUnavailable: new(int32(m.pool.maxUnavailable))},
	}
	g := group{tags: have.Tags, managed: have}
	if want := m.pool.sizeFor(g); want != g.size() {
		in.ScalingConfig = &types.NodegroupScalingConfig{MinSize: &want.min, MaxSize: &want.max}
		if want.count != g.size().count {
			in.ScalingConfig.DesiredSize = &want.count
		}
	}
	if labels := m.pool.settings.Labels; len(engine.DifferMaps("", have.Labels, labels)) > 0 {
		in.Labels = &types.UpdateLabelsPayload{AddOrUpdateLabels: labels}
		for _, key := range sortedKeys(have.Labels) {
			if _, kept := labels[key]; !kept {
				in.Labels.RemoveLabels = append(in.Labels.RemoveLabels, key)
			}
		}
	}
	if taints := m.taints(); len(engine.DifferSets("", taintTexts(have.Taints), taintTexts(taints))) > 0 {
		in.Taints = &types.UpdateTaintsPayload{AddOrUpdateTaints: taints}
		for _, t := range have.Taints {
			if !slices.ContainsFunc(taints, func(kept types.Taint) bool { return *kept.Key == sdk.ToString(t.Key) && kept.Effect == t.Effect }) {
				in.Taints.RemoveTaints = append(in.Taints.RemoveTaints, t)
			}
		}
	}
	out, err := m.api.UpdateNodegroupConfig(ctx, in)
	return cmp.Or(out, &eks.UpdateNodegroupConfigOutput{}).Update, err
}

func (m managedPool) sendRoll(ctx context.Context, have *types.Nodegroup) (*types.Update, error) {
	in := &eks.UpdateNodegroupVersionInput{
		ClusterName: &m.Name, NodegroupName: have.NodegroupName, LaunchTemplate: m.template(), Force: m.Kubernetes.Drain.Force,
	}
	if have.AmiType != types.AMITypesCustom {
		in.Version, in.ReleaseVersion = &m.pool.Version, optional(m.pool.Release)
		// Unless it is told a release, EKS moves the nodes to the newest.
		if sdk.ToString(have.Version) == m.pool.Version {
			in.ReleaseVersion = cmp.Or(in.ReleaseVersion, have.ReleaseVersion)
		}
	}
	out, err := m.api.UpdateNodegroupVersion(ctx, in)
	return cmp.Or(out, &eks.UpdateNodegroupVersionOutput{}).Update, err
}

func (m managedPool) update(ctx context.Context, step *engine.Step, g group) error {
	if m.drains {
		if err := m.shrink(ctx, step, g.name); err != nil {
			return err
		}
	}
	return m.converge(ctx, step, g.name, change[types.Nodegroup]{m.configFields, m.sendConfig},
		retag(m.cloud, m.groupTags(m.pool), func(n *types.Nodegroup) (*string, aws.Tags) { return n.NodegroupArn, n.Tags }),
		change[types.Nodegroup]{m.rollFields, m.sendRoll})
}

func (m managedPool) converge(ctx context.Context, step *engine.Step, name string, changes ...change[types.Nodegroup]) error {
	return converge(ctx, m.cloud, step, eks.DescribeUpdateInput{Name: &m.Name, NodegroupName: &name},
		func(ctx context.Context) (*types.Nodegroup, error) { return m.idleNodegroup(ctx, name) }, changes)
}

func (m managedPool) create(ctx context.Context, step *engine.Step, generation int, s size) error {
	p := m.pool
	name := fmt.Sprintf("%s-%d", p.name, generation)
	in := &eks.CreateNodegroupInput{
		ClusterName: &m.Name, NodegroupName: &name, NodeRole: new(m.poolRoleARN(p)), Subnets: m.subnets(),
		InstanceTypes: p.types, CapacityType: m.capacity(), LaunchTemplate: m.template(), Labels: p.settings.Labels, Taints: m.taints(),
		ScalingConfig:      &types.NodegroupScalingConfig{DesiredSize: &s.count, MinSize: &s.min, MaxSize: &s.max},
		UpdateConfig:       &types.NodegroupUpdateConfig{MaxUnavailable: new(int32(p.maxUnavailable))},
		ClientRequestToken: requestToken(step), Tags: m.groupTags(p).WithToken(step),
	}
	if !p.ownsImage() {
		in.AmiType, in.ReleaseVersion = m.amiType(), optional(p.Release)
		// EKS refuses a version beside a template that names an image, as the user's may.
		if p.LaunchTemplate == nil || p.Version != m.Kubernetes.Version {
			in.Version = &p.Version
		}
	}
	err := m.make(ctx, step, func(ctx context.Context) error {
		_, err := m.api.CreateNodegroup(ctx, in)
		return err
	}, func(ctx context.Context) error {
		_, err := m.ownNodegroup(ctx, name)
		return err
	})
	if err != nil {
		return err
	}
	return m.await(ctx, step, workTimeout, func(ctx context.Context) error {
		_, err := m.idleNodegroup(ctx, name)
		return unlisted(err)
	})
}

func (c *cloud) describeNodegroup(ctx context.Context, name string) (*types.Nodegroup, error) {
	out, err := c.api.DescribeNodegroup(ctx, &eks.DescribeNodegroupInput{ClusterName: &c.Name, NodegroupName: &name})
	return cmp.Or(out, &eks.DescribeNodegroupOutput{}).Nodegroup, err
}

func (c *cloud) ownNodegroup(ctx context.Context, name string) (*types.Nodegroup, error) {
	have, err := c.describeNodegroup(ctx, name)
	if err != nil {
		return nil, err
	}
	return have, c.mustOwn("the node group "+name, have.Tags)
}

func (c *cloud) idleNodegroup(ctx context.Context, name string) (*types.Nodegroup, error) {
	switch have, err := c.ownNodegroup(ctx, name); {
	case err != nil:
		return nil, err
	case have.Status == types.NodegroupStatusCreating || have.Status == types.NodegroupStatusUpdating:
		return nil, notYet("the node group %s is %s", name, have.Status)
	case have.Status == types.NodegroupStatusActive || have.Status == types.NodegroupStatusDegraded:
		return have, nil
	default:
		return nil, fmt.Errorf("the node group %s is %s: %s. Repair that, and apply again to replace the group", name, have.Status, groupIssues(have))
	}
}

func groupIssues(g *types.Nodegroup) string {
	var issues []string
	for _, issue := range cmp.Or(g.Health, &types.NodegroupHealth{}).Issues {
		issues = append(issues, fmt.Sprintf("%s: %s", issue.Code, sdk.ToString(issue.Message)))
	}
	return cmp.Or(strings.Join(issues, "; "), "EKS gives no reason")
}

func (c *cloud) deleteNodegroup(ctx context.Context, step *engine.Step, name string) error {
	asked := false
	return c.until(ctx, step, updateTimeout, func(ctx context.Context) error {
		have, err := c.ownNodegroup(ctx, name)
		switch {
		case err != nil || have.Status == types.NodegroupStatusDeleting:
		case asked && have.Status == types.NodegroupStatusDeleteFailed:
			return fmt.Errorf("EKS could not delete the node group %s: %s", name, groupIssues(have))
		default:
			_, err = c.api.DeleteNodegroup(ctx, &eks.DeleteNodegroupInput{ClusterName: &c.Name, NodegroupName: &name})
			asked = err == nil
		}
		return gone(err, "the node group "+name)
	})
}
