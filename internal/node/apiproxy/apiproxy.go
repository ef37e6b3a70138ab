// Package apiproxy gives each node a proxy on loopback to the API servers, so that no node depends on a load balancer.
package apiproxy

import (
	"encoding/json"
	"net/netip"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/apiproxy/agent"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/system"
)

const configPath = "/etc/strake/api-proxy.json"

// The file descriptor store has room for the listener and both ends of every connection. systemd renumbers them under
// the unit's limit on open files, and with the default of 1,024 could not start it again. ExecStop is the only command
// with privileges, and acts only if the unit still runs the haproxy of an earlier release.
const unit = `[Unit]
Description=Proxy to the Kubernetes API servers
Before=kubelet.service
StartLimitIntervalSec=0

[Service]
Type=notify
ExecStart=` + system.Program + ` api-proxy ` + configPath + `
ExecReload=/bin/sh -c 'kill -HUP $MAINPID'
ExecStop=-+` + system.Program + ` take-over-haproxy ` + configPath + `
NotifyAccess=exec
FileDescriptorStoreMax=4096
LimitNOFILE=16384
TimeoutStopSec=20
Restart=always
RestartSec=1
Environment=GOMAXPROCS=2 GOGC=50
DynamicUser=yes
CapabilityBoundingSet=
RestrictAddressFamilies=AF_INET AF_UNIX
SystemCallFilter=@system-service
SystemCallErrorNumber=EPERM

[Install]
WantedBy=multi-user.target
`

// Part is a node's proxy. A server whose address is not valid is one that only apply will tell.
func Part(node string, listen netip.AddrPort, servers []netip.AddrPort) host.Part {
	config := agent.Config{Listen: listen}
	var shown []string
	for _, server := range slices.Compact(slices.SortedFunc(slices.Values(servers), netip.AddrPort.Compare)) {
		if server.IsValid() {
			config.Servers, shown = append(config.Servers, server), append(shown, server.Addr().String())
		}
	}
	pending := slices.ContainsFunc(servers, func(server netip.AddrPort) bool { return !server.IsValid() })
	if pending {
		shown = append(shown, engine.Unknown)
	}
	text, _ := json.Marshal(config) // It holds only addresses.
	return host.Part{
		Address: engine.At("apiproxy", node),
		Fields:  map[string]string{"servers": strings.Join(shown, ", ")},
		Pending: pending,
		Files: []host.File{
			{Path: configPath, Content: append(text, '\n'), Mode: 0o644},
			{Path: "/etc/systemd/system/" + agent.Unit, Content: []byte(unit), Mode: 0o644},
		},
		Setup: []rpc.Invocation{agent.Upgrade.With(rpc.None{})},
		Units: []string{agent.Unit}, Reload: true, OwnUnits: true,
	}
}
