package ec2

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"
	"github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"
	"golang.org/x/sync/errgroup"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/aws"
	"github.com/strake-k8s/strake/internal/provider/aws/vpc"
	"github.com/strake-k8s/strake/internal/wait"
)

const (
	apiBalancer = "kubernetes-api"
	crossZone   = "load_balancing.cross_zone.enabled"
)

// forward is a load balancer that the cluster needs.
type forward struct {
	name             string
	port, targetPort int
	admits           []vpc.Rule
	subnets          []vpc.Subnet
	internal         bool
}

// balancer is one that exists.
type balancer struct {
	vpc.Balancer
	listeners []types.Listener
	crossZone bool
}

func balancerAddress(name string) engine.Address { return engine.At("load-balancer", name) }

func (b *balancer) endpoint() string {
	if len(b.listeners) == 0 {
		return sdk.ToString(b.DNSName)
	}
	return net.JoinHostPort(sdk.ToString(b.DNSName), strconv.Itoa(int(sdk.ToInt32(b.listeners[0].Port))))
}

func (b *balancer) active() bool {
	return b.State != nil && b.State.Code == types.LoadBalancerStateEnumActive
}

func (c *cloud) endpoint() string {
	if b := c.seen.balancers[balancerAddress(apiBalancer)]; b != nil && b.active() && len(b.listeners) > 0 {
		return b.endpoint()
	}
	return ""
}

// balancesAPI reports whether the API has a load balancer.
func (c *cloud) balancesAPI() bool {
	planes := 0
	for _, pool := range c.file.Pools {
		if pool.Role == v1.RoleControlPlane {
			planes += len(pool.Nodes) + sdk.ToInt(pool.Count)
		}
	}
	return planes > 1 && len(c.file.Access.API) > 0
}

func (p *planner) forwards(wants []*want, subnets []vpc.Subnet) (all []forward) {
	if p.balancesAPI() {
		all = append(all, forward{name: apiBalancer, port: config.APIPort, targetPort: config.APIPort, admits: vpc.Port(config.APIPort, p.file.Access.API)})
	}
	for _, name := range sorted(p.file.LoadBalancers) {
		all = append(all, forward{name: name, port: p.file.LoadBalancers[name].Port, targetPort: p.file.LoadBalancers[name].TargetPort})
	}
	var kept []forward
	for _, f := range all {
		targets := slices.DeleteFunc(slices.Clone(wants), func(w *want) bool { return !slices.Contains(w.balancers, f.name) })
		// A balancer with no targets is kept for its address, except in a destroy that leaves skipped nodes.
		if len(targets) == 0 && !slices.ContainsFunc(wants, func(w *want) bool { return !w.Skipped() }) {
			continue
		}
		if f.name != apiBalancer {
			f.admits = p.admitted(f, targets)
		}
		f.subnets, f.internal = p.balancerSubnets(f.name, targets, subnets)
		kept = append(kept, f)
	}
	return kept
}

// admitted returns the rules of a balancer: it lets in those whom its nodes' firewall lets in at the target port.
func (p *planner) admitted(f forward, targets []*want) (rules []vpc.Rule) {
	for _, w := range targets {
		for _, rule := range vpc.Rules(w.Firewall) {
			outer := vpc.Rule{Protocol: v1.TCP, First: f.port, Last: f.port, From: rule.From}
			if rule.Covers(vpc.Rule{Protocol: v1.TCP, First: f.targetPort, Last: f.targetPort, From: rule.From}) && !slices.Contains(rules, outer) {
				rules = append(rules, outer)
			}
		}
	}
	if len(rules) == 0 && len(targets) > 0 {
		p.Warnf("the load balancer %s admits nobody: give its nodes a firewall rule for port %d, whose sources it then admits", f.name, f.targetPort)
	}
	return rules
}

