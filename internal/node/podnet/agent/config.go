// Package agent keeps one node's part of the pod network in step with the cluster's Nodes: a CNI configuration for its
// own pod CIDR, a route through VXLAN to every other, the firewall rules that pods need, and NetworkPolicy.
//
// It works in rounds. Each compares the kernel with what is wanted and changes only what differs, so pods do not notice
// a restart of the agent, and what someone else removes comes back.
package agent

import (
	"net/netip"

	"github.com/strake-k8s/strake/internal/node/rpc"
)

const (
	// Unit is the systemd unit that runs the agent.
	Unit = "strake-pod-network.service"
	// UnitPath is that unit's file.
	UnitPath = "/etc/systemd/system/" + Unit
	// ConfigPath is the file that holds Config as JSON.
	ConfigPath = "/etc/strake/pod-network.json"
	// PluginName is the name under which strake-node is a CNI plugin.
	PluginName = "strake-policy"
	// PluginPath is the link that has that name.
	PluginPath = "/opt/cni/bin/" + PluginName
)

var (
	// Check fails with what keeps the agent from setting up the pod network.
	Check = rpc.Method[rpc.None, rpc.None]{Name: "podnet.check", Step: "check the pod network", ReadOnly: true}
	// Remove clears all that the agent has set up. The agent must have stopped.
	Remove = rpc.Method[rpc.None, rpc.None]{Name: "podnet.remove", Step: "remove the pod network"}
)

// Config is what the cluster's file says about the pod network on one node.
type Config struct {
	Node        string       `json:"node"`
	Address     netip.Addr   `json:"address"`
	PodCIDR     netip.Prefix `json:"podCIDR"`
	ServiceCIDR netip.Prefix `json:"serviceCIDR"`
	Port        int          `json:"port"`
	// MTU is that of pods. With 0 it follows the interface that has Address.
	MTU int `json:"mtu,omitempty"`
}
