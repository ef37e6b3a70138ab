package eks

import (
	"context"
	"fmt"
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/aws"
)

// outdated returns the ids of the instances in service that another version of the template launched.
func (s scalingPool) outdated(g group) []string {
	var ids []string
	for _, instance := range g.scaling.Instances {
		if instance.LifecycleState == astypes.LifecycleStateInService && templateText(instance.LaunchTemplate) != templateText(s.template()) {
			ids = append(ids, sdk.ToString(instance.InstanceId))
		}
	}
	return set(ids)
}

// current returns the ids of the other instances in service.
func (s scalingPool) current(g group) []string {
	old := s.outdated(g)
	return slices.DeleteFunc(serving(g), func(id string) bool { return slices.Contains(old, id) })
}

// rollResource replaces a self-managed pool's outdated nodes. It drains them, so it is in the kubernetes layer.
func (s scalingPool) rollResource(g group) engine.Resource {
	r := engine.Resource{
		Address: engine.At("nodes", s.pool.name), Layer: engine.Kubernetes, Needs: []engine.Address{poolAddress(s.pool.name), awsAuthAddress},
		Up: func(ctx context.Context, step *engine.Step) error {
			return s.withNodes(ctx, step, func(n nodes) error { return s.roll(ctx, n, g.name) })
		},
	}
	old := s.outdated(g)
	if s.newTemplate {
		old = serving(g)
	}
	if len(old) > 0 {
		r.Diff = engine.Diff{
			Action: engine.Update, Reason: "they come from an earlier launch template", Fields: engine.Differ("outdated", len(old), 0),
			Destructive: true, Disruption: fmt.Sprintf("drains and replaces them, %d at a time", s.pool.maxUnavailable),
		}
		if s.pool.sizeFor(g).count == 1 {
			r.Disruption = "adds a node, then drains and ends the old one"
		}
	}
	return r
}

// roll keeps nothing between rounds but what AWS and Kubernetes tell, so a later run goes on where it was killed.
func (s scalingPool) roll(ctx context.Context, n nodes, name string) error {
	var ended []string
	for {
		g, err := s.awaitInstances(ctx, n.step, name, ended...)
		if err != nil {
			return err
		}
		old := s.outdated(g)
		if err := n.awaitReady(ctx, s.current(g)); err != nil {
			return err
		}
		if err := n.awaitEvicted(ctx); err != nil || len(old) == 0 {
			return err
		}
		old = old[:min(len(old), s.pool.maxUnavailable)]
		if g.size().count == 1 {
			err = s.replaceOnly(ctx, n, g, old)
		} else {
			err = n.retire(ctx, old, false)
		}
		if err != nil {
			return err
		}
		ended = append(ended, old...)
	}
}

// replaceOnly grows a group of one for a while, since a pod under a budget would otherwise have nowhere to go. A run
// that ends in between leaves a group that the next one shrinks.
func (s scalingPool) replaceOnly(ctx context.Context, n nodes, g group, old []string) error {
	limit := g.size().max
	if err := s.resize(ctx, g, autoscaling.UpdateAutoScalingGroupInput{DesiredCapacity: new(int32(2)), MaxSize: new(max(limit, 2))}); err != nil {
		return err
	}
	var fresh []string
	err := s.await(ctx, n.step, joinTimeout, func(ctx context.Context) error {
		grown, err := s.describeScalingGroup(ctx, g.name)
		if err != nil {
			return err
		}
		if fresh = s.current(grown); len(fresh) == 0 {
			return notYet("the new instance is not in service%s", s.launchFailure(ctx, grown))
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := n.awaitReady(ctx, fresh); err != nil {
		return err
	}
	if err := n.retire(ctx, old, true); err != nil {
		return err
	}
	return s.resize(ctx, g, autoscaling.UpdateAutoScalingGroupInput{MaxSize: &limit})
}

func (s scalingPool) resize(ctx context.Context, g group, in autoscaling.UpdateAutoScalingGroupInput) error {
	in.AutoScalingGroupName = &g.name
	return aws.Failed(s.scaling.UpdateAutoScalingGroup(ctx, &in))
}

// shrink picks the nodes that go, since Auto Scaling would end any without a drain: first those that are not Ready,
// then outdated ones.
func (s scalingPool) shrink(ctx context.Context, step *engine.Step, g group, want size) error {
	ids := slices.Concat(starting(g), s.outdated(g), s.current(g))
	if len(ids) <= int(want.count) {
		return nil
	}
	return s.withNodes(ctx, step, func(n nodes) error {
		if err := s.resize(ctx, g, autoscaling.UpdateAutoScalingGroupInput{MinSize: &want.min}); err != nil {
			return err
		}
		return n.thin(ctx, ids, int(want.count), s.pool.maxUnavailable)
	})
}
