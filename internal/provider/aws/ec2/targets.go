package ec2

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/aws"
	"github.com/strake-k8s/strake/internal/provider/aws/vpc"
)

const preserveClient = "preserve_client_ip.enabled"

// targetGroup is one that exists. Each machine registers itself, so no node waits for a balancer.
type targetGroup struct {
	vpc.TargetGroup
	// members are the ids of its targets, but for those in otherPort, which were registered by hand.
	members   []string
	otherPort []types.TargetDescription
	preserve  string
}

// targetAddress has the port in it, since a target group's cannot change.
func targetAddress(balancer string, port int) engine.Address {
	return engine.At("target-group", balancer, strconv.Itoa(port))
}

func (c *cloud) targetAddresses(w *want) (addresses []engine.Address) {
	for _, name := range w.balancers {
		if name != apiBalancer {
			addresses = append(addresses, targetAddress(name, c.file.LoadBalancers[name].TargetPort))
		} else if c.balancesAPI() {
			addresses = append(addresses, targetAddress(name, config.APIPort))
		}
	}
	return addresses
}

// targetARN returns "" until the group exists.
func (c *cloud) targetARN(address engine.Address) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if group := c.seen.targets[address]; group != nil {
		return *group.TargetGroupArn
	}
	return ""
}

func (c *cloud) readTargets(ctx context.Context, group *targetGroup) error {
	health, err := c.session.ELB.DescribeTargetHealth(ctx, &elb.DescribeTargetHealthInput{TargetGroupArn: group.TargetGroupArn})
	if err != nil {
		return err
	}
	for _, target := range health.TargetHealthDescriptions {
		switch port := target.Target.Port; {
		case target.TargetHealth != nil && target.TargetHealth.State == types.TargetHealthStateEnumDraining:
		case port != nil && *port != sdk.ToInt32(group.Port):
			group.otherPort = append(group.otherPort, *target.Target)
		default:
			group.members = append(group.members, *target.Target.Id)
		}
	}
	attributes, err := c.session.ELB.DescribeTargetGroupAttributes(ctx, &elb.DescribeTargetGroupAttributesInput{TargetGroupArn: group.TargetGroupArn})
	if err != nil {
		return err
	}
	for _, attribute := range attributes.Attributes {
		if sdk.ToString(attribute.Key) == preserveClient {
			group.preserve = sdk.ToString(attribute.Value)
		}
	}
	return nil
}

