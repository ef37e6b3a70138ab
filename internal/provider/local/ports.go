package local

import (
	"maps"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/strake-k8s/strake/internal/config"
)

// These are the ends of Kubernetes' default range of NodePorts.
const firstNodePort, lastNodePort = 30000, 32767

func portsOf(c *config.Cluster) map[string]int {
	if c.Provider.Local == nil {
		return nil
	}
	return c.Provider.Local.Ports
}

// parsePort returns 0 for all but the one way to write a port.
func parsePort(text string) uint16 {
	if port, err := strconv.ParseUint(text, 10, 16); err == nil && strconv.FormatUint(port, 10) == text {
		return uint16(port)
	}
	return 0
}

func checkPorts(at config.Checker, c *config.Cluster) {
	ports := portsOf(c)
	if len(ports) == 0 {
		return
	}
	at.Require(c.InstallsKubernetes(), "ports lead to NodePorts, and this file installs no Kubernetes: remove them")
	// Ports lead to the API's address, which is no node's primary one.
	proxy := c.Kubernetes.Kubeadm.KubeProxy
	at.FailIf(proxy["mode"] == "nftables" && proxy["nodePortAddresses"] == nil,
		"in nftables mode, kube-proxy would not answer these: set kubernetes.kubeadm.kubeProxy.nodePortAddresses to [0.0.0.0/0]")
	for _, port := range slices.Sorted(maps.Keys(ports)) {
		switch at, to := at.At(port), ports[port]; {
		case parsePort(port) == 0:
			at.Failf("%q is not a port, from 1 to 65535: write PORT: NODEPORT, such as 8080: 30080", port)
		case (to < firstNodePort || to > lastNodePort) && (parsePort(strconv.Itoa(to)) == 0 || !movesNodePorts(c)):
			at.Failf("%d is not a NodePort, from %d to %d: give the nodePort of a Service", to, firstNodePort, lastNodePort)
		}
	}
}

func movesNodePorts(c *config.Cluster) bool {
	found, _, _ := unstructured.NestedFieldNoCopy(c.Kubernetes.Kubeadm.Cluster, "apiServer", "extraArgs")
	arguments, _ := found.([]any)
	return slices.ContainsFunc(arguments, func(item any) bool {
		argument, _ := item.(map[string]any)
		return argument["name"] == "service-node-port-range"
	})
}
