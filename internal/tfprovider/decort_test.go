package tfprovider_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"github.com/strake-k8s/strake/internal/provider/decort/decorttest"
	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/decortsim"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/tfprovider/decortk8s"
)

func theVendorsSample(t *testing.T, w *fixture) {
	sample, err := os.ReadFile(testenv.Shared(t, "data/decort/resource_k8s/main.tf"))
	testenv.Must(t, err)
	w.main = regexp.MustCompile(`https://[^"]+`).ReplaceAllString(string(sample), w.URL)
	w.edit("k8sci_id = 9", "k8sci_id = 9\nnetwork_plugin = \"flannel\"", "workers {", "workers {\nname = \"workers\"")
	w.Tofu(1, "plan", "Output refers to sensitive values")
	w.edit("value = decort_k8s.cluster\n", "value = decort_k8s.cluster\nsensitive = true\n")
	w.Applies("1 added")
	w.Tofu(0, "output test_cluster", `"ip_address" = "192.168.0.12"`, `"right" = "ARCXDU"`, "kubernetes-admin@kubernetes")
	w.wrote("create")
	c := w.sim.Clusters()[0]
	same(t, fmt.Sprintln(c.Name, c.ResourceGroup, c.CatalogItem, c.Masters.RAM, c.Workers[0].Name, c.Workers[0].CPU), "tftest 776 9 2048 workers 2\n")
	w.Inject(sandbox.Fault{Kind: sandbox.Error, Action: "k8s/getConfig", Status: 403})
	w.Tofu(0, "plan -detailed-exitcode", "The kubeconfig stays as it was")
	w.Tofu(0, "destroy -auto-approve")
	same(t, len(w.Resources()), 0)
}

const middleBlock = `
  workers {
    name   = "middle"
    num    = 1
    cpu    = 1
    ram    = 1024
    disk   = 0
    taints = ["spot:NoSchedule"]
  }`

const everyAttribute = `
provider "decort" {
  authenticator = "legacy"
  user          = "` + decortsim.User + `"
  password      = "` + decortsim.Password + `"
}
resource "decort_k8s" "main" {
  name              = "shop"
  desc              = "the shop"
  rg_id             = 1
  k8sci_id          = 1
  network_plugin    = "calico"
  wg_name           = "web"
  labels            = ["tier=web"]
  taints            = ["a=b:NoExecute"]
  annotations       = ["owner=shop"]
  cloud_init        = "timezone: UTC"
  additional_sans   = ["api.shop.invalid"]
  init_config       = jsonencode({ kind = "InitConfiguration" })
  cluster_config    = jsonencode({ kind = "ClusterConfiguration" })
  join_config       = jsonencode({ kind = "JoinConfiguration" })
  kubelet_config    = jsonencode({ maxPods = 150 })
  kube_proxy_config = jsonencode({ mode = "ipvs" })
  oidc_cert         = "PEM"
  extnet_id         = 0
  extnet_only       = true
  vins_id           = 33
  with_lb           = true
  ha_mode           = true
  lb_sysctl_params  = [{ "vm.swappiness" = "1" }]
  start             = true
  permanently       = false
  timeouts {
    default = "10m"
  }
  masters {
    num      = 3
    cpu      = 4
    ram      = 8192
    disk     = 20
    sep_id   = 1
    sep_pool = "fast"
  }` + middleBlock + `
  workers {
    name     = "web"
    num      = 2
    cpu      = 2
    ram      = 4096
    disk     = 40
    sep_id   = 2
    sep_pool = "bulk"
    labels   = ["zone=a"]
  }
  workers {
    name = "last"
    num  = 1
    cpu  = 8
    ram  = 2048
    disk = 10
  }
}
output "last" {
  value = one([for group in decort_k8s.main.workers : group.detailed_info[0].compute_id if group.name == "last"])
}
`

