package addon

import (
	"encoding/json"
	"strings"
	"testing"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube/addon/chart"
	"github.com/strake-k8s/strake/internal/release"
)

func withNetwork(cni v1.CNI, version string) *config.Cluster {
	var c config.Cluster
	c.Kubernetes.CNI, c.Kubernetes.Version, c.Kubernetes.PodCIDR = cni, version, "10.50.0.0/16"
	return &c
}

const (
	flannelPods = `apiVersion: v1
kind: PodTemplate
metadata: {name: flannel}
template:
    spec:
      containers:
      - name: kube-flannel
        image: flannel
        env:
        - name: POD_NAME
          value: flannel
`
	calicoCRD = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: pools.calico.test}
spec:
  group: calico.test
  names: {kind: Pool, plural: pools}
  scope: Cluster
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`
)

// planNetwork puts a chart that writes down its values in the place of each pinned one.
func (w *fixture) planNetwork(repository string, cni v1.CNI, version string) (engine.Resource, error) {
	w.t.Helper()
	set, err := Load(withNetwork(cni, version), w.cache)
	w.must(err)
	standIn := func(pinned *chart.Source, templates string) *chart.Source {
		name := strings.Fields(pinned.Name)[0]
		w.chart(name, pinned.Version, templates)
		w.pack(name)
		source, err := chart.Open(v1.Helm{Repo: repository, Chart: name, Version: pinned.Version}, w.cache)
		w.must(err)
		source.Patch = pinned.Patch
		return source
	}
	a := set.addons[PodNetwork.Name()]
	templates := configMap("sent", "values: {{ toJson .Values | quote }} ")
	w.write("flannel/templates/daemonset.yaml", flannelPods)
	var crds *chart.Source
	if a.chart.CRDs != nil {
		crds = standIn(a.chart.CRDs, calicoCRD)
		templates += "\n---\n{apiVersion: calico.test/v1, kind: Pool, metadata: {name: default}}\n"
	}
	a.chart = standIn(a.chart, templates)
	a.chart.CRDs = crds
	resources, err := w.resources(set)
	if err != nil {
		return engine.Resource{}, err
	}
	return resources[0], nil
}

func (w *fixture) applyNetwork(repository string, cni v1.CNI, version string) engine.Resource {
	w.t.Helper()
	r, err := w.planNetwork(repository, cni, version)
	w.must(err)
	w.must(r.Up(w.t.Context(), nil))
	again, err := w.planNetwork(repository, cni, version)
	w.must(err)
	w.same(string(again.Action), "")
	return r
}

func podNetworksAreSentOurRange(w *fixture) {
	address, _ := w.serveRepository()
	for _, c := range []struct {
		cni                    v1.CNI
		chart, release, values string
	}{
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
			`{"flannel":{"args":["--ip-masq","--kube-subnet-mgr","--iface=$(NODE_IP)"],"healthz":{"port":0}},"podCidr":"10.50.0.0/16"}`,
		},
	} {
		a, err := loadPodNetwork(withNetwork(c.cni, "1.33.4"), w.cache)
		w.must(err)
		w.same(a.chart.Name, c.chart)
		w.applyNetwork(address, c.cni, "1.33.4")
		w.same(w.releases(), c.release)
		w.same(w.field("/api/v1/namespaces/"+a.namespace+"/configmaps/sent", "data", "values"), c.values)
		if c.cni == v1.CNIFlannel {
			pods, err := w.get("/api/v1/namespaces/kube-flannel/podtemplates/flannel").MarshalJSON()
			w.must(err)
			w.has(string(pods), `{"name":"NODE_IP","valueFrom":{"fieldRef":{"apiVersion":"v1","fieldPath":"status.hostIP"}}}`)
		}
		w.has(w.apply(""), "delete addon/pod-network")
	}
	w.same(w.field("/api/v1/namespaces/kube-flannel", "metadata", "labels", "pod-security.kubernetes.io/enforce"), "privileged")
}

func podNetworkChartsMoveByOneMinor(w *fixture) {
	address, _ := w.serveRepository()
	refuses := func(version string, parts ...string) {
		w.t.Helper()
		_, err := w.planNetwork(address, v1.CNICalico, version)
		if err == nil {
			w.t.Fatalf("the plan for %s was not refused", version)
		}
		w.has(err.Error(), parts...)
	}
	w.applyNetwork(address, v1.CNICalico, "1.34.3")
	refuses("1.37.2", "calico would go from v3.31.4 to v3.33.0", "skip 3.32", "kubernetes.version at 1.35 or 1.36")

	w.has(w.applyNetwork(address, v1.CNICalico, "1.35.4").Disruption, "restarts")
	w.same(w.field("/apis/calico.test/v1/pools/default", "metadata", "name"), "default")
	refuses("1.34.3", "from v3.32.1 down to v3.31.4", "kubernetes.version to 1.35 or 1.36")

	// Deleting Calico's CRDs would delete every network policy of its own.
	w.apply("")
	w.same(w.field("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/pools.calico.test", "spec", "group"), "calico.test")
}

func TestNoRowOfTheTableSkipsOrLowersAChart(t *testing.T) {
	rows := release.All()
	for cni, pinned := range pins {
		for i := 1; i < len(rows); i++ {
			from, to := pinned(rows[i-1].Charts), pinned(rows[i].Charts)
			if err := pinned.refuseJump(string(cni), from, to, true); err != nil {
				t.Errorf("from %s to %s: %v", rows[i-1].Minor, rows[i].Minor, err)
			}
		}
	}
}

func TestAFailedUpgradeDoesNotCountAsAStep(t *testing.T) {
	cilium := pins[v1.CNICilium]
	if err := cilium.refuseJump("cilium", "1.19.6", "1.20.6", false); err == nil || !strings.Contains(err.Error(), "did not finish") {
		t.Errorf("got %v", err)
	}
	if err := cilium.refuseJump("cilium", "1.19.6", "1.19.6", false); err != nil {
		t.Errorf("it cannot be tried again: %v", err)
	}
}

func valuesOf(t *testing.T, c *config.Cluster) string {
	t.Helper()
	a, err := loadPodNetwork(c, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return string(a.encodedValues)
}

func TestCiliumAsksLocalMachinesForNoCapabilityThatTheyLack(t *testing.T) {
	c := withNetwork(v1.CNICilium, "1.37.2")
	c.Provider.Local = &v1.Local{}
	var values struct {
		SecurityContext struct{ Capabilities map[string][]string }
	}
	if err := json.Unmarshal([]byte(valuesOf(t, c)), &values); err != nil {
		t.Fatal(err)
	}
	for _, container := range []string{"ciliumAgent", "cleanCiliumState"} {
		if list := strings.Join(values.SecurityContext.Capabilities[container], " "); !strings.Contains(list, "NET_ADMIN") ||
			strings.Contains(list, "SYS_MODULE") || strings.Contains(list, "SYSLOG") {
			t.Errorf("%s gets %q", container, list)
		}
	}
}

func TestPodNetworksMasqueradeToUpCloudsReplyPorts(t *testing.T) {
	for cni, want := range map[v1.CNI]string{
		v1.CNICalico:  `"defaultFelixConfiguration":{"enabled":true,"natPortRange":"32768:60999"}`,
		v1.CNIFlannel: `"--ip-masq-fully-random-disable"]`,
	} {
		c := withNetwork(cni, "1.37.2")
		c.Provider.UpCloud = &v1.UpCloud{}
		if values := valuesOf(t, c); !strings.Contains(values, want) {
			t.Errorf("%s gets %s", cni, values)
		}
	}
}
