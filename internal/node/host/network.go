package host

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/provider"
)

// guestDevice matches the devices of pod networks, and the bridges of container and virtual machine managers.
var guestDevice = regexp.MustCompile(`^(cni|strake\.|flannel|cali|tunl|vxlan\.calico|cilium_|kube-|nodelocaldns|weave|` +
	`docker|podman|nerdctl|lxc|lxdbr|incusbr|virbr|br-[0-9a-f]{12}$)`)

// NodeAddress chooses the one address by which Kubernetes and the other nodes know a node. With no facts, the result
// is invalid unless the file or the provider gives it.
func NodeAddress(node config.Node, m provider.Machine, cidr string, f *Facts) (netip.Addr, error) {
	given := m.PrivateAddress
	if node.PrivateAddress != "" {
		var err error
		if given, err = netip.ParseAddr(node.PrivateAddress); err != nil {
			return netip.Addr{}, fmt.Errorf("%s: privateAddress: %w", node.Name, err)
		}
	}
	switch {
	case f == nil:
		return given, nil
	case given.IsValid() && !f.has(given):
		return netip.Addr{}, fmt.Errorf("%s: %s", node.Name, f.lacks(given))
	case given.IsValid():
		return given, nil
	}

	candidates := f.candidates()
	if cidr != "" {
		network, err := netip.ParsePrefix(cidr)
		if err != nil {
			return netip.Addr{}, fmt.Errorf("network.cidr: %w", err)
		}
		candidates = slices.DeleteFunc(candidates, func(a Address) bool { return !network.Contains(a.IP) })
		if len(candidates) == 0 {
			return netip.Addr{}, fmt.Errorf("%s: none of the host's addresses is in network.cidr %s; it has %s",
				node.Name, cidr, listAddresses(f.candidates()))
		}
	} else if slices.ContainsFunc(candidates, func(a Address) bool { return a.IP.Is4() }) {
		candidates = slices.DeleteFunc(candidates, func(a Address) bool { return !a.IP.Is4() })
	}
	if len(candidates) == 1 {
		return candidates[0].IP, nil
	}
	// A node keeps the address that it has been given, even if the host gains another, such as a floating one.
	for _, preferred := range []string{f.record(hostsfileKey).Fields["address"], m.Address} {
		ip, _ := netip.ParseAddr(preferred)
		if slices.ContainsFunc(candidates, func(a Address) bool { return a.IP == ip }) {
			return ip, nil
		}
	}
	return netip.Addr{}, fmt.Errorf("%s: cannot tell which address is the node's: the host has %s; set privateAddress or network.cidr",
		node.Name, listAddresses(candidates))
}

func (f *Facts) has(ip netip.Addr) bool {
	return slices.ContainsFunc(f.Addresses, func(a Address) bool { return a.IP == ip })
}

func (f *Facts) lacks(ip netip.Addr) string {
	return fmt.Sprintf("the host does not have the address %s; it has %s", ip, listAddresses(f.candidates()))
}

func (f *Facts) candidates() []Address {
	return slices.DeleteFunc(slices.Clone(f.Addresses), func(a Address) bool {
		return !a.IP.IsGlobalUnicast() || guestDevice.MatchString(a.Device)
	})
}

func listAddresses(addresses []Address) string {
	if len(addresses) == 0 {
		return "none"
	}
	texts := make([]string, len(addresses))
	for i, a := range addresses {
		texts[i] = a.IP.String()
		if a.Device != "" {
			texts[i] += " on " + a.Device
		}
	}
	return strings.Join(texts, ", ")
}
