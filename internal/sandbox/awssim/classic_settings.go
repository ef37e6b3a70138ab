package awssim

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

type classicListener struct {
	Protocol         string `xml:"Listener>Protocol"`
	Port             int    `xml:"Listener>LoadBalancerPort"`
	InstanceProtocol string `xml:"Listener>InstanceProtocol"`
	InstancePort     int    `xml:"Listener>InstancePort"`
}

func (c *Call) addClassicListeners(b *classicBalancer) (any, error) {
	all := slices.Clone(b.Listeners)
	for _, p := range c.Params.List("Listeners") {
		l := classicListener{Protocol: strings.ToUpper(p.Str("Protocol")), Port: p.Int("LoadBalancerPort"), InstancePort: p.Int("InstancePort")}
		l.InstanceProtocol = cmp.Or(strings.ToUpper(p.Str("InstanceProtocol")), l.Protocol)
		switch {
		case l.Protocol == "HTTPS" || l.Protocol == "SSL":
			return nil, refuse("CertificateNotFound", "Server Certificate not found for the key: %s", p.Str("SSLCertificateId"))
		case l.Protocol != "TCP" && l.Protocol != "HTTP":
			return nil, refuse("UnsupportedProtocol", "The protocol %s is not one of HTTP, HTTPS, TCP and SSL", l.Protocol)
		case min(l.Port, l.InstancePort) < 1 || max(l.Port, l.InstancePort) > 65535:
			return nil, refuse("ValidationError", "A listener's ports must be from 1 to 65535")
		case slices.Contains(all, l):
		case slices.ContainsFunc(all, func(other classicListener) bool { return other.Port == l.Port }):
			return nil, refuse("DuplicateListener", "A listener already exists for %s with LoadBalancerPort %d, but with different settings", b.Name, l.Port)
		default:
			all = append(all, l)
		}
	}
	if len(all) == 0 {
		return nil, refuse("ValidationError", "At least one listener must be specified")
	}
	b.Listeners = all
	return nil, nil
}

func (c *Call) deleteClassicListeners(b *classicBalancer) (any, error) {
	ports := c.Params.Strings("LoadBalancerPorts")
	b.Listeners = slices.DeleteFunc(b.Listeners, func(l classicListener) bool { return slices.Contains(ports, strconv.Itoa(l.Port)) })
	return nil, nil
}

type classicHealth struct {
	Target                               string
	Interval, Timeout                    int
	HealthyThreshold, UnhealthyThreshold int
}

// firstHealth is the check of a new load balancer.
func firstHealth(l classicListener) classicHealth {
	return classicHealth{Target: "TCP:" + strconv.Itoa(l.InstancePort), Interval: 30, Timeout: 5, HealthyThreshold: 10, UnhealthyThreshold: 2}
}

var healthTarget = regexp.MustCompile(`(?i)^((TCP|SSL):\d+|HTTPS?:\d+/.*)$`)

func (c *Call) configureClassicHealth(b *classicBalancer) (any, error) {
	p := c.Params.At("HealthCheck")
	h := classicHealth{p.Str("Target"), p.Int("Interval"), p.Int("Timeout"), p.Int("HealthyThreshold"), p.Int("UnhealthyThreshold")}
	if !healthTarget.MatchString(h.Target) || h.Interval < 5 || h.Interval > 300 || h.Timeout < 2 || h.Timeout > 60 || h.Timeout >= h.Interval ||
		min(h.HealthyThreshold, h.UnhealthyThreshold) < 2 || max(h.HealthyThreshold, h.UnhealthyThreshold) > 10 {
		return nil, refuse("ValidationError", "The health check %+v is not valid", h)
	}
	b.Health = h
	return XML{"HealthCheck": h}, nil
}

type classicAttributes struct {
	CrossZone   bool `xml:"CrossZoneLoadBalancing>Enabled"`
	AccessLog   bool `xml:"AccessLog>Enabled"`
	Draining    bool `xml:"ConnectionDraining>Enabled"`
	IdleTimeout int  `xml:"ConnectionSettings>IdleTimeout"`
}

// classicAttributes lists the attributes, after making the changes that the call has.
func (c *Call) classicAttributes(b *classicBalancer) (any, error) {
	p, old := c.Params.At("LoadBalancerAttributes"), b.attributes
	changed := classicAttributes{
		CrossZone: p.BoolOr("CrossZoneLoadBalancing.Enabled", old.CrossZone), AccessLog: p.BoolOr("AccessLog.Enabled", old.AccessLog),
		Draining: p.BoolOr("ConnectionDraining.Enabled", old.Draining), IdleTimeout: p.IntOr("ConnectionSettings.IdleTimeout", old.IdleTimeout),
	}
	if changed.IdleTimeout < 1 || changed.IdleTimeout > 4000 {
		return nil, refuse("ValidationError", "The idle timeout must be from 1 to 4000 seconds")
	}
	b.attributes = changed
	return XML{"LoadBalancerAttributes": changed}, nil
}