// balancerSubnets returns a public subnet in each zone that needs one. Where there is none, the balancer is internal.
func (c *cloud) balancerSubnets(name string, targets []*want, offered []vpc.Subnet) (subnets []vpc.Subnet, internal bool) {
	public := slices.DeleteFunc(slices.Clone(offered), func(s vpc.Subnet) bool { return s.Tier != vpc.Public })
	if c.settings.VPC == nil {
		return public, false
	}
	// The subnets that it has come first, since a zone's cannot be swapped.
	var candidates, homes []vpc.Subnet
	if have := c.seen.balancers[balancerAddress(name)]; have != nil {
		candidates, _ = c.network.Select(have.subnets())
		homes = slices.Clone(candidates)
	}
	for _, w := range targets {
		homes = append(homes, w.subnet)
	}
	if len(homes) == 0 {
		homes = slices.Concat(public, offered)[:1]
	}
	candidates = slices.Concat(candidates, public, homes)
	for _, internal = range []bool{false, true} {
		subnets = nil
		complete := true
		for _, home := range homes {
			i := slices.IndexFunc(candidates, func(s vpc.Subnet) bool { return s.Zone == home.Zone && (internal || s.Tier == vpc.Public) })
			if complete = complete && i >= 0; i >= 0 && !slices.Contains(subnets, candidates[i]) {
				subnets = append(subnets, candidates[i])
			}
		}
		if complete {
			break
		}
	}
	return subnets, internal
}

func (b *balancer) subnets() (ids []string) {
	for _, zone := range b.AvailabilityZones {
		ids = append(ids, sdk.ToString(zone.SubnetId))
	}
	return ids
}

func (c *cloud) readBalancers(ctx context.Context, seen *observed) error {
	client := c.session.ELB
	seen.balancers, seen.targets = map[engine.Address]*balancer{}, map[engine.Address]*targetGroup{}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for _, listed := range c.network.Balancers() {
		if !c.owner.Owns(listed.Tags) {
			continue
		}
		b := &balancer{Balancer: listed}
		seen.balancers[listed.Tags.Address()] = b
		group.Go(func() error {
			listeners, err := client.DescribeListeners(ctx, &elb.DescribeListenersInput{LoadBalancerArn: b.LoadBalancerArn})
			if err != nil {
				return aws.Gone(err)
			}
			b.listeners = listeners.Listeners
			attributes, err := client.DescribeLoadBalancerAttributes(ctx, &elb.DescribeLoadBalancerAttributesInput{LoadBalancerArn: b.LoadBalancerArn})
			b.crossZone = err == nil && slices.ContainsFunc(attributes.Attributes, func(a types.LoadBalancerAttribute) bool {
				return sdk.ToString(a.Key) == crossZone && sdk.ToString(a.Value) == "true"
			})
			return aws.Gone(err)
		})
	}
	for _, listed := range c.network.TargetGroups() {
		if c.owner.Owns(listed.Tags) {
			g := &targetGroup{TargetGroup: listed}
			seen.targets[listed.Tags.Address()] = g
			group.Go(func() error { return aws.Gone(c.readTargets(ctx, g)) })
		}
	}
	return group.Wait()
}

// elbName fits a name into ELB's 32 characters, which the whole region shares.
func (c *cloud) elbName(address engine.Address) string {
	readable := strings.TrimPrefix(c.file.Name+"-"+strings.ReplaceAll(address.Name(), "/", "-"), "internal-")
	return strings.TrimRight(readable[:min(len(readable), 25)], "-") + "-" + aws.Hash(6, c.file.Name, string(address))
}

// elbFix is one change to a balancer or a target group.
type elbFix struct {
	fields []engine.Field
	do     func(ctx context.Context, arn *string) error
}

func (c *cloud) retagELB(drift aws.TagChange) []elbFix {
	if drift.Empty() {
		return nil
	}
	return []elbFix{{drift.Fields, func(ctx context.Context, arn *string) error {
		return drift.Make(func(keys []string) error {
			return aws.Failed(c.session.ELB.RemoveTags(ctx, &elb.RemoveTagsInput{ResourceArns: []string{*arn}, TagKeys: keys}))
		}, func(tags aws.Tags) error { return c.session.TagELB(*arn)(ctx, tags) })
	}}}
}

// elbResource makes the object if arn is nil, and then does the fixes.
func (c *cloud) elbResource(address engine.Address, arn *string, fixes []elbFix, create func(context.Context, *engine.Step) (*string, error)) engine.Resource {
	r := engine.Resource{Address: address, Layer: engine.Infrastructure, Identity: sdk.ToString(arn)}
	for _, fix := range fixes {
		r.Fields = append(r.Fields, fix.fields...)
	}
	if arn == nil {
		r.Action = engine.Create
	} else if len(fixes) > 0 {
		r.Action, r.Reason = engine.Update, drifted
	}
	r.Up = aws.Refusable(func(ctx context.Context, step *engine.Step) (err error) {
		if arn == nil {
			err = c.session.Retry(ctx, func(ctx context.Context) (err error) {
				arn, err = create(ctx, step)
				return err
			}, "InvalidSecurityGroup") // ELB's word for a group that it does not know yet.
			if err == nil {
				err = c.checkCreated(ctx, *arn)
			}
		}
		for _, fix := range fixes {
			if err == nil {
				err = c.session.Retry(ctx, func(ctx context.Context) error { return fix.do(ctx, arn) })
			}
		}
		return err
	})
	return r
}

