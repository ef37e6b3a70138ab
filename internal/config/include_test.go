package config

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	v1 "github.com/strake-k8s/strake/api/v1"
)

// project writes pairs of a name and a content into a new current folder.
func project(t *testing.T, pairs ...string) string {
	t.Helper()
	dir := t.TempDir()
	t.Chdir(dir)
	for i := 0; i < len(pairs); i += 2 {
		if err := os.MkdirAll(filepath.Dir(pairs[i]), 0o700); err != nil {
			t.Fatal(err)
		}
		write(t, dir, pairs[i], pairs[i+1])
	}
	return dir
}

func loadFile(t *testing.T, path string) *Cluster {
	t.Helper()
	c, err := Load(path, testRules())
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func wantIn(t *testing.T, got any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(got), part) {
			t.Errorf("%q is not in\n%v", part, got)
		}
	}
}

func TestIncludesMergeBeneathTheFileInOrder(t *testing.T) {
	dir := project(t,
		"shared/base.yaml", file(`
stopped: true
kubernetes: {version: 1.34.3, apiServer: {audit: {policy: audit.yaml}}}
defaults: {labels: {a: base, b: base, c: base}, services: {s: {files: {/x: {source: blob}}}}}
pools: {control: {role: control-plane, count: 1}, web: {count: 2, taints: ["a:NoSchedule"]}, named: {count: 1}}
addons:
  db: {namespace: db, helm: {chart: ./chart, values: {x: {p: 1, q: 1}, gone: 1, secret: {$env: STRAKE_TEST_UNSET}}}}
  other: {helm: {chart: ./chart}}`),
		"shared/blob", "content",
		"shared/audit.yaml", "{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: None}]}",
		"shared/big.yaml", "{include: [base.yaml], defaults: {labels: {a: big, b: big}}}",
		"shared/late.yaml", "{include: [base.yaml], defaults: {labels: {b: late}}}",
		"prod/cluster.yaml", `
include: [../shared/big.yaml, ../shared/late.yaml]
name: prod
stopped: false
kubernetes: {apiServer: {audit: true}}
pools: {control: , web: {count: 3}, named: {nodes: {one: }}}
addons:
  db: {helm: {values: {x: {q: 2}, gone: null, secret: written}}}
  other: {manifests: [own.yaml]}`)
	c := loadFile(t, "prod/cluster.yaml")
	web := c.node(t, "prod-web-3")
	same(t, "labels", web.Labels, map[string]string{"a": "big", "b": "late", "c": "base"})
	same(t, "the rest", []any{web.Taints, *web.Services["s"].Files["/x"].Content, c.Stopped, len(c.Nodes), c.node(t, "one").Pool},
		[]any{[]string{"a:NoSchedule"}, "content", false, 5, "named"})
	same(t, "chart", c.Addons["db"].Helm, &v1.Helm{
		Chart: dir + "/shared/chart", Values: v1.Object{"x": map[string]any{"p": int64(1), "q": int64(2)}, "gone": nil, "secret": "written"},
	})
	same(t, "manifests", c.Addons["other"].Manifests, []string{dir + "/prod/own.yaml"})
	same(t, "portable", c.Portable(c.Addons["db"].Helm.Chart), "../shared/chart")
	wantIn(t, c.Kubernetes.APIServer.Audit.Policy, "None")
	same(t, "an overridden secret", c.NeedSecrets(everything), nil)
	same(t, "names", []string{NameIn("prod/cluster.yaml"), NameIn("shared/blob")}, []string{"prod", ""})

	// What is rendered means the same without the includes.
	data, _ := Read("prod/cluster.yaml")
	rendered, err := Render("prod/cluster.yaml", data, testRules())
	same(t, "error", err, nil)
	write(t, dir, "prod/cluster.yaml", strings.Replace(string(rendered), "'[redacted]'", "written", 1))
	same(t, "rendered", loadFile(t, "prod/cluster.yaml").Cluster, c.Cluster)
}

func TestAnIncludeAndALevelInheritAlike(t *testing.T) {
	const far = `{machine: {type: big, rootDisk: 20Gi}, ec2: {zone: a, keyPair: k, policies: [p]}, labels: {a: far, b: far}, taints: [a], protect: true,
  dns: {servers: [a], domain: far}, ssh: {bastion: {address: far, port: 1}}, kubelet: {evictionHard: {a: far}, maxPods: 1},
  services: {s: {script: far, units: [u]}, t: {script: far}}, disks: {d: {size: 1Gi, mount: /far}}, registries: {r: {username: far}}}`
	const near = `{machine: {cpu: 2}, ec2: {subnet: s, instanceProfile: i}, labels: {a: }, taints: [], protect: false, timeZone: ,
  dns: {domain: near}, ssh: {bastion: {address: near}}, kubelet: {evictionHard: {b: near}},
  services: {s: {script: near}}, disks: {d: {size: 2Gi}}, registries: {r: {password: near}}}`
	project(t, "far.yaml", "defaults: "+far)
	defaults := func(text string) (s v1.Settings) {
		l, _ := newLoader("a.yaml")
		root := l.compose("a.yaml", []byte(text))
		l.decoder().value(l.report.root(root).at("defaults"), reflect.ValueOf(&s).Elem(), slot{})
		same(t, "mistakes", len(l.report.mistakes), 0)
		return s
	}
	included := defaults("include: [far.yaml]\ndefaults: " + near)
	same(t, "settings", included, inherit(defaults("defaults: "+near), defaults("defaults: "+far)))
	same(t, "machine", included.Machine, v1.Machine{CPU: "2", RootDisk: "20Gi"})
}

