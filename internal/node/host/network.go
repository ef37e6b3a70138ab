package host

import (
	"encoding/hex"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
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

// parseAddresses reads /proc/net/fib_trie, /proc/net/if_inet6, and the output of `ip -o -4 address` if there is any.
func parseAddresses(trie, inet6, devices string, routes []Route) []Address {
	named := map[netip.Addr]string{}
	for line := range strings.Lines(devices) {
		text, _, _ := strings.Cut(wordAfter(line, " inet ", 0), "/")
		ip, _ := netip.ParseAddr(text)
		named[ip] = wordAfter(line, ": ", 0)
	}
	var addresses []Address
	var leaf netip.Addr
	for line := range strings.Lines(trie) {
		line = strings.TrimSpace(line)
		if text, ok := strings.CutPrefix(line, "|-- "); ok {
			leaf, _ = netip.ParseAddr(text)
		} else if line == "/32 host LOCAL" {
			device, ok := named[leaf]
			if !ok {
				device = linkOf(leaf, routes)
			}
			addresses = append(addresses, Address{leaf, device})
		}
	}
	for line := range strings.Lines(inet6) {
		const temporary = 0x01
		if fields := strings.Fields(line); len(fields) == 6 && hexNumber(fields[4])&temporary == 0 {
			ip, _ := netip.AddrFromSlice(hexBytes(fields[0]))
			addresses = append(addresses, Address{ip, fields[5]})
		}
	}
	addresses = slices.DeleteFunc(addresses, func(a Address) bool { return !a.IP.IsValid() })
	slices.SortFunc(addresses, func(a, b Address) int { return a.IP.Compare(b.IP) })
	return slices.Compact(addresses)
}

// linkOf returns the device whose network holds ip.
func linkOf(ip netip.Addr, routes []Route) (device string) {
	longest := 0
	for _, route := range routes {
		if !route.Gateway && route.To.Contains(ip) && route.To.Bits() > longest {
			device, longest = route.Device, route.To.Bits()
		}
	}
	return device
}

// parseRoutes reads /proc/net/route, as a little-endian kernel writes it, and /proc/net/ipv6_route.
func parseRoutes(four, six string) []Route {
	const viaGateway = 0x2
	var routes []Route
	add := func(to []byte, bits int, flags, device string) {
		ip, _ := netip.AddrFromSlice(to)
		if prefix := netip.PrefixFrom(ip, bits); prefix.IsValid() {
			routes = append(routes, Route{prefix, device, hexNumber(flags)&viaGateway != 0})
		}
	}
	for line := range strings.Lines(four) {
		if fields := strings.Fields(line); len(fields) == 11 {
			to, mask := hexBytes(fields[1]), hexBytes(fields[7])
			slices.Reverse(to)
			slices.Reverse(mask)
			bits, _ := net.IPMask(mask).Size()
			add(to, bits, fields[3], fields[0])
		}
	}
	for line := range strings.Lines(six) {
		if fields := strings.Fields(line); len(fields) == 10 {
			add(hexBytes(fields[0]), hexNumber(fields[1]), fields[8], fields[9])
		}
	}
	return routes
}

// parseListeners reads the lines of /proc/net/tcp that are in the listening state.
func parseListeners(text string) map[int]bool {
	ports := map[int]bool{}
	for line := range strings.Lines(text) {
		_, port, _ := strings.Cut(wordAfter(line, ": ", 0), ":")
		ports[hexNumber(port)] = true
	}
	return ports
}

func hexBytes(text string) []byte {
	decoded, _ := hex.DecodeString(text)
	return decoded
}

func hexNumber(text string) int {
	n, _ := strconv.ParseInt(text, 16, 64)
	return int(n)
}
