package addon

import (
	"net/netip"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
)

// PodNetwork is the add-on that kubernetes.cni selects. Every other add-on needs it.
const PodNetwork engine.Address = "addon/pod-network"

// podNetwork returns the pinned chart of the cluster's pod network, and the release name that its own tools expect.
func podNetwork(c *config.Cluster) (spec v1.Addon, release string, ok bool) {
	if c.Managed || !c.InstallsKubernetes() {
		return spec, "", false
	}
	pods := c.Kubernetes.PodCIDR
	// UpCloud's firewall keeps no state, and admits replies only to the ports that Linux gives to outgoing calls.
	// Calico and Flannel would masquerade pods to any port from 1024 up. Cilium keeps the pod's own.
	stateless := c.Provider.UpCloud != nil
	// Every node pulls the images first.
	spec.Timeout = "10m"
	switch c.Kubernetes.CNI {
	case v1.CNICilium:
		spec.Namespace = "kube-system"
		spec.Helm = &v1.Helm{Repo: "https://helm.cilium.io", Chart: "cilium", Version: "1.18.6", Values: v1.Object{
			"ipam": v1.Object{"mode": "cluster-pool", "operator": v1.Object{"clusterPoolIPv4PodCIDRList": []string{pods}}},
			// The chart's two replicas need two nodes, and the first node is alone for a while, or for good.
			"operator": v1.Object{"replicas": 1},
		}}
	case v1.CNICalico:
		spec.Namespace = "tigera-operator"
		// From 3.32 on, the definitions are in a chart of their own.
		spec.Helm = &v1.Helm{Repo: "https://docs.tigera.io/calico/charts", Chart: "tigera-operator", Version: "v3.31.4", Values: v1.Object{
			"installation": v1.Object{"calicoNetwork": v1.Object{
				// Clouds drop IP-in-IP, which is the default, and VXLAN needs no BGP.
				"bgp":                        "Disabled",
				"ipPools":                    []v1.Object{{"cidr": pods, "encapsulation": "VXLAN", "natOutgoing": "Enabled"}},
				"nodeAddressAutodetectionV4": v1.Object{"kubernetes": "NodeInternalIP"},
			}},
			"goldmane": v1.Object{"enabled": false},
			"whisker":  v1.Object{"enabled": false},
		}}
		if stateless {
			spec.Helm.Values["defaultFelixConfiguration"] = v1.Object{"enabled": true, "natPortRange": "32768:60999"}
		}
	case v1.CNIFlannel:
		spec.Namespace = "kube-flannel"
		spec.Helm = &v1.Helm{Repo: "https://flannel-io.github.io/flannel", Chart: "flannel", Version: "v0.27.4", Values: v1.Object{
			"podCidr": pods,
		}}
		// Flannel would take the default route's interface, which on a host with two is often the public one.
		if network, err := netip.ParsePrefix(c.Network.CIDR); err == nil {
			reach := "--iface-can-reach=" + network.Masked().Addr().String()
			args := []string{"--ip-masq", "--kube-subnet-mgr", reach}
			if stateless {
				args = append(args, "--ip-masq-fully-random-disable")
			}
			spec.Helm.Values["flannel"] = v1.Object{"args": args}
		}
	default:
		return spec, "", false
	}
	return spec, string(c.Kubernetes.CNI), true
}
