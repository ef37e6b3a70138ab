package decort_test

import (
	"os"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/decortsim"
	"github.com/strake-k8s/strake/internal/testenv"
)

const betaPool = "  beta: {count: 2, taints: [\"spot:NoSchedule\"]}\n"

func TestLifeOfACluster(t *testing.T) {
	for name, dialect := range map[string]decortsim.Dialect{
		"usual": {},
		"other": {
			OldLists: true, Result: `"%d"`, Async: true, Lingering: 3, QuotedConfig: true, Forgetful: true, UniqueNames: true,
			OwnLabel: true, Shuffled: true, Respelt: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := start(t, threeGroups)
			w.sim.Speak(dialect)
			w.plans("create cluster/shop", "create pool/alpha", "create pool/beta", "create pool/gamma")
			w.applies("", "create", "workersGroupAdd", "workersGroupAdd")
			before, id := w.groups(), w.cluster().ID

			w.edit("alpha: {count: 1", "alpha: {count: 3")
			w.applies("", "workerAdd")
			same(t, len(w.groups()["alpha"].Nodes), 3)
			w.edit("alpha: {count: 3", "alpha: {count: 1")
			w.applies("", "deleteWorkerFromGroup", "deleteWorkerFromGroup")

			w.edit(betaPool, "")
			w.plans("delete pool/beta")
			w.applies("", "workersGroupDelete")
			delete(before, "beta")
			same(t, w.groups(), before)

			w.edit("pools:", "stopped: true\npools:")
			w.applies("", "stop")
			same(t, w.cluster().TechStatus, "STOPPED")
			w.edit("stopped: true", "")
			w.applies("", "start")
			w.Strake(0, "kubeconfig", "current-context: shop")

			w.edit("deletePermanently: true", "deletePermanently: false")
			w.Strake(0, "destroy --yes", "Kept: the cluster in the recycle bin")
			same(t, w.cluster().Status, "DELETED")
			w.Strake(0, "plan", "restore it from the recycle bin")
			w.applies("", "restore", "enable", "start")
			same(t, w.cluster().ID, id)

			w.edit("deletePermanently: false", "deletePermanently: true")
			w.Strake(0, "destroy --yes")
			same(t, w.Holdings(), nil)
		})
	}
}

func TestTheSharedExampleApplies(t *testing.T) {
	file, err := os.ReadFile(testenv.Shared(t, "examples/decort.yaml"))
	testenv.Must(t, err)
	w := start(t, string(file))
	w.applies("", "create", "workersGroupAdd")
	w.Strake(0, "destroy --yes")
	same(t, w.Holdings(), nil)
}

func TestTheStarterApplies(t *testing.T) {
	w := start(t, "")
	w.Strake(0, "init decort -f starter.yaml")
	w.Strake(0, "doctor -f starter.yaml", "logged in at "+w.URL)
	w.Strake(0, "apply --yes -f starter.yaml")
	w.Strake(0, "plan --detailed-exitcode -f starter.yaml")
}

func TestPlanAndStatusWarnOfTheCatalogueItemsEndOfLife(t *testing.T) {
	w := start(t, "")
	w.Strake(0, "init decort -f starter.yaml")
	w.Strake(0, "apply --yes -f starter.yaml", "Kubernetes 1.34 reached its end of life on 2026-10-27", "cannot upgrade")
	w.Strake(0, "status -f starter.yaml", "warning: Kubernetes 1.34 reached")
	w.Strake(0, "status -o json -f starter.yaml", `"endOfSupport": "2026-10-27"`, `"warnings"`)
}

func TestChangesInPlace(t *testing.T) {
	w := start(t, threeGroups)
	w.sim.Speak(decortsim.Dialect{Respelt: true})
	w.create()
	w.set("name: Магазин")
	w.set("description: the shop")
	w.set("loadBalancer: {sysctls: {vm.swappiness: '1'}}")
	w.edit("gamma: {", "gamma: {userData: 'packages: [jq]', ")
	w.applies("", "update", "updateSysctParams", "updateSysctlParams", "updateWorkerNodesMetaData")
	c := w.cluster()
	same(t, []string{c.Name, unmarked(c.Description), c.Sysctls[0], w.groups()["gamma"].UserData},
		[]string{"Магазин", "the shop [strake:id=ID]", `{"vm.swappiness":"1"}`, "packages: [jq]"})

	w.edit("loadBalancer: {sysctls: {vm.swappiness: '1'}}", "", "gamma: {userData: 'packages: [jq]', ", "delta: {decort: {groupName: gamma}, ")
	w.applies("", "updateSysctParams", "updateSysctlParams", "updateWorkerNodesMetaData")
	same(t, len(w.cluster().Sysctls), 0)

	w.edit("description: the shop", "")
	w.applies("", "update")
	same(t, unmarked(w.cluster().Description), "[strake:id=ID]")
}

