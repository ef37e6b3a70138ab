package config

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"sigs.k8s.io/yaml"
)

// asJSON converts a file with another YAML library than the product's.
func asJSON(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	converted, err := yaml.YAMLToJSON(data)
	if err != nil {
		t.Fatal(err)
	}
	return converted
}

func TestSchema(t *testing.T) {
	read := func(data []byte) any {
		value, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("cluster.json", read(Schema())); err != nil {
		t.Fatal(err)
	}
	compiled, err := compiler.Compile("cluster.json")
	if err != nil {
		t.Fatal(err)
	}

	dir := t.TempDir()
	loose := write(t, dir, "loose.yaml", file("provider: {local: }\n"+
		"pools: {a: {nodes: {b: }, machine: {cpu: 2}, labels: {a: 1.10, b: true}}}"))
	secrets := write(t, dir, "secrets.yaml", file("addons: {a: {helm: {chart: a, repo: {$env: A}, valuesFiles: [a], values: {a: {$env: A}}}}}\n"+
		"defaults: {registries: {a: {password: {$file: a}}}, registryMirrors: {a: [{$env: A}]}}"))
	partial := write(t, dir, "partial.yaml", "{include: [base.yaml], provider: {eks: {profile: a}}, addons: {a: {helm: {version: 1.0.0}}}}")
	for _, path := range []string{"testdata/local.yaml", "testdata/local-ha.yaml", "testdata/hosts.yaml", loose, secrets, partial} {
		if err := compiled.Validate(read(asJSON(t, path))); err != nil {
			t.Errorf("%s: %v", path, err)
		}
	}
	for fragment, want := range map[string]string{
		"title: x":                             "title",
		"kind: Pod":                            "/kind",
		"pools: {a: {role: master}}":           "control-plane",
		"pools: {a: {count: many}}":            "integer",
		"provider: {local: {}, hosts: {}}":     "maxProperties",
		"name: {$env: A}":                      "/name",
		"addons: {a: {helm: {}}}":              "chart",
		"defaults: {proxy: {http: {$evn: A}}}": "$evn",
		"inventory: {}":                        "path",
	} {
		err := compiled.Validate(read(asJSON(t, write(t, dir, "bad.yaml", file(fragment)))))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error about %s", fragment, err, want)
		}
	}
	if got := compiled.Properties["stopped"].Description; !strings.HasPrefix(got, "Stops every machine") {
		t.Errorf("the description of stopped is %q", got)
	}
}
