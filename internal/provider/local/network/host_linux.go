package network

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/vishvananda/netlink"

	"github.com/strake-k8s/strake/internal/provider/local/kmod"
	"github.com/strake-k8s/strake/internal/provider/local/mounts"
)

// Forwards reports whether this computer routes other machines' packets, as egress needs.
func Forwards() bool {
	value, _ := os.ReadFile("/proc/sys/net/ipv4/ip_forward")
	return string(value) == "1\n"
}

// BridgeModule lets a pod reach a Service whose pod is on the same node. The kernel loads every other module that
// machines need when they first use it, but not this one.
const BridgeModule = "br_netfilter"

// FiltersBridges reports whether the kernel has BridgeModule.
func FiltersBridges() bool {
	_, err := os.Stat(bridgeFilter)
	return err == nil
}

// LoadBridgeModule loads BridgeModule unless the kernel has it.
func LoadBridgeModule(ctx context.Context) error {
	if FiltersBridges() {
		return nil
	}
	if err := kmod.Load(ctx, BridgeModule); err != nil {
		return err
	}
	// The module comes switched on, and would send the traffic of this computer's own bridges through its firewall.
	// That cuts off bridged virtual machines where the forward chain drops. Each node has switches of its own.
	var errs []error
	for _, tables := range []string{"iptables", "ip6tables", "arptables"} {
		errs = append(errs, os.WriteFile("/proc/sys/net/bridge/bridge-nf-call-"+tables, []byte("0"), 0))
	}
	return errors.Join(errs...)
}

// Probe tries what machines and their pods need of the kernel, in a namespace of its own, and returns the modules
// that are missing.
func Probe() (missing []string, err error) {
	err = mounts.InNewNamespace(func() error {
		attrs := netlink.NewLinkAttrs()
		attrs.Name = "probe"
		veth := netlink.NewVeth(attrs)
		veth.PeerName = "peer"
		for _, link := range []netlink.Link{&netlink.Bridge{LinkAttrs: attrs}, veth, &netlink.Vxlan{LinkAttrs: attrs, VxlanId: 1}} {
			if netlink.LinkAdd(link) != nil {
				missing = append(missing, link.Type())
			}
			if err := deleteLink(attrs.Name); err != nil {
				return err
			}
		}
		trial := Network{Subnet: netip.MustParsePrefix("10.77.0.0/24"), Egress: true, Resolver: netip.MustParseAddr("10.77.0.2")}
		if trial.setEgress() != nil || (Network{}).setEgress() != nil {
			missing = append(missing, "nf_tables", "nft_chain_nat", "nft_masq", "nft_nat")
		}
		return nil
	})
	return missing, err
}

// ResolverFiles returns where a host names its resolvers. The second is for hosts where the first has only the
// loopback stub of systemd-resolved.
func ResolverFiles() []string {
	return []string{"/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"}
}

// Resolvers returns the resolvers that a machine could reach, from the first file that has any.
func Resolvers(files []string) []netip.Addr {
	for _, file := range files {
		text, _ := os.ReadFile(file)
		var found []netip.Addr
		for line := range strings.Lines(string(text)) {
			fields := strings.Fields(line)
			if len(fields) < 2 || fields[0] != "nameserver" {
				continue
			}
			if address, _ := netip.ParseAddr(fields[1]); address.Is4() && !address.IsLoopback() && !address.IsUnspecified() {
				found = append(found, address)
			}
		}
		if len(found) > 0 {
			// The C library uses three, and the kubelet warns of more.
			return found[:min(3, len(found))]
		}
	}
	return nil
}

// Dropping returns the host's forward chains that drop by default and make no mention of Strake's links, as
// "FAMILY TABLE CHAIN". Docker and ufw leave one.
func Dropping() ([]string, error) {
	var firewall nftables.Conn
	chains, err := firewall.ListChains()
	if err != nil {
		return nil, fmt.Errorf("list nftables chains: %w", err)
	}
	families := map[nftables.TableFamily]string{nftables.TableFamilyIPv4: "ip", nftables.TableFamilyINet: "inet"}
	var dropping []string
	for _, chain := range chains {
		family, seesIPv4 := families[chain.Table.Family]
		if !seesIPv4 || chain.Hooknum == nil || *chain.Hooknum != *nftables.ChainHookForward ||
			chain.Policy == nil || *chain.Policy != nftables.ChainPolicyDrop {
			continue
		}
		// Rules that the library cannot decode are none of ours.
		rules, _ := firewall.GetRules(chain.Table, chain)
		if !slices.ContainsFunc(rules, mentionsLinks) {
			dropping = append(dropping, family+" "+chain.Table.Name+" "+chain.Name)
		}
	}
	return dropping, nil
}

func mentionsLinks(rule *nftables.Rule) bool {
	return slices.ContainsFunc(rule.Exprs, func(step expr.Any) bool {
		comparison, ok := step.(*expr.Cmp)
		return ok && bytes.HasPrefix(comparison.Data, []byte(LinkPrefix))
	})
}
