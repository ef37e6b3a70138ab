package probe

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/strake-k8s/strake/internal/node/probe/agent"
	"github.com/strake-k8s/strake/internal/node/rpc"
)

// CalicoPort is where Calico takes VXLAN, but only from hosts that it knows as nodes.
const CalicoPort = 4789

// explain returns a problem for each port of to that from did not reach, or a doubt where that proves nothing.
func explain(ctx context.Context, from, to *end, size int, options Options) (problems []error, doubt error) {
	ports := missing(from, to, size)
	if len(ports) == 0 {
		return nil, nil
	}
	sender, receiver := readFirewall(ctx, from.Node), readFirewall(ctx, to.Node)
	for _, port := range ports {
		passed := to.largest[port.Number]
		if port.Tunnel && passed > 0 {
			problems = append(problems, tooNarrow(from, to, size, passed, options))
			continue
		}
		if port.Tunnel && port.Number == CalicoPort && receiver.Calico {
			doubt = fmt.Errorf("%s has Calico's rules, which drop %s from hosts that are not its nodes", to, port)
			continue
		}
		what := fmt.Sprintf("%s cannot reach %s at %s", from, to, port)
		first, second := receiver, sender
		if to.called[port.Number] && !port.Tunnel {
			what = fmt.Sprintf("%s gets no reply from %s at %s", from, to, port)
			first, second = sender, receiver
		}
		problems = append(problems, fmt.Errorf("%s, which %s needs. %s", what, port.Purpose, cmp.Or(
			first.rule("INPUT", port), second.rule("OUTPUT", port), first.manager(port), first.dropping("INPUT"), second.dropping("OUTPUT"),
			"Neither node's firewall shows a cause, so allow it in what lies between them, such as a cloud's security groups or network rules")))
	}
	return problems, doubt
}

func (p Port) String() string {
	if p.Tunnel {
		return fmt.Sprintf("%d/udp", p.Number)
	}
	return fmt.Sprintf("%d/tcp", p.Number)
}

func tooNarrow(from, to *end, size, passed int, options Options) error {
	remedy := fmt.Sprintf("lower the MTU of the nodes' interfaces to %d", passed)
	if options.MTUField != "" && passed > smallest {
		remedy += fmt.Sprintf(", or set %s to %d", options.MTUField, passed-overhead)
	}
	return fmt.Errorf("packets of %d bytes from %s do not reach %s, though those of %d do, so pods would lose their large packets. "+
		"The path is narrower than the nodes' interfaces, as through a tunnel or a VPN: %s", size, from, to, passed, remedy)
}

// firewall is what a node says of its own.
type firewall struct {
	agent.Firewall

	node string
}

func readFirewall(ctx context.Context, node Node) firewall {
	// With no answer, the message only lacks a likely cause.
	found, _ := agent.ReadFirewall.Call(ctx, node.Caller, rpc.None{})
	return firewall{found, node.Name}
}

func (f firewall) find(pattern string) string {
	matcher := regexp.MustCompile(pattern)
	for _, line := range f.Rules {
		if matcher.MatchString(line) {
			return line
		}
	}
	return ""
}

// rule finds one that drops this very port.
func (f firewall) rule(chain string, port Port) string {
	if line := f.find(`^-A ` + chain + ` .*--dports? (\S*,)?` + strconv.Itoa(port.Number) + `[ ,]`); line != "" {
		return fmt.Sprintf("The likely cause is the iptables rule %q on %s: remove it, or allow the nodes before it", line, f.node)
	}
	return ""
}

func (f firewall) manager(port Port) string {
	switch {
	case f.UFW:
		return fmt.Sprintf("The likely cause is ufw on %s: allow %s from the other nodes there, with `ufw allow`", f.node, port)
	case f.Firewalld:
		return fmt.Sprintf("The likely cause is firewalld on %s: allow %s from the other nodes there, with `firewall-cmd`", f.node, port)
	}
	return ""
}

// dropping finds any rule or policy by which a chain drops.
func (f firewall) dropping(chain string) string {
	if line := f.find(`^-[AP] ` + chain + ` `); line != "" {
		return fmt.Sprintf("The likely cause is %q in iptables on %s: allow the other nodes in that chain", line, f.node)
	}
	if hook := strings.ToLower(chain); slices.Contains(f.DroppingHooks, hook) {
		return fmt.Sprintf("The likely cause is an nftables %s chain on %s whose policy is drop: allow the other nodes in it", hook, f.node)
	}
	return ""
}
