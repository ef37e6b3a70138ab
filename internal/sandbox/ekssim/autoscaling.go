package ekssim

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/sandbox/awssim"
)

// group is an Auto Scaling group.
type group struct {
	name, arn string
	created   time.Time
	size      size
	subnets   []string
	template  templateRef
	tags      tags
	// propagated holds the tags that go on its instances.
	propagated map[string]bool
	members    []*member
	deleting   bool
	// pinned is set while the process AZRebalance is suspended.
	pinned bool
	// failure is why the last launch failed.
	failure string
	// owner is the managed node group that it belongs to, if any.
	owner *nodegroup
}

type size struct {
	Min     int `json:"minSize"`
	Max     int `json:"maxSize"`
	Desired int `json:"desiredSize"`
}

func invalidGroup(format string, args ...any) error {
	return refusal("ValidationError", format, args...)
}

func (r *region) newGroup(name string) *group {
	return &group{
		name: name, arn: r.arn("autoscaling", "autoScalingGroup:"+awssim.UUID()+":autoScalingGroupName", name),
		created: time.Now(), tags: tags{}, propagated: map[string]bool{},
	}
}

func (r *region) group(name string) (*group, error) {
	if g := r.groups[name]; g != nil {
		return g, nil
	}
	return nil, invalidGroup("AutoScalingGroup name not found - AutoScalingGroup '%s' not found", name)
}

// inGroup is for the calls that name a group.
func inGroup(handle func(*request, *group) (any, error)) handler {
	return func(r *request) (any, error) {
		g, err := r.group(r.params.Str("AutoScalingGroupName"))
		if err != nil {
			return nil, err
		}
		return handle(r, g)
	}
}

// configure takes what a request sets, or nothing if any of it is wrong.
func (r *request) configure(g *group) error {
	p, next := r.params, *g
	for name := range flatten(p) {
		if name, _, _ = strings.Cut(name, "."); !slices.Contains(strings.Fields(`Action Version AutoScalingGroupName MinSize MaxSize
			DesiredCapacity VPCZoneIdentifier LaunchTemplate Tags HonorCooldown`), name) {
			return invalidGroup("the simulator does not model the parameter %s", name)
		}
	}
	s := &next.size
	s.Min, s.Max = p.IntOr("MinSize", s.Min), p.IntOr("MaxSize", s.Max)
	s.Desired = p.IntOr("DesiredCapacity", min(max(s.Desired, s.Min), s.Max))
	if s.Min < 0 || s.Desired < s.Min || s.Desired > s.Max {
		return invalidGroup("Desired capacity:%d must be between the specified min size:%d and max size:%d", s.Desired, s.Min, s.Max)
	}
	if p.Has("VPCZoneIdentifier") || g.subnets == nil {
		next.subnets = strings.Split(p.Str("VPCZoneIdentifier"), ",")
		if _, err := r.subnetsIn("", next.subnets); err != nil {
			return invalidGroup("The subnets in VPCZoneIdentifier must exist, and be in one VPC: %v", err)
		}
	}
	if t := p.At("LaunchTemplate"); t != nil || g.template.ID == "" {
		asked := templateRef{t.Str("LaunchTemplateId"), t.Str("LaunchTemplateName"), cmp.Or(t.Str("Version"), "$Default")}
		found, data, err := r.findTemplate(asked)
		if err == nil {
			err = r.launchable(data, r.aws.Subnet(next.subnets[0]).VPC)
		}
		if err != nil {
			return invalidGroup("You must use a valid fully-formed launch template. %v", err)
		}
		next.template = templateRef{found.ID, found.Name, asked.Version}
	}
	*g = next
	return nil
}

func (g *group) tag(items []*awssim.Params) error {
	for _, item := range items {
		key := item.Str("Key")
		all, err := g.tags.with(tags{key: item.Str("Value")}, "ValidationError")
		if err != nil {
			return err
		}
		g.tags, g.propagated[key] = all, item.BoolOr("PropagateAtLaunch", true)
	}
	return nil
}

func createGroup(r *request) (any, error) {
	g := r.newGroup(r.params.Str("AutoScalingGroupName"))
	if old := r.groups[g.name]; old != nil && old.deleting {
		return nil, refusal("AlreadyExists", "AutoScalingGroup by this name already exists - A group with the name %s is pending delete.", g.name)
	} else if old != nil {
		return nil, refusal("AlreadyExists", "AutoScalingGroup by this name already exists - A group with the name %s already exists", g.name)
	}
	if err := cmp.Or(r.configure(g), g.tag(r.params.List("Tags"))); err != nil {
		return nil, err
	}
	r.groups[g.name] = g
	r.scale(g)
	return nil, nil
}

func updateGroup(r *request, g *group) (any, error) {
	if g.deleting {
		return nil, invalidGroup("AutoScalingGroup %s is pending delete.", g.name)
	}
	err := r.configure(g)
	if g.owner != nil {
		g.owner.Size = g.size
	}
	r.scale(g)
	return nil, err
}

// suspendProcesses knows only the one that ends instances by itself.
func suspendProcesses(r *request, g *group) (any, error) {
	if !slices.Equal(r.params.Strings("ScalingProcesses"), []string{"AZRebalance"}) {
		return nil, invalidGroup("the simulator models only the process AZRebalance")
	}
	g.pinned = r.params.Str("Action") == "SuspendProcesses"
	return nil, nil
}

