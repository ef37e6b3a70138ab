package addon

import (
	"encoding/json"
	"strings"
	"testing"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/addon/chart"
	"github.com/strake-k8s/strake/internal/config"
)

// podNetworksAreSentOurRange puts a chart that writes down its values in the place of each pinned one.
func podNetworksAreSentOurRange(w *world) {
	address, _ := w.serveRepository()
	for _, c := range []struct{ cni, chart, release, values string }{
		{
			"cilium", "cilium from https://helm.cilium.io", "kube-system/cilium 1 deployed 1.18.6",
			`{"ipam":{"mode":"cluster-pool","operator":{"clusterPoolIPv4PodCIDRList":["10.50.0.0/16"]}},"operator":{"replicas":1}}`,
		},
		{
			"calico", "tigera-operator from https://docs.tigera.io/calico/charts", "tigera-operator/calico 1 deployed v3.31.4",
			`{"goldmane":{"enabled":false},"installation":{"calicoNetwork":{"bgp":"Disabled","ipPools":[{"cidr":"10.50.0.0/16",` +
				`"encapsulation":"VXLAN","natOutgoing":"Enabled"}],"nodeAddressAutodetectionV4":{"kubernetes":"NodeInternalIP"}}},"whisker":{"enabled":false}}`,
		},
		{
			"flannel", "flannel from https://flannel-io.github.io/flannel", "kube-flannel/flannel 1 deployed v0.27.4",
			`{"flannel":{"args":["--ip-masq","--kube-subnet-mgr","--iface-can-reach=10.9.0.0"]},"podCidr":"10.50.0.0/16"}`,
		},
	} {
		var cluster config.Cluster
		cluster.Kubernetes.CNI, cluster.Kubernetes.PodCIDR, cluster.Network.CIDR = v1.CNI(c.cni), "10.50.0.0/16", "10.9.0.0/24"
		set, err := Load(&cluster, w.cache)
		w.must(err)
		a := set.addons[PodNetwork.Name()]
		w.same(a.chart.Name, c.chart)
		name := strings.Fields(c.chart)[0]
		w.chart(name, a.chart.Version, configMap("sent", "values: {{ toJson .Values | quote }} "))
		w.pack(name)
		a.chart, err = chart.Open(v1.Helm{Repo: address, Chart: name, Version: a.chart.Version}, w.cache)
		w.must(err)

		resources, err := w.resources(set)
		w.must(err)
		w.must(resources[0].Up(w.t.Context(), nil))
		w.same(w.releases(), c.release)
		w.same(w.field("/api/v1/namespaces/"+a.namespace+"/configmaps/sent", "data", "values"), c.values)
		resources, err = w.resources(set)
		w.must(err)
		w.same(string(resources[0].Action), "")
		w.has(w.apply(""), "delete addon/pod-network")
	}
	w.same(w.field("/api/v1/namespaces/kube-flannel", "metadata", "labels", "pod-security.kubernetes.io/enforce"), "privileged")
}

func TestPodNetworksMasqueradeToUpCloudsReplyPorts(t *testing.T) {
	for cni, want := range map[v1.CNI]string{
		v1.CNICalico:  `"defaultFelixConfiguration":{"enabled":true,"natPortRange":"32768:60999"}`,
		v1.CNIFlannel: `"--iface-can-reach=10.9.0.0","--ip-masq-fully-random-disable"]`,
	} {
		var cluster config.Cluster
		cluster.Kubernetes.CNI, cluster.Network.CIDR, cluster.Provider.UpCloud = cni, "10.9.0.0/24", &v1.UpCloud{}
		spec, _, _ := podNetwork(&cluster)
		if values, err := json.Marshal(spec.Helm.Values); err != nil || !strings.Contains(string(values), want) {
			t.Errorf("%s gets %s (%v)", cni, values, err)
		}
	}
}
