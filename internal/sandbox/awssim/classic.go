package awssim

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/sandbox"
)

// ClassicVersion is the Version of a request about classic load balancers. Their API shares its name with the newer one.
const ClassicVersion = "2012-06-01"

// classicBalancer is a classic load balancer. It has no policies, so neither TLS nor the PROXY protocol.
type classicBalancer struct {
	object

	Name      string            `xml:"LoadBalancerName"`
	DNS       string            `xml:"DNSName"`
	Created   string            `xml:"CreatedTime"`
	Scheme    string            `xml:"Scheme"`
	VPC       string            `xml:"VPCId"`
	Subnets   []string          `xml:"Subnets>member"`
	Groups    []string          `xml:"SecurityGroups>member"`
	Listeners []classicListener `xml:"ListenerDescriptions>member"`
	Instances []classicInstance `xml:"Instances>member"`
	Health    classicHealth     `xml:"HealthCheck"`

	attributes classicAttributes
	interfaces []*Interface
}

type classicInstance struct {
	ID string `xml:"InstanceId"`
}

// machine is its id in the sandbox, where a balancer with another address is another balancer.
func (b *classicBalancer) machine() string { return "elb-" + b.interfaces[0].ID }

func classicActions() map[string]Action {
	on := func(needs string, do func(*Call, *classicBalancer) (any, error)) Action {
		return Action{Needs: "LoadBalancerName " + needs, Do: func(c *Call) (any, error) {
			b, err := c.classic(c.Params.Str("LoadBalancerName"))
			if err != nil {
				return nil, err
			}
			return do(c, b)
		}}
	}
	return map[string]Action{
		"CreateLoadBalancer":                  {Do: (*Call).createClassic, Needs: "LoadBalancerName Listeners"},
		"DescribeLoadBalancers":               {Do: (*Call).describeClassics},
		"DeleteLoadBalancer":                  {Do: (*Call).deleteClassic, Needs: "LoadBalancerName"},
		"DescribeTags":                        {Do: (*Call).tagClassics, Needs: "LoadBalancerNames"},
		"AddTags":                             {Do: (*Call).tagClassics, Needs: "LoadBalancerNames Tags"},
		"DescribeLoadBalancerAttributes":      on("", (*Call).classicAttributes),
		"ModifyLoadBalancerAttributes":        on("LoadBalancerAttributes", (*Call).classicAttributes),
		"ConfigureHealthCheck":                on("HealthCheck", (*Call).configureClassicHealth),
		"CreateLoadBalancerListeners":         on("Listeners", (*Call).addClassicListeners),
		"DeleteLoadBalancerListeners":         on("LoadBalancerPorts", (*Call).deleteClassicListeners),
		"ApplySecurityGroupsToLoadBalancer":   on("SecurityGroups", (*Call).applyClassicGroups),
		"AttachLoadBalancerToSubnets":         on("Subnets", (*Call).attachClassic),
		"DetachLoadBalancerFromSubnets":       on("Subnets", (*Call).detachClassic),
		"RegisterInstancesWithLoadBalancer":   on("Instances", (*Call).registerClassic),
		"DeregisterInstancesFromLoadBalancer": on("Instances", (*Call).deregisterClassic),
	}
}

// classicARNs returns those of the load balancers that a call names.
func (c *Call) classicARNs() (arns []string) {
	for _, name := range append(c.Params.Strings("LoadBalancerNames"), c.Params.Str("LoadBalancerName")) {
		if name != "" {
			arns = append(arns, c.elbARN("loadbalancer", name))
		}
	}
	return arns
}

func (c *Call) classic(name string) (*classicBalancer, error) {
	if b := c.classics.byID[c.elbARN("loadbalancer", name)]; b != nil && c.sees(b.base()) {
		return b, nil
	}
	return nil, refuse(c.classics.absent, "There is no ACTIVE Load Balancer named '%s'", name)
}