func everyAttributeAndChange(t *testing.T, w *fixture) {
	w.sim.Speak(decortsim.Dialect{OwnLabel: true, Shuffled: true})
	w.main = everyAttribute
	w.edit()
	w.Applies()
	w.wrote("create", "workersGroupAdd", "workersGroupAdd")
	for _, request := range w.sim.Requests() {
		if request.Method != "k8s/create" {
			continue
		}
		request.Values.Del("authkey")
		request.Values.Set("desc", regexp.MustCompile(`id=\w+`).ReplaceAllString(request.Values.Get("desc"), "id=ID"))
		same(t, request.Files["oidcCertificate"].Content, "PEM")
		same(t, request.Values, url.Values{
			"name": {"shop"}, "desc": {"the shop [strake:id=ID]"}, "rgId": {"1"}, "k8ciId": {"1"}, "networkPlugin": {"calico"},
			"masterNum": {"3"}, "masterCpu": {"4"}, "masterRam": {"8192"}, "masterDisk": {"20"}, "masterSepId": {"1"}, "masterSepPool": {"fast"},
			"workerGroupName": {"web"}, "workerNum": {"2"}, "workerCpu": {"2"}, "workerRam": {"4096"}, "workerDisk": {"40"},
			"workerSepId": {"2"}, "workerSepPool": {"bulk"}, "userData": {"timezone: UTC"},
			"labels": {"tier=web", "zone=a"}, "taints": {"a=b:NoExecute"}, "annotations": {"owner=shop"},
			"extnetId": {"0"}, "extnetOnly": {"true"}, "vinsId": {"33"}, "withLB": {"true"}, "highlyAvailableLB": {"true"},
			"lbSysctlParams": {`{"vm.swappiness":"1"}`}, "additionalSANs": {"api.shop.invalid"},
			"initConfiguration": {`{"kind":"InitConfiguration"}`}, "clusterConfiguration": {`{"kind":"ClusterConfiguration"}`},
			"joinConfiguration": {`{"kind":"JoinConfiguration"}`}, "kubeletConfiguration": {`{"maxPods":150}`}, "kubeProxyConfiguration": {`{"mode":"ipvs"}`},
		})
	}
	last := fmt.Sprintf("last = %d", w.sim.Clusters()[0].Workers[2].Nodes[0].ID)

	// The network is the one that the platform chose, and the document means the same.
	w.edit(middleBlock, "", `"shop"`, `"store"`, "num      = 2", "num = 3", "extnet_id         = 0", "extnet_id = 1",
		"jsonencode({ maxPods = 150 })", `"{ \"maxPods\": 150 }"`, "start             = true", "start = false")
	w.Applies("0 added, 1 changed, 0 destroyed", "delete the group middle", last)
	w.wrote("update", "workerAdd", "workersGroupDelete", "stop")

	w.edit("start = false", "start = true", "cpu      = 2", "cpu = 4")
	w.Applies("1 changed", "replace the group web", last)
	w.wrote("start", "workersGroupAdd", "workersGroupDelete", "workersGroupAdd", "workersGroupDelete")

	w.sim.Force(decortsim.State{Status: "DISABLED", TechStatus: "STARTED"})
	w.Applies("1 changed")
	w.wrote("enable")

	w.edit("api.shop.invalid", "api.store.invalid", "num      = 3", "num = 1")
	w.Tofu(1, "apply -auto-approve", "cannot change additional_sans, masters", `replace_cluster = "store"`)
	w.edit("  rg_id", "replace_cluster = \"store\"\n  rg_id")
	w.Tofu(0, "apply -auto-approve", "additional_sans = [ # forces replacement", "1 added, 0 changed, 1 destroyed")
	w.wrote("delete", "create", "workersGroupAdd")
	same(t, w.sim.Clusters()[0].Status, "DELETED")

	w.sim.Force(decortsim.State{Status: "DELETED", TechStatus: "STOPPED"})
	w.Tofu(2, "plan -detailed-exitcode", "is in the recycle bin", "1 to add")
	w.wrote()
}

const plain = `
resource "decort_k8s" "main" {
  name           = "shop"
  rg_id          = 1
  k8sci_id       = 1
  network_plugin = "calico"
  wg_name        = "web"
}
`

