package ec2

import (
	"context"
	"errors"
	"fmt"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/aws"
	"github.com/strake-k8s/strake/internal/wait"
)

func (c *cloud) makeBatchers() {
	client := c.session.EC2
	c.describing = newBatcher(c.session, func(ctx context.Context, ids []string) (map[string]types.Instance, error) {
		instances, err := c.session.Instances(ctx, aws.Where("instance-id", ids...))
		byID := map[string]types.Instance{}
		for _, instance := range instances {
			byID[*instance.InstanceId] = instance
		}
		return byID, err
	})
	c.marking = newActionBatcher(c.session, c.mark)
	c.starting = newActionBatcher(c.session, func(ctx context.Context, ids []string) error {
		return aws.Failed(client.StartInstances(ctx, &ec2.StartInstancesInput{InstanceIds: ids}))
	})
	c.stopping = newActionBatcher(c.session, func(ctx context.Context, ids []string) error {
		return aws.Failed(client.StopInstances(ctx, &ec2.StopInstancesInput{InstanceIds: ids}))
	})
	c.terminating = newActionBatcher(c.session, func(ctx context.Context, ids []string) error {
		return aws.Failed(client.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: ids}))
	})
}

// await reads a machine again and again, until missing returns "".
func (c *cloud) await(ctx context.Context, m *machine, missing func() string) error {
	return c.session.Await(ctx, func(ctx context.Context) error {
		instance, err := c.describing.join(ctx, m.id())
		if err != nil {
			return err
		}
		if instance.InstanceId == nil {
			return errors.New(m.id() + " is not listed")
		}
		m.Instance = instance
		switch lack := missing(); {
		case lack == "":
			return nil
		case m.dying() && lack != stillThere:
			return wait.Final(m.death())
		default:
			return errors.New(m.id() + " " + lack)
		}
	})
}

const stillThere = "is not terminated yet"

func (m *machine) death() error {
	reason := "no reason is given"
	if m.StateReason != nil {
		reason = sdk.ToString(m.StateReason.Message)
	}
	return fmt.Errorf("EC2 terminated %s: %s", m.id(), reason)
}

func (m *machine) notYet(states ...types.InstanceStateName) string {
	if m.in(states...) {
		return ""
	}
	// A start that fails, as for want of a KMS key, ends in stopped.
	if m.in(types.InstanceStateNameStopped) && m.StateReason != nil {
		return "is stopped: " + sdk.ToString(m.StateReason.Message)
	}
	return "is " + string(m.State.Name)
}

func (m *machine) notUp() string {
	if m.unaddressed() {
		return "has no public address"
	}
	return m.notYet(types.InstanceStateNameRunning)
}

func (c *cloud) modify(ctx context.Context, m *machine, input *ec2.ModifyInstanceAttributeInput) error {
	input.InstanceId = m.InstanceId
	return c.session.Retry(ctx, func(ctx context.Context) error { return aws.Failed(c.session.EC2.ModifyInstanceAttribute(ctx, input)) })
}

// shutDown stops or terminates a machine. It first removes the protections that Strake set, and no others.
func (c *cloud) shutDown(ctx context.Context, m *machine, order *batcher[struct{}]) error {
	var stop, termination *bool
	if m.guarded("stop") {
		stop = new(false)
	}
	if m.guarded("termination") && order == c.terminating {
		termination = new(false)
	}
	lifted := stop != nil || termination != nil
	if lifted {
		if err := c.protect(ctx, m, stop, termination); err != nil {
			return err
		}
	}
	// A flag that was just lifted may hold for a moment more.
	err := wait.Until(ctx, c.session.Lag+5*c.session.Poll, c.session.Poll, func(context.Context) error {
		_, err := order.join(ctx, m.id())
		if err == nil || lifted && aws.Is(err, "OperationNotPermitted") {
			return err
		}
		return wait.Final(err)
	})
	if aws.Is(err, "OperationNotPermitted") {
		return fmt.Errorf("%s has a protection that Strake did not set: lift it in EC2, and try again: %w", m.id(), err)
	}
	return err
}

func (c *cloud) Start(ctx context.Context, step *engine.Step, described provider.Machine) (provider.Machine, error) {
	m := c.seen.byID[described.ID]
	err := c.start(ctx, step, m)
	return m.describe(c.settings.Region), err
}

func (c *cloud) Stop(ctx context.Context, step *engine.Step, described provider.Machine) error {
	return c.stop(ctx, step, c.seen.byID[described.ID])
}

func (c *cloud) stop(ctx context.Context, step *engine.Step, m *machine) error {
	if m.in(types.InstanceStateNameStopped) {
		return nil
	}
	step.Note("stopping " + m.id())
	if m.in(types.InstanceStateNamePending) {
		if err := c.await(ctx, m, func() string { return m.notYet(types.InstanceStateNameRunning) }); err != nil {
			return err
		}
	}
	if m.in(types.InstanceStateNameRunning) {
		if err := c.shutDown(ctx, m, c.stopping); err != nil {
			return err
		}
	}
	return c.await(ctx, m, func() string { return m.notYet(types.InstanceStateNameStopped) })
}

func (c *cloud) start(ctx context.Context, step *engine.Step, m *machine) error {
	if m.in(types.InstanceStateNameStopping, types.InstanceStateNameStopped) {
		if err := c.stop(ctx, step, m); err != nil {
			return err
		}
		// EC2 gives no public address to an instance that starts with two interfaces.
		if m.second != nil && m.public() && m.elastic == nil {
			if err := c.detachSecond(ctx, m); err != nil {
				return err
			}
		}
		step.Note("starting " + m.id())
		if err := c.session.Retry(ctx, func(ctx context.Context) error { return aws.Failed(c.starting.join(ctx, m.id())) }); err != nil {
			return err
		}
	} else if m.in(types.InstanceStateNameRunning) {
		return nil
	}
	return c.await(ctx, m, m.notUp)
}

func (c *cloud) Delete(ctx context.Context, step *engine.Step, described provider.Machine, request provider.Request) error {
	m := c.seen.byID[described.ID]
	fixes := c.partTerminationFixes(m)
	if m.second != nil {
		fixes = append(fixes, c.secondLifeFixes(m)...)
	}
	for _, v := range m.disks {
		// A volume whose keep the file lifts passes to a replacement, or a destroy deletes it in a step of its own.
		if c.retention(v).Lifted() {
			continue
		}
		// `keep: true` in the file counts even if it was never applied.
		if fixes = append(fixes, c.keepFixes(m, v)...); c.retention(v).Keep() {
			if err := c.label(ctx, v); err != nil {
				return err
			}
		}
	}
	if err := runFixes(ctx, fixes); err != nil {
		return err
	}
	for _, arn := range m.targets {
		if request.NothingStays() {
			break
		}
		if err := c.deregister(ctx, arn, targets(m.id())); err != nil {
			return err
		}
	}
	step.Note("terminating " + m.id())
	// In a destroy the network waits for all machines at once, where waiting here would take them 64 at a time.
	if err := c.shutDown(ctx, m, c.terminating); err != nil || request.NothingStays() && c.network.Tagged() {
		return err
	}
	return c.await(ctx, m, func() string {
		if m.in(types.InstanceStateNameTerminated) {
			return ""
		}
		return stillThere
	})
}