func deleteGroup(r *request, g *group) (any, error) {
	if len(g.members) > 0 && !r.params.Bool("ForceDelete") {
		return nil, refusal("ResourceInUse", "You cannot delete an AutoScalingGroup while there are instances still in the group.")
	}
	g.deleting, g.size = true, size{}
	r.scale(g)
	return nil, nil
}

func terminateInGroup(r *request) (any, error) {
	for _, g := range r.groups {
		for _, m := range g.live() {
			if m.id != r.params.Str("InstanceId") {
				continue
			}
			if r.params.Bool("ShouldDecrementDesiredCapacity") {
				if g.size.Desired == g.size.Min {
					return nil, invalidGroup("Currently, desiredSize equals minSize (%d). Terminating instance without replacement will violate group's min size constraint.", g.size.Min)
				}
				if g.size.Desired--; g.owner != nil {
					g.owner.Size = g.size
				}
			}
			r.retire(g, m)
			r.scale(g)
			return awssim.XML{"Activity": g.activity("InProgress", "")}, nil
		}
	}
	return nil, invalidGroup("Instance Id not found - No managed instance found for instance ID: %s", r.params.Str("InstanceId"))
}

func (g *group) activity(status, message string) awssim.XML {
	return awssim.XML{
		"ActivityId": awssim.UUID(), "AutoScalingGroupName": g.name, "StatusCode": status, "StatusMessage": message,
		"StartTime": awssim.Timestamp(time.Now()),
	}
}

// describeActivities shows only a launch that is failing now.
func describeActivities(_ *request, g *group) (any, error) {
	var all []awssim.XML
	if g.failure != "" {
		all = append(all, g.activity("Failed", g.failure))
	}
	return awssim.XML{"Activities>member": all}, nil
}

func setGroupTags(r *request) (any, error) {
	for _, item := range r.params.List("Tags") {
		g, err := r.taggedGroup(item)
		if err == nil {
			err = g.tag([]*awssim.Params{item})
		}
		if err != nil {
			return nil, err
		}
		if !item.Has("PropagateAtLaunch") {
			return nil, invalidGroup("Incomplete tags information for these tags: PropagateAtLaunch is required")
		}
	}
	return nil, nil
}

func deleteGroupTags(r *request) (any, error) {
	for _, item := range r.params.List("Tags") {
		g, err := r.taggedGroup(item)
		if err != nil {
			return nil, err
		}
		delete(g.tags, item.Str("Key"))
	}
	return nil, nil
}

func (r *region) taggedGroup(item *awssim.Params) (*group, error) {
	if item.Str("ResourceType") != "auto-scaling-group" {
		return nil, invalidGroup("Incomplete tags information for these tags: ResourceType must be auto-scaling-group")
	}
	return r.group(item.Str("ResourceId"))
}

func (g *group) matches(filter *awssim.Params) (bool, error) {
	var have []string
	switch name := filter.Str("Name"); {
	case name == "tag-key":
		have = keys(g.tags)
	case name == "tag-value":
		have = slices.Collect(maps.Values(g.tags))
	case strings.HasPrefix(name, "tag:"):
		if value, found := g.tags[name[len("tag:"):]]; found {
			have = []string{value}
		}
	default:
		return false, invalidGroup("The filter name %s is not valid", name)
	}
	return slices.ContainsFunc(filter.Strings("Values"), func(value string) bool { return slices.Contains(have, value) }), nil
}

func describeGroups(r *request) (any, error) {
	var all []awssim.XML
	names := r.params.Strings("AutoScalingGroupNames")
	for _, g := range values(r.groups) {
		shown := slices.Contains(names, g.name) || names == nil && r.sandbox.Listed(g.created)
		for _, filter := range r.params.List("Filters") {
			matches, err := g.matches(filter)
			if err != nil {
				return nil, err
			}
			shown = shown && matches
		}
		if shown {
			all = append(all, g.describe())
		}
	}
	some, next, err := page(r.Sim, all, r.params.Str("NextToken"), r.params.IntOr("MaxRecords", 50))
	return awssim.XML{"AutoScalingGroups>member": some, "NextToken": next}, err
}

func (g *group) describe() awssim.XML {
	var instances, described []awssim.XML
	for _, m := range g.members {
		instances = append(instances, awssim.XML{
			"InstanceId": m.id, "InstanceType": m.instanceType, "AvailabilityZone": m.zone, "LifecycleState": m.state,
			"HealthStatus": "Healthy", "ProtectedFromScaleIn": false, "LaunchTemplate": m.template.describe(),
		})
	}
	for _, key := range keys(g.tags) {
		described = append(described, awssim.XML{
			"Key": key, "Value": []string{g.tags[key]}, "PropagateAtLaunch": g.propagated[key], "ResourceId": g.name, "ResourceType": "auto-scaling-group",
		})
	}
	x := awssim.XML{
		"AutoScalingGroupName": g.name, "AutoScalingGroupARN": g.arn, "CreatedTime": awssim.Timestamp(g.created),
		"MinSize": g.size.Min, "MaxSize": g.size.Max, "DesiredCapacity": g.size.Desired, "DefaultCooldown": 300, "HealthCheckType": "EC2",
		"VPCZoneIdentifier": strings.Join(g.subnets, ","), "LaunchTemplate": g.template.describe(),
		"Instances>member": instances, "Tags>member": described,
	}
	if g.pinned {
		x["SuspendedProcesses>member"] = awssim.XML{"ProcessName": "AZRebalance"}
	}
	if g.deleting {
		x["Status"] = "Delete in progress"
	}
	return x
}
