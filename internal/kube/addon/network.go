package addon

import (
	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube/addon/chart"
	kuberelease "github.com/strake-k8s/strake/internal/release"
)

// PodNetwork is the add-on that kubernetes.cni selects. Every other add-on needs it.
const PodNetwork engine.Address = "addon/pod-network"

const calicoRepo = "https://docs.tigera.io/calico/charts"

// loadPodNetwork returns the pinned chart of the cluster's pod network, or nil if that is no chart.
func loadPodNetwork(c *config.Cluster, cacheDir string) (*addon, error) {
	cni := c.Kubernetes.CNI
	pinned := pins[cni]
	if c.Managed || !c.InstallsKubernetes() || pinned == nil {
		return nil, nil
	}
	row, err := kuberelease.For(c.Kubernetes.Version)
	if err != nil {
		return nil, err
	}
	var spec v1.Addon
	switch cni {
	case v1.CNICilium:
		spec = cilium(c)
	case v1.CNICalico:
		spec = calico(c)
	default:
		spec = flannel(c)
	}
	// Every node pulls the images first.
	spec.Timeout, spec.Helm.Version = "10m", pinned(row.Charts)
	a, err := load(PodNetwork.Name(), spec, cacheDir)
	if err != nil {
		return nil, err
	}
	// The release has the name that the project's own tools expect.
	a.release, a.privileged, a.pin = string(cni), true, pinned
	switch {
	case cni == v1.CNIFlannel:
		a.chart.Patch = flannelNodeIP
	case cni == v1.CNICalico && minorOf(spec.Helm.Version).since(minor{3, 32}) >= 0:
		a.chart.CRDs, err = chart.Open(v1.Helm{Repo: calicoRepo, Chart: "crd.projectcalico.org.v1", Version: spec.Helm.Version}, cacheDir)
	}
	return a, err
}

// hasStatelessFirewall holds on UpCloud, which admits replies only to the ports that Linux gives to outgoing calls.
// Calico and Flannel would masquerade pods to any port from 1024 up. Cilium keeps the pod's own.
func hasStatelessFirewall(c *config.Cluster) bool { return c.Provider.UpCloud != nil }

func cilium(c *config.Cluster) v1.Addon {
	values := v1.Object{
		"ipam": v1.Object{"mode": "cluster-pool", "operator": v1.Object{"clusterPoolIPv4PodCIDRList": []string{c.Kubernetes.PodCIDR}}},
		// The chart's two replicas need two nodes, and the first node is alone for a while, or for good.
		"operator": v1.Object{"replicas": 1},
	}
	if c.Provider.Local != nil {
		// The chart's lists without SYS_MODULE and SYSLOG. A local machine lacks those, so runc could not start the containers.
		values["securityContext"] = v1.Object{"capabilities": v1.Object{
			"ciliumAgent": []string{
				"CHOWN", "KILL", "NET_ADMIN", "NET_RAW", "IPC_LOCK", "SYS_ADMIN", "SYS_RESOURCE", "DAC_OVERRIDE", "FOWNER", "SETGID", "SETUID",
			},
			"cleanCiliumState": []string{"NET_ADMIN", "SYS_ADMIN", "SYS_RESOURCE"},
		}}
	}
	return v1.Addon{Namespace: "kube-system", Helm: &v1.Helm{Repo: "https://helm.cilium.io", Chart: "cilium", Values: values}}
}

func calico(c *config.Cluster) v1.Addon {
	values := v1.Object{
		"installation": v1.Object{"calicoNetwork": v1.Object{
			// Clouds drop IP-in-IP, which is the default, and VXLAN needs no BGP.
			"bgp":                        "Disabled",
			"ipPools":                    []v1.Object{{"cidr": c.Kubernetes.PodCIDR, "encapsulation": "VXLAN", "natOutgoing": "Enabled"}},
			"nodeAddressAutodetectionV4": v1.Object{"kubernetes": "NodeInternalIP"},
		}},
		"goldmane": v1.Object{"enabled": false},
		"whisker":  v1.Object{"enabled": false},
	}
	if hasStatelessFirewall(c) {
		values["defaultFelixConfiguration"] = v1.Object{"enabled": true, "natPortRange": "32768:60999"}
	}
	return v1.Addon{Namespace: "tigera-operator", Helm: &v1.Helm{Repo: calicoRepo, Chart: "tigera-operator", Values: values}}
}

// flannelNodeIP tells each Flannel pod its node's address, for which the chart has no value. Flannel also reads an
// annotation for that, but only as it starts, which on a new Node may be before Strake has annotated it.
var flannelNodeIP = &chart.Patch{
	File: "templates/daemonset.yaml",
	Old:  "        - name: POD_NAME\n",
	New:  "        - name: NODE_IP\n          valueFrom: {fieldRef: {fieldPath: status.hostIP}}\n        - name: POD_NAME\n",
}

func flannel(c *config.Cluster) v1.Addon {
	// Flannel would take the default route's interface, which on a host with two is often the public one.
	args := []string{"--ip-masq", "--kube-subnet-mgr", "--iface=$(NODE_IP)"}
	if hasStatelessFirewall(c) {
		args = append(args, "--ip-masq-fully-random-disable")
	}
	return v1.Addon{Namespace: "kube-flannel", Helm: &v1.Helm{Repo: "https://flannel-io.github.io/flannel", Chart: "flannel", Values: v1.Object{
		"podCidr": c.Kubernetes.PodCIDR,
		// Later charts would take port 8081 on every address of every node.
		"flannel": v1.Object{"args": args, "healthz": v1.Object{"port": 0}},
	}}}
}
