package formats_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/strake-k8s/strake/internal/importer/importertest"
	"github.com/strake-k8s/strake/internal/sandbox/awssim"
	"github.com/strake-k8s/strake/internal/sandbox/decortsim"
	"github.com/strake-k8s/strake/internal/sandbox/sandboxtest"
	"github.com/strake-k8s/strake/internal/sandbox/upcloudsim"
	"github.com/strake-k8s/strake/internal/testenv"
)

const applyInfrastructure = "apply --yes --until infrastructure"

func TestUpCloudHoldsWhatTheVariablesSay(t *testing.T) {
	w := imported(t, "kubespray", "testdata/upcloud.tfvars")
	w.Add(upcloudsim.New(w.Sandbox))
	w.Strake(0, applyInfrastructure)
	get := func(path string) string {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, w.URL+"/1.3/"+path, nil)
		testenv.Must(t, err)
		request.SetBasicAuth(upcloudsim.Username, upcloudsim.Password)
		response, err := http.DefaultClient.Do(request)
		testenv.Must(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		testenv.Must(t, err)
		return strings.Join(strings.Fields(string(body)), "")
	}
	held := map[string]string{}
	for _, r := range w.Resources() {
		kind := strings.TrimPrefix(r.Kind, "upcloud:")
		body := get(kind + "/" + r.ID)
		if held[kind] += body; kind != "server" {
			continue
		}
		var list struct {
			Rules struct {
				Rule []map[string]string `json:"firewall_rule"`
			} `json:"firewall_rules"`
		}
		testenv.Must(t, json.Unmarshal([]byte(get("server/"+r.ID+"/firewall_rule")), &list))
		for _, rule := range list.Rules.Rule {
			body += fmt.Sprintf("\n%s %s-%s from %s", rule["action"], rule["destination_port_start"], rule["destination_port_end"], rule["source_address_start"])
		}
		held[map[bool]string{true: "web", false: "cp"}[strings.Contains(body, `"hostname":"web"`)]] = body
	}
	importertest.Contains(t, held["cp"], `"plan":"2xCPU-4GB"`, `"zone":"fi-hel1"`, `"storage_size":80`, `"firewall":"on"`,
		"accept 6443-6443 from 198.51.100.1", "accept 6000-6442 from 203.0.113.0", "accept 6444-7000 from 203.0.113.0")
	importertest.Contains(t, held["web"], `"core_number":"3"`, `"memory_amount":"6144"`, `"storage_size":40`, `"storage_size":25`,
		"accept 22-22 from 198.51.100.7", "accept 1-21 from", "accept 23-443 from")
	importertest.Contains(t, held["storage"], `"tier":"hdd"`)
	importertest.Contains(t, held["network"], "172.20.0.0/24")
	importertest.Contains(t, held["load-balancer"], `"plan":"production-small"`, `"port":80`)
}

func TestDECORTHoldsWhatTheConfigurationSays(t *testing.T) {
	w := imported(t, "decort", "testdata/decort")
	sim := decortsim.New(w.Sandbox)
	w.Add(sim)
	w.Strake(0, applyInfrastructure)
	c := sim.Clusters()[0]
	held := fmt.Sprintln(c.Name, c.Description, c.ResourceGroup, c.CatalogItem, c.Plugin, c.ExternalNetwork, c.VINS, c.HA, c.SANs, c.Sysctls, c.Documents)
	for i, g := range append([]*decortsim.Group{c.Masters}, c.Workers...) {
		held += fmt.Sprintln(i, g.Name, len(g.Nodes), g.CPU, g.RAM, g.Disk, g.SEPPool, g.Labels, g.Taints, g.Annotations, g.UserData)
	}
	importertest.Contains(t, held, "Shop_prod a: b # c [strake:id=", "] 776 1 calico 5 33 true [api.shop.invalid]",
		"somaxconn", `"maxPods":150`, `"mode":"ipvs"`,
		`{"name":"v","value":"2"}`, " 3 2 4096 20 fast", "1 wg_main 2 4 1536 30 slow [own=1 tier=main] [first=yes:NoSchedule] [note=a=b]", "htop",
		"batch 1 2 2048 10", "extra-0 1 1 1024")
}

func awsConfig(w *sandboxtest.Fixture) aws.Config {
	return aws.Config{
		Region: "eu-west-1", BaseEndpoint: &w.URL, Credentials: credentials.NewStaticCredentialsProvider(awssim.AccessKey, awssim.SecretKey, ""),
	}
}

// shower returns a function that gives a call's reply as JSON.
func shower(t *testing.T) func(reply any, err error) string {
	return func(reply any, err error) string {
		t.Helper()
		testenv.Must(t, err)
		data, err := json.Marshal(reply)
		testenv.Must(t, err)
		return string(data)
	}
}

// openPorts returns what the account's security groups admit from ranges of addresses.
func openPorts(t *testing.T, client *ec2.Client) string {
	groups, err := client.DescribeSecurityGroups(t.Context(), nil)
	testenv.Must(t, err)
	open := map[string]bool{}
	for _, group := range groups.SecurityGroups {
		for _, rule := range group.IpPermissions {
			for _, from := range rule.IpRanges {
				open[fmt.Sprint(aws.ToInt32(rule.FromPort), "-", aws.ToInt32(rule.ToPort), " ", *from.CidrIp)] = true
			}
		}
	}
	return fmt.Sprint(open)
}

func TestEC2HoldsWhatTheExportSays(t *testing.T) {
	w := imported(t, "provisioning", "testdata/provisioning.yaml")
	w.Add(awssim.New(w.Sandbox))
	w.Strake(0, applyInfrastructure)
	client, show := ec2.NewFromConfig(awsConfig(w)), shower(t)
	importertest.Contains(t, show(client.DescribeInstances(t.Context(), nil)), `"InstanceType":"t3.medium"`, `.xlarge"`, `"eu-west-1a"`,
		`"Value":"Control 1: a"`, `{"Key":"team","Value":"a b"}`, `"10.1.0.11"`, `"10.1.0.12"`, `"PrivateIpAddress":"10.2.`, `sdg"`)
	importertest.Contains(t, show(client.DescribeVolumes(t.Context(), nil)), `"Size":30`, `"VolumeType":"io2"`, `"Encrypted":true`, `"fruit-data"`)
	if got := openPorts(t, client); got != "map[22-22 198.51.100.0/24:true 80-81 0.0.0.0/0:true 80-81 10.0.0.0/24:true]" {
		t.Errorf("the groups admit %s", got)
	}
}

func TestStrictFailsOnWhatIsLeftOut(t *testing.T) {
	w := imported(t, "kubespray", "testdata/rack")
	w.Strake(0, "validate")
	w.Write("hosts.ini", "[kube_control_plane]\na.invalid\n")
	w.Strake(0, "import kubespray hosts.ini --strict", "a.invalid")
	w.Write("hosts.ini", "[kube_control_plane]\na.invalid colour=red\n")
	if out := w.Strake(1, "import kubespray hosts.ini --strict", "hosts.ini:2:11: kube_control_plane.hosts.a.invalid.colour: not imported").Stdout; out != "" {
		t.Errorf("it printed %s", out)
	}
}
