package upcloud

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/kube/addon/builtin"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/upcloud/client"
	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/upcloudsim"
	"github.com/strake-k8s/strake/internal/secret"
	"github.com/strake-k8s/strake/internal/testenv"
)

func TestAServerIsPlacedAsUpCloudsControllerWould(t *testing.T) {
	s := server{Server: client.Server{UUID: "00ab", Zone: "fi-hel1", Plan: "2xCPU-4GB"}}
	want := provider.Placement{ProviderID: "upcloud:////00ab", Region: "fi-hel1", Zone: "fi-hel1", Type: "2xCPU-4GB"}
	if got := s.machine(nil).Placement; got != want {
		t.Errorf("the placement is %+v, want %+v", got, want)
	}
}

func bareFile() *config.Cluster {
	file := &config.Cluster{}
	file.Provider.UpCloud = &v1.UpCloud{Zone: "fi-hel1", LoadBalancerPlan: "development"}
	return file
}

func TestTheControllersGetOneSetOfCredentials(t *testing.T) {
	for _, c := range []struct {
		set  string
		want map[string]string
		own  bool
	}{
		{"USERNAME PASSWORD", map[string]string{"username": "of-USERNAME", "password": "of-PASSWORD"}, false},
		{"USERNAME PASSWORD TOKEN", map[string]string{"token": "of-TOKEN"}, false},
		{"TOKEN CLUSTER_TOKEN", map[string]string{"token": "of-CLUSTER_TOKEN"}, true},
		{"TOKEN CLUSTER_USERNAME CLUSTER_PASSWORD", map[string]string{"username": "of-CLUSTER_USERNAME", "password": "of-CLUSTER_PASSWORD"}, true},
	} {
		t.Run(c.set, func(t *testing.T) {
			for name := range strings.FieldsSeq("TOKEN USERNAME PASSWORD CLUSTER_TOKEN CLUSTER_USERNAME CLUSTER_PASSWORD") {
				t.Setenv("UPCLOUD_"+name, "")
			}
			for name := range strings.FieldsSeq(c.set) {
				t.Setenv("UPCLOUD_"+name, "of-"+name)
			}
			redactor := &secret.Redactor{}
			var cloud provider.Cloud = open(provider.Env{Cluster: bareFile(), Redactor: redactor}, testPace)
			got := cloud.Controllers()
			if !maps.Equal(got.Credentials, c.want) || got.OwnCredentials != c.own || got.Region != "fi-hel1" || got.LoadBalancerPlan != "development" {
				t.Errorf("the controllers get %+v", got)
			}
			if value := c.want["token"] + c.want["password"]; strings.Contains(redactor.Redact("it is "+value), value) {
				t.Errorf("the redactor does not know %s", value)
			}
		})
	}
}

func TestTheProviderAndTheClusterAgreeOnNames(t *testing.T) {
	all, err := builtin.Addons(builtin.Settings{File: bareFile(), Late: func() builtin.Late { return builtin.Late{ID: "the-id"} }})
	testenv.Must(t, err)
	for name, want := range map[string]string{"strake-storage": "--label=" + driverLabel + "=the-id", "strake-load-balancer": `clusterID: "the-id"`} {
		text, err := all[name].Manifest(false)
		if testenv.Must(t, err); !strings.Contains(text, want) {
			t.Errorf("%s lacks %s", name, want)
		}
	}
}

func TestThePlanSaysWhoseCredentialsTheClusterGets(t *testing.T) {
	const yours, token = "the cluster gets your own UpCloud credentials", "ucat_dummy_of_the_cluster"
	a := start(t, base, single)
	shown := a.Strake(0, "plan", "for kubernetes.storage and kubernetes.loadBalancer, "+yours)
	written := shown.Stdout + shown.Stderr

	a.Env = []string{"UPCLOUD_CLUSTER_USERNAME=cluster"}
	a.Strake(1, "plan", "only one of UPCLOUD_CLUSTER_USERNAME and UPCLOUD_CLUSTER_PASSWORD")
	silent := func() {
		t.Helper()
		result := a.Strake(0, "plan --out saved.plan")
		saved, err := os.ReadFile(filepath.Join(a.Dir, "saved.plan"))
		testenv.Must(t, err)
		if written += result.Stdout + result.Stderr + string(saved); strings.Contains(result.Stdout+result.Stderr, yours) {
			t.Errorf("the plan says\n%s%s", result.Stdout, result.Stderr)
		}
	}
	a.Env = []string{"UPCLOUD_CLUSTER_TOKEN=" + token}
	silent()
	a.Env = nil
	a.edit("{version: 1.34.3}", "{version: 1.34.3, storage: false, loadBalancer: {enabled: false}}")
	silent()
	if strings.Contains(written, token) || strings.Contains(written, upcloudsim.Password) {
		t.Errorf("credentials are in\n%s", written)
	}
}

