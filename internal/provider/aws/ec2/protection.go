package ec2

import (
	"context"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"golang.org/x/sync/errgroup"

	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/aws"
)

// Protect sets or removes the tag of `protect`. EC2's own two flags are the rest of this file.
func (c *cloud) Protect(ctx context.Context, described provider.Machine, protected bool) error {
	change := aws.TagChange{Remove: []string{tagProtect}}
	if protected {
		change = aws.TagChange{Set: aws.Tags{tagProtect: "true"}}
	}
	return c.session.Retag(ctx, change, described.ID)
}

// readFlags reads each protection that the file speaks of. No listing shows them, so each takes a call.
func (c *cloud) readFlags(ctx context.Context, seen *observed) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	read := func(m *machine, attribute types.InstanceAttributeName, into **bool) {
		group.Go(func() error {
			out, err := c.session.EC2.DescribeInstanceAttribute(ctx, &ec2.DescribeInstanceAttributeInput{InstanceId: m.InstanceId, Attribute: attribute})
			if err != nil {
				return aws.Gone(err)
			}
			flag := out.DisableApiTermination
			if attribute == types.InstanceAttributeNameDisableApiStop {
				flag = out.DisableApiStop
			}
			*into = new(flag != nil && is(flag.Value))
			return nil
		})
	}
	for _, node := range c.file.Nodes {
		for _, m := range seen.byNode[node.Name] {
			if node.EC2.StopProtection != nil {
				read(m, types.InstanceAttributeNameDisableApiStop, &m.noStop)
			}
			if node.EC2.TerminationProtection != nil {
				read(m, types.InstanceAttributeNameDisableApiTermination, &m.noTermination)
			}
		}
	}
	return group.Wait()
}

func (c *cloud) protectionFixes(w *want, m *machine) []fix {
	stop, termination := is(w.EC2.StopProtection), is(w.EC2.TerminationProtection)
	have := m.tags[tagProtection]
	if have == w.protection() {
		have = protectionName(stop && !isNot(m.noStop), termination && !isNot(m.noTermination))
	}
	if have == w.protection() {
		return nil
	}
	// A flag that Strake neither set nor is asked to set stays as it is.
	flag := func(kind string, wanted bool) *bool {
		if wanted || m.guarded(kind) {
			return &wanted
		}
		return nil
	}
	return []fix{online(field("protection", have, w.protection()), func(ctx context.Context) error {
		return c.protect(ctx, m, flag("stop", stop), flag("termination", termination))
	})}
}

// warnOfForeignFlags names the flags that the file has as false, and that someone else has set.
func (p *planner) warnOfForeignFlags(w *want, m *machine) {
	warn := func(kind string, wanted, have *bool) {
		if isNot(wanted) && is(have) && !m.guarded(kind) {
			p.Warnf("%s has %s protection, which Strake did not set and so does not lift: lift it in EC2, or set ec2.%[2]sProtection", w.Name, kind)
		}
	}
	warn("stop", w.EC2.StopProtection, m.noStop)
	warn("termination", w.EC2.TerminationProtection, m.noTermination)
}

// changing begins the value of tagProtection while the flags named after it may be either way. Alone, it stands for both.
const changing = "changing"

func (w *want) protection() string {
	return protectionName(is(w.EC2.StopProtection), is(w.EC2.TerminationProtection))
}

func protectionName(stop, termination bool) string {
	return map[[2]bool]string{
		{false, false}: "none", {true, false}: "stop", {false, true}: "termination", {true, true}: "stop,termination",
	}[[2]bool{stop, termination}]
}

// guarded reports whether Strake may have set a protection: "stop" or "termination".
func (m *machine) guarded(kind string) bool {
	return strings.Contains(m.tags[tagProtection], kind) || m.tags[tagProtection] == changing
}

// protect sets the flags that are not nil. The machine's next retagging records them.
func (c *cloud) protect(ctx context.Context, m *machine, stop, termination *bool) error {
	if stop == nil && termination == nil {
		return nil
	}
	mark := changing
	if stop != nil || m.guarded("stop") {
		mark += " stop"
	}
	if termination != nil || m.guarded("termination") {
		mark += " termination"
	}
	if m.tags[tagProtection] != mark {
		if err := c.session.Retag(ctx, aws.TagChange{Set: aws.Tags{tagProtection: mark}}, m.id()); err != nil {
			return err
		}
		m.tags[tagProtection] = mark
	}
	if stop != nil {
		if err := c.modify(ctx, m, &ec2.ModifyInstanceAttributeInput{DisableApiStop: &types.AttributeBooleanValue{Value: stop}}); err != nil {
			return err
		}
	}
	if termination == nil {
		return nil
	}
	return c.modify(ctx, m, &ec2.ModifyInstanceAttributeInput{DisableApiTermination: &types.AttributeBooleanValue{Value: termination}})
}
