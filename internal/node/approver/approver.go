// Package approver has each control plane approve the kubelets' requests for serving certificates, which Kubernetes
// leaves to someone who knows the nodes.
package approver

import (
	"net/netip"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/approver/agent"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/node/system"
)

// Labels returns those by which the approver knows what a node may ask for. cloud is empty outside one.
func Labels(address netip.Addr, cloud string) map[string]string {
	labels := map[string]string{}
	if address.IsValid() {
		labels[agent.AddressLabel] = address.String()
	}
	if cloud != "" {
		labels[agent.CloudLabel] = cloud
	}
	return labels
}

const unitName = "strake-approver.service"

// The agent is root, because only root can read the CA's key.
const unit = `[Unit]
Description=Approval of the kubelets' serving certificates
StartLimitIntervalSec=0

[Service]
ExecStart=` + system.Program + ` approver
Restart=always
RestartSec=1
Environment=GOMAXPROCS=1 GOGC=50
CapabilityBoundingSet=
NoNewPrivileges=yes
ProtectSystem=strict
ProtectHome=yes
RestrictAddressFamilies=AF_INET AF_UNIX
SystemCallFilter=@system-service
SystemCallErrorNumber=EPERM

[Install]
WantedBy=multi-user.target
`

// Part is the approver on one control plane.
func Part(node string) host.Part {
	return host.Part{
		Address: engine.At("approver", node),
		Files:   []host.File{{Path: "/etc/systemd/system/" + unitName, Content: []byte(unit), Mode: 0o644}},
		Units:   []string{unitName}, OwnUnits: true,
	}
}