func (c *Call) createClassic() (any, error) {
	p := c.Params
	b := &classicBalancer{
		Name: p.Str("LoadBalancerName"), Scheme: cmp.Or(p.Str("Scheme"), "internet-facing"), Created: now(),
		Groups: p.Strings("SecurityGroups"), attributes: classicAttributes{IdleTimeout: 60},
	}
	subnets, err := c.balancerSubnets(&loadBalancer{Scheme: b.Scheme})
	_, listenerErr := c.addClassicListeners(b)
	if err = firstError(c.checkNew(), err, listenerErr); err != nil {
		return nil, err
	}
	b.VPC = subnets[0].VPC
	groups, err := c.balancerGroups(b.VPC)
	arn := c.elbARN("loadbalancer", b.Name)
	switch old := c.classics.byID[arn]; {
	case err != nil:
		return nil, err
	case old != nil && old.Scheme == b.Scheme && slices.Equal(old.Subnets, p.Strings("Subnets")) && slices.Equal(old.Listeners, b.Listeners):
		return XML{"DNSName": old.DNS}, nil
	case old != nil:
		return nil, refuse("DuplicateLoadBalancerName", "Load Balancer named %s already exists and it is configured with different parameters.", b.Name)
	case len(c.classics.byID) >= classicQuota:
		return nil, refuse("TooManyLoadBalancers", "Exceeded quota of account %s", Account)
	}
	c.classics.put(arn, b, p.Tags("Tags"))
	b.DNS, b.Health = strings.ToLower(b.Name)+"-"+Hex(9)+"."+c.Name+".elb.sandbox.invalid", firstHealth(b.Listeners[0])
	for _, s := range subnets {
		c.extendClassic(b, s, groups)
	}
	c.linkRole(elbName + ".amazonaws.com")
	return XML{"DNSName": b.DNS}, nil
}

func (r *Region) extendClassic(b *classicBalancer, s *Subnet, groups []groupRef) {
	n := r.serviceInterface(s, "interface", "ELB "+b.Name, groups)
	if b.Scheme != "internal" {
		n.Public = &publicAddress{Address: r.Sandbox.PublicAddress(), Owner: "amazon-elb"}
	}
	b.Subnets, b.interfaces = append(b.Subnets, s.ID), append(b.interfaces, n)
}

func (c *Call) attachClassic(b *classicBalancer) (any, error) {
	subnets, err := c.balancerSubnets(&loadBalancer{Scheme: b.Scheme, VPC: b.VPC})
	if err != nil {
		return nil, err
	}
	subnets = slices.DeleteFunc(subnets, func(s *Subnet) bool { return slices.Contains(b.Subnets, s.ID) })
	if slices.ContainsFunc(subnets, func(s *Subnet) bool { return b.inZone(s.Zone) }) {
		return nil, refuse("InvalidConfigurationRequest", "ELB cannot be attached to multiple subnets in the same AZ.")
	}
	for _, s := range subnets {
		c.extendClassic(b, s, b.interfaces[0].Groups)
	}
	return XML{"Subnets>member": b.Subnets}, nil
}

func (c *Call) detachClassic(b *classicBalancer) (any, error) {
	leaves := func(subnet string) bool { return slices.Contains(c.Params.Strings("Subnets"), subnet) }
	staying, machine := slices.DeleteFunc(slices.Clone(b.Subnets), leaves), b.machine()
	if len(staying) == 0 {
		return nil, refuse("InvalidConfigurationRequest", "Requested configuration change for LoadBalancer %q is invalid because you attempted to detach all the subnets", b.Name)
	}
	for _, n := range b.interfaces {
		if leaves(n.Subnet) {
			c.retire(n)
		}
	}
	b.Subnets, b.interfaces = staying, slices.DeleteFunc(b.interfaces, func(n *Interface) bool { return leaves(n.Subnet) })
	if b.machine() != machine {
		c.Sandbox.Machines.RemoveBalancer(machine)
	}
	return XML{"Subnets>member": b.Subnets}, nil
}

func (b *classicBalancer) inZone(zone string) bool {
	return slices.ContainsFunc(b.interfaces, func(n *Interface) bool { return n.Zone == zone })
}

// classicQuota is AWS's default for a region.
const classicQuota = 20

