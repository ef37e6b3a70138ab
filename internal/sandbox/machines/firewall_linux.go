package machines

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/sandbox"
)

// uplink is a router's link to the internet.
const uplink = "uplink"

// metadata is where clouds serve an instance's credentials. The sandbox has no route there, and its routers refuse it
// as well, since this computer may itself be an instance.
const metadata = "169.254.169.254"

// ruleset returns the input of nft that replaces a router's rules, for the interfaces behind its links.
func ruleset(links map[string]sandbox.Interface) string {
	var chains, leaving, entering, inward, outward strings.Builder
	for _, link := range slices.Sorted(maps.Keys(links)) {
		nic := links[link]
		address := nic.Address.Addr()
		fmt.Fprintf(&chains, "chain %s-in {\n%s}\n", link, chain(nic.Firewall.In, nic.Firewall.Stateful))
		fmt.Fprintf(&chains, "chain %s-out {\n%s}\n", link, chain(nic.Firewall.Out, nic.Firewall.Stateful))
		// A cloud lets a machine send only from its own address.
		fmt.Fprintf(&leaving, "iifname %q ip saddr != %s drop\niifname %[1]q jump %[1]s-out\n", link, address)
		fmt.Fprintf(&entering, "oifname %q jump %[1]s-in\n", link)
		if nic.Public.Is4() {
			fmt.Fprintf(&inward, "iifname %q ip daddr %s dnat to %s\n", uplink, nic.Public, address)
			fmt.Fprintf(&outward, "oifname %q ip saddr %s snat to %s\n", uplink, address, nic.Public)
		} else if nic.Network != sandbox.Internet {
			fmt.Fprintf(&leaving, "iifname %q oifname %q reject\n", link, uplink)
		}
	}
	return fmt.Sprintf(`flush ruleset
table ip cloud {
%schain filtering {
type filter hook forward priority filter;
ip daddr `+metadata+` reject
%s%s}
chain inward {
type nat hook prerouting priority dstnat;
%s}
chain outward {
type nat hook postrouting priority srcnat;
%s}
}
`, &chains, &leaving, &entering, &inward, &outward)
}

// chain lets a packet pass by returning, since the firewall at its other end has a say too.
func chain(rules []sandbox.Rule, stateful bool) string {
	var text strings.Builder
	if stateful {
		text.WriteString("ct state established,related return\n")
	}
	for _, rule := range rules {
		if rule.Source.First.Is6() || rule.Destination.First.Is6() {
			continue
		}
		if rule.Protocol != 0 {
			fmt.Fprintf(&text, "meta l4proto %d ", rule.Protocol)
		} else if rule.SourcePorts != (sandbox.Ports{}) || rule.DestinationPorts != (sandbox.Ports{}) {
			text.WriteString("meta l4proto { tcp, udp } ")
		}
		text.WriteString(between("ip saddr", rule.Source.First, rule.Source.Last) +
			between("ip daddr", rule.Destination.First, rule.Destination.Last) +
			between("th sport", rule.SourcePorts.First, rule.SourcePorts.Last) +
			between("th dport", rule.DestinationPorts.First, rule.DestinationPorts.Last))
		if rule.Drop {
			text.WriteString("drop\n")
		} else {
			text.WriteString("return\n")
		}
	}
	return text.String()
}

func between[T comparable](field string, first, last T) string {
	var none T
	switch last {
	case none:
		return ""
	case first:
		return fmt.Sprintf("%s %v ", field, first)
	}
	return fmt.Sprintf("%s %v-%v ", field, first, last)
}