func importAndTheVendorsState(_ *testing.T, w *fixture) {
	w.main = everyAttribute
	w.edit("disk   = 0", "disk = 10")
	w.Tofu(0, "apply -auto-approve")
	id := w.sim.Clusters()[0].ID
	w.ResetCalls()
	w.Tofu(0, "state rm decort_k8s.main")
	w.Tofu(1, "import decort_k8s.main 7", "non-existent")
	w.Tofu(0, fmt.Sprint("import decort_k8s.main ", id))
	w.Applies("0 added, 1 changed, 0 destroyed", "taken to have them already: additional_sans, cluster_config")
	w.wrote("updateSysctParams", "updateWorkerNodesMetaData")

	// The vendor's provider writes zero values for what is not set, has attributes of its own, and keeps other private data.
	w.Write("terraform.tfstate", fmt.Sprintf(`{"version": 4, "serial": 99, "lineage": "old", "resources": [{
  "mode": "managed", "type": "decort_k8s", "name": "main", "provider": "provider[\"vendor.invalid/basis/decort\"]",
  "instances": [{"schema_version": 1, "private": %q, "attributes": {
    "id": "%d", "name": "shop", "rg_id": 1, "k8sci_id": 1, "wg_name": "web", "desc": "", "oidc_cert": "", "labels": [], "retired": 1,
    "masters": [{"num": 3, "cpu": 4, "ram": 8192, "disk": 20, "sep_id": 0, "sep_pool": ""}],
    "workers": [{"name": "web", "num": 2, "cpu": 2, "ram": 4096, "disk": 40, "sep_id": 0, "sep_pool": "", "labels": []}]}}]}]}`,
		base64.StdEncoding.EncodeToString([]byte(`{"e2bfb730": {"create": 1800000000000}, "schema_version": "1"}`)), id))
	w.Tofu(0, "state replace-provider -auto-approve vendor.invalid/basis/decort terraform.local/strake/decort")
	w.Applies("0 added, 1 changed, 0 destroyed")
	w.wrote("updateSysctParams", "updateWorkerNodesMetaData")
}

func failedCreates(_ *testing.T, w *fixture) {
	w.main = plain
	w.edit("k8sci_id       = 1", "k8sci_id = 2")
	w.Tofu(1, "plan", "no network plugin calico: use flannel")
	w.edit("k8sci_id = 2", "k8sci_id = 1"+middleBlock)
	w.Tofu(1, "plan", "no workers block has that name")

	w.edit(middleBlock, "")
	w.sim.FailNextTask("No quota.")
	w.Tofu(1, "apply -auto-approve", "task failed: No quota")
	w.edit("calico", "flannel")
	w.Applies("tainted")
	w.wrote("create", "delete", "create")
	w.edit(`"web"`, `"other"`)
	w.Applies("1 changed")
	w.wrote("workersGroupAdd", "workersGroupDelete")
	w.Tofu(0, "destroy -auto-approve")

	w.SetDelayScale(1)
	w.edit("wg_name", "timeouts {\ncreate = \"5s\"\n}\nwg_name")
	w.Tofu(1, "apply -auto-approve", "gave up after 5s, the limit of timeouts.create")
	w.Tofu(0, "show", fmt.Sprintf(`id = "%d"`, w.sim.Clusters()[0].ID))
}

func secretsStayHidden(t *testing.T, w *fixture) {
	w.main = plain
	w.edit("wg_name", "cloud_init = \"password: "+decortsim.Marker+"\"\njoin_config = \""+decortsim.Marker+"\"\nwg_name")
	w.Tofu(1, "plan", "join_config must be a JSON object")
	w.edit(`config = "`+decortsim.Marker+`"`, `config = jsonencode({ token = "`+decortsim.Marker+`" })`)
	w.Inject(sandbox.Fault{Kind: sandbox.Error, Action: "k8s/create", Status: 400, Message: `bad {"token":"` + decortsim.Marker + `"}`})
	w.Tofu(1, "apply -auto-approve", "bad [redacted]")
	// The cluster is found by its id.
	w.Inject(sandbox.Fault{Kind: sandbox.Lose, Action: "k8s/create"})
	w.Tofu(0, "apply -auto-approve")
	w.Tofu(0, "destroy -auto-approve", "kubeconfig = (sensitive value)")
	same(t, len(w.Resources()), 0)
	w.NeverPrinted(decortsim.Marker)
}