func TestAnotherProviderReplacesTheBases(t *testing.T) {
	project(t, "base.yaml", file(""), "cluster.yaml", "{include: [base.yaml], provider: {hosts: }, pools: {control: {nodes: {a: {address: a.invalid}}}}}")
	same(t, "provider", loadFile(t, "cluster.yaml").ProviderName, "hosts")
}

func TestProvidersFindPathsFromIncludedFiles(t *testing.T) {
	project(t, "shared/base.yaml", file("defaults: {ec2: {keyPairFile: key.pub}}"), "shared/key.pub", "key", "cluster.yaml", "include: [shared/base.yaml]")
	rules := testRules()
	rules[0].Honours = append(rules[0].Honours, FeatureEC2)
	c, err := Load("cluster.yaml", rules)
	if err != nil {
		t.Fatal(err)
	}
	content, _ := c.ReadLocal(c.Nodes[0].EC2.KeyPairFile)
	same(t, "key", content, "key")
}

func TestMistakesAcrossFiles(t *testing.T) {
	half := "defaults: {modules: [" + strings.Repeat("a,", 51_000) + "]}\n"
	large := "# " + strings.Repeat("x", 3<<20) + "\n"
	values := file("addons: {a: {helm: {chart: c, valuesFiles: [b.yaml]}}}")
	for _, c := range []struct{ own, other, want string }{
		{"include: [b.yaml]", file("\n\ndefaults: {lables: {}}"), "env/b.yaml:2:12: unknown key \"lables\"; did you mean \"labels\"?\n    2 | defaults: {lables"},
		{"include: [b.yaml]\nname: No", file(""), "env/a.yaml:2:7: name"},
		{"include: [b.yaml]\nnetwork: {cidr: 10.1.0.0/16}", file("kubernetes: {version: 1.34.3, podCIDR: 10.1.0.0/16}"), "on line 1 of env/b.yaml"},
		{"include: [b.yaml]", "a: [", "env/b.yaml:1:"},
		{"include: [b.yaml]", "", "env/b.yaml:1:1: the file is empty"},
		{"include: [b.yaml]", "[a]", "env/b.yaml:1:1: this is not a map"},
		{"include: [b.yaml]", "include: [../env/a.yaml]", "env/b.yaml:1:11: include makes a cycle: env/a.yaml includes env/b.yaml includes env/a.yaml"},
		{"include: [link/a.yaml]", "", "include makes a cycle"},
		{"include: [c.yaml]", "", "env/a.yaml:1:11: include names"},
		{"include: [link]", "", "not a regular file"},
		{"include: b.yaml", "", "include must be a list"},
		{"include: [{$env: HOME}]", "", "include cannot come from $env"},
		{"include: [https://a.invalid/b.yaml]", "", "not the path of a local file"},
		{"include: [b.yaml]\n" + half, half, "together with the files before it, the file has more than the limit of 100,000 values"},
		{"include: [b.yaml]\n" + large, large, "env/b.yaml:1:1: together with the files before it, the file is larger than the limit of 4 MiB"},
		{values, "a: 1\na: planted-text", "env/b.yaml:2:1: duplicate key \"a\": it is already set on line 1\n    2 | a: [redacted]"},
		{values, "a:\n  b: {$env: 1x}", "env/b.yaml:2:3: $env takes the name"},
		{strings.Replace(values, "b.yaml", "c.yaml", 1), "", "valuesFiles names"},
		{strings.Replace(values, "b.yaml", strings.Repeat("b.yaml,", 1001), 1), "", "limit of 1,000"},
	} {
		project(t, "env/a.yaml", c.own, "env/b.yaml", c.other)
		same(t, "link", os.Symlink(".", "env/link"), nil)
		_, err := Load("env/a.yaml", testRules())
		wantIn(t, err, c.want)
	}
}

func TestValuesFilesAreReadAsHelmReadsThem(t *testing.T) {
	project(t,
		"cluster.yaml", file("addons: {a: {helm: {chart: c, valuesFiles: [v/1.yaml, v/none.yaml, v/2.json], values: {m: {c: no}}}}}"),
		"v/1.yaml", "m: {a: no, b: 1, c: 1, quoted: 'no', tagged: !!str no}\nlist: [1, 2]\nkey: {$file: key}\n",
		"v/none.yaml", "# nothing\n", "v/2.json", `{"m": {"b": null}, "list": ["x"]}`, "v/key", "the-key\n")
	c := loadFile(t, "cluster.yaml")
	same(t, "warnings", c.Warnings(), []string{"the values file v/none.yaml holds no value"})
	same(t, "values", c.Addons["a"].Helm.Values, v1.Object{
		"m": map[string]any{"a": false, "b": nil, "c": "no", "quoted": "no", "tagged": "no"}, "list": []any{"x"}, "key": "the-key",
	})
}
