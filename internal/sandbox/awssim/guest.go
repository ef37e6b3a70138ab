package awssim

import (
	"context"
	"net/http"
	"net/netip"
)

// The sandbox has no metadata service. A program on one of its machines reaches AWS at guestHost, and signs with these
// keys, which stand for the role of the instance that the request comes from.
const (
	InstanceKey    = "controller-access-key"
	InstanceSecret = "controller-secret-key"

	guestHost = "aws.mirror.test"
	guestPort = 4566
)

// gateways are machines whose networks can serve a name to them.
type gateways interface {
	Serve(name string, port int, handler func(network string) http.Handler)
}

type vpcKey struct{}

// FromVPC returns the endpoint for the instances of a VPC. It knows each by the request's remote address.
func (sim *Sim) FromVPC(vpc string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		sim.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), vpcKey{}, vpc)))
	})
}

// instanceCredential finds none for a request from elsewhere, or from an instance without a role.
func (sim *Sim) instanceCredential(request *http.Request) (credential, bool) {
	vpc, _ := request.Context().Value(vpcKey{}).(string)
	from, _ := netip.ParseAddrPort(request.RemoteAddr)
	for _, r := range sim.regions {
		for i := range r.instances.all() {
			if !i.in(running) || i.Profile == nil || i.Interfaces[0].VPC != vpc || i.Interfaces[0].Address != from.Addr() {
				continue
			}
			if profile := sim.Profile(i.Profile.ARN); profile != nil && len(profile.Roles) > 0 {
				role := profile.Roles[0]
				caller := Caller{ARN: "arn:aws:sts::" + Account + ":assumed-role/" + role.Name + "/" + i.ID, ID: role.ID + ":" + i.ID, Role: role.ARN}
				return credential{Caller: caller, secret: InstanceSecret}, true
			}
		}
	}
	return credential{}, false
}
