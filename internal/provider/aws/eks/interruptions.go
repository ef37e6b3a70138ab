package eks

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eventbridge"
	eventtypes "github.com/aws/aws-sdk-go-v2/service/eventbridge/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	sqstypes "github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/aws"
	"github.com/strake-k8s/strake/internal/provider/aws/role"
)

const queueAddress engine.Address = "queue/karpenter"

// events are those that warn Karpenter of a node's end: the source and the type, by the name of the rule.
var events = map[string][2]string{
	"health":      {"aws.health", "AWS Health Event"},
	"spot":        {"aws.ec2", "EC2 Spot Instance Interruption Warning"},
	"rebalance":   {"aws.ec2", "EC2 Instance Rebalance Recommendation"},
	"state":       {"aws.ec2", "EC2 Instance State-change Notification"},
	"reservation": {"aws.ec2", "EC2 Capacity Reservation Instance Interruption Warning"},
}

// targetID names the queue among a rule's targets.
const targetID = "karpenter"

// queue is Karpenter's interruption queue, as SQS has it.
type queue struct {
	url        *string
	attributes map[string]string
	tags       aws.Tags
}

// eventRule is a rule as EventBridge has it.
type eventRule struct {
	eventtypes.Rule

	tags    aws.Tags
	targets []eventtypes.Target
}

func (f file) queueName() string { return f.shortName("karpenter") }

func (c *cloud) queueARN() string { return c.arn("sqs", c.queueName()) }

func noQueue(err error) bool {
	return aws.Is(err, "QueueDoesNotExist", "AWS.SimpleQueueService.NonExistentQueue")
}

// optionalService drops a refusal to read a service that only Karpenter needs, unless the file has it.
func (f file) optionalService(err error) error {
	if aws.Denied(err) && f.eks.Karpenter == nil {
		return nil
	}
	return err
}

func (c *cloud) readQueue(ctx context.Context, w *observed) error {
	found, err := c.queues.GetQueueUrl(ctx, &sqs.GetQueueUrlInput{QueueName: new(c.queueName())})
	if noQueue(err) {
		return nil
	} else if err != nil {
		return c.optionalService(err)
	}
	attributes, err := c.queues.GetQueueAttributes(ctx, &sqs.GetQueueAttributesInput{QueueUrl: found.QueueUrl, AttributeNames: []sqstypes.QueueAttributeName{"All"}})
	if err != nil {
		return err
	}
	tags, err := c.queues.ListQueueTags(ctx, &sqs.ListQueueTagsInput{QueueUrl: found.QueueUrl})
	if err != nil {
		return err
	}
	c.own(w, aws.Object{Name: "the queue " + c.queueName(), Tags: tags.Tags, Tag: c.tagQueue(found.QueueUrl)})
	w.queue = &queue{found.QueueUrl, attributes.Attributes, tags.Tags}
	return nil
}

func (c *cloud) tagQueue(url *string) aws.Tagger {
	return func(ctx context.Context, tags aws.Tags) error {
		if _, err := c.queues.TagQueue(ctx, &sqs.TagQueueInput{QueueUrl: url, Tags: tags}); !noQueue(err) {
			return err
		}
		return nil
	}
}

func (c *cloud) tagRule(arn *string) aws.Tagger {
	return func(ctx context.Context, tags aws.Tags) error {
		return aws.Failed(c.events.TagResource(ctx, &eventbridge.TagResourceInput{ResourceARN: arn, Tags: eventTags(tags)}))
	}
}

func (c *cloud) ruleTags(ctx context.Context, arn *string) (aws.Tags, error) {
	out, err := c.events.ListTagsForResource(ctx, &eventbridge.ListTagsForResourceInput{ResourceARN: arn})
	if err != nil {
		return nil, err
	}
	tags := aws.Tags{}
	for _, tag := range out.Tags {
		tags[sdk.ToString(tag.Key)] = sdk.ToString(tag.Value)
	}
	return tags, nil
}

// mayPutRule checks that a name is free or the cluster's, since PutRule overwrites whatever rule has it.
func (c *cloud) mayPutRule(ctx context.Context, name string) error {
	tags, err := c.ruleTags(ctx, new(c.arn("events", "rule/"+name)))
	if err != nil {
		return aws.Gone(err)
	}
	return c.mustOwn("the event rule "+name, tags)
}

