package ekssim

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	scaling "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/eventbridge"
	bridge "github.com/aws/aws-sdk-go-v2/service/eventbridge/types"
	queues "github.com/aws/aws-sdk-go-v2/service/sqs"
	queuetypes "github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/strake-k8s/strake/internal/sandbox"
)

func (w *fixture) ownGroupInput(template string) *autoscaling.CreateAutoScalingGroupInput {
	return &autoscaling.CreateAutoScalingGroupInput{
		AutoScalingGroupName: new("own"), MinSize: new(int32(2)), MaxSize: new(int32(3)), VPCZoneIdentifier: new(w.subnets[0] + "," + w.subnets[1]),
		LaunchTemplate: &scaling.LaunchTemplateSpecification{LaunchTemplateId: &template, Version: new("$Latest")},
		Tags:           []scaling.Tag{{Key: new("kubernetes.io/cluster/demo"), Value: new("owned"), PropagateAtLaunch: new(true)}},
	}
}

func TestAutoScalingKeepsAGroupAtItsSize(t *testing.T) {
	w, ctx := newWorld(t, sandbox.Options{}), t.Context()
	client := autoscaling.NewFromConfig(w.config)
	template := w.template("ZGVtbw==")
	w.refused("ValidationError: launch template")(client.CreateAutoScalingGroup(ctx, w.ownGroupInput("lt-0123456789abcdef0")))
	must(client.CreateAutoScalingGroup(ctx, w.ownGroupInput(template)))
	w.refused("AlreadyExists")(client.CreateAutoScalingGroup(ctx, w.ownGroupInput(template)))
	tagged := func(value string) []scaling.AutoScalingGroup {
		return must(client.DescribeAutoScalingGroups(ctx, &autoscaling.DescribeAutoScalingGroupsInput{
			Filters: []scaling.Filter{{Name: new("tag:kubernetes.io/cluster/demo"), Values: []string{value}}},
		})).AutoScalingGroups
	}
	first := tagged("owned")[0].Instances
	w.is("0 2 InService true", len(tagged("shared")), len(first), first[0].LifecycleState, *first[0].AvailabilityZone != *first[1].AvailabilityZone)

	w.plant("ec2", "CreateLaunchTemplateVersion", "LaunchTemplateId", template, "SourceVersion", "1", "LaunchTemplateData.InstanceType", "m6i.large")
	end := &autoscaling.TerminateInstanceInAutoScalingGroupInput{InstanceId: first[0].InstanceId, ShouldDecrementDesiredCapacity: new(true)}
	w.refused("ValidationError: min size")(client.TerminateInstanceInAutoScalingGroup(ctx, end))
	end.ShouldDecrementDesiredCapacity = new(false)
	must(client.TerminateInstanceInAutoScalingGroup(ctx, end))
	now := tagged("owned")[0].Instances
	w.is("2 1 2 m6i.large", len(now), *now[0].LaunchTemplate.Version, *now[1].LaunchTemplate.Version, *now[1].InstanceType)

	own, rebalance := new("own"), []string{"AZRebalance"}
	must(client.SuspendProcesses(ctx, &autoscaling.SuspendProcessesInput{AutoScalingGroupName: own, ScalingProcesses: rebalance}))
	must(client.UpdateAutoScalingGroup(ctx, &autoscaling.UpdateAutoScalingGroupInput{AutoScalingGroupName: own, VPCZoneIdentifier: &w.subnets[2]}))
	w.is(*now[0].InstanceId, *tagged("owned")[0].Instances[0].InstanceId)
	must(client.ResumeProcesses(ctx, &autoscaling.ResumeProcessesInput{AutoScalingGroupName: own, ScalingProcesses: rebalance}))
	now = tagged("owned")[0].Instances
	w.is("eu-west-1c eu-west-1c", *now[0].AvailabilityZone, *now[1].AvailabilityZone)

	w.cloud.SetCapacity(home+"c", "m6i.large", 0)
	w.cloud.Reclaim(home, *now[0].InstanceId)
	activities := must(client.DescribeScalingActivities(ctx, &autoscaling.DescribeScalingActivitiesInput{AutoScalingGroupName: new("own")})).Activities
	w.is("1 Failed", len(tagged("owned")[0].Instances), activities[0].StatusCode)

	remove := &autoscaling.DeleteAutoScalingGroupInput{AutoScalingGroupName: new("own")}
	w.refused("ResourceInUse")(client.DeleteAutoScalingGroup(ctx, remove))
	remove.ForceDelete = new(true)
	must(client.DeleteAutoScalingGroup(ctx, remove))
	w.is("0 0", w.count("autoscaling:"), w.count("ec2:instance"))
}

func TestQueuesAndRules(t *testing.T) {
	w, ctx := newWorld(t, sandbox.Options{DelayScale: 1}), t.Context()
	client, bus := queues.NewFromConfig(w.config), eventbridge.NewFromConfig(w.config)
	create := func(retention string) (*queues.CreateQueueOutput, error) {
		return client.CreateQueue(ctx, &queues.CreateQueueInput{
			QueueName: w.name, Attributes: map[string]string{"MessageRetentionPeriod": retention}, Tags: map[string]string{"team": "a"},
		})
	}
	w.refused("InvalidAttributeValue")(create("1"))
	url := must(create("300")).QueueUrl
	w.is(*url, *must(create("300")).QueueUrl)
	w.refused("QueueNameExists")(create("301"))
	arn := must(client.GetQueueAttributes(ctx, &queues.GetQueueAttributesInput{QueueUrl: url, AttributeNames: []queuetypes.QueueAttributeName{"QueueArn"}})).Attributes["QueueArn"]
	w.is("arn:aws:sqs:eu-west-1:123456789012:demo map[team:a]", arn, must(client.ListQueueTags(ctx, &queues.ListQueueTagsInput{QueueUrl: url})).Tags)

	put := func(pattern, team string) (*eventbridge.PutRuleOutput, error) {
		return bus.PutRule(ctx, &eventbridge.PutRuleInput{Name: w.name, EventPattern: &pattern, Tags: []bridge.Tag{{Key: new("team"), Value: &team}}})
	}
	w.refused("InvalidEventPatternException")(put(`{"source": "aws.ec2"}`, "a"))
	must(put(`{"source": ["aws.ec2"]}`, "a"))
	rule := must(put(`{"source": ["aws.health"]}`, "b")).RuleArn
	w.is("a", *must(bus.ListTagsForResource(ctx, &eventbridge.ListTagsForResourceInput{ResourceARN: rule})).Tags[0].Value)
	must(bus.PutTargets(ctx, &eventbridge.PutTargetsInput{Rule: w.name, Targets: []bridge.Target{{Id: new("queue"), Arn: &arn}}}))
	w.refused("ValidationException: has targets")(bus.DeleteRule(ctx, &eventbridge.DeleteRuleInput{Name: w.name}))
	must(bus.RemoveTargets(ctx, &eventbridge.RemoveTargetsInput{Rule: w.name, Ids: []string{"queue"}}))
	must(bus.DeleteRule(ctx, &eventbridge.DeleteRuleInput{Name: w.name}))

	must(client.DeleteQueue(ctx, &queues.DeleteQueueInput{QueueUrl: url}))
	w.refused("QueueDoesNotExist")(client.GetQueueUrl(ctx, &queues.GetQueueUrlInput{QueueName: w.name}))
	w.refused("QueueDeletedRecently")(create("300"))
	w.is("0 0", w.count("sqs:"), w.count("events:"))
}
