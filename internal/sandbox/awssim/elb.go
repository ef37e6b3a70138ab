package awssim

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

const elbName = "elasticloadbalancing"

func (sim *Sim) elbService() Service {
	actions := map[string]Action{
		"AddTags":      {Do: (*Call).tagBalancers, Needs: "ResourceArns Tags"},
		"RemoveTags":   {Do: (*Call).tagBalancers, Needs: "ResourceArns TagKeys"},
		"DescribeTags": {Do: (*Call).tagBalancers, Needs: "ResourceArns"},
	}
	for _, more := range []map[string]Action{balancerActions(), targetActions(), listenerActions()} {
		maps.Copy(actions, more)
	}
	return Service{Name: elbName, Protocol: Query, Actions: actions, Versions: map[string]map[string]Action{ClassicVersion: classicActions()}, Access: sim.elbAccess}
}

func (r *Region) elbARN(path ...string) string {
	return "arn:aws:elasticloadbalancing:" + r.Name + ":" + Account + ":" + strings.Join(path, "/")
}

func (sim *Sim) elbAccess(c *Call) (needed []Access) {
	p := c.Params
	arns := append(p.Strings("ResourceArns"), p.Str("ListenerArn")+p.Str("LoadBalancerArn")+p.Str("TargetGroupArn"))
	isClassic := p.Str("Version") == ClassicVersion
	if isClassic {
		arns = c.classicARNs()
	}
	switch {
	case strings.HasPrefix(c.Action, "Describe"):
		return []Access{{}}
	case c.Action == "CreateLoadBalancer":
		if !isClassic {
			arns = []string{c.elbARN("loadbalancer", balancerKind(p.Str("Type")), p.Str("Name"), "*")}
		}
		if needed = sim.LinkedRole(elbName + ".amazonaws.com"); needed != nil {
			// Until the service has its role, it looks at the network as the caller.
			needed = append(needed, Access{Action: "ec2:DescribeAccountAttributes"}, Access{Action: "ec2:DescribeInternetGateways"},
				Access{Action: "ec2:GetSecurityGroupsForVpc"})
		}
	case c.Action == "CreateTargetGroup":
		arns = []string{c.elbARN("targetgroup", p.Str("Name"), "*")}
	}
	for _, arn := range slices.DeleteFunc(arns, func(arn string) bool { return arn == "" }) {
		own := Access{Resource: arn, RequestTags: p.Tags("Tags")}
		if o := c.objects[arn]; o != nil {
			own.ResourceTags = o.Tags
		} else {
			own.absent = !strings.HasSuffix(arn, "*") && c.Action != "CreateLoadBalancer"
		}
		needed = append(needed, own)
		if strings.HasPrefix(c.Action, "Create") && len(own.RequestTags) > 0 {
			own.Action, own.Keys = elbName+":AddTags", map[string][]string{elbName + ":CreateAction": {c.Action}}
			own.Resource, own.ResourceTags = strings.Replace(arn, ":loadbalancer/", ":listener/", 1)+"/*", nil
			if c.Action != "CreateListener" {
				own.Resource = arn
			}
			needed = append(needed, own)
		}
	}
	return needed
}

// byARN returns an object as a call sees it.
func byARN[T row](c *Call, t *table[T], arn string) (none T, err error) {
	if item, ok := t.byID[arn]; ok && c.sees(item.base()) {
		return item, nil
	}
	if !strings.HasPrefix(arn, "arn:aws:elasticloadbalancing:") {
		return none, refuse("ValidationError", "'%s' is not a valid ARN", arn)
	}
	return none, refuse(t.absent, "'%s' not found", arn)
}

// describeELB answers a Describe call that may name objects by ARN or by name.
func describeELB[T row](c *Call, t *table[T], set, arnParam string, name func(T) string, keep func(T) bool) (any, error) {
	arns, names := c.Params.Strings(arnParam), c.Params.Strings("Names")
	if len(arns)+len(names) > 20 || arns != nil && names != nil {
		return nil, refuse("ValidationError", "Give either names or ARNs, and at most 20")
	}
	found := t.where(func(item T) bool {
		o := item.base()
		return c.sees(o) && keep(item) && (arns == nil || slices.Contains(arns, o.id)) && (names == nil || slices.Contains(names, name(item)))
	})
	if len(found) < len(arns)+len(names) {
		return nil, refuse(t.absent, "One or more %ss not found", strings.ReplaceAll(t.name, "-", " "))
	}
	page, next, err := markerPage(c, found, c.Params.IntOr("PageSize", 400), 400)
	return XML{set + ">member": page, "NextMarker": next}, err
}

var elbNamePattern = regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9-]{0,30}[a-zA-Z0-9])?$`)

// checkNew checks the name, if there is one, and the tags of something new.
func (c *Call) checkNew() error {
	if name := c.Params.Str("Name") + c.Params.Str("LoadBalancerName"); name != "" && (!elbNamePattern.MatchString(name) || strings.HasPrefix(name, "internal-")) {
		return refuse("ValidationError", "The name '%s' must have at most 32 letters, digits and hyphens, and no hyphen at either end", name)
	}
	tags := c.Params.Tags("Tags")
	return firstError(tags.checkPlain(c.internal), tags.fit("TooManyTags"))
}

// tagBalancers adds, removes or lists the tags of load balancers, target groups and listeners.
func (c *Call) tagBalancers() (any, error) {
	arns, added := c.Params.Strings("ResourceArns"), c.Params.Tags("Tags")
	if len(arns) > 20 || len(arns) > 1 && mutates(c.Action) {
		return nil, refuse("ValidationError", "Tags can be read from 20 resources at a time, and changed on one")
	}
	var shown []XML
	for _, arn := range arns {
		o := c.objects[arn]
		switch {
		case o != nil && c.sees(o):
		case strings.Contains(arn, ":targetgroup/"):
			return nil, refuse(c.targetGroups.absent, "'%s' not found", arn)
		case strings.Contains(arn, ":listener/"):
			return nil, refuse(c.listeners.absent, "'%s' not found", arn)
		default:
			return nil, refuse(c.loadBalancers.absent, "'%s' not found", arn)
		}
		if err := firstError(added.checkPlain(c.internal), o.Tags.with(added).fit("TooManyTags")); err != nil {
			return nil, err
		}
		maps.Copy(o.Tags, added)
		for _, key := range c.Params.Strings("TagKeys") {
			delete(o.Tags, key)
		}
		shown = append(shown, XML{"ResourceArn": arn, "Tags": o.Tags.Members()})
	}
	return XML{"TagDescriptions>member": shown}, nil
}

// attributes lists a resource's attributes, after making the changes that the call has.
func (c *Call) attributes(all Tags) (any, error) {
	changes := c.Params.Tags("Attributes")
	for key, value := range changes {
		old, known := all[key]
		if isFlag := old == "true" || old == "false"; !known || isFlag && value != "true" && value != "false" {
			return nil, refuse("ValidationError", "The attribute '%s' is not recognized, or cannot be '%s'", key, value)
		}
	}
	maps.Copy(all, changes)
	return XML{"Attributes": all.Members()}, nil
}
