package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestExamplesAreValid(t *testing.T) {
	examples, err := filepath.Glob("../../examples/*.yaml")
	if err != nil || len(examples) == 0 {
		t.Fatalf("found %q, %v", examples, err)
	}
	for _, example := range examples {
		path, err := filepath.Abs(example)
		must(t, err)
		p := newProject(t)
		p.start("validate", "-f", path).ends(0, "is valid")
		p.start("render", "kubeadm", "-f", path).ends(0, "kind: ClusterConfiguration", "kind: JoinConfiguration")
	}
}

func TestInit(t *testing.T) {
	for _, name := range []string{"local", "hosts"} {
		p := newProject(t)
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
		"aply": "apply", "state": "show, unlock", "state shw": "unknown command", "render nothing": "unknown command",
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
