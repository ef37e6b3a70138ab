package agent

import (
	"context"
	"strings"

	"github.com/google/nftables"

	"github.com/strake-k8s/strake/internal/node/system"
)

const maxRules = 200

// readFirewall leaves out what it cannot read. A host need have none of these firewalls.
func readFirewall(ctx context.Context, systemd system.Systemd) Firewall {
	ufw, _ := system.Run(ctx, "ufw", "status")
	firewalld, _ := systemd.Unit(ctx, "firewalld.service")
	_, calicoErr := system.Run(ctx, "iptables", "-w", "2", "-S", "cali-INPUT")
	f := Firewall{UFW: strings.Contains(string(ufw), "Status: active"), Firewalld: firewalld.Active(), Calico: calicoErr == nil}

	for _, chain := range []string{"INPUT", "OUTPUT"} {
		listing, _ := system.Run(ctx, "iptables", "-w", "2", "-S", chain)
		for rule := range strings.SplitSeq(string(listing), "\n") {
			drops := rule == "-P "+chain+" DROP" || strings.Contains(rule, " -j DROP") || strings.Contains(rule, " -j REJECT")
			if drops && len(f.Rules) < maxRules {
				f.Rules = append(f.Rules, rule)
			}
		}
	}

	hooks := map[nftables.ChainHook]string{*nftables.ChainHookInput: "input", *nftables.ChainHookOutput: "output"}
	chains, _ := new(nftables.Conn).ListChains()
	for _, chain := range chains {
		if chain.Hooknum != nil && hooks[*chain.Hooknum] != "" && chain.Policy != nil && *chain.Policy == nftables.ChainPolicyDrop {
			f.DroppingHooks = append(f.DroppingHooks, hooks[*chain.Hooknum])
		}
	}
	return f
}