func (c *cloud) readRules(ctx context.Context, w *observed) (err error) {
	listed, in := map[string]eventtypes.Rule{}, &eventbridge.ListRulesInput{NamePrefix: new(c.queueName() + "-")}
	for more := true; more; more = in.NextToken != nil {
		out, err := c.events.ListRules(ctx, in)
		if err != nil {
			return c.optionalService(err)
		}
		for _, rule := range out.Rules {
			listed[*rule.Name] = rule
		}
		in.NextToken = out.NextToken
	}
	w.rules, err = describeEach(ctx, sortedKeys(listed), func(ctx context.Context, name string) (*eventRule, error) {
		tags, err := c.ruleTags(ctx, listed[name].Arn)
		if err != nil {
			return nil, err
		}
		targets, err := c.events.ListTargetsByRule(ctx, &eventbridge.ListTargetsByRuleInput{Rule: &name})
		if err != nil {
			return nil, err
		}
		c.own(w, aws.Object{Name: "the event rule " + name, Tags: tags, Tag: c.tagRule(listed[name].Arn)})
		return &eventRule{listed[name], tags, targets.Targets}, nil
	})
	return err
}

func (c *cloud) queueAttributes() map[string]string {
	resource := []string{c.queueARN()}
	return map[string]string{
		"MessageRetentionPeriod": "300", "SqsManagedSseEnabled": "true",
		"Policy": role.Canonical(document(
			// A message makes Karpenter drain a node, so only the cluster's own rules may send one.
			statement{
				Principal: map[string][]string{"Service": {"events.amazonaws.com"}}, Action: []string{"sqs:SendMessage"}, Resource: resource,
				Condition: condition{"ArnLike": {"aws:SourceArn": {c.arn("events", "rule/"+c.queueName()+"-*")}}},
			},
			statement{
				Effect: "Deny", Principal: map[string][]string{"AWS": {"*"}}, Action: []string{"sqs:*"}, Resource: resource,
				Condition: condition{"Bool": {"aws:SecureTransport": {"false"}}},
			})),
	}
}

func (p *planner) interruptions(wanted bool) {
	r, seen := engine.Resource{Address: queueAddress}, p.seen.queue
	switch {
	case seen != nil && !p.owns(seen.tags):
		if wanted {
			p.refuse("the queue %s: %w", p.queueName(), errNotOurs)
		}
	case wanted && seen == nil:
		r.Diff, r.Up = creating(), p.createQueue
		p.add(r)
	case wanted:
		p.add(p.queueUpdate(seen))
	case seen != nil:
		r.Down = func(ctx context.Context, _ *engine.Step) error {
			if _, err := p.queues.DeleteQueue(ctx, &sqs.DeleteQueueInput{QueueUrl: seen.url}); !noQueue(err) {
				return err
			}
			return nil
		}
		p.remove(r)
	}
	for _, kind := range sortedKeys(events) {
		p.eventRule(kind, wanted)
	}
}

// createQueue first makes the account's role for spot instances, which Karpenter may not. It is shared, and stays.
func (c *cloud) createQueue(ctx context.Context, step *engine.Step) error {
	_, err := c.session.IAM.CreateServiceLinkedRole(ctx, &iam.CreateServiceLinkedRoleInput{AWSServiceName: new("spot.amazonaws.com")})
	if aws.Denied(err) {
		step.Note("not allowed to make the account's role for spot instances, which may well exist")
	} else if aws.Ignore(err, "InvalidInput") != nil {
		return err
	}
	return c.until(ctx, step, consistencyTimeout, func(ctx context.Context) error {
		out, err := c.queues.CreateQueue(ctx, &sqs.CreateQueueInput{QueueName: new(c.queueName()), Attributes: c.queueAttributes(), Tags: c.tags(queueAddress).WithToken(step)})
		if aws.Is(err, "QueueDeletedRecently", "AWS.SimpleQueueService.QueueDeletedRecently") {
			return pending{err}
		} else if err != nil {
			return err
		}
		// SQS answers with a queue that exists, if its attributes are the same.
		tags, err := c.session.NewTags(ctx, func(ctx context.Context) (aws.Tags, error) {
			found, err := c.queues.ListQueueTags(ctx, &sqs.ListQueueTagsInput{QueueUrl: out.QueueUrl})
			return cmp.Or(found, &sqs.ListQueueTagsOutput{}).Tags, err
		})
		if noQueue(err) {
			return pending{err}
		} else if err != nil {
			return err
		}
		return c.mustOwn("the queue "+c.queueName(), tags)
	})
}

