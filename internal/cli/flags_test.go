package cli_test

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/release/bundle"
	"github.com/strake-k8s/strake/internal/release/bundle/bundletest"
	"github.com/strake-k8s/strake/internal/testenv"
)

func (p project) read(name string) string {
	p.t.Helper()
	data, err := os.ReadFile(p.path(name))
	testenv.Must(p.t, err)
	return string(data)
}

func TestAnOutputOverwritesOnlyItsOwnKind(t *testing.T) {
	c, p := newCloud(t)
	p.file(machines(1))
	for range 2 {
		p.run(0, applyMachines+" --trace "+p.path("trace"))
		p.run(0, planMachines+" --out "+p.path("plan"))
	}
	p.write("status", p.run(0, "state show"))
	p.write("notes", "mine")
	p.write("secrets.age", "age-encryption.org/v1\n-> X25519 abc\n")
	for command, own := range map[string]string{"plan --out": "plan", "apply --yes --trace": "trace", "destroy --yes --trace": "trace", "backup -o": "", "bundle create -o": ""} {
		for _, name := range []string{"plan", "trace", "status", "notes", "secrets.age", "cluster.yaml", ".strake/demo/state.json", ".strake/demo/journal.jsonl"} {
			if name == own {
				continue
			}
			before := p.read(name)
			c.listings = 0
			if p.run(1, command+" "+p.path(name), "name another file"); p.read(name) != before || c.listings > 0 {
				t.Errorf("%s changed %s, or began its work", command, name)
			}
		}
		p.run(1, command+" "+p.dir, "not a regular file")
		p.run(1, command+" "+p.path(".strake/other/state.json"), "belongs to a cluster's state")
	}
	p.write("empty", "")
	p.run(0, planMachines+" --out "+p.path("empty"))
}

func TestABundleArchiveMayBeOverwritten(t *testing.T) {
	_, p := newCloud(t)
	p.file(machines(1))
	file := bundletest.NewUpstream(t, "1.34.3").Cluster("1.34.3")
	store := bundle.NewStore(t.TempDir(), file)
	store.AptSources = bundletest.AptSources(t, host.RequiredPackages(file)...)
	testenv.Must(t, store.Export(t.Context(), p.path("bundle.tar"), []string{"amd64"}, []string{"debian-12"}, nil))
	if text := p.run(1, "bundle create --arch s390x -o "+p.path("bundle.tar"), "s390x"); strings.Contains(text, "name another file") {
		t.Errorf("the archive is taken for another kind of file:\n%s", text)
	}
}

func TestMergeAndInventoryLeaveOtherFilesAlone(t *testing.T) {
	c, p := newCloud(t)
	p.file("inventory: {path: values.yaml}\n" + machines(1))
	p.write("values.yaml", "replicas: 3\n")
	t.Setenv("KUBECONFIG", p.path("values.yaml"))
	p.run(1, "kubeconfig --merge", "is no kubeconfig")
	if p.run(1, applyMachines, "another inventory.path"); len(c.machines) > 0 || p.read("values.yaml") != "replicas: 3\n" {
		t.Errorf("%v were made, and the file has %q", c.machines, p.read("values.yaml"))
	}
	p.file("inventory: {path: hosts.ini}\n" + machines(0))
	p.run(0, applyMachines)
	p.run(0, applyMachines)
}

func TestAFlagForOneValueIsNotGivenTwo(t *testing.T) {
	c, p := newCloud(t)
	p.file(machines(1))
	for _, command := range []string{"plan", "apply --yes", "destroy --yes", "status", "state show", "render kubeadm", "init local"} {
		p.run(1, command+" --file "+p.path("other.yaml"), "-f is given more than once")
	}
	for _, command := range []string{
		"apply --yes --until infrastructure --until addons", "plan --out a --out b", "plan -o json -o text", "backup -o a -o b",
		"apply --yes=false --yes", "apply --replace-cluster a --replace-cluster demo", "token --cluster a --cluster b",
	} {
		p.run(1, command, "takes one value")
	}
	if c.listings > 0 {
		t.Error("a command began its work")
	}
	p.run(0, applyMachines+" --yes --until infrastructure")
	p.run(1, planMachines+" --replace x --replace demo-a-1", "x")
}

