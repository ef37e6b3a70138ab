package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/netip"
	"os"
	"time"

	"github.com/strake-k8s/strake/internal/node/apiclient"
	"github.com/strake-k8s/strake/internal/node/podnet/policy"
)

const repairInterval = 5 * time.Second

// topology is where the cluster's pods are.
type topology struct {
	// own is this node's pod CIDR. It is invalid until the node has been given one.
	own netip.Prefix
	// peers has the address of each other node, by its pod CIDR. An invalid address leaves the node's route as it is.
	peers map[netip.Prefix]netip.Addr
}

type agent struct {
	Config
	topology
	enforcer *policy.Enforcer

	// problem is the first thing that the last round could not do.
	problem string
}

// Run is the agent. It ends with ctx, and leaves the network as it is.
func Run(ctx context.Context, _ []string) error {
	var a agent
	text, err := os.ReadFile(ConfigPath)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, &a.Config); err != nil {
		return fmt.Errorf("%s: %w", ConfigPath, err)
	}
	// Until the API answers, what the last agent left is the best that is known.
	a.own = configuredCIDR()
	if a.peers, err = routedPeers(); err != nil {
		return err
	}

	changed := make(chan struct{}, 1)
	nodes := apiclient.Follow[nodeObject](ctx, apiclient.Source{Connect: apiclient.AsKubelet, Path: "/api/v1/nodes", Changed: changed})
	a.enforcer = &policy.Enforcer{Node: a.Node, Address: a.Address, Table: policy.Table{Bridge: bridgeName}, Connect: apiclient.AsKubelet, Done: changed}
	if err := serveAdmissions(ctx, a.enforcer); err != nil {
		return err
	}
	go a.enforcer.Run(ctx)
	ticks := time.Tick(repairInterval)
	firewallErr := a.syncFirewall(ctx)
	for ctx.Err() == nil {
		a.enforcer.SetCIDR(a.own)
		a.report(cmp.Or(a.syncNetwork(), firewallErr))
		select {
		case <-ctx.Done():
		case <-changed:
			if items := nodes.Items(); items != nil {
				a.topology = a.with(a.Config, items)
			}
		case <-ticks:
			firewallErr = a.syncFirewall(ctx)
		}
	}
	return nil
}

// with returns the topology of the given Nodes. Where one of them has no usable value, it keeps the last.
func (t topology) with(config Config, nodes map[string]node) topology {
	next := topology{own: cmp.Or(nodes[config.Node].podCIDR, t.own), peers: map[netip.Prefix]netip.Addr{}}
	for _, n := range nodes {
		// A Node may name any range, and a route to one outside the pods' would cut the host off from it.
		if !config.PodCIDR.Contains(n.podCIDR.Addr()) || n.podCIDR.Bits() < config.PodCIDR.Bits() || n.podCIDR == next.own {
			continue
		}
		// Should two Nodes claim one CIDR, the choice must not depend on the map's order.
		address := cmp.Or(n.address, t.peers[n.podCIDR])
		if other, taken := next.peers[n.podCIDR]; !taken || other.Less(address) {
			next.peers[n.podCIDR] = address
		}
	}
	return next
}

// syncNetwork returns the first failure, and goes on after one wherever it can.
func (a *agent) syncNetwork() error {
	uplink, err := interfaceWith(a.Address)
	if err != nil {
		return err
	}
	mtu, mtuErr := a.podMTU(uplink)
	link, err := a.syncLink(uplink, mtu)
	if err != nil {
		return fmt.Errorf("set up %s: %w", linkName, err)
	}
	enforcing, policyErr := a.enforcer.Status()
	err = cmp.Or(mtuErr, disableBrokenOffload(), a.syncRoutes(link), policyErr)
	// The configuration makes the node Ready, and has each new pod wait for the enforcer.
	if enforcing {
		err = cmp.Or(err, syncCNI(a.own, mtu))
	}
	return err
}

func (a *agent) report(err error) {
	var problem string
	if err != nil {
		problem = err.Error()
	}
	if problem != a.problem {
		log.Print(cmp.Or(problem, "the pod network is in order again"))
	}
	a.problem = problem
	if err := writeStatus(problem); err != nil {
		log.Print(err)
	}
}