func TestAGroupIsReplacedAlone(t *testing.T) {
	w := start(t, threeGroups)
	w.create()
	before := w.groups()
	for _, setting := range []string{"machine: {memory: 2Gi}", "labels: {a: b}", "annotations: {a: b}", "decort: {storageEndpointID: 2}"} {
		w.edit("beta: {", "beta: {"+setting+", ")
		w.plans("replace pool/beta")
		w.edit(setting+", ", "")
	}
	w.edit("spot:NoSchedule", "spot=yes:NoSchedule")
	w.applies("", "workersGroupAdd", "workersGroupDelete", "workersGroupAdd", "workersGroupDelete")
	after := w.groups()
	same(t, after["beta"].Taints, []string{"spot=yes:NoSchedule"})
	same(t, []decortsim.Group{after["alpha"], after["gamma"]}, []decortsim.Group{before["alpha"], before["gamma"]})

	w.applies("--replace "+after["beta"].Nodes[0].Name, "workerAdd", "deleteWorkerFromGroup")
	same(t, w.groups()["beta"].Nodes[0], after["beta"].Nodes[1])
	w.Strake(1, "plan --replace control", "cannot replace a master")
}

func TestAPoolsNameComesBeforeTheClusters(t *testing.T) {
	w := start(t, threeGroups)
	w.edit("beta:", "shop:")
	w.create()
	w.applies("--replace shop", "workersGroupDelete", "workersGroupAdd")
	w.edit("shop: {", "shop: {decort: {groupName: other}, ")
	w.plans("create pool/shop", "delete pool/shop/shop")
	w.edit("shop: {", "beta: {")
	w.applies("--replace shop "+replaceCluster, "delete", "create", "workersGroupAdd", "workersGroupAdd")
}

func oneGroup() string {
	file, _, _ := strings.Cut(threeGroups, "  beta")
	return file
}

func TestTheOnlyGroupGetsAStandIn(t *testing.T) {
	w := start(t, oneGroup())
	w.create()
	w.edit("tier: web", "tier: db")
	w.applies("", "workersGroupAdd", "workersGroupDelete", "workersGroupAdd", "workersGroupDelete")
	same(t, len(w.groups()), 1)
	same(t, w.groups()["alpha"].Labels, []string{"tier=db"})
}

func TestWorkersGoBeforeTheirSuccessorsOnlyWhenThePoolIsNamed(t *testing.T) {
	w := start(t, oneGroup()+betaPool)
	w.edit("catalogItemID: 1", "catalogItemID: 2", "calico", "flannel")
	w.create()
	for _, step := range [][3]string{{"spot:", "other:", "beta"}, {"beta:", "gamma:", "gamma"}} {
		w.edit(step[0], step[1])
		same(t, len(w.Strake(1, "apply --yes", "leaves no room", "`--replace "+step[2]+"`").Calls.Mutating()), 0)
		w.applies("--replace "+step[2], "workersGroupDelete", "workersGroupAdd")
	}
}

func TestARefusedStandInCostsNoWorker(t *testing.T) {
	w := start(t, oneGroup()+betaPool)
	w.create()
	before := w.groups()
	w.edit("tier: web", "tier: db")
	w.Inject(sandbox.Fault{Kind: sandbox.Error, Action: "k8s/workersGroupAdd", Status: 400, Message: "No quota."})
	w.Strake(1, "apply --yes", "No quota", "`--replace alpha`")
	same(t, w.groups(), before)

	w.edit("  beta: {", "  alpha-stand-in: {")
	w.Strake(1, "plan", "another group has it")
}