func (c *cloud) targetResource(f forward) engine.Resource {
	client, address := c.session.ELB, targetAddress(f.name, f.targetPort)
	have, tags := c.seen.targets[address], c.owner.Tags(address)
	var fixes []elbFix
	check := healthCheck()
	if have == nil {
		have = &targetGroup{}
	} else {
		fixes = append(c.retagELB(have.Tags.Drift(tags)), c.healthCheckFixes(have.TargetGroup.TargetGroup)...)
	}
	// With the client's address kept, a node that the balancer sends to itself gets no answer.
	if preserve := strconv.FormatBool(f.name != apiBalancer && !f.internal); have.preserve != preserve {
		fixes = append(fixes, elbFix{[]engine.Field{field("preserveClientIP", have.preserve, preserve)}, func(ctx context.Context, arn *string) error {
			return aws.Failed(client.ModifyTargetGroupAttributes(ctx, &elb.ModifyTargetGroupAttributesInput{
				TargetGroupArn: arn, Attributes: []types.TargetGroupAttribute{{Key: new(preserveClient), Value: &preserve}},
			}))
		}})
	}
	if foreign := slices.DeleteFunc(slices.Clone(have.members), func(id string) bool { return c.seen.byID[id] != nil }); len(foreign) > 0 {
		fixes = append(fixes, elbFix{[]engine.Field{field("targets", joined(foreign), "")}, func(ctx context.Context, arn *string) error {
			return c.deregister(ctx, *arn, targets(foreign...))
		}})
	}
	for _, target := range have.otherPort {
		fixes = append(fixes, elbFix{[]engine.Field{field("targets", fmt.Sprint(*target.Id, ":", *target.Port), "")}, func(ctx context.Context, arn *string) error {
			return c.deregister(ctx, *arn, []types.TargetDescription{target})
		}})
	}
	r := c.elbResource(address, have.TargetGroupArn, fixes, func(ctx context.Context, step *engine.Step) (*string, error) {
		out, err := client.CreateTargetGroup(ctx, &elb.CreateTargetGroupInput{
			Name: new(c.elbName(address)), VpcId: new(c.network.ID(vpc.Address)), Protocol: types.ProtocolEnumTcp, Port: new(int32(f.targetPort)),
			TargetType: types.TargetTypeEnumInstance, Tags: tags.WithToken(step).ELB(),
			HealthCheckProtocol: check.HealthCheckProtocol, HealthCheckPort: check.HealthCheckPort,
			HealthCheckIntervalSeconds: check.HealthCheckIntervalSeconds, HealthCheckTimeoutSeconds: check.HealthCheckTimeoutSeconds,
			HealthyThresholdCount: check.HealthyThresholdCount, UnhealthyThresholdCount: check.UnhealthyThresholdCount,
		})
		if err != nil {
			return nil, err
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.seen.targets[address] = &targetGroup{TargetGroup: vpc.TargetGroup{TargetGroup: out.TargetGroups[0]}}
		return out.TargetGroups[0].TargetGroupArn, nil
	})
	r.Needs = []engine.Address{vpc.Address}
	return r
}

// healthCheck returns a target group that has only the settings of Strake's health check.
func healthCheck() types.TargetGroup {
	return types.TargetGroup{
		HealthCheckProtocol: types.ProtocolEnumTcp, HealthCheckPort: new("traffic-port"), HealthCheckIntervalSeconds: new(int32(10)),
		HealthCheckTimeoutSeconds: new(int32(5)), HealthyThresholdCount: new(int32(2)), UnhealthyThresholdCount: new(int32(2)),
	}
}

func (c *cloud) healthCheckFixes(have types.TargetGroup) []elbFix {
	show := func(g types.TargetGroup) string {
		return fmt.Sprintf("%s at %s every %d s, timeout %d s, healthy after %d, unhealthy after %d", g.HealthCheckProtocol, sdk.ToString(g.HealthCheckPort),
			sdk.ToInt32(g.HealthCheckIntervalSeconds), sdk.ToInt32(g.HealthCheckTimeoutSeconds), sdk.ToInt32(g.HealthyThresholdCount), sdk.ToInt32(g.UnhealthyThresholdCount))
	}
	check := healthCheck()
	// The API does not promise to report the timeout.
	have.HealthCheckTimeoutSeconds = cmp.Or(have.HealthCheckTimeoutSeconds, check.HealthCheckTimeoutSeconds)
	if show(have) == show(check) {
		return nil
	}
	return []elbFix{{[]engine.Field{field("healthCheck", show(have), show(check))}, func(ctx context.Context, arn *string) error {
		return aws.Failed(c.session.ELB.ModifyTargetGroup(ctx, &elb.ModifyTargetGroupInput{
			TargetGroupArn: arn, HealthCheckProtocol: check.HealthCheckProtocol, HealthCheckPort: check.HealthCheckPort,
			HealthCheckIntervalSeconds: check.HealthCheckIntervalSeconds, HealthCheckTimeoutSeconds: check.HealthCheckTimeoutSeconds,
			HealthyThresholdCount: check.HealthyThresholdCount, UnhealthyThresholdCount: check.UnhealthyThresholdCount,
		}))
	}}}
}

func targets(ids ...string) []types.TargetDescription {
	all := make([]types.TargetDescription, len(ids))
	for i := range ids {
		all[i].Id = &ids[i]
	}
	return all
}

func (c *cloud) deregister(ctx context.Context, arn string, leaving []types.TargetDescription) error {
	_, err := c.session.ELB.DeregisterTargets(ctx, &elb.DeregisterTargetsInput{TargetGroupArn: &arn, Targets: leaving})
	return aws.Gone(aws.Ignore(err, "InvalidTarget"))
}

func (c *cloud) register(ctx context.Context, arn, id string) error {
	c.mu.Lock()
	together := c.registering[arn]
	if together == nil {
		together = newActionBatcher(c.session, func(ctx context.Context, ids []string) error {
			return aws.Failed(c.session.ELB.RegisterTargets(ctx, &elb.RegisterTargetsInput{TargetGroupArn: &arn, Targets: targets(ids...)}))
		})
		c.registering[arn] = together
	}
	c.mu.Unlock()
	return c.session.Retry(ctx, func(ctx context.Context) error {
		return aws.Failed(together.join(ctx, id))
	}, "InvalidTarget")
}

// targetFixes puts a machine into its node's target groups, and takes it out of the others that stay.
func (c *cloud) targetFixes(w *want, m *machine) (fixes []fix) {
	var wanted []string
	for _, address := range c.targetAddresses(w) {
		if wanted = append(wanted, c.targetARN(address)); !slices.Contains(m.targets, c.targetARN(address)) {
			fixes = append(fixes, online(field("targetOf", "", address.Name()), func(ctx context.Context) error {
				return c.register(ctx, c.targetARN(address), m.id())
			}))
		}
	}
	for _, name := range sorted(c.file.LoadBalancers) {
		address := targetAddress(name, c.file.LoadBalancers[name].TargetPort)
		if arn := c.targetARN(address); slices.Contains(m.targets, arn) && !slices.Contains(wanted, arn) {
			fixes = append(fixes, online(field("targetOf", address.Name(), ""), func(ctx context.Context) error { return c.deregister(ctx, arn, targets(m.id())) }))
		}
	}
	return fixes
}