func (c *cloud) queueUpdate(seen *queue) engine.Resource {
	want, have, drift := c.queueAttributes(), map[string]string{}, seen.tags.Drift(c.tags(queueAddress))
	for name := range want {
		have[name] = role.Canonical(seen.attributes[name])
	}
	return engine.Resource{Address: queueAddress, Diff: updating(append(engine.DifferMaps("", have, want), drift.Fields...)), Up: func(ctx context.Context, _ *engine.Step) error {
		if _, err := c.queues.SetQueueAttributes(ctx, &sqs.SetQueueAttributesInput{QueueUrl: seen.url, Attributes: want}); err != nil {
			return err
		}
		return drift.Make(func(keys []string) error {
			return aws.Failed(c.queues.UntagQueue(ctx, &sqs.UntagQueueInput{QueueUrl: seen.url, TagKeys: keys}))
		}, func(tags aws.Tags) error { return c.tagQueue(seen.url)(ctx, tags) })
	}}
}

func eventTags(tags aws.Tags) []eventtypes.Tag {
	return aws.List(tags, func(key, value *string) eventtypes.Tag { return eventtypes.Tag{Key: key, Value: value} })
}

func (p *planner) eventRule(kind string, wanted bool) {
	name := p.queueName() + "-" + kind
	r, seen := engine.Resource{Address: engine.At("event-rule", kind), Needs: []engine.Address{queueAddress}, Diff: creating()}, p.seen.rules[name]
	switch {
	case seen != nil && !p.owns(seen.tags):
		if wanted {
			p.refuse("the event rule %s: %w", name, errNotOurs)
		}
		return
	case !wanted:
		if seen != nil {
			r.Down = func(ctx context.Context, _ *engine.Step) error { return p.deleteRule(ctx, seen) }
			p.remove(r)
		}
		return
	}
	pattern, _ := json.Marshal(map[string][]string{"source": {events[kind][0]}, "detail-type": {events[kind][1]}}) // Text always encodes.
	var drift aws.TagChange
	if seen != nil {
		target := ""
		if at := slices.IndexFunc(seen.targets, func(t eventtypes.Target) bool { return *t.Id == targetID }); at >= 0 {
			target = sdk.ToString(seen.targets[at].Arn)
		}
		drift = seen.tags.Drift(p.tags(r.Address))
		r.Diff = updating(slices.Concat(engine.Differ("pattern", role.Canonical(sdk.ToString(seen.EventPattern)), role.Canonical(string(pattern))),
			engine.Differ("state", seen.State, eventtypes.RuleStateEnabled), engine.Differ("target", target, p.queueARN()), drift.Fields))
	}
	r.Up = func(ctx context.Context, step *engine.Step) error {
		if err := p.mayPutRule(ctx, name); err != nil {
			return err
		}
		in := &eventbridge.PutRuleInput{Name: &name, EventPattern: new(string(pattern)), State: eventtypes.RuleStateEnabled}
		if seen == nil {
			in.Tags = eventTags(p.tags(r.Address).WithToken(step))
		}
		rule, err := p.events.PutRule(ctx, in)
		if err != nil {
			return err
		}
		out, err := p.events.PutTargets(ctx, &eventbridge.PutTargetsInput{Rule: &name, Targets: []eventtypes.Target{{Id: new(targetID), Arn: new(p.queueARN())}}})
		if err != nil {
			return err
		}
		if len(out.FailedEntries) > 0 {
			return fmt.Errorf("EventBridge refuses the queue as a target: %s", sdk.ToString(out.FailedEntries[0].ErrorMessage))
		}
		return drift.Make(func(keys []string) error {
			return aws.Failed(p.events.UntagResource(ctx, &eventbridge.UntagResourceInput{ResourceARN: rule.RuleArn, TagKeys: keys}))
		}, func(tags aws.Tags) error { return p.tagRule(rule.RuleArn)(ctx, tags) })
	}
	p.add(r)
}

func (c *cloud) deleteRule(ctx context.Context, rule *eventRule) error {
	var ids []string
	for _, target := range rule.targets {
		ids = append(ids, *target.Id)
	}
	if len(ids) > 0 {
		if _, err := c.events.RemoveTargets(ctx, &eventbridge.RemoveTargetsInput{Rule: rule.Name, Ids: ids}); aws.Gone(err) != nil {
			return err
		}
	}
	return aws.Gone(aws.Failed(c.events.DeleteRule(ctx, &eventbridge.DeleteRuleInput{Name: rule.Name})))
}