func TestARenamedPoolSaysHowToKeepItsWorkers(t *testing.T) {
	w := start(t, oneGroup())
	w.create()
	w.edit("alpha: {", "web: {")
	w.Strake(0, "plan", "deleted with their disks", `decort: {groupName: "alpha"}`)
	w.edit("web: {", `web: {decort: {groupName: "alpha"}, `)
	w.applies("")
}

func TestWorkersStayIfTheyCannotBeDrained(t *testing.T) {
	w := start(t, oneGroup()+betaPool)
	w.edit("force: true", "force: false")
	w.create()
	file := w.file
	for _, edit := range [][2]string{{betaPool, ""}, {"count: 2", "count: 1"}} {
		w.file = file
		w.edit(edit[0], edit[1])
		same(t, len(w.Strake(1, "apply --yes", "does not answer", "kubernetes.drain.force", "--until infrastructure").Calls.Mutating()), 0)
	}
	w.Strake(0, "apply --yes --until infrastructure", "removes 1 of its workers, without a drain")
	w.Strake(0, "destroy --yes")
	same(t, w.Holdings(), nil)
}

func TestWhatIsFixedReplacesTheCluster(t *testing.T) {
	w := start(t, oneGroup())
	w.create()
	file, id := w.file, w.cluster().ID
	for path, edit := range map[string][2]string{
		"resourceGroupID":              {"resourceGroupID: 1", "resourceGroupID: 2"},
		"catalogItemID":                {"catalogItemID: 1", "catalogItemID: 9"},
		"networkPlugin":                {"calico", "flannel"},
		"externalNetworkID":            {"decort:", "decort:\n    externalNetworkID: 5"},
		"externalNetworkOnly":          {"decort:", "decort:\n    externalNetworkOnly: true"},
		"vinsID":                       {"decort:", "decort:\n    vinsID: 33"},
		"loadBalancer.enabled":         {"decort:", "decort:\n    loadBalancer: {enabled: false}"},
		"loadBalancer.highlyAvailable": {"decort:", "decort:\n    loadBalancer: {highlyAvailable: true}"},
		"pools.control.count":          {"plane, count: 1", "plane, count: 3"},
		"pools.control.machine.cpu":    {"plane,", "plane, machine: {cpu: 4},"},
		"control-plane storage":        {"plane,", "plane, decort: {storageEndpointID: 2},"},
		"kubernetes.apiServer":         {"calico", "calico\n  apiServer: {extraSANs: [a.invalid]}"},
		"kubernetes.kubeadm.kubelet":   {"calico", "calico\n  kubeadm: {kubelet: {maxPods: 9}}"},
	} {
		w.file = file
		w.edit(edit[0], edit[1])
		w.Strake(0, "plan", "the platform cannot change "+path)
	}
	same(t, len(w.Strake(1, "apply --yes", "--replace-cluster").Calls.Mutating()), 0)
	w.applies(replaceCluster, "delete", "create")
	if w.cluster().ID == id {
		t.Fatal("the cluster is the old one")
	}
}

func TestProtectHolds(t *testing.T) {
	w := start(t, threeGroups)
	w.edit("beta: {", "beta: {protect: true, ")
	w.create()
	file := w.file
	for _, edit := range [][2]string{
		{"count: 2", "count: 1"}, {"spot:", "other:"}, {"calico", "flannel"}, {"  beta:", "  # beta:"},
	} {
		w.file = file
		w.edit(edit[0], edit[1])
		w.Strake(1, "apply --yes "+replaceCluster, "protect", "beta")
	}
	w.Strake(1, "destroy --yes", "protected: beta")
	w.file = file
	w.edit("protect: true", "protect: false")
	w.applies("", "update")
	w.Strake(0, "destroy --yes")
}

func TestEachStateComesBack(t *testing.T) {
	w := start(t, oneGroup())
	w.create()
	for _, state := range decortsim.States() {
		w.sim.Force(state)
		if result := w.Strake(0, "plan"); len(result.Calls.Mutating()) > 0 {
			t.Fatalf("with the cluster %v, plan sent %v", state, result.Calls.Mutating())
		}
	}
	w.applies("", "create")
	w.sim.Force(decortsim.State{Status: "DISABLED", TechStatus: "STOPPED"})
	w.Strake(0, "plan", "enable it")
	w.applies("", "enable", "start")
	w.sim.Force(decortsim.State{Status: "MODELED", TechStatus: "STOPPED"})
	w.applies("", "delete", "create")
}