func onlyItsOwnClusterIsTouched(t *testing.T, w *fixture) {
	w.main = plain
	w.edit()
	w.Tofu(0, "apply -auto-approve")
	box, err := sandbox.Start(t.Context(), sandbox.Options{})
	testenv.Must(t, err)
	defer box.Close()
	box.Add(decortsim.New(box))
	own := w.Env
	w.Env = append(box.Environ(own), "DECORT_CONTROLLER_URL="+strings.Replace(box.URL, "127.0.0.1", "localhost", 1))
	for _, command := range []string{"apply -auto-approve", "destroy -auto-approve -refresh=false"} {
		w.Tofu(1, command, "is on the DECORT platform at 127.0.0.1", "Check controller_url")
	}
	w.Env = own

	// A cluster file has protected it.
	w.sim.Describe("[strake:id=abc&protect=web]")
	w.edit("wg_name", "desc = \"mine\"\nwg_name")
	w.Applies()
	same(t, w.sim.Clusters()[0].Description, "mine [strake:id=abc&protect=web]")
	w.Tofu(1, "destroy -auto-approve", "protected: web")

	state, err := os.ReadFile(filepath.Join(w.Dir, "terraform.tfstate"))
	testenv.Must(t, err)
	w.Write("terraform.tfstate", regexp.MustCompile(`"created_time": ?\d+`).ReplaceAllString(string(state), `"created_time": 1`))
	w.Tofu(1, "plan", "is not the one in the state")
	w.wrote("create", "update")
}

func valuesKnownAtApply(_ *testing.T, w *fixture) {
	w.main = plain + `resource "terraform_data" "late" { input = 1 }`
	w.edit("wg_name", `labels = ["n=${terraform_data.late.output}"]
dynamic "workers" {
  for_each = slice(["web", "more"], 0, terraform_data.late.output)
  content {
    name = workers.value
    num  = 1
    cpu  = 1
    ram  = 1024
    disk = 0
  }
}
wg_name`)
	w.Tofu(0, "apply -auto-approve")
	w.edit("input = 1", "input = 2")
	w.Applies("0 added, 2 changed, 0 destroyed")
	w.wrote("create", "workersGroupAdd", "workersGroupAdd", "workersGroupDelete", "workersGroupAdd", "workersGroupDelete")
}

type schemaBlock struct {
	Attributes map[string]struct{ Required, Optional bool }
	BlockTypes map[string]struct{ Block schemaBlock } `json:"block_types"`
}

func theSourcesSchema(t *testing.T, w *fixture) {
	var shown struct {
		Providers map[string]struct {
			Resources map[string]struct{ Block schemaBlock } `json:"resource_schemas"`
		} `json:"provider_schemas"`
	}
	testenv.Must(t, json.Unmarshal([]byte(w.Tofu(0, "providers schema -json")), &shown))
	var declared resource.SchemaResponse
	decortk8s.New().Schema(t.Context(), resource.SchemaRequest{}, &declared)
	ours := map[string]string{}
	describe(ours, "", declared.Schema.Type().TerraformType(t.Context()).(tftypes.Object), shown.Providers["terraform.local/strake/decort"].Resources["decort_k8s"].Block)

	theirs := map[string]string{"replace_cluster": "String, required false, read-only false"}
	for _, a := range decorttest.Attributes(t) {
		theirs[a.Path] = fmt.Sprintf("%s, required %t, read-only %t", a.Type, a.Required, a.ReadOnly)
		if strings.HasPrefix(a.Type, "Block") {
			theirs[a.Path], _, _ = strings.Cut(a.Type, ",")
		}
	}
	same(t, ours, theirs)
}

// describe words each attribute as the source does.
func describe(into map[string]string, prefix string, object tftypes.Object, block schemaBlock) {
	for name, kind := range object.AttributeTypes {
		words := ""
		if list, ok := kind.(tftypes.List); ok {
			words, kind = "List of ", list.ElementType
		}
		nested, isBlock := block.BlockTypes[name]
		if inner, ok := kind.(tftypes.Object); ok {
			describe(into, prefix+name+".", inner, nested.Block)
			words += "Object"
		} else {
			words += strings.NewReplacer("tftypes.", "", "Bool", "Boolean", "[", " of ", "]", "").Replace(kind.String())
		}
		a := block.Attributes[name]
		into[prefix+name] = fmt.Sprintf("%s, required %t, read-only %t", words, a.Required, !a.Required && !a.Optional)
		if isBlock {
			into[prefix+name] = map[string]string{"Object": "Block", "List of Object": "Block List"}[words]
		}
	}
}
