package kubeadm

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/host"
)

const proxyConfigPath = "/etc/strake/api-proxy.cfg"

const proxyUnit = `[Unit]
Description=Proxy to the Kubernetes API servers
Before=kubelet.service
StartLimitIntervalSec=0

[Service]
Type=notify
ExecStart=/usr/sbin/haproxy -Ws -f ` + proxyConfigPath + `
ExecReload=/usr/sbin/haproxy -c -q -f ` + proxyConfigPath + `
ExecReload=/bin/sh -c 'kill -USR2 $MAINPID'
KillMode=mixed
SuccessExitStatus=143
Restart=always
RestartSec=1

[Install]
WantedBy=multi-user.target
`

// ProxyConfig returns the configuration of a haproxy that listens at listen and passes connections to a ready server.
func ProxyConfig(listen string, servers []netip.AddrPort) string {
	var config strings.Builder
	fmt.Fprintf(&config, `global
  maxconn 2000
  nbthread 1
  user nobody
  group nogroup
  # After a reload the old process checks no server, so it must not keep watches for long.
  hard-stop-after 30s

listen api
  bind %s
  mode tcp
  timeout connect 1s
  timeout check 3s
  timeout client 4h
  timeout server 4h
  retries 5
  option redispatch 1
  option tcpka
  option allbackups
  option httpchk GET /readyz
  # 401 is the answer of a server that allows no anonymous request.
  http-check expect status 200,401
`, listen)
	for i, server := range servers {
		// The check carries no credential and the clients verify the server, so the proxy need not.
		fmt.Fprintf(&config, "  server ready-%d %s check check-ssl verify none inter 1s fastinter 500ms "+
			"rise 1 fall 2 on-marked-down shutdown-sessions\n", i, server)
		// While none is ready, any that listens is better than none.
		fmt.Fprintf(&config, "  server any-%d %s backup\n", i, server)
	}
	return config.String()
}

// ProxyPart is a node's proxy to the control planes. An address that is not valid is one that only apply will tell.
func ProxyPart(node string, controlPlanes []netip.Addr) host.Part {
	part := host.Part{
		Address: engine.At("apiproxy", node), Needs: []engine.Address{engine.At("packages", node)},
		Units: []string{"strake-api-proxy.service"}, Reload: true, OwnUnits: true,
	}
	var servers []netip.AddrPort
	var shown []string
	for _, address := range slices.Compact(slices.SortedFunc(slices.Values(controlPlanes), netip.Addr.Compare)) {
		if !address.IsValid() {
			part.Pending = true
			continue
		}
		servers, shown = append(servers, netip.AddrPortFrom(address, APIPort)), append(shown, address.String())
	}
	if part.Pending {
		shown = append(shown, engine.Unknown)
	}
	part.Fields = map[string]string{"servers": strings.Join(shown, ", ")}
	part.Files = []host.File{
		{Path: proxyConfigPath, Content: []byte(ProxyConfig(Endpoint, servers)), Mode: 0o644},
		{Path: "/etc/systemd/system/strake-api-proxy.service", Content: []byte(proxyUnit), Mode: 0o644},
	}
	return part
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
