package cli_test

import (
	"os"
	"testing"

	"github.com/strake-k8s/strake/internal/node/diagnose/support"
	"github.com/strake-k8s/strake/internal/node/diagnose/support/supporttest"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/cplane"
)

func TestDiagnosisRefusesBadInput(t *testing.T) {
	_, p := newCloud(t)
	p.file(machines(1))
	p.write("notes.txt", "mine")
	for command, want := range map[string]string{
		"logs":                                   "wrong arguments",
		"logs demo-a-1 -f":                       "--follow follows",
		"logs demo-a-1 kube*":                    "is not the name of a unit",
		"logs demo-a-1 -- --root=/":              "is not the name of a unit",
		"logs demo-a-1 ../../etc":                "is not the name of a unit",
		"logs demo-a-1 --since soon":             `"soon" is no time`,
		"logs demo-a-1 --lines -2":               "--lines takes",
		"logs other":                             `there is no node "other"`,
		"logs demo-a-1 --since 3d":               "has no machine yet",
		"ssh other -- true":                      `there is no node or pool "other"`,
		"ssh a --parallel 0 -- true":             "--parallel must be",
		"ssh a -- true":                          "demo-a-1 has no machine yet",
		"support":                                "name the file",
		"support -o " + p.path("notes.txt"):      "is no support archive",
		"support -o " + p.path("no/s.tgz"):       "no such file",
		"support other -o " + p.path("left.tgz"): "there is no node or pool",
	} {
		p.run(1, command, want)
	}
	if _, err := os.Stat(p.path("left.tgz")); err == nil {
		t.Error("a refused command wrote its file")
	}
}

func TestSupportWritesWhatThereIsOfAClusterThatDoesNotExist(t *testing.T) {
	_, p := newCloud(t)
	p.file(machines(25))
	// The second run replaces the first one's file.
	p.run(0, "support -o "+p.path("s.tgz"), "from 20 of 25 nodes", "not-collected.txt")
	p.run(0, "support a demo-a-1 -o "+p.path("s.tgz"), "from 25 of 25 nodes")
	info, err := os.Stat(p.path("s.tgz"))
	if testenv.Must(t, err); info.Mode() != 0o600 {
		t.Errorf("its mode is %s", info.Mode())
	}
}

func TestAManagedClustersArchiveHasTheAPIsPart(t *testing.T) {
	f := &platform{api: cplane.Start(t).Config}
	p := newProject(t, f.definition())
	p.write("mine.yaml", `
{apiVersion: v1, kind: Secret, metadata: {name: mine, namespace: kube-system}, stringData: {word: plantedsecret}}
---
{apiVersion: v1, kind: Service, metadata: {name: mine, namespace: kube-system, labels: {echo: plantedsecret}}, spec: {ports: [{port: 80}]}}`)
	p.file("addons: {mine: {manifests: [mine.yaml]}}")
	p.run(0, "apply --yes")
	collect := func() supporttest.Files {
		p.run(0, "support -o "+p.path("s.tgz"))
		file, err := os.Open(p.path("s.tgz"))
		testenv.Must(t, err)
		defer file.Close()
		return supporttest.Read(t, file)
	}
	files := collect()
	files.Have(t, "api/kube-system/services.json", `"name": "mine"`, `"echo": "[redacted]"`)
	files.Have(t, "api/readyz.txt", "[+]etcd ok")
	files.Lack(t, "planted", "12345678")

	f.stopped = true
	collect().Have(t, support.GapsFile, "api: ")
	p.run(1, "support up -o "+p.path("s.tgz"), "name none")
	p.run(1, "logs up", "leaves that to its platform")
}
