package decort_test

import (
	"encoding/json"
	"encoding/pem"
	"net/http/httptest"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/strake-k8s/strake/internal/provider/decort/decorttest"
	"github.com/strake-k8s/strake/internal/sandbox/decortsim"
	"github.com/strake-k8s/strake/internal/testenv"
)

const everyAttribute = `apiVersion: strake/v1
kind: Cluster
name: shop
provider:
  decort:
    name: Shop & Co
    description: "first line\nsecond line"
    resourceGroupID: 776
    catalogItemID: 1
    networkPlugin: weavenet
    firstPool: web
    externalNetworkID: 5
    externalNetworkOnly: true
    vinsID: 33
    loadBalancer:
      enabled: true
      highlyAvailable: true
      sysctls: {net.core.somaxconn: "4096", vm.swappiness: "1"}
    oidcCertificate: oidc.pem
    deletePermanently: true
    timeouts: {create: 10m, read: 10m, update: 10m, delete: 10m, default: 10m}
stopped: false
kubernetes:
  apiServer:
    extraSANs: [api.shop.invalid, 192.0.2.7]
  kubeadm:
    init: {nodeRegistration: {kubeletExtraArgs: {v: "2"}}}
    cluster: {apiServer: {extraArgs: [{name: oidc-client-id, value: shop}]}}
    join: {skipPhases: [preflight]}
    kubelet: {maxPods: 150}
    kubeProxy: {mode: ipvs}
pools:
  control:
    role: control-plane
    count: 3
    machine: {cpu: 4, memory: 8Gi, rootDisk: 20G}
    decort: {storageEndpointID: 1, storagePool: fast}
  batch:
    count: 1
    machine: {cpu: 1500m, memory: 1G}
    labels: {tier: batch}
    taints: ["dedicated=batch:NoSchedule"]
    annotations: {note: "a=b, c"}
    userData: "packages: [jq]"
    decort: {groupName: Batch jobs, storageEndpointID: 3, storagePool: slow}
  web:
    count: 2
    machine: {cpu: 2, memory: 4Gi, rootDisk: 40Gi}
    labels: {tier: web, zone: a}
    taints: ["a=b:NoExecute", "c=d:PreferNoSchedule"]
    annotations: {owner: shop}
    userData: |
      #cloud-config
      timezone: UTC
    decort: {groupName: web, storageEndpointID: 2, storagePool: bulk}
`

func withEveryAttribute(t *testing.T) (w *fixture, certificate string) {
	t.Helper()
	w = start(t, everyAttribute)
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	certificate = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	w.Write("oidc.pem", certificate)
	return w, certificate
}

func (w *fixture) sent() map[string]decortsim.Request {
	sent := map[string]decortsim.Request{}
	for _, request := range w.sim.Requests() {
		sent[request.Method] = request
	}
	return sent
}

func TestEveryAttributeOnTheWire(t *testing.T) {
	w, certificate := withEveryAttribute(t)
	w.applies("", "create", "workersGroupAdd")
	id := strconv.Itoa(w.cluster().ID)
	w.Strake(0, "destroy --yes")
	sent, none := w.sent(), map[string]decortsim.File{}

	sent["k8s/create"].Values.Set("desc", unmarked(sent["k8s/create"].Values.Get("desc")))
	const kubeadm = `{"apiVersion":"kubeadm.k8s.io/v1beta4","kind":`
	same(t, sent["k8s/create"], decortsim.Request{
		Method: "k8s/create", Multipart: true,
		Files: map[string]decortsim.File{"oidcCertificate": {Name: "ca.crt", Type: "application/octet-stream", Content: certificate}},
		Values: url.Values{
			"name": {"Shop & Co"}, "desc": {"first line\nsecond line [strake:id=ID]"}, "rgId": {"776"}, "k8ciId": {"1"}, "networkPlugin": {"weavenet"},
			"masterNum": {"3"}, "masterCpu": {"4"}, "masterRam": {"8192"}, "masterDisk": {"19"}, "masterSepId": {"1"}, "masterSepPool": {"fast"},
			"workerGroupName": {"web"}, "workerNum": {"2"}, "workerCpu": {"2"}, "workerRam": {"4096"}, "workerDisk": {"40"},
			"workerSepId": {"2"}, "workerSepPool": {"bulk"}, "userData": {"#cloud-config\ntimezone: UTC\n"},
			"labels": {"tier=web", "zone=a"}, "taints": {"a=b:NoExecute", "c=d:PreferNoSchedule"}, "annotations": {"owner=shop"},
			"extnetId": {"5"}, "extnetOnly": {"true"}, "vinsId": {"33"}, "withLB": {"true"}, "highlyAvailableLB": {"true"},
			"lbSysctlParams":    {`{"net.core.somaxconn":"4096"}`, `{"vm.swappiness":"1"}`},
			"additionalSANs":    {"api.shop.invalid", "192.0.2.7"},
			"initConfiguration": {kubeadm + `"InitConfiguration","nodeRegistration":{"kubeletExtraArgs":[{"name":"v","value":"2"}]}}`},
			"clusterConfiguration": {
				`{"apiServer":{"extraArgs":[{"name":"oidc-client-id","value":"shop"}]},` + kubeadm[1:] + `"ClusterConfiguration"}`,
			},
			"joinConfiguration":      {kubeadm + `"JoinConfiguration","skipPhases":["preflight"]}`},
			"kubeletConfiguration":   {`{"apiVersion":"kubelet.config.k8s.io/v1beta1","kind":"KubeletConfiguration","maxPods":150}`},
			"kubeProxyConfiguration": {`{"apiVersion":"kubeproxy.config.k8s.io/v1alpha1","kind":"KubeProxyConfiguration","mode":"ipvs"}`},
		},
	})
	same(t, sent["k8s/workersGroupAdd"], decortsim.Request{Method: "k8s/workersGroupAdd", Files: none, Values: url.Values{
		"k8sId": {id}, "name": {"Batch jobs"}, "workerNum": {"1"}, "workerCpu": {"2"}, "workerRam": {"954"}, "workerDisk": {"0"},
		"workerSepId": {"3"}, "workerSepPool": {"slow"}, "userData": {"packages: [jq]"},
		"labels": {"tier=batch"}, "taints": {"dedicated=batch:NoSchedule"}, "annotations": {"note=a=b, c"},
	}})
	same(t, sent["k8s/delete"], decortsim.Request{Method: "k8s/delete", Files: none, Values: url.Values{"k8sId": {id}, "permanently": {"true"}}})
}

