package agent

import (
	"net/netip"

	"github.com/strake-k8s/strake/internal/node/apiclient"
)

// node is what the pod network needs of a Node. A value that the Node lacks is invalid.
type node struct {
	podCIDR netip.Prefix
	address netip.Addr
}

type nodeObject struct {
	Metadata apiclient.Metadata
	Spec     struct{ PodCIDR string }
	Status   struct {
		Addresses []struct{ Type, Address string }
	}
}

// Reduce drops values that cannot be used. A node names its own address, and a bad one must not fail the others.
func (o nodeObject) Reduce() (apiclient.Metadata, node, bool) {
	cidr, _ := netip.ParsePrefix(o.Spec.PodCIDR)
	n := node{podCIDR: ipv4CIDR(cidr)}
	for _, listed := range o.Status.Addresses {
		address, _ := netip.ParseAddr(listed.Address)
		if listed.Type == "InternalIP" && address.Is4() && !address.IsUnspecified() && !address.IsMulticast() {
			n.address = address
			break
		}
	}
	return o.Metadata, n, true
}
