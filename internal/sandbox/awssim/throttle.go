package awssim

import (
	"net/http"
	"time"
)

// rate is a token bucket's size, and its refill in a second.
type rate struct{ burst, refill float64 }

type tokens struct {
	left float64
	at   time.Time
}

func (c *Call) rate(service string) rate {
	switch {
	case service == "iam":
		return rate{40, 10}
	case service == "elasticloadbalancing":
		return rate{40, 10}
	case service == "pricing":
		return rate{10, 5}
	case service != "ec2":
		return rate{1000, 1000}
	}
	switch c.Action {
	case "RunInstances", "StartInstances":
		return rate{5, 2}
	case "TerminateInstances", "CreateVolume", "DeleteVolume", "ModifyNetworkInterfaceAttribute":
		return rate{100, 5}
	case "CreateTags", "DeleteTags":
		return rate{100, 10}
	case "CreateNatGateway", "DeleteNatGateway":
		return rate{10, 1}
	}
	if mutates(c.Action) {
		return rate{50, 5}
	}
	return rate{100, 20}
}

// withinRate takes from the action's bucket of calls, and from its bucket of instances if it has one.
func (c *Call) withinRate(service string) bool {
	if !c.take(service+":"+c.Action, c.rate(service), 1) {
		return false
	}
	switch c.Action {
	case "RunInstances", "StartInstances":
		return c.take(c.Action, rate{1000, 2}, c.Params.Int("MaxCount")+len(c.Params.List("InstanceId")))
	case "TerminateInstances", "StopInstances":
		return c.take(c.Action, rate{1000, 20}, len(c.Params.List("InstanceId")))
	}
	return true
}

// take refills at the sandbox's pace, so that without delays a bucket is always full.
func (r *Region) take(name string, limit rate, n int) bool {
	second := r.Sandbox.Delay(time.Second)
	bucket, used := r.rates[name]
	left := limit.burst
	if used && second > 0 {
		left = min(left, bucket.left+limit.refill*float64(time.Since(bucket.at))/float64(second))
	}
	if left < float64(n) {
		return false
	}
	r.rates[name] = tokens{left - float64(n), time.Now()}
	return true
}

func (s *Service) throttled() error {
	switch s.Protocol {
	case EC2Query:
		return Errorf(http.StatusServiceUnavailable, "RequestLimitExceeded", "Request limit exceeded.")
	case Query:
		return refuse("Throttling", "Rate exceeded")
	case RESTXML:
		return Errorf(http.StatusServiceUnavailable, "SlowDown", "Please reduce your request rate.")
	case RESTJSON:
		return Errorf(http.StatusTooManyRequests, "TooManyRequestsException", "Too Many Requests")
	default:
		return refuse("ThrottlingException", "Rate exceeded")
	}
}
