// Package podnet is the vxlan pod network: the reference CNI plugins over the kernel's VXLAN.
//
// A small agent on each node follows the cluster's Nodes. So adding or removing a node takes no work on the others,
// and the link, routes and firewall rules come back by themselves after a restart or a flush.
package podnet

import (
	"encoding/json"
	"net/netip"
	"strconv"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/node/podnet/agent"
	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/system"
)

// The agent is root, because only root can read the kubelet's key. The legacy iptables needs CAP_NET_RAW.
const unit = `[Unit]
Description=The pod network's routes, CNI configuration and NetworkPolicy
Wants=network-online.target
After=network-online.target
StartLimitIntervalSec=0

[Service]
ExecStart=` + system.Program + ` pod-network
RuntimeDirectory=strake-pod-network
Restart=always
RestartSec=1
Environment=GOMAXPROCS=1 GOGC=50
CapabilityBoundingSet=CAP_NET_ADMIN CAP_NET_RAW
NoNewPrivileges=yes
ProtectSystem=yes
ProtectHome=read-only
RestrictAddressFamilies=AF_INET AF_NETLINK AF_UNIX
SystemCallFilter=@system-service
SystemCallErrorNumber=EPERM

[Install]
WantedBy=multi-user.target
`

// PortField is the field of a plan that shows the UDP port, where that is not the default.
const PortField = "port"

// Part is the agent on one node. Its address is not valid until apply has found it.
func Part(node string, address netip.Addr, k v1.Kubernetes) host.Part {
	fields := map[string]string{}
	if port := k.VXLAN.UDPPort(); port != (v1.VXLAN{}).UDPPort() {
		fields[PortField] = strconv.Itoa(port)
	}
	if k.VXLAN.MTU != 0 {
		fields["mtu"] = strconv.Itoa(k.VXLAN.MTU)
	}
	// The file has been validated.
	pods, _ := netip.ParsePrefix(k.PodCIDR)
	services, _ := netip.ParsePrefix(k.ServiceCIDR)
	config, _ := json.Marshal(agent.Config{
		Node: node, Address: address, PodCIDR: pods.Masked(), ServiceCIDR: services.Masked(), Port: k.VXLAN.UDPPort(), MTU: k.VXLAN.MTU,
	})
	return host.Part{
		Address: engine.At("podnet", node),
		Needs:   []engine.Address{engine.At("packages", node), engine.At("kernel", node)},
		Fields:  fields,
		Pending: !address.IsValid(),
		Files: []host.File{
			{Path: agent.ConfigPath, Content: append(config, '\n'), Mode: 0o644},
			{Path: agent.UnitPath, Content: []byte(unit), Mode: 0o644},
			{Path: agent.PluginPath, Link: system.Program},
		},
		Units: []string{agent.Unit}, OwnUnits: true,
		Verify:   []rpc.Invocation{agent.Check.With(rpc.None{})},
		Teardown: []rpc.Invocation{agent.Remove.With(rpc.None{})},
	}
}
