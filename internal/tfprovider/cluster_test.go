package tfprovider_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/decortsim"
	"github.com/strake-k8s/strake/internal/testenv"
)

func aClusterFile(t *testing.T, w *fixture) {
	w.main = `
resource "strake_cluster" "main" {
  content = <<-END
    apiVersion: strake/v1
    kind: Cluster
    name: shop
    provider:
      decort: {resourceGroupID: 1, catalogItemID: 1, deletePermanently: true}
    kubernetes: {cni: calico}
    pools:
      web: {cuont: 1}
      app:
        count: 1
        userData: "password: hunter2secret"
  END
}
output "pools" { value = join(" ", strake_cluster.main.nodes[*].pool) }
output "kubeconfig" {
  value     = strake_cluster.main.kubeconfig
  sensitive = true
}
`
	w.edit()
	w.Tofu(1, "plan", "content:8:9:", "count")
	w.edit("cuont", "count")
	w.Applies("create cluster/shop", "kubeconfig = (sensitive value)", `pools = "(masters) app web"`)
	w.wrote("create", "workersGroupAdd")
	w.Tofu(0, "output -raw kubeconfig", "current-context: shop")
	_, err := os.Stat(filepath.Join(w.Dir, ".strake/shop/state.json"))
	testenv.Must(t, err)

	w.sim.Force(decortsim.State{Status: "DISABLED", TechStatus: "STARTED"})
	w.Tofu(2, "plan -detailed-exitcode -out saved", "update cluster/shop: enable it [status: DISABLED → ENABLED]")
	w.sim.Force(decortsim.State{Status: "DESTROYED", TechStatus: "STOPPED"})
	w.Tofu(1, "apply saved", "inconsistent final plan")
	w.wrote()
	w.Tofu(0, "apply -auto-approve", "is gone from the platform")
	w.Tofu(0, "apply -auto-approve -replace strake_cluster.main", "1 added, 0 changed, 1 destroyed")
	w.wrote("create", "workersGroupAdd", "delete", "create", "workersGroupAdd")

	// A failure while taking a cluster over must not get it destroyed.
	w.Tofu(0, "state rm strake_cluster.main")
	w.edit("count: 1", "count: 2")
	w.Inject(sandbox.Fault{Kind: sandbox.Error, Action: "k8s/workerAdd", Status: 403, Message: "No right."})
	w.Tofu(1, "apply -auto-approve", "taken over with these changes: update pool/web", "403 Forbidden: No right")
	if state := w.Tofu(0, "state list"); strings.Contains(state, "strake_cluster") {
		t.Fatal("the cluster is in the state, tainted")
	}
	w.Applies(`pools = "(masters) app web web"`)
	w.wrote("workerAdd", "workerAdd")

	// No change of directory costs the cluster, whether it names the same folder or another.
	w.edit("  content", "  directory = path.cwd\n  content")
	w.Tofu(2, "plan -detailed-exitcode", "0 to add, 1 to change, 0 to destroy")
	w.edit("path.cwd", `"moved"`)
	w.Tofu(1, "plan", "state would stay behind", "moved/.strake/shop")
	testenv.Must(t, os.Mkdir(filepath.Join(w.Dir, "moved"), 0o700))
	testenv.Must(t, os.Rename(filepath.Join(w.Dir, ".strake"), filepath.Join(w.Dir, "moved/.strake")))
	w.Tofu(0, "apply -auto-approve", "0 added, 1 changed, 0 destroyed")
	w.wrote()

	w.edit("calico", "flannel")
	w.Tofu(1, "apply -auto-approve", "cannot change networkPlugin", `replace_cluster = "shop"`)
	w.edit("flannel", "calico", "name: shop", "name: store", "  content", "  replace_cluster = \"store\"\n  content")
	w.Tofu(1, "apply -auto-approve", "cannot be renamed", `replace_cluster = "shop"`)
	w.wrote()
	w.edit(`"store"`, `"shop"`)
	w.Applies("1 added, 0 changed, 1 destroyed")
	same(t, w.sim.Clusters()[0].Name, "store")
	w.edit(`"shop"`, `"store"`, "calico", "flannel")
	w.Tofu(0, "apply -auto-approve", "replace cluster/store")
	same(t, w.sim.Clusters()[0].Plugin, "flannel")
	w.Tofu(0, "plan -detailed-exitcode", "Remove replace_cluster")
	w.Tofu(0, "destroy -auto-approve")
	w.NeverPrinted("hunter2secret")
	same(t, len(w.Resources()), 0)
}