func TestThePlanWarnsOfAnotherServerWithANodesHostName(t *testing.T) {
	a := start(t)
	a.applies()
	other := a.colleague()
	other.edit("name: demo", "name: other\nnetwork: {cidr: 172.16.1.0/24}")
	other.Strake(0, "plan", "the server "+a.object("server", "demo-a").ID+" is not this cluster's and has the host name a.")
}

// controllerMakes does what UpCloud's controller does for a Service of the cluster with an id.
func (a *account) controllerMakes(name, id string) {
	a.t.Helper()
	a.byHand("POST", "/load-balancer", fmt.Sprintf(`{"name": %q, "plan": "development", "zone": "fi-hel1", "configured_status": "started",
		"labels": [{"key": "ccm_cluster_id", "value": %q}, {"key": "ccm_cluster_name", "value": "demo"}],
		"networks": [{"name": "public-IPv4", "type": "public", "family": "IPv4"}, {"name": "private-IPv4", "type": "private", "family": "IPv4", "uuid": %q}]}`,
		name, id, a.object("network", "demo-network").ID))
}

// driverMakes does what UpCloud's CSI driver does for a claim, and returns the volume's UUID.
func (a *account) driverMakes(title, id string) string {
	a.t.Helper()
	a.byHand("POST", "/storage", fmt.Sprintf(`{"storage": {"zone": "fi-hel1", "title": %q, "size": "1", "labels": [{"key": %q, "value": %q}]}}`,
		title, driverLabel, id))
	return a.object("storage", title).ID
}

func TestDestroyRemovesKubernetesLoadBalancersAndKeepsItsVolumes(t *testing.T) {
	a := start(t, "loadBalancers:\n  http: {port: 80, targetPort: 30080, pools: [web]}\n", "")
	a.applies()
	id := a.object("network", "demo-network").Tags[idLabel]
	a.controllerMakes("web", id)
	a.controllerMakes("theirs", "another-cluster")
	attached, loose, foreign := a.driverMakes("pvc-1", id), a.driverMakes("pvc-2", id), a.driverMakes("pvc-3", "another-cluster")
	a.byHand("POST", a.path("server", "demo-a")+"/storage/attach", fmt.Sprintf(`{"storage_device": {"storage": %q}}`, attached))
	a.plans()
	a.edit("      a:\n", "      a:\n        machine: {type: 4xCPU-8GB}\n")
	a.applies()
	a.shows("server", "demo-a", attached)

	result := a.Strake(1, "destroy --yes", "kubernetes-load-balancer/web", "the load balancer theirs")
	first := func(action string) int {
		return slices.IndexFunc(result.Calls, func(c sandbox.Call) bool { return c.Action == "upcloud:"+action })
	}
	if at := first("DeleteLoadBalancer"); at <= first("DeleteServer") || at >= first("DeleteNetwork") {
		t.Errorf("the load balancer did not go between the servers and the network: %v", result.Calls.Mutating())
	}
	a.byHand("DELETE", a.path("load-balancer", "theirs"), "")
	result = a.Strake(0, "destroy --yes", attached+" (pvc-1, 1Gi), which Kubernetes made", loose+" (pvc-2, 1Gi), which Kubernetes made")
	if strings.Contains(result.Stdout+result.Stderr, foreign) {
		t.Errorf("another cluster's volume is in\n%s", result.Stdout)
	}
	a.holds("upcloud:storage pvc-1", "upcloud:storage pvc-2", "upcloud:storage pvc-3")
}
