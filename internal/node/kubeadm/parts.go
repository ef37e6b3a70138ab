package kubeadm

import (
	"net/netip"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/apiproxy"
	"github.com/strake-k8s/strake/internal/node/host"
)

// ProxyPart is a node's proxy to the control planes. An address that is not valid is one that only apply will tell.
func ProxyPart(node string, controlPlanes []netip.Addr) host.Part {
	servers := make([]netip.AddrPort, len(controlPlanes))
	for i, address := range controlPlanes {
		servers[i] = netip.AddrPortFrom(address, APIPort)
	}
	return apiproxy.Part(node, netip.MustParseAddrPort(Endpoint), servers)
}

// The unit takes the files and flags that kubeadm's own packages give the kubelet.
const kubeletUnit = `[Unit]
Description=The Kubernetes node agent
Wants=network-online.target
After=network-online.target containerd.service
RequiresMountsFor=/var/lib/kubelet /var/lib/etcd
ConditionPathExists=/var/lib/kubelet/config.yaml
StartLimitIntervalSec=0

[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
ExecStart=/usr/local/bin/kubelet --config=/var/lib/kubelet/config.yaml \
  --kubeconfig=/etc/kubernetes/kubelet.conf --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf \
  $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
Restart=always
RestartSec=1

[Install]
WantedBy=multi-user.target
`

// KubeletPart is the kubelet's unit. kubeadm starts it.
func KubeletPart(node string) host.Part {
	return host.Part{
		Address: engine.At("kubelet", node),
		Files:   []host.File{{Path: "/etc/systemd/system/kubelet.service", Content: []byte(kubeletUnit), Mode: 0o644}},
		// kubeadm has systemd reload before it starts the kubelet, so a package's unit of this name does no harm.
		Enable: []string{"kubelet.service"}, OwnUnits: true,
	}
}
