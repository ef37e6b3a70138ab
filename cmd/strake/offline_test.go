package main

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/provider/all"
	"github.com/strake-k8s/strake/internal/testenv"
)

func TestExamplesAreValid(t *testing.T) {
	examples, err := filepath.Glob("../../examples/*.yaml")
	if err != nil || len(examples) == 0 {
		t.Fatalf("found %q, %v", examples, err)
	}
	for _, example := range examples {
		path, err := filepath.Abs(example)
		testenv.Must(t, err)
		p := newProject(t)
		p.start("validate", "-f", path).ends(0, "is valid")
		if render := p.start("render", "kubeadm", "-f", path); strings.HasSuffix(path, "eks.yaml") || strings.HasSuffix(path, "decort.yaml") {
			render.ends(1, "leaves that to its platform")
		} else {
			render.ends(0, "kind: ClusterConfiguration", "kind: JoinConfiguration")
		}
	}
}

func TestInit(t *testing.T) {
	for _, definition := range all.Providers() {
		p, name := newProject(t), definition.Name
		p.strake(1, "validate", "strake init")
		p.strake(0, "init "+name)
		p.strake(0, "validate")
		p.write("cluster.yaml", "mine")
		if p.strake(1, "init "+name, "exists already"); p.read("cluster.yaml") != "mine" {
			t.Fatal("init wrote over a file")
		}
	}
}

func TestMistakesGoToStderrWithPositions(t *testing.T) {
	p := newProject(t)
	p.write("cluster.yaml", `apiVersion: strake/v1
kind: Cluster
name: demo
provider: {local: {}}
kubernetes: {version: 1.34.3}
pools:
  control: {role: control-plane, count: 2, lables: {}}
`)
	for _, command := range []string{"validate", "plan", "apply --yes", "destroy --yes"} {
		if r := p.strake(1, command, "cluster.yaml:7:", "labels", "control planes"); r.stdout.Len() > 0 {
			t.Errorf("%s printed %q", command, r.stdout.String())
		}
	}
	if _, err := os.Stat(p.path(".strake")); err == nil {
		t.Error("a bad file left state")
	}
}

func TestBadCommandLinesFail(t *testing.T) {
	p := newProject(t)
	for args, want := range map[string]string{
		"aply": "apply", "state": "show, unlock", "state shw": "show, unlock", "completion sh": "bash", "validate my.yaml": "-f",
		"state mv":     "OLD NEW",
		"plan -o yaml": "text, json", "plan --until all": "infrastructure", "init nowhere": "local, hosts", "apply none.json": "none.json",
	} {
		p.strake(1, args, want)
	}
}

func TestSchemaVersionAndCompletion(t *testing.T) {
	p := newProject(t)
	if schema := p.strake(0, "schema", `"pools"`).stdout.Bytes(); !json.Valid(schema) {
		t.Error("the schema is not JSON")
	}
	if version := p.strake(0, "version").stdout.String(); !strings.HasPrefix(version, "strake ") {
		t.Errorf("got %q", version)
	}
	p.strake(0, "completion bash", "__start_strake")
}

func TestNoOutputReplacesTheClusterFile(t *testing.T) {
	p := newProject(t)
	p.strake(0, "init hosts")
	before := p.read("cluster.yaml")
	for _, command := range []string{"plan --out", "backup -o", "bundle create -o"} {
		if p.strake(1, command+" ./cluster.yaml", "is the cluster file"); p.read("cluster.yaml") != before {
			t.Fatalf("%s changed the file", command)
		}
	}
}

func TestValidateReportsOnEachFile(t *testing.T) {
	p := newProject(t)
	p.strake(0, "init hosts -f a.yaml")
	p.strake(0, "init ec2 -f b.yaml")
	p.write("bad.yaml", p.read("a.yaml")+"poolz: {}\n")
	p.strake(0, "validate -f a.yaml --file b.yaml", "a.yaml is valid", "b.yaml is valid")
	p.strake(1, "validate -f bad.yaml -f none.yaml -f b.yaml", "bad.yaml:", "poolz", "there is no none.yaml", "b.yaml is valid")
}

func TestOutputThatIsLostIsAFailure(t *testing.T) {
	reader, writer, err := os.Pipe()
	testenv.Must(t, errors.Join(err, reader.Close()))
	r := newProject(t).command("version")
	r.Stdout = writer
	testenv.Must(t, errors.Join(r.Start(), writer.Close()))
	r.ends(1, "broken pipe")
}
