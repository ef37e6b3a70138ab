package awssim

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"time"
)

type targetGroup struct {
	object
	healthCheck

	ARN       string   `xml:"TargetGroupArn"`
	Name      string   `xml:"TargetGroupName"`
	Protocol  string   `xml:"Protocol"`
	Port      int      `xml:"Port"`
	VPC       string   `xml:"VpcId"`
	Type      string   `xml:"TargetType"`
	Balancers []string `xml:"LoadBalancerArns>member"`

	attributes Tags
	targets    []*target
}

type healthCheck struct {
	CheckProtocol string `xml:"HealthCheckProtocol"`
	CheckPort     string `xml:"HealthCheckPort"`
	CheckPath     string `xml:"HealthCheckPath,omitempty"`
	Interval      int    `xml:"HealthCheckIntervalSeconds"`
	Timeout       int    `xml:"HealthCheckTimeoutSeconds"`
	Healthy       int    `xml:"HealthyThresholdCount"`
	Unhealthy     int    `xml:"UnhealthyThresholdCount"`
}

type target struct {
	ID   string `xml:"Id"`
	Port int    `xml:"Port"`

	state string // initial, healthy or draining
}

func targetActions() map[string]Action {
	on := func(needs string, do func(*Call, *targetGroup) (any, error)) Action {
		return Action{Needs: "TargetGroupArn " + needs, Do: func(c *Call) (any, error) {
			g, err := byARN(c, c.targetGroups, c.Params.Str("TargetGroupArn"))
			if err != nil {
				return nil, err
			}
			return do(c, g)
		}}
	}
	attributes := func(c *Call, g *targetGroup) (any, error) { return c.attributes(g.attributes) }
	return map[string]Action{
		"CreateTargetGroup":             {Do: (*Call).createTargetGroup, Needs: "Name Protocol Port VpcId"},
		"DescribeTargetGroups":          {Do: (*Call).describeTargetGroups},
		"DeleteTargetGroup":             {Do: (*Call).deleteTargetGroup, Needs: "TargetGroupArn"},
		"ModifyTargetGroup":             on("", (*Call).modifyTargetGroup),
		"DescribeTargetGroupAttributes": on("", attributes),
		"ModifyTargetGroupAttributes":   on("Attributes", attributes),
		"RegisterTargets":               on("Targets", (*Call).registerTargets),
		"DeregisterTargets":             on("Targets", (*Call).deregisterTargets),
		"DescribeTargetHealth":          on("", (*Call).describeTargetHealth),
	}
}

func (h healthCheck) with(p *Params) (healthCheck, error) {
	h = healthCheck{
		cmp.Or(p.Str("HealthCheckProtocol"), h.CheckProtocol), cmp.Or(p.Str("HealthCheckPort"), h.CheckPort), cmp.Or(p.Str("HealthCheckPath"), h.CheckPath),
		p.IntOr("HealthCheckIntervalSeconds", h.Interval), p.IntOr("HealthCheckTimeoutSeconds", h.Timeout),
		p.IntOr("HealthyThresholdCount", h.Healthy), p.IntOr("UnhealthyThresholdCount", h.Unhealthy),
	}
	switch {
	case !slices.Contains([]string{"TCP", "HTTP", "HTTPS"}, h.CheckProtocol) || h.CheckProtocol == "TCP" && (p.Has("HealthCheckPath") || p.Has("Matcher")):
		return h, refuse("ValidationError", "A health check is by HTTP or HTTPS, or by TCP with no path and no matcher")
	case h.Interval < 5 || h.Interval > 300 || min(h.Healthy, h.Unhealthy) < 2 || max(h.Healthy, h.Unhealthy) > 10:
		return h, refuse("ValidationError", "A health check's interval is from 5 to 300 seconds, and its thresholds from 2 to 10")
	case p.Int("HealthCheckTimeoutSeconds") > h.Interval:
		return h, refuse("ValidationError", "Health check interval must be greater than or equal to the timeout.")
	}
	return h, nil
}

