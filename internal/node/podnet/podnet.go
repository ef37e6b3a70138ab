// Package podnet is the vxlan pod network: the reference CNI plugins over the kernel's VXLAN.
//
// A small agent on each node follows the cluster's Nodes. So adding or removing a node takes no work on the others,
// and the link, routes and firewall rules come back by themselves after a restart or a flush.
package podnet

import (
	_ "embed"
	"fmt"
	"net/netip"
	"strconv"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/host"
)

//go:embed agent.sh
var agent []byte

const (
	agentPath = "/usr/local/sbin/strake-pod-network"
	unitName  = "strake-pod-network.service"
)

// The values are a node's name and addresses, all validated.
const unit = `[Unit]
Description=The pod network's routes and CNI configuration
Wants=network-online.target
After=network-online.target
StartLimitIntervalSec=0

[Service]
Environment=NODE=%s ADDRESS=%s POD_CIDR=%s SERVICE_CIDR=%s PORT=%d MTU=%s
RuntimeDirectory=strake-pod-network
ExecStart=` + agentPath + `
Restart=always
RestartSec=1

[Install]
WantedBy=multi-user.target
`

const dropBlock = `rm -rf /etc/cni/net.d/10-strake.conflist /var/lib/cni/networks/strake
for link in cni0 strake.vx; do ip link delete $link 2>/dev/null || true; done
`

// Forget is a script for a node that has left its cluster. It will get another pod block if it joins again.
const Forget = `if [ -e ` + agentPath + ` ]; then
systemctl stop ` + unitName + "\n" + dropBlock + `systemctl start ` + unitName + `
fi`

const undo = dropBlock + `rules=$(iptables-save)
[[ $rules != *strake-pod-network* ]] || grep -v strake-pod-network <<<"$rules" | iptables-restore
`

// check reads what the agent found in its last round, and so costs a plan no process.
const check = `read -r at problem 2>/dev/null </run/strake-pod-network/status || { echo "its agent has not reported"; exit 1; }
read -r now _ </proc/uptime
[ $((${now%.*} - at)) -le 60 ] || { echo "its agent has stopped reporting"; exit 1; }
[ -z "$problem" ] || { echo "its agent cannot set it up: $problem"; exit 1; }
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
	unitText := fmt.Appendf(nil, unit, node, address, k.PodCIDR, k.ServiceCIDR, k.VXLAN.UDPPort(), fields["mtu"])
	return host.Part{
		Address: engine.At("podnet", node),
		Needs:   []engine.Address{engine.At("packages", node), engine.At("kernel", node)},
		Fields:  fields,
		Pending: !address.IsValid(),
		Files: []host.File{
			{Path: agentPath, Content: agent, Mode: 0o755},
			{Path: "/etc/systemd/system/" + unitName, Content: unitText, Mode: 0o644},
		},
		Units: []string{unitName}, OwnUnits: true,
		Check: check,
	}
}