// checkCreated makes sure that what a create returned is the cluster's. Asked for a name that is taken by an object with
// the same settings, ELB returns that object and no error.
func (c *cloud) checkCreated(ctx context.Context, arn string) error {
	tags, err := c.session.NewTags(ctx, func(ctx context.Context) (aws.Tags, error) {
		out, err := c.session.ELB.DescribeTags(ctx, &elb.DescribeTagsInput{ResourceArns: []string{arn}})
		if err != nil || len(out.TagDescriptions) == 0 {
			return nil, err
		}
		return aws.FromELB(out.TagDescriptions[0].Tags), nil
	})
	if err != nil {
		return err
	}
	return c.owner.Adopt(arn, tags)
}

func (c *cloud) balancerResources(forwards []forward) (resources []engine.Resource) {
	wanted := map[engine.Address]bool{}
	for _, f := range forwards {
		resources = append(resources, c.targetResource(f), c.balancerResource(f))
		wanted[balancerAddress(f.name)], wanted[targetAddress(f.name, f.targetPort)] = true, true
	}
	for _, address := range sorted(c.seen.balancers) {
		if arn := *c.seen.balancers[address].LoadBalancerArn; !wanted[address] {
			resources = append(resources, deletion(address, arn, func(ctx context.Context, _ *engine.Step) error { return c.network.DeleteBalancer(ctx, arn) }))
		}
	}
	for _, address := range sorted(c.seen.targets) {
		if arn := *c.seen.targets[address].TargetGroupArn; !wanted[address] {
			r := deletion(address, arn, func(ctx context.Context, _ *engine.Step) error { return c.network.DeleteTargetGroup(ctx, arn) })
			name, _, _ := strings.Cut(address.Name(), "/")
			r.After = []engine.Address{balancerAddress(name)}
			resources = append(resources, r)
		}
	}
	return resources
}

func (c *cloud) balancerResource(f forward) engine.Resource {
	address, scheme := balancerAddress(f.name), types.LoadBalancerSchemeEnumInternetFacing
	if f.internal {
		scheme = types.LoadBalancerSchemeEnumInternal
	}
	old, tags := c.seen.balancers[address], c.owner.Tags(address)
	have, fixes := &balancer{}, []elbFix(nil)
	if old != nil && old.Scheme == scheme {
		have, fixes = old, slices.Concat(c.retagELB(old.Tags.Drift(tags)), c.attachmentFixes(f, old))
	}
	r := c.elbResource(address, have.LoadBalancerArn, append(fixes, c.servingFixes(f, have)...), func(ctx context.Context, step *engine.Step) (*string, error) {
		step.Note("waiting for it to be provisioned")
		out, err := c.session.ELB.CreateLoadBalancer(ctx, &elb.CreateLoadBalancerInput{
			Name: new(c.elbName(address)), Type: types.LoadBalancerTypeEnumNetwork, Scheme: scheme, Subnets: c.network.IDs(f.subnets),
			SecurityGroups: []string{c.network.GroupID(balancerGroup(f.name))}, Tags: tags.WithToken(step).ELB(),
		})
		if err != nil {
			return nil, err
		}
		return out.LoadBalancers[0].LoadBalancerArn, nil
	})
	r.Needs = []engine.Address{vpc.GroupAddress(balancerGroup(f.name)), targetAddress(f.name, f.targetPort)}
	for _, subnet := range f.subnets {
		r.Needs = append(r.Needs, subnet.Address)
	}
	if old == nil {
		r.Fields = append(r.Fields, field("scheme", "", string(scheme)))
	} else if old != have {
		r.Diff = engine.Diff{
			Action: engine.Replace, Reason: "only some of its zones have a public subnet", Disruption: "its address changes",
			Fields: []engine.Field{field("scheme", string(old.Scheme), string(scheme))},
		}
		r.Down = func(ctx context.Context, _ *engine.Step) error {
			return c.network.DeleteBalancer(ctx, *old.LoadBalancerArn)
		}
	}
	return r
}