func TestReplacingAWholeClusterTakesItsName(t *testing.T) {
	s := &scripted{}
	p := s.project(t)
	s.resources = []engine.Resource{{Address: "cluster/demo", Layer: engine.Infrastructure, Diff: engine.Diff{Action: engine.Replace}}}
	p.run(0, "plan --out "+p.path("unasked"), "--replace-cluster demo")
	p.run(1, "apply --yes", "± cluster/demo", "error: this would delete")
	p.run(1, "apply --yes --replace-cluster prod", "names prod")
	p.run(1, "apply --yes "+p.path("unasked"), "error: this would delete")
	p.run(1, "apply --yes --replace-cluster demo "+p.path("unasked"), "has its own")
	p.run(0, "state show", `"tables": {}`)
	p.run(0, "plan --replace-cluster demo --out "+p.path("asked"))
	p.run(0, "apply --yes "+p.path("asked"))
	p.run(0, "apply --yes --replace-cluster demo")
}

func TestAStoppedClusterIsNotSaidToBeAsTheFileSays(t *testing.T) {
	p := (&scripted{}).project(t)
	p.definition.Honours = []config.Feature{config.FeatureStopped}
	p.file("stopped: true")
	for _, command := range []string{"plan", "apply"} {
		if text := p.run(0, command, "are stopped", "wait until they run again"); strings.Contains(text, "No changes") {
			t.Errorf("%s says\n%s", command, text)
		}
	}
}

// Allocations measure the work, since they do not depend on how busy the computer is.
func TestASavedPlanCostsAtMostTwiceAPlainOne(t *testing.T) {
	const service = "services: {s: {files: {/opt/tool: {source: blob}}}}"
	var ownPools string
	for i := range 100 {
		ownPools += fmt.Sprintf("p%d: {count: 1, %s}, ", i, service)
	}
	for name, body := range map[string]string{
		"a file in defaults":  "pools: {a: {count: 100}}\ndefaults: {" + service + "}",
		"a file in each pool": "pools: {" + ownPools + "}",
		"user data":           "pools: {a: {count: 100, userData: " + strings.Repeat("x", 1<<20) + "}}",
	} {
		t.Run(name, func(t *testing.T) {
			_, p := newCloud(t)
			p.definition.Honours = append(p.definition.Honours, config.FeatureUserData)
			p.write("blob", strings.Repeat("x", 4<<20))
			p.file("kubernetes: {install: false}\n" + body)
			allocated := func(status int, command, says string) uint64 {
				var before, after runtime.MemStats
				runtime.ReadMemStats(&before)
				p.run(status, command, says)
				runtime.ReadMemStats(&after)
				return after.TotalAlloc - before.TotalAlloc
			}
			plain := allocated(0, planMachines, "to create")
			saved := allocated(0, planMachines+" --out "+p.path("plan"), "to create")
			checked := allocated(1, "apply "+p.path("plan"), "nothing was changed")
			if max(saved, checked) > 2*plain {
				t.Errorf("a plan takes %d bytes, saving it %d, and checking it %d", plain, saved, checked)
			}
		})
	}
}

func TestASavedPlanGoesStaleWithAnyValueButNotWithAComment(t *testing.T) {
	_, p := newCloud(t)
	const body = "\ndefaults: {sysctls: {vm.a: bc}, modules: [x, y], services: {s: {files: {/opt/tool: {source: blob}}}}}"
	apply := "apply " + p.path("plan")
	p.write("blob", "one")
	p.file(machines(2) + body)
	p.run(0, planMachines+" --out "+p.path("plan"))
	p.file("# a comment\n" + machines(2) + body)
	p.run(1, apply, "nothing was changed")
	for old, edited := range map[string]string{"a: bc": "ab: c", "x, y": "y, x", "[x, y]": "[xy]", "{s:": "{t:", "blob": "blob, mode: '755'"} {
		p.file(machines(2) + strings.Replace(body, old, edited, 1))
		p.run(1, apply, "the cluster file has changed")
	}
	p.file(machines(2) + body)
	p.write("blob", "two")
	p.run(1, apply, "the cluster file has changed")
	p.write("plan", strings.Replace(p.read("plan"), "tree-sha256:", "", 1))
	p.run(1, apply, "another version of Strake")
}
