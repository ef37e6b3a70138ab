package config

import (
	"fmt"
	"net/netip"

	v1 "github.com/strake-k8s/strake/api/v1"
)

const (
	// nodeBlockBits is the size of the block that each node gets from the pod range.
	nodeBlockBits = 24
	// The controller manager hands out at most 2^16 blocks.
	widestPodBits = nodeBlockBits - 16
	// kubeadm wants at least ten Service addresses, and the API server at most 2^20.
	widestServiceBits, narrowestServiceBits = 12, 28
	// Every IPv4 host must accept 576 bytes, and VXLAN adds 50 to a packet of at most 65535.
	leastMTU, mostMTU = 576, 65485
)

// addressRange is one of the file's ranges. Its prefix is not valid if it is absent or could not be read.
type addressRange struct {
	netip.Prefix

	at   location
	name string
}

func (r addressRange) String() string {
	if !r.at.written() {
		return fmt.Sprintf("%s (%s by default)", r.name, r.Prefix)
	}
	return fmt.Sprintf("%s (%s on %s)", r.name, r.Prefix, r.at.line())
}

func cidrRule(text string) string {
	prefix, err := netip.ParsePrefix(text)
	switch {
	case err != nil || prefix.Addr().Is4In6():
		return "is not an address range, such as 10.0.0.0/16"
	case prefix != prefix.Masked():
		return "does not start at the first address of its range; did you mean " + prefix.Masked().String() + "?"
	}
	return ""
}

func (l *loader) addressRange(value, section, key string) addressRange {
	r := addressRange{at: l.root.at(section, key), name: section + "." + key}
	if !r.at.written() || r.at.must(cidrRule) {
		r.Prefix, _ = netip.ParsePrefix(value)
	}
	return r
}

func (l *loader) networks() {
	nodes := l.addressRange(l.Network.CIDR, "network", "cidr")
	var inner []addressRange
	if l.InstallsKubernetes() {
		pods := l.addressRange(l.Kubernetes.PodCIDR, "kubernetes", "podCIDR")
		services := l.addressRange(l.Kubernetes.ServiceCIDR, "kubernetes", "serviceCIDR")
		inner = []addressRange{pods, services}
		checkOverlap(nodes, pods)
		checkOverlap(nodes, services)
		checkOverlap(pods, services)
		checkFamily(nodes)
		if l.Managed {
			return
		}
		if checkFamily(pods) && checkUsable(pods) {
			l.checkPodRange(pods)
		}
		if checkFamily(services) && checkUsable(services) && (services.Bits() < widestServiceBits || services.Bits() > narrowestServiceBits) {
			services.at.fail("serviceCIDR must be from a /%d to a /%d, not a /%d", widestServiceBits, narrowestServiceBits, services.Bits())
		}
	}
	for _, n := range l.Nodes {
		l.checkPrivateAddress(l.origins[n.Name].node.at("privateAddress"), nodes, inner)
	}
}

// checkOverlap reports at the later of the two ranges, and names both.
func checkOverlap(a, b addressRange) {
	if !a.Overlaps(b.Prefix) {
		return
	}
	if !b.at.written() || (a.at.written() && a.at.follows(b.at)) {
		a, b = b, a
	}
	message := fmt.Sprintf("%s overlaps %s: each needs a range of its own", b, a)
	b.at.add(b.at.position(), message, func() string { return message })
}

// checkFamily reports whether the range is there and is IPv4.
func checkFamily(r addressRange) bool {
	if r.Addr().Is6() {
		r.at.fail("%s must be IPv4: Strake makes no IPv6 or dual-stack clusters yet", r.name)
	}
	return r.Addr().Is4()
}

func checkUsable(r addressRange) bool {
	for _, reserved := range []string{"0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/4"} {
		if r.Overlaps(netip.MustParsePrefix(reserved)) {
			r.at.fail("%s overlaps %s, which is reserved: choose a private range", r.name, reserved)
			return false
		}
	}
	return true
}

func (l *loader) checkPodRange(pods addressRange) {
	if pods.Bits() < widestPodBits {
		pods.at.fail("podCIDR can be at most a /%d, not a /%d", widestPodBits, pods.Bits())
		return
	}
	needed := nodeBlockBits
	for 1<<(nodeBlockBits-needed) < len(l.Nodes) {
		needed--
	}
	if pods.Bits() > needed {
		pods.at.fail("%s is too small: each node takes a /%d, so with %d of them it must be a /%d or wider",
			pods, nodeBlockBits, len(l.Nodes), needed)
	}
}

func (l *loader) checkPrivateAddress(at location, nodes addressRange, inner []addressRange) {
	ip, err := netip.ParseAddr(at.text())
	switch {
	case err != nil:
	case nodes.IsValid():
		// A mistake in the range itself is reported once, at the range.
		if !nodes.Contains(ip) {
			at.fail("privateAddress %s is outside %s", ip, nodes)
		}
	case ip.Is6() && l.InstallsKubernetes():
		at.fail("privateAddress must be IPv4: Strake makes no IPv6 or dual-stack clusters yet")
	default:
		for _, r := range inner {
			if r.Contains(ip) {
				at.fail("privateAddress %s is inside %s: choose another range", ip, r)
			}
		}
	}
}

func vxlan(kubernetes location, k *v1.Kubernetes) {
	at := kubernetes.at("vxlan")
	if k.CNI != v1.CNIVXLAN {
		at.forbid("vxlan holds the settings of cni: vxlan, and cni is %s; remove it", k.CNI)
		return
	}
	at.at("port").must(portRule)
	if mtu := at.at("mtu"); mtu.ok() && (k.VXLAN.MTU < leastMTU || k.VXLAN.MTU > mostMTU) {
		mtu.fail("mtu must be from %d to %d, not %d", leastMTU, mostMTU, k.VXLAN.MTU)
	}
}
