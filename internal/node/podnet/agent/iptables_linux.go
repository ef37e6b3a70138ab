package agent

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/node/system"
)

// ruleMark is in each of the agent's iptables rules.
const ruleMark = "-m comment --comment strake-pod-network"

// iptablesChain is the agent's rules at the end of a built-in chain, spelt as `iptables -S` prints them.
//
// Rules that let packets pass have to be there, and not in the agent's own nftables table. No other table can override a
// FORWARD policy of DROP, which Docker and ufw set, and a host exempts traffic from masquerading with an earlier rule in
// the same chain. The iptables program writes them, since it knows whether the host uses the legacy backend.
type iptablesChain struct {
	table, name string
	rules       []string
}

func (c Config) iptablesChains() []iptablesChain {
	pods := c.PodCIDR.String()
	leaving := "-s " + pods + " ! -d " + pods
	// A stateless firewall lets replies in by their port, and keeps the NodePorts below this range closed.
	const toHighPorts = " -j MASQUERADE --to-ports 32768-60999 --random-fully"
	return []iptablesChain{
		{"nat", "POSTROUTING", []string{
			leaving + " -p tcp " + ruleMark + toHighPorts,
			leaving + " -p udp " + ruleMark + toHighPorts,
			leaving + " " + ruleMark + " -j MASQUERADE --random-fully",
		}},
		{"filter", "FORWARD", []string{
			"-s " + pods + " " + ruleMark + " -j ACCEPT",
			"-d " + pods + " " + ruleMark + " -j ACCEPT",
		}},
	}
}

// syncFirewall begins with nftables, which takes over a rule that earlier releases had in iptables.
func (c Config) syncFirewall(ctx context.Context) error {
	err := syncNFTables(c.forwardRules())
	for _, chain := range c.iptablesChains() {
		err = cmp.Or(err, chain.sync(ctx))
	}
	return err
}

func (c iptablesChain) sync(ctx context.Context) error {
	listing, err := run(ctx, "", "iptables", "-w", "-t", c.table, "-S", c.name)
	if err != nil {
		return err
	}
	var have []string
	for line := range strings.Lines(listing) {
		if strings.Contains(line, ruleMark+" ") {
			have = append(have, strings.TrimSpace(strings.TrimPrefix(line, "-A "+c.name)))
		}
	}
	changes := c.changes(have)
	if len(changes) == 0 {
		return nil
	}
	_, err = run(ctx, "*"+c.table+"\n"+strings.Join(changes, "\n")+"\nCOMMIT\n", "iptables-restore", "-w", "--noflush")
	return err
}

// changes leaves the wanted rules in their place among the host's own. Their order matters, so if one is missing all are
// replaced, in one transaction.
func (c iptablesChain) changes(have []string) (changes []string) {
	wanted := func(rule string) bool { return slices.Contains(c.rules, rule) }
	intact := slices.Equal(slices.DeleteFunc(slices.Clone(have), func(rule string) bool { return !wanted(rule) }), c.rules)
	for _, rule := range have {
		if !intact || !wanted(rule) {
			changes = append(changes, "-D "+c.name+" "+rule)
		}
	}
	if !intact {
		for _, rule := range c.rules {
			changes = append(changes, "-A "+c.name+" "+rule)
		}
	}
	return changes
}

func run(ctx context.Context, stdin, program string, args ...string) (string, error) {
	// Someone else may hold the lock of iptables for good.
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	command := system.Command(ctx, program, args...)
	command.Stdin = strings.NewReader(stdin)
	out, err := system.Output(command)
	return string(out), err
}