func (c *Call) describeClassics() (any, error) {
	names := c.Params.Strings("LoadBalancerNames")
	for _, name := range names {
		if _, err := c.classic(name); err != nil {
			return nil, err
		}
	}
	found := c.classics.where(func(b *classicBalancer) bool {
		return c.sees(b.base()) && (names == nil || slices.Contains(names, b.Name))
	})
	page, next, err := markerPage(c, found, c.Params.IntOr("PageSize", 400), 400)
	return XML{"LoadBalancerDescriptions>member": page, "NextMarker": next}, err
}

// deleteClassic succeeds for a balancer that is not there.
func (c *Call) deleteClassic() (any, error) {
	if b := c.classics.byID[c.elbARN("loadbalancer", c.Params.Str("LoadBalancerName"))]; b != nil {
		for _, n := range b.interfaces {
			c.retire(n)
		}
		c.classics.remove(b)
		c.Sandbox.Machines.RemoveBalancer(b.machine())
	}
	return nil, nil
}

// tagClassics adds or lists tags.
func (c *Call) tagClassics() (any, error) {
	names, added := c.Params.Strings("LoadBalancerNames"), c.Params.Tags("Tags")
	if len(names) > 20 || len(names) > 1 && mutates(c.Action) {
		return nil, refuse("ValidationError", "Tags can be read from 20 load balancers at a time, and changed on one")
	}
	var shown []XML
	for _, name := range names {
		b, err := c.classic(name)
		if err != nil {
			return nil, err
		}
		if err := firstError(added.checkPlain(c.internal), b.Tags.with(added).fit("TooManyTags")); err != nil {
			return nil, err
		}
		maps.Copy(b.Tags, added)
		shown = append(shown, XML{"LoadBalancerName": name, "Tags": b.Tags.Members()})
	}
	return XML{"TagDescriptions>member": shown}, nil
}

func (c *Call) applyClassicGroups(b *classicBalancer) (any, error) {
	groups, err := c.balancerGroups(b.VPC)
	if err != nil {
		return nil, err
	}
	b.Groups = c.Params.Strings("SecurityGroups")
	for _, n := range b.interfaces {
		n.Groups = groups
	}
	return XML{"SecurityGroups>member": b.Groups}, nil
}

func (c *Call) registerClassic(b *classicBalancer) (any, error) {
	all := slices.Clone(b.Instances)
	for _, item := range c.Params.List("Instances") {
		named := classicInstance{item.Str("InstanceId")}
		if i := c.Instance(named.ID); i == nil || i.in(shuttingDown, terminated) || i.Interfaces[0].VPC != b.VPC {
			return nil, refuse("InvalidInstance", "EC2 instance %s is not in the same VPC as ELB.", named.ID)
		}
		if !slices.Contains(all, named) {
			all = append(all, named)
		}
	}
	b.Instances = all
	return XML{"Instances>member": all}, nil
}

func (c *Call) deregisterClassic(b *classicBalancer) (any, error) {
	for _, item := range c.Params.List("Instances") {
		b.Instances = slices.DeleteFunc(b.Instances, func(i classicInstance) bool { return i.ID == item.Str("InstanceId") })
	}
	return XML{"Instances>member": b.Instances}, nil
}

// classicMachine stands in the first of a load balancer's zones for all of them.
func (r *Region) classicMachine(b *classicBalancer) sandbox.Balancer {
	m := sandbox.Balancer{ID: b.machine(), Hostname: b.DNS, Interface: r.machineInterface(b.interfaces[0]), Listeners: map[uint16][]netip.AddrPort{}}
	for _, registered := range b.Instances {
		i := r.Instance(registered.ID)
		if i == nil || !i.in(running) || !b.inZone(i.Interfaces[0].Zone) {
			continue
		}
		for _, l := range b.Listeners {
			m.Listeners[uint16(l.Port)] = append(m.Listeners[uint16(l.Port)], netip.AddrPortFrom(i.Interfaces[0].Address, uint16(l.InstancePort)))
		}
	}
	return m
}