func TestAnOldReleaseGetsItsOwnKubeadmFormat(t *testing.T) {
	w, _ := withEveryAttribute(t)
	w.edit("catalogItemID: 1", "catalogItemID: 9")
	w.create()
	same(t, w.cluster().Documents["clusterConfiguration"],
		`{"apiServer":{"extraArgs":{"oidc-client-id":"shop"}},"apiVersion":"kubeadm.k8s.io/v1beta3","kind":"ClusterConfiguration"}`)
}

func TestWithoutALoadBalancer(t *testing.T) {
	w := start(t, oneGroup())
	w.set("loadBalancer: {enabled: false}")
	w.applies("", "create")
	same(t, w.sent()["k8s/create"].Values["withLB"], []string{"false"})
	w.Strake(0, "status -o json", `"lbIp": ""`, `"ipAddress": "`+w.groups()["alpha"].Nodes[0].Public)
	same(t, w.Calls().Counts()["decort:lb/get"], 0)
}

// has reports whether a tree has a dotted path. Lists are looked through, and a key in capitals stands for any.
func has(tree any, path string) bool {
	key, rest, _ := strings.Cut(path, ".")
	switch tree := tree.(type) {
	case []any:
		return len(tree) > 0 && (path == "" || has(tree[0], path))
	case map[string]any:
		for name, value := range tree {
			if (name == key || key == "POOL") && has(value, rest) {
				return true
			}
		}
	}
	return path == "" && tree != nil
}

func TestTheManualMapsEachAttributeOfTheSource(t *testing.T) {
	attributes := decorttest.Attributes(t)
	w, _ := withEveryAttribute(t)
	w.create()
	var file, status any
	testenv.Must(t, yaml.Unmarshal([]byte(everyAttribute), &file))
	testenv.Must(t, json.Unmarshal([]byte(w.Strake(0, "status -o json").Stdout), &status))
	manual, err := os.ReadFile("../../../docs/decort.md")
	testenv.Must(t, err)

	// The first two cells of a row name attributes, and as many fields of ours.
	ours, code := map[string]string{}, regexp.MustCompile("`([^`]+)`")
	_, mapping, _ := strings.Cut(string(manual), "## From `decort_k8s`")
	for line := range strings.Lines(mapping) {
		if cells := strings.Split(line, "|"); len(cells) > 3 {
			from, to := code.FindAllStringSubmatch(cells[1], -1), code.FindAllStringSubmatch(cells[2], -1)
			for i := range min(len(from), len(to)) {
				ours[from[i][1]] = to[i][1]
			}
		}
	}
	for _, attribute := range attributes {
		tree, path := file, ours[attribute.Path]
		if attribute.ReadOnly {
			// A read-only block is named once, and what is in it follows the rule that the manual gives.
			top, inner := attribute.Path, ""
			for ours[top] == "" && strings.Contains(top, ".") {
				cut := strings.LastIndex(top, ".")
				top, inner = top[:cut], top[cut:]+inner
			}
			tree, path = status, ours[top]+regexp.MustCompile("_.").ReplaceAllStringFunc(inner, func(s string) string { return strings.ToUpper(s[1:]) })
		}
		if path == "" || !has(tree, path) {
			t.Errorf("%s is mapped to %q, which is not there", attribute.Path, path)
		}
	}
}
