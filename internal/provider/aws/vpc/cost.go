package vpc

import (
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	elbtypes "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2/types"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/aws"
)

// GatewayCharges returns what the NAT gateway and its address come to, now and after a plan's resources.
func (n *Network) GatewayCharges(resources []engine.Resource) (now, after []aws.Charge) {
	charges := map[engine.Address]aws.Charge{NATAddress: aws.NATGateway(), elasticAddress: aws.PublicAddress()}
	for _, r := range resources {
		charge, billed := charges[r.Address]
		if billed && r.Action != engine.Create {
			now = append(now, charge)
		}
		if billed && r.Action != engine.Delete {
			after = append(after, charge)
		}
	}
	return now, after
}

// Charges returns the balancer, and the address that it has in each zone if it faces the internet.
func (b Balancer) Charges() (balancer, addresses aws.Charge) {
	zones := len(b.AvailabilityZones)
	if b.Scheme != elbtypes.LoadBalancerSchemeEnumInternetFacing {
		zones = 0
	}
	return aws.LoadBalancer(string(b.Type)), aws.PublicAddress().Times(zones)
}

// LeftoverCharges returns what Kubernetes has made, now and after the deletions of a destroy. It follows ObserveVolumes.
func (n *Network) LeftoverCharges(resources []engine.Resource) (now, after []aws.Charge) {
	add := func(id string, charges ...aws.Charge) {
		now = append(now, charges...)
		if !slices.ContainsFunc(resources, func(r engine.Resource) bool { return r.Identity == id && r.Action == engine.Delete }) {
			after = append(after, charges...)
		}
	}
	for _, b := range n.seen.balancers {
		if balancer, addresses := b.Charges(); n.left(b.Tags) {
			add(*b.LoadBalancerArn, balancer.Of(*b.LoadBalancerName), addresses.Of(*b.LoadBalancerName))
		}
	}
	for _, b := range n.seen.classics {
		if n.left(b.tags) {
			add(b.name, aws.LoadBalancer("classic").Of(b.name), aws.PublicAddress().Times(b.addresses).Of(b.name))
		}
	}
	for _, v := range n.seen.volumes {
		if n.staysBehind(v) {
			add(*v.VolumeId, aws.DiskOf(v).ChargesOf(sdk.ToString(v.VolumeId)+", which Kubernetes made")...)
		}
	}
	return now, after
}