func (c *cloud) attachmentFixes(f forward, have *balancer) (fixes []elbFix) {
	if joined(have.subnets()) != joined(c.network.IDs(f.subnets)) {
		var names []string
		for _, subnet := range f.subnets {
			names = append(names, subnet.Address.Name())
		}
		fixes = append(fixes, elbFix{[]engine.Field{field("subnets", joined(have.subnets()), joined(names))}, func(ctx context.Context, arn *string) error {
			return aws.Failed(c.session.ELB.SetSubnets(ctx, &elb.SetSubnetsInput{LoadBalancerArn: arn, Subnets: c.network.IDs(f.subnets)}))
		}})
	}
	if group := balancerGroup(f.name); joined(have.SecurityGroups) != c.network.GroupID(group) {
		fixes = append(fixes, elbFix{[]engine.Field{field("securityGroups", joined(have.SecurityGroups), group)}, func(ctx context.Context, arn *string) error {
			return aws.Failed(c.session.ELB.SetSecurityGroups(ctx, &elb.SetSecurityGroupsInput{LoadBalancerArn: arn, SecurityGroups: []string{c.network.GroupID(group)}}))
		}})
	}
	return fixes
}

func (c *cloud) servingFixes(f forward, have *balancer) (fixes []elbFix) {
	client, target := c.session.ELB, targetAddress(f.name, f.targetPort)
	add := func(path, from, to string, do func(context.Context, *string) error) {
		fixes = append(fixes, elbFix{[]engine.Field{field(path, from, to)}, do})
	}
	actions := func() []types.Action {
		return []types.Action{{Type: types.ActionTypeEnumForward, TargetGroupArn: new(c.targetARN(target))}}
	}
	if !have.crossZone {
		add("crossZone", "", "true", func(ctx context.Context, arn *string) error {
			return aws.Failed(client.ModifyLoadBalancerAttributes(ctx, &elb.ModifyLoadBalancerAttributesInput{
				LoadBalancerArn: arn, Attributes: []types.LoadBalancerAttribute{{Key: new(crossZone), Value: new("true")}},
			}))
		})
	}
	listens := func(l types.Listener) bool { return int(sdk.ToInt32(l.Port)) == f.port }
	if !slices.ContainsFunc(have.listeners, listens) {
		add("port", "", strconv.Itoa(f.port), func(ctx context.Context, arn *string) error {
			return aws.Failed(client.CreateListener(ctx, &elb.CreateListenerInput{
				LoadBalancerArn: arn, Port: new(int32(f.port)), Protocol: types.ProtocolEnumTcp, DefaultActions: actions(),
			}))
		})
	}
	for _, l := range have.listeners {
		if !listens(l) {
			add("port", strconv.Itoa(int(sdk.ToInt32(l.Port))), "", func(ctx context.Context, _ *string) error {
				return aws.Gone(aws.Failed(client.DeleteListener(ctx, &elb.DeleteListenerInput{ListenerArn: l.ListenerArn})))
			})
		} else if l.Protocol != types.ProtocolEnumTcp || len(l.DefaultActions) != 1 || sdk.ToString(l.DefaultActions[0].TargetGroupArn) != c.targetARN(target) {
			add("forwardsTo", "", string(target), func(ctx context.Context, _ *string) error {
				return aws.Failed(client.ModifyListener(ctx, &elb.ModifyListenerInput{
					ListenerArn: l.ListenerArn, Protocol: types.ProtocolEnumTcp, DefaultActions: actions(),
				}))
			})
		}
	}
	if !have.active() {
		add("state", "", "active", c.awaitBalancer)
	}
	return fixes
}

func (c *cloud) awaitBalancer(ctx context.Context, arn *string) error {
	return c.session.Await(ctx, func(ctx context.Context) error {
		out, err := c.session.ELB.DescribeLoadBalancers(ctx, &elb.DescribeLoadBalancersInput{LoadBalancerArns: []string{*arn}})
		if err != nil {
			return err
		}
		for _, b := range out.LoadBalancers {
			switch b.State.Code {
			case types.LoadBalancerStateEnumActive:
				return nil
			case types.LoadBalancerStateEnumFailed:
				return wait.Final(fmt.Errorf("AWS could not provision it, so delete it and apply again: %s", sdk.ToString(b.State.Reason)))
			}
		}
		return errors.New("it is not active yet")
	})
}
