package cli_test

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/node/stage/imagearchive/archivetest"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/all"
	"github.com/strake-k8s/strake/internal/provider/local"
	"github.com/strake-k8s/strake/internal/testenv"
)

func TestInitNamesTheClusterAfterItsFolder(t *testing.T) {
	p := newProject(t, local.Definition())
	top := p.dir
	for folder, want := range map[string]string{
		"My_Shop.v2": "my-shop-v2", "null": `"null"`, "007": `"007"`, "日本": "demo", "-a-very-long-name-of--a-folder": "a-very-long-name-of",
	} {
		p.dir = filepath.Join(top, folder)
		p.write("other", "")
		p.run(0, "init local", "named "+strings.Trim(want, `"`)+".")
		p.run(0, "validate")
		if text, _ := os.ReadFile(p.path("cluster.yaml")); !strings.Contains(string(text), "\nname: "+want+"\n") {
			t.Errorf("%s gives:\n%s", folder, text)
		}
	}
	for _, definition := range all.Providers() {
		p := newProject(t, definition)
		p.run(1, "init "+definition.Name+" --name Shop", `--name "Shop"`, "lower-case")
		p.run(0, "init "+definition.Name+" --name shop")
		if text, _ := os.ReadFile(p.path("cluster.yaml")); !strings.Contains(string(text), "\nname: shop\n") || strings.Contains(string(text), "demo") {
			t.Errorf("%s gives:\n%s", definition.Name, text)
		}
	}
}

func TestListNeedsNoFile(t *testing.T) {
	var clusters []provider.Listed
	p := newProject(t, provider.Definition{List: func() ([]provider.Listed, error) { return clusters, nil }})
	p.run(0, "list", "no local cluster")
	p.run(0, "list -o json", `"clusters": []`)
	clusters = []provider.Listed{
		{Name: "shop", State: provider.ListedDegraded, Machines: 3, Running: 2, Folder: p.dir},
		{Name: "lost", State: provider.ListedStopped, Machines: 1, Folder: p.path("moved")},
	}
	p.run(0, "list", "shop  degraded  2/3      "+p.dir+"\n", p.path("moved")+" (gone)\n")
	p.run(0, "list -o json", `"state": "degraded"`, `"folder": "`+p.dir)
}

func TestLoadRefusesBeforeItReachesANode(t *testing.T) {
	_, p := newCloud(t)
	p.write("app.tar", string(archivetest.Docker("app:v1", runtime.GOARCH)))
	load := "load " + p.path("app.tar")
	p.file(machines(1))
	p.run(1, load, "installs no Kubernetes")
	p.file("kubernetes: {version: 1.37.2}\npools: {a: {role: control-plane, count: 1}}")
	p.run(1, load, "demo does not exist yet")
	p.run(1, load+" "+p.path("cluster.yaml"), "cluster.yaml: it is not a tar archive")
	p.run(1, load+" --nodes=", "--nodes is empty")
	p.run(1, "load -", "from a pipe")
	p.run(0, "apply --yes --until infrastructure")
	p.run(1, load+" --nodes b", `no node or pool "b"`)
	p.file("kubernetes: {version: 1.37.2}\npools: {a: {role: control-plane, count: 1}, b: {count: 1}, c: {count: 1, skip: true}}")
	p.run(1, load+" --nodes b,c", "demo-b-1 has no machine yet", "1 of 1 nodes did not get the images")
	p.run(1, load+" --nodes demo-c-1", "demo-c-1 is skipped")
}

func TestMountsAreForLocalMachines(t *testing.T) {
	for _, definition := range all.Providers() {
		p := newProject(t, definition)
		p.run(0, "init "+definition.Name)
		text, err := os.ReadFile(p.path("cluster.yaml"))
		testenv.Must(t, err)
		p.write("cluster.yaml", strings.Replace(string(text), "\npools:\n", "\npools:\n  more: {mounts: {/src: {source: .}}, count: 1}\n", 1))
		if definition.Name == "local" {
			p.run(0, "validate")
		} else {
			p.run(1, "validate", "cannot honour mounts")
		}
	}
}
