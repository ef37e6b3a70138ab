// Package apiaddress gives the API one address, which moves between the control planes.
package apiaddress

import (
	"encoding/json"
	"net/netip"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/apiaddress/agent"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/system"
)

// The agent is root, because only root can read the CA's key.
const unit = `[Unit]
Description=The address of the Kubernetes API, while this control plane holds it
Wants=network-online.target
After=network-online.target
StartLimitIntervalSec=0

[Service]
ExecStart=` + system.Program + ` api-address
Restart=always
RestartSec=1
Environment=GOMAXPROCS=1 GOGC=50
CapabilityBoundingSet=CAP_NET_ADMIN CAP_NET_RAW
NoNewPrivileges=yes
ProtectSystem=strict
ProtectHome=yes
RestrictAddressFamilies=AF_INET AF_NETLINK AF_PACKET AF_UNIX
SystemCallFilter=@system-service
SystemCallErrorNumber=EPERM

[Install]
WantedBy=multi-user.target
`

// Kind is that of the part's address in a plan.
const Kind = "apiaddress"

// Part is the agent on one control plane. An address that is not valid is one that only apply will tell.
func Part(node string, own, shared netip.Addr) host.Part {
	config := agent.Config{Node: node, NodeAddress: own, Address: shared}
	text, _ := json.Marshal(config) // It holds only a name and addresses.
	p := host.Part{
		Address: engine.At(Kind, node),
		Fields:  map[string]string{"address": engine.Unknown},
		Pending: !own.IsValid() || !shared.IsValid(),
		Files: []host.File{
			{Path: agent.ConfigPath, Content: append(text, '\n'), Mode: 0o644},
			{Path: "/etc/systemd/system/" + agent.Unit, Content: []byte(unit), Mode: 0o644},
		},
		Prepare: []rpc.Invocation{agent.Check.With(config)},
		Units:   []string{agent.Unit}, OwnUnits: true,
	}
	if shared.IsValid() {
		p.Fields["address"] = shared.String()
	}
	return p
}