func TestEditsToAStoppedClustersWorkersWait(t *testing.T) {
	w := start(t, oneGroup()+"stopped: true\n")
	w.applies("", "create", "stop")
	w.Strake(1, "kubeconfig", "not running")
	w.Strake(0, "status", "its machine is STOPPED")
	w.edit("alpha: {count: 1", "alpha: {count: 2")
	same(t, len(w.Strake(0, "apply --yes", "these edits wait", "update pool/alpha (change count)").Calls.Mutating()), 0)
	w.Strake(1, "plan --replace alpha", "stopped cluster cannot be replaced")
	w.edit("stopped: true", "")
	w.applies("", "start", "workerAdd")
}

func TestOnlyWhatIsInTheStateIsTouched(t *testing.T) {
	w := start(t, threeGroups)
	w.create()
	w.loseState()
	w.Strake(1, "apply --yes", "state recover")
	w.Strake(1, "destroy --yes", "state recover")

	w.edit(betaPool, "")
	w.Strake(0, "state recover --yes")
	w.Strake(0, "plan --detailed-exitcode", `"beta" was made elsewhere`)
	w.applies("")
	same(t, len(w.groups()), 3)
}

func TestThePlanIsCheckedAgainstTheCatalogue(t *testing.T) {
	w := start(t, threeGroups)
	w.edit("catalogItemID: 1", "catalogItemID: 2", "plane, count: 1", "plane, count: 3", "resourceGroupID: 1", "resourceGroupID: 7",
		"calico", "calico\n  version: '1.34'")
	w.set("vinsID: 8")
	w.set("externalNetworkID: 9")
	result := w.Strake(1, "apply --yes", "no network plugin calico: use flannel", "limits masters to 1", "limits workers to 3",
		"has 1.33.5", "resource group, 7", "ViNS, 8", "external network, 9")
	same(t, len(result.Calls.Mutating()), 0)
	w.edit("catalogItemID: 2", "catalogItemID: 3")
	w.Strake(1, "plan", "no enabled item 3", "1 (k8s-1.34.3), 2 (k8s-1.33.5), 9")

	w.file = oneGroup()
	w.edit("catalogItemID: 1", "catalogItemID: 2", "calico", "flannel", "  alpha", betaPool+"  alpha")
	w.create()
	w.edit("alpha: {count: 1", "alpha: {count: 2")
	w.Strake(1, "plan", "limits workers to 3, and the cluster would have 4")
	w.edit(betaPool, "")
	w.applies("", "workersGroupDelete", "workerAdd")
}

func TestMistakesInTheFile(t *testing.T) {
	w := start(t, `apiVersion: strake/v1
kind: Cluster
name: shop
provider:
  decort:
    resourceGroupID: 0
    catalogItemID: 1
    firstPool: control
    controllerURL: ftp://controller.invalid
    oidcCertificate: missing.pem
    loadBalancer: {enabled: false, highlyAvailable: true, sysctls: {nodots: "1"}}
    timeouts: {create: soon}
kubernetes:
  podCIDR: 10.1.0.0/16
pools:
  control: {role: control-plane, count: 2, labels: {a: b}}
  second: {role: control-plane, count: 1}
  db: {count: 1, decort: {storagePool: fast}}
  empty: {count: 0, userData: "#!/bin/sh\ntrue"}
  twin: {count: 1, decort: {groupName: empty}, disks: {data: {size: 1Gi}}}
`)
	result := w.Strake(1, "validate", ":6:22: resourceGroupID", "no pool of workers called control", "controllerURL must be",
		"missing.pem", "highlyAvailable means nothing", "a sysctl has a name", "create must be a length of time", "needs kubernetes.cni",
		"networking.podSubnet", "1, 3 or 5", "only workers take labels", "one control-plane pool", "three characters",
		"needs the storageEndpointID", "cannot be empty", "userData must be a cloud-config", "already has the group name", "cannot honour disks")
	same(t, len(result.Calls), 0)
}