// createTargetGroup returns the group of that name if its settings are the same.
func (c *Call) createTargetGroup() (any, error) {
	p := c.Params
	check, err := healthCheck{"TCP", "traffic-port", "", 30, 10, 5, 2}.with(p)
	g := &targetGroup{
		healthCheck: check, Name: p.Str("Name"), Protocol: p.Str("Protocol"), Port: p.Int("Port"), VPC: p.Str("VpcId"),
		Type: cmp.Or(p.Str("TargetType"), "instance"),
	}
	_, noVPC := c.vpcs.from(c, "VpcId")
	old := c.targetGroups.first(func(o *targetGroup) bool { return o.Name == g.Name })
	switch err = firstError(c.checkNew(), err); {
	case err != nil:
		return nil, err
	case noVPC != nil:
		return nil, refuse("ValidationError", "The VPC ID '%s' is not found", g.VPC)
	case g.Port < 1 || g.Port > 65535 || !slices.Contains([]string{"TCP", "UDP", "TCP_UDP", "TLS", "HTTP", "HTTPS"}, g.Protocol):
		return nil, refuse("ValidationError", "The protocol '%s' or the port %d is not valid", g.Protocol, g.Port)
	case old != nil && old.Protocol == g.Protocol && old.Port == g.Port && old.VPC == g.VPC && old.Type == g.Type && old.healthCheck == check:
		return XML{"TargetGroups>member": old}, nil
	case old != nil:
		return nil, refuse("DuplicateTargetGroupName", "A target group with the same name '%s' exists, but with different settings", g.Name)
	}
	g.attributes = Tags{
		"preserve_client_ip.enabled": strconv.FormatBool(g.Type == "instance" || g.Protocol != "TCP"), "proxy_protocol_v2.enabled": "false",
		"deregistration_delay.timeout_seconds": "300", "deregistration_delay.connection_termination.enabled": "false", "stickiness.enabled": "false",
		"load_balancing.cross_zone.enabled": "use_load_balancer_configuration", "target_health_state.unhealthy.connection_termination.enabled": "true",
	}
	g.ARN = c.targetGroups.put(c.elbARN("targetgroup", g.Name, Hex(16)), g, p.Tags("Tags"))
	return XML{"TargetGroups>member": g}, nil
}

func (c *Call) modifyTargetGroup(g *targetGroup) (any, error) {
	check, err := g.with(c.Params)
	if err != nil {
		return nil, err
	}
	g.healthCheck = check
	return XML{"TargetGroups>member": g}, nil
}

func (c *Call) describeTargetGroups() (any, error) {
	arn := c.Params.Str("LoadBalancerArn")
	if _, err := byARN(c, c.loadBalancers, arn); arn != "" && err != nil {
		return nil, err
	}
	return describeELB(c, c.targetGroups, "TargetGroups", "TargetGroupArns",
		func(g *targetGroup) string { return g.Name }, func(g *targetGroup) bool { return arn == "" || slices.Contains(g.Balancers, arn) })
}

// deleteTargetGroup succeeds for a group that is not there.
func (c *Call) deleteTargetGroup() (any, error) {
	g := c.targetGroups.byID[c.Params.Str("TargetGroupArn")]
	if g != nil && g.Balancers != nil {
		return nil, refuse("ResourceInUse", "Target group '%s' is currently in use by a listener or a rule", g.ARN)
	}
	if g != nil {
		c.targetGroups.remove(g)
	}
	return nil, nil
}

// named returns the targets that a call names: those that the group has, and new ones with no state.
func (g *targetGroup) named(p *Params) (targets []*target) {
	have := map[target]*target{}
	for _, t := range g.targets {
		have[target{ID: t.ID, Port: t.Port}] = t
	}
	for _, item := range p.List("Targets") {
		key := target{ID: item.Str("Id"), Port: item.IntOr("Port", g.Port)}
		have[key] = cmp.Or(have[key], &key)
		targets = append(targets, have[key])
	}
	return targets
}

