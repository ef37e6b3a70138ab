// Package podnet is the vxlan pod network: the reference CNI plugins over the kernel's VXLAN.
//
// A small agent on each node follows the cluster's Nodes. So adding or removing a node takes no work on the others,
// and the routes come back by themselves after a restart.
package podnet

import (
	_ "embed"
	"fmt"
	"net/netip"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/host"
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
Environment=NODE=%s ADDRESS=%s POD_CIDR=%s SERVICE_CIDR=%s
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

// Part is the agent on one node. Its address is not valid until apply has found it.
func Part(node string, address netip.Addr, k v1.Kubernetes) host.Part {
	return host.Part{
		Address: engine.At("podnet", node),
		Needs:   []engine.Address{engine.At("packages", node), engine.At("kernel", node)},
		Pending: !address.IsValid(),
		Files: []host.File{
			{Path: agentPath, Content: agent, Mode: 0o755},
			{Path: "/etc/systemd/system/" + unitName, Content: fmt.Appendf(nil, unit, node, address, k.PodCIDR, k.ServiceCIDR), Mode: 0o644},
		},
		Units: []string{unitName}, OwnUnits: true,
		Undo: undo,
	}
}