func (c *Call) checkTargetID(g *targetGroup, id string) error {
	if g.Type == "ip" {
		a, _ := netip.ParseAddr(id)
		if !a.IsPrivate() && !slices.ContainsFunc(cmp.Or(c.VPC(g.VPC), &VPC{}).Blocks, func(b block) bool { return b.CIDR.Contains(a) }) {
			return refuse("ValidationError", "The IP address '%s' is not within the VPC or a private range", id)
		}
		return nil
	}
	switch i, err := c.instances.find(c, id); {
	case err != nil || i.VPC != g.VPC:
		return refuse("InvalidTarget", "The following targets are not valid instances of the target group's VPC: '%s'", id)
	case !i.in(running):
		return refuse("InvalidTarget", "The following targets are not in a running state and cannot be registered: '%s'", id)
	}
	return nil
}

// mostTargets is a group's limit. A balancer that sends across zones has the limit of one zone.
func (r *Region) mostTargets(g *targetGroup) int {
	if g.Balancers != nil && r.loadBalancers.byID[g.Balancers[0]].attributes["load_balancing.cross_zone.enabled"] == "true" {
		return 500
	}
	return 1000
}

func (c *Call) registerTargets(g *targetGroup) (any, error) {
	targets := g.named(c.Params)
	for _, t := range targets {
		if err := c.checkTargetID(g, t.ID); err != nil {
			return nil, err
		}
	}
	if added := slices.DeleteFunc(slices.Clone(targets), func(t *target) bool { return t.state != "" }); len(g.targets)+len(added) > c.mostTargets(g) {
		return nil, refuse("TooManyTargets", "The maximum number of targets, %d, has been reached", c.mostTargets(g))
	}
	for _, t := range targets {
		if t.state == "" {
			g.targets = append(g.targets, t)
		} else if t.state != "draining" {
			continue
		}
		t.state = "initial"
		c.After(90*time.Second, func() {
			if t.state == "initial" {
				t.state = "healthy"
			}
		})
	}
	return nil, nil
}

// deregisterTargets passes over targets that are not registered.
func (c *Call) deregisterTargets(g *targetGroup) (any, error) {
	for _, t := range g.named(c.Params) {
		t.state = "draining"
	}
	seconds, _ := strconv.Atoi(g.attributes["deregistration_delay.timeout_seconds"])
	c.After(time.Duration(seconds)*time.Second, func() {
		g.targets = slices.DeleteFunc(g.targets, func(t *target) bool { return t.state == "draining" })
	})
	return nil, nil
}

// locate returns a target's zone, if it has one, and its address, if it runs.
func (r *Region) locate(t *target) (zone string, to netip.AddrPort) {
	a, _ := netip.ParseAddr(t.ID)
	if i := r.Instance(t.ID); i != nil && i.in(running) {
		zone, a = i.Zone, i.Interfaces[0].Address
	}
	return zone, netip.AddrPortFrom(a, uint16(t.Port))
}

func (c *Call) describeTargetHealth(g *targetGroup) (any, error) {
	targets := g.named(c.Params)
	if targets == nil {
		targets = g.targets
	}
	var shown []XML
	for _, t := range targets {
		state, reason := c.health(g, t)
		shown = append(shown, XML{"Target": t, "TargetHealth": XML{"State": state, "Reason": reason}})
	}
	return XML{"TargetHealthDescriptions>member": shown}, nil
}

func (r *Region) health(g *targetGroup, t *target) (state, reason string) {
	zone, to := r.locate(t)
	switch {
	case t.state == "":
		return "unused", "Target.NotRegistered"
	case t.state == "draining":
		return t.state, "Target.DeregistrationInProgress"
	case !to.IsValid():
		return "unused", "Target.InvalidState"
	case g.Balancers == nil || !r.loadBalancers.byID[g.Balancers[0]].reaches(zone, to):
		return "unused", "Target.NotInUse"
	case t.state == "initial":
		return t.state, "Elb.InitialHealthChecking"
	case g.Protocol == "TCP" && !r.Sandbox.Machines.Healthy(r.loadBalancers.byID[g.Balancers[0]].machine(), to):
		return "unhealthy", "Target.FailedHealthChecks"
	}
	return t.state, ""
}
